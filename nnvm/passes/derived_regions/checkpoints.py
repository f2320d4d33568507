"""Reverses a loop whose log may outgrow the budget, a segment of rounds at a time.

A segment ends when its log is full, and the next one reuses that memory. The state at the start of
each is saved in a slot, which the last nonzero digit of its number selects. With `b` slots for each
position of a digit, `n` segments take `b * log(n, b)` slots, and each runs about `1 + log(n, b)`
times. Nothing depends on knowing `n`.
"""

import functools
from collections.abc import Sequence

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Buffer,
    Flow,
    For,
    If,
    Join,
    Load,
    Loop,
    Store,
    Target,
    While,
)
from nnvm.ops import ufuncs
from nnvm.ops.region import FLAG, TRUE, ZERO, integer, new_index, new_value, row_of, whole
from nnvm.passes.derived_regions import logs
from nnvm.passes.derived_regions.copying import Copier, flow_of, like
from nnvm.passes.derived_regions.logs import Stack
from nnvm.passes.derived_regions.procedures import contents_of, loaded
from nnvm.passes.derived_regions.reruns import Rerun, pruned
from nnvm.passes.derived_regions.rounds import UNBOUNDED
from nnvm.passes.derived_regions.rounds_back import RoundBack
from nnvm.passes.derived_regions.scopes import counter_of
from nnvm.passes.derived_regions.sweep import Sweep

_STATES_PER_LOG = 1.5  # the memory for one digit's slots, in budgets
_MOST_SLOTS = 4096
_ONE = integer(1)


class Checkpoints:
    """`bases` has the top of each stack of a round's log as the loop starts."""

    def __init__(self, outer: Sweep, loop: Loop, back: RoundBack, rerun: Rerun) -> None:
        self._outer, self._back, self._rerun = outer, back, rerun
        self._define = functools.partial(_define_at, outer, loop)
        self._own = Stack.of(back.log.tapes)
        self._bases = {x.top: self._define() for x in (self._own, *back.log.stacks)}
        self._counter, self._first = counter_of(loop), new_index()
        row = self._row_of(self._counter, self._first)
        forward = back.forward_loop(row, self._own.reserving(row + _ONE))
        self._loop = _as_while(forward, self._define())
        saved = [*(join.result for join in self._loop.joins), *rerun.state]
        self._tapes = [Buffer(x.dtype, (1, *x.shape)) for x in saved]
        self._slots, self._slot_base = Stack.of(dict.fromkeys(self._tapes, 1)), self._define()
        count = int(_STATES_PER_LOG * logs.log_budget() / max(self._slots.row_bytes, 1))
        self._radix = integer(min(max(count, 2), _MOST_SLOTS))

    def _row_of(self, counter: Entry, first: Entry) -> Entry:
        return self._bases[self._own.top] + (counter - first)

    def write(self) -> Block:
        """Appends the way back, and gives the way forward."""
        self._outer.recall.log.stacks += [self._own, self._slots, *self._back.log.stacks]
        tops = self._bases | {self._slots.top: self._slot_base}
        ahead = [Load(base, whole(top), is_safe=True) for top, base in tops.items()]
        segments, first = self._define(), self._define()
        number, goes_on = new_index(), new_value(FLAG)
        body, joins, started, ended = self._segment(number, [x.first for x in self._loop.joins])
        is_full = ufuncs.logical_not(self._has_room(ended, started, body))
        joins += [
            Join(segments, ZERO, number + _ONE, number),
            Join(first, None, started, new_index()),
            Join(new_value(FLAG), TRUE, is_full, goes_on),
        ]
        last = self._loop.joins[-1].result
        assert isinstance(last, Node)
        self._back.finish(self._way_back(segments, first, last))
        top = self._own.moving_top(self._row_of(last, first))
        return [*ahead, While([], goes_on, body, joins), top]

    # One segment.

    def _segment(
        self, number: Entry, firsts: Sequence[Flow]
    ) -> tuple[Block, list[Join], Node, Node]:
        """The body and joins of a loop over segments, and the counter at both ends of one."""
        loop = self._loop
        starting = [x._replace(first=first) for x, first in zip(loop.joins, firsts, strict=True)]
        outer, inner = _nested(starting, self._first)
        body: Block = [Store(whole(top), base, is_safe=True) for top, base in self._bases.items()]
        slot = self._slot_of(number, body)
        top = ufuncs.maximum(contents_of(self._slots.top, body), slot + _ONE)
        body += [self._slots.moving_top(top), *self._slots.reserving(top)]
        saved = [*(join.current for join in outer if join.current), *self._rerun.state]
        for tape, target in zip(self._tapes, saved, strict=True):
            body.append(Store(row_of(tape, slot), contents_of(target, body)))
        test = list(loop.test)
        condition = ufuncs.logical_and(
            self._has_room(self._counter, self._first, test), loop.condition
        )
        body.append(While(test, condition, loop.body, inner, loop.source))
        ended = inner[-1].result
        assert isinstance(ended, Node)
        return body, outer, self._first, ended

    def _has_room(self, counter: Entry, first: Entry, block: Block) -> Entry:
        used = (counter - first) * integer(self._own.row_bytes)
        for stack in self._back.log.stacks:
            rows = contents_of(stack.top, block) - self._bases[stack.top]
            used += rows * integer(stack.row_bytes)
        return ufuncs.less(used, integer(logs.log_budget()))

    def _last_digit(self, number: Entry, block: Block) -> tuple[Entry, Entry, Entry]:
        """The last that is not zero, its position, and the value of that position."""
        rest, position, value = (new_index() for _ in range(3))
        results = [new_index() for _ in range(3)]
        seconds = ufuncs.floor_divide(rest, self._radix), position + _ONE, value * self._radix
        joins = list(map(Join, results, (number, ZERO, _ONE), seconds, (rest, position, value)))
        is_zero = ufuncs.equal(ufuncs.remainder(rest, self._radix), ZERO)
        block.append(
            While([], ufuncs.logical_and(ufuncs.less(ZERO, rest), is_zero), [], joins, None, 64)
        )
        return ufuncs.remainder(results[0], self._radix), results[1], results[2]

    def _slot_of(self, number: Entry, block: Block) -> Entry:
        digit, position, _ = self._last_digit(number, block)
        return self._slot_base + position * self._radix + digit

    # The way back.

    def _way_back(self, segments: Entry, first: Entry, last: Entry) -> Block:
        """The last segment's log is still there. Any other is run again from the nearest slot."""
        done, bounds = new_index(), (new_index(), new_index())
        rerun, (started, ended) = self._rerun_up_to(segments - done)
        joins = [Join(bounds[0], first, started), Join(bounds[1], last, ended)]
        rounds = self._back.backward_loop(*bounds, lambda counter: self._row_of(counter, bounds[0]))
        outer, inner = _nested(rounds.joins, None)
        body = [
            If(ufuncs.equal(done, ZERO), [], rerun, joins),
            rounds.with_blocks(rounds.blocks, inner),
        ]
        return [For(done, ZERO, segments, body, outer, UNBOUNDED)]

    def _rerun_up_to(self, stop: Entry) -> tuple[Block, list[Entry]]:
        block: Block = []
        start = stop - self._last_digit(stop, block)[2]
        slot, firsts = self._slot_of(start, block), list[Flow]()
        count = len(self._loop.joins)
        for tape, join in zip(self._tapes, self._loop.joins, strict=False):
            value = loaded(row_of(tape, slot), block)
            if isinstance(join.result, Buffer):
                block.append(Allocate(array := join.result.twin(), value))
            firsts.append(whole(array) if isinstance(join.result, Buffer) else value)
        for tape, buffer in zip(self._tapes[count:], self._rerun.state, strict=True):
            block.append(Allocate(buffer, loaded(row_of(tape, slot), block)))
        number, first = new_index(), new_index()
        body, joins, started, _ = self._segment(number, firsts)
        last = joins[-1].result
        assert isinstance(last, Node)
        joins.append(Join(first, None, started, new_index()))
        block += self._rerun.aliases()
        block.append(For(number, start, stop, self._rerun.block(body), joins, UNBOUNDED))
        copier = Copier()
        block = copier.block(block)
        bounds = [copier.rewrite(first), copier.rewrite(last)]
        return pruned(block, bounds), bounds


def _define_at(outer: Sweep, loop: Loop) -> Node:
    """An integer that the way forward knows after the loop, and that the way back may need."""
    outer.primal.scopes.define(variable := new_index(), *outer.primal.scopes.places[loop])
    return variable


def _as_while(loop: Loop, last: Node) -> While:
    """Its last join is the counter."""
    if isinstance(loop, While):
        return loop
    joins = [*loop.joins, Join(last, loop.start, loop.counter + _ONE, loop.counter)]
    return While([], ufuncs.less(loop.counter, loop.stop), loop.body, joins, loop.source)


def _nested(joins: Sequence[Join], last: Target | None) -> tuple[list[Join], list[Join]]:
    """The joins of two loops, one in the other, that together do what one did.

    `last` is what the outer one is to call the last of them, if that matters.
    """
    outer, inner = [], []
    for join in joins:
        current = last if last and join is joins[-1] else like(join.result)
        inner.append(Join(like(join.result), flow_of(current), join.second, join.current))
        outer.append(Join(join.result, join.first, flow_of(inner[-1].result), current))
    return outer, inner
