"""The way back through a branch, which takes the side that the way forward took."""

from nnvm._core.graph.node import Entry
from nnvm.ir.derivatives import Cotangent
from nnvm.ir.regions.statements import Block, Buffer, Flow, If, Join, View, entries_in
from nnvm.ops.region import FLAG, new_value
from nnvm.passes.derived_regions.cotangents import flag_of
from nnvm.passes.derived_regions.logs import Log
from nnvm.passes.derived_regions.sweep import Reverse, Sweep
from nnvm.passes.regions.tiny_arrays import MOST_ITEMS


def reverse_branch(outer: Sweep, branch: If, reverse: Reverse) -> Block:
    primal, log = outer.primal, outer.recall.log
    sides = [Sweep(primal, x, Log(log.row), outer) for x in primal.scopes.inside[branch]]
    for join in branch.joins:
        if join.result in primal.active:
            _send_back(outer, join, sides)
    for side in sides:
        side.run(reverse)
    first, second = (side.leftovers() for side in sides)
    joins: list[Join] = []
    for entry in first | second:
        outer.add(entry, _joined(outer, entry, first.get(entry), second.get(entry), joins))

    if_true, firsts = _finished(sides[0], [join.first for join in joins], log)
    if_false, seconds = _finished(sides[1], [join.second for join in joins], log)
    joins = list(map(Join, (join.result for join in joins), firsts, seconds))
    if joins or if_true or if_false:
        outer.backward.append(If(branch.condition, if_true, if_false, joins))
    return [branch.with_blocks([side.forward()[0] for side in sides], branch.joins)]


def _finished(side: Sweep, flows: list[Flow], log: Log) -> tuple[Block, list[Entry]]:
    exits = [x for flow in flows for x in entries_in(flow)]
    block, rewrite = side.recall.provide(side.backward, exits)
    log.absorb(side.recall.log, 1)
    return block, list(map(rewrite, exits))


def _send_back(outer: Sweep, join: Join, sides: list[Sweep]) -> None:
    result, flows = join.result, (join.first, join.second)
    if not isinstance(result, Buffer) or result.size <= MOST_ITEMS:
        cotangent = outer.take(result)
        for side, flow in zip(sides, flows, strict=True):
            side.add(flow, cotangent)
    elif not outer.shadows.is_unused(result):
        shadow = outer.shadows.memory_of(result)
        for side, flow in zip(sides, flows, strict=True):
            if isinstance(flow, View):
                side.shadows.flow_back(flow, shadow)


def _joined(
    outer: Sweep, entry: Entry, a: Cotangent | None, b: Cotangent | None, joins: list[Join]
) -> Cotangent:
    if a and b and (a.value, a.mask) == (b.value, b.mask):
        return a
    cotangents, value = outer.primal.cotangents, new_value(entry.dtype)
    joins.append(
        Join(value, cotangents.settled(a, entry.dtype), cotangents.settled(b, entry.dtype))
    )
    flags = flag_of(a), flag_of(b)
    if not cotangents.has_mask(entry) or (a and b and a.mask is None and b.mask is None):
        return Cotangent(value)
    joins.append(Join(mask := new_value(FLAG), *flags))
    return cotangents.from_settled(value, mask)
