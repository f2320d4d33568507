"""Reverse mode through loops and branches. Cotangents keep their masks on the way in and out."""

import math
from collections.abc import Sequence
from itertools import compress

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm._support.context import ACTIVE_TRACE
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.derivatives import Cotangent, Cotangents
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.assembly import concatenate
from nnvm.ops.control_flags import Flags, in_places
from nnvm.ops.control_regions import region_of
from nnvm.ops.control_steps import (
    SweepBack,
    closed,
    mask_in,
    mask_shape,
    pull_body,
    scan_back,
    stand_in,
)
from nnvm.ops.control_writes import writes_parts
from nnvm.ops.elementwise import full_like
from nnvm.ops.hazards import hazard_behind
from nnvm.ops.indexing import getitem
from nnvm.ops.region import TRUE
from nnvm.ops.region_rules import pull_routine
from nnvm.ops.ufuncs import logical_not
from nnvm.ops.views import reshape

# Beyond this, a scan keeps only every so many carries, and recomputes those in between.
MOST_HISTORY_BYTES = 64 * 2**20
_FEWEST_STEPS_TO_SPLIT = 16


def pull_cond(sweep: SweepBack, node: Node, given: Cotangents, wanted: Flags) -> Cotangents:
    flag, *operands = node.inputs
    inputs = list(map(stand_in, operands))
    seeds = _stand_ins(given)
    sides = [pull_body(sweep, body, inputs, wanted[1:], seeds) for body in node.attrs.values()]
    pairs = list(compress(zip(*sides, strict=True), wanted[1:]))
    models = list(compress(operands, wanted[1:]))
    are_masked = [
        any(g and g.mask for g in pair) and bool(hazard_behind(x))
        for pair, x in zip(pairs, models, strict=True)
    ]

    def branch(side: int) -> Subgraph:
        values = [
            g.settled() if (g := pair[side]) else full_like(x, 0)
            for pair, x in zip(pairs, compress(inputs, wanted[1:]), strict=True)
        ]
        masks = [mask_in(pair[side], mask_shape(*pair)) for pair in compress(pairs, are_masked)]
        return closed([*inputs, *_parts_of(seeds)], values + masks)

    pulled = node.op(*node.inputs, *_parts_of(given), if_true=branch(0), if_false=branch(1)).outputs
    masks = in_places(are_masked, pulled[len(pairs) :])
    # An operand that only one branch reads adds nothing when the other is taken.
    by_readers = {(True, False): flag, (False, True): logical_not(flag)}
    found = [
        Cotangent(value, mask or by_readers.get((bool(a), bool(b)))) if a or b else None
        for value, mask, (a, b) in zip(pulled, masks, pairs, strict=False)
    ]
    return in_places(wanted, found)


def _stand_ins(cotangents: Cotangents) -> Cotangents:
    return [g and Cotangent(stand_in(g.value), g.mask and stand_in(g.mask)) for g in cotangents]


def _parts_of(cotangents: Cotangents) -> list[Entry]:
    return [x for g in cotangents if g for x in (g.value, g.mask) if x]


def pull_while(sweep: SweepBack, node: Node, given: Cotangents, wanted: Flags) -> Cotangents:
    return _pull_as_region(node, given, wanted)


def _pull_as_region(node: Node, given: Cotangents, wanted: Flags) -> Cotangents:
    return pull_routine(region_of(node), node.inputs, node.outputs, TRUE, given, wanted)


def pull_scan(sweep: SweepBack, node: Node, given: Cotangents, wanted: Flags) -> Cotangents:
    # A region logs only the parts that are written, but a graph that holds one cannot be saved.
    trace = ACTIVE_TRACE.get()
    if trace is not None and trace.runs_here and writes_parts(node):
        return _pull_as_region(node, given, wanted)
    consts, carries, length = (node.attrs[key] for key in ("consts", "carries", "length"))
    carry_bytes = sum(x.type.size * x.type.itemsize for x in node.inputs[consts:][:carries])
    if carry_bytes * length > MOST_HISTORY_BYTES and length > _FEWEST_STEPS_TO_SPLIT:
        return _pull_in_blocks(sweep, node, given, wanted)
    return scan_back(sweep, node, given, wanted)


def _pull_in_blocks(sweep: SweepBack, node: Node, given: Cotangents, wanted: Flags) -> Cotangents:
    in_blocks = build_subgraph(node.inputs, lambda *inputs: _scan_in_blocks(node, inputs))
    inputs, seeds = list(map(stand_in, node.inputs)), _stand_ins(given)
    pulled = pull_body(sweep, in_blocks, inputs, wanted, seeds)
    way_back = closed([*inputs, *_parts_of(seeds)], _parts_of(pulled))
    found = iter(way_back(*node.inputs, *_parts_of(given)))
    return [g and Cotangent(next(found), g.mask and next(found)) for g in pulled]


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
