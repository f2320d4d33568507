"""Learns of the ties that no float can undo, such as a point's distance to itself.

They are there at every point, so where the count of ties is theirs, there is no other.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nnvm.passes.limits.neighbourhood import Array, Outline

# Far apart and of either sign, so that no cutoff or saturation holds at all of them.
_SCALES = (1.0, -1.0, 1e-3, 1e3)


class Structure:
    """The program reads `harmless`, which is their count if no integers have a say in that.

    Nothing is learnt unless the function `may_run_anywhere`, as an iteration may not end there.
    """

    def __init__(self, may_run_anywhere: bool) -> None:
        self.harmless = np.zeros((), np.int64)
        self._known: tuple[int, list[Array]] | None = None
        self._is_refuted = not may_run_anywhere

    def explains(self, count: int, operands: Sequence[Array]) -> bool:
        if self._is_refuted or self._known is None:
            return False
        known, integers = self._known
        return count == known and all(map(np.array_equal, integers, _integers(operands)))

    def learn(
        self,
        count: int,
        operands: Sequence[Array],
        outline: Callable[[Sequence[Array]], Outline | None],
    ) -> None:
        """For ties that are still there nearby. Another count of those refutes all."""
        if self._is_refuted or self.explains(count, operands) or not (count or self._known):
            return
        outlines, integers = map(outline, _random_points(operands)), _integers(operands)
        if self._known is None and all(x and x.counts.sum() == count for x in outlines):
            self._known = count, [x.copy() for x in integers]
            self.harmless[()] = 0 if integers else count
        else:
            self._is_refuted, self.harmless[()] = True, 0


def _integers(operands: Sequence[Array]) -> list[Array]:
    return [x for x in operands if x.dtype.kind not in "fc"]


def _random_points(operands: Sequence[Array]) -> Iterator[list[Array]]:
    rng = np.random.default_rng(0)
    for scale in _SCALES:
        yield [
            np.asarray(scale * rng.uniform(0.1, 1, x.shape), x.dtype) if x.dtype.kind in "fc" else x
            for x in operands
        ]
