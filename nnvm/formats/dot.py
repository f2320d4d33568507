"""Pictures of graphs, through the graphviz package."""

from typing import Any

from nnvm._core.graph.node import Node
from nnvm._core.graph.values import TensorType
from nnvm._core.schedule.schedule import Role
from nnvm._support.extras import require
from nnvm.ir.pass_registry import register
from nnvm.ir.sources import constant, variable
from nnvm.passes.inference import entry_types
from nnvm.passes.printing import describe_attrs
from nnvm.symbolic.graph import Graph

_LONGEST_LINE = 48
_GROUP_STYLE = {"labeljust": "l", "labelloc": "b", "style": "rounded,filled", "color": "#fff2cc"}
_FONT = {"fontname": "Helvetica", "fontsize": "11"}


@register("Draw", provides=["drawing"])
def draw(graph: Graph) -> Graph:
    """Makes a `graphviz.Digraph`, with the type of each value and a box around each fused group."""
    graphviz = require("graphviz", "drawing a graph")
    index, types = graph.index, entry_types(graph)
    layout = {"ranksep": "0.3", "nodesep": "0.3"}
    edges = {"arrowsize": "0.7", "color": "gray30", "fontsize": "9"}
    drawing = graphviz.Digraph(graph_attr=_FONT | layout, node_attr=_FONT, edge_attr=_FONT | edges)

    def label(lines: list[str]) -> Any:
        # Users' names must not be taken for DOT's escapes, or for HTML.
        return graphviz.nohtml("\\n".join(graphviz.escape(_plain(line)) for line in lines))

    members: dict[int | None, list[int]] = {}
    groups = _fused_groups(graph)
    for number, node in enumerate(index.nodes):
        members.setdefault(groups.get(node), []).append(number)
    for group, numbers in members.items():
        box = drawing if group is None else graphviz.Digraph(f"cluster_{group}")
        for number in numbers:
            node = index.nodes[number]
            first, end = index.node_row_ptr[number : number + 2]
            box.node(f"n{number}", label(_lines(node, types[first:end])), **_style(node))
        if group is not None:
            box.attr(label=f"group {group}", **_GROUP_STYLE)
            drawing.subgraph(box)

    def connect(entry_id: int, target: str) -> None:
        source = index.entry_nodes[entry_id]
        port = entry_id - index.node_row_ptr[source]
        text = f" {port}" if index.nodes[source].num_outputs > 1 else None
        drawing.edge(f"n{source}", target, text)

    for number, node in enumerate(index.nodes):
        for entry_id in index.inputs(number):
            connect(entry_id, f"n{number}")
        for earlier in node.control_deps:
            drawing.edge(f"n{index.node_id(earlier)}", f"n{number}", style="dashed")
    for position, entry_id in enumerate(index.output_entries):
        drawing.node(f"out{position}", f"output {position}", shape="plain")
        connect(entry_id, f"out{position}")
    graph.attrs["drawing"] = drawing
    return graph


def _fused_groups(graph: Graph) -> dict[Node, int]:
    """The first group that computes each node, numbered as `explain` does."""
    groups: dict[Node, int] = {}
    steps = graph.attrs["schedule"].steps if "schedule" in graph.attrs else []
    for number, step in enumerate(steps, 1):
        if step.call is not None:
            groups[step.call] = number
        for value in step.members:
            if value.role != Role.LOAD:
                groups.setdefault(value.node, number)
    return groups


def _plain(line: str) -> str:
    if len(line) > _LONGEST_LINE:
        line = line[:_LONGEST_LINE] + "..."
    printable = "".join(char if char.isprintable() else " " for char in line)
    return printable.replace("&", "&amp;")


def _lines(node: Node, types: list[TensorType]) -> list[str]:
    if node.op is constant:
        return [str(node.attrs["value"])]
    # What is unknown is left out, not shown as a question mark.
    known = [str(each).strip("?") for each in types]
    return [*_heading(node), *filter(None, known)]


def _heading(node: Node) -> list[str]:
    if node.op is variable:
        return [node.name]
    operator = node.op.name.lstrip("_")
    is_automatic = node.name is None or node.name.removeprefix(operator).isdigit()
    title = operator if is_automatic else f"{node.name}: {operator}"
    return [title] if node.op.name.startswith("_") else [title, *describe_attrs(node)]


def _style(node: Node) -> dict[str, str]:
    if node.op is constant:
        return {"shape": "plain"}
    if node.op is variable:
        return {"shape": "ellipse", "style": "filled", "fillcolor": "#d5e8d4"}
    return {"shape": "box", "style": "rounded,filled", "fillcolor": "#dae8fc"}
