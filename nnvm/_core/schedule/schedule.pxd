cimport cython
from libc.stdint cimport uint64_t

from nnvm._core.graph.indexed_graph cimport IndexedGraph
from nnvm._core.graph.node cimport Node
from nnvm._core.graph.values cimport TensorType


cdef enum:
    # An axis up to this long does not fill vectors, so lanes run along another.
    SHORT_AXIS = 16


cpdef enum Role:
    LOAD
    FORWARD
    COMPUTE
    TABLE


@cython.final
cdef class Step:
    cdef readonly Py_ssize_t phase, depth, serial, task_count
    cdef readonly Node call
    cdef readonly tuple extents, order, operands
    cdef readonly int row_axis
    cdef readonly list members, reads, writes, reuses, notes

    cdef bint precedes(self, Step other) noexcept


@cython.final
cdef class Site:
    cdef Step step
    cdef readonly tuple window
    cdef uint64_t axes


@cython.final
@cython.no_gc
cdef class Value:
    cdef readonly Node node
    cdef readonly Py_ssize_t entry
    cdef readonly Site site
    cdef readonly Role role
    cdef readonly tuple operands, further_results
    cdef readonly list stores
    cdef Value forwarded
    cdef Py_ssize_t last_read

    cdef Value origin(self)
    cdef add_store(self, Py_ssize_t entry, tuple window)


@cython.final
cdef class Placement:
    cdef readonly Py_ssize_t base, offset
    cdef readonly tuple strides

    cpdef Placement through(self, tuple window, Py_ssize_t rank)


@cython.final
cdef class Schedule:
    cdef readonly IndexedGraph index
    cdef readonly list types, steps, placements
    cdef set _read

    cdef TensorType type_of(self, Py_ssize_t entry)
    cdef Node node_of(self, Py_ssize_t entry)
