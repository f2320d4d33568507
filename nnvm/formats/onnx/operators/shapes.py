"""Operators that make, measure and rearrange arrays."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.values import Literal, TensorType
from nnvm.errors import InvalidValueError, ShapeError
from nnvm.formats.onnx.dtypes import FLOAT32, INT64, dtype_for
from nnvm.formats.onnx.operators.common import (
    along,
    axes_of,
    axis_of,
    call,
    chosen,
    same_rank,
    same_shape,
    widened,
    with_sizes,
)
from nnvm.formats.onnx.translation import step, translates
from nnvm.formats.translating import Array, dims_of, items_of, rank_of, shape_of, size_of, sizes_in
from nnvm.ir.deferred import NotYet
from nnvm.ir.dims import Dim, add_dims, floor_divide_dims, is_never_negative, multiply_dims
from nnvm.ir.shapes import Dims, broadcast_shapes
from nnvm.ir.sources import constant
from nnvm.ops import assembly, sizes, views
from nnvm.ops.network.sliding import check_margin


def _constant_array(**given: Any) -> Any:
    values = {key: value for key, value in given.items() if value is not None}
    if len(values) != 1:
        raise InvalidValueError("it needs exactly one value")
    key, value = values.popitem()
    return np.asarray(value, FLOAT32 if "float" in key else INT64 if "int" in key else None)


@translates("Constant", dtype=lambda **given: _constant_array(**given).dtype)
def _constant(
    *,
    value: Any = None,
    sparse_value: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Array:
    return constant(value=Literal.sharing(_constant_array(**locals())))


@translates("ConstantOfShape", dtype=lambda shape, value: FLOAT32 if value is None else value.dtype)
def _filled(shape: Array, *, value: Any = None) -> Array:
    return views.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape=shape)


def _eye_dtype(x: Array, dtype: int | None, **_: Any) -> Any:
    return x.dtype if dtype is None else dtype_for(dtype)


@translates("EyeLike", dtype=_eye_dtype, shape=same_shape)
def _eye(x: Array, *, k: int, dtype: int | None = None) -> Array:
    rows, columns = (call(sizes.arange, stop=size) for size in shape_of(x))
    return rows[:, None] + k == columns


@translates("Range")
def _range(start: Array, limit: Array, delta: Array) -> Array:
    start, limit, delta = (widened(x.reshape(())) for x in (start, limit, delta))
    if start.dtype.kind == "i":
        return sizes.arange(start=start, stop=limit, step=delta, dtype=start.dtype)
    count = np.ceil((limit - start).astype(float) / delta).astype(INT64)
    return start + call(sizes.arange, stop=count, dtype=start.dtype) * delta


@translates("Shape", dtype=INT64)
def _shape(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    whole = call(sizes.shape, x)
    return whole if (start, end) == (0, None) else whole[start:end]


translates("Size", dtype=INT64)(lambda x: sizes.size(x))
translates("Concat")(lambda *arrays, axis: assembly.concatenate(*arrays, axis=axis))
translates("Transpose")(lambda x, *, perm=None: views.transpose(x, axes=perm))


def _trusted_sizes(shape: Array) -> list[Dim]:
    """A formula that may come to -1 does not stand for itself."""
    return [x if isinstance(x, int) or is_never_negative(x) else None for x in sizes_in(shape)]


def _reshaped(x: Array, shape: Array, allowzero: int) -> Dims:
    known = x.to_entry().shape
    wanted = [
        size if size != 0 or allowzero else known and known[axis]
        for axis, size in enumerate(_trusted_sizes(shape))
    ]
    result: Dims = views.reshape.infer(TensorType(known), shape=tuple(wanted)).shape
    return result


@translates("Reshape", shape=_reshaped)
def _reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    given = enumerate(items_of(shape))
    return x.reshape([size if size or allowzero else size_of(x, axis) for axis, size in given])


def _flattened(x: Array, axis: int) -> Dims:
    dims = dims_of(x)
    if not -len(dims) <= axis <= len(dims):
        raise ShapeError(f"an array of {len(dims)} axes cannot be flattened at {axis}")
    return multiply_dims(dims[:axis]), multiply_dims(dims[axis:])


@translates("Flatten", shape=_flattened)
def _flatten(x: Array, *, axis: int) -> Array:
    rows, columns = _flattened(x, axis)
    if not isinstance(columns, int) or not (columns or isinstance(rows, int)):
        raise NotYet
    return x.reshape(rows if isinstance(rows, int) else -1, columns)


@translates("Squeeze", shape=lambda x, axes: None if axes is None else _rank_after(x, axes, -1))
def _squeeze(x: Array, axes: Array) -> Array:
    return views.squeeze(x, axis=None if axes is None else items_of(axes))


@translates("Unsqueeze", shape=lambda x, axes: _rank_after(x, axes, 1))
def _unsqueeze(x: Array, axes: Array) -> Array:
    return views.expand_dims(x, axis=items_of(axes))


def _rank_after(x: Array, axes: Array, change: int) -> Dims:
    return (None,) * (rank_of(x) + change * len(sizes_in(axes)))


@translates("Expand", shape=lambda x, shape: broadcast_shapes(dims_of(x), tuple(sizes_in(shape))))
def _expand(x: Array, shape: Array) -> Array:
    return views.broadcast_to(x, shape=broadcast_shapes(shape_of(x), tuple(items_of(shape))))


def _tiled(x: Array, repeats: Array) -> Dims:
    return tuple(map(multiply_dims, zip(dims_of(x), sizes_in(repeats), strict=True)))


@translates("Tile", shape=_tiled)
def _tile(x: Array, repeats: Array) -> Array:
    pairs = list(zip(items_of(repeats), shape_of(x), strict=True))
    apart = x.reshape([n for _, size in pairs for n in (1, size)])
    return np.broadcast_to(apart, list(itertools.chain(*pairs))).reshape(
        list(map(math.prod, pairs))
    )


def pieces(x: Array, lengths: Sequence[int], axis: int) -> list[Array]:
    if sum(lengths) != size_of(x, axis) or min(lengths, default=0) < 0:
        raise ShapeError(f"an axis of {size_of(x, axis)} does not split into {list(lengths)}")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [along(x, axis, slice(*pair)) for pair in bounds]


def _split_shapes(x: Array, split: Array, axis: int, outputs: int, **_: Any) -> list[Dims]:
    lengths = [None] * outputs if split is None else sizes_in(split)
    return [with_sizes(x, {axis: n}) for n, _ in zip(lengths, range(outputs), strict=True)]


@translates("Split", shape=_split_shapes)
def _split(
    x: Array, split: Array, *, axis: int, outputs: int, num_outputs: int | None = None
) -> list[Array]:
    size = size_of(x, axis)
    if split is not None:
        lengths = items_of(split)
    elif num_outputs is None:
        lengths = [size // outputs] * outputs
    else:
        length = -(-size // outputs)
        lengths = [length] * (outputs - 1) + [size - length * (outputs - 1)]
    if {len(lengths), num_outputs or outputs} != {outputs}:
        raise ShapeError(f"its {outputs} outputs are not as many as its parts")
    return pieces(x, lengths, axis)


def _margins(x: Array, pads: Sequence[Any], axes: Array) -> dict[int, tuple[Any, Any]]:
    padded = axes_of(x, None if axes is None else items_of(axes))
    pairs = zip(pads[: len(padded)], pads[len(padded) :], strict=True)
    return dict.fromkeys(range(rank_of(x)), (0, 0)) | dict(zip(padded, pairs, strict=True))


def _padded(x: Array, pads: Array, value: Array, axes: Array, **_: Any) -> Dims:
    margins = _margins(x, sizes_in(pads), axes)
    return tuple(add_dims([size, *margins[axis]]) for axis, size in enumerate(dims_of(x)))


@translates("Pad", shape=_padded)
def _pad(x: Array, pads: Array, value: Array, axes: Array, *, mode: Any) -> Array:
    margins = _margins(x, items_of(pads), axes).values()
    kept = [
        slice(max(-before, 0), size + min(after, 0))
        for size, (before, after) in zip(shape_of(x), margins, strict=True)
    ]
    if any(each.start > each.stop for each in kept):
        raise ShapeError("its negative pads remove more than an axis holds")
    chosen("mode", mode, dict.fromkeys(["constant", "reflect", "edge", "wrap"]))
    fill = (
        {"constant_values": value.reshape(())} if mode == "constant" and value is not None else {}
    )
    widths = [(max(before, 0), max(after, 0)) for before, after in margins]
    if mode != "constant":
        for pair, size in zip(widths, shape_of(x), strict=True):
            check_margin("padding", max(pair), size)
    return np.pad(x[tuple(kept)], widths, mode, **fill) if widths else x


@translates("Trilu", shape=same_shape)
def _triangle(x: Array, k: Array, *, upper: int) -> Array:
    rows, columns = (call(sizes.arange, stop=size_of(x, axis)) for axis in (-2, -1))
    above, diagonal = columns - rows[:, None], 0 if k is None else k.reshape(())
    return np.where(above >= diagonal if upper else above <= diagonal, x, x.dtype.type(0))


# Where the two axes of a block and the channels lie, among the six axes of the deep array.
_BLOCK_ORDERS = {"DCR": (0, 3, 4, 1, 5, 2), "CRD": (0, 1, 4, 2, 5, 3)}


def _spread(x: Array, blocksize: int, **_: Any) -> Dims:
    batch, channels, *positions = dims_of(x)
    larger = [multiply_dims([size, blocksize]) for size in positions]
    return batch, floor_divide_dims(channels, blocksize**2), *larger


@translates("DepthToSpace", shape=_spread)
def _depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    (batch, channels, height, width), order = shape_of(x), chosen("mode", mode, _BLOCK_ORDERS)
    apart = np.array([batch, channels // blocksize**2, height, blocksize, width, blocksize])
    return x.reshape(apart[np.argsort(order)]).transpose(order).reshape(_spread(x, blocksize))


def _gathered(x: Array, blocksize: int, **_: Any) -> Dims:
    batch, channels, *positions = dims_of(x)
    smaller = [floor_divide_dims(size, blocksize) for size in positions]
    return batch, multiply_dims([channels, blocksize**2]), *smaller


@translates("SpaceToDepth", shape=_gathered)
def _space_to_depth(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    (batch, channels, height, width), order = shape_of(x), chosen("mode", mode, _BLOCK_ORDERS)
    apart = x.reshape(
        batch, channels, height // blocksize, blocksize, width // blocksize, blocksize
    )
    return apart.transpose(np.argsort(order)).reshape(_gathered(x, blocksize))


@step("MoveAxis", shape=same_rank)
def moved_axis(x: Array, *, source: int, destination: int) -> Array:
    if source == destination:
        return x
    return np.moveaxis(x, axis_of(x, source), axis_of(x, destination))


def _with_names(x: Array, names: Sequence[str | None]) -> Dims:
    pairs = zip(dims_of(x), names, strict=True)
    return tuple(name if size is None else size for size, name in pairs)


@step("Declared", shape=_with_names)
def declared(x: Array, *, names: Sequence[str | None]) -> Array:
    """Shows the names that the file gives to sizes that inference cannot tell. No run uses them."""
    if rank_of(x) == len(names) and _with_names(x, names) != dims_of(x):
        raise NotYet
    return x
