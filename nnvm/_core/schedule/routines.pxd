cimport cython

from nnvm._core.backend.compiler cimport Compiler
from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.loops.ir cimport Function
from nnvm._core.schedule.nest cimport Nest


cdef Nest with_routines(Nest nest)


@cython.final
cdef class Routines:
    cdef Compiler compiler
    cdef dict kernels

    cdef Kernel find(self, Function form, int type, tuple steps)
