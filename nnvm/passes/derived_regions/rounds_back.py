"""The way back through one round of a loop, and the cotangents that go from round to round."""

from collections.abc import Callable

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm.ir.derivatives import Cotangent
from nnvm.ir.regions.accesses import written_in
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Block,
    Buffer,
    For,
    If,
    Join,
    Loop,
    Reserve,
    View,
    rewrite_block,
)
from nnvm.ops import ufuncs
from nnvm.ops.region import FALSE, FLAG, TRUE, integer, new_index, new_value, whole
from nnvm.passes.derived_regions.chunks import count_chunks, in_chunks
from nnvm.passes.derived_regions.copying import Copier, flow_of, like, substitution
from nnvm.passes.derived_regions.cotangents import flag_of
from nnvm.passes.derived_regions.logs import Log
from nnvm.passes.derived_regions.reruns import Rerun, pruned
from nnvm.passes.derived_regions.rounds import likely_rounds, likely_work, most_rounds
from nnvm.passes.derived_regions.scopes import counter_of
from nnvm.passes.derived_regions.stencils import Deferral
from nnvm.passes.derived_regions.sweep import Reverse, Sweep
from nnvm.passes.regions.dependence import Dependence
from nnvm.passes.regions.loop_body import LoopBody

# What each active join's result has got: a cotangent, or else the shadow of a pointer.
Incoming = dict[Join, Cotangent | Buffer | None]


class RoundBack:
    """`joins` are those of the backward loop. `log` is what one round logs, in the row `log.row`.

    With a `rerun`, the backward round first repeats the forward one, and so needs little logged.
    """

    def __init__(
        self, outer: Sweep, loop: Loop, incoming: Incoming, reverse: Reverse, rerun: Rerun | None
    ) -> None:
        self._outer, self._loop, self._primal = outer, loop, outer.primal
        self._cotangents = outer.primal.cotangents
        self.joins: list[Join] = []
        self._outgoing: list[tuple[Entry | View | None, Cotangent | Buffer | None]] = []
        self._fixed: dict[Entry, Entry] = {}  # the cotangents that no round changes
        self._is_ordered = not isinstance(loop, For)
        self.log = Log(new_index())
        (scope,) = outer.primal.scopes.inside[loop]
        log = Log(integer(0)) if rerun else self.log
        sweep = self._sweep = Sweep(outer.primal, scope, log, outer, is_kept=bool(rerun))

        currents = {join: self._enter(join, given) for join, given in incoming.items()}
        sweep.run(reverse)
        self.has_inner_logs = bool(log.tapes or log.stacks)
        for join, given in incoming.items():
            self._carry(join, given, currents[join])
        self._deferral = Deferral(sweep, loop) if isinstance(loop, For) else None
        for entry, cotangent in sweep.leftovers().items():
            self._accumulate(entry, cotangent)
        self.is_order_free = not self._is_ordered and not self._has_conflicts()
        backward = self._with_rerun(rerun) if rerun else sweep.backward
        self.is_sound = not (rerun and rerun.is_state_needed(backward))
        self._backward, rewrite = sweep.recall.provide(backward, self._exits())
        self._rewrite_exits(rewrite)

    # Joins.

    def _enter(self, join: Join, given: Cotangent | Buffer | None) -> Cotangent | Buffer:
        if isinstance(given, Buffer):
            pointer = given.twin()
            if isinstance(join.second, View):
                self._sweep.shadows.flow_back(join.second, pointer)
            return pointer
        mask = new_value(FLAG) if self._cotangents.has_mask(join.result) else None
        cotangent = self._cotangents.from_settled(new_value(join.result.dtype), mask)
        self._sweep.add(join.second, cotangent)
        return cotangent

    def _carry(self, join: Join, given: Cotangent | Buffer | None, own: Cotangent | Buffer) -> None:
        assert join.current is not None
        if isinstance(own, Buffer):
            assert isinstance(given, Buffer) and isinstance(join.current, Buffer)
            shadow = self._sweep.shadows.memory_of(join.current)
            self.joins.append(Join(result := own.twin(), whole(given), whole(shadow), own))
            self._outgoing.append((join.first, result))
            self._is_ordered = True
            return
        assert not isinstance(given, Buffer)
        dtype, back = own.value.dtype, self._sweep.take(join.current)
        first = self._cotangents.settled(given, dtype)
        if back and (back.value, back.mask) == (own.value, own.mask):
            self._fixed.update(
                {own.value: first} | ({own.mask: flag_of(given)} if own.mask else {})
            )
            self._outgoing.append((join.first, given))
            return
        self._is_ordered = True
        value = self._join(first, self._cotangents.settled(back, dtype), own.value)
        mask = None
        if own.mask and flag_of(given) is TRUE and flag_of(back) in (TRUE, own.mask):
            self._fixed[own.mask] = TRUE
        elif own.mask:
            mask = self._join(flag_of(given), flag_of(back), own.mask)
        self._outgoing.append((join.first, self._cotangents.from_settled(value, mask)))

    def _accumulate(self, entry: Entry, cotangent: Cotangent) -> None:
        cotangents, total = self._cotangents, new_value(entry.dtype)
        term = cotangents.settled(cotangent, entry.dtype)
        value, mask = self._join(cotangents.settled(None, entry.dtype), total + term, total), None
        if cotangents.has_mask(entry):
            is_used = new_value(FLAG)
            mask = self._join(FALSE, ufuncs.logical_or(is_used, flag_of(cotangent)), is_used)
        self._outgoing.append((entry, cotangents.from_settled(value, mask)))

    def _join(self, first: Entry, second: Entry, current: Entry) -> Node:
        self.joins.append(Join(result := new_value(current.dtype), first, second, current.node))
        return result

    def _exits(self) -> list[Entry]:
        return [join.second for join in self.joins if isinstance(join.second, Entry)]

    def _rewrite_exits(self, rewrite: Callable[[Entry], Entry]) -> None:
        self.joins = [
            join._replace(second=rewrite(join.second)) if isinstance(join.second, Entry) else join
            for join in self.joins
        ]

    def _has_conflicts(self) -> bool:
        """Additions to one item may be made in any order."""
        primal, scope = self._primal, self._outer.scope
        around = [x.loop for x in scope.path if isinstance(x.loop, For)]
        dependence = Dependence(LoopBody(self._loop), around, primal.aliases, primal.affines)
        return any(
            not primal.active.isdisjoint(written_in([conflict.writer]))
            for conflict in dependence.conflicts()
            if not primal.accumulations.issuperset(conflict)
        )

    def _with_rerun(self, rerun: Rerun) -> Block:
        sweep, copier = self._sweep, Copier()
        sweep.recall.take_snapshots(sweep.backward)
        forward = [*sweep.recall.log.declarations(), *rerun.block(sweep.forward()[0])]
        backward = copier.block(forward + sweep.backward)
        self._rewrite_exits(copier.rewrite)
        sweep.start_over(self.log)
        return pruned(backward, self._exits())

    # The two loops.

    def forward_loop(self, row: Entry, reserving: Block) -> Loop:
        *test, body = self._sweep.forward()
        body = rewrite_block(reserving + body, substitution({self.log.row: row}))
        return self._loop.with_blocks([*test, body], self._loop.joins)

    def backward_loop(
        self, start: Entry, stop: Entry, row_of: Callable[[Entry], Entry], end: Entry | None = None
    ) -> For:
        """Over the rounds with these counters. Those from the `end` on are passed over."""
        counter = new_index()
        own = counter if self.is_order_free else start + stop - integer(1) - counter
        known = self._fixed | {counter_of(self._loop): own, self.log.row: row_of(own)}
        most = most_rounds(self._loop, self._primal)
        body, joins = self._backward, self.joins
        if end is not None:
            body, joins = _guarded(ufuncs.less(counter_of(self._loop), end), body, joins)
        loop = For(counter, start, stop, body, joins, most, self._loop.source, True)
        return loop.rewritten(substitution(known))

    def shared_out(self, backward: For) -> Block:
        """In chunks, if its rounds are independent but for what they add to, and worth threads."""
        primal, body = self._primal, LoopBody(backward)
        if not self.is_order_free or any(isinstance(x, Reserve) for x in body.statements):
            return [backward]
        written = {primal.base_of(x) for x in written_in([self._loop])}
        borrowed = {y: x for x, y in self._sweep.shadows.borrowed.items() if x not in written}
        if any(primal.base_of(x) in self._sweep.shadows.borrowed for x in primal.aliases_by_buffer):
            return [backward]
        dependence = Dependence(body, [], Aliases([], [backward]), primal.affines)
        shared = {
            x: None for conflict in dependence.conflicts() for x in written_in([conflict.writer])
        }
        if not (shared or backward.joins) or not shared.keys() <= borrowed.keys():
            return [backward]
        rounds, work = likely_rounds(self._loop, primal), likely_work(self._loop, primal)
        count = count_chunks(rounds, work, sum(x.size for x in shared))
        zeros = {x: as_entry(self._cotangents.nothing(borrowed[x])) for x in shared}
        return in_chunks(backward, zeros, count) if count > 1 else [backward]

    def finish(self, backward: Block) -> None:
        """Appends the backward loop to the scope around, and hands on the cotangents."""
        outer, deferral = self._outer, self._deferral
        outer.backward += [*(deferral.allocations() if deferral else ()), *backward]
        if deferral:
            deferral.add(outer)
        for flow, given in self._outgoing:
            if not isinstance(given, Buffer):
                outer.add(flow, given)
            elif isinstance(flow, View):
                outer.shadows.flow_back(flow, given)


def _guarded(condition: Entry, body: Block, joins: list[Join]) -> tuple[Block, list[Join]]:
    """The body and joins of a loop whose rounds do nothing unless the condition holds."""
    inner = [Join(like(x.result), x.second, flow_of(x.current or x.result)) for x in joins]
    outer = [x._replace(second=flow_of(y.result)) for x, y in zip(joins, inner, strict=True)]
    return [If(condition, body, [], inner)], outer
