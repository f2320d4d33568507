from nnvm._core.schedule.emitter cimport Emitter
from nnvm._core.schedule.nest cimport Nest
from nnvm._core.schedule.routines cimport Routines
from nnvm._core.schedule.tiling cimport Tiling


cdef write_nest(Emitter emitter, Nest nest, Tiling tiling, list stages, Routines routines)
