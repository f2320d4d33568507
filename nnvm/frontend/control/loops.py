"""Chooses whether a loop is compiled, unrolled or run in Python, and does so."""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from nnvm._core.graph.node import Entry, Fusion
from nnvm.frontend.context import MOST_DECISIONS_AFTER_A_LOOP
from nnvm.frontend.control import exits
from nnvm.frontend.control.closing import Closing
from nnvm.frontend.control.exits import Exit, Outcome
from nnvm.frontend.control.iterables import (
    Rounds,
    factors_of,
    in_python,
    is_countable,
    nth_in_python,
    rounds_of,
)
from nnvm.frontend.control.kinds import number_of
from nnvm.frontend.control.regions import Regions
from nnvm.frontend.control.signals import NeedsMemory, NotCompilable
from nnvm.frontend.control.state import Round, State
from nnvm.frontend.control.tracing import Side, Site, Tracing
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Compound,
    Compute,
    For,
    Load,
    Statement,
    While,
)
from nnvm.ops.region import FALSE, TRUE

Body = Callable[[object], Outcome]

# Rounds of one loop, and of all the loops around it, that are unrolled without a try.
_SHORT, _MOST_UNROLLED = 4, 32
# Unrolling more is reported, and an exit from it is decided in Python.
_LONG = 64
_SLOW = 1000  # rounds in Python, from which there is a warning
# Up to this many array operations of a loop are fused into one pass over their data.
_MOST_FUSED, _SMALLEST_FUSED = 256, 64
# The statements, or else the rounds, of a loop on constants that Python runs while it traces.
_MOST_FOLDED_STATEMENTS, _MOST_FOLDED_ROUNDS = 400, 200
# So many rounds may run by themselves, for the types of the variables to settle.
_MOST_PEELED = 2


class _Unroll(BaseException):
    """Python's own loop is better. With a `budget`, it computes constants for so many rounds."""

    def __init__(self, budget: float | None = None) -> None:
        self.budget = budget


class _OverBudget(BaseException):
    pass


class Loops:
    def __init__(self, regions: Regions) -> None:
        self._regions = regions
        self._unrolled = 1  # copies of the code that is being traced
        self._budget, self._rounds = 0.0, 0  # of those that Python runs

    # for

    def for_(
        self, iterable: object, body: Body, site: Site, root: object, key: Hashable
    ) -> Outcome:
        """`root` is the user's function, which `body` may wrap."""
        if self._regions.can_compile:
            if (nest := factors_of(iterable)) is not None:
                factors, make = nest
                return self._nested(factors, lambda items: body(make(items)), site, root, key)
            if is_countable(iterable):
                return self._counted(iterable, body, site, root, key)
        return self._each(in_python(iterable), body, site, root, key)

    def _nested(
        self,
        factors: Sequence[object],
        body: Callable[[tuple[object, ...]], Outcome],
        site: Site,
        root: object,
        key: Hashable,
        chosen: tuple[object, ...] = (),
    ) -> Outcome:
        """An exit from the innermost loop leaves the others too."""
        if len(chosen) == len(factors):
            return body(chosen)

        def inner(item: object) -> Outcome:
            return self._nested(factors, body, site, root, key, (*chosen, item))

        holds_loops = site.holds_loops or len(chosen) + 1 < len(factors)
        own = site._replace(fresh=frozenset(), holds_loops=holds_loops)
        return self.for_(factors[len(chosen)], inner, own, root, (key, len(chosen)))

    def _counted(
        self, iterable: object, body: Body, site: Site, root: object, key: Hashable
    ) -> Outcome:
        regions, skipped = self._regions, 0
        is_entered, is_outermost = False, not regions.is_recording

        def trace(tracing: Tracing) -> Outcome:
            nonlocal is_entered
            assert regions.arrays is not None
            rounds = rounds_of(regions.arrays, iterable)
            rounds = Rounds(rounds.start + skipped, *rounds[1:]) if skipped else rounds
            is_fixed = type(rounds.start) is int and type(rounds.stop) is int
            if is_fixed and self._is_short(rounds.count, site):
                raise _Unroll
            try:
                regions.trace.loop_depth += 1
                return tracing.counted(rounds, body)
            except NeedsMemory:
                # A short list can stay Python's own, which holds anything.
                if is_fixed and is_outermost and rounds.count <= _LONG and not site.holds_loops:
                    raise _Unroll from None
                raise
            except NotCompilable as failure:
                is_entered = failure.after_first_round and self._is_entered(rounds)
                raise
            finally:
                regions.trace.loop_depth -= 1

        def in_turn() -> Outcome:
            items = (
                itertools.islice(in_python(iterable), skipped, None)
                if skipped
                else in_python(iterable)
            )
            return self._each(items, body, site, root, key, self._length(iterable))

        while True:
            try:
                return self._compile(key, root, site, trace, in_turn)
            except NotCompilable as error:
                failure = error
            if not is_entered or skipped == _MOST_PEELED:
                return self._fall_back(key, failure, in_turn)
            is_entered = False
            outcome = self.settled(body(self._nth(iterable, skipped)))
            if outcome is not None and outcome.code != exits.CONTINUE:
                return outcome
            skipped += 1

    def _is_short(self, count: int, site: Site) -> bool:
        is_cheap = count <= _SHORT and count * self._unrolled <= _MOST_UNROLLED
        return count <= 1 or (is_cheap and not site.holds_loops)

    def _is_entered(self, rounds: Rounds) -> bool:
        assert self._regions.arrays is not None
        indexer, facts = self._regions.arrays.indexer, self._regions.arrays.recorder.facts
        start, stop = (
            facts.affine(indexer.entry(x)) for x in filter(None, map(number_of, rounds[:2]))
        )
        return facts.proves(stop - start - 1, asks=True)

    def _nth(self, iterable: object, number: int) -> object:
        regions = self._regions
        if regions.arrays is not None and regions.is_recording:
            return rounds_of(regions.arrays, iterable).nth(number)
        return nth_in_python(iterable, number)

    def _length(self, iterable: object) -> int | None:
        return len(iterable) if type(iterable) in (range, list, tuple) else None  # type: ignore[arg-type]

    def _each(
        self,
        items: Iterable[object],
        body: Body,
        site: Site,
        root: object,
        key: Hashable,
        length: int | None = None,
    ) -> Outcome:
        """Python's own loop. After an exit that data decide, each round is a branch."""
        is_stored = issubclass(type(items), list | tuple | range | dict)
        length = len(items) if is_stored else length  # type: ignore[arg-type]
        outer, self._unrolled = self._unrolled, self._unrolled * (length or _SHORT)
        iterator, outcome = iter(items), None
        self._regions.trace.loop_depth += 1
        try:
            for item in iterator:
                self._spend()
                outcome = self._going_on(body(item))
                if outcome is not None and len(outcome.codes) > 1:
                    if self._regions.is_recording or (is_stored and length <= _LONG):  # type: ignore[operator]
                        return self._guarded_rounds(outcome, iterator, body, site, root, key)
                    outcome = self._going_on(self.settled(outcome))
                if outcome is not None:
                    return outcome
            return None
        finally:
            self._unrolled = outer
            self._regions.trace.loop_depth -= 1

    def _guarded_rounds(
        self,
        outcome: Exit,
        items: Iterator[object],
        body: Body,
        site: Site,
        root: object,
        key: Hashable,
    ) -> Outcome:
        if hasattr(items, "gi_frame"):
            raise NotCompilable("it leaves a loop over a generator")
        result: Outcome = outcome
        for number, item in enumerate(items):
            if number == _LONG:
                raise NotCompilable("it leaves a long loop that cannot be compiled")
            if result is not None and result.codes <= {exits.BREAK, exits.RETURN}:
                break
            rest = Round(functools.partial(body, item), (root,))
            result = self.unless_left(result, rest, site, key, exits.BREAK)
        return result

    def _going_on(self, outcome: Outcome) -> Outcome:
        """None if the next round follows for sure."""
        return None if outcome is None or outcome.codes <= {exits.NEXT, exits.CONTINUE} else outcome

    # while

    def while_(self, test: Callable[[], object], body: Side, site: Site, key: Hashable) -> Outcome:
        self._regions.trace.loop_depth += 1
        try:
            return self._while(test, body, site, key)
        finally:
            self._regions.trace.loop_depth -= 1

    def _while(self, test: Callable[[], object], body: Side, site: Site, key: Hashable) -> Outcome:
        regions = self._regions

        def trace(tracing: Tracing) -> Outcome:
            return tracing.repeated(condition, body)

        def condition() -> Entry:
            truth = regions.truth(test())
            if truth is False:
                raise _Unroll
            return TRUE if truth is True else truth or FALSE

        def in_turn(most: float = float("inf")) -> tuple[Outcome, bool]:
            """Also tells whether the loop has ended."""
            rounds = 0
            while rounds < most:
                if not test():
                    return None, True
                self._spend()
                rounds += 1
                if (outcome := self._going_on(self.settled(body()))) is not None:
                    return outcome, True
            return None, False

        for peeled in range(_MOST_PEELED + 1) if regions.can_compile else ():
            try:
                return self._compile(key, (test, body), site, trace, lambda: in_turn()[0])
            except NotCompilable as error:
                failure = error
            if not failure.after_first_round or peeled == _MOST_PEELED:
                return self._fall_back(key, failure, lambda: in_turn()[0], is_while=True)
            outcome, has_ended = in_turn(1)
            if has_ended:
                return outcome
        return in_turn()[0]

    # Exits.

    def settled(self, outcome: Outcome) -> Outcome:
        """With the code that it has in this call. The plan that follows holds for that only."""
        if outcome is None or len(outcome.codes) == 1:
            return outcome
        code = int(outcome.code)  # type: ignore[call-overload]
        return None if code == exits.NEXT else Exit.sure(code, outcome.value)

    def unless_left(
        self, outcome: Outcome, rest: Side | None, site: Site, key: Hashable, limit: int
    ) -> Outcome:
        """Runs `rest` where the code is below `limit`."""
        if outcome is None or max(outcome.codes) < limit:
            return rest() if rest else None
        left = frozenset(code for code in outcome.codes if code >= limit)
        if left == outcome.codes:
            return outcome
        exit = exits.outcome_of(outcome.code, left, outcome.value)
        goes_on = self._regions.truth(outcome.code < limit)  # type: ignore[operator]
        if isinstance(goes_on, bool):
            return (rest() if rest else None) if goes_on else exit
        return self._regions.branch(goes_on, rest, lambda: exit, site, (key, "rest"))

    # Attempts.

    def _compile(
        self,
        key: Hashable,
        root: object,
        site: Site,
        trace: Callable[[Tracing], Outcome],
        in_turn: Side,
    ) -> Outcome:
        regions = self._regions
        roots = root if type(root) is tuple else (root,)
        try:
            outcome = regions.attempt(key, roots, site, trace, _review)
        except _Unroll as unroll:
            budget = unroll.budget
        else:
            regions.trace.most_decisions = MOST_DECISIONS_AFTER_A_LOOP
            return outcome
        if budget is None:
            return in_turn()
        state = State(roots, regions.trace.capture)
        regions.is_folding, self._budget = True, budget
        try:
            return in_turn()
        except _OverBudget:
            state.restore()
        finally:
            regions.is_folding = False
        return regions.attempt(key, roots, site, trace)

    def _spend(self) -> None:
        self._rounds += 1
        if self._regions.is_folding:
            self._budget -= 1
            if self._budget < 0:
                raise _OverBudget

    def _fall_back(
        self, key: Hashable, failure: NotCompilable, in_turn: Side, is_while: bool = False
    ) -> Outcome:
        regions, rounds = self._regions, self._rounds
        stages = len(regions.trace.stager.path)
        try:
            outcome = in_turn()
        except NotCompilable:
            if regions.arrays is not None:
                regions.arrays.recorder.failure = failure
            raise failure from None
        regions.give_up(key, failure)
        is_decided = is_while and len(regions.trace.stager.path) - stages > _SHORT
        if self._rounds - rounds > _LONG or is_decided:
            regions.report(key, "the loop", failure, self._rounds - rounds > _SLOW)
        return outcome


def _review(loop: Statement, closing: Closing | None) -> None:
    if closing is not None and closing.is_constant:
        statements = _count_statements([loop])
        if statements is not None and statements <= _MOST_FOLDED_STATEMENTS:
            raise _Unroll(float("inf"))
        if statements is None and not closing.has_buffers:
            raise _Unroll(_MOST_FOLDED_ROUNDS)
    if isinstance(loop, For) and _is_fusible(loop):
        raise _Unroll


def _count_statements(block: Block) -> int | None:
    """That it runs at most, or None if that is not known."""
    total = 0
    for statement in block:
        inner = (
            list(map(_count_statements, statement.blocks))
            if isinstance(statement, Compound)
            else []
        )
        if None in inner or isinstance(statement, While):
            return None
        rounds = statement.most_rounds if isinstance(statement, For) else 1
        total += rounds * (1 + sum(filter(None, inner)))
    return total


def _is_fusible(loop: For) -> bool:
    """Whether it is a few rounds of arithmetic on large arrays, none of which it writes to."""
    if (
        loop.start.node.inputs
        or loop.stop.node.name
        or loop.stop.node.inputs
        or loop.start.node.name
    ):
        return False
    if not all(isinstance(x, Allocate | Compute | Load) for x in loop.body):
        return False
    values = [x.value.node for x in loop.body if isinstance(x, Compute)]
    is_large = any(node.type.size >= _SMALLEST_FUSED for node in values)
    is_elementwise = all(node.op.fusion == Fusion.ELEMENTWISE for node in values)
    return is_large and is_elementwise and loop.most_rounds * len(values) <= _MOST_FUSED
