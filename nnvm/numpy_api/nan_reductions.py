"""Reductions that pass over NaN. An element that is passed over gets a gradient of zero."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm.errors import DTypeError
from nnvm.numpy_api.dispatch import Array, Fixed, Out, composes
from nnvm.numpy_api.reductions import count_of, mask_for, reduce_where, spread, variance
from nnvm.numpy_api.shape_rules import along_axis, reduced
from nnvm.numpy_api.steps import checked


def _replacing_nan(a: Any, value: float) -> Any:
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


def _numbers_among(a: Any, where: Any) -> Any:
    """The argument `where` that also leaves out each NaN."""
    if a.dtype.kind not in "fc":
        return where
    mask = mask_for(a, where)
    return ~np.isnan(a) if mask is None else mask & ~np.isnan(a)


def _check_dtype(a: Any, dtype: Any) -> None:
    if a.dtype.kind in "fc" and dtype is not None and np.dtype(dtype).kind not in "fc":
        raise DTypeError(f"the result for {a.dtype} may be NaN, which {np.dtype(dtype)} lacks")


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
        a = _replacing_nan(a, ufunc.identity)
        return reduce_where(ufunc, a, axis, dtype, keepdims, initial, where)

    return total


def _extreme(ufunc: np.ufunc, worst: float) -> Callable[..., Any]:
    def extreme(
        a: Array,
        axis: Fixed = None,
        out: Out = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if a.dtype.kind not in "fc":
            return reduce_where(ufunc, a, axis, None, keepdims, initial, where)
        start = None if initial is None else a._as_array(initial).astype(a.dtype)
        neutral = None if start is None else _replacing_nan(start, worst)
        found = reduce_where(ufunc, _replacing_nan(a, worst), axis, None, keepdims, neutral, where)
        has_number = np.any(_numbers_among(a, where), axis, keepdims=keepdims)
        return np.where(has_number, found, np.nan if start is None else start)[()]

    return extreme


def _position(find: Callable[..., Any], worst: float) -> Callable[..., Any]:
    def position(a: Array, axis: Fixed = None, out: Out = None, *, keepdims: bool = False) -> Any:
        found = find(_replacing_nan(a, worst), axis, keepdims=keepdims)
        if a.dtype.kind not in "fc":
            return found
        return checked(found, np.any(~np.isnan(a), axis), "a slice holds nothing but NaN")[()]

    return position


def _running(accumulate: Callable[..., Any], identity: int) -> Callable[..., Any]:
    def running(a: Array, axis: Fixed = None, dtype: Any = None, out: Out = None) -> Any:
        return accumulate(_replacing_nan(a, identity), axis, dtype)

    return running


@composes(np.nanmean, shape=reduced)
def nanmean(
    a: Array,
    axis: Fixed = None,
    dtype: Any = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    _check_dtype(a, dtype)
    return np.mean(a, axis, dtype, keepdims=keepdims, where=_numbers_among(a, where))


def _variance(
    a: Any, axis: Any, dtype: Any, ddof: Any, keepdims: bool, where: Any, centre: Any
) -> Any:
    _check_dtype(a, dtype)
    where = _numbers_among(a, where)
    result = variance(a, axis, dtype, ddof, keepdims, where, centre)
    if a.dtype.kind not in "fc":
        return result
    if dtype is None:  # a wider mean does not widen the result
        result = result.astype(np.finfo(a.dtype).dtype)
    return np.where(count_of(a, axis, keepdims, where) > ddof, result, np.nan)[()]


composes(np.nansum, shape=reduced)(_total(np.add))
composes(np.nanprod, shape=reduced)(_total(np.multiply))
composes(np.nanmax, shape=reduced)(_extreme(np.maximum, -np.inf))
composes(np.nanmin, shape=reduced)(_extreme(np.minimum, np.inf))
composes(np.nanargmax, shape=reduced)(_position(np.argmax, -np.inf))
composes(np.nanargmin, shape=reduced)(_position(np.argmin, np.inf))
composes(np.nancumsum, shape=along_axis)(_running(np.cumsum, 0))
composes(np.nancumprod, shape=along_axis)(_running(np.cumprod, 1))
composes(np.nanvar, shape=reduced)(spread(_variance, takes_root=False))
composes(np.nanstd, shape=reduced)(spread(_variance, takes_root=True))
