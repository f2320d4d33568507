cimport cython

from nnvm._core.backend.backend cimport Backend
from nnvm._core.loops.ir cimport Function
from nnvm._core.loops.target cimport Target
from nnvm._core.runtime.loop cimport Loop


@cython.final
cdef class Compiler:
    cdef readonly Target target
    cdef Backend backend
    cdef list entries, listings
    cdef bint verifies

    cdef Py_ssize_t compile(self, Function function, Loop loop) except -1
    cdef link(self)
    cdef Function _after(self, str name, Function function)
