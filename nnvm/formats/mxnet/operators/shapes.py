"""Operators that make arrays, and those that rearrange or join them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from nnvm import symbol as sym
from nnvm._core.graph.values import MAX_RANK, TensorType
from nnvm.errors import AxisError, InvalidValueError, ShapeError
from nnvm.formats.mxnet.attributes import FLOAT32, Count, DType, Ints, Off
from nnvm.formats.mxnet.translation import dtype_of, translates
from nnvm.formats.translating import Array, rank_of, shape_of, size_of
from nnvm.ir.dims import Dim, multiply_dims
from nnvm.ir.shapes import Dims, normalize_axis
from nnvm.ops.functions import MAX_OUTPUTS
from nnvm.ops.network.sliding import check_margin
from nnvm.ops.views import reshape as plain_reshape

_COPY, _INFER, _COPY_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def along(x: Array, axis: int, item: Any) -> Array:
    """Indexes one axis, whatever the rank."""
    if not -MAX_RANK <= axis < MAX_RANK:
        raise AxisError(f"no array has an axis {axis}")
    if axis < 0:
        return x[..., item, *[slice(None)] * (-1 - axis)]
    return x[*[slice(None)] * axis, item]


def without_scalar(x: Array, np_shape: bool) -> Array:
    """Outside NumPy-shape mode, MXNet has no arrays without axes."""
    return x if np_shape or rank_of(x) else x.reshape(1)


# New arrays.


@translates("_full")
def full(
    *, value: float, shape: Ints = (), dtype: DType = FLOAT32, np_shape: bool = False
) -> Array:
    """A size that MXNet leaves open is 1 here, and broadcasts when it meets the data."""
    sizes = [1 if size == (-1 if np_shape else 0) else size for size in shape]
    return np.full_like(sym.zeros(shape=sizes, dtype=dtype), value)


def _register_filled(value: float, name: str) -> None:
    @translates(name)
    def filled(*, shape: Ints = (), dtype: DType = FLOAT32, np_shape: bool = False) -> Array:
        return full(value=value, shape=shape, dtype=dtype, np_shape=np_shape)


_register_filled(0, "_zeros")
_register_filled(1, "_ones")


def _counting(count: int, start: float, step: float, repeat: int, dtype: Any) -> Array:
    steps = (sym.arange(stop=count) // repeat).astype(dtype)
    return steps * np.array(step).astype(dtype) + np.array(start).astype(dtype)


@translates("_arange")
def arange(
    *,
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: Off = False,
    dtype: DType = FLOAT32,
) -> Array:
    start, stop = (0, start) if stop is None else (start, stop)
    return _counting(math.ceil((stop - start) / step) * repeat, start, step, repeat, dtype)


@translates("_contrib_arange_like")
def arange_like(
    data: Array,
    *,
    start: float = 0.0,
    step: float = 1.0,
    repeat: Count = 1,
    axis: int | None = None,
) -> Array:
    shape = shape_of(data) if axis is None else (size_of(data, axis),)
    return _counting(math.prod(shape), start, step, repeat, dtype_of(data)).reshape(shape)


@translates("shape_array", dtype=lambda data: np.dtype(np.int64))
def shape_array(data: Array) -> Array:
    return sym.shape(data)


@translates("size_array", dtype=lambda data: np.dtype(np.int64))
def size_array(data: Array) -> Array:
    return sym.size(data).reshape(1)


# Reshaping.


def _flat_shape(data: TensorType) -> Dims:
    first, *rest = data.shape or (1,)
    return first, multiply_dims(rest)


@translates("Flatten", "flatten", shape=_flat_shape)
def flatten(data: Array) -> Array:
    return data.reshape(_flat_shape(TensorType(shape_of(data))))


def _completed(old: Dims, new: Sequence[Dim]) -> Dims:
    """The new shape with its -1 worked out, once it is known to hold the same elements."""
    assert plain_reshape.infer is not None
    shape: Dims = plain_reshape.infer(TensorType(old), shape=tuple(new)).shape
    return shape


def _decoded(old: Dims, codes: Sequence[int]) -> list[Dim]:
    """The new sizes, of which one may still be -1."""
    sizes, pending = list(old), list(codes)
    new: list[Dim] = []
    while pending:
        code = pending.pop(0)
        count = {_COPY_REST: len(sizes), _MERGE: 2}.get(code, 1)
        taken, sizes = sizes[:count], sizes[count:]
        is_short = len(taken) < count and code in (_COPY, _MERGE, _SPLIT)
        if is_short or code < _SPLIT or (code == _SPLIT and len(pending) < 2):
            raise ShapeError(f"the codes {tuple(codes)} do not suit an array of {len(old)} axes")
        if code == _SPLIT:
            pair, pending = pending[:2], pending[2:]
            new += _completed(tuple(taken), pair)
        elif code == _MERGE:
            new.append(multiply_dims(taken))
        else:
            new += taken if code in (_COPY, _COPY_REST) else [code]
    return new


def _reshaped(
    data: TensorType, shape: Ints, reverse: bool, target_shape: Ints, keep_highest: bool
) -> Dims:
    order = -1 if reverse else 1
    if shape:
        new = _decoded(data.shape[::order], shape[::order])[::order]
    elif target_shape:
        new = [size or _INFER for size in target_shape]
        new[:keep_highest] = data.shape[:keep_highest]
    else:
        raise InvalidValueError("it needs a shape")
    return _completed(data.shape, new)


@translates("Reshape", "reshape", shape=_reshaped)
def reshape(
    data: Array,
    *,
    shape: Ints = (),
    reverse: bool = False,
    target_shape: Ints = (),
    keep_highest: bool = False,
) -> Array:
    if shape and all(size > 0 or size == _INFER for size in shape):
        return data.reshape(shape)
    known = TensorType(shape_of(data))
    return data.reshape(_reshaped(known, shape, reverse, target_shape, keep_highest))


@translates("reshape_like")
def reshape_like(
    lhs: Array,
    rhs: Array,
    *,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Array:
    shape = list(shape_of(lhs))
    shape[lhs_begin:lhs_end] = shape_of(rhs)[rhs_begin:rhs_end]
    return lhs.reshape(shape)


@translates("expand_dims")
def expand_dims(data: Array, *, axis: int) -> Array:
    return np.expand_dims(data, axis)


@translates("squeeze")
def squeeze(data: Array, *, axis: Ints | None = None, np_shape: bool = False) -> Array:
    if axis is None:
        axis = tuple(n for n, size in enumerate(shape_of(data)) if size == 1)
    return without_scalar(np.squeeze(data, axis), np_shape)


@translates("transpose")
def transpose(data: Array, *, axes: Ints = ()) -> Array:
    return np.transpose(data, axes or None)


@translates("SwapAxis", "swapaxes")
def swap_axes(data: Array, *, dim1: int = 0, dim2: int = 0) -> Array:
    order = list(range(rank_of(data)))
    order[dim1], order[dim2] = order[dim2], order[dim1]
    return np.transpose(data, order)


@translates("reverse", "flip")
def reverse(data: Array, *, axis: Ints) -> Array:
    for each in axis:
        data = along(data, each, slice(None, None, -1))
    return data


@translates("depth_to_space")
def depth_to_space(data: Array, *, block_size: Count) -> Array:
    (batch, channels, height, width), n = shape_of(data), block_size
    apart = data.reshape(batch, n, n, channels // n**2, height, width).transpose(0, 3, 4, 1, 5, 2)
    return apart.reshape(batch, channels // n**2, height * n, width * n)


@translates("space_to_depth")
def space_to_depth(data: Array, *, block_size: Count) -> Array:
    (batch, channels, height, width), n = shape_of(data), block_size
    apart = data.reshape(batch, channels, height // n, n, width // n, n).transpose(0, 3, 5, 1, 2, 4)
    return apart.reshape(batch, channels * n**2, height // n, width // n)


# Repeating.


@translates("broadcast_to")
def broadcast_to(data: Array, *, shape: Ints) -> Array:
    return np.broadcast_to(
        data, [new or old for new, old in zip(shape, shape_of(data), strict=True)]
    )


def _broadcast_axes(data: Array, axes: Sequence[int], sizes: Sequence[int]) -> Array:
    shape = list(shape_of(data))
    for axis, size in zip(axes, sizes, strict=True):
        shape[axis] = size
    return np.broadcast_to(data, shape)


@translates("broadcast_axis", "broadcast_axes")
def broadcast_axis(data: Array, *, axis: Ints = (), size: Ints = ()) -> Array:
    return _broadcast_axes(data, axis, size)


@translates("broadcast_like")
def broadcast_like(
    lhs: Array, rhs: Array, *, lhs_axes: Ints | None = None, rhs_axes: Ints | None = None
) -> Array:
    if lhs_axes is None and rhs_axes is None:
        return np.broadcast_to(lhs, shape_of(rhs))
    return _broadcast_axes(lhs, lhs_axes or (), [size_of(rhs, axis) for axis in rhs_axes or ()])


@translates("tile")
def tile(data: Array, *, reps: Ints) -> Array:
    return np.tile(data, reps)


@translates("repeat")
def repeat(data: Array, *, repeats: int, axis: int | None = None) -> Array:
    return np.repeat(data, repeats, axis)


@translates("Pad", "pad")
def pad(
    data: Array,
    *,
    mode: Literal["constant", "edge", "reflect"],
    pad_width: Ints,
    constant_value: float = 0.0,
) -> Array:
    pairs = list(zip(pad_width[::2], pad_width[1::2], strict=True))
    if mode == "constant":
        return np.pad(data, pairs, constant_values=constant_value)
    for pair, size in zip(pairs, shape_of(data), strict=True):
        check_margin("padding", max(pair), size)
    return np.pad(data, pairs, mode)


# Joining and splitting.


def _stretched(arrays: Sequence[Array], but: int | None) -> list[Array]:
    """Gives the sizes that a `_zeros` left open to the arrays that come from it."""
    shapes = [list(shape_of(x)) for x in arrays]
    for axis, sizes in enumerate(zip(*shapes, strict=True)):
        if but is None or axis != normalize_axis(but, len(shapes[0])):
            for shape in shapes:
                shape[axis] = max(sizes)
    return list(map(np.broadcast_to, arrays, shapes))


@translates("Concat", "concat", "_rnn_param_concat")
def concat(*arrays: Array, num_args: Count, dim: int = 1, has_open_sizes: bool = False) -> Array:
    return np.concatenate(_stretched(arrays, dim) if has_open_sizes else arrays, dim)


@translates("stack")
def stack(*arrays: Array, num_args: Count, axis: int = 0, has_open_sizes: bool = False) -> Array:
    return np.stack(_stretched(arrays, None) if has_open_sizes else arrays, axis)


def _pieces(data: Array, axis: int, edges: Sequence[int], squeeze_axis: bool) -> list[Array]:
    pieces = [along(data, axis, slice(*span)) for span in itertools.pairwise(edges)]
    return [without_scalar(np.squeeze(x, axis), False) for x in pieces] if squeeze_axis else pieces


def _even_edges(size: int, count: int) -> list[int]:
    if size % count:
        raise ShapeError(f"an axis of {size} does not split into {count} equal parts")
    return [size // count * n for n in range(count + 1)]


@translates("SliceChannel", "split", outputs=lambda num_outputs, **_: num_outputs)
def split(
    data: Array, *, num_outputs: Count, axis: int = 1, squeeze_axis: bool = False
) -> list[Array]:
    return _pieces(data, axis, _even_edges(size_of(data, axis), num_outputs), squeeze_axis)


def _count_sections(indices: Ints, sections: int, **_: Any) -> int:
    if not 0 < (count := sections or len(indices)) <= MAX_OUTPUTS:
        raise InvalidValueError(f"it cannot make {count} parts")
    return count


@translates("_split_v2", outputs=_count_sections)
def split_at(
    data: Array, *, indices: Ints, axis: int = 1, squeeze_axis: bool = False, sections: int = 0
) -> list[Array]:
    size = size_of(data, axis)
    edges = _even_edges(size, sections) if sections else [*indices, size]
    return _pieces(data, axis, edges, squeeze_axis)
