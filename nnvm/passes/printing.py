"""A graph as text for people to read."""

import itertools
from collections.abc import Iterator
from typing import Any

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm.ir.dynamic_attributes import Slice
from nnvm.ir.pass_registry import register
from nnvm.ir.sources import variable
from nnvm.ir.subgraph import Subgraph
from nnvm.symbolic.graph import Graph


@register("PrintGraphIR", provides=["graphir"])
def print_graph_ir(graph: Graph) -> Graph:
    """Writes a line for each node, with the lists in `join_entry_attrs` and `join_node_attrs`."""
    index = graph.index
    notes = _notes(graph)
    lines = list(_lines("Graph", index, index.variables, notes))
    for name, function in graph.attrs.get("function_library", {}).items():
        lines += _lines(f"Function {name}", function.body.index, function.body.inputs)
    if keys := [key for key in graph.attrs if not key.startswith("join_")]:
        lines.append(f"graph_attr_keys = [{', '.join(keys)}]")
    graph.attrs["graphir"] = "\n".join(lines) + "\n"
    return graph


def _notes(graph: Graph) -> list[list[str]]:
    """For each node, the values that are joined to its line."""
    notes: list[list[str]] = [[] for _ in graph.index.nodes]
    spans = list(itertools.pairwise(graph.index.node_row_ptr.tolist()))
    for key in graph.attrs.get("join_entry_attrs", ()):
        values = graph.get_list_attr(key, graph.index.num_entries)
        for note, (start, end) in zip(notes, spans, strict=True):
            own = ", ".join(map(str, values[start:end]))
            note.append(f"{key}={own}" if end - start == 1 else f"{key}=({own})")
    for key in graph.attrs.get("join_node_attrs", ()):
        for note, value in zip(notes, graph.get_list_attr(key, len(notes)), strict=True):
            note.append(f"{key}={value}")
    return notes


def describe_attrs(node: Node) -> list[str]:
    """`key=value` for each attribute that is not at its default."""
    return [
        f"{key}={_spell(value)}"
        for key, value in node.attrs.items()
        if not node.op.has_default(key, value) and type(value) is not Subgraph
    ]


def _spell(value: Any) -> str:
    if isinstance(value, Slice):
        bounds = ["" if bound is None else str(bound) for bound in value]
        return ":".join(bounds).removesuffix(":")
    if isinstance(value, tuple):
        items = ", ".join(map(_spell, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    return "..." if value is ... else str(value)


def _lines(
    title: str, index: IndexedGraph, inputs: tuple[Node, ...], notes: list[list[str]] | None = None
) -> Iterator[str]:
    def spell(entry: Entry) -> str:
        node = entry.node
        text = f"%{node.name if node.op is variable else index.node_id(node)}"
        if node.num_outputs > 1:
            text += f".{entry.index}"
        return f"{text}@{entry.version}" if entry.version else text

    yield f"{title}({', '.join(map(spell, inputs))}) {{"
    for number, node in enumerate(index.nodes):
        note = "".join(f", {each}" for each in notes[number]) if notes else ""
        if node.op is variable:
            if note:
                yield f"  {spell(node)}{note}"
            continue
        arguments = [*map(spell, node.inputs), *describe_attrs(node)]
        if node.control_deps:
            arguments.append(f"after=[{', '.join(map(spell, node.control_deps))}]")
        name = f"  # {node.name}" if node.name else ""
        yield f"  %{number} = {node.op.name}({', '.join(arguments)}){note}{name}"
        for key, body in node.attrs.items():
            if type(body) is Subgraph:
                yield from (f"    {line}" for line in _lines(key, body.index, body.inputs))
    yield f"  ret {', '.join(map(spell, index.outputs))}"
    yield "}"
