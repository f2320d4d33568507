"""The variables of a graph: one for each name, read only or written."""

import re
from collections.abc import Iterable

from nnvm._core.graph.composition import reserve_number
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.values import TensorType
from nnvm.errors import NNVMError
from nnvm.ir.shapes import merge_types
from nnvm.ir.sources import new_variable

_NUMBERED = re.compile(r"(?<=\D)(\d{1,9})(?=_)")


def index_by_name(outputs: Iterable[Entry]) -> IndexedGraph:
    """The index of the outputs, once variables that share a name have become one."""
    index = IndexedGraph(outputs)
    by_name: dict[str, Node] = {}
    for node in index.variables:
        by_name[node.name] = _merged(by_name[node.name], node) if node.name in by_name else node
    if len(by_name) == len(index.variables):
        return index
    merge = Rewriter(None, {node: by_name[node.name] for node in index.variables})
    return IndexedGraph(map(merge, index.outputs))


def _merged(first: Node, second: Node) -> Node:
    try:
        known = merge_types(first.type, second.type)
    except NNVMError as error:
        error.message = f"the variable '{first.name}' is declared twice, and {error.message}"
        raise
    user_attrs = second.user_attrs | first.user_attrs
    if known == first.type and user_attrs == first.user_attrs:
        return first
    return redeclared(first, known).replace(user_attrs=user_attrs)


def redeclared(node: Node, known: TensorType) -> Node:
    """The same variable, with this shape and dtype."""
    return new_variable(node.name, known.shape, known.dtype).replace(user_attrs=node.user_attrs)


def writers(index: IndexedGraph) -> list[Node]:
    """The nodes that write to a variable."""
    if not any(op.mutates for op in index.operators):
        return []
    return [node for node in index.nodes if node.op.mutates and written_entries(node)]


def written_entries(node: Node) -> dict[Entry, Entry]:
    """For each version of a variable that the node makes, the output that holds its value."""
    pairs = [(node.inputs[position], port) for position, port in node.op.mutates.items()]
    return {entry: node.output(port) for entry, port in pairs if entry.version}


def reserve_names(names: Iterable[str]) -> None:
    """Keeps a new layer from taking the name, and so the weights, of one that has a name."""
    for name in names:
        for match in _NUMBERED.finditer(name[:200]):
            reserve_number(name[: match.start()], int(match[1]))
