cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

cdef enum:
    # The offsets of the first fields of the struct.
    DATA_FIELD = 0
    CAPACITY_FIELD = 8
    WANTED_FIELD = 16


cdef struct Rows:
    char* data
    int64_t capacity, wanted, row_bytes


@cython.final
cdef class GrowingMemory:
    cdef Rows rows
    cdef cnp.dtype dtype
    cdef tuple shape


cdef bint grow(Rows* rows) noexcept nogil
