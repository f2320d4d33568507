cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t
from numpy cimport npy_intp

from nnvm._core.runtime.task cimport Context


@cython.final
cdef class ArrayLayout:
    cdef readonly cnp.dtype dtype
    cdef readonly tuple shape, strides
    cdef readonly bint aligned, is_scalar
    cdef int rank
    cdef Py_ssize_t nbytes
    cdef npy_intp* sizes

    cpdef bint matches(self, value) except -1


@cython.final
cdef class Program:
    cdef readonly tuple inputs, outputs, tasks
    cdef readonly Py_ssize_t arena_bytes, scratch_bytes
    cdef readonly double work
    cdef readonly bint parallel
    cdef bytearray _constants
    cdef char* constants
    cdef readonly tuple tables

    cpdef list run(self, list arguments)
    cdef int append_results(
        self, list results, list values, const Py_ssize_t* slots, int64_t* times
    ) except -1
    cdef int execute(self, char** buffers, Context* context, int64_t* times) except -1 nogil
