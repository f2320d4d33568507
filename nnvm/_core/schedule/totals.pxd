from nnvm._core.schedule.address_space cimport AddressSpace
from nnvm._core.schedule.nest cimport Nest
from nnvm._core.schedule.tiling cimport Tiling


cdef list pack_operands(Nest nest, Tiling tiling, AddressSpace memory)
cdef tuple prepare_totals(Nest nest, Tiling tiling, AddressSpace memory)
cdef bypass_cache(Nest nest, Tiling tiling)
