"""Runs a graph of primitives on a batch of inputs at once. The batch is the first axis."""

from collections.abc import Mapping, Sequence

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Fusion, Node, attribute_to
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.operator import Replacement
from nnvm.ops.batch_axis import align, spread
from nnvm.ops.control import ControlFlow, scan
from nnvm.ops.pieces import assemble
from nnvm.ops.views import FIXED, Window, broadcast_to, reshape, strided, strong


def batch_graph(
    outputs: Sequence[Entry], batches: Mapping[Entry, Entry], size: int
) -> list[Entry | None]:
    """The batch of each output, given those of some entries, or None if it is the same for all."""
    found = dict(batches)
    for node in IndexedGraph(outputs).nodes:
        batched = [x in found for x in node.inputs]
        if node in found or not any(batched):
            continue
        inputs = [found.get(x, x) for x in node.inputs]
        for output, batch in zip(
            node.outputs, _batch_node(node, inputs, batched, size), strict=True
        ):
            attribute_to(batch, node.source)
            found[output] = batch
    return [found.get(output) for output in outputs]


def _batch_node(
    node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int
) -> Sequence[Entry]:
    for rule in (node.op.batch, _by_kind):
        result: Replacement = rule and rule(node, inputs, batched, size)
        if isinstance(result, Entry):
            return result.node.outputs if node.num_outputs > 1 else [result]
        if result:
            return result
    return _in_turn(node, inputs, batched, size)


def _with_batch_axis(window: Window, size: int) -> Window:
    shifted = [(axis + (axis >= 0), start, step) for axis, start, step in window]
    return (FIXED if size == 1 else (0, 0, 1), *shifted)


def _by_kind(
    node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int
) -> Replacement:
    op, shape = node.op, (size, *node.shape)
    if isinstance(op, ControlFlow):
        return op.rules.batch(batch_graph, node, inputs, batched, size)
    if op.reads_table and batched[0]:
        return None
    if op.is_elementwise:
        return node.with_inputs(
            tuple(align(x, b, len(node.shape)) for x, b in zip(inputs, batched, strict=True))
        )
    if (ranks := op.access.core_ranks) is not None:
        outer = max(len(x.shape) - rank for x, rank in zip(node.inputs, ranks, strict=True))
        operands = zip(inputs, batched, ranks, strict=True)
        return node.with_inputs(tuple(align(x, b, outer + rank) for x, b, rank in operands))
    if op.fusion == Fusion.VIEW:
        return strided(strong(inputs[0]), shape, _with_batch_axis(node.attrs["window"], size))
    if op.fusion == Fusion.RESHAPE:
        return reshape(inputs[0], shape=shape)
    if op.fusion == Fusion.REDUCE:
        axes = [axis + 1 for axis in node.attrs["axis"]]
        return Node(op, inputs, op.parse_attrs(node.attrs | {"axis": axes}))
    if op is not assemble:
        return None
    background, *pieces = (spread(x, b, size) for x, b in zip(inputs, batched, strict=True))
    if not node.inputs[0].shape:
        background = align(background, True, len(node.shape)) if batched[0] else inputs[0]
        background = broadcast_to(background, shape=shape)
    windows = [_with_batch_axis(window, size) for window in node.attrs["windows"]]
    joined: Entry = assemble(background, *pieces, shape=shape, windows=windows)
    return joined


def _in_turn(
    node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int
) -> Sequence[Entry]:
    """A loop over the batch, which serves any operator."""
    order = sorted(range(len(inputs)), key=batched.__getitem__)

    def apply(*entries: Entry) -> Sequence[Entry]:
        return node.with_inputs(tuple(entries[order.index(n)] for n in range(len(order)))).outputs

    body = build_subgraph([node.inputs[n] for n in order], apply)
    counts = {"consts": batched.count(False), "carries": 0, "length": size}
    return scan(*[inputs[n] for n in order], body=body, **counts).outputs
