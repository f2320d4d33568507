from nnvm._core.schedule.address_space cimport Layout
from nnvm._core.schedule.nest cimport Nest
from nnvm._core.schedule.schedule cimport Step


cdef Nest nest_of_group(Layout layout, Step step, dict known_forms)
