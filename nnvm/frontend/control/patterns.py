"""What a variable may hold after a branch, or at the top of each round of a loop.

A pattern is made from one value, and widened until it covers the others. It then turns each value
into the flows of a join, and the join's results into a new value.
"""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nnvm._core.calls.trees import join, split
from nnvm._core.graph.node import Entry
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.facts import ANY, Interval
from nnvm.frontend.control.kinds import INT, Kinds, Number, number_of, stand_in, storage_for, united
from nnvm.frontend.control.signals import NotCompilable
from nnvm.frontend.control.state import UNBOUND
from nnvm.frontend.memory import ONLY_A_COPY
from nnvm.frontend.tracer import Tracer
from nnvm.ir.dtypes import DType
from nnvm.ir.regions.statements import Allocate, Block, Buffer, Flow, Load, Shape, Target, View
from nnvm.ir.sources import scalar_value
from nnvm.ops.gather import INDEX
from nnvm.ops.region import FALSE, FLAG, TRUE, new_value, whole

# An int that moves by small steps stays below this, as it would take years to get there.
_COUNTING, _SMALL_STEP = 2**59 - 12345, 64


class Unsure(NamedTuple):
    """In a variable that only some paths have assigned. Rewritten code checks it at each read."""

    value: object
    is_bound: Entry


@dataclass(frozen=True, eq=False)
class Fixed:
    """One object, on all paths."""

    source: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and is_same(self.source, other.source)


@dataclass(frozen=True)
class Numeric:
    kinds: Kinds
    dtype: DType
    interval: Interval | None
    number: Number = field(compare=False)
    source: object = field(compare=False, default=UNBOUND)


@dataclass(frozen=True)
class Pointer:
    dtype: DType
    shape: Shape
    strides: Shape
    is_writable: bool
    view: View | None = field(compare=False, default=None)
    source: object = field(compare=False, default=UNBOUND)


@dataclass(frozen=True)
class Tree:
    recipe: object
    children: tuple["Pattern", ...]
    source: object = field(compare=False, default=UNBOUND)


@dataclass(frozen=True)
class Optional:
    """Unbound on some paths. Unless it `is_checked`, nothing reads it on those."""

    inner: "Pattern"
    is_checked: bool
    is_bound: Entry = field(compare=False, default=TRUE)
    source: object = field(compare=False, default=UNBOUND)


Pattern = Fixed | Numeric | Pointer | Tree | Optional
ABSENT = Fixed(UNBOUND)


def is_same(a: object, b: object) -> bool:
    is_simple = type(a) is type(b) and type(a) in (int, float, bool, str, complex)
    return a is b or (is_simple and repr(a) == repr(b))


def _spelling(pattern: Pattern) -> str:
    if isinstance(pattern, Pointer):
        return f"a {pattern.dtype} array of shape {pattern.shape}"
    if isinstance(pattern, Fixed | Tree):
        return "None" if pattern.source is None else f"a {type(pattern.source).__name__}"
    return "a number"


class Patterns:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays, self._recorder = arrays, arrays.recorder

    def of(self, value: object, is_shared: Callable[[object], bool] | None = None) -> Pattern:
        """In the block that has the value. A container that `is_shared` has to stay itself."""
        if type(value) is Unsure:
            return Optional(self.of(value.value, is_shared), True, value.is_bound, value)
        if (number := number_of(value)) is not None:
            number = self._arrays.numbers.integers.exact(number)
            if number.kinds == (INT,) and not number.fits(INDEX):
                return Fixed(value)
            return Numeric(number.kinds, number.dtype, self._interval(number), number, value)
        if issubclass(type(value), Tracer):
            view = self._arrays.window_of(value).view  # type: ignore[arg-type]
            is_writable = value._writable and not value._own_memory().write_refusal  # type: ignore[attr-defined]
            return Pointer(view.buffer.dtype, view.shape, view.strides(), is_writable, view, value)
        parts = split(value)
        if parts is None or (not isinstance(value, tuple) and is_shared and is_shared(value)):
            return Fixed(value)
        return Tree(parts[0], tuple(self.of(child, is_shared) for child in parts[1]), value)

    def _interval(self, number: Number) -> Interval | None:
        if number.dtype != INDEX:
            return None
        facts, entry = self._recorder.facts, number.entry
        low, high = facts.bounds(entry)
        return 0 if low < 0 and facts.proves(facts.affine(entry)) else low, high

    # Widening.

    def widened(self, a: Pattern, b: Pattern, is_checked: bool = False) -> Pattern:
        if a.source is not UNBOUND and is_same(a.source, b.source):
            return Fixed(a.source)
        if ABSENT in (a, b) or isinstance(a, Optional) or isinstance(b, Optional):
            inner = [x.inner if isinstance(x, Optional) else x for x in (a, b) if x != ABSENT]
            if not inner:
                return ABSENT
            # What only one path has may end with that path's block.
            first = inner[0] if inner[1:] else _anonymous(inner[0])
            return Optional(self.widened(first, inner[-1]), is_checked)
        if isinstance(a, Fixed) != isinstance(b, Fixed):
            a, b = (self._opened(x) for x in (a, b))
        if isinstance(a, Numeric) and isinstance(b, Numeric):
            return _wider_number(a, b)
        if isinstance(a, Pointer) and isinstance(b, Pointer):
            if (a.dtype, a.shape) == (b.dtype, b.shape):
                strides = a.strides
                if strides != b.strides:
                    strides = whole(Buffer(a.dtype, a.shape)).strides()
                return Pointer(a.dtype, a.shape, strides, a.is_writable and b.is_writable)
        elif isinstance(a, Tree) and isinstance(b, Tree) and _have_one_form(a, b):
            return Tree(a.recipe, tuple(map(self.widened, a.children, b.children)))
        raise NotCompilable(f"a value is {_spelling(a)} or {_spelling(b)}, by the path", True)

    def _opened(self, pattern: Pattern) -> Pattern:
        """What was the same on all paths so far, as a value that differs."""
        if isinstance(pattern, Fixed):
            return self.of(pattern.source, lambda _: True)
        return pattern

    def for_any_round(self, pattern: Pattern) -> Pattern:
        """With the widest intervals that are of use, so that they settle in a pass or two."""
        if isinstance(pattern, Numeric):
            number = Number(new_value(pattern.dtype), pattern.kinds)
            return Numeric(pattern.kinds, pattern.dtype, _rounded_out(pattern.interval), number)
        return _mapped(pattern, self.for_any_round)

    # Flows.

    def flows(self, pattern: Pattern, value: Pattern, block: Block) -> list[Flow]:
        """`value` is what one path has, and `block` is where that path ends."""
        if isinstance(pattern, Fixed):
            return []
        if isinstance(pattern, Optional):
            is_bound = (
                value.is_bound
                if isinstance(value, Optional)
                else FALSE
                if value == ABSENT
                else TRUE
            )
            inner = self.flows(
                pattern.inner, value.inner if isinstance(value, Optional) else value, block
            )
            return [is_bound, *inner] if pattern.is_checked else inner
        if value == ABSENT:
            return [None] * len(self.targets(pattern))
        value = self._opened(value)
        if isinstance(pattern, Numeric) and isinstance(value, Numeric):
            tags = [value.number.tag_entry] * (len(pattern.kinds) > 1)
            return [value.number.to(pattern.dtype), *tags]
        if isinstance(pattern, Tree) and isinstance(value, Tree):
            pairs = zip(pattern.children, value.children, strict=True)
            return [flow for pair in pairs for flow in self.flows(*pair, block)]
        assert isinstance(pattern, Pointer) and isinstance(value, Pointer) and value.view
        if value.strides == pattern.strides:
            return [value.view]
        contents, copy = new_value(value.dtype, value.shape), Buffer(value.dtype, value.shape)
        block += [Load(contents, value.view), Allocate(copy, contents)]
        self._recorder.copies += [value.view.buffer, copy]
        return [whole(copy)]

    def targets(self, pattern: Pattern) -> list[Target]:
        if isinstance(pattern, Numeric):
            return [new_value(x) for x in (pattern.dtype, INDEX)[: min(len(pattern.kinds), 2)]]
        if isinstance(pattern, Pointer):
            pointer = Buffer(pattern.dtype, pattern.shape, pattern.strides)
            self._arrays.pointers.add(pointer)
            return [pointer]
        if isinstance(pattern, Optional):
            return [*[new_value(FLAG)] * pattern.is_checked, *self.targets(pattern.inner)]
        children = pattern.children if isinstance(pattern, Tree) else ()
        return [target for child in children for target in self.targets(child)]

    def value(
        self, pattern: Pattern, parts: Iterator[Entry | Tracer], known: Pattern | None = None
    ) -> object:
        """`parts` stand for the targets. `known` tells more, if only one path is possible."""
        if isinstance(pattern, Fixed):
            return pattern.source
        if isinstance(pattern, Tree):
            return join(pattern.recipe, *(self.value(child, parts) for child in pattern.children))  # type: ignore[arg-type]
        if isinstance(pattern, Optional):
            flag = next(parts) if pattern.is_checked else None
            value = self.value(pattern.inner, parts, known)
            is_sure = known is not None and known != ABSENT and not isinstance(known, Optional)
            return Unsure(value, flag) if isinstance(flag, Entry) and not is_sure else value
        first = next(parts)
        if isinstance(pattern, Pointer):
            assert not isinstance(first, Entry)
            first._own_memory().write_refusal = None if pattern.is_writable else ONLY_A_COPY
            return first
        tag = next(parts) if len(pattern.kinds) > 1 else None
        assert isinstance(first, Entry) and (tag is None or isinstance(tag, Entry))
        if pattern.kinds == (INT,) and (count := scalar_value(first)) is not None:
            return count
        if pattern.interval is not None:
            self._recorder.facts.define(first, *pattern.interval)
        number = Number(first, pattern.kinds, tag)
        if isinstance(known, Numeric) and len(known.kinds) == 1:
            number = number.as_kind(known.kinds[0])
        return stand_in(self._recorder.trace, number)


def _mapped(pattern: Pattern, change: Callable[[Pattern], Pattern]) -> Pattern:
    """Without the value that it was made from."""
    if isinstance(pattern, Tree):
        return Tree(pattern.recipe, tuple(map(change, pattern.children)))
    if isinstance(pattern, Optional):
        return Optional(change(pattern.inner), pattern.is_checked)
    return pattern if isinstance(pattern, Fixed) else dataclasses.replace(pattern, source=UNBOUND)


def _have_one_form(a: Tree, b: Tree) -> bool:
    return a.recipe == b.recipe and len(a.children) == len(b.children)


def _anonymous(pattern: Pattern) -> Pattern:
    return _mapped(pattern, _anonymous)


def _wider_number(a: Numeric, b: Numeric) -> Numeric:
    kinds, dtype = united(a.kinds, b.kinds), storage_for([a.number, b.number])
    interval = None
    if dtype == INDEX:
        lows, highs = zip(*(x.interval or _interval_of_dtype(x.dtype) for x in (a, b)), strict=True)
        interval = min(lows), max(highs)
    elif dtype.kind in "fc":
        for each in (a, b):
            if each.interval and max(-each.interval[0], each.interval[1]) > _COUNTING + _SMALL_STEP:
                raise NotCompilable(
                    "a variable is a float, or an int that a float may not hold", True
                )
    return Numeric(kinds, dtype, interval, Number(new_value(dtype), kinds))


def _interval_of_dtype(dtype: DType) -> Interval:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _rounded_out(interval: Interval | None) -> Interval | None:
    if interval is None:
        return None
    low, high = interval
    return (
        0 if low >= 0 else -_COUNTING if low >= -_COUNTING - _SMALL_STEP else ANY[0],
        _COUNTING if high <= _COUNTING + _SMALL_STEP else ANY[1],
    )


def clamped(pattern: Pattern) -> Pattern:
    """For after a loop: a count is as far from overflowing as it was inside."""
    if not isinstance(pattern, Numeric):
        return _mapped(pattern, clamped)
    if pattern.interval is None:
        return pattern
    (low, high), outer = pattern.interval, _rounded_out(pattern.interval)
    assert outer is not None
    return dataclasses.replace(pattern, interval=(max(low, outer[0]), min(high, outer[1])))
