"""The memory of a list or a log that a program appends to. It belongs to one call."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy

from nnvm._core.runtime.allocator cimport release_block, resize_block

import math

import numpy as np

from nnvm.errors import IndexingError

cnp.import_array()

cdef enum:
    FIRST_BYTES = 4096
    COPIED_BYTES = 16384


@cython.final
cdef class GrowingMemory:
    """Rows of this dtype and shape. A program gets the address of its struct."""

    def __cinit__(self, cnp.dtype dtype not None, tuple shape not None):
        self.dtype, self.shape = dtype, shape
        self.rows.row_bytes = max(dtype.itemsize * math.prod(shape), 1)

    def __dealloc__(self):
        release_block(self.rows.data)

    def address(self):
        return np.int64(<size_t>&self.rows)

    def to_array(self, int64_t length):
        if not 0 <= length <= self.rows.capacity:
            raise IndexingError(f"the list has fewer than {length} items")
        cdef cnp.ndarray array = np.empty((length, *self.shape), self.dtype)
        if length:
            memcpy(cnp.PyArray_DATA(array), self.rows.data, cnp.PyArray_NBYTES(array))
        return array


@cython.final
cdef class GrowingTable:
    """Among the tables of a program: each call gets a `GrowingMemory` of its own in its place.

    `filler` has the bytes of the item that new rows hold, if that matters.
    """

    def __cinit__(self, cnp.dtype dtype not None, tuple shape not None, bytes filler):
        self.dtype, self.shape, self.filler = dtype, shape, filler

    cdef GrowingMemory new_memory(self):
        cdef GrowingMemory memory = GrowingMemory(self.dtype, self.shape)
        memory.table = self
        if self.filler is None:
            memory.rows.last_capacity = &self.last_capacity
        else:
            memory.rows.filler, memory.rows.item_bytes = self.filler, len(self.filler)
        return memory


@cython.cdivision(True)
cdef bint grow(Rows* rows) noexcept nogil:
    """Makes room for the `wanted` count, and tells whether the system has it."""
    cdef int64_t capacity = max(rows.wanted, rows.capacity * 3 // 2, FIRST_BYTES // rows.row_bytes)
    cdef char* data = NULL
    with gil:
        # A block of the last call's size is likely to wait for reuse, with its pages in place.
        if rows.last_capacity != NULL:
            capacity = max(capacity, rows.last_capacity[0])
        if capacity < INT64_MAX // rows.row_bytes:
            data = <char*>resize_block(rows.data, capacity * rows.row_bytes)
        if rows.last_capacity != NULL:
            rows.last_capacity[0] = capacity if data else 0
    if data == NULL:
        return False
    if rows.filler != NULL:
        _fill(rows, data + rows.capacity * rows.row_bytes, data + capacity * rows.row_bytes)
    rows.data, rows.capacity = data, capacity
    return True


cdef void _fill(const Rows* rows, char* start, const char* end) noexcept nogil:
    cdef int64_t done = min(rows.item_bytes, end - start), count
    memcpy(start, rows.filler, done)
    while start + done < end:
        count = min(done, COPIED_BYTES, end - start - done)
        memcpy(start + done, start, count)
        done += count
