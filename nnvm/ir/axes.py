"""Which axes of a node's inputs and outputs run together, as the subscripts of einsum tell."""

from collections.abc import Sequence
from typing import NamedTuple

from nnvm._core.graph.node import Fusion, Node, Op

# For each dimension of an array, the axis of the grid that walks it, or None if it is used whole.
Labels = tuple[int | None, ...]


class Axes(NamedTuple):
    """The work of a node, as a grid of which any part can be done alone.

    Parts along an axis that no output has are joined by `combine`. The input at `counted_once`
    is then given to one part alone, and the others get zeros.
    """

    grid: tuple[int, ...]
    inputs: Sequence[Labels]
    outputs: Sequence[Labels]
    combine: Op | None = None
    counted_once: int | None = None


def broadcast_labels(shape: Sequence[int], rank: int) -> Labels:
    """The labels of an array that is broadcast over the first `rank` axes of a grid."""
    missing = rank - len(shape)
    return tuple(None if size == 1 else missing + dim for dim, size in enumerate(shape))


def whole(shape: Sequence[int]) -> Labels:
    return (None,) * len(shape)


def axes_of(node: Node) -> Axes:
    """For any primitive but views, reshapes and assemblies, which move elements about."""
    op = node.op
    declared: Axes | None = op.access.axes and op.access.axes(node)
    if declared:
        return declared
    if op.fusion == Fusion.REDUCE:
        shape = node.inputs[0].shape
        read, kept = (broadcast_labels(each, len(shape)) for each in (shape, node.shape))
        return Axes(shape, [read], [kept], op.access.combine)
    if op.is_elementwise:
        ranks = [0] * len(node.inputs)
        if op.reads_table:
            ranks[0] = len(node.inputs[0].shape)
        return _stacked(node, ranks)
    return _stacked(node, op.access.core_ranks or [len(x.shape) for x in node.inputs])


def _stacked(node: Node, core_ranks: Sequence[int]) -> Axes:
    """The grid is the axes that come before the core ones."""
    stacks = [len(x.shape) - rank for x, rank in zip(node.inputs, core_ranks, strict=True)]
    outer = max(stacks, default=0)

    def labels(shape: tuple[int, ...], stack: int) -> Labels:
        return (*broadcast_labels(shape[:stack], outer), *whole(shape[stack:]))

    inputs = [labels(x.shape, stack) for x, stack in zip(node.inputs, stacks, strict=True)]
    return Axes(node.shape[:outer], inputs, [labels(y.shape, outer) for y in node.outputs])
