"""Operators that read and write at indices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm.errors import ShapeError
from nnvm.formats.onnx.dtypes import INT64
from nnvm.formats.onnx.operators.common import (
    along,
    axes_of,
    axis_of,
    call,
    chosen,
    counting,
    on_axis,
    same_rank,
    same_shape,
    with_sizes,
)
from nnvm.formats.onnx.translation import translates
from nnvm.formats.translating import (
    Array,
    dims_of,
    items_of,
    known_value,
    rank_of,
    shape_of,
    size_of,
    sizes_in,
)
from nnvm.ir.shapes import Dims, normalize_axis
from nnvm.ops import fancy_indexing
from nnvm.ops.indexing import compress

_ENDLESS = 2**62
_MOST_COMPARED = 10_000  # each element of a slice takes nodes of its own
_SCATTER_MODES = {
    "none": "set",
    "add": "add",
    "mul": "multiply",
    "max": "maximum",
    "min": "minimum",
}


def _sliced_axes(x: Array, starts: Array, axes: Array) -> Sequence[int]:
    return axes_of(x, range(size_of(starts, 0)) if axes is None else items_of(axes))


def _sliced(x: Array, starts: Array, ends: Array, axes: Array, steps: Array) -> Dims:
    if axes is not None and known_value(axes) is None:
        return same_rank(x)
    return with_sizes(x, dict.fromkeys(_sliced_axes(x, starts, axes)))


@translates("Slice", shape=_sliced)
def _slice(x: Array, starts: Array, ends: Array, axes: Array, steps: Array) -> Array:
    index, sliced = [slice(None)] * rank_of(x), _sliced_axes(x, starts, axes)
    strides = [1] * len(sliced) if steps is None else items_of(steps)
    for axis, start, end, stride in zip(
        sliced, items_of(starts), items_of(ends), strides, strict=True
    ):
        if stride < 0 and start < -1:  # Python would take nothing from before the first element
            start = max(start, -size_of(x, axis))
        index[axis] = slice(start, None if end * stride >= _ENDLESS * abs(stride) else end, stride)
    return x[tuple(index)]


@translates("Gather")
def _gather(x: Array, indices: Array, *, axis: int) -> Array:
    # Plain indexing is a view, and keeps what is known of a vector of sizes.
    if indices.size == 1 and rank_of(indices) <= 1 and (value := known_value(indices)) is not None:
        taken = along(x, axis, value.item())
        return np.expand_dims(taken, axis_of(x, axis)) if value.ndim else taken
    return along(x, axis, indices)


def _elements(x: Array, indices: Array, axis: int) -> tuple[Any, ...]:
    """An index that has `indices` along one axis, and the position itself along the others."""
    rank, axis = rank_of(x), axis_of(x, axis)
    if rank_of(indices) != rank:
        raise ShapeError("its indices and its data differ in rank")
    return tuple(
        indices if dim == axis else on_axis(counting(size_of(indices, dim)), dim, rank)
        for dim in range(rank)
    )


@translates("GatherElements", shape=lambda x, indices, axis: dims_of(indices))
def gather_elements(x: Array, indices: Array, *, axis: int) -> Array:
    return x[_elements(x, indices, axis)]


def _tuples(indices: Array) -> list[Array]:
    return [indices[..., place] for place in range(size_of(indices, -1))]


def _gathered(x: Array, indices: Array, batch_dims: int) -> Dims:
    return dims_of(indices)[:-1] + dims_of(x)[batch_dims + size_of(indices, -1) :]


@translates("GatherND", shape=_gathered)
def _gather_tuples(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    rank, sizes = rank_of(indices) - 1, [size_of(x, axis) for axis in range(batch_dims)]
    if not 0 <= batch_dims <= rank or sizes != [size_of(indices, n) for n in range(batch_dims)]:
        raise ShapeError(f"its indices and its data do not share {batch_dims} batch axes")
    batches = [on_axis(counting(size), axis, rank) for axis, size in enumerate(sizes)]
    if not size_of(indices, -1):
        x = x[(*[slice(None)] * batch_dims, *[None] * (rank - batch_dims))]
        return np.broadcast_to(x, shape_of(indices)[:-1] + shape_of(x)[rank:])
    return x[(*batches, *_tuples(indices))]


def scattered(x: Array, key: Any, updates: Array, reduction: str = "none") -> Array:
    template, arrays = fancy_indexing.split_key(key)
    mode = chosen("reduction", reduction, _SCATTER_MODES)
    return call(fancy_indexing.update, x, updates, *arrays, index=template, mode=mode)


def _scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int, reduction: str = "none"
) -> Array:
    return scattered(x, _elements(x, indices, axis), updates, reduction)


translates("ScatterElements", shape=same_shape)(_scatter_elements)
translates("Scatter", shape=same_shape)(_scatter_elements)


@translates("ScatterND", shape=same_shape)
def _scatter_tuples(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    if size_of(indices, -1):
        return scattered(x, tuple(_tuples(indices)), updates, reduction)
    return scattered(x[None], np.zeros(shape_of(indices)[:-1], INT64), updates, reduction)[0]


@translates("TensorScatter", shape=same_shape)
def _write_to_cache(cache: Array, update: Array, starts: Array, *, axis: int, mode: str) -> Array:
    rank, axis = rank_of(cache), axis_of(cache, axis)
    places: Any = on_axis(counting(size_of(update, axis)), axis, rank)
    if starts is not None:
        places = on_axis(starts, 0, rank) + places
    if chosen("mode", mode, {"linear": False, "circular": True}):
        places = places % size_of(cache, axis)
    key = list(_elements(cache, update, axis))
    key[axis] = places
    return scattered(cache, tuple(key), update)


def _one_hot_shape(indices: Array, depth: Array, values: Array, axis: int) -> Dims:
    dims, axis = dims_of(indices), normalize_axis(axis, rank_of(indices) + 1)
    return (*dims[:axis], sizes_in(depth)[0] if depth.dtype.kind == "i" else None, *dims[axis:])


@translates("OneHot", dtype=lambda indices, depth, values, axis: values.dtype, shape=_one_hot_shape)
def _one_hot(indices: Array, depth: Array, values: Array, *, axis: int) -> Array:
    (count,) = map(int, items_of(depth))
    places = np.expand_dims(indices.astype(INT64), axis)
    classes = on_axis(counting(count), axis, rank_of(places))
    return np.where(np.where(places < 0, places + count, places) == classes, values[1], values[0])


@translates(
    "Compress", shape=lambda x, mask, axis: (None,) if axis is None else with_sizes(x, {axis: None})
)
def _compress(x: Array, mask: Array, *, axis: int | None = None) -> Array:
    if axis is None:
        x, axis = x.reshape(-1), 0
    count = min(size_of(x, axis), size_of(mask, 0))
    return compress(along(x, axis, slice(count)), mask[:count], axis=axis_of(x, axis))


@translates("NonZero", dtype=INT64, shape=lambda x: (rank_of(x), None))
def non_zero(x: Array) -> Array:
    if not (shape := shape_of(x)):
        return compress(np.zeros((0, 1), INT64), x.reshape(1) != 0, axis=1)
    places = call(compress, counting(x.size), x.reshape(x.size) != 0)
    steps = np.cumprod((1, *shape[:0:-1]))[::-1]
    return places // np.maximum(steps, 1)[:, None] % np.maximum(shape, 1)[:, None]


@translates("ReverseSequence", shape=same_shape)
def _reverse_sequences(x: Array, lengths: Array, *, batch_axis: int, time_axis: int) -> Array:
    if {batch_axis, time_axis} != {0, 1}:
        raise ShapeError("its axes of batch and time are the first two")
    times, samples = (on_axis(counting(size_of(x, n)), n, 2) for n in (time_axis, batch_axis))
    lengths = on_axis(lengths, batch_axis, 2)
    sources = np.where(times < lengths, lengths - 1 - times, times)
    return x[samples, sources] if time_axis else x[sources, samples]


def _unique_shapes(x: Array, axis: int | None, **_: Any) -> list[Dims]:
    return [(None,) if axis is None else with_sizes(x, {axis: None}), *[(None,)] * 3]


@translates("Unique", dtype=lambda x, **_: [x.dtype, INT64, INT64, INT64], shape=_unique_shapes)
def _unique(x: Array, *, sorted: int, axis: int | None = None) -> list[Array]:
    shape = shape_of(x)
    if axis is not None and math.prod(np.delete(shape, axis).tolist()) > _MOST_COMPARED:
        raise ShapeError(f"the slices of {shape} have over {_MOST_COMPARED:,} elements to compare")
    values, firsts, inverse, counts = np.unique(x, True, True, True, axis)
    if sorted:
        return [values, firsts, inverse.reshape(-1), counts]
    order = np.argsort(firsts)
    renumbered = np.argsort(order)[inverse.reshape(-1)]
    return [along(values, axis or 0, order), firsts[order], renumbered, counts[order]]
