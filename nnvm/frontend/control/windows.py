"""Indices and slices in a region. Each is checked, unless it is known to lie inside its array."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from nnvm._core.graph.node import Entry
from nnvm.errors import IndexingError, InvalidValueError
from nnvm.frontend.control.facts import HIGHEST
from nnvm.frontend.control.integers import is_below
from nnvm.frontend.control.kinds import Number, number_of
from nnvm.frontend.control.numbers import Numbers
from nnvm.frontend.control.recorder import Recorder
from nnvm.ir.regions.affine import Affine
from nnvm.ir.regions.statements import Index, View
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import where
from nnvm.ops.gather import INDEX
from nnvm.ops.region import ZERO, entry_of, integer, item_at

Size: TypeAlias = int | Entry


class Window(NamedTuple):
    """A view whose sizes the program may compute. The shape of `view` has their limits.

    One that `is_safe` lies inside its buffer wherever its starts can be computed.
    """

    view: View
    sizes: tuple[Size, ...]
    is_safe: bool = True

    @classmethod
    def of(cls, view: View) -> "Window":
        is_fixed = not any(start.node.inputs or start.node.name for start in view.starts)
        return cls(view, view.shape, is_fixed)

    @property
    def is_static(self) -> bool:
        return all(type(size) is int for size in self.sizes)

    def item(self, indices: Sequence[Entry]) -> View:
        return item_at(self.view, indices)

    def transposed(self, order: Sequence[int]) -> "Window":
        view = self.view
        moves = tuple(
            (order.index(axis), step) if axis >= 0 else (-1, 0) for axis, step in view.moves
        )
        shape = tuple(view.shape[axis] for axis in order)
        sizes = tuple(self.sizes[axis] for axis in order)
        return Window(view._replace(moves=moves, shape=shape), sizes, self.is_safe)


def size_entry(size: Size) -> Entry:
    return integer(size) if isinstance(size, int) else size


def index_number(item: object) -> Number | None:
    number = number_of(item)
    is_index = number is not None and all(kind.dtype.kind in "iu" for kind in number.kinds)
    return number if is_index else None


class Indexer:
    def __init__(self, recorder: Recorder, numbers: Numbers) -> None:
        self._recorder, self._facts, self._numbers = recorder, recorder.facts, numbers

    def affine(self, size: Size) -> Affine:
        return Affine(size) if isinstance(size, int) else self._facts.affine(size)

    def entry(self, number: Number) -> Entry:
        numbers = self._numbers
        return numbers.integers.exact(numbers.to_int(number)).to(INDEX)

    def select(self, window: Window, key: Sequence[object]) -> Window:
        """By integers, slices, None and an ellipsis."""
        view, is_safe = window.view, window.is_safe
        sizes: list[Size] = []
        limits: list[int] = []
        firsts: list[Entry] = []
        moves: list[tuple[int, int]] = []
        for item in _spelt_out(key, len(window.sizes)):
            axis = len(firsts)
            if item is None:
                sizes.append(1)
                limits.append(1)
            elif isinstance(item, slice):
                first, step, size = self._slice(item, window.sizes[axis])
                firsts.append(first)
                moves.append((-1, 0) if size == 1 else (len(sizes), step))
                sizes.append(size)
                limits.append(min(self.limit(size), view.shape[axis]))
                self._recorder.scopes[-1].known["limit", size] = limits[-1]
                is_safe &= first is ZERO
            else:
                number = index_number(item)
                assert number is not None
                first, is_inside = self.position(self.entry(number), window.sizes[axis], axis)
                firsts.append(first)
                moves.append((-1, 0))
                is_safe &= is_inside
        new_moves = tuple(
            (moves[axis][0], moves[axis][1] * step) if axis >= 0 else (-1, 0)
            for axis, step in view.moves
        )
        seen = View(view.buffer, window.item(firsts).starts, new_moves, tuple(limits))
        return Window(seen, tuple(sizes), is_safe)

    def limit(self, size: Size) -> int:
        if isinstance(size, int):
            return size
        of_slice = self._recorder.recall(("limit", size))
        return of_slice if isinstance(of_slice, int) else max(self._facts.bounds(size)[1], 0)

    def position(self, index: Entry, size: Size, axis: int) -> tuple[Entry, bool]:
        """Counted from the front, and whether it is inside wherever it can be computed."""
        value, extent = self._facts.index(index), self.affine(size)
        if (
            not value.terms
            and not extent.terms
            and -extent.constant <= value.constant < extent.constant
        ):
            return integer(value.constant % extent.constant), True
        return self._recorder.once(
            (value, extent), lambda: self._checked(index, value, size, extent, axis)
        )

    def _checked(
        self, index: Entry, value: Affine, size: Size, extent: Affine, axis: int
    ) -> tuple[Entry, bool]:
        facts = self._facts
        asks, room = not facts.is_symbolic(value), extent - value - 1
        for anywhere in (True, False):
            if facts.proves(value, anywhere, asks) and facts.proves(room, anywhere, asks):
                return index, anywhere and isinstance(size, int)
        front, limit = index, size_entry(size)
        if facts.proves(-1 - value):
            front = ufuncs.add(index, limit)
        elif not facts.proves(value, asks=asks):
            front = where(ufuncs.less(index, ZERO), ufuncs.add(index, limit), index)
        if not (facts.proves(value + extent, asks=asks) and facts.proves(room, asks=asks)):
            fail = _out_of_bounds(size, axis)
            self._recorder.check(is_below(front, limit), fail, index, index=Index(front, limit))
            if self._recorder.excuse is None:
                facts.assume(room)
                facts.assume(value + extent)
        return front, False

    # Slices.

    def _slice(self, item: slice, size: Size) -> tuple[Entry, int, Size]:
        """The first index, the step and the count."""
        step = 1 if item.step is None else operator.index(item.step)
        if step == 0:
            raise InvalidValueError("slice step cannot be zero")
        bounds = self._bounds(item)
        extent = self.affine(size)
        low, high = (Affine(0), extent) if step > 0 else (Affine(-1), extent - 1)
        defaults = (low, high) if step > 0 else (high, low)
        start, stop = (
            default if bound is None else self._clipped(bound, extent, low, high)
            for bound, default in zip(bounds, defaults, strict=True)
        )
        span = (stop - start) * (1 if step > 0 else -1)
        if not span.terms:
            return entry_of(start), step, max(-(-span.constant // abs(step)), 0)
        count = entry_of(span)
        if not self._facts.proves(span, asks=True):
            count = ufuncs.maximum(count, ZERO)
        if abs(step) > 1:
            count = ufuncs.floor_divide(count + integer(abs(step) - 1), integer(abs(step)))
        return entry_of(start), step, count

    def _bounds(self, item: slice) -> list[Affine | None]:
        """Symbols that alone decide a bound or the length are pinned, for a static shape."""
        facts = self._facts
        entries: list[Entry | None] = []
        for bound in (item.start, item.stop):
            number = index_number(bound)
            if bound is not None and (number is None or not isinstance(number.value, Entry)):
                number = number_of(max(min(operator.index(bound), HIGHEST // 2), -HIGHEST // 2))
            entries.append(None if number is None else self.entry(number))
        values = [None if entry is None else facts.index(entry) for entry in entries]
        if values[0] and values[1]:
            values.append(values[1] - values[0])
        settings = [x for x in values if x and x.terms and facts.is_symbolic(x)]
        if settings:
            facts.pin(ZERO, settings)
        return [None if entry is None else facts.affine(entry) for entry in entries]

    def _clipped(self, bound: Affine, extent: Affine, low: Affine, high: Affine) -> Affine:
        facts = self._facts
        if facts.proves(bound, asks=True):
            return self._limited(bound, high, ufuncs.minimum)
        from_end = self._limited(bound + extent, low, ufuncs.maximum)
        if facts.proves(-1 - bound):
            return from_end
        from_start = self._limited(bound, high, ufuncs.minimum)
        is_negative = ufuncs.less(entry_of(bound), ZERO)
        clipped = where(is_negative, entry_of(from_end), entry_of(from_start))
        itself = Affine(0, {clipped: 1})
        facts.define(clipped, low.constant, facts.interval(high)[1], high - itself)
        return itself

    def _limited(self, value: Affine, limit: Affine, op: Callable[..., Entry]) -> Affine:
        gap = limit - value if op is ufuncs.minimum else value - limit
        if self._facts.proves(gap, asks=True):
            return value
        if self._facts.proves(gap * -1):
            return limit
        return self._facts.affine(op(entry_of(value), entry_of(limit)))

    def are_apart(self, a: Window, b: Window) -> bool:
        """For two of one buffer."""
        for first, second in zip(self._spans(a), self._spans(b), strict=True):
            if any(
                self._facts.proves(x[0] - y[1] - 1) for x, y in ((first, second), (second, first))
            ):
                return True
        return False

    def _spans(self, window: Window) -> list[tuple[Affine, Affine]]:
        spans = []
        for start, (axis, step) in zip(window.view.starts, window.view.moves, strict=True):
            first = self._facts.affine(start)
            last = first if axis < 0 else first + (self.affine(window.sizes[axis]) - 1) * step
            spans.append((first, last) if step >= 0 else (last, first))
        return spans

    def are_same(self, a: Window, b: Window) -> bool:
        return (
            (a.view.buffer, a.view.moves) == (b.view.buffer, b.view.moves)
            and len(a.sizes) == len(b.sizes)
            and self._spans(a) == self._spans(b)
        )


def _spelt_out(key: Sequence[object], rank: int) -> list[object]:
    items, ellipses = list(key), [n for n, item in enumerate(key) if item is ...]
    used = sum(item is not None for item in items) - len(ellipses)
    if len(ellipses) > 1:
        raise IndexingError("an index can only have a single ellipsis")
    if used > rank:
        raise IndexingError(f"too many indices: the array has {rank} axes, and {used} were indexed")
    position = ellipses[0] if ellipses else len(items)
    items[position : position + 1] = [slice(None)] * (rank - used)
    return items


def _out_of_bounds(size: Size, axis: int) -> Callable[[int], Exception]:
    extent = f" with size {size}" if isinstance(size, int) else ""
    return lambda index: IndexingError(f"index {index} is out of bounds for axis {axis}{extent}")
