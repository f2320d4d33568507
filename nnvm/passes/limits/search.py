"""Looks for the steps at which the derivatives around a point have a limit.

Long steps have errors of truncation, and short ones of rounding. So the search starts in the
middle, and goes each way for as long as that helps some item.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from nnvm.passes.limits.extrapolation import Extrapolator, Limit, Mask, Sizes
from nnvm.passes.limits.neighbourhood import (
    HERE,
    LONGEST,
    RATIO,
    Neighbourhood,
    Outline,
    Point,
    Vector,
)

# Zero has no scale, so the function may change over any distance from it.
_SHORTEST_FROM_ZERO, _LONGEST_FROM_ZERO = 1e-24, 1e4
_CONTINUOUS = 0.3  # of the change in the value at the third step. A square root has 0.25.
_MOST_DIRECTIONS = 4
_ROUGH = 0.01  # An estimate with a larger relative error says nothing yet.


class Search:
    """Steps count only if they leave at most `count` ties, and Python's decisions as they are.

    `refusal` is the number of a decision that has ruled out all steps. Unless the function
    `is_continuous`, the `best` limit is of the sides alone.
    """

    def __init__(self, around: Neighbourhood, lengths: Sequence[int], count: int) -> None:
        self._around, self._count = around, count
        here = around.outline(HERE)
        assert here is not None
        self._here, self._is_finite = here, np.isfinite(here.values)
        self.best = Limit.unknown(sum(lengths))
        self._extrapolator = Extrapolator(self._derivatives(HERE), lengths, around.precision)
        self._wanted = np.zeros(sum(lengths), bool)
        self._first_usable: tuple[float, list[int]] | None = None
        self._direction = 0
        self.refusal: int | None = None
        self.is_continuous = False

    @property
    def at_point(self) -> Vector:
        return self._extrapolator.at_point

    def run(self, wanted: Mask) -> None:
        around, self._wanted = self._around, wanted
        middle = around.middle_step
        shortest = 1e3 * around.precision
        longest = _LONGEST_FROM_ZERO if around.has_only_zeros else LONGEST
        self._walk(middle, RATIO, LONGEST)
        is_narrow = around.has_zeros and not self.is_continuous
        self._walk(middle / RATIO, 1 / RATIO, _SHORTEST_FROM_ZERO if is_narrow else shortest)
        self._walk(around.probes[0].step * RATIO, RATIO, longest)
        # A direction may happen to split a tie only a little, which leaves more noise.
        while (self._wanted & ~self.best.has_converged & ~self._is_rough()).any() and self._turn():
            self._walk(middle, RATIO, LONGEST)
        self._settle_noise()
        if self._first_usable:
            self.refusal = None
        if self._first_usable and not self.is_continuous:
            self._try(*self._first_usable)

    def _turn(self) -> bool:
        self._direction += 1
        return self._direction < _MOST_DIRECTIONS

    def _settle_noise(self) -> None:
        """Where a derivative is zero all around, no relative error is small."""
        largest = np.abs(self._here.values[self._is_finite]).max(initial=0)
        noise = 1e3 * self._around.precision * largest / self._around.reach
        is_noise = ~self.best.has_converged & (np.abs(self.best.value) + self.best.error <= noise)
        value, error = (np.where(is_noise, 0, x) for x in (self.best.value, self.best.error))
        self.best = self.best._replace(value=value, error=error)

    def _walk(self, step: float, factor: float, end: float) -> None:
        """It goes on past one step that does not help, and faster where none has."""
        failures = 0
        while (step <= end if factor > 1 else step >= end) and self._unsettled().any():
            is_lost = self._is_rough()[self._wanted].all()
            if failures > 1 and not self._is_rough()[self._wanted].any():
                return
            failures = 0 if self._visit(step) else failures + 1
            step *= factor ** (3 if is_lost and factor < 1 else 1)

    def _unsettled(self) -> Mask:
        return self._wanted & ~self.best.is_precise

    def _is_rough(self) -> Mask:
        return ~(self.best.is_precise | self._is_roughly_zero(self.best.error))

    def _is_roughly_zero(self, errors: Sizes) -> Mask:
        return errors <= self.best.tolerance * (_ROUGH / self._extrapolator.tolerance)

    def _visit(self, step: float) -> bool:
        """Whether it has helped."""
        signs = [sign for sign in (1, -1) if self._is_usable(sign * step)]
        if not signs:
            return False
        self._first_usable = self._first_usable or (step, signs)
        if not self._looks_continuous(step, signs):
            return False
        self.is_continuous = True
        return self._try(step, signs)

    # The function's own values.

    def _is_usable(self, step: float) -> bool:
        return all(self._is_like_here(self._outline(x)) for x in (step, step * RATIO**2))

    def _outline(self, step: float) -> Outline | None:
        return self._around.outline(Point(step, self._direction))

    def _is_like_here(self, there: Outline | None) -> bool:
        if there is None or there.counts.sum() > self._count:
            return False
        for number, pair in enumerate(zip(there.decisions, self._here.decisions, strict=True)):
            if not np.array_equal(*pair):
                self.refusal = number if self.refusal is None else self.refusal
                return False
        return bool(np.isfinite(there.values[self._is_finite]).all())

    def _looks_continuous(self, step: float, signs: Iterable[int]) -> bool:
        values = self._here.values[self._is_finite]

        def change(step: float) -> float:
            outlines = filter(None, (self._outline(sign * step) for sign in signs))
            changes = [x.values[self._is_finite] - values for x in outlines]
            return float(np.abs(changes).max(initial=0))

        rounding = self._around.precision**0.7 * np.abs(values).max(initial=0)
        return bool(change(step) <= _CONTINUOUS * change(step * RATIO**2) + rounding)

    # Derivatives.

    def _derivatives(self, point: Point) -> Vector:
        found = self._around.derivatives(point)
        return np.full(len(self.best.value), np.nan) if found is None else found

    def _sides(self, step: float, signs: Sequence[int], turn: int = 0) -> Vector:
        """Two rows, which are equal if there is one side."""
        points = [Point(sign * step, self._direction + turn) for sign in (signs[0], signs[-1])]
        return np.stack(list(map(self._derivatives, points)))

    def _estimate(self, steps: Sequence[float], signs: Sequence[int]) -> Limit:
        def elsewhere() -> list[Vector]:
            return [self._sides(step, signs, turn=1) for step in steps[:2]]

        rows = [self._sides(step, signs) for step in steps]
        return self._extrapolator.estimate(rows, len(signs), elsewhere)

    def _try(self, step: float, signs: Sequence[int]) -> bool:
        steps, best = [step * RATIO**n for n in range(3)], self.best
        self._around.forget_derivatives(steps)
        near = self._sides(step, signs)
        # What is NaN all around has nothing to do with the point.
        self._wanted = self._wanted & ~(np.isnan(near).all(axis=0) & self._is_rough())
        confirmed = self._extrapolator.confirmed(near, self._unsettled())
        found = confirmed or self._estimate(steps, signs)
        # Rounding errors may agree by chance, but not with a good estimate from other steps.
        is_credible = self._is_rough() | self._is_roughly_zero(np.abs(found.value - best.value))
        if step < self._around.precision**0.55:  # It may be lost, and leave the rules at their tie.
            has_moved = np.abs(found.value - self.at_point) > found.tolerance
            is_credible &= has_moved[self._unsettled()].any()
        is_better = self._unsettled() & is_credible & (found.error < best.error)
        self.best = best.updated(is_better, found)
        return bool(is_better.any())
