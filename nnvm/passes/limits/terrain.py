"""Tells from a function's own values which steps from a point are fit for finding a limit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nnvm.passes.limits.neighbourhood import HERE, RATIO, Neighbourhood, Outline, Point

_CONTINUOUS = 0.3  # of the change in the value at the third step. A square root has 0.25.
_IGNORED = 1e-4  # a relative change in the value, over that in the items
_MOST_TRIALS = 48


class Terrain:
    """A step has to leave at most `count` ties, and Python's decisions as they are.

    `refusal` is the number of the first decision that has ruled one out.
    """

    def __init__(self, around: Neighbourhood, count: float = np.inf) -> None:
        self.around, self._count = around, count
        here = around.outline(HERE)
        assert here is not None
        self._here, self._is_finite = here, np.isfinite(here.values)
        self.size = float(np.abs(here.values[self._is_finite]).max(initial=0))
        self.refusal: int | None = None

    def usable_signs(self, step: float, direction: int = 0) -> list[int]:
        """The sides on which this step and the next two stay in the domain."""

        def is_usable(step: float) -> bool:
            return self.is_like_here(self.around.outline(Point(step, direction)))

        return [x for x in (1, -1) if is_usable(x * step) and is_usable(x * step * RATIO**2)]

    def is_like_here(self, there: Outline | None) -> bool:
        if there is None or there.counts.sum() > self._count:
            return False
        for number, pair in enumerate(zip(there.decisions, self._here.decisions, strict=True)):
            if not np.array_equal(*pair):
                self.refusal = number if self.refusal is None else self.refusal
                return False
        return bool(np.isfinite(there.values[self._is_finite]).all())

    def change(self, step: float, signs: Sequence[int], direction: int = 0) -> float:
        outlines = filter(None, (self.around.outline(Point(x * step, direction)) for x in signs))
        changes = [(x.values - self._here.values)[self._is_finite] for x in outlines]
        return float(np.abs(changes).max(initial=0))

    def looks_continuous(self, step: float, signs: Sequence[int], direction: int = 0) -> bool:
        near, far = (self.change(x, signs, direction) for x in (step, step * RATIO**2))
        return bool(near <= _CONTINUOUS * far + self.around.precision**0.7 * self.size)


def is_continuous_in(around: Neighbourhood, items: NDArray[np.bool]) -> bool:
    terrain = Terrain(around.moving_only(items))
    signs = terrain.usable_signs(around.middle_step)
    return bool(signs) and terrain.looks_continuous(around.middle_step, signs)


def ignores_tiny_items(around: Neighbourhood) -> bool:
    """Whether steps of their own size are lost in the rounding of the function's values."""
    if not around.are_tiny.any():
        return False
    terrain, step = Terrain(around.moving_only(around.are_tiny)), around.probes[0].step
    return terrain.change(step, (1, -1)) < _IGNORED * step * terrain.size


def without_jumps(around: Neighbourhood) -> Neighbourhood | None:
    """With those items held still whose steps break the function. None if they are too many."""
    moves = np.zeros(around.length, bool)
    pending = [range(around.length)]
    for _ in range(_MOST_TRIALS):
        part, trial = pending.pop(), moves.copy()
        trial[part.start : part.stop] = True
        if is_continuous_in(around, trial):
            moves = trial
        elif len(part) > 1:
            pending += [part[len(part) // 2 :], part[: len(part) // 2]]
        if not pending:
            return around.moving_only(moves)
    return None
