cimport cython
from libc.stdint cimport uint64_t

cdef enum Kind:
    CONSTANT
    LOAD
    INDEX  # an integer: the offset of its stream, which has no buffer
    TABLE  # a whole vector, as its address, stride and size
    APPLY  # a form, or a plain copy if there is none
    CALL  # a kernel, or a form as a routine. Its results are the OUTPUT terms that follow it
    OUTPUT
    REDUCE  # along the whole axis, so that work may go on from it
    STORE
    SCATTER  # a form that updates a table
    TOTAL  # a reduction along any axes, into its stream

cdef enum:
    # The axes of a tile.
    LANES = 1
    ROWS = 2


@cython.final
@cython.no_gc
cdef class Stream:
    cdef Py_ssize_t buffer, offset, chunk_stride, part_stride
    cdef tuple strides, core_shape, core_strides
    cdef object dtype
    cdef Py_ssize_t itemsize
    cdef bint is_foreign, bypasses_cache

    cdef Stream moved(self, Py_ssize_t distance, tuple strides)
    cdef uint64_t axes(self)


@cython.final
@cython.no_gc
cdef class Term:
    cdef Kind kind
    cdef tuple operands
    cdef object how, dtype
    cdef Stream stream
    cdef uint64_t axes, reduced
    cdef double cost

    # What the later steps note down.
    cdef list instances, parts
    cdef int span, run, window, level, inline_cost
    cdef Py_ssize_t stage, last_stage, loaded_in
    cdef bint is_inline, needs_home, is_interleaved
    cdef Stream home, errors


@cython.final
@cython.no_gc
cdef class Nest:
    cdef tuple extents
    cdef list terms
    cdef int whole_axis
    cdef bint is_ordered, is_one_call

    cdef Term add(self, Kind kind, tuple operands, how, dtype, Stream stream, double cost)
    cdef Term constant(self, number)
    cdef Term load(self, Stream stream)
    cdef Term store(self, Term value, Stream stream)
    cdef Term reduce(self, Term value, uint64_t axes, reducer, Stream stream)
    cdef Nest merged(self)
    cdef Nest unrolled(self, uint64_t axes)
    cdef double size(self)
    cdef double cost(self)


cdef Stream new_stream(Py_ssize_t buffer, Py_ssize_t offset, tuple strides, dtype)
cdef int code_size(Term term) except -1


cdef inline bint has_axis(uint64_t axes, int axis) noexcept:
    return axis >= 0 and axes >> axis & 1
