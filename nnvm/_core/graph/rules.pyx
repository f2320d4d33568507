"""The rewrite rules that hold for every operator."""

cimport cython

from nnvm._core.graph.node cimport Entry, Fusion, Inferred, Node, producer_of
from nnvm._core.graph.node_table cimport NodeTable
from nnvm._core.graph.rewrite cimport Rule, apply_rule
from nnvm._core.graph.values cimport TensorType

import numpy as np

from nnvm.errors import NNVMError, as_our_error

# Larger constants are cheaper to compute in a fused loop than to keep.
cdef Py_ssize_t _LARGEST_FOLDED = 4096


@cython.final
cdef class FirstOf(Rule):
    """Tries rules in turn."""

    cdef tuple rules

    def __cinit__(self, *rules):
        self.rules = rules

    cdef object apply(self, Node node):
        for rule in self.rules:
            replacement = apply_rule(rule, node)
            if replacement is not None:
                return replacement


@cython.final
cdef class SkipPrimitives(Rule):
    """Spares a decomposing rule the elementwise nodes whose types it has already let pass."""

    cdef object rule

    def __cinit__(self, rule):
        self.rule = rule

    cdef object apply(self, Node node):
        node.inferred_types()
        cdef Inferred inferred = node._inferred
        if inferred.is_primitive:
            return None
        replacement = self.rule(node)
        if replacement is None and node.op.fusion == Fusion.ELEMENTWISE:
            is_typed = all([x.is_static and not x.weak for x in inferred.inputs])
            inferred.is_primitive = is_typed and not node.op.traits.follows_settings
        return replacement


def call_operator_rule(function, Node node not None):
    """An operator's own rule may count on inputs that fit, and whose types are known."""
    if function is None:
        return None
    node.inferred_types()
    for known in node._inferred.inputs:
        if not (<TensorType>known).is_static:
            return None
    try:
        return function(node)
    except NNVMError as error:
        raise node.blame(error) from None


@cython.final
cdef class Simplify(Rule):
    """Gives a node to its operator's `simplify`."""

    cdef object apply(self, Node node):
        function = node.op.simplify
        if function is None:
            return None
        if type(function) is NearSources and not (<NearSources>function).is_near(node):
            return None
        return call_operator_rule(function, node)


@cython.final
cdef class Lower(Rule):
    """Gives a node to its operator's `lower`."""

    cdef object apply(self, Node node):
        return None if node.op.lower is None else call_operator_rule(node.op.lower, node)


@cython.final
cdef class NearSources(Rule):
    """A rule that can apply only where an input is a constant or a view."""

    cdef object rule

    def __cinit__(self, rule):
        self.rule = rule

    cdef bint is_near(self, Node node) except -1:
        for entry in node.inputs:
            if _is_constant(entry) or producer_of(entry).op.fusion == Fusion.VIEW:
                return True
        return False

    cdef object apply(self, Node node):
        return self.rule(node)


@cython.final
cdef class MergeDuplicates(Rule):
    """Replaces a pure node with the first that has the same operation and inputs."""

    cdef NodeTable first

    def __cinit__(self):
        self.first = NodeTable(by_content=True)

    cdef object apply(self, Node node):
        if not node.op.pure or node.control_deps:
            return None
        other = self.first.nodes[self.first.add(node)]
        return None if other is node else other


cdef inline bint _is_constant(entry) noexcept:
    return producer_of(entry).op.fusion == Fusion.SOURCE and producer_of(entry).op.pure


@cython.final
cdef class FoldConstants(Rule):
    """Evaluates a pure node whose inputs are constants, unless the result would be larger."""

    cdef object apply(self, Node node):
        cdef Py_ssize_t given = 0
        for entry in node.inputs:
            if not _is_constant(entry):
                return None
            given += (<Entry>entry).inferred().size
        cdef TensorType result = node.inferred()
        if not (node.inputs and node.op.pure and node.op.reference) or result.weak:
            return None
        if not 0 <= result.size <= min(given, _LARGEST_FOLDED):
            return None
        values = [producer_of(entry).attrs["value"].value for entry in node.inputs]
        return evaluate(node, values, node.inferred_types())


def evaluate(Node node not None, values, types):
    """The node's results for these input values, by its operator's reference."""
    try:
        with np.errstate(all="ignore"):
            results = node.op.reference(*values, **node.attrs)
    except (ValueError, IndexError, OverflowError) as error:
        raise node.blame(as_our_error(error)) from None
    if node.op.num_outputs == 1:
        results = (results,)
    return [np.asarray(value, known.dtype) for value, known in zip(results, types)]


@cython.final
cdef class DropEmpty(Rule):
    """Replaces results without elements by constants, which cuts off all that fed them."""

    cdef object apply(self, Node node):
        if not (node.inputs and node.op.pure):
            return None
        for result in node.inferred_types():
            if (<TensorType>result).size != 0 or not (<TensorType>result).is_static:
                return None
        return [np.empty(result.shape, result.dtype) for result in node.inferred_types()]
