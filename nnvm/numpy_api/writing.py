"""Functions that change their first argument."""

from typing import Any

import numpy as np

from nnvm.errors import DTypeError, IndexingError, InvalidValueError, ShapeError
from nnvm.numpy_api.dispatch import Array, Fixed, NumPyDispatch, Operand, Unsupported, composes
from nnvm.numpy_api.reductions import mask_for
from nnvm.numpy_api.selecting import index_along, within
from nnvm.numpy_api.steps import axis_of, pick, zero_like
from nnvm.ops.fancy_indexing import ARRAY, update


def check_target(target: Any) -> None:
    if not isinstance(target, NumPyDispatch):
        raise Unsupported("a plain array to write to; create it with NumPy inside the function")


def _write_flat(a: Any, positions: Any, values: Any) -> None:
    a[...] = a._wrap(update(a.ravel(), values, positions, index=(ARRAY,))).reshape(a.shape)


def _flat_mask(a: Any, mask: Any) -> Any:
    if mask.size != a.size:
        raise ShapeError(f"a mask of {mask.size} elements does not fit an array of {a.size}")
    return mask.ravel().astype(bool)


def _values_for(target: Any, values: Any) -> Any:
    """NumPy converts numbers and lists freely, and arrays only where nothing is lost."""
    if isinstance(values, np.ndarray) and not np.can_cast(values.dtype, target.dtype):
        raise DTypeError(f"{values.dtype} does not fit {target.dtype}; convert with .astype")
    return target._as_array(values).astype(target.dtype)


@composes(np.put)
def put(a: Any, ind: Array, v: Array, mode: Any = "raise") -> None:
    check_target(a)
    if ind.size and not a.size:
        raise IndexingError("an array without elements has no valid index")
    if v.size:
        _write_flat(a, within(ind.ravel(), a.size, mode), np.resize(v, ind.size))


@composes(np.put_along_axis)
def put_along_axis(arr: Any, indices: Array, values: Operand, axis: Fixed) -> None:
    check_target(arr)
    if axis is None:
        _write_flat(arr, index_along(arr.ravel(), indices, 0)[0], values)
    else:
        arr[index_along(arr, indices, axis_of(arr, axis))] = values


@composes(np.putmask)
def putmask(a: Any, /, mask: Array, values: Any) -> None:
    check_target(a)
    values = _values_for(a, values)
    chosen = _flat_mask(a, mask).reshape(a.shape)
    if values.size:
        a[...] = np.where(chosen, np.resize(values, a.shape), a)


@composes(np.place)
def place(arr: Any, mask: Array, vals: Any) -> None:
    check_target(arr)
    vals = _values_for(arr, vals)
    chosen = _flat_mask(arr, mask)
    if vals.size:
        values = pick(vals.ravel(), (np.cumsum(chosen) - 1) % vals.size)
        arr[...] = np.where(chosen, values, arr.ravel()).reshape(arr.shape)
    elif np.any(chosen):
        raise InvalidValueError("there are no values to place")


@composes(np.copyto)
def copyto(dst: Any, src: Operand, casting: Any = "same_kind", where: Any = True) -> None:
    check_target(dst)
    np.copyto(np.zeros((), dst.dtype), zero_like(src, ()), casting)  # which checks the cast
    mask = mask_for(dst, where)
    if mask is None:
        dst[...] = src
    else:
        written = np.copy(dst)
        written[...] = src
        dst[...] = np.where(mask, written, dst)


@composes(np.fill_diagonal)
def fill_diagonal(a: Any, val: Array, wrap: bool = False) -> None:
    check_target(a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ShapeError(f"an array of shape {a.shape} has no main diagonal")
    rows = np.arange(min(a.shape))
    index = (rows,) * a.ndim
    if wrap and a.ndim == 2 and a.size:
        index = np.unravel_index(np.arange(0, a.size, a.shape[1] + 1), a.shape)
    if val.size:
        a[index] = np.resize(val, len(index[0]))
