"""Keeps a probe inside its memory. It lacks most checks, and runs sides that no call may take."""

import math

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.statements import Alias, Block, For, Reserve, View
from nnvm.ir.sources import scalar_value
from nnvm.ops import ufuncs
from nnvm.ops.checks import checked_integer
from nnvm.ops.elementwise import where
from nnvm.ops.gather import checked_index, scatter, take
from nnvm.ops.region import ZERO, integer, shifted
from nnvm.ops.views import broadcast_to

_ENDLESS = 2**40  # rounds


def _clamped(index: Entry, lowest: int, highest: int) -> Entry:
    if (number := scalar_value(index)) is not None:
        return integer(max(min(number, highest), lowest))
    return ufuncs.maximum(ufuncs.minimum(index, integer(highest)), integer(lowest))


def without_failure(node: Node) -> Entry | None:
    """A rule for the operations that check an integer."""
    if node.op is checked_index:
        index, size = node.inputs
        return where(ufuncs.less(index, ZERO), index + size, index)
    if node.op is checked_integer:
        return broadcast_to(node.inputs[0], shape=node.shape)
    return None


def positions_inside(node: Node) -> Entry:
    """Those of a `take` or a `scatter`."""
    assert node.op in (take, scatter)
    return _clamped(node.inputs[1], 0, node.inputs[0].type.size - 1)


def view_inside(view: View, block: Block) -> View:
    """A buffer that grows gets the rows that the view needs."""
    starts = []
    for start, (axis, step), size in zip(view.starts, view.moves, view.buffer.shape, strict=True):
        reach = step * (view.shape[axis] - 1) if axis >= 0 else 0
        starts.append(_clamped(start, max(-reach, 0), size - 1 - max(reach, 0)))
        if view.buffer.grows and len(starts) == 1:
            block.append(Reserve(view.buffer, None, shifted(starts[0], max(reach, 0) + 1)))
    return view._replace(starts=tuple(starts))


def alias_inside(alias: Alias) -> Alias:
    """One in a pool of pointers names only its first item."""
    buffer, view = alias.buffer, alias.view
    if buffer.size == math.prod(view.shape):
        return Alias(buffer, view_inside(view, []))
    steps = [stride // buffer.dtype.itemsize for stride in buffer.strides]
    reaches = np.multiply(steps, np.subtract(buffer.shape, 1))
    below, above = -int(reaches[reaches < 0].sum()), int(reaches[reaches > 0].sum())
    start = _clamped(view.starts[0], below, view.buffer.size - 1 - above)
    return Alias(buffer, view._replace(starts=(start,)))


def bounded_stop(loop: For) -> Entry:
    """What was known of the count of rounds may have come from a check or a condition."""
    if loop.most_rounds >= _ENDLESS:
        return loop.stop
    return ufuncs.minimum(loop.stop, shifted(loop.start, loop.most_rounds))
