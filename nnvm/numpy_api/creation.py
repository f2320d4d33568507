"""Functions that make an array from traced values."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnvm._core.graph.node import Entry
from nnvm.errors import InvalidValueError
from nnvm.numpy_api.array_interface import checked_order
from nnvm.numpy_api.dispatch import Array, Builder, EntryLike, Fixed, composes
from nnvm.numpy_api.shape_rules import unchanged
from nnvm.numpy_api.steps import filled
from nnvm.ops import elementwise


@composes(np.asarray, np.asanyarray)
def asarray(a: Array, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    order = checked_order(order or "K")
    if dtype is not None and a.dtype != np.dtype(dtype):
        return a._as_array(a.astype(dtype, order))
    if getattr(copy, "value", copy) == 1:  # SciPy hands on NumPy's own enumeration.
        return a.copy(order)
    return a._in_order(order) if order in "CF" else a


@composes(np.from_dlpack)
def from_dlpack(x: Array, /, *, copy: Any = None) -> Any:
    return asarray(x, copy=copy)


@composes(np.ascontiguousarray)
def ascontiguousarray(a: Array, dtype: Any = None) -> Any:
    return np.atleast_1d(asarray(a, dtype, "C"))


@composes(np.asfortranarray)
def asfortranarray(a: Array, dtype: Any = None) -> Any:
    return np.atleast_1d(asarray(a, dtype, "F"))


@composes(np.asarray_chkfinite)
def asarray_chkfinite(a: Array, dtype: Any = None, order: Any = None) -> Any:
    a = asarray(a, dtype, order)
    if not np.all(np.isfinite(a)):
        raise InvalidValueError("the array holds an infinity or a NaN")
    return a


@composes(np.copy, shape=unchanged, builder=lambda a: elementwise.copy(a))
def copy(a: Array, order: Any = "K", subok: bool = False) -> Any:
    return asarray(a, order=order, copy=True)


@composes(np.astype, shape=unchanged, builder=lambda x, dtype: elementwise.astype(x, dtype=dtype))
def astype(x: Array, dtype: Any, /, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy=copy)


@composes(np.array)
def array(
    object: Array, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0
) -> Any:
    result = asarray(object, dtype, order, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


@composes(np.full)
def full(shape: Any, fill_value: Array, dtype: Any = None, order: Any = "C") -> Any:
    return np.broadcast_to(asarray(fill_value, dtype), shape).copy(order)


def _build_full_like(a: EntryLike, fill_value: EntryLike, dtype: DTypeLike | None = None) -> Entry:
    return elementwise.full_like(a, fill_value, dtype=dtype)


@composes(np.full_like, builder=_build_full_like)
def full_like(
    a: Array,
    fill_value: Array,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Fixed = None,
) -> Any:
    dtype = a.dtype if dtype is None else dtype
    block = filled(a, a.shape if shape is None else shape, fill_value, dtype)
    order = checked_order(order or "K")
    return block.copy(order) if order in "CF" else block._laid_out_like(a, order)


def _holding(value: int) -> Callable[..., Any]:
    def composition(
        a: Array, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Fixed = None
    ) -> Any:
        return full_like(a, value, dtype, order, subok, shape)

    return composition


def _build_holding(value: int) -> Builder:
    return lambda a, dtype=None: _build_full_like(a, value, dtype)


composes(np.empty_like)(_holding(0))
composes(np.zeros_like, builder=_build_holding(0))(_holding(0))
composes(np.ones_like, builder=_build_holding(1))(_holding(1))
