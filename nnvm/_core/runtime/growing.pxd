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
    int64_t* last_capacity  # that the same table had in an earlier call
    const char* filler  # the item that new rows are filled with
    int64_t item_bytes


cdef class GrowingTable


@cython.final
cdef class GrowingMemory:
    cdef Rows rows
    cdef cnp.dtype dtype
    cdef tuple shape

    cdef GrowingTable table


@cython.final
cdef class GrowingTable:
    cdef cnp.dtype dtype
    cdef tuple shape
    cdef bytes filler
    cdef int64_t last_capacity

    cdef GrowingMemory new_memory(self)


cdef bint grow(Rows* rows) noexcept nogil
