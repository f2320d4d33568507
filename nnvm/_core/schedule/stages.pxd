cimport cython

from nnvm._core.schedule.nest cimport Nest
from nnvm._core.schedule.tiling cimport Tiling


@cython.final
cdef class Stage:
    cdef Py_ssize_t number
    cdef int span
    cdef bint by_columns
    cdef list terms, homed


cdef list find_stages(Nest nest, Tiling tiling)
cdef Py_ssize_t lay_out_scratch(list stages, Nest nest, Tiling tiling, bint for_one_point) except -1
