"""Arrays of 64-bit sets. Each bit stands for some of the items that a value may depend on."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.statements import Shape
from nnvm.ops.ufunc_family import UFUNC_OPERATORS
from nnvm.ops.views import broadcast_to, strided

BITS = np.dtype(np.uint64)


def no_bits(shape: Shape = ()) -> Entry:
    return broadcast_to(np.zeros((), BITS), shape=shape)


def union(sets: Sequence[Entry]) -> Entry:
    return functools.reduce(UFUNC_OPERATORS[np.bitwise_or], dict.fromkeys(sets))


def union_along(sets: Entry, axes: Iterable[int]) -> Entry:
    """The axes stay, with one item each. They are folded in halves, which may overlap."""
    for axis in axes:
        if sets.shape[axis] == 0:
            sets = no_bits(_resized(sets.shape, axis, 1))
        while (size := sets.shape[axis]) > 1:
            half = (size + 1) // 2
            sets = union([_part(sets, axis, start, half) for start in (0, size - half)])
    return sets


def union_of_all(sets: Entry) -> Entry:
    rank = len(sets.shape)
    return strided(union_along(sets, range(rank)), (), [(-1, 0, 0)] * rank)


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _part(sets: Entry, axis: int, start: int, size: int) -> Entry:
    window = [(dim, start if dim == axis else 0, 1) for dim in range(len(sets.shape))]
    return strided(sets, _resized(sets.shape, axis, size), window)
