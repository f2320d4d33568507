"""Learns of the ties that no float can undo, such as a point's distance to itself.

They are there at every point, so where the count of ties is theirs, there is no other.
"""

from collections.abc import Sequence

import numpy as np

from nnvm.passes.limits.neighbourhood import Array, Neighbourhood


class Structure:
    """The program reads `harmless`, which is their count if no integers have a say in that."""

    def __init__(self) -> None:
        self.harmless = np.zeros((), np.int64)
        self._known: tuple[int, list[Array]] | None = None
        self._is_refuted = False

    def explains(self, count: int, operands: Sequence[Array]) -> bool:
        if self._is_refuted or self._known is None:
            return False
        known, integers = self._known
        return count == known and all(map(np.array_equal, integers, _integers(operands)))

    def learn(self, count: int, operands: Sequence[Array], around: Neighbourhood) -> None:
        """For ties that stay when the differentiated operands move. Another count refutes all."""
        if self._is_refuted or self.explains(count, operands) or not (count or self._known):
            return
        moving, integers = around.with_data_moving(), _integers(operands)
        outlines = map(moving.outline, moving.probes)
        if self._known is None and all(x and x.counts.sum() == count for x in outlines):
            self._known = count, [x.copy() for x in integers]
            self.harmless[()] = 0 if integers else count
        else:
            self._is_refuted, self.harmless[()] = True, 0


def _integers(operands: Sequence[Array]) -> list[Array]:
    return [x for x in operands if x.dtype.kind not in "fc"]
