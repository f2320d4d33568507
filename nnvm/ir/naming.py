"""The names of nodes and of their outputs."""

from collections.abc import Sequence
from typing import Any

from nnvm._core.graph.composition import SCOPE
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm.errors import ArgumentError
from nnvm.ir.sources import variable
from nnvm.ir.variables import reserve_names


def checked_name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"a name is text that is not empty, unlike {name!r}")
    return str(name)


def scoped_name(name: Any) -> str:
    """The full form of a name that the user gives an operator. No later one gets it by chance."""
    full: str = SCOPE.get()[0] + checked_name(name)
    reserve_names([f"{full}_"])
    return full


def abbreviate(names: Sequence[str], most: int) -> str:
    listing = ", ".join(names[:most])
    return f"{listing}, ..." if len(names) > most else listing


def node_names(index: IndexedGraph) -> list[str]:
    """By node id. A node that a trace or a pass made is named after its place in the graph."""
    return [
        node.name or f"{node.op.name.lstrip('_')}_{number}"
        for number, node in enumerate(index.nodes)
    ]


def count_visible(node: Node) -> int:
    return node.num_outputs - len(node.op.hidden_outputs)


def visible_outputs(node: Node) -> tuple[Entry, ...]:
    return node.outputs[: count_visible(node)]


def output_names(entries: Sequence[Entry]) -> list[str]:
    names = [entry.node.name for entry in entries]
    if None in names:
        index = IndexedGraph(entries)
        by_id = node_names(index)
        names = [by_id[index.node_id(entry)] for entry in entries]
    return list(map(_output_name, entries, names))


def _output_name(entry: Entry, node_name: str) -> str:
    node, visible = entry.node, count_visible(entry.node)
    if node.op is variable:
        return node_name
    if entry.index >= visible:
        return f"{node_name}_{node.op.hidden_outputs[entry.index - visible]}"
    return f"{node_name}_output{entry.index}" if visible > 1 else f"{node_name}_output"
