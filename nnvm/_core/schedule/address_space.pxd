cimport cython

from nnvm._core.runtime.instruction cimport Operand, Tiling
from nnvm._core.schedule.schedule cimport Schedule


@cython.final
cdef class AddressSpace:
    cdef Schedule schedule
    cdef readonly list variables, inputs, outputs
    cdef readonly bytearray constants
    cdef readonly Py_ssize_t arena_bytes
    cdef Py_ssize_t _entries_end, _workspace_end
    cdef dict _addresses, _foreign, _constant_offsets
    cdef readonly list tables

    cdef Operand stream(self, Tiling tiling, Py_ssize_t base, Py_ssize_t offset, tuple strides)
    cdef tuple hold(self, array)
    cdef tuple locate(self, entry)
    cdef Operand scalar(self, Tiling tiling, value)
    cdef Operand workspace(self, Tiling tiling, Py_ssize_t size, tuple strides, Py_ssize_t itemsize)
    cdef tuple reserve(self, Py_ssize_t size)
    cdef release_workspace(self)
    cdef object foreign_dtype(self, Py_ssize_t base)
    cdef Py_ssize_t _add_constant(self, value) except -1
