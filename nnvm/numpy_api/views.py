"""Functions whose result shares the memory of their first argument."""

import operator
from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.errors import TraceError
from nnvm.ir.dynamic_attributes import Slice
from nnvm.ir.shapes import integers, normalize_axes, normalize_axis, optional
from nnvm.numpy_api.dispatch import EntryLike, implements
from nnvm.ops import elementwise, views
from nnvm.ops.indexing import getitem

Integers = int | Sequence[int]


@implements(np.reshape, view=True)
def reshape(a: EntryLike, shape: Integers, order: str = "C") -> Entry:
    order = (order or "C").upper()
    if order == "F":
        return transpose(views.reshape(transpose(a), shape=integers(shape)[::-1]))
    if order != "C":
        raise TraceError(f"order={order!r} depends on the layout in memory; use 'C' or 'F'")
    return views.reshape(a, shape=shape)


@implements(np.ravel, view=True)
def ravel(a: EntryLike, order: str = "C") -> Entry:
    return reshape(a, -1, order)


@implements(np.transpose, view=True)
def transpose(a: EntryLike, axes: Sequence[int] | None = None) -> Entry:
    return views.transpose(a, axes=axes)


@implements(np.swapaxes, view=True)
def swapaxes(a: EntryLike, axis1: int, axis2: int) -> Entry:
    order = list(range(views.rank_of(a)))
    first, second = (normalize_axis(operator.index(axis), len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(a, order)


@implements(np.matrix_transpose, view=True)
def matrix_transpose(x: EntryLike) -> Entry:
    return swapaxes(x, -1, -2)


implements(np.moveaxis, view=True)(views.moveaxis)


@implements(np.broadcast_to, view=True)
def broadcast_to(array: EntryLike, shape: Integers) -> Entry:
    return views.broadcast_to(array, shape=shape)


@implements(np.expand_dims, view=True)
def expand_dims(a: EntryLike, axis: Integers) -> Entry:
    return views.expand_dims(a, axis=axis)


@implements(np.squeeze, view=True)
def squeeze(a: EntryLike, axis: Integers | None = None) -> Entry:
    return views.squeeze(a, axis=axis)


@implements(np.diagonal, view=True)
def diagonal(a: EntryLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Entry:
    return views.diagonal(a, offset=offset, axis1=axis1, axis2=axis2)


@implements(np.flip, view=True)
def flip(m: EntryLike, axis: Integers | None = None) -> Entry:
    rank = views.rank_of(m)
    flipped = normalize_axes(optional(integers)(axis), rank)
    return getitem(m, index=tuple(Slice(step=-1 if d in flipped else 1) for d in range(rank)))


@implements(np.real, view=True)
def real(val: EntryLike) -> Entry:
    return elementwise.real(val)


@implements(np.imag, view=True)
def imag(val: EntryLike) -> Entry:
    return elementwise.imag(val)
