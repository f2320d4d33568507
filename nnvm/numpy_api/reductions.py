"""Reductions with `where` and `initial`, spreads, positions of extremes, and running totals."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnvm._core.graph.node import Entry
from nnvm.errors import DTypeError, InvalidValueError, ShapeError
from nnvm.ir.operator import Operator
from nnvm.ir.shapes import integers, lenient_axes, normalize_axes, optional
from nnvm.numpy_api.dispatch import Array, Builder, EntryLike, Fixed, Operand, Out, composes
from nnvm.numpy_api.shape_rules import along_axis, reduced
from nnvm.numpy_api.steps import (
    axis_or_flat,
    counting,
    filled,
    inexact_dtype,
    moved,
    on_axis,
    resized,
)
from nnvm.numpy_api.views import Integers
from nnvm.ops import reductions

PLAIN_REDUCTIONS: dict[Any, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_or: np.any,
    np.logical_and: np.all,
}

# A longer row would leave the cache between finding its extreme and looking for it.
_LONG_ROW, _BLOCK = 16384, 1024


def mask_for(a: Any, where: Any) -> Any:
    """The argument `where`, in the shape of `a`. None stands for all elements."""
    if where is True:
        return None
    mask = a._as_array(where)
    if mask.dtype != bool and isinstance(where, np.ndarray):
        raise DTypeError(f"`where` is boolean, not {mask.dtype}")
    return np.broadcast_to(mask.astype(bool), a.shape)


def reduce_where(
    ufunc: Any, a: Any, axis: Any, dtype: Any, keepdims: bool, initial: Any, where: Any
) -> Any:
    dtype = ufunc.reduce(np.zeros(1, a.dtype), dtype=dtype).dtype
    if initial is not None:
        if np.ndim(initial):
            raise ShapeError("`initial` is one number")
        initial = a._as_array(initial).astype(dtype)
    neutral = initial if ufunc.identity is None else dtype.type(ufunc.identity)
    if (mask := mask_for(a, where)) is not None:
        if neutral is None:
            raise InvalidValueError(f"{ufunc.__name__} has no identity, so `where` needs `initial`")
        a = np.where(mask, a.astype(dtype), neutral)
    if initial is not None and a.size == 0:
        return filled(a, np.any(a, axis, keepdims=keepdims).shape, initial, dtype)[()]
    options = {"dtype": dtype} if ufunc in (np.add, np.multiply) else {}
    total = PLAIN_REDUCTIONS[ufunc](a.astype(dtype), axis, keepdims=keepdims, **options)
    return total if initial is None else ufunc(initial, total)


def _total(ufunc: np.ufunc) -> Callable[..., Any]:
    def total(
        a: Array,
        axis: Fixed = None,
        dtype: Any = None,
        out: Out = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return reduce_where(ufunc, a, axis, dtype, keepdims, initial, where)

    return total


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    def extreme(
        a: Array,
        axis: Fixed = None,
        out: Out = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return reduce_where(ufunc, a, axis, None, keepdims, initial, where)

    return extreme


def _truth(ufunc: np.ufunc) -> Callable[..., Any]:
    def truth(
        a: Array, axis: Fixed = None, out: Out = None, keepdims: bool = False, *, where: Any = True
    ) -> Any:
        return reduce_where(ufunc, a, axis, None, keepdims, None, where)

    return truth


def _with_dtype(op: Operator) -> Builder:
    def build(
        a: EntryLike,
        axis: Integers | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
    ) -> Entry:
        return op(a, axis=axis, dtype=dtype, keepdims=keepdims)

    return build


def _without_dtype(op: Operator) -> Builder:
    def build(a: EntryLike, axis: Integers | None = None, *, keepdims: bool = False) -> Entry:
        return op(a, axis=axis, keepdims=keepdims)

    return build


composes(np.sum, shape=reduced, builder=_with_dtype(reductions.sum_))(_total(np.add))
composes(np.prod, shape=reduced, builder=_with_dtype(reductions.prod))(_total(np.multiply))
composes(np.max, np.amax, shape=reduced, builder=_without_dtype(reductions.max_))(
    _extreme(np.maximum)
)
composes(np.min, np.amin, shape=reduced, builder=_without_dtype(reductions.min_))(
    _extreme(np.minimum)
)
composes(np.any, shape=reduced, builder=_without_dtype(reductions.any_))(_truth(np.logical_or))
composes(np.all, shape=reduced, builder=_without_dtype(reductions.all_))(_truth(np.logical_and))


def count_of(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    """How many elements go into each result."""
    if (mask := mask_for(a, where)) is not None:
        return np.sum(mask, axis, keepdims=keepdims)
    axes = normalize_axes(optional(integers)(axis), a.ndim)
    return np.intp(math.prod(a.shape[dim] for dim in axes))


@composes(np.mean, shape=reduced, builder=_with_dtype(reductions.mean))
def mean(
    a: Array,
    axis: Fixed = None,
    dtype: Any = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    result = inexact_dtype(a.dtype) if dtype is None else np.dtype(dtype)
    working = np.float32 if dtype is None and result == np.float16 else result
    total = reduce_where(np.add, a, axis, working, keepdims, None, where)
    return (total / count_of(a, axis, keepdims, where)).astype(result)


def variance(
    a: Any, axis: Any, dtype: Any, ddof: Any, keepdims: bool, where: Any, centre: Any
) -> Any:
    if dtype is None and a.dtype.kind in "biu":
        dtype = np.float64
    if centre is None:
        centre = mean(a, axis, dtype, keepdims=True, where=where)
    deviations = a - centre
    squares = np.square(deviations.real)
    if deviations.dtype.kind == "c":
        squares = squares + np.square(deviations.imag)
    total = reduce_where(np.add, squares, axis, dtype, keepdims, None, where)
    freedom = np.maximum(count_of(a, axis, keepdims, where) - ddof, 0)
    return (total / freedom).astype(total.dtype)


def spread(find_variance: Callable[..., Any], takes_root: bool) -> Callable[..., Any]:
    def composition(
        a: Array,
        axis: Fixed = None,
        dtype: Any = None,
        out: Out = None,
        ddof: Operand = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Operand = None,
        correction: Operand = None,
    ) -> Any:
        if correction is not None and ddof != 0:
            raise InvalidValueError("give either ddof or correction")
        ddof = ddof if correction is None else correction
        result = find_variance(a, axis, dtype, ddof, keepdims, where, mean)
        return np.sqrt(result).astype(result.dtype) if takes_root else result

    return composition


composes(np.var, shape=reduced)(spread(variance, takes_root=False))
composes(np.std, shape=reduced)(spread(variance, takes_root=True))


@composes(np.ptp, shape=reduced)
def ptp(a: Array, axis: Fixed = None, out: Out = None, keepdims: bool = False) -> Any:
    return np.subtract(np.max(a, axis, keepdims=keepdims), np.min(a, axis, keepdims=keepdims))


@composes(np.count_nonzero, shape=reduced)
def count_nonzero(a: Array, axis: Fixed = None, *, keepdims: bool = False) -> Any:
    return np.sum(a.astype(bool), axis, keepdims=keepdims)


def _first_extreme(extreme: Callable[..., Any], x: Any, axis: int = -1) -> Any:
    """Where an axis first has a NaN, or else its extreme value."""
    length = x.shape[axis]
    if length < _LONG_ROW:
        is_extreme = (x == extreme(x, axis, keepdims=True)) | (x != x)
        places = on_axis(counting(x, length), axis % x.ndim, x.ndim)
        return np.min(np.where(is_extreme, places, length), axis)
    rows = moved(x, axis, -1)
    # One pass finds the block to search. The last block overlaps the one before it.
    count = length // _BLOCK
    blocks = rows[..., : count * _BLOCK].reshape(*rows.shape[:-1], count, _BLOCK)
    bests = [extreme(blocks, -1), extreme(rows[..., -_BLOCK:], -1, keepdims=True)]
    start = np.minimum(_first_extreme(extreme, np.concatenate(bests, -1)) * _BLOCK, length - _BLOCK)
    block = np.take_along_axis(rows, start[..., None] + counting(rows, _BLOCK), -1)
    return start + _first_extreme(extreme, block)


def _position(extreme: Callable[..., Any]) -> Callable[..., Any]:
    def position(a: Array, axis: Fixed = None, out: Out = None, *, keepdims: bool = False) -> Any:
        found = _first_extreme(extreme, *axis_or_flat(a, axis))
        if not keepdims:
            return found
        axes = lenient_axes(optional(integers)(axis), a.ndim)
        return found.reshape([1 if d in axes else size for d, size in enumerate(a.shape)])

    return position


composes(np.argmax, shape=reduced)(_position(np.max))
composes(np.argmin, shape=reduced)(_position(np.min))


def _running(ufunc: np.ufunc) -> Callable[..., Any]:
    def running(a: Array, axis: Fixed = None, dtype: Any = None, out: Out = None) -> Any:
        return ufunc.accumulate(*axis_or_flat(a, axis), dtype=dtype)

    return running


def _cumulative(ufunc: np.ufunc) -> Callable[..., Any]:
    def cumulative(
        x: Array, /, *, axis: Fixed = None, dtype: Any = None, include_initial: bool = False
    ) -> Any:
        if axis is None and x.ndim > 1:
            raise InvalidValueError("an array with several axes needs `axis`")
        x, axis = axis_or_flat(x, axis)
        totals = ufunc.accumulate(x, axis, dtype=dtype)
        if not include_initial:
            return totals
        first = filled(x, resized(x.shape, axis, 1), ufunc.identity, totals.dtype)
        return np.concatenate([first, totals], axis)

    return cumulative


composes(np.cumsum, shape=along_axis)(_running(np.add))
composes(np.cumprod, shape=along_axis)(_running(np.multiply))
composes("numpy.cumulative_sum")(_cumulative(np.add))  # by name, as NumPy 2.0 lacks them
composes("numpy.cumulative_prod")(_cumulative(np.multiply))
