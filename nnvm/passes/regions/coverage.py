"""Proves that a block reads only those items of a buffer that it has itself written."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.accesses import spans_of
from nnvm.ir.regions.affine import Affine, Affines
from nnvm.ir.regions.statements import (
    Block,
    Buffer,
    Compound,
    For,
    If,
    Load,
    Statement,
    Store,
    View,
    walk,
)

_MOST_BOXES = 64
_LONGEST_LAG = 2
# The lowest and the highest index in each dimension.
_Box = tuple[tuple[Affine, Affine], ...]


class _Level(NamedTuple):
    """A loop with constant bounds, and what each of its rounds is sure to write."""

    rounds: range
    writes: Sequence[_Box]


_Levels = dict[Entry, _Level]  # by counter, from the outermost


def is_written_before_read(buffer: Buffer, block: Block) -> bool:
    return _Coverage(buffer, block).holds(block, {}, [])


class _Coverage:
    def __init__(self, buffer: Buffer, block: Block) -> None:
        self._buffer, self._affines = buffer, Affines()
        self._counters = {x.counter for x in walk(block) if isinstance(x, For)}

    def holds(self, block: Block, levels: _Levels, written: list[_Box]) -> bool:
        for statement in block:
            if isinstance(statement, Load) and statement.view.buffer is self._buffer:
                box = tuple(spans_of(statement.view, self._affines))
                if not self._is_covered(box, levels, written):
                    return False
            elif isinstance(statement, Compound):
                inside = levels
                if isinstance(statement, For) and (rounds := self._rounds(statement)):
                    level = _Level(rounds, self._regular_writes(statement))
                    inside = {**levels, statement.counter: level}
                if not all(self.holds(x, inside, written) for x in statement.blocks):
                    return False
            if len(written) < _MOST_BOXES:
                written = [*written, *self._writes_of(statement)]
        return True

    def _rounds(self, loop: For) -> range | None:
        start, stop = self._affines[loop.start], self._affines[loop.stop]
        return None if start.terms or stop.terms else range(start.constant, stop.constant)

    # Writes.

    def _writes_in(self, block: Block) -> list[_Box]:
        return [box for statement in block for box in self._writes_of(statement)]

    def _writes_of(self, statement: Statement) -> Iterator[_Box]:
        """Those that are sure to happen."""
        if isinstance(statement, Store):
            if statement.view.buffer is self._buffer and _is_dense(statement.view):
                yield tuple(spans_of(statement.view, self._affines))
        elif isinstance(statement, If):
            others = set(self._writes_in(statement.if_false))
            yield from filter(others.__contains__, self._writes_in(statement.if_true))
        elif isinstance(statement, For) and (rounds := self._rounds(statement)):
            for box in self._regular_writes(statement):
                if sum(abs(low.terms.get(statement.counter, 0)) for low, _ in box) <= 1:
                    yield _over(box, statement.counter, rounds)

    def _regular_writes(self, loop: For) -> list[_Box]:
        """Those of a round that counters alone decide."""
        boxes = self._writes_in(loop.body)
        return [x for x in boxes if all(low.terms.keys() <= self._counters for low, _ in x)]

    # Reads.

    def _is_covered(self, box: _Box, levels: _Levels, written: list[_Box]) -> bool:
        for counter, (rounds, writes) in reversed(levels.items()):
            if any(_contains(other, box) for other in written):
                return True
            box = _over(box, counter, rounds[: _lag(box, counter, writes)])
        is_written = np.zeros(self._buffer.shape, bool)
        for other in written:
            if not any(low.terms for low, _ in other):
                is_written[_slices(other)] = True
        return bool(is_written[_slices(box)].all())


def _is_dense(view: View) -> bool:
    """Whether it has every item of its box."""
    moving = [(axis, step) for axis, step in view.moves if axis >= 0]
    is_diagonal = len({axis for axis, _ in moving}) < len(moving)
    return 0 not in view.shape and not is_diagonal and all(abs(step) <= 1 for _, step in moving)


def _over(box: _Box, counter: Entry, rounds: range) -> _Box:
    """The least box that holds this one in all the rounds."""
    spans = []
    for low, high in box:
        first, last = Affine(rounds[0]), Affine(rounds[-1])
        if low.terms.get(counter, 0) < 0:
            first, last = last, first
        spans.append((low.substituted(counter, first), high.substituted(counter, last)))
    return tuple(spans)


def _contains(outer: _Box, inner: _Box) -> bool:
    return all(
        low.terms == start.terms
        and low.constant <= start.constant
        and end.constant <= high.constant
        for (low, high), (start, end) in zip(outer, inner, strict=True)
    )


def _lag(box: _Box, counter: Entry, writes: Sequence[_Box]) -> int | None:
    """How many rounds earlier the loop has written it, as a recurrence does."""
    for lag in range(1, _LONGEST_LAG + 1):
        later = Affine(lag, {counter: 1})
        read = tuple((x.substituted(counter, later), y.substituted(counter, later)) for x, y in box)
        if any(_contains(other, read) for other in writes):
            return lag
    return None


def _slices(box: _Box) -> tuple[slice, ...]:
    """An index that is not known may be any."""
    return tuple(
        slice(None) if low.terms else slice(max(low.constant, 0), max(high.constant + 1, 0))
        for low, high in box
    )
