"""Adds one array to several shifted slices in a single pass, as the adjoint of a stencil has to.

The array is stored with a margin that adds nothing. Each slice's share is then a view of that.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.statements import Allocate, Block, Buffer, Store, View
from nnvm.ops import boxes, ufuncs
from nnvm.ops.region import through, whole, window_of
from nnvm.ops.views import broadcast_to
from nnvm.passes.derived_regions.procedures import loaded
from nnvm.passes.regions.tiny_arrays import MOST_ITEMS


class Share(NamedTuple):
    """What is to be added to some items of a buffer."""

    view: View
    value: Entry


class _Shift(NamedTuple):
    share: Share
    box: boxes.Box
    is_negated: bool


class Padding:
    """Finds the shares that are such shifts. The others are `left`.

    A mark does not survive a change of sign, so with marks a negated array is another one.
    """

    def __init__(self, shares: Sequence[Share], has_marks: bool) -> None:
        found: defaultdict[Entry, list[_Shift]] = defaultdict(list)
        self.left: list[Share] = []
        for share in shares:
            box, node = _large_box(share.view), share.value.node
            is_negated = node.op is ufuncs.negative and not has_marks
            if box is None:
                self.left.append(share)
            else:
                array = node.inputs[0] if is_negated else share.value
                found[array].append(_Shift(share, box, is_negated))
        self._shifts = {array: shifts for array, shifts in found.items() if len(shifts) > 1}
        self.left += [shifts[0].share for shifts in found.values() if len(shifts) == 1]
        self._views: list[tuple[View, bool]] = []

    def store(self, nothing: np.generic, start: Block, block: Block) -> None:
        """The margins are written once, at the `start` of the way back."""
        for array, shifts in self._shifts.items():
            shape = shifts[0].share.view.buffer.shape
            corners = np.array([[each.start for each in shift.box] for shift in shifts])
            last = corners.max(axis=0)
            padded = Buffer(array.dtype, tuple((shape + last - corners.min(axis=0)).tolist()))
            start.append(Allocate(padded, broadcast_to(nothing, shape=padded.shape)))
            block.append(Store(_part_of(padded, last.tolist(), array.shape), array))
            for shift, corner in zip(shifts, corners, strict=True):
                view = _part_of(padded, (last - corner).tolist(), shape)
                self._views.append((view, shift.is_negated))

    def terms(self, block: Block) -> list[Entry]:
        """Each has the shape of the whole buffer."""
        arrays = [(loaded(view, block), is_negated) for view, is_negated in self._views]
        return [-array if is_negated else array for array, is_negated in arrays]


def _large_box(view: View) -> boxes.Box | None:
    window = window_of(view)
    box = window and boxes.upright_box_of(window, view.shape)
    is_large = box and 2 * boxes.volume(box) >= view.buffer.size > MOST_ITEMS
    return box if box and is_large else None


def _part_of(buffer: Buffer, corner: Sequence[int], shape: tuple[int, ...]) -> View:
    box = tuple(range(start, start + size) for start, size in zip(corner, shape, strict=True))
    return through(whole(buffer), boxes.window_of(box), shape)
