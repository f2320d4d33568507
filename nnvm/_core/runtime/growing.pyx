"""The memory of a list that a program appends to. It belongs to one call."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

import math

import numpy as np

from nnvm.errors import IndexingError

cnp.import_array()

cdef enum:
    FIRST_BYTES = 4096


@cython.final
cdef class GrowingMemory:
    """Rows of this dtype and shape. A program gets the address of its struct."""

    def __cinit__(self, cnp.dtype dtype not None, tuple shape not None):
        self.dtype, self.shape = dtype, shape
        self.rows.row_bytes = max(dtype.itemsize * math.prod(shape), 1)

    def __dealloc__(self):
        free(self.rows.data)

    def address(self):
        return np.int64(<size_t>&self.rows)

    def to_array(self, int64_t length):
        if not 0 <= length <= self.rows.capacity:
            raise IndexingError(f"the list has fewer than {length} items")
        cdef cnp.ndarray array = np.empty((length, *self.shape), self.dtype)
        if length:
            memcpy(cnp.PyArray_DATA(array), self.rows.data, cnp.PyArray_NBYTES(array))
        return array


@cython.cdivision(True)
cdef bint grow(Rows* rows) noexcept nogil:
    """Makes room for the `wanted` count, and tells whether the system has it."""
    cdef int64_t capacity = max(2 * rows.wanted, FIRST_BYTES // rows.row_bytes)
    cdef char* data = NULL
    if capacity < INT64_MAX // rows.row_bytes:
        data = <char*>realloc(rows.data, capacity * rows.row_bytes)
    if data != NULL:
        rows.data, rows.capacity = data, capacity
    return data != NULL
