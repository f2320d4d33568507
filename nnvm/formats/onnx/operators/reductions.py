"""Reductions, running totals, rankings and the softmax family."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm.errors import ShapeError
from nnvm.formats.onnx.dtypes import INT64
from nnvm.formats.onnx.operators.common import (
    along,
    axis_of,
    call,
    chosen,
    on_axis,
    same_rank,
    same_shape,
    widened,
    with_sizes,
)
from nnvm.formats.onnx.operators.indexing import gather_elements
from nnvm.formats.onnx.translation import Rule, translates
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
from nnvm.ir.shapes import Dims
from nnvm.ops import sequences
from nnvm.ops.elementwise import stop_gradient
from nnvm.ops.network import activations

Axes = tuple[int, ...] | None


def _extreme(function: Rule, end: int) -> Rule:
    """Of no elements, it is the `end` of the dtype's range."""

    def reduce(x: Array, axis: Axes, keepdims: bool) -> Array:
        if 0 not in (shape_of(x) if axis is None else [size_of(x, each) for each in axis]):
            return function(x, axis, keepdims=keepdims)
        ends: Any = (False, True) if x.dtype.kind == "b" else (-np.inf, np.inf)
        if x.dtype.kind in "iu":
            ends = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
        return np.full_like(np.sum(x, axis, keepdims=keepdims), x.dtype.type(ends[end]), x.dtype)

    return reduce


_largest = _extreme(np.max, 0)


def _log_sum_exp(x: Array, axis: Axes, keepdims: bool) -> Array:
    x = widened(x) if x.dtype.kind == "f" else x.astype(float)
    peak = call(stop_gradient, _largest(x, axis, True))
    peak = np.where(np.isfinite(peak), peak, 0)
    result = np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak
    return result if keepdims else np.squeeze(result, axis)


def _of_sum(before: Rule, after: Rule = lambda total: total) -> Rule:
    return lambda x, axis, keepdims: after(np.sum(before(widened(x)), axis, keepdims=keepdims))


_REDUCTIONS: dict[str, Rule] = {
    "L1": _of_sum(np.abs),
    "L2": _of_sum(np.square, np.sqrt),
    "LogSum": _of_sum(lambda x: x, np.log),
    "LogSumExp": _log_sum_exp,
    "Max": _largest,
    "Mean": np.mean,
    "Min": _extreme(np.min, 1),
    "Prod": np.prod,
    "Sum": np.sum,
    "SumSquare": _of_sum(np.square),
}


def _reducing(function: Rule) -> Rule:
    def reduce(x: Array, axes: Array, *, keepdims: int, noop_with_empty_axes: int = 0) -> Array:
        given = () if axes is None or axes.size == 0 else tuple(items_of(axes))
        return function(x, given or (() if noop_with_empty_axes else None), keepdims=bool(keepdims))

    return reduce


def _reduced(x: Array, axes: Array, **attrs: Any) -> Dims:
    if axes is None or axes.size == 0 or known_value(axes) is not None:
        return dims_of(_reducing(np.sum)(x, axes, **attrs))
    return same_rank(x)[0 if attrs["keepdims"] else len(sizes_in(axes)) :]


for _name, _function in _REDUCTIONS.items():
    translates(f"Reduce{_name}", shape=_reduced)(_reducing(_function))


def _finding(function: Callable[..., Array]) -> Rule:
    def find(x: Array, *, axis: int, keepdims: int, select_last_index: int = 0) -> Array:
        if not select_last_index:
            return function(x, axis, keepdims=bool(keepdims))
        return size_of(x, axis) - 1 - function(np.flip(x, axis), axis, keepdims=bool(keepdims))

    return find


def _found(x: Array, axis: int, keepdims: int, **_: Any) -> Dims:
    return dims_of(np.sum(x, axis, keepdims=bool(keepdims)))


translates("ArgMax", dtype=INT64, shape=_found)(_finding(np.argmax))
translates("ArgMin", dtype=INT64, shape=_found)(_finding(np.argmin))


def _accumulating(ufunc: np.ufunc) -> Rule:
    def accumulate(x: Array, axis: Array, *, exclusive: int, reverse: int) -> Array:
        (dim,) = (axis_of(x, each) for each in items_of(axis))
        order = slice(None, None, -1 if reverse else 1)
        rows = np.moveaxis(x, dim, -1)[..., order]
        if exclusive:
            rows = np.concatenate([np.full_like(rows[..., :1], ufunc.identity), rows[..., :-1]], -1)
        totals = call(sequences.accumulate, widened(rows), ufunc=ufunc.__name__)
        return np.moveaxis(totals[..., order], -1, dim)

    return accumulate


translates("CumSum", shape=same_shape)(_accumulating(np.add))
translates("CumProd", shape=same_shape)(_accumulating(np.multiply))


# Sorted results also serve where any order would do.
@translates(
    "TopK",
    dtype=lambda x, k, **_: [x.dtype, INT64],
    shape=lambda x, k, axis, **_: with_sizes(x, {axis: sizes_in(k)[0]}),
)
def _top(x: Array, k: Array, *, axis: int, largest: int = 1, sorted: int = 1) -> list[Array]:
    (count,), size = items_of(k), shape_of(x)[axis]
    if not 0 <= count <= size:
        raise ShapeError(f"an axis of {size} has no {count} elements")
    if largest:  # among equal elements, the first still goes first
        order = size - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    else:
        order = np.argsort(x, axis, stable=True)
    places = along(order, axis, slice(count))
    return [gather_elements(x, places, axis=axis), places]


def _softmax_axes(x: Array, axis: int, version: int) -> tuple[int, ...]:
    """Before version 13, all the axes from `axis` on count as one."""
    return (axis,) if version >= 13 or axis == -1 else tuple(range(axis_of(x, axis), rank_of(x)))


@translates("Softmax", shape=same_shape)
def _softmax(x: Array, *, axis: int, version: int) -> Array:
    axes = _softmax_axes(x, axis, version)
    if x.dtype != np.float16:
        return activations.softmax(x, axis=axes)
    # The standard rounds each step to half precision. Only a total that would overflow is not.
    powers = np.exp(x - call(stop_gradient, _largest(x, axes, True)))
    total = np.sum(powers, axes, np.float32, keepdims=True)
    rounded = total.astype(x.dtype)
    return powers / np.where(np.isinf(rounded), total, rounded)


@translates("LogSoftmax")
def _log_softmax(x: Array, *, axis: int, version: int) -> Array:
    return activations.log_softmax(x, axis=_softmax_axes(x, axis, version))


@translates("Hardmax", shape=same_shape)
def _hardmax(x: Array, *, axis: int, version: int) -> Array:
    shape, axis = shape_of(x), axis_of(x, axis)
    if x.size == 0:
        return x
    rows = x if version >= 13 else x.reshape(*shape[:axis], -1)
    places = on_axis(np.arange(size_of(rows, axis)), axis, rank_of(rows))
    return (np.argmax(rows, axis, keepdims=True) == places).reshape(shape)


@translates("LpNormalization")
def _normalize(x: Array, *, axis: int, p: int) -> Array:
    norm = _REDUCTIONS[chosen("p", p, {1: "L1", 2: "L2"})](x, axis, True)
    return np.where(norm == 0, 0, x / norm)
