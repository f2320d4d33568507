cimport cython

from nnvm._core.graph.values cimport Attrs, TensorType


cpdef enum Fusion:
    SOURCE
    ELEMENTWISE
    VIEW
    RESHAPE
    REDUCE
    ASSEMBLE
    OPAQUE
    COMPOSITE


@cython.final
@cython.no_gc
cdef class Inferred:
    cdef tuple inputs, outputs
    cdef Attrs attrs
    cdef bint is_primitive


cdef class Op:
    cdef readonly str name
    cdef readonly Fusion fusion
    cdef readonly int num_outputs
    cdef readonly int cost
    cdef readonly bint pure, reads_context
    cdef public bint reads_table, overwrites, scatters
    cdef public object infer, hint_inputs, reference, simplify, lower, derivative
    cdef Attrs _default_attrs
    cdef dict _inferred
    cdef Inferred _latest

    cdef Node apply(self, tuple inputs)
    cdef Inferred infer_outputs(self, tuple input_types, Attrs attrs)


@cython.no_gc
cdef class Entry:
    cdef readonly int index, version

    cdef Node producer(self)
    cdef TensorType inferred(self)


@cython.final
@cython.no_gc
cdef class Node(Entry):
    cdef readonly int num_outputs
    cdef readonly Op op
    cdef readonly tuple inputs, control_deps
    cdef readonly Attrs attrs, user_attrs
    cdef readonly str name
    cdef readonly object source
    cdef Inferred _inferred

    cpdef Entry output(self, int index)
    cpdef Entry at_version(self, int version)
    cpdef Node with_inputs(self, tuple inputs)
    cdef tuple inferred_types(self)
    cdef Inferred apply_rule(self, tuple input_types, environment)
    cdef int infer_from_inputs(self) except -1


@cython.final
@cython.no_gc
cdef class Port(Entry):
    cdef Node _node


cdef class Handle:
    cdef public Entry _entry

    cpdef Entry to_entry(self)


cpdef Entry as_entry(value)
cpdef attribute_to(Entry entry, source)


cdef inline Node producer_of(entry):
    """For an item of `inputs` or `control_deps`."""
    return <Node>entry if type(entry) is Node else (<Port>entry)._node
