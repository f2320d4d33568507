cimport cython
from numpy cimport npy_intp

from nnvm._core.kernels.kernel cimport Kernel


cdef enum:
    MAX_AXES = 66

    # Which axes of a tile an instruction walks, or an operand varies along.
    LANES = 1
    ROWS = 2


@cython.final
cdef class Tiling:
    cdef readonly tuple extents, blocks
    cdef readonly int lane_axis, row_axis, split_axis, chunks
    cdef readonly npy_intp chunk_extent, lanes, rows, tiles
    cdef readonly bint parallel, unrolled


@cython.final
@cython.no_gc
cdef class Operand:
    cdef Py_ssize_t buffer
    cdef npy_intp storage, offset, chunk_stride, lane_stride, row_stride, itemsize
    cdef tuple strides, core_shape, core_strides
    cdef int span
    cdef bint bypasses_cache
    cdef Py_ssize_t number
    cdef Py_ssize_t pointer
    cdef npy_intp displacement

    cdef Operand moved(self, npy_intp distance)


@cython.final
@cython.no_gc
cdef class Instruction:
    cdef Kernel kernel
    cdef tuple operands
    cdef int span, results
    cdef list members
    cdef Py_ssize_t entry_point
    cdef tuple prefetched


cdef Operand new_register(Tiling tiling, int span, npy_intp itemsize)
cdef Operand new_stream(
    Tiling tiling, Py_ssize_t buffer, npy_intp storage, npy_intp offset, tuple strides,
    npy_intp itemsize,
)
cdef Instruction new_instruction(Kernel kernel, tuple operands, int span)
cdef list number_operands(list instructions)
cdef npy_intp register_bytes(Tiling tiling, Operand register) noexcept


cdef inline npy_intp run_stride(Operand operand, int span) noexcept:
    """The operand's stride along the axis that an instruction of this span runs along."""
    return operand.lane_stride if span & LANES else operand.row_stride if span else 0
