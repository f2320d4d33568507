"""Checks that a graph is well formed. A pass of your own is best followed by this one in tests."""

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Node
from nnvm.errors import InvalidValueError, NNVMError
from nnvm.ir.pass_registry import register
from nnvm.ir.sources import variable
from nnvm.ir.structure_attrs import PER_ENTRY_ATTRS
from nnvm.ir.subgraph import subgraphs_in
from nnvm.ir.variables import index_by_name
from nnvm.passes.inference import entry_types
from nnvm.symbolic.graph import Graph


@register("Verify")
def verify(graph: Graph) -> Graph:
    """Checks inputs, attributes, names, writes, shapes and dtypes, and the per-entry lists."""
    _check_nodes(graph.index)
    index_by_name(graph.outputs)
    graph.apply("ResolveMutation")
    entry_types(graph)
    for key in graph.attrs.keys() & PER_ENTRY_ATTRS:
        graph.get_list_attr(key, graph.index.num_entries)
    return graph


def _check_nodes(index: IndexedGraph) -> None:
    for node in index.nodes:
        try:
            _check_attrs(node)
            check_node(node)
        except NNVMError as error:
            raise node.blame(error) from None
    for body in subgraphs_in(index):
        _check_nodes(body.index)


def _check_attrs(node: Node) -> None:
    op = node.op
    given = dict(node.attrs)
    for key in node.attrs.keys() & op.attrs.keys():
        if op.has_default(key, given[key]):
            del given[key]  # a converter need not take its own default
    if op.parse_attrs(given) != node.attrs:
        raise InvalidValueError("its attributes are not in the form that its operator gives")


def check_node(node: Node) -> None:
    """The checks that need no other node."""
    node.op.check_inputs(len(node.inputs), node.attrs)
    if node.op is variable and (not node.name or node.control_deps):
        raise InvalidValueError("a variable has a name, and no control dependencies")
    for position in node.op.mutates:
        if node.inputs[position].node.op is not variable or not node.inputs[position].version:
            raise InvalidValueError(f"input {position} is written to, so it must be a variable")
