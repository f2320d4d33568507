"""Finding, taking and choosing elements."""

import functools
import math
from typing import Any

import numpy as np

from nnvm.errors import DTypeError, IndexingError, InvalidValueError, ShapeError
from nnvm.ir.shapes import integers
from nnvm.numpy_api.dispatch import Array, Arrays, Fixed, Out, Unsupported, composes, fixed
from nnvm.numpy_api.steps import (
    along,
    as_indices,
    axis_of,
    axis_or_flat,
    checked,
    counting,
    filled,
    on_axis,
    promoted,
)
from nnvm.ops import elementwise

_MOST_CHOICES_FUSED = 8


@composes(np.flatnonzero)
def flatnonzero(a: Array) -> Any:
    return counting(a, a.size)[a.ravel().astype(bool, copy=False)]


def _coordinates(positions: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    found = []
    for size in reversed(shape[1:]):
        rest = positions // max(size, 1)
        found.append(positions - rest * size)
        positions = rest
    return (positions, *reversed(found))


@composes(np.nonzero)
def nonzero(a: Array) -> Any:
    if a.ndim == 0:
        raise ShapeError("a scalar has no positions; use np.atleast_1d first")
    # The copy makes the selection now, and not once for each axis after the divisions.
    return _coordinates(np.copy(np.flatnonzero(a)), a.shape)


@composes(np.where, builder=lambda condition, x, y: elementwise.where(condition, x, y))
def where(condition: Array, /, *choices: Any) -> Any:
    if choices:
        raise InvalidValueError("np.where takes both choices, or neither")
    return nonzero(condition)


@composes(np.argwhere)
def argwhere(a: Array) -> Any:
    return np.stack(np.nonzero(np.atleast_1d(a)))[: a.ndim].T


def _in_order(items: Any, order: str) -> Any:
    if order not in ("C", "F"):
        raise InvalidValueError(f"the order is 'C' or 'F', not {order!r}")
    return items if order == "C" else items[::-1]


@composes(np.unravel_index)
def unravel_index(indices: Array, shape: Fixed, order: str = "C") -> Any:
    shape, positions = integers(shape), as_indices(indices)
    is_inside = (positions >= 0) & (positions < math.prod(shape))
    positions = checked(positions, is_inside, f"an index is out of bounds for the shape {shape}")
    return _in_order(_coordinates(positions[()], _in_order(shape, order))[: len(shape)], order)


def within(indices: Any, size: int, mode: Any) -> Any:
    """Indices after the modes "wrap" and "clip". For "raise", they are as they were."""
    if mode not in ("raise", "wrap", "clip"):
        raise InvalidValueError(f"the mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    indices = as_indices(indices)
    if mode != "raise" and size:
        indices = indices % size if mode == "wrap" else np.clip(indices, 0, size - 1)
    return indices


def _counted_from_front(indices: Any, size: int, mode: Any) -> Any:
    indices = within(indices, size, mode)
    return checked(indices, (indices >= 0) & (indices < size), f"an index is not in range({size})")


@composes(np.ravel_multi_index)
def ravel_multi_index(
    multi_index: Arrays, dims: Fixed, mode: Any = "raise", order: str = "C"
) -> Any:
    modes = [mode] * len(multi_index) if isinstance(mode, str) else mode
    axes = list(zip(multi_index, integers(dims), modes, strict=True))
    position = 0
    for indices, size, own_mode in _in_order(axes, order):
        position = position * size + _counted_from_front(indices, size, own_mode)
    return position


@composes(np.ix_)
def ix_(*args: Array) -> Any:
    if any(x.ndim != 1 for x in args):
        raise ShapeError("np.ix_ takes vectors")
    vectors = [np.flatnonzero(x) if x.dtype == bool else x for x in args]
    vectors = [x if x.size else as_indices(x) for x in vectors]
    return tuple(on_axis(x, axis, len(args)) for axis, x in enumerate(vectors))


@composes(np.take)
def take(a: Array, indices: Array, axis: Fixed = None, out: Out = None, mode: Any = "raise") -> Any:
    a, axis = axis_or_flat(a, axis)
    positions = a._as_array(within(indices, a.shape[axis], mode))
    return a[(*[slice(None)] * axis, positions)]


def index_along(arr: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    """The index that pairs `indices` along one axis with each position along the others."""
    if indices.dtype.kind not in "iu":
        raise IndexingError(f"indices are integers, not {indices.dtype}")
    if indices.ndim != arr.ndim:
        raise ShapeError(f"indices of shape {indices.shape} need the {arr.ndim} axes of the array")
    return tuple(
        indices if dim == axis else on_axis(np.arange(size), dim, arr.ndim)
        for dim, size in enumerate(arr.shape)
    )


@composes(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: Fixed = -1) -> Any:
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, axis_of(arr, axis))
    return arr[index_along(arr, indices, axis)]


@composes(np.compress)
def compress(condition: Array, a: Array, axis: Fixed = None, out: Out = None) -> Any:
    if condition.ndim != 1:
        raise ShapeError(f"the condition is a vector, not of shape {condition.shape}")
    a, axis = axis_or_flat(a, axis)
    if len(condition) > a.shape[axis]:
        return np.take(a, np.flatnonzero(condition), axis)
    return along(a, axis, 0, len(condition))[(*[slice(None)] * axis, condition.astype(bool))]


@composes(np.extract)
def extract(condition: Array, arr: Array) -> Any:
    return compress(condition.ravel(), arr)


@composes(np.trim_zeros, view=True)
def trim_zeros(filt: Array, trim: Any = "fb") -> Any:
    if filt.ndim != 1:
        raise Unsupported("an array that is not a vector")
    np.trim_zeros([], trim)
    places, is_kept = counting(filt, len(filt)), filt != 0
    start = np.min(places, where=is_kept, initial=len(filt)) if "f" in trim.lower() else None
    stop = np.max(places, where=is_kept, initial=-1) + 1 if "b" in trim.lower() else None
    return filt[fixed(start) : fixed(stop)]


@composes(np.choose)
def choose(a: Array, choices: Any, out: Out = None, mode: Any = "raise") -> Any:
    if not len(choices):
        raise InvalidValueError("there are no choices")
    index = _counted_from_front(a, len(choices), mode)
    options = promoted(a, choices)
    if len(options) > _MOST_CHOICES_FUSED:
        table = np.stack(np.broadcast_arrays(*options))
        index = np.broadcast_to(index, np.broadcast_shapes(index.shape, table.shape[1:]))
        return table[(index, *np.indices(table.shape[1:], sparse=True))]
    return np.select([index == number for number in range(len(options))], options, options[0])[()]


@composes(np.select)
def select(condlist: Arrays, choicelist: Any, default: Any = 0) -> Any:
    if not condlist or len(condlist) != len(choicelist):
        raise InvalidValueError("there is one choice for each condition, and at least one")
    if any(condition.dtype != bool for condition in condlist):
        raise DTypeError("each condition is boolean")
    *choices, result = promoted(condlist[0], [*choicelist, default])
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = np.where(condition, choice, result)
    return result


@composes(np.piecewise)
def piecewise(x: Array, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    is_one_condition = not isinstance(condlist, list | tuple) and np.ndim(condlist) <= x.ndim
    if is_one_condition or (x.ndim and not np.ndim(condlist[0])):
        condlist = [condlist]
    conditions = [x._as_array(condition).astype(bool) for condition in condlist]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(np.logical_or, conditions))
    if len(funclist) != len(conditions):
        raise InvalidValueError("there is one function for each condition, and at most one more")
    points = np.atleast_1d(x)
    result = filled(x, points.shape, 0, x.dtype)
    for condition, piece in zip(conditions, funclist, strict=True):
        mask = np.atleast_1d(condition)
        result[mask] = piece(points[mask], *args, **kw) if callable(piece) else piece
    return result.reshape(x.shape)


@composes(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: Fixed, arr: Array, *args: Any, **kwargs: Any) -> Any:
    axis = axis_of(arr, axis)
    rows = np.moveaxis(arr, axis, -1)
    if 0 in rows.shape[:-1]:
        raise ShapeError("there is no slice to apply the function to")
    places = np.ndindex(rows.shape[:-1])
    results = [arr._as_array(func1d(rows[place], *args, **kwargs)) for place in places]
    first = results[0]
    stacked = np.stack([np.broadcast_to(x.astype(first.dtype), first.shape) for x in results])
    joined = stacked.reshape((*rows.shape[:-1], *first.shape))
    return np.moveaxis(joined, range(arr.ndim - 1, joined.ndim), range(axis, axis + first.ndim))
