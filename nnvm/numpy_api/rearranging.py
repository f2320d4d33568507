"""Copies with elements shifted, repeated, added or left out."""

import math
import operator
from typing import Any

import numpy as np

from nnvm._core.calls.trees import leaves_of
from nnvm.errors import ShapeError
from nnvm.ir.shapes import integers, sizes
from nnvm.numpy_api.array_interface import ArrayInterface
from nnvm.numpy_api.dispatch import Array, Fixed, composes, fixed
from nnvm.numpy_api.shape_rules import unchanged
from nnvm.numpy_api.steps import (
    along,
    as_indices,
    axis_of,
    axis_or_flat,
    checked,
    counting,
    filled,
    is_computed,
    moved,
    pick,
    rearranged,
    resized,
    scattered,
)
from nnvm.ops.fancy_indexing import ARRAY, update
from nnvm.ops.gather import positions_of

_LONGEST_STACKED_WINDOW = 16


def _varies(value: Any) -> bool:
    """Whether the graph computes it. A Python number that the caller gave gets its own plan."""
    return any(isinstance(x, ArrayInterface) and is_computed(x) for x in leaves_of(value))


@composes(np.roll, shape=unchanged)
def roll(a: Array, shift: Any, axis: Fixed = None) -> Any:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    varies = _varies(shift)
    steps = as_indices(a._as_array(shift)) if varies else np.asarray(fixed(shift))
    shape = np.broadcast_shapes(steps.shape, np.shape(axis), (1,))
    if len(shape) > 1:
        raise ShapeError("the shifts and the axes are numbers or vectors")
    totals: dict[int, Any] = {}
    for step, dim in zip(np.broadcast_to(steps, shape), np.broadcast_to(axis, shape), strict=True):
        dim = axis_of(a, dim)
        totals[dim] = totals.get(dim, 0) + (step if varies else int(step))
    if not varies or not a.size:
        for dim, total in totals.items() if a.size else ():
            cut = -total % a.shape[dim]
            a = np.concatenate([along(a, dim, cut), along(a, dim, 0, cut)], dim)
        return np.copy(a)
    for dim, total in totals.items():
        # A negative position counts from the end.
        a = np.take(a, counting(a, a.shape[dim]) - total % a.shape[dim], dim)
    return a


@composes(np.tile)
def tile(A: Array, reps: Fixed) -> Any:
    reps = sizes(reps)
    rank = max(A.ndim, len(reps))
    reps, shape = (1,) * (rank - len(reps)) + reps, (1,) * (rank - A.ndim) + A.shape
    spaced = A.reshape([n for size in shape for n in (1, size)])
    repeated = np.broadcast_to(spaced, [n for pair in zip(reps, shape, strict=True) for n in pair])
    return np.copy(repeated).reshape(list(map(operator.mul, reps, shape)))


@composes(np.resize)
def resize(a: Array, new_shape: Fixed) -> Any:
    shape = sizes(new_shape)
    count = math.prod(shape)
    if not a.size:
        return np.zeros(shape, a.dtype)
    return np.copy(tile(a.ravel(), -(-count // a.size))[:count]).reshape(shape)


@composes(np.repeat)
def repeat(a: Array, repeats: Any, axis: Fixed = None) -> Any:
    a, axis = axis_or_flat(a, axis)
    length = a.shape[axis]
    if np.size(repeats) == 1:
        (count,) = sizes(np.ravel(fixed(repeats)))
        spaced = np.expand_dims(a, axis + 1)
        repeated = np.broadcast_to(spaced, resized(spaced.shape, axis + 1, count))
        return np.copy(repeated).reshape(resized(a.shape, axis, length * count))
    if not _varies(repeats):
        return np.take(a, np.repeat(np.arange(length), fixed(repeats)), axis)
    counts = as_indices(a._as_array(repeats))
    if counts.shape != (length,):
        raise ShapeError(f"counts of shape {counts.shape} do not fit an axis of size {length}")
    counts = checked(counts, counts >= 0, "a count cannot be negative")
    total = int(np.sum(counts))
    # The source moves on by one wherever the copies of an element end.
    ends = scattered(filled(a, total + 1, 0, np.int64), np.cumsum(counts), 1, "add")
    return np.take(a, np.cumsum(ends[:total]), axis)


@composes(np.delete)
def delete(arr: Array, obj: Any, axis: Fixed = None) -> Any:
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, axis_of(arr, axis))
    length = arr.shape[axis]
    if not _varies(obj):
        return rearranged(arr, {axis: np.delete(np.arange(length), fixed(obj))})
    index = arr._as_array(obj)
    if index.dtype.kind in "iu" and index.size == 1 and length > 1:
        gone = arr._wrap(positions_of(index.reshape(()).to_entry(), length, axis))
        places = counting(arr, length - 1)
        return np.take(arr, places + (places >= gone), axis)
    if index.dtype != bool:
        index = arr._wrap(update(np.zeros(length, bool), True, index, index=(ARRAY,)))
    if index.shape != (length,):
        raise ShapeError(f"a mask of shape {index.shape} does not fit an axis of size {length}")
    return np.compress(~index, arr, axis)


@composes(np.insert)
def insert(arr: Array, obj: Fixed, values: Array, axis: Fixed = None) -> Any:
    arr, axis = (arr.ravel(), 0) if axis is None else (arr, axis_of(arr, axis))
    length = arr.shape[axis]
    order = np.insert(np.arange(length), obj, -1)
    is_new = order < 0
    count = len(order) - length
    values = values.reshape((1,) * (arr.ndim - values.ndim) + values.shape).astype(arr.dtype)
    if count == 1:  # one place takes any number of values
        values = values if isinstance(obj, slice) or np.ndim(obj) else moved(values, 0, axis)
        block = np.broadcast_to(values, resized(arr.shape, axis, values.shape[axis]))
        cut = int(np.argmax(is_new))
        return np.concatenate([along(arr, axis, 0, cut), block, along(arr, axis, cut)], axis)
    order = np.insert(np.arange(length), obj, length + np.arange(count))
    block = np.broadcast_to(values, resized(arr.shape, axis, count))
    return rearranged(np.concatenate([arr, block], axis), {axis: order})


@composes("numpy.lib.stride_tricks.sliding_window_view", view=True)
def sliding_window_view(x: Array, window_shape: Fixed, axis: Fixed = None) -> Any:
    widths = sizes(window_shape)
    axes = [axis_of(x, dim) for dim in (range(x.ndim) if axis is None else integers(axis))]
    if len(widths) != len(axes):
        raise ShapeError(f"a window of shape {widths} does not fit {len(axes)} axes")
    windows = x
    for dim, width in zip(axes, widths, strict=True):
        count = windows.shape[dim] - width + 1
        if count < 1:
            raise ShapeError(f"a window of {width} does not fit an axis of {windows.shape[dim]}")
        if 0 < width <= _LONGEST_STACKED_WINDOW:
            shifted = [along(windows, dim, start, start + count) for start in range(width)]
            windows = moved(np.stack(shifted), 0, -1)
        else:
            rows = moved(windows, dim, -1)
            starts = counting(x, rows.size).reshape(rows.shape)[..., :count, None]
            windows = moved(pick(rows.ravel(), starts + counting(x, width)), -2, dim)
    return x._as_array(np.copy(windows))._as_view_of(x)
