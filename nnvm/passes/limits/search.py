"""Looks for the steps at which the derivatives around a point have a limit.

Long steps have errors of truncation, and short ones of rounding. So the search starts in the
middle, and goes each way for as long as that helps some item.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nnvm.passes.limits.extrapolation import Extrapolator, Limit, Mask, Sizes
from nnvm.passes.limits.neighbourhood import HERE, LONGEST, RATIO, Point, Vector
from nnvm.passes.limits.terrain import Terrain, is_continuous_in

# Zero has no scale, so the function may change over any distance from it.
_SHORTEST_FROM_ZERO, _LONGEST_FROM_ZERO = 1e-24, 1e4
_MOST_DIRECTIONS = 4
_ROUGH = 0.01  # An estimate with a larger relative error says nothing yet.


class Search:
    """Unless the function `is_continuous`, the `best` limit is of the sides alone."""

    def __init__(self, terrain: Terrain, lengths: Sequence[int]) -> None:
        self._terrain, self._around = terrain, terrain.around
        self.best = Limit.unknown(sum(lengths))
        self.at_point = self._derivatives(HERE)
        self._extrapolator = Extrapolator(self.at_point, lengths, self._around.precision)
        self._wanted = np.zeros(sum(lengths), bool)
        self._will_do: Callable[[Limit], Mask] = lambda limit: limit.is_precise
        self._first_usable: tuple[float, list[int]] | None = None
        self._direction = 0
        self.is_continuous = False

    @property
    def has_steps(self) -> bool:
        return self._first_usable is not None

    def run(self, wanted: Mask, will_do: Callable[[Limit], Mask]) -> None:
        """`will_do` tells for which items an estimate need not be precise."""
        around, self._wanted, self._will_do = self._around, wanted, will_do
        middle, shortest = around.middle_step, 1e3 * around.precision
        self._walk(middle, RATIO, LONGEST)
        is_narrow = around.are_zeros.any() and not self.is_continuous
        is_narrow = is_narrow and not is_continuous_in(around, around.are_zeros)
        self._walk(middle / RATIO, 1 / RATIO, _SHORTEST_FROM_ZERO if is_narrow else shortest)
        if around.are_zeros.all():
            self._walk(around.probes[0].step * RATIO, RATIO, _LONGEST_FROM_ZERO)
        # A direction may happen to split a tie only a little, which leaves more noise.
        for self._direction in range(1, _MOST_DIRECTIONS):
            if not (self._wanted & ~self.best.has_converged & ~self._is_rough()).any():
                break
            self._walk(middle * RATIO**2, RATIO, LONGEST)
        self._settle_noise()
        if self._first_usable and not self.is_continuous:
            self._try(*self._first_usable)

    def _settle_noise(self) -> None:
        """Where a derivative is zero all around, no relative error is small."""
        noise = 1e3 * self._around.precision * self._terrain.size / (self._around.reach or 1)
        is_noise = ~self.best.has_converged & (np.abs(self.best.value) + self.best.error <= noise)
        value, error = (np.where(is_noise, 0, x) for x in (self.best.value, self.best.error))
        self.best = self.best._replace(value=value, error=error)

    def _walk(self, step: float, factor: float, end: float) -> None:
        """It goes on past one step that does not help, and faster where none has."""
        failures = 0
        while (step <= end if factor > 1 else step >= end) and self._wanted.any():
            is_rough = self._is_rough()[self._wanted]
            if failures > 1 and not is_rough.any():
                return
            failures = 0 if self._visit(step) else failures + 1
            step *= factor ** (3 if is_rough.all() and factor < 1 else 1)

    def _is_rough(self) -> Mask:
        return ~self._is_roughly_zero(self.best.error)

    def _is_roughly_zero(self, errors: Sizes) -> Mask:
        is_small: Mask = errors <= self.best.allowance * (_ROUGH / self._extrapolator.tolerance)
        return is_small

    def _visit(self, step: float) -> bool:
        """Whether it has helped."""
        if not (signs := self._terrain.usable_signs(step, self._direction)):
            return False
        self._first_usable = self._first_usable or (step, signs)
        if not self._terrain.looks_continuous(step, signs, self._direction):
            return False
        self.is_continuous = True
        return self._try(step, signs)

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
        is_short = steps[0] <= RATIO * self._around.middle_step
        return self._extrapolator.estimate(rows, len(signs), is_short, elsewhere)

    def _try(self, step: float, signs: Sequence[int]) -> bool:
        steps, best = [step * RATIO**n for n in range(3)], self.best
        self._around.forget_derivatives(steps)
        near = self._sides(step, signs)
        # What is NaN all around has nothing to do with the point.
        wanted = self._wanted & ~(np.isnan(near).all(axis=0) & self._is_rough())
        found = self._extrapolator.confirmed(near, wanted) or self._estimate(steps, signs)
        # Rounding errors may agree by chance, but not with a good estimate from other steps.
        is_credible = self._is_rough() | self._is_roughly_zero(np.abs(found.value - best.value))
        if step < self._around.precision**0.55:  # It may be lost, and leave the rules at their tie.
            is_credible &= (np.abs(found.value - self.at_point) > found.allowance)[wanted].any()
        is_better = wanted & is_credible & (found.error < best.error)
        self.best = best.updated(is_better, found)
        self._wanted = wanted & ~(self.best.is_precise | self._will_do(self.best))
        return bool(is_better.any())
