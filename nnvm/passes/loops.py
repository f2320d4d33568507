"""Removes work from loops."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.autodiff.batching import batch_graph
from nnvm.ir.pass_registry import register
from nnvm.ir.sources import new_variable
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.control import scan
from nnvm.ops.control_pullbacks import MOST_HISTORY_BYTES
from nnvm.ops.ufuncs import exp
from nnvm.symbolic.graph import Graph

_FEWEST_STEPS, _LARGEST_HOISTED = 16, 8
_UNROLLED_COST, _MOST_UNROLLED = 32, 8


@register("TrimLoops", change_graph=True)
def trim_loops(graph: Graph) -> Graph:
    """Merges scans that differ only in what they stack, and drops the stacks that nothing reads."""
    index = graph.index
    if scan not in index.operators:
        return graph
    used = {*index.input_entries.tolist(), *index.output_entries.tolist()}
    siblings: dict[object, list[Node]] = defaultdict(list)
    for node in index.nodes:
        if node.op is scan:
            body, carries = node.attrs["body"], node.attrs["carries"]
            settings = tuple(value for value in node.attrs.values() if value is not body)
            siblings[node.inputs, body.inputs, body.outputs[:carries], settings].append(node)

    trimmed: dict[Node, Subgraph] = {}
    for nodes in siblings.values():
        body, carries = nodes[0].attrs["body"], nodes[0].attrs["carries"]
        rows = {
            row: None
            for node in nodes
            for row, stack in zip(node.attrs["body"].outputs, node.outputs, strict=True)
            if stack.index >= carries and index.entry_id(stack) in used
        }
        outputs = (*body.outputs[:carries], *rows)
        if len(nodes) > 1 or outputs != body.outputs:
            trimmed.update(dict.fromkeys(nodes, Subgraph(body.inputs, outputs)))
    return graph.with_outputs(_replace_scans(graph, trimmed)) if trimmed else graph


def _replace_scans(graph: Graph, trimmed: dict[Node, Subgraph]) -> list[Entry]:
    rewriter = Rewriter()
    scans: dict[Subgraph, Node] = {}
    for node in sorted(trimmed, key=graph.index.node_id):
        body, carries = trimmed[node], node.attrs["carries"]
        if body not in scans:
            attrs = scan.parse_attrs(node.attrs | {"body": body})
            scans[body] = Node(scan, map(rewriter, node.inputs), attrs, node.name, node.source)
        for output, row in zip(node.outputs, node.attrs["body"].outputs, strict=True):
            if output.index < carries:
                rewriter.override(output, scans[body].output(output.index))
            elif row in body.outputs[carries:]:
                rewriter.override(output, scans[body].output(body.outputs.index(row, carries)))
    return list(map(rewriter, graph.outputs))


@register("HoistFromLoops", change_graph=True)
def hoist_from_loops(graph: Graph) -> Graph:
    """Computes a scan's costly scalars that need no carry for all steps at once, in vectors."""
    if scan not in graph.index.operators:
        return graph
    hoisted = graph.rewritten(_hoist)
    return graph if hoisted.outputs == graph.outputs else hoisted.apply("SimplifyToRun")


def _hoist(node: Node) -> Any:
    if node.op is not scan or node.attrs["length"] < _FEWEST_STEPS:
        return None
    body, consts, length = (node.attrs[key] for key in ("body", "consts", "length"))
    walked = consts + node.attrs["carries"]
    costly = _costly_without_carry(body, consts, walked)
    if (
        not costly
        or length * sum(x.type.size * x.type.itemsize for x in costly) > MOST_HISTORY_BYTES
    ):
        return None
    outside = Rewriter(None, dict(zip(body.inputs[:consts], node.inputs, strict=False)))
    rows = dict(zip(body.inputs[walked:], node.inputs[walked:], strict=True))
    stacks = batch_graph(list(map(outside, costly)), rows, length)
    stand_ins = [new_variable("hoisted", x.shape, x.dtype) for x in costly]
    inside = Rewriter(None, dict(zip(costly, stand_ins, strict=True)))
    shorter = Subgraph([*body.inputs, *stand_ins], list(map(inside, body.outputs)))
    return scan(*node.inputs, *stacks, **(node.attrs | {"body": shorter}))


def _costly_without_carry(body: Subgraph, consts: int, walked: int) -> list[Node]:
    bound: set[Node] = set(body.inputs[consts:walked])
    moving: set[Node] = set(body.inputs[walked:])
    costly = []
    for node in body.index.nodes:
        sources = {x.node for x in node.inputs}
        is_simple = node.op.fusion != Fusion.OPAQUE and node.type.size <= _LARGEST_HOISTED
        if node.inputs and (sources & bound or not is_simple):
            bound.add(node)
        elif sources & moving:
            moving.add(node)
            if node.op.cost >= exp.cost and node.num_outputs == 1:
                costly.append(node)
    return costly


@register("UnrollLoops", change_graph=True)
def unroll_loops(graph: Graph) -> Graph:
    """Joins several steps of a cheap elementwise scan, whose carries then stay in registers."""
    return graph.rewritten(_unroll) if scan in graph.index.operators else graph


def _unroll(node: Node) -> Any:
    if node.op is not scan:
        return None
    body, consts, length = (node.attrs[key] for key in ("body", "consts", "length"))
    carries = body.inputs[consts:]
    work = [each for each in body.index.nodes if each.inputs]
    if not len(carries) == len(body.outputs) == node.attrs["carries"]:
        return None
    if any(each.op.fusion != Fusion.ELEMENTWISE for each in work):
        return None
    factor = min(_UNROLLED_COST // max(sum(each.op.cost for each in work), 1), _MOST_UNROLLED)
    if factor < 2 or length < _FEWEST_STEPS:
        return None

    def advance(inputs: Sequence[Entry], steps: int) -> list[Entry]:
        state = list(inputs[consts:])
        for _ in range(steps):
            state = body(*inputs[:consts], *state)
        return state

    longer = Subgraph(body.inputs, advance(body.inputs, factor))
    starts = advance(node.inputs, length % factor)
    attrs = node.attrs | {"body": longer, "length": length // factor}
    return scan(*node.inputs[:consts], *starts, **attrs)
