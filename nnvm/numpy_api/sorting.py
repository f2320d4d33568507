"""Sorting, and searching in what is sorted."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.errors import ArgumentError, ShapeError
from nnvm.ir.operator import Operator
from nnvm.ir.shapes import integers
from nnvm.numpy_api.dispatch import Array, Arrays, EntryLike, Fixed, composes
from nnvm.numpy_api.shape_rules import along_axis, broadcast_of, unchanged
from nnvm.numpy_api.steps import as_indices, axis_of, axis_or_flat, checked, moved
from nnvm.ops import gather, ranking, sequences


def _along(operator: Operator, a: Any, axis: int, **attrs: Any) -> Any:
    return moved(a._wrap(operator(moved(a, axis, -1), **attrs)), -1, axis)


def _own_axis(a: Any, axis: Any) -> tuple[Any, int]:
    """Unlike `axis_or_flat`, it refuses an axis of a scalar."""
    return (a.ravel(), 0) if axis is None else (a, axis_of(a, axis))


def _is_stable(kind: Any, stable: Any) -> bool:
    np.sort([], kind=kind, stable=stable)
    return bool(stable) if kind is None else kind[0].lower() in "ms"


@composes(np.sort, shape=along_axis)
def sort(a: Array, axis: Fixed = -1, kind: Any = None, *, stable: Any = None) -> Any:
    _is_stable(kind, stable)  # which only the order of equal elements depends on
    return _along(sequences.sort, *_own_axis(a, axis))


@composes(np.argsort, shape=along_axis)
def argsort(a: Array, axis: Fixed = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _along(sequences.argsort, *axis_or_flat(a, axis), stable=_is_stable(kind, stable))


def _partition(operator: Operator, find_axis: Callable[..., Any]) -> Callable[..., Any]:
    def partition(a: Array, kth: Fixed, axis: Fixed = -1, kind: str = "introselect") -> Any:
        np.partition([0], 0, kind=kind)  # type: ignore[call-overload]
        a, axis = find_axis(a, axis)
        ranks = [rank + a.shape[axis] if rank < 0 else rank for rank in integers(kth)]
        return _along(operator, a, axis, kth=ranks if a.size else ())

    return partition


composes(np.partition, shape=along_axis)(_partition(ranking.partition, _own_axis))
composes(np.argpartition, shape=along_axis)(_partition(ranking.argpartition, axis_or_flat))


@composes(np.lexsort)
def lexsort(keys: Arrays, axis: Fixed = -1) -> Any:
    if not keys:
        raise ArgumentError("lexsort needs at least one key")
    if any(key.shape != keys[0].shape for key in keys):
        raise ShapeError("all keys have one shape")
    order = np.argsort(keys[0], axis, stable=True).reshape(keys[0].shape)
    for key in keys[1:] if order.ndim else ():
        refined = np.argsort(np.take_along_axis(key, order, axis), axis, stable=True)
        order = np.take_along_axis(order, refined, axis)
    return order


def _build_searchsorted(a: EntryLike, v: EntryLike, side: str = "left") -> Entry:
    return gather.searchsorted(a, v, side=side)


@composes(np.searchsorted, shape=broadcast_of("v"), builder=_build_searchsorted)
def searchsorted(a: Array, v: Array, side: Any = "left", sorter: Array = None) -> Any:
    if sorter is not None:
        if sorter.shape != a.shape:
            raise ShapeError(f"a sorter of shape {sorter.shape} does not fit {a.shape}")
        a = a[as_indices(sorter)]
    return np.searchsorted(a, v, side)


@composes(np.digitize, shape=unchanged)
def digitize(x: Array, bins: Array, right: bool = False) -> Any:
    side: Any = "left" if right else "right"
    if bins.ndim != 1 or len(bins) < 2:
        return np.searchsorted(bins, x, side)
    falls = bins[-1] < bins[0]
    rising = np.where(falls, bins[::-1], bins)
    rising = checked(rising, ~(rising[1:] < rising[:-1]), "the bins must rise or fall throughout")
    places = np.searchsorted(rising, x, side)
    return np.where(falls, len(bins) - places, places)[()]
