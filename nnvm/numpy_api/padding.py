"""np.pad."""

from typing import Any

import numpy as np

from nnvm.errors import DTypeError, InvalidValueError, ShapeError
from nnvm.numpy_api.dispatch import Array, Fixed, Unsupported, composes
from nnvm.numpy_api.steps import along, filled, laid_over, rearranged, resized

_COPYING = ("edge", "wrap", "reflect", "symmetric")
_STATISTICS: dict[str, Any] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


def _pairs(values: Any, rank: int) -> Any:
    """A value for both sides of each axis."""
    if values.size == 2 and values.shape != (2, 1):
        values = values.ravel()
    return np.broadcast_to(values.reshape(()) if values.size == 1 else values, (rank, 2))


def _widths(pad_width: Any, rank: int) -> list[list[int]]:
    if isinstance(pad_width, dict):
        given, pad_width = pad_width, np.zeros((rank, 2), int)
        for axis, width in given.items():
            pad_width[axis] = width
    widths = np.asarray(pad_width)
    if widths.dtype.kind not in "iu":
        raise DTypeError(f"the widths are integers, not {widths.dtype}")
    if np.any(widths < 0):
        raise InvalidValueError("a width cannot be negative")
    return list(_pairs(widths, rank).tolist())


@composes(np.pad)
def pad(
    array: Array,
    pad_width: Fixed,
    mode: Any = "constant",
    *,
    constant_values: Array = None,
    end_values: Array = None,
    stat_length: Fixed = None,
    reflect_type: Any = None,
) -> Any:
    if callable(mode):
        raise Unsupported("a function as the mode")
    options = {"constant_values": constant_values, "end_values": end_values}
    options |= {"stat_length": stat_length, "reflect_type": reflect_type}
    given = {name: 1 for name, value in options.items() if value is not None}
    np.pad(np.zeros(1), 0, mode, **given)  # which refuses an option of another mode
    widths = _widths(pad_width, array.ndim)
    if not array.ndim:
        return np.copy(array)
    if mode in ("constant", "empty"):
        return _with_constants(array, widths, constant_values)
    if any(size == 0 and any(pair) for size, pair in zip(array.shape, widths, strict=True)):
        raise ShapeError("an axis without elements can only be padded with constants")
    padded = [(axis, pair) for axis, pair in enumerate(widths) if any(pair)]
    if mode in _COPYING and reflect_type != "odd":
        orders = {axis: np.pad(np.arange(array.shape[axis]), pair, mode) for axis, pair in padded}
        return rearranged(array, orders)
    option = _pairs(np.asarray(stat_length), array.ndim)
    if mode == "linear_ramp":
        option = _pairs(array._as_array(0 if end_values is None else end_values), array.ndim)
    for axis, (before, after) in padded:
        front = _border(array, axis, before, mode, option[axis, 0])
        back = _border(np.flip(array, axis), axis, after, mode, option[axis, 1])
        array = np.concatenate([front, array, np.flip(back, axis)], axis)
    return np.copy(array)


def _with_constants(array: Any, widths: list[list[int]], values: Any) -> Any:
    values = array._as_array(0 if values is None else values)
    if values.size == 1:
        shape = [size + sum(pair) for size, pair in zip(array.shape, widths, strict=True)]
        background = values.reshape(()).astype(array.dtype)
        return laid_over(background, shape, [([before for before, _ in widths], array)])
    values = _pairs(values, array.ndim)
    for axis, pair in enumerate(widths):
        front, back = (
            filled(array, resized(array.shape, axis, width), values[axis, side], array.dtype)
            for side, width in enumerate(pair)
        )
        array = np.concatenate([front, array, back], axis)
    return array


def _border(array: Any, axis: int, width: int, mode: str, option: Any) -> Any:
    """What goes before the start of an axis."""
    edge = along(array, axis, 0, 1)
    if mode == "linear_ramp":
        end = option.astype(array.dtype) if array.dtype.kind in "fc" else option
        return np.linspace(end, edge.squeeze(axis), width, False, dtype=array.dtype, axis=axis)
    if mode in _STATISTICS:
        value = _STATISTICS[mode](along(array, axis, 0, option), axis, keepdims=True)
        if array.dtype.kind in "iu" and value.dtype.kind == "f":
            value = np.rint(value)
        return filled(array, resized(array.shape, axis, width), value, array.dtype)
    start = int(mode == "reflect")
    if start + width > array.shape[axis]:
        raise Unsupported("an odd reflection that is wider than the array")
    return (2 * edge - np.flip(along(array, axis, start, start + width), axis)).astype(array.dtype)
