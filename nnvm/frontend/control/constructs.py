"""What rewritten code calls in the place of Python's constructs. On plain values they act alike."""

import builtins
import contextlib
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.frontend.control import blocks, exits, raising
from nnvm.frontend.control.exits import Exit, Outcome
from nnvm.frontend.control.iterables import Described, in_python, meaning_of, watchers_of
from nnvm.frontend.control.kinds import BOOL, FLOAT, Number, number_of, stand_in
from nnvm.frontend.control.lists import Table
from nnvm.frontend.control.loops import Body, Loops
from nnvm.frontend.control.patterns import Unsure
from nnvm.frontend.control.progress import with_progress_bar
from nnvm.frontend.control.regions import NO_SITE, Regions
from nnvm.frontend.control.signals import NotCompilable
from nnvm.frontend.control.tracing import Side, Site
from nnvm.frontend.scalar import TracedTruth
from nnvm.frontend.tracer import Tracer
from nnvm.ops import ufuncs
from nnvm.ops.region import integer

Thunk = Callable[[], object]
Producer = Callable[[Callable[[object], Outcome]], Outcome]
Fields = tuple[Any, ...]  # of a Site

_NOTHING = object()
_SUMS_WITH_CARE = sys.version_info >= (3, 12)  # `sum` keeps the rounding errors of Python's floats


def _key(*functions: object) -> object:
    """What tells a construct from all others: the code of one of its blocks."""
    return next((id(x.__code__) for x in functions if x is not None), None)  # type: ignore[attr-defined]


class Constructs:
    BREAK, CONTINUE = Exit.sure(exits.BREAK), Exit.sure(exits.CONTINUE)
    AssertionError, BaseException = AssertionError, BaseException

    def __init__(self, regions: Regions) -> None:
        self._regions, self._trace, self._loops = regions, regions.trace, Loops(regions)

    # Branches.

    def if_(
        self,
        condition: object,
        if_true: Side | None,
        if_false: Side | None = None,
        site: Fields = NO_SITE,
    ) -> Outcome:
        truth = self._regions.truth(condition)
        if isinstance(truth, bool):
            side = if_true if truth else if_false
            return side() if side else None
        return self._regions.branch(truth, if_true, if_false, Site(*site), _key(if_true, if_false))

    def check(
        self, condition: object, if_true: Side | None, if_false: Side | None, site: Fields
    ) -> Outcome:
        """For one whose side ends in `raise`. Outside a region, that needs no plan."""
        if not self._regions.arrays:
            with self._regions.trace.doubts.checking(True):
                condition = bool(condition)
        return self.if_(condition, if_true, if_false, site)

    def choose(self, condition: object, if_true: Thunk, if_false: Thunk) -> object:
        truth = self._regions.truth(condition)
        if isinstance(truth, bool):
            return if_true() if truth else if_false()
        return self._regions.choose(truth, if_true, if_false, _key(if_true))

    def and_(self, first: object, second: Thunk) -> object:
        truth = self._regions.truth(first)
        if isinstance(truth, bool):
            return second() if truth else first
        kept = False if type(first) is TracedTruth else first
        return self._regions.choose(truth, second, lambda: kept, _key(second))

    def or_(self, first: object, second: Thunk) -> object:
        truth = self._regions.truth(first)
        if isinstance(truth, bool):
            return first if truth else second()
        kept = True if type(first) is TracedTruth else first
        return self._regions.choose(truth, lambda: kept, second, _key(second))

    def truth(self, value: object) -> object:
        truth = self._regions.truth(value)
        return truth if isinstance(truth, bool) else TracedTruth(self._trace, truth)

    def not_(self, value: object) -> object:
        truth = self._regions.truth(value)
        return (
            not truth
            if isinstance(truth, bool)
            else TracedTruth(self._trace, ufuncs.logical_not(truth))
        )

    def is_in(self, item: object, container: Any) -> object:
        is_traced, kind = self._trace.is_traced, type(container)
        if self._regions.can_compile and issubclass(kind, Tracer):
            return self.truth(np.any(container == item))
        is_plain = issubclass(kind, tuple | list | set | frozenset) and not is_traced(container)
        if not (self._regions.arrays and is_plain and number_of(item) and is_traced(item)):
            return item in container
        if not all(map(number_of, container)):
            return item in container
        return functools.reduce(operator.or_, [self.truth(item == x) for x in container], False)

    def is_(self, a: object, b: object) -> object:
        if a is b:
            return True
        if (answer := self._trace.are_one_object(a, b)) is not None:
            return answer
        for x, other in ((a, b), (b, a)):
            number = number_of(x) if type(other) is bool and self._trace.is_traced(x) else None
            if number and BOOL in number.kinds:
                is_python = ufuncs.equal(number.tag_entry, integer(BOOL.tag))
                same = ufuncs.logical_and(
                    is_python, ufuncs.equal(number.to(BOOL.dtype), np.bool(other))
                )
                return stand_in(self._trace, Number(same, (BOOL,)))
        if type(a) is Tracer and type(b) is Tracer:
            self._trace.control.check_distinct(a, b)
        return False

    # Loops.

    def iterable(self, function: Any, /, *args: object, **kwargs: object) -> object:
        real = self._trace.capture.real_behind(function)
        if (inner := with_progress_bar(self._trace, real, args, kwargs)) is not None:
            return inner
        meaning = meaning_of(real)
        if self._regions.can_compile and meaning is not None:
            return Described(meaning, self._callee(function, meaning), args, kwargs)
        return self._callee(function, meaning)(*map(in_python, args), **kwargs)

    def _callee(self, function: Any, meaning: object) -> Any:
        return range if meaning is range else self.callee(function)

    def for_(self, iterable: object, body: Body, site: Fields) -> Outcome:
        bars = watchers_of(iterable)
        for bar in bars:
            bar.branch = self.if_
        outcome = self._loops.for_(iterable, body, Site(*site), body, _key(body))
        for bar in bars:
            bar.close(is_complete=outcome is None)
        return outcome

    def while_(self, test: Thunk, body: Side, site: Fields) -> Outcome:
        return self._loops.while_(test, body, Site(*site), _key(body))

    def after_loop(self, outcome: Outcome) -> Outcome:
        """Of its exits, only a `return` goes further."""
        if outcome is None or exits.RETURN not in outcome.codes:
            return None
        if len(outcome.codes) == 1:
            return outcome
        code = (outcome.code == exits.RETURN) * exits.RETURN
        return Exit(code, frozenset([exits.NEXT, exits.RETURN]), outcome.value)

    def loop_else(self, outcome: Outcome, orelse: Side, site: Fields) -> Outcome:
        if outcome is None or max(outcome.codes) < exits.BREAK:
            return orelse()
        left = outcome._replace(codes=outcome.codes - {exits.NEXT, exits.CONTINUE})
        if left.codes == outcome.codes:
            return self.after_loop(outcome)
        has_ended = outcome.code < exits.BREAK  # type: ignore[operator]
        return self.if_(has_ended, orelse, lambda: self.after_loop(left), site)

    # Exits.

    def returning(self, value: object) -> Exit:
        return Exit.sure(exits.RETURN, value)

    def then(self, outcome: Outcome, rest: Side, site: Fields) -> Outcome:
        return self._loops.unless_left(outcome, rest, Site(*site), _key(rest), exits.CONTINUE)

    def settled(self, outcome: Outcome) -> Outcome:
        return self._loops.settled(outcome)

    def result(self, outcome: Outcome) -> object:
        """Where the function runs off its end, that is None."""
        if outcome is not None and outcome.value is None:
            return None
        outcome = self._loops.settled(outcome)
        return None if outcome is None else outcome.value

    def bound(self, value: object, name: str) -> object:
        if type(value) is not Unsure:
            return value
        message = f"cannot access local variable '{name}' where it is not associated with a value"
        if self._regions.can_compile:
            self._require(value.is_bound, lambda _: UnboundLocalError(message))
        elif not self._regions.decide(value.is_bound):
            raise UnboundLocalError(message)
        return value.value

    def _require(self, holds: Entry, make_error: Callable[[int], Exception]) -> None:
        def check() -> None:
            assert self._regions.arrays is not None
            recorder = self._regions.arrays.recorder
            if not recorder.recall(("bound", holds)):
                recorder.check(holds, make_error)
                recorder.scopes[-1].known["bound", holds] = True

        if self._regions.is_recording:
            return check()
        with contextlib.suppress(NotCompilable):
            return self._regions.enclose(check)
        if not self._regions.decide(holds):
            raise make_error(0)

    # Comprehensions.

    def each(self, iterable: object, body: Body) -> Outcome:
        return self.for_(iterable, body, NO_SITE)

    def unpack(self, item: Any, count: int, body: Callable[..., Outcome]) -> Outcome:
        parts = tuple(item)
        if len(parts) != count:
            problem = "too many" if len(parts) > count else "not enough"
            raise ValueError(f"{problem} values to unpack (expected {count}, got {len(parts)})")
        return body(*parts)

    def listed(self, produce: Producer) -> object:
        items: list[object] = []

        def add(item: object) -> None:
            items.append(item)

        produce(add)
        return items

    def consume(self, function: Any, produce: Producer, *rest: object) -> object:
        """`function(generator, *rest)`."""
        real = self._trace.capture.unwrap(function)
        if real is builtins.sum and len(rest) <= 1:
            return _sum(self, produce, rest[0] if rest else 0)
        if real in (builtins.any, builtins.all) and not rest:
            return _search(self, produce, real is builtins.any)
        if real in (builtins.max, builtins.min) and not rest:
            return _extreme(self, produce, self._trace.capture.view(real))
        return function(iter(self.listed(produce)), *rest)  # type: ignore[call-overload]

    def indexed(self, value: object) -> object:
        arrays = self._regions.arrays
        is_recording = self._regions.is_recording and self._regions.can_compile
        if arrays is not None and is_recording and issubclass(type(value), list | tuple):
            return Table(arrays, value)  # type: ignore[arg-type]
        return value

    # Calls and text.

    def callee(self, function: object, is_discarded: bool = False) -> Any:
        return self._trace.substitutes.callee(function, is_discarded)

    def text(self, how: str, *parts: object) -> object:
        return self._trace.steps.text(_TEXTS[how], parts)

    # Errors.

    def error(self, function: Any, /, *args: object, **kwargs: object) -> object:
        return raising.error(self._regions, function, args, kwargs)

    def raised(self, error: object) -> object:
        return raising.raised(self._regions, error)

    def catching(self, classes: Thunk) -> object:
        return blocks.Try(self._trace, classes)

    def caught(self) -> None:
        self._trace.handlers.note_caught(self._trace.failure)

    def entering(self, manager: object) -> object:
        return blocks.With(self._trace, manager)


def _join(*parts: str) -> str:
    return "".join(parts)


def _field(value: object, conversion: int, specification: str) -> str:
    return format(_CONVERSIONS[chr(conversion)](value) if conversion >= 0 else value, specification)


_CONVERSIONS: dict[str, Callable[[object], str]] = {"s": str, "r": repr, "a": ascii}
_TEXTS: dict[str, Callable[..., object]] = {
    "join": _join,
    "field": _field,
    "mod": operator.mod,
}


def _sum(constructs: Constructs, produce: Producer, total: Any) -> object:
    error: Any = 0.0

    def add(item: Any) -> None:
        nonlocal total, error
        numbers = [number_of(x) for x in (total, item)] if _SUMS_WITH_CARE else [None]
        following = total + item
        if all(x is not None and x.kinds == (FLOAT,) for x in numbers):
            error += constructs.choose(
                abs(total) >= abs(item),
                lambda: (total - following) + item,
                lambda: (item - following) + total,
            )
        total = following

    produce(add)
    if type(error) is float and not error:
        return total
    return constructs.choose(abs(error) < float("inf"), lambda: total + error, lambda: total)


def _search(constructs: Constructs, produce: Producer, wanted: bool) -> object:
    """`any` and `all` stop at the first element that settles them."""
    found = False

    def stop() -> Outcome:
        nonlocal found
        found = True
        return constructs.BREAK

    def add(item: object) -> Outcome:
        return constructs.if_(item if wanted else constructs.not_(item), stop)

    produce(add)
    return found if wanted else constructs.not_(found)


def _extreme(constructs: Constructs, produce: Producer, choose: Callable[..., object]) -> object:
    best = _NOTHING

    def add(item: object) -> None:
        nonlocal best
        best = item if best is _NOTHING else choose(best, item)

    produce(add)
    return choose(()) if best is _NOTHING else best
