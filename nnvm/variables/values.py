"""Checks and converts what variables and lists are given."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnvm._core.calls.storage import Storage
from nnvm._core.graph.values import MAX_RANK, is_foreign_array, numeric_dtype, plain_array
from nnvm.errors import ArgumentError, DTypeError, InvalidValueError, ShapeError
from nnvm.ir.shapes import Dims, partial_shape

Array = NDArray[Any]

# Unlike NumPy's fixed-width strings, these keep trailing NULs and are not padded to the longest.
STRING = np.dtypes.StringDType()
_STRING_KINDS = "TU"


def value_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """A native numeric dtype, or the one dtype that we use for strings."""
    try:
        is_string = np.dtype(dtype).kind in _STRING_KINDS
    except (TypeError, ValueError) as error:
        raise DTypeError(str(error)) from None
    return STRING if is_string else numeric_dtype(dtype)


def as_array(value: Any) -> Array:
    """`value` as an array of numbers or strings, without a copy if it is one."""
    if isinstance(value, Storage):
        return np.array(value)  # Only NumPy's own arrays are ever shared.
    if is_foreign_array(value):
        return plain_array(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ShapeError(str(error)) from None
    value_dtype(array.dtype)
    return array


def private_copy(value: Any, dtype: DTypeLike | None = None) -> Array:
    """A dense, aligned copy in native byte order. Fortran order is kept."""
    array = as_array(value)
    target = value_dtype(array.dtype if dtype is None else dtype)
    source = array
    if array.dtype.kind == "U":
        # From Python's own strings, as NumPy has dropped their trailing NULs by now.
        source = np.array(value, dtype=object)
    try:
        return np.array(source, dtype=target, order="A")
    except (TypeError, ValueError) as error:
        raise DTypeError(f"cannot convert {array.dtype} to {target}: {error}") from None


def read_only_view(array: Array) -> Array:
    view = array.view()
    view.setflags(write=False)
    return view


def declared_shape(shape: Any) -> Dims:
    try:
        dims = partial_shape(shape) or ()
    except TypeError:
        raise ArgumentError(f"a shape holds sizes, names and None, not {shape!r}") from None
    if len(dims) > MAX_RANK or any(isinstance(dim, int) and dim >= 2**63 for dim in dims):
        raise ShapeError("no array can have a shape with so many axes, or so long an axis")
    return dims


def integer(value: Any, role: str, low: int = 0) -> int:
    """An id or an index. Files keep them in 32 bits."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value) > 0:
        raise ArgumentError(f"{role} must be an integer, not {value!r}")
    if not low <= value < 2**31:
        raise InvalidValueError(f"{role} must be from {low} to {2**31 - 1}, not {value}")
    return operator.index(value)
