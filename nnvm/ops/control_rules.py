"""Derivatives and batching of loops and branches. Each is another loop or branch.

A rule is handed the transformation that it applies to the bodies.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.derivatives import Cotangents, Tangents
from nnvm.ir.operator import Replacement
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.batch_axis import spread
from nnvm.ops.control_flags import Flags, in_places, spread_through_carry, varying_in_loop
from nnvm.ops.control_pullbacks import pull_cond, pull_scan, pull_while
from nnvm.ops.control_steps import SweepBack
from nnvm.ops.elementwise import full_like
from nnvm.ops.views import transpose

TransformBody = Callable[[Subgraph, Flags, Flags], Subgraph]
BatchGraph = Callable[[Sequence[Entry], Mapping[Entry, Entry], int], list[Entry | None]]


class ControlRules(NamedTuple):
    pull: Callable[[SweepBack, Node, Cotangents, Flags], Cotangents]
    push: Callable[[TransformBody, Node, Tangents], tuple[Sequence[Entry], Tangents]]
    batch: Callable[[BatchGraph, Node, Sequence[Entry], Flags, int], Replacement]


def _or_zeros(tangents: Tangents, values: Sequence[Entry], flags: Flags) -> list[Entry]:
    pairs = compress(zip(tangents, values, strict=True), flags)
    return [tangent or full_like(value, 0) for tangent, value in pairs]


def _reordered(body: Subgraph, inputs: Sequence[int], outputs: Sequence[int]) -> Subgraph:
    return Subgraph([body.inputs[n] for n in inputs], [body.outputs[n] for n in outputs])


def _beside_their_values(flags: Flags, cuts: Sequence[int]) -> list[int]:
    """For values followed by the flagged tangents, an order with each group's tangents in it."""
    groups = [sum(n >= cut for cut in cuts) for n in range(len(flags))]
    groups += compress(list(groups), flags)
    return sorted(range(len(groups)), key=groups.__getitem__)


def _restore_order(
    entries: Sequence[Entry], order: Sequence[int], flags: Flags
) -> tuple[Sequence[Entry], Tangents]:
    restored = [entry for _, entry in sorted(zip(order, entries, strict=True), key=lambda x: x[0])]
    return restored[: len(flags)], in_places(flags, restored[len(flags) :])


# Forward mode.


def _push_loop(
    push_subgraph: TransformBody, node: Node, tangents: Tangents
) -> tuple[Sequence[Entry], Tangents]:
    body, attrs = node.attrs["body"], dict(node.attrs)
    carries = attrs.get("carries", len(body.outputs))
    consts = attrs.get("consts", len(body.inputs) - carries)
    given, wanted = varying_in_loop(body, [t is not None for t in tangents], consts, carries)
    order = _beside_their_values(given, [consts, consts + carries])
    output_order = _beside_their_values(wanted, [carries])
    attrs["body"] = _reordered(push_subgraph(body, given, wanted), order, output_order)
    if "length" in attrs:
        attrs.update(consts=consts + sum(given[:consts]), carries=carries + sum(wanted[:carries]))
    else:
        test, count = attrs["test"], len(given)
        wider = build_subgraph(
            [*body.inputs, *compress(body.inputs, given)], lambda *x: test(*x[:count])
        )
        attrs["test"] = _reordered(wider, order, [0])
    inputs = [*node.inputs, *_or_zeros(tangents, node.inputs, given)]
    pushed = node.op(*[inputs[n] for n in order], **attrs)
    return _restore_order(pushed.outputs, output_order, wanted)


def _push_cond(
    push_subgraph: TransformBody, node: Node, tangents: Tangents
) -> tuple[Sequence[Entry], Tangents]:
    given = [tangent is not None for tangent in tangents[1:]]
    wanted = [output.type.is_inexact for output in node.outputs]
    branches = {key: push_subgraph(body, given, wanted) for key, body in node.attrs.items()}
    pushed = node.op(*node.inputs, *filter(None, tangents), **branches).outputs
    return pushed[: len(wanted)], in_places(wanted, pushed[len(wanted) :])


# Batching.


def _swap_first(x: Entry) -> Entry:
    return transpose(x, axes=[1, 0, *range(2, len(x.shape))])


def _batch_body(
    batch_graph: BatchGraph, body: Subgraph, batched: Flags, size: int, wanted: Flags
) -> Subgraph:
    """The body from batches of the flagged inputs to batches of the `wanted` outputs."""

    def build(*entries: Entry) -> list[Entry]:
        singles = {n: body.inputs[n].replace() for n in compress(range(len(entries)), batched)}
        outputs = body(*[singles.get(n, entry) for n, entry in enumerate(entries)])
        found = batch_graph(outputs, {x: entries[n] for n, x in singles.items()}, size)
        results = zip(outputs, found, wanted, strict=True)
        return [batch or spread(y, not flag, size) for y, batch, flag in results]

    likes = [spread(x, not flag, size) for x, flag in zip(body.inputs, batched, strict=True)]
    return build_subgraph(likes, build)


def _batch_scan(
    batch_graph: BatchGraph, node: Node, inputs: Sequence[Entry], batched: Flags, size: int
) -> list[Entry]:
    body, consts, carries = (node.attrs[key] for key in ("body", "consts", "carries"))
    walked = consts + carries
    flags, outputs = spread_through_carry(
        batched, consts, carries, lambda given: _reached(body, given)
    )
    wide = _batch_body(batch_graph, body, flags, size, outputs)
    operands = [
        spread(x, was or not now, size) if n < walked else _swap_first(x) if was else x
        for n, (x, was, now) in enumerate(zip(inputs, batched, flags, strict=True))
    ]
    results = node.op(*operands, **(node.attrs | {"body": wide})).outputs
    return [
        (x if n < carries else _swap_first(x)) if flag else spread(x, False, size)
        for n, (x, flag) in enumerate(zip(results, outputs, strict=True))
    ]


def _reached(body: Subgraph, flags: Flags) -> list[bool]:
    reached: set[Node] = set(compress(body.inputs, flags))
    for node in body.index.nodes:
        if any(x.node in reached for x in node.inputs):
            reached.add(node)
    return [output.node in reached for output in body.outputs]


def _batch_while(
    batch_graph: BatchGraph, node: Node, inputs: Sequence[Entry], batched: Flags, size: int
) -> Replacement:
    """Only for a test that is the same across the batch. Any other runs one member at a time."""
    test, body = node.attrs["test"], node.attrs["body"]
    carries = len(body.outputs)
    flags, outputs = spread_through_carry(
        batched, len(inputs) - carries, carries, lambda given: _reached(body, given)
    )
    if _reached(test, flags)[0]:
        return None
    operands = [
        spread(x, was or not now, size) for x, was, now in zip(inputs, batched, flags, strict=True)
    ]
    wide_test, wide_body = (
        _batch_body(batch_graph, test, flags, size, [False]),
        _batch_body(batch_graph, body, flags, size, outputs),
    )
    results = node.op(*operands, test=wide_test, body=wide_body).outputs
    return [spread(x, flag, size) for x, flag in zip(results, outputs, strict=True)]


def _batch_cond(
    batch_graph: BatchGraph, node: Node, inputs: Sequence[Entry], batched: Flags, size: int
) -> Replacement:
    """Where the members choose differently, each runs only its own branch, one at a time."""
    if batched[0]:
        return None
    every = [True] * node.num_outputs
    branches = {
        key: _batch_body(batch_graph, body, batched[1:], size, every)
        for key, body in node.attrs.items()
    }
    batch: Node = node.op(*inputs, **branches)
    return batch.outputs


SCAN = ControlRules(pull_scan, _push_loop, _batch_scan)
WHILE = ControlRules(pull_while, _push_loop, _batch_while)
COND = ControlRules(pull_cond, _push_cond, _batch_cond)
