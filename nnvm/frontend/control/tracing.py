"""Traces both sides of a branch, or a loop's body until its types settle, into one statement."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, TypeVar

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.source import user_source
from nnvm.frontend.control import exits
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.exits import RUNS_ON, Exit, Outcome, outcome_of
from nnvm.frontend.control.facts import LOWEST
from nnvm.frontend.control.iterables import Rounds
from nnvm.frontend.control.kinds import INT, Number, number_of, stand_in
from nnvm.frontend.control.lists import Layout
from nnvm.frontend.control.patterns import ABSENT, Fixed, Numeric, Pattern, Patterns, Tree, clamped
from nnvm.frontend.control.recorder import Scope
from nnvm.frontend.control.signals import Raised
from nnvm.frontend.control.state import UNBOUND, Slot, State
from nnvm.frontend.tracer import Tracer
from nnvm.ir.regions.affine import Affine
from nnvm.ir.regions.statements import Block, Buffer, Check, For, If, Join, Target, While
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import where
from nnvm.ops.gather import INDEX
from nnvm.ops.region import FALSE, TRUE, entry_of, integer, new_index, new_value

T = TypeVar("T")
Side = Callable[[], Outcome]
Names = frozenset[str]
# From the targets of a statement's joins to what stands for them after it.
Bind = Callable[[list[Target]], list[Entry | Tracer]]

_MOST_PASSES = 12
_CODE, _VALUE = Slot(0, "code"), Slot(0, "value")  # of the exit


class Site(NamedTuple):
    """What the source says of the variables of a loop or branch.

    Of those that it assigns, the `live` may be read later and the `dead` may not. The `fresh` are
    assigned in each round before they are read. Reads of the `checked` test that they are bound.
    """

    live: Names = frozenset()
    rebound: Names = frozenset()
    dead: Names = frozenset()
    checked: Names = frozenset()
    fresh: Names = frozenset()
    holds_loops: bool = False


class Path(NamedTuple):
    """How a block ends. It has no codes if it raises."""

    block: Block
    values: dict[Slot, Pattern]
    codes: frozenset[int]


class Tracing:
    """One attempt at one construct. It leaves the state as it found it, unless it succeeds."""

    def __init__(
        self, arrays: Arrays, state: State, site: Site, place: Hashable, bind: Bind
    ) -> None:
        self._arrays, self._recorder, self._facts = arrays, arrays.recorder, arrays.recorder.facts
        self._patterns, self._state, self._site = Patterns(arrays), state, site
        self._place, self._bind = place, bind
        self._dead = self._cells(site.dead)
        self._checked = self._cells(site.checked)

    def _cells(self, names: Names) -> set[Slot]:
        return {slot for name, slot in self._state.cells.items() if name in names}

    @contextlib.contextmanager
    def _block(self, name: Hashable) -> Iterator[Scope]:
        scope = self._recorder.open((self._place, name))
        try:
            yield scope
            if self._recorder.failure is not None:
                raise self._recorder.failure
        finally:
            self._arrays.formulas.clear()
            self._recorder.close()
            self._state.restore()

    def _run(self, side: Side | None, block: Block, carried: Sequence[Slot] = ()) -> Path:
        """In the open block."""
        try:
            outcome = (side and side()) or RUNS_ON
        except Raised:
            return Path(block, {}, frozenset())
        state = self._state
        slots = [
            slot for slot in dict.fromkeys([*carried, *state.changes(Layout.of)]) if slot.owner
        ]
        values = {slot: state.get(slot) for slot in slots if slot not in self._dead}
        values |= {_CODE: outcome.code, _VALUE: outcome.value}
        patterns = {slot: self._patterns.of(x, state.holds) for slot, x in values.items()}
        return Path(block, patterns, outcome.codes)

    def _before(self, slot: Slot) -> Pattern:
        if not slot.owner:
            return self._patterns.of(exits.NEXT if slot == _CODE else UNBOUND)
        return self._patterns.of(self._state.before(slot), self._state.holds)

    def _finish(
        self,
        patterns: dict[Slot, Pattern],
        targets: list[Target],
        codes: frozenset[int],
        known: dict[Slot, Pattern] | None = None,
        counts: Mapping[Target, Entry] = MappingProxyType({}),
    ) -> Outcome:
        parts = map(counts.get, targets, self._bind(targets))
        values = {
            slot: self._patterns.value(pattern, parts, (known or {}).get(slot))
            for slot, pattern in patterns.items()
        }
        code, value = values.pop(_CODE, None), values.pop(_VALUE, UNBOUND)
        for slot, new in (dict.fromkeys(self._dead, UNBOUND) | values).items():
            self._state.set(slot, new)
        return outcome_of(code, codes, value)

    # Branches.

    def side(self, condition: Entry, holds: bool, run: Side | None) -> Path:
        with self._block(holds) as scope:
            self._facts.assume_truth(condition, holds)
            return self._run(run, scope.statements)

    def raise_if(self, condition: Entry, holds: bool, path: Path) -> None:
        """For a side that raises. The other then needs no block of its own."""
        passes = ufuncs.logical_not(condition) if holds else condition
        match path.block:
            case [Check(holds=never) as check] if never is FALSE:
                self._recorder.emit(Check(passes, check.reported, check.describe))
            case block:
                self._recorder.emit(If(passes, [], block, []))
        self._facts.assume_truth(condition, not holds)

    def merge(self, condition: Entry, first: Path, second: Path) -> Outcome:
        patterns: dict[Slot, Pattern] = {}
        joins: list[Join] = []
        for slot in first.values | second.values:
            a, b = (path.values.get(slot) or self._before(slot) for path in (first, second))
            pattern = patterns[slot] = self._patterns.widened(a, b, slot in self._checked)
            joins += map(
                Join,
                self._patterns.targets(pattern),
                self._patterns.flows(pattern, a, first.block),
                self._patterns.flows(pattern, b, second.block),
            )
        self._recorder.emit(If(condition, first.block, second.block, joins))
        for join in joins:
            self._facts.note_choice(join.result, condition, join.first, join.second)
        return self._finish(patterns, [x.result for x in joins], first.codes | second.codes)

    def enclose(self, compute: Callable[[], T]) -> T:
        """As the side of a branch that is always taken."""
        serial = self._recorder.trace.count

        def kept(pattern: Pattern) -> Pattern:
            if isinstance(pattern, Tree):
                return Tree(pattern.recipe, tuple(map(kept, pattern.children)))
            is_new = issubclass(type(pattern.source), Tracer) and pattern.source._serial > serial  # type: ignore[attr-defined]
            return pattern if is_new else Fixed(pattern.source)

        path = self.side(TRUE, True, lambda: Exit.sure(exits.RETURN, compute()))
        if not path.codes:
            raise Raised
        patterns = {slot: kept(value) for slot, value in path.values.items()}
        joins = [
            Join(target, flow, None)
            for slot, pattern in patterns.items()
            for target, flow in zip(
                self._patterns.targets(pattern),
                self._patterns.flows(pattern, path.values[slot], path.block),
                strict=True,
            )
        ]
        self._recorder.emit(If(TRUE, path.block, [], joins))
        outcome = self._finish(patterns, [join.result for join in joins], path.codes)
        assert outcome is not None
        return outcome.value  # type: ignore[return-value]

    # Loops.

    def counted(self, rounds: Rounds, body: Callable[[object], Outcome]) -> Outcome:
        facts, indexer = self._facts, self._arrays.indexer
        start, stop = (indexer.entry(_number(x)) for x in (rounds.start, rounds.stop))
        first, last = facts.affine(start), facts.affine(stop) - 1
        low, high = facts.bounds(start)[0], facts.bounds(stop)[1] - 1
        counter = new_index()
        itself = Affine(0, {counter: 1})
        facts.define(counter, low, max(high, low), itself - first, last - itself)
        is_entered = facts.proves(last - first)

        def run_round() -> Outcome:
            return body(rounds.item(stand_in(self._recorder.trace, Number(counter, (INT,)))))

        loop = self._settle(None, run_round, is_entered)
        joins, going = loop.joins, loop.going
        most = max(min(high - low, facts.interval(last - first)[1]) + 1, 0)
        if going is None:
            self._recorder.emit(For(counter, start, stop, loop.body, joins, most, user_source()))
            loop.counts = self._counts(joins, last - first + 1)
        else:
            # An exit lowers the limit, so a round tests one thing.
            limit = new_index()
            joins = [
                *joins,
                Join(new_index(), start, counter + integer(1), counter),
                Join(new_index(), stop, where(going[1], limit, integer(LOWEST)), limit),
            ]
            is_inside = ufuncs.less(counter, limit)
            self._recorder.emit(While([], is_inside, loop.body, joins, user_source(), most))
        return self._leave(loop, is_entered)

    def _counts(self, joins: list[Join], rounds: Affine) -> dict[Target, Entry]:
        """The results that are plain to see, as the length of a list that each round adds to."""
        facts, counts = self._facts, dict[Target, Entry]()
        is_outermost = len(self._recorder.scopes) == 1
        for result, first, second, current in [] if rounds.terms else joins:
            if isinstance(first, Entry) and isinstance(second, Entry) and result.dtype == INDEX:
                assert isinstance(current, Node)
                start, step = facts.affine(first), facts.affine(second) - facts.affine(current)
                if not step.terms and not (is_outermost and start.terms):
                    counts[result] = entry_of(start + step * max(rounds.constant, 0))
        return counts

    def repeated(self, test: Callable[[], Entry], body: Side) -> Outcome:
        loop = self._settle(test, body, False)
        block, condition = loop.test, loop.condition
        if loop.going is not None:
            goes_on = new_value(condition.dtype)
            block = [If(loop.going[0], block, [], [Join(goes_on, condition, FALSE)])]
            condition = goes_on
        self._recorder.emit(While(block, condition, loop.body, loop.joins, user_source()))
        return self._leave(loop, False)

    def _leave(self, loop: "_Loop", is_entered: bool) -> Outcome:
        codes = (loop.codes - {exits.CONTINUE}) | {exits.NEXT}
        if loop.condition is TRUE and loop.is_tested and len(codes) > 1:
            codes -= {exits.NEXT}
        targets = [join.result for join in loop.joins]
        known = loop.lasts if is_entered else None
        return self._finish(loop.finals, targets, codes, known, loop.counts)

    def _settle(self, test: Callable[[], Entry] | None, body: Side, is_entered: bool) -> "_Loop":
        """`seen` covers the values that each carried slot starts with, and ends a round with."""
        patterns, state = self._patterns, self._state
        for slot in self._dead | (self._cells(self._site.fresh) if is_entered else set()):
            state.keep(slot, UNBOUND)
        firsts = {slot: self._before(slot) for slot in self._guess_carried()}
        seen = {slot: self._with_hint(slot, first) for slot, first in firsts.items()}
        assumed = {slot: patterns.for_any_round(pattern) for slot, pattern in seen.items()}
        has_narrowed = False
        for _ in range(_MOST_PASSES):
            checks = self._arrays.numbers.integers.checks
            loop, path = self._trace_round(assumed, test, body)
            lasts = self._next_values(path, assumed)
            for slot, last in lasts.items():
                if slot not in firsts:
                    firsts[slot] = seen[slot] = self._before(slot)
                seen[slot] = patterns.widened(seen[slot], last, slot in self._checked)
            wanted = {slot: patterns.for_any_round(seen[slot]) for slot in firsts}
            if any(
                self._is_read(slot, firsts) and assumed.get(slot) != x for slot, x in wanted.items()
            ) and not (has_narrowed and self._are_within(seen, assumed)):
                assumed = wanted
                continue
            narrow = {slot: clamped(pattern) for slot, pattern in seen.items()}
            if (
                not has_narrowed
                and checks != self._arrays.numbers.integers.checks
                and narrow != wanted
            ):
                assumed, has_narrowed = (
                    {slot: _narrowed(wanted[slot], narrow[slot]) for slot in seen},
                    True,
                )
                if assumed != wanted:
                    continue
            self._recorder.hints[self._place] = seen, state
            return self._joined(loop, path, wanted, narrow, firsts, lasts)
        self._recorder.refuse("the types of its variables keep changing")

    def _are_within(self, seen: dict[Slot, Pattern], assumed: dict[Slot, Pattern]) -> bool:
        return all(
            slot in assumed
            and _narrowed(self._patterns.for_any_round(x), clamped(x)) == assumed[slot]
            for slot, x in seen.items()
        )

    def _is_read(self, slot: Slot, firsts: dict[Slot, Pattern]) -> bool:
        """Whether a round may read what the one before has left there."""
        is_fresh = slot in self._cells(self._site.fresh) and firsts[slot] == ABSENT
        return bool(slot.owner) and not is_fresh

    def _guess_carried(self) -> list[Slot]:
        """An array after `+=` is the same array."""
        site, state = self._site, self._state
        return [
            slot
            for name, slot in state.cells.items()
            if name in site.live and state.before(slot) is not UNBOUND
            if number_of(state.before(slot))
            or (name in site.rebound and type(state.before(slot)) is Tracer)
        ]

    def _with_hint(self, slot: Slot, first: Pattern) -> Pattern:
        """An inner loop starts from where it settled in the outer one's last pass."""
        seen, state = self._recorder.hints.get(self._place, ({}, self._state))
        name = next(name for name, own in self._state.cells.items() if own == slot)
        hint = seen.get(state.cells.get(name, slot))
        if isinstance(hint, Numeric) and isinstance(first, Numeric):
            return self._patterns.widened(first, hint)
        return first

    def _trace_round(
        self, assumed: dict[Slot, Pattern], test: Callable[[], Entry] | None, body: Side
    ) -> tuple["_Loop", Path]:
        loop, state = _Loop(test is not None), self._state
        with self._block("round") as scope:
            for slot, pattern in assumed.items():
                targets = loop.currents[slot] = self._patterns.targets(pattern)
                if slot.owner:
                    parts = (
                        self._arrays.tracer_for(x) if isinstance(x, Buffer) else x for x in targets
                    )
                    state.set(slot, self._patterns.value(pattern, parts))
            if test is not None:
                before = {slot: state.get(slot) for slot in state.changes(Layout.of)}
                loop.condition = test()
                if {x: id(state.get(x)) for x in state.changes(Layout.of)} != {
                    x: id(y) for x, y in before.items()
                }:
                    self._recorder.refuse("its test assigns a variable")
                self._facts.assume_truth(loop.condition, True)
                loop.test, scope.statements = scope.statements, []
            return loop, self._run(body, scope.statements, list(assumed))

    def _next_values(self, path: Path, assumed: dict[Slot, Pattern]) -> dict[Slot, Pattern]:
        values = dict(path.values)
        if not path.codes & {exits.BREAK, exits.RETURN}:
            values.pop(_CODE, None)
        if exits.RETURN not in path.codes:
            values.pop(_VALUE, None)
        return values

    def _joined(
        self,
        loop: "_Loop",
        path: Path,
        carried: dict[Slot, Pattern],
        finals: dict[Slot, Pattern],
        firsts: dict[Slot, Pattern],
        lasts: dict[Slot, Pattern],
    ) -> "_Loop":
        patterns, outside = self._patterns, self._recorder.scopes[-1].statements
        loop.body, loop.codes, loop.finals, loop.lasts = path.block, path.codes, finals, lasts
        for slot, pattern in carried.items():
            is_read = self._is_read(slot, firsts)
            joins = list(
                map(
                    Join,
                    patterns.targets(pattern),
                    patterns.flows(pattern, firsts[slot], outside),
                    patterns.flows(pattern, lasts.get(slot, ABSENT), path.block),
                    loop.currents[slot] if is_read else patterns.targets(pattern),
                )
            )
            loop.joins += joins
            if slot == _CODE:
                (join,) = joins
                assert isinstance(join.current, Node) and isinstance(join.second, Entry)
                codes = join.current, join.second
                loop.going = [ufuncs.less(code, integer(exits.BREAK)) for code in codes]
        return loop


class _Loop:
    """`going` tells whether no exit has been taken: before a round, and after it."""

    def __init__(self, is_tested: bool) -> None:
        self.is_tested, self.condition = is_tested, TRUE
        self.test: Block = []
        self.body: Block = []
        self.joins: list[Join] = []
        self.going: list[Entry] | None = None
        self.codes: frozenset[int] = frozenset()
        self.currents: dict[Slot, list[Target]] = {}
        self.finals: dict[Slot, Pattern] = {}
        self.lasts: dict[Slot, Pattern] = {}
        self.counts: dict[Target, Entry] = {}


def _number(value: object) -> Number:
    number = number_of(value)
    assert number is not None
    return number


def _narrowed(wide: Pattern, narrow: Pattern) -> Pattern:
    """A remainder stays small, which spares the checks of what is computed from it."""
    if isinstance(narrow, Numeric) and narrow.interval:
        return narrow if max(-narrow.interval[0], narrow.interval[1]) < 2**48 else wide
    return wide
