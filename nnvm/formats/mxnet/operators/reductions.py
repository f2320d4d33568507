"""Reductions, sorting and products."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from nnvm import symbol as sym
from nnvm._core.graph.values import TensorType
from nnvm.errors import ShapeError
from nnvm.formats.mxnet.attributes import FLOAT32, Count, DType, Ints
from nnvm.formats.mxnet.operators.elementwise import divide
from nnvm.formats.mxnet.operators.shapes import along, swap_axes, without_scalar
from nnvm.formats.mxnet.translation import dtype_of, translates
from nnvm.formats.translating import Array, rank_of, shape_of, size_of
from nnvm.ir.shapes import normalize_axes

Storage = Literal["csr", "default", "row_sparse"]


def _mean(data: Array, axis: Ints | None, keepdims: bool) -> Array:
    """Integers are summed in their own dtype, in which the sum wraps round."""
    if dtype_of(data).kind not in "iu":
        return np.mean(data, axis=axis, keepdims=keepdims)
    count = math.prod(shape_of(data)[each] for each in normalize_axes(axis, rank_of(data)))
    total = np.sum(data, axis=axis, keepdims=keepdims).astype(dtype_of(data))
    return divide(total.astype(np.int64), count)


_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "sum sum_axis": np.sum,
    "mean": _mean,
    "prod": np.prod,
    "max max_axis": np.max,
    "min min_axis": np.min,
    "nansum": np.nansum,
    "nanprod": np.nanprod,
}


def _register_reduction(names: str, function: Callable[..., Array]) -> None:
    @translates(*names.split())
    def reduce(
        data: Array,
        *,
        axis: Ints | None = None,
        keepdims: bool = False,
        exclude: bool = False,
        np_shape: bool = False,
    ) -> Array:
        if axis and exclude:
            kept = normalize_axes(axis, rank_of(data))
            axis = tuple(each for each in range(rank_of(data)) if each not in kept)
        elif not axis:
            axis = None
        return without_scalar(function(data, axis=axis, keepdims=keepdims), np_shape)


for _names, _function in _REDUCTIONS.items():
    _register_reduction(_names, _function)


@translates(
    "norm", dtype=lambda data, out_dtype, **_: data.dtype if out_dtype is None else out_dtype
)
def norm(
    data: Array,
    *,
    ord: Literal[1, 2] = 2,
    axis: Ints | None = None,
    out_dtype: DType | None = None,
    keepdims: bool = False,
    np_shape: bool = False,
) -> Array:
    sizes, axes = abs(data.astype(np.float64)), axis or None
    if ord == 1:
        return without_scalar(np.sum(sizes, axis=axes, keepdims=keepdims), np_shape)
    unit: Array = 1
    if dtype_of(data) == np.float64:  # no narrower number's square overflows in float64
        largest = np.max(sym.stop_gradient(sizes), axis=axes, keepdims=True)
        unit = np.where((largest > 0) & (largest < np.inf), largest, 1)
    lengths = unit * np.sqrt(np.sum((sizes / unit) ** 2, axis=axes, keepdims=True))
    # Each of these axes has one element by now, so the sum only removes them.
    return without_scalar(np.sum(lengths, axis=axes, keepdims=keepdims), np_shape)


def _register_search(function: Callable[..., Array]) -> None:
    @translates(function.__name__)
    def search(
        data: Array, *, axis: int | None = None, keepdims: bool = False, np_shape: bool = False
    ) -> Array:
        return without_scalar(function(data, axis, keepdims=keepdims), np_shape)


_register_search(np.argmax)
_register_search(np.argmin)


@translates("argmax_channel")
def argmax_channel(data: Array) -> Array:
    return np.argmax(data, 1)


def _ordered(data: Array, axis: int | None, is_ascend: bool) -> tuple[Array, Array, int]:
    """The data, its order, and their axis. Equal elements keep their order in both directions."""
    data, axis = (data.reshape(-1), 0) if axis is None else (data, axis)
    if is_ascend:
        return data, np.argsort(data, axis, stable=True), axis
    last, backwards = size_of(data, axis) - 1, slice(None, None, -1)
    order = np.argsort(along(data, axis, backwards), axis, stable=True)
    return data, last - along(order, axis, backwards), axis


@translates("sort")
def sort(data: Array, *, axis: int | None = -1, is_ascend: bool = True) -> Array:
    ordered = np.sort(data, axis)
    return ordered if is_ascend else along(ordered, axis or 0, slice(None, None, -1))


@translates("argsort")
def argsort(
    data: Array, *, axis: int | None = -1, is_ascend: bool = True, dtype: DType = FLOAT32
) -> Array:
    return _ordered(data, axis, is_ascend)[1]


def _top_dtypes(data: TensorType, ret_typ: str, dtype: Any, **_: Any) -> Any:
    return {"both": [data.dtype, dtype], "indices": dtype}.get(ret_typ, data.dtype)


@translates("topk", outputs=lambda ret_typ, **_: 1 + (ret_typ == "both"), dtype=_top_dtypes)
def topk(
    data: Array,
    *,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["both", "indices", "mask", "value"] = "indices",
    is_ascend: bool = False,
    dtype: DType = FLOAT32,
) -> Array:
    x, order, axis = _ordered(data, axis, is_ascend)
    k = k if k > 0 else size_of(x, axis)
    if k > size_of(x, axis):
        raise ShapeError(f"an axis of {size_of(x, axis)} has no top {k}")
    if ret_typ == "mask":
        return (np.argsort(order, axis) < k).reshape(shape_of(data))
    top = along(order, axis, slice(k))
    values = np.take_along_axis(x, top, axis)
    return {"both": [values, top], "indices": top, "value": values}[ret_typ]


@translates("dot")
def dot(
    lhs: Array,
    rhs: Array,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Storage | None = None,
) -> Array:
    """Transposing only moves the axis that is summed over from one end to the other."""
    axes = 0 if transpose_a else rank_of(lhs) - 1, rank_of(rhs) - 1 if transpose_b else 0
    return without_scalar(np.tensordot(lhs, rhs, axes), False)


def _swapped(x: Array, is_wanted: bool) -> Array:
    return swap_axes(x, dim1=-1, dim2=-2) if is_wanted else x


@translates("batch_dot")
def batch_dot(
    lhs: Array,
    rhs: Array,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: Storage | None = None,
) -> Array:
    return _swapped(lhs, transpose_a) @ _swapped(rhs, transpose_b)


@translates("_linalg_gemm2", "linalg_gemm2")
def scaled_product(
    a: Array,
    b: Array,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    axis: Literal[-2] = -2,
) -> Array:
    return batch_dot(a, b, transpose_a=transpose_a, transpose_b=transpose_b) * alpha


def _by_head(interleaved: Array, heads: int, part: int) -> Array:
    """The queries, keys or values of (time, batch, features), as (batch * heads, time, width)."""
    steps, batch, _ = shape_of(interleaved)
    return interleaved.reshape(steps, batch * heads, 3, -1)[:, :, part].transpose(1, 0, 2)


@translates("_contrib_interleaved_matmul_selfatt_qk")
def attention_scores(queries_keys_values: Array, *, heads: Count) -> Array:
    queries, keys = (_by_head(queries_keys_values, heads, part) for part in (0, 1))
    return queries / math.sqrt(size_of(queries, 2)) @ keys.transpose(0, 2, 1)


@translates("_contrib_interleaved_matmul_selfatt_valatt")
def attended_values(queries_keys_values: Array, attention: Array, *, heads: Count) -> Array:
    mixed = attention @ _by_head(queries_keys_values, heads, 2)
    return mixed.transpose(1, 0, 2).reshape(*shape_of(queries_keys_values)[:2], -1)
