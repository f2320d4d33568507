"""What a `for` runs over, as a range of a counter and the item for each of its values."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.kinds import number_of, stand_in
from nnvm.frontend.control.lists import GrowingList, Table
from nnvm.frontend.control.varying import VaryingArray
from nnvm.frontend.control.windows import index_number
from nnvm.frontend.scalar import ScalarTracer
from nnvm.frontend.tracer import Tracer

Integer = Any  # an int, or a stand-in for one

# A shorter list is unrolled, whatever it holds.
_SHORTEST_TABLE = 17


@dataclass(frozen=True, eq=False)
class Described:
    """A call that would make an iterator. It waits until the loop is known to run in Python.

    `function` is what the call comes to, and `real` is what the user's code named.
    """

    function: Callable[..., Iterable[object]]
    real: Callable[..., Iterable[object]]
    arguments: tuple[object, ...]
    keywords: dict[str, object]

    def make(self) -> Iterable[object]:
        return self.real(*map(in_python, self.arguments), **self.keywords)


class Watcher(Protocol):
    length: object

    def watch(self, rounds: "Rounds") -> "Rounds": ...


class Watched(NamedTuple):
    """What a progress bar runs over."""

    items: object
    watcher: Watcher


def watchers_of(iterable: object) -> list[Any]:
    if type(iterable) is Watched:
        return [*watchers_of(iterable.items), iterable.watcher]
    parts = iterable.arguments if type(iterable) is Described else ()
    return [watcher for part in parts for watcher in watchers_of(part)]


class Rounds(NamedTuple):
    start: Integer
    stop: Integer
    item: Callable[[Integer], object]

    @property
    def count(self) -> Integer:
        return self.stop if type(self.start) is int and self.start == 0 else self.stop - self.start

    def nth(self, number: Integer) -> object:
        return self.item(
            number if type(self.start) is int and self.start == 0 else self.start + number
        )


def in_python(iterable: object) -> Any:
    if type(iterable) is Watched:
        items = in_python(iterable.items)
        iterable.watcher.length = operator.length_hint(items)
        return items
    return iterable.make() if type(iterable) is Described else iterable


def nth_in_python(iterable: Any, number: int) -> object:
    """Of a loop that has so many rounds. The plan stays free of the end of a `range`."""
    if type(iterable) is Described and iterable.function is range and len(iterable.arguments) < 3:
        return operator.index(iterable.arguments[0] if iterable.arguments[1:] else 0) + number  # type: ignore[arg-type]
    return next(itertools.islice(in_python(iterable), number, None))


def meaning_of(function: object) -> Callable[..., Iterable[object]] | None:
    """The maker of iterators that a function or class amounts to, among those that are known."""
    if any(function is known for known in _KNOWN):
        return function  # type: ignore[return-value]
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    return _BY_NAME.get((package, getattr(function, "__name__", None)))


_KNOWN = (range, enumerate, zip, reversed, itertools.product, np.ndindex, np.ndenumerate)
_BY_NAME: dict[tuple[str, object], Callable[..., Iterable[object]]] = {("numba", "prange"): range}


def is_countable(iterable: object) -> bool:
    """Whether `rounds_of` may succeed."""
    kind = type(iterable)
    if type(iterable) is Watched:
        return is_countable(iterable.items)
    if type(iterable) is Described:
        if iterable.function in (range, np.ndindex):
            return True
        parts = iterable.arguments[:1] if iterable.function is enumerate else iterable.arguments
        return bool(parts) and all(map(is_countable, parts))
    if issubclass(kind, list | tuple):
        return len(iterable) >= _SHORTEST_TABLE and Table.suits(iterable)  # type: ignore[arg-type]
    is_array = issubclass(kind, Tracer | VaryingArray) and not issubclass(kind, ScalarTracer)
    return kind in (range, GrowingList) or (is_array and iterable.ndim > 0)  # type: ignore[attr-defined]


def factors_of(
    iterable: object,
) -> tuple[list[object], Callable[[tuple[object, ...]], object]] | None:
    """For what stands for nested loops: what each runs over, and what their items make."""
    if type(iterable) is Watched:
        nest = factors_of(iterable.items)
        return nest and ([Watched(nest[0][0], iterable.watcher), *nest[0][1:]], nest[1])
    if type(iterable) is not Described:
        return None
    function, arguments, keywords = iterable.function, iterable.arguments, iterable.keywords
    if function is itertools.product and keywords.keys() <= {"repeat"}:
        factors = list(arguments) * operator.index(keywords.get("repeat", 1))  # type: ignore[arg-type]
        is_repeatable = all(is_countable(x) or isinstance(x, list | tuple) for x in factors)
        return (factors, tuple) if factors and is_repeatable else None
    if keywords or function not in (np.ndindex, np.ndenumerate) or not arguments:
        return None
    first: Any = arguments[0]
    if function is np.ndindex:
        sizes = first if len(arguments) == 1 and type(first) is tuple else arguments
        return (_ranges(sizes), tuple) if sizes else None
    if type(first) is Tracer and first.ndim:
        return _ranges(first.shape), lambda index: (index, first[index])
    return None


def _ranges(sizes: Sequence[object]) -> list[object]:
    return [Described(range, range, (size,), {}) for size in sizes]


def rounds_of(arrays: Arrays, iterable: Any) -> Rounds:
    kind = type(iterable)
    if kind is Watched:
        watched: Rounds = iterable.watcher.watch(rounds_of(arrays, iterable.items))
        return watched
    if kind is range:
        return _range(arrays, iterable.start, iterable.stop, iterable.step)
    if issubclass(kind, list | tuple):
        return Rounds(0, len(iterable), Table(arrays, iterable).__getitem__)
    if kind is GrowingList:
        return Rounds(0, iterable.length, iterable.__getitem__)
    if kind is not Described:
        return Rounds(0, iterable.shape[0], iterable.__getitem__)
    function, arguments, keywords = iterable.function, iterable.arguments, iterable.keywords
    if function is range and not keywords:
        return _range(arrays, *arguments)
    if function is enumerate:
        return _enumerate(arrays, *arguments, **keywords)
    parts = [rounds_of(arrays, each) for each in arguments]
    if function is zip and keywords.keys() <= {"strict"}:
        return _zip(arrays, parts, bool(keywords.get("strict")))
    if function is reversed and len(parts) == 1 and _is_reversible(arguments[0]):
        last = parts[0].stop - 1
        return Rounds(0, parts[0].count, lambda counter: parts[0].item(last - counter))
    arrays.recorder.refuse(f"it runs over `{function.__name__}` with these arguments")


def _is_reversible(iterable: object) -> bool:
    return type(iterable) is not Described or iterable.function is range


def _as_int(arrays: Arrays, value: object) -> Integer:
    number = index_number(value)
    if number is None or not arrays.recorder.trace.is_traced(value):
        return operator.index(value)  # type: ignore[arg-type]
    numbers = arrays.numbers
    return stand_in(arrays.recorder.trace, numbers.integers.exact(numbers.to_int(number)))


def _extreme(arrays: Arrays, is_max: bool, *values: Integer) -> Integer:
    if all(type(value) is int for value in values):
        return max(values) if is_max else min(values)
    numbers = list(filter(None, map(number_of, values)))
    return stand_in(arrays.recorder.trace, arrays.numbers.extreme(is_max, numbers))


def _range(arrays: Arrays, *arguments: object) -> Rounds:
    bounds = [_as_int(arrays, each) for each in arguments]
    range(*[each if type(each) is int else 1 for each in bounds])  # which checks them
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if type(step) is not int:
        return _range_by_traced_step(arrays, start, stop, step)
    if step == 1:
        return Rounds(start, stop, lambda counter: counter)
    span = (stop - start) if step > 0 else (start - stop)
    count = span if abs(step) == 1 else (span + (abs(step) - 1)) // abs(step)
    return Rounds(0, count, lambda counter: start + counter * step)


def _range_by_traced_step(arrays: Arrays, start: Integer, stop: Integer, step: Integer) -> Rounds:
    recorder, indexer = arrays.recorder, arrays.indexer
    first, last, stride = (
        indexer.entry(x) for x in filter(None, map(number_of, (start, stop, step)))
    )
    facts, value = recorder.facts, recorder.facts.affine(stride)
    if facts.is_symbolic(value):  # as a block size is
        return _range(arrays, start, stop, facts.pin(stride, [value]).constant)
    message = "range() arg 3 must not be zero"
    recorder.check(arrays.numbers.truth(number_of(step)), lambda _: ValueError(message))  # type: ignore[arg-type]
    low, high = facts.bounds(first), facts.bounds(last)

    def item(counter: Integer) -> object:
        entry = first + indexer.entry(number_of(counter)) * stride  # type: ignore[arg-type]
        facts.define(entry, min(low[0], high[0]), max(low[1], high[1]))
        if facts.proves(value):
            facts.assume(facts.affine(entry) - facts.affine(first))
            facts.assume(facts.affine(last) - facts.affine(entry) - 1)
        return stand_in(recorder.trace, number_of(0)._replace(value=entry))  # type: ignore[union-attr]

    return Rounds(0, -((start - stop) // step), item)


def _enumerate(arrays: Arrays, iterable: object, start: object = 0) -> Rounds:
    inner, first = rounds_of(arrays, iterable), _as_int(arrays, start)
    return Rounds(0, inner.count, lambda counter: (first + counter, inner.nth(counter)))


def _zip(arrays: Arrays, parts: list[Rounds], is_strict: bool) -> Rounds:
    counts = [part.count for part in parts]
    if is_strict:
        lengths = [_extreme(arrays, True, count, 0) for count in counts]
        are_equal = functools.reduce(operator.and_, [n == lengths[0] for n in lengths])
        if not are_equal:
            arrays.recorder.refuse("the arguments of a strict `zip` differ in length")
    return Rounds(0, _extreme(arrays, False, *counts), lambda n: tuple(x.nth(n) for x in parts))
