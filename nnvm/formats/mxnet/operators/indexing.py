"""Slices, and reading at computed positions. MXNet's indices are mostly floats."""

from typing import Any, Literal

import numpy as np

from nnvm import symbol as sym
from nnvm.errors import ShapeError
from nnvm.formats.mxnet.attributes import FLOAT32, Bounds, DType, Ints
from nnvm.formats.mxnet.operators.shapes import along, without_scalar
from nnvm.formats.mxnet.translation import dtype_of, translates
from nnvm.formats.translating import Array, dims_of, rank_of, shape_of, size_of
from nnvm.ir.shapes import normalize_axis


def _whole(index: Array, dtype: type[np.int32 | np.int64] = np.int64) -> Array:
    """As MXNet converts on x86-64: a float that does not fit becomes the lowest integer."""
    if dtype_of(index).kind == "f":
        lowest = float(np.iinfo(dtype).min)
        index = index.astype(np.promote_types(dtype_of(index), np.float32))
        index = np.where(abs(index) < -lowest, index, lowest)
    return index.astype(dtype).astype(np.int64)


def clipped_index(index: Array, size: int) -> Array:
    return np.clip(_whole(index), 0, size - 1)


def _index(index: Array, size: int, mode: str) -> Array:
    if mode == "clip":
        return clipped_index(index, size)
    return _whole(index) % size if mode == "wrap" else _whole(index)


@translates("slice", "crop")
def slice_(data: Array, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Array:
    bounds = zip(begin, end, step or [None] * len(begin), strict=True)
    return data[tuple(slice(*each) for each in bounds)]


@translates("slice_axis")
def slice_axis(data: Array, *, axis: int, begin: int, end: int | None) -> Array:
    if end is not None and isinstance(size := dims_of(data)[axis], int) and abs(end) > size:
        raise ShapeError(f"its end {end} lies beyond an axis of {size}")
    return along(data, axis, slice(begin, end))


def _window(data: Array, spans: dict[int, tuple[int, int]]) -> Array:
    """`spans` has a start and a length by axis."""
    for axis, (start, length) in spans.items():
        if not 0 <= start <= size_of(data, axis) - length:
            raise ShapeError(
                f"an axis of {size_of(data, axis)} lacks {length} elements from {start}"
            )
        data = along(data, axis, slice(start, start + length))
    return data


@translates("slice_like")
def slice_like(data: Array, shape_like: Array, *, axes: Ints = ()) -> Array:
    rank = rank_of(data)
    chosen = [normalize_axis(axis, rank) for axis in axes or range(rank)]
    return _window(data, {axis: (0, size_of(shape_like, axis)) for axis in chosen})


@translates("Crop", inputs=lambda num_args, **_: num_args)
def crop(
    data: Array,
    crop_like: Array = None,
    *,
    num_args: Literal[1, 2],
    offset: Ints = (0, 0),
    h_w: Ints = (0, 0),
    center_crop: bool = False,
) -> Array:
    height, width = h_w if crop_like is None else (size_of(crop_like, 2), size_of(crop_like, 3))
    top, left = offset
    if center_crop:
        top, left = (size_of(data, 2) - height) // 2, (size_of(data, 3) - width) // 2
    return _window(data, {2: (top, height), 3: (left, width)})


@translates("take")
def take(
    a: Array, indices: Array, *, axis: int = 0, mode: Literal["clip", "raise", "wrap"] = "clip"
) -> Array:
    return along(a, axis, _index(indices, size_of(a, axis), mode))


@translates("pick", "choose_element_0index")
def pick(
    data: Array,
    index: Array,
    *,
    axis: int = -1,
    keepdims: bool = False,
    mode: Literal["clip", "wrap"] = "clip",
    np_shape: bool = False,
) -> Array:
    shape = list(shape_of(data))
    size, shape[axis] = shape[axis], 1
    places = _index(_whole(index, np.int32), size, mode)
    picked = np.take_along_axis(data, places.reshape(shape), axis)
    return picked if keepdims else without_scalar(np.squeeze(picked, axis), np_shape)


@translates("batch_take")
def batch_take(a: Array, indices: Array) -> Array:
    return pick(a, indices)


@translates("gather_nd")
def gather_nd(data: Array, indices: Array) -> Array:
    # MXNet adds the size to a negative coordinate before it drops the fraction.
    whole = np.floor(indices) if dtype_of(indices).kind == "f" else indices
    coordinates = whole.astype(np.int64)
    return data[tuple(coordinates[axis] for axis in range(size_of(indices, 0)))]


@translates("one_hot")
def one_hot(
    indices: Array,
    *,
    depth: int,
    on_value: float = 1.0,
    off_value: float = 0.0,
    dtype: DType = FLOAT32,
) -> Array:
    is_on: Any = _whole(indices, np.int32)[..., None] == sym.arange(stop=depth)
    return np.where(is_on, *np.array([on_value, off_value]).astype(dtype))
