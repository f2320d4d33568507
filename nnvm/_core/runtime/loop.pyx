"""A loop nest with a straight-line body, run tile by tile.

Instructions find their operands through a table of pointers: the thread's scratch memory, then a
cursor for each set of streams that move together. A loop of one tile needs no cursors, and uses the
program's table of buffers.
"""

cimport cython
from numpy cimport npy_intp

from nnvm._core.runtime.instruction cimport (
    LANES,
    MAX_AXES,
    ROWS,
    Instruction,
    Operand,
    Tiling,
    number_operands,
    register_bytes,
    run_stride,
)
from nnvm._core.kernels.kernel cimport InnerLoop, Kernel
from nnvm._core.runtime.system cimport ExecutableMemory
from nnvm._core.runtime.task cimport (
    SCRATCH,
    Context,
    Task,
    count_work,
    raise_any_error,
    raise_pending_error,
    whole_lines,
)
from nnvm._core.runtime.thread_pool cimport run_chunks, threads_for

from nnvm.errors import PassError, as_our_error

cdef enum:
    # Generated code adds displacements as 32-bit numbers.
    NEAR_BYTES = 1 << 30
    CALL_WORK = 30


cdef list assign_pointers(Tiling tiling, list instructions):
    """Gives every operand its pointer and displacement. Returns the stream behind each cursor."""
    cdef list operands = number_operands(instructions), streams = []
    cdef Instruction instruction
    cdef Operand operand
    cdef bint needs_cursors = tiling.tiles > 1
    if needs_cursors:
        for instruction in instructions:
            operands.extend(instruction.prefetched)
    for operand in operands:
        operand.pointer, operand.displacement = operand.buffer, operand.offset
        needs_cursors |= not -NEAR_BYTES < operand.offset < NEAR_BYTES
    if not needs_cursors:
        return None

    cdef dict pointers = {}
    for operand in operands:
        if operand.buffer != SCRATCH:
            region = operand.offset // NEAR_BYTES
            key = (operand.buffer, region, operand.strides, operand.chunk_stride)
            operand.pointer = pointers.setdefault(key, len(streams) + 1)
            if operand.pointer > len(streams):
                streams.append(operand)
            operand.displacement = operand.offset - (<Operand>streams[operand.pointer - 1]).offset
    # The table lies at the start of the scratch memory.
    for operand in operands:
        if operand.buffer == SCRATCH:
            operand.displacement += whole_lines((1 + len(streams)) * sizeof(char*))
    return streams


cdef struct Job:
    const Nest* nest
    char** buffers
    Context* context


@cython.final
cdef class Loop(Task):
    """Instructions flattened for the executor. `cursors` is what `assign_pointers` gave."""

    def __cinit__(self, Tiling tiling not None, list instructions not None, list cursors, cost):
        self.tiling, self._kernels = tiling, []
        cdef Nest* nest = &self.nest
        nest.rank = len(tiling.extents)
        nest.extents = self.copy_integers(tiling.extents)
        nest.blocks = self.copy_integers(tiling.blocks)
        nest.lane_axis, nest.row_axis = tiling.lane_axis, tiling.row_axis
        nest.lanes, nest.rows = tiling.lanes, tiling.rows
        nest.split_axis, nest.chunk_extent = tiling.split_axis, tiling.chunk_extent
        nest.chunks = tiling.chunks
        nest.tile_work = cost * tiling.lanes * tiling.rows + CALL_WORK * len(instructions)
        self.work = nest.tile_work * tiling.tiles

        cdef Py_ssize_t position
        self._has_cursors = cursors is not None
        if self._has_cursors:
            nest.cursor_count = len(cursors)
            nest.cursors = <Cursor*>self.allocate(len(cursors), sizeof(Cursor))
            for position in range(len(cursors)):
                self._add_cursor(&nest.cursors[position], <Operand?>cursors[position])
            self.scratch_bytes = (1 + len(cursors)) * sizeof(char*)

        cdef Operand operand
        cdef Py_ssize_t end
        cdef list extents = [tiling.chunks, *tiling.extents]
        if tiling.unrolled:
            extents[1 + tiling.row_axis] = 1
        for operand in number_operands(instructions):
            if operand.buffer == SCRATCH:
                end = operand.displacement + register_bytes(tiling, operand)
                self.scratch_bytes = max(self.scratch_bytes, end)
            else:
                self.touch(
                    operand.buffer, operand.offset, operand.itemsize,
                    (*extents, *operand.core_shape),
                    (operand.chunk_stride, *operand.strides, *operand.core_strides),
                )

        cdef Instruction instruction
        cdef Py_ssize_t accesses = 0
        for instruction in instructions:
            accesses += len(instruction.operands) + len(instruction.prefetched)
        cdef Access* access = <Access*>self.allocate(accesses, sizeof(Access))
        cdef npy_intp* steps = <npy_intp*>self.allocate(2 * accesses, sizeof(npy_intp))
        nest.call_count = len(instructions)
        nest.calls = <Call*>self.allocate(len(instructions), sizeof(Call))
        for position in range(len(instructions)):
            nest.calls[position].accesses, nest.calls[position].steps = access, steps
            self._add_call(&nest.calls[position], instructions[position])
            access += nest.calls[position].access_count
            steps += 2 * nest.calls[position].access_count
        self.parallel = tiling.parallel and not self._may_raise

    @property
    def generated_calls(self):
        """How many of the calls go to generated code."""
        return sum([self.nest.calls[number].generated for number in range(self.nest.call_count)])

    cdef _add_cursor(self, Cursor* cursor, Operand stream):
        cursor.buffer = stream.buffer
        cursor.offset = stream.offset
        cursor.chunk_stride = stream.chunk_stride
        cursor.strides = self.copy_integers(stream.strides)

    cdef _add_call(self, Call* call, Instruction instruction):
        cdef Operand operand
        call.span = instruction.span
        call.flat = instruction.span == LANES | ROWS
        for operand in instruction.operands:
            call.flat &= operand.row_stride == operand.lane_stride * self.tiling.lanes
        if instruction.members is not None:
            call.generated = call.walks_rows = True
            call.data = <void*>instruction.entry_point
            return

        cdef Kernel kernel = instruction.kernel
        cdef tuple operands = instruction.operands
        if instruction.prefetched:
            operands += instruction.prefetched
        cdef Py_ssize_t position, count = len(operands)
        if count > MAX_OPERANDS or len(kernel.core_sizes) > MAX_CORE_SIZES:
            raise PassError(f"a kernel takes at most {MAX_OPERANDS} operands, not {count}")
        if kernel.owner is not None:
            self._kernels.append(kernel)
        self._may_raise |= kernel.may_raise
        call.function, call.data = kernel.function, kernel.data
        if instruction.prefetched:
            call.data = call  # anything but NULL tells the kernel that the two addresses follow
        call.access_count, call.walks_rows = count, kernel.walks_rows
        call.flat &= not kernel.walks_rows
        for position in range(count):
            operand = operands[position]
            call.accesses[position] = Access(
                operand.pointer, operand.displacement, operand.row_stride
            )
            call.steps[position] = run_stride(operand, call.span)
            call.steps[count + position] = operand.row_stride
        if kernel.core_ranks:
            steps = [call.steps[position] for position in range(count)]
            for operand in operands:
                steps.extend(operand.core_strides or ())
            call.steps = self.copy_integers(steps)
            call.core_sizes = self.copy_integers(kernel.core_sizes)
            call.core_count = len(kernel.core_sizes)

    cdef link(self, ExecutableMemory code):
        """Points the generated calls into `code`."""
        cdef Call* call
        self._code = code
        for call in self.nest.calls[:self.nest.call_count]:
            if call.generated:
                call.function = <InnerLoop>(code.address + <size_t>call.data)

    cdef bint is_one_tile(self) noexcept:
        """Whether `run_tile` is all that `run` does, apart from reporting a fault."""
        return not (self._has_cursors or self._may_raise)

    cdef void run_tile(self, char** buffers) noexcept nogil:
        _run_tile(&self.nest, buffers, self.nest.lanes, self.nest.rows)

    cdef int run(self, char** buffers, Context* context) except -1 nogil:
        cdef Job job = Job(&self.nest, buffers, context)
        cdef int threads
        if not self._has_cursors:
            _run_tile(&self.nest, buffers, self.nest.lanes, self.nest.rows)
            count_work(context, self.work)
        else:
            threads = threads_for(self.work, context.threads) if self.parallel else 1
            run_chunks(_run_chunk, &job, self.nest.chunks, threads, context)
        raise_any_error(context)
        if self._may_raise:
            with gil:
                _raise_kernel_error()
        return 0


cdef _raise_kernel_error():
    try:
        raise_pending_error()
    except ValueError as error:
        raise as_our_error(error) from None


cdef void _run_chunk(void* argument, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef const Nest* nest = job.nest
    cdef char** pointers = <char**>(job.buffers[SCRATCH] + thread * job.context.scratch_bytes)
    cdef npy_intp position[MAX_AXES]
    cdef npy_intp end[MAX_AXES]
    cdef npy_intp first = chunk * nest.chunk_extent, lanes, rows
    cdef Py_ssize_t number
    cdef const Cursor* cursor
    cdef char* pointer
    cdef int axis
    for axis in range(nest.rank):
        position[axis], end[axis] = 0, nest.extents[axis]
    position[nest.split_axis] = first
    end[nest.split_axis] = min(first + nest.chunk_extent, end[nest.split_axis])
    pointers[SCRATCH] = <char*>pointers

    while not job.context.cancelled:
        for number in range(nest.cursor_count):
            cursor = &nest.cursors[number]
            pointer = job.buffers[cursor.buffer] + cursor.offset + chunk * cursor.chunk_stride
            for axis in range(nest.rank):
                pointer += position[axis] * cursor.strides[axis]
            pointers[number + 1] = pointer
        lanes = min(nest.lanes, end[nest.lane_axis] - position[nest.lane_axis])
        rows = min(nest.rows, end[nest.row_axis] - position[nest.row_axis])
        _run_tile(nest, pointers, lanes, rows)
        if thread == 0:
            count_work(job.context, nest.tile_work)

        axis = nest.rank - 1
        position[axis] += nest.blocks[axis]
        while position[axis] >= end[axis]:
            if axis == 0:
                return
            position[axis] = first if axis == nest.split_axis else 0
            axis -= 1
            position[axis] += nest.blocks[axis]


cdef inline void _run_tile(
    const Nest* nest, char** pointers, npy_intp lanes, npy_intp rows
) noexcept nogil:
    cdef char* args[MAX_OPERANDS]
    cdef npy_intp sizes[2 + MAX_CORE_SIZES]
    cdef const Call* call
    cdef const Access* access
    cdef Py_ssize_t number
    cdef npy_intp row, repeats
    cdef int position
    for number in range(nest.call_count):
        call = &nest.calls[number]
        if call.generated and not call.span:
            call.function(pointers, NULL, NULL, NULL)
            continue
        repeats = 1
        if call.flat and lanes == nest.lanes:
            sizes[0] = lanes * rows
        elif call.span & LANES:
            sizes[0] = lanes
            repeats = rows if call.span & ROWS else 1
        else:
            sizes[0] = rows if call.span & ROWS else 1
        if call.walks_rows:
            sizes[1], repeats = repeats, 1
        if call.generated:
            call.function(pointers, sizes, NULL, NULL)
            continue
        for position in range(call.core_count):
            sizes[1 + position] = call.core_sizes[position]
        for row in range(repeats):
            # Set for every call, because borrowed loops may advance the pointers they are given.
            for position in range(call.access_count):
                access = &call.accesses[position]
                args[position] = (
                    pointers[access.pointer] + access.displacement + row * access.row_stride
                )
            call.function(args, sizes, call.steps, call.data)
