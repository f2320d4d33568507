"""Splits a loop into the part whose rounds are independent, and the part that needs their order.

Both run on one strip of rounds at a time, and values pass between them in arrays. So the terms of a
sum are found in lanes and on threads, and are still added as Python adds them.
"""

from dataclasses import replace

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.regions.accesses import accesses_of
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Buffer,
    Call,
    Check,
    Compound,
    For,
    Join,
    Load,
    Reserve,
    Statement,
    Store,
    Target,
    View,
    entries_in,
    rewrite_block,
    targets_of,
    walk,
)
from nnvm.ops import ufuncs
from nnvm.ops.region import ZERO, integer, item, new_index, new_value
from nnvm.passes.regions.loop_body import LoopBody
from nnvm.passes.regions.values import all_entries, cost_of, is_harmless, nodes_of, own_entries

_MOST_PASSED = 16


class Split:
    """`ordered` are the statements that have to run in the order of the rounds."""

    def __init__(self, body: LoopBody, ordered: set[Statement], aliases: Aliases) -> None:
        assert isinstance(body.loop, For)
        self._body, self._loop, self._aliases = body, body.loop, aliases
        self._parts = {x: _Part(x) for x in self._loop.body}
        self._back = {
            x for x, part in self._parts.items() if not ordered.isdisjoint(part.statements)
        }
        self._late: set[Target] = {x.current for x in self._loop.joins if x.current is not None}
        # What may fail must not run ahead of the branch that guards it.
        self._late.update(x for x in body.nodes if not is_harmless(x))
        while self._spread():
            pass
        self.passed = self._find_passed()

    @property
    def is_possible(self) -> bool:
        return 0 < len(self.passed) <= _MOST_PASSED

    def _spread(self) -> bool:
        """Returns whether more has turned out to belong to the second part."""
        count, is_guarded = len(self._back) + len(self._late), False
        for statement in self._back:
            self._late |= self._parts[statement].defined
        for node in self._body.nodes:
            if not self._late.isdisjoint(node.inputs):
                self._late.add(node)
        behind = [self._parts[statement] for statement in self._back]
        for statement, part in self._parts.items():
            is_late = not self._late.isdisjoint(part.used) or (is_guarded and part.relies_on_checks)
            if is_late or any(part.meets(other, self._aliases) for other in behind):
                self._back.add(statement)
            is_guarded |= statement in self._back and part.may_raise
        return count != len(self._back) + len(self._late)

    def _find_passed(self) -> list[Entry]:
        """A cheap value is computed again, and what is only loaded is loaded in the second part."""
        back = [x for x in self._loop.body if x in self._back]
        pending = [
            *all_entries(back),
            *(x for join in self._loop.joins for x in entries_in(join.second)),
        ]
        self._reloaded = self._plain_loads()
        free: set[Node] = {self._loop.counter, *self._reloaded}
        for node in self._body.nodes:
            if (
                node.inputs
                and cost_of(node) <= 1
                and node.dtype.kind in "iub"
                and free.issuperset(x for x in node.inputs if not self._body.are_invariant([x]))
            ):
                free.add(node)
        passed: dict[Entry, None] = {}
        seen = set()
        while pending:
            entry = pending.pop()
            if entry in seen or entry in free:
                continue
            seen.add(entry)
            if entry.node in self._late:
                pending += entry.node.inputs
            elif not self._body.are_invariant([entry]):
                passed[entry] = None
        return list(passed)

    def _plain_loads(self) -> dict[Node, Load]:
        body, counter = self._body, self._loop.counter
        return {
            load.result: load
            for load in self._loop.body
            if isinstance(load, Load)
            and load not in self._back
            and load.view.buffer not in body.defined
            if not any(self._aliases.may_meet(load.view.buffer, x) for x in body.written)
            if all(x is counter or x not in body.defined for x in nodes_of(load.view.starts))
        }

    def loops(self, strip: int) -> tuple[For, For]:
        """The loop over strips, and the independent one inside it."""
        loop, number = self._loop, new_index()
        start = loop.start + number * integer(strip)
        stop = ufuncs.minimum(start + integer(strip), loop.stop)
        buffers = [Buffer(entry.dtype, (strip,)) for entry in self.passed]
        for buffer in buffers:
            self._aliases.add(buffer)
        stores = [
            Store(item(buffer, loop.counter - start), entry, loop.source, True)
            for buffer, entry in zip(buffers, self.passed, strict=True)
        ]
        statements = [x for x in loop.body if x not in self._back]
        most = min(strip, loop.most_rounds)
        front = For(loop.counter, start, stop, statements + stores, [], most, loop.source)

        counter = new_index()
        loads = [
            Load(new_value(x.dtype), item(x, counter - start), loop.source, True) for x in buffers
        ]
        fresh = {x: new_value(x.dtype) for x in self._reloaded}
        given = {entry: load.result for entry, load in zip(self.passed, loads, strict=True)}
        rewrite = Rewriter(None, {loop.counter: counter} | fresh)
        for entry, value in given.items():
            rewrite.override(entry, value)
        again: Block = [replace(load, result=fresh[x]) for x, load in self._reloaded.items()]
        body = [*loads, *rewrite_block(again + [x for x in loop.body if x in self._back], rewrite)]
        outer_joins, inner_joins = [], []
        for join in loop.joins:
            result, current = new_value(join.result.dtype), new_value(join.result.dtype)
            outer_joins.append(Join(join.result, join.first, result, current))
            inner_joins.append(Join(result, current, join.rewritten(rewrite).second, join.current))
        back = For(counter, start, stop, body, inner_joins, most, loop.source, loop.any_order)

        count = ufuncs.floor_divide(loop.stop - loop.start + integer(strip - 1), integer(strip))
        strips = [*map(Allocate, buffers), front, back]
        return For(number, ZERO, count, strips, outer_joins, loop.most_rounds // strip + 1), front


class _Part:
    """A statement of the loop's own block, with all that it holds."""

    def __init__(self, statement: Statement) -> None:
        self.statements = statements = list(walk([statement]))
        self.defined = {x for each in statements for x in targets_of(each)}
        accesses = [x for each in statements for x in accesses_of(each)]
        views = [x.view for x in accesses] + [x for each in statements for x in _pointed_at(each)]
        self._touched = {view.buffer for view in views} | {
            x for x in self.defined if isinstance(x, Buffer)
        }
        self._written = {x.view.buffer for x in accesses if x.is_write}
        self._written |= {x for x in self.defined if isinstance(x, Buffer)}
        self.used: set[Target] = {x.node for each in statements for x in own_entries(each)}
        self.may_raise = any(isinstance(x, Check | Call | Reserve) for x in statements)
        is_plain = all(isinstance(x, Load) and x.is_safe for x in statements)
        self.relies_on_checks = not is_plain

    def meets(self, other: "_Part", aliases: Aliases) -> bool:
        pairs = ((self._written, other._touched), (other._written, self._touched))
        return any(
            aliases.may_meet(a, b) for written, touched in pairs for a in written for b in touched
        )


def _pointed_at(statement: Statement) -> list[View]:
    joins = statement.joins if isinstance(statement, Compound) else []
    flows = [
        getattr(statement, "view", None),
        *(x for join in joins for x in (join.first, join.second)),
    ]
    return [flow for flow in flows if isinstance(flow, View)]
