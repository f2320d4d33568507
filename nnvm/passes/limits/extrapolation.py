"""Estimates the limit of derivatives from those at three steps on either side of a point."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm.passes.limits.neighbourhood import RATIO, Vector

Mask = NDArray[np.bool]
Sizes = NDArray[np.float64]

_SHRINKS = 0.6  # what tends to zero does so at least by this factor with each shorter step
_LOOSER = 8  # An error of so many allowances will do, if no other steps do better.
# Of the largest item of a result. The errors of smaller ones count as absolute.
_TIGHT_FLOOR, _LOOSE_FLOOR = 1e-6, 0.1
_MANY = 64  # items


class Limit(NamedTuple):
    """For each item. `value` is NaN where the sides diverge or are not defined.

    The `tolerance` is relative to the item, and the `allowance` to the largest of its result.
    """

    value: Vector
    error: Sizes
    tolerance: Sizes
    allowance: Sizes
    sides: Vector  # a row for each
    is_ambiguous: Mask  # It depends on the direction.

    @classmethod
    def unknown(cls, length: int) -> "Limit":
        sides, errors = np.full((2, length), np.nan), np.full(length, np.inf)
        return cls(sides[0], errors, sides[0], sides[0], sides, np.zeros(length, bool))

    @property
    def is_precise(self) -> Mask:
        return self.error <= self.tolerance

    @property
    def has_converged(self) -> Mask:
        return self.error <= _LOOSER * self.allowance

    def updated(self, chosen: Mask, other: "Limit") -> "Limit":
        return Limit(*(np.where(chosen, y, x) for x, y in zip(self, other, strict=True)))


class Extrapolator:
    """`at_point` is what the rules give there, with strong zeros. `lengths` are the results'."""

    def __init__(self, at_point: Vector, lengths: Sequence[int], precision: float) -> None:
        self.at_point, self._lengths = at_point, lengths
        self.tolerance = precision**0.45
        self._ends = np.cumsum(lengths)

    def _tolerances(self, values: Vector) -> tuple[Sizes, Sizes]:
        sizes = np.where(np.isfinite(values), np.abs(values), 0)
        pairs = zip(self._ends, self._lengths, strict=True)
        largest = [sizes[end - length : end].max(initial=0) for end, length in pairs]
        floor = np.repeat(largest, self._lengths)
        tight, loose = (self.tolerance * (sizes + x * floor) for x in (_TIGHT_FLOOR, _LOOSE_FLOOR))
        return tight, loose

    def _without_luck(self, errors: Sizes, tolerances: Sizes) -> Sizes:
        """Among many items, some estimates agree by chance at steps that are poor for others."""
        errors = errors.copy()
        for end, length in zip(self._ends, self._lengths, strict=True):
            part, allowed = errors[end - length : end], tolerances[end - length : end]
            is_known = np.isfinite(part)
            if is_known.sum() >= _MANY and np.mean((part > allowed)[is_known]) > 0.1:
                np.maximum(part, np.quantile(part[is_known], 0.9), out=part)
        return errors

    def confirmed(self, near: Vector, wanted: Mask) -> Limit | None:
        """If one step shows that the rules are right for all those items."""
        mean, gap = near.mean(axis=0), np.abs(near[0] - near[1])
        tolerance, allowance = self._tolerances(mean)
        margin = np.minimum(tolerance + 1e-4 * gap, 0.1 * allowance)
        is_right = (np.abs(mean - self.at_point) <= margin) & (gap <= 1e4 * allowance)
        if not is_right[wanted].all():
            return None
        error = np.where(is_right, 0, np.inf)
        return Limit(self.at_point, error, tolerance, allowance, near, np.zeros_like(wanted))

    def estimate(
        self,
        rows: Sequence[Vector],
        order: int,
        is_short: bool,
        elsewhere: Callable[[], Sequence[Vector]],
    ) -> Limit:
        """From the sides at three steps, the shortest first, whose mean has errors of this `order`.

        `elsewhere` gives those at the first two in another direction.
        """
        near, middle, far = rows
        value = _at_zero(near, middle, order).mean(axis=0)
        rougher = _at_zero(middle, far, order).mean(axis=0)
        error, (tolerance, allowance) = np.abs(value - rougher), self._tolerances(value)
        # No relative error is small at zero, nor does a power such as 1.5 extrapolate.
        is_plausible = np.abs(value - self.at_point) <= error
        for exact in (np.where(is_plausible, self.at_point, 0), self.at_point) if is_short else ():
            is_reached = _tends_to_zero([np.abs(x - exact).max(axis=0) for x in rows])
            value, error = np.where(is_reached, exact, value), np.where(is_reached, 0, error)
        value = np.where(np.abs(value - self.at_point) <= tolerance, self.at_point, value)

        is_void = _diverges(rows) | ~np.isfinite(error)
        value, error = np.where(is_void, np.nan, value), np.where(is_void, np.inf, error)
        sides, nowhere = _at_zero(near, middle, 1), np.zeros_like(is_void)
        error = self._without_luck(error, tolerance)
        found = Limit(value, error, tolerance, allowance, sides, nowhere)
        gap, wider = (np.abs(x[0] - x[1]) for x in (near, middle))
        is_kink = found.has_converged & (gap > _SHRINKS * wider) & (gap > 4 * _LOOSER * allowance)
        if not is_kink.any():
            return found
        near, middle = elsewhere()
        other = _at_zero(near, middle, order).mean(axis=0)
        agrees = np.abs(other - value) <= 4 * _LOOSER * allowance
        return found._replace(is_ambiguous=is_kink & ~agrees)


def _at_zero(near: Vector, far: Vector, order: int) -> Vector:
    """Richardson's step, for an error that grows with this power of the distance."""
    limit: Vector = near + (near - far) / (RATIO**order - 1)
    return limit


def _tends_to_zero(distances: Sequence[Sizes]) -> Mask:
    """As a power of the step. Aitken's formula gives what would be left."""
    near, middle, far = distances
    shrinks = (near <= _SHRINKS * middle) & (middle <= _SHRINKS * far)
    left = np.abs(near * far - middle**2) / (far - 2 * middle + near)
    is_zero: Mask = shrinks & (left <= 0.01 * near)
    return is_zero


def _diverges(rows: Sequence[Vector]) -> Mask:
    """Also as slowly as a logarithm."""
    near, middle, far = (np.abs(x).max(axis=0) for x in rows)
    last, before = (np.abs(rows[n] - rows[n + 1]).max(axis=0) for n in range(2))
    diverges: Mask = (near > middle) & (middle > far) & (last > 0.9 * before) & (last > 1e-3 * near)
    return diverges
