cimport cython

from nnvm._core.graph.node cimport Node
from nnvm._core.schedule.address_space cimport AddressSpace


@cython.final
cdef class CallSite:
    cdef AddressSpace memory
    cdef readonly Node node
    cdef readonly list inputs, outputs
    cdef readonly object plan

    cdef list lower(self)
