"""Derivatives and batching of loops and branches. Each is another loop or branch.

A rule is handed the transformation that it applies to the bodies.
"""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress, pairwise
from typing import Any, NamedTuple

from nnvm._core.graph.gradient import find_varying
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm.errors import GradientError
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.derivatives import Cotangent, Cotangents, Tangents
from nnvm.ir.operator import Replacement
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.assembly import concatenate
from nnvm.ops.batch_axis import spread
from nnvm.ops.elementwise import full_like
from nnvm.ops.indexing import getitem
from nnvm.ops.ufuncs import logical_not
from nnvm.ops.views import reshape, transpose

# Beyond this, a scan keeps only every so many carries, and recomputes those in between.
MOST_HISTORY_BYTES = 64 * 2**20
_FEWEST_STEPS_TO_SPLIT = 16

Flags = Sequence[bool]
TransformBody = Callable[[Subgraph, Flags, Flags], Subgraph]
BatchGraph = Callable[[Sequence[Entry], Mapping[Entry, Entry], int], list[Entry | None]]


class ControlRules(NamedTuple):
    pull: Callable[[TransformBody, Node, Cotangents, Flags], Cotangents]
    push: Callable[[TransformBody, Node, Tangents], tuple[Sequence[Entry], Tangents]]
    batch: Callable[[BatchGraph, Node, Sequence[Entry], Flags, int], Replacement]


def _scatter(flags: Flags, values: Iterable[Any]) -> list[Any]:
    """The values in the flagged places, and None in the others."""
    given = iter(values)
    return [next(given) if flag else None for flag in flags]


def _or_zeros(tangents: Tangents, values: Sequence[Entry], flags: Flags) -> list[Entry]:
    pairs = compress(zip(tangents, values, strict=True), flags)
    return [tangent or full_like(value, 0) for tangent, value in pairs]


def _settled(given: Cotangents) -> list[Entry | None]:
    return [None if cotangent is None else cotangent.settled() for cotangent in given]


def _as_cotangents(flags: Flags, values: Iterable[Entry]) -> Cotangents:
    return _scatter(flags, map(Cotangent, values))


def _spread_through_carry(
    flags: Flags, consts: int, carries: int, reached: Callable[[Flags], Flags]
) -> tuple[list[bool], list[bool]]:
    """The inputs and the outputs of a body that flagged inputs reach, after any number of steps."""
    inputs = list(flags)
    while True:
        outputs = list(reached(inputs))
        carry = [a or b for a, b in zip(inputs[consts : consts + carries], outputs, strict=False)]
        if carry == inputs[consts : consts + carries]:
            return inputs, carry + outputs[carries:]
        inputs[consts : consts + carries] = carry


def _varying_outputs(body: Subgraph, varying_inputs: Sequence[bool]) -> list[bool]:
    varying = find_varying(body.index, compress(body.inputs, varying_inputs))
    return [bool(varying[entry_id]) for entry_id in body.index.output_entries]


def _varying(
    body: Subgraph, flags: Flags, consts: int, carries: int
) -> tuple[list[bool], list[bool]]:
    return _spread_through_carry(
        flags, consts, carries, lambda given: _varying_outputs(body, given)
    )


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
    return restored[: len(flags)], _scatter(flags, restored[len(flags) :])


# Forward mode.


def _push_loop(
    push_subgraph: TransformBody, node: Node, tangents: Tangents
) -> tuple[Sequence[Entry], Tangents]:
    body, attrs = node.attrs["body"], dict(node.attrs)
    carries = attrs.get("carries", len(body.outputs))
    consts = attrs.get("consts", len(body.inputs) - carries)
    given, wanted = _varying(body, [t is not None for t in tangents], consts, carries)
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
    return pushed[: len(wanted)], _scatter(wanted, pushed[len(wanted) :])


# Reverse mode.


def _pull_cond(
    pull_subgraph: TransformBody, node: Node, given: Cotangents, wanted: Flags
) -> Cotangents:
    seeded = [cotangent is not None for cotangent in given]
    branches = {key: pull_subgraph(body, wanted[1:], seeded) for key, body in node.attrs.items()}
    pulled = node.op(*node.inputs, *filter(None, _settled(given)), **branches)
    # An operand that only one branch reads adds nothing when the other is taken.
    flag = node.inputs[0]
    masks = {(True, False): flag, (False, True): logical_not(flag)}
    reads = [[x in body.index for x in body.inputs] for body in node.attrs.values()]
    readers = compress(zip(*reads, strict=True), wanted[1:])
    return _scatter(wanted, map(Cotangent, pulled.outputs, map(masks.get, readers)))


def _pull_while(
    pull_subgraph: TransformBody, node: Node, given: Cotangents, wanted: Flags
) -> Cotangents:
    raise node.blame(
        GradientError(
            "reverse mode cannot go through while_loop, as its steps are not counted in advance; "
            "use nnvm.scan, or forward mode with nnvm.jacobian or nnvm.jvp"
        )
    )


def _pull_scan(
    pull_subgraph: TransformBody, node: Node, given: Cotangents, wanted: Flags
) -> Cotangents:
    scan, body, length = node.op, node.attrs["body"], node.attrs["length"]
    consts, carries = node.attrs["consts"], node.attrs["carries"]
    walked = consts + carries
    carry_bytes = sum(x.type.size * x.type.itemsize for x in body.inputs[consts:walked])
    if carry_bytes * length > MOST_HISTORY_BYTES and length > _FEWEST_STEPS_TO_SPLIT:
        seeded = [cotangent is not None for cotangent in given]
        in_blocks = build_subgraph(node.inputs, lambda *inputs: _scan_in_blocks(node, inputs))
        pulled = pull_subgraph(in_blocks, wanted, seeded)(
            *node.inputs, *filter(None, _settled(given))
        )
        return _as_cotangents(wanted, pulled)

    varying, seeded = _varying(body, wanted, consts, carries)
    seeded[carries:] = [cotangent is not None for cotangent in given[carries:]]
    step = pull_subgraph(body, varying, seeded)
    # TrimLoops merges this scan with the first, whose outputs it extends.
    remembering = Subgraph(body.inputs, [*body.outputs, *body.inputs[consts:walked]])
    history = scan(*node.inputs, **(node.attrs | {"body": remembering})).outputs[
        len(body.outputs) :
    ]

    seeds = _or_zeros(_settled(given), node.outputs, seeded)
    totals = [full_like(x, 0) for x in compress(node.inputs[:consts], varying)]
    carried = sum(seeded[:carries])
    inputs = [*node.inputs[:consts], *totals, *seeds[:carried]]
    rows = [*history, *node.inputs[walked:], *seeds[carried:]]

    def step_back(*entries: Entry) -> list[Entry]:
        cuts = [consts, consts + len(totals), len(inputs), len(inputs) + len(body.inputs) - consts]
        sums, carry_seeds, states = (entries[a:b] for a, b in pairwise(cuts))
        row_seeds = entries[cuts[-1] :]
        pulled = step(*entries[:consts], *states, *carry_seeds, *row_seeds)
        return [*map(operator.add, sums, pulled), *pulled[len(sums) :]]

    row_types = [TensorType(x.shape[1:], x.dtype) for x in rows]
    backwards = scan(
        *inputs,
        *rows,
        body=build_subgraph([*inputs, *row_types], step_back),
        consts=consts,
        carries=len(inputs) - consts,
        length=length,
        reverse=not node.attrs["reverse"],
    )
    return _as_cotangents(varying, backwards.outputs)


def _scan_in_blocks(node: Node, inputs: Sequence[Entry]) -> list[Entry]:
    """The same scan, as one over about as many blocks as each has steps, and one for the rest."""
    length, consts, carries = (node.attrs[key] for key in ("length", "consts", "carries"))
    block = math.isqrt(length)
    blocks, walked = length // block, consts + carries
    cut = length - blocks * block if node.attrs["reverse"] else blocks * block
    first, rest = (slice(cut), slice(cut, None))[:: -1 if node.attrs["reverse"] else 1]

    rows = [
        reshape(getitem(x, index=first), shape=(blocks, block, *x.shape[1:]))
        for x in inputs[walked:]
    ]
    inner = build_subgraph(
        [*inputs[:walked], *(TensorType(x.shape[1:], x.dtype) for x in rows)],
        lambda *entries: node.op(*entries, **(node.attrs | {"length": block})).outputs,
    )
    most = node.op(
        *inputs[:walked], *rows, **(node.attrs | {"body": inner, "length": blocks})
    ).outputs
    last_rows = [getitem(x, index=rest) for x in inputs[walked:]]
    remaining = node.attrs | {"length": length - blocks * block}
    last = node.op(*inputs[:consts], *most[:carries], *last_rows, **remaining).outputs
    stacks = []
    for stack, end in zip(most[carries:], last[carries:], strict=True):
        parts = reshape(stack, shape=(blocks * block, *end.shape[1:])), end
        stacks.append(concatenate(*parts[:: -1 if node.attrs["reverse"] else 1]))
    return [*last[:carries], *stacks]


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
    flags, outputs = _spread_through_carry(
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
    flags, outputs = _spread_through_carry(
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


SCAN = ControlRules(_pull_scan, _push_loop, _batch_scan)
WHILE = ControlRules(_pull_while, _push_loop, _batch_while)
COND = ControlRules(_pull_cond, _push_cond, _batch_cond)
