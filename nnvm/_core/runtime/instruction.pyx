"""What a loop is written in: a tiling, operands, and instructions on one tile.

A tile spans two axes: kernels run along the lanes, once for each row. An operand is a register in
the thread's scratch memory, or a stream that moves through a buffer from tile to tile.
"""

cimport cython
from numpy cimport npy_intp

from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.runtime.task cimport CACHE_LINE, SCRATCH, whole_lines
from nnvm._core.runtime.thread_pool cimport MAX_CHUNKS

from nnvm.errors import PassError


@cython.final
cdef class Tiling:
    """How a domain is cut into tiles, and its tiles into chunks for the threads.

    Axes are listed from the outermost. Chunks are ranges of `split_axis`. In an `unrolled` tile
    each row has instructions of its own.
    """

    def __cinit__(
        self, tuple extents, int lane_axis, npy_intp lanes, int row_axis, npy_intp rows,
        int split_axis=0, npy_intp chunk_extent=0, bint parallel=False, bint unrolled=False,
    ):
        self.extents = extents
        self.lane_axis, self.lanes = lane_axis, lanes
        self.row_axis, self.rows = row_axis, rows
        blocks = [1] * len(extents)
        blocks[lane_axis], blocks[row_axis] = lanes, rows
        self.blocks = tuple(blocks)
        self.split_axis = split_axis
        self.chunk_extent = chunk_extent or extents[split_axis]
        chunks = -(-extents[split_axis] // self.chunk_extent)
        axes = (lane_axis, row_axis, split_axis)
        if lane_axis == row_axis or min(axes) < 0 or len(extents) > MAX_AXES:
            raise PassError(f"a loop over {extents} cannot use the axes {axes}")
        if min(extents + self.blocks) < 1 or not 0 < chunks <= MAX_CHUNKS:
            raise PassError(f"{extents} cannot be cut into {chunks} chunks of {self.blocks} tiles")
        if self.chunk_extent % blocks[split_axis] and chunks > 1:
            raise PassError(f"chunks of {chunk_extent} would cut through tiles of {self.blocks}")
        self.chunks = chunks
        self.parallel = parallel and chunks > 1
        self.unrolled = unrolled and rows == extents[row_axis] > 1
        self.tiles = 1
        for extent, block in zip(extents, blocks):
            self.tiles *= -(-extent // block)


@cython.final
@cython.no_gc
cdef class Operand:
    """A register or a stream. `span` tells which axes of the tile it varies along.

    `storage` is where the array of a stream starts, so two that may overlap have the same.
    Generated code keeps a stream that `bypasses_cache` out of it; its rows must start on lines.
    A finished loop finds the operand at `displacement` from its pointer number `pointer`.
    """

    cdef Operand moved(self, npy_intp distance):
        cdef Operand other = Operand.__new__(Operand)
        other.buffer, other.storage, other.span = self.buffer, self.storage, self.span
        other.offset, other.itemsize = self.offset + distance, self.itemsize
        other.lane_stride, other.row_stride = self.lane_stride, self.row_stride
        other.strides, other.chunk_stride = self.strides, self.chunk_stride
        other.core_shape, other.core_strides = self.core_shape, self.core_strides
        return other


cdef Operand new_register(Tiling tiling, int span, npy_intp itemsize):
    """A register, whose offset is given when all of a loop's instructions are known."""
    cdef Operand register = Operand.__new__(Operand)
    register.buffer = SCRATCH
    register.itemsize = itemsize
    register.span = span
    register.lane_stride = itemsize if span & LANES else 0
    if span & ROWS:
        register.row_stride = itemsize * tiling.lanes if span & LANES else itemsize
    return register


cdef npy_intp register_bytes(Tiling tiling, Operand register) noexcept:
    cdef npy_intp size = register.itemsize
    if register.span & LANES:
        size *= tiling.lanes
    if register.span & ROWS:
        size *= tiling.rows
    # An odd count of lines keeps many registers from competing for a few places in the cache.
    return whole_lines(size) | CACHE_LINE if register.span else max(size, 16)


cdef Operand new_stream(
    Tiling tiling, Py_ssize_t buffer, npy_intp storage, npy_intp offset, tuple strides,
    npy_intp itemsize,
):
    cdef Operand stream = Operand.__new__(Operand)
    stream.buffer = buffer
    stream.storage = storage
    stream.offset = offset
    stream.strides = strides
    stream.itemsize = itemsize
    stream.lane_stride = strides[tiling.lane_axis]
    stream.row_stride = strides[tiling.row_axis] if tiling.rows > 1 else 0
    stream.span = (LANES if stream.lane_stride else 0) | (ROWS if stream.row_stride else 0)
    stream.core_shape = stream.core_strides = ()
    return stream


@cython.final
@cython.no_gc
cdef class Instruction:
    """A kernel over the axes of the tile that `span` names. It writes its last `results` operands.

    One with `members` does the work of those, by the generated code at `entry_point`. A kernel
    that has time to spare fetches the `prefetched` streams into the cache.
    """


cdef Instruction new_instruction(Kernel kernel, tuple operands, int span):
    cdef Instruction instruction = Instruction.__new__(Instruction)
    instruction.kernel = kernel
    instruction.operands = operands
    instruction.span = span
    instruction.results = kernel.results
    instruction.prefetched = ()
    return instruction


cdef list number_operands(list instructions):
    """The distinct operands in order of appearance. Each one's `number` is its position."""
    cdef list operands = []
    cdef Instruction instruction
    cdef Operand operand
    for instruction in instructions:
        for operand in instruction.operands:
            if operand.number >= len(operands) or operands[operand.number] is not operand:
                operand.number = len(operands)
                operands.append(operand)
    return operands
