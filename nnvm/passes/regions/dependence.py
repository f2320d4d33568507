"""Finds the accesses by which one round of a loop may depend on another."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.accesses import spans_of
from nnvm.ir.regions.affine import Affine, Affines
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import Buffer, For, Statement, View
from nnvm.passes.regions.loop_body import LoopBody

_MOST_PAIRS = 20_000
# The lowest and highest index in one dimension, in terms of the counter and of what stays the same.
_Span = tuple[Affine, Affine] | None


class Conflict(NamedTuple):
    """Two rounds may meet in memory, which the first of these statements writes to."""

    writer: Statement
    other: Statement


class Dependence:
    """`around` are the counted loops that hold this one, from the outermost."""

    def __init__(
        self, body: LoopBody, around: Sequence[For], aliases: Aliases, affines: Affines
    ) -> None:
        assert isinstance(body.loop, For)
        self._body, self._loop, self._around = body, body.loop, around
        self._aliases, self._affines = aliases, affines
        self._inner = [x for x in body.statements if isinstance(x, For)]
        self._spans: dict[View, list[_Span]] = {}

    def conflicts(self) -> Iterator[Conflict]:
        accesses, budget = self._body.accesses, _MOST_PAIRS
        for buffer in self._body.written:
            if buffer.is_log or self._is_private(buffer):
                continue
            writes = [(statement, x.view) for statement, x in accesses[buffer] if x.is_write]
            for other, uses in accesses.items():
                if other is not buffer and not self._may_be_same(buffer, other):
                    continue
                budget -= len(writes) * len(uses)
                is_testable = other is buffer and buffer not in self._body.defined and budget > 0
                for statement, (view, _) in uses:
                    for writer, written in writes:
                        if not (is_testable and self._are_apart(written, view)):
                            yield Conflict(writer, statement)

    def _is_private(self, buffer: Buffer) -> bool:
        """Whether each round has its own. No pointer may go from one round to the next."""
        roots = self._aliases.roots(buffer)
        return roots <= self._body.defined and not any(map(self._aliases.is_shared, roots))

    def _may_be_same(self, a: Buffer, b: Buffer) -> bool:
        if a in self._body.defined or b in self._body.defined:
            return self._aliases.may_meet(a, b)
        return self._aliases.may_overlap(a, b)

    def _are_apart(self, a: View, b: View) -> bool:
        """In any two rounds."""
        for first, second in zip(self._spans_in_round(a), self._spans_in_round(b), strict=True):
            if (
                first
                and second
                and (self._move_apart(first, second) or self._lie_apart(first, second))
            ):
                return True
        return False

    def _move_apart(self, first: tuple[Affine, Affine], second: tuple[Affine, Affine]) -> bool:
        steps = {x.terms.get(self._loop.counter, 0) for x in (*first, *second)}
        step = abs(steps.pop())
        if steps or not step:
            return False
        gaps = first[1] - second[0], second[1] - first[0]
        return all(self._proves(step - 1 - gap) for gap in gaps)

    def _lie_apart(self, first: tuple[Affine, Affine], second: tuple[Affine, Affine]) -> bool:
        for below, above in ((first, second), (second, first)):
            gap = self._bound(above[0], [self._loop], False) - self._bound(
                below[1], [self._loop], True
            )
            if self._proves(gap - 1):
                return True
        return False

    def _proves(self, value: Affine) -> bool:
        """That it is not negative."""
        lowest = self._bound(value, self._around, False) if value.terms else value
        return not lowest.terms and lowest.constant >= 0

    def _bound(self, value: Affine, loops: Sequence[For], is_upper: bool) -> Affine:
        for loop in reversed(loops):
            if factor := value.terms.get(loop.counter):
                is_last = (factor > 0) == is_upper
                end = self._affines[loop.stop] - 1 if is_last else self._affines[loop.start]
                value = value.substituted(loop.counter, end)
        return value

    def _spans_in_round(self, view: View) -> list[_Span]:
        if view not in self._spans:
            spans = [
                (self._bound(low, self._inner, False), self._bound(high, self._inner, True))
                for low, high in spans_of(view, self._affines)
            ]
            self._spans[view] = [
                x if self._is_regular([*x[0].terms, *x[1].terms]) else None for x in spans
            ]
        return self._spans[view]

    def _is_regular(self, atoms: list[Entry]) -> bool:
        return self._body.are_invariant(x for x in atoms if x is not self._loop.counter)
