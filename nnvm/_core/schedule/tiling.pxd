cimport cython
from libc.stdint cimport uint64_t

from nnvm._core.loops.target cimport Target
from nnvm._core.schedule.nest cimport Nest, Term

cdef enum:
    # A sum is cut into blocks of this many vectors, or rows, which keeps its error near that of a
    # pairwise one.
    SUMMED_VECTORS = 32
    SUMMED_ROWS = 8
    # The most items of an array in a loop or branch that become scalars.
    MOST_SCALARS = 12


@cython.final
cdef class Tiling:
    cdef int lane_axis, row_axis, split_axis, chunks
    cdef list blocks
    cdef Py_ssize_t chunk_extent
    cdef double work

    cdef int span_of(self, uint64_t axes) noexcept
    cdef Py_ssize_t block(self, int axis) except -1


cdef uint64_t choose_unrolled_axes(Nest nest, Target target, bint is_in_body) except? 0
cdef Tiling choose_axes(Nest nest)
cdef choose_blocks(Tiling tiling, Nest nest, Target target, Py_ssize_t scratch_bytes)
cdef bint is_float_sum(Term term) except -1


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b):
    return (a + b - 1) // b
