cimport cython

from nnvm._core.graph.node cimport Node
from nnvm._core.schedule.address_space cimport Layout
from nnvm._core.schedule.lowering cimport Lowering


@cython.final
cdef class CallSite:
    cdef Lowering lowering
    cdef Layout layout
    cdef readonly Node node
    cdef readonly list inputs, outputs

    cpdef list copy(self, source, target)
