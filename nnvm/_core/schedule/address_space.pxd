cimport cython

from nnvm._core.schedule.schedule cimport Schedule


@cython.final
cdef class AddressSpace:
    cdef readonly list variables, inputs, outputs, tables
    cdef readonly bytearray constants
    cdef readonly Py_ssize_t arena_bytes
    cdef Py_ssize_t used_bytes, step_peak
    cdef dict _constant_offsets, growing

    cdef tuple hold(self, array)
    cdef tuple reserve(self, Py_ssize_t size)
    cdef Py_ssize_t add_buffer(self, table) except -1


@cython.final
cdef class Layout:
    cdef readonly Schedule schedule
    cdef list storage_ids, storage_sizes
    cdef dict addresses, foreign, arrays

    cdef bind_program(self, AddressSpace memory, layouts)
    cdef bind(self, AddressSpace memory, dict inputs, list outputs)
    cpdef bint share_storage(self, node, Py_ssize_t output) except -1
    cdef object locate(self, entry)
