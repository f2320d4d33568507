"""The rules of scipy.integrate for samples."""

from typing import Any

import numpy as np

from nnvm.errors import InvalidValueError, ShapeError
from nnvm.numpy_api.calculus import trapezoid
from nnvm.numpy_api.dispatch import Array, Fixed, Operand, Unsupported, composes
from nnvm.numpy_api.steps import along, axis_of, on_axis

composes("scipy.integrate.trapezoid")(trapezoid)


def _steps(y: Any, x: Any, axis: int) -> Any:
    if x.ndim == 1:
        x = on_axis(x, axis, y.ndim)
    if x.ndim != y.ndim or x.shape[axis] != y.shape[axis]:
        raise ShapeError(f"points of shape {x.shape} do not fit samples of shape {y.shape}")
    return np.diff(x, axis=axis)


@composes("scipy.integrate.cumulative_trapezoid")
def cumulative_trapezoid(
    y: Array, x: Array = None, dx: Operand = 1.0, axis: Fixed = -1, initial: Fixed = None
) -> Any:
    axis = axis_of(y, axis)
    if not y.shape[axis] or initial not in (None, 0):
        raise InvalidValueError("this takes at least one sample, and `initial` is None or 0")
    steps = dx if x is None else _steps(y, x, axis)
    totals = np.cumsum(steps * (along(y, axis, 1) + along(y, axis, 0, -1)) / 2.0, axis)
    if initial is None:
        return totals
    return np.pad(totals, [(int(each == axis), 0) for each in range(y.ndim)])


def _ratio(a: Any, b: Any) -> Any:
    """SciPy drops the terms that repeated points would make infinite."""
    return np.where(b != 0, a / b, 0)


@composes("scipy.integrate.simpson")
def simpson(y: Array, x: Array = None, *, dx: Operand = 1.0, axis: Fixed = -1) -> Any:
    axis = axis_of(y, axis)
    count = y.shape[axis]
    if count < 3 or y.dtype.char not in "dDl" or (x is not None and x.dtype.char not in "dl"):
        raise Unsupported("fewer than three samples, or less than double precision")
    end = count - 1 + count % 2
    left, middle, right = (along(y, axis, start, end - 2 + start, 2) for start in range(3))
    if x is None:
        total = np.sum(left + 4.0 * middle + right, axis) * (dx / 3.0)
        before = last = y._as_array(dx).astype(float)
    else:
        steps = _steps(y, x, axis).astype(float)
        first, second = (along(steps, axis, start, end - 1, 2) for start in range(2))
        width, skew = first + second, _ratio(first, second)
        inner = middle * (width * _ratio(width, first * second))
        weighted = left * (2 - _ratio(1, skew)) + inner + right * (2 - skew)
        total = np.sum(width / 6 * weighted, axis)
        before, last = np.take(steps, -2, axis), np.take(steps, -1, axis)
    if count % 2:
        return total
    # One interval is left. It lies under the parabola through the last three points.
    weights = (
        -_ratio(last**3, 6 * before * (before + last)),
        _ratio(last**2 + 3 * before * last, 6 * before),
        _ratio(2 * last**2 + 3 * before * last, 6 * (before + last)),
    )
    return total + sum(weight * np.take(y, at, axis) for at, weight in enumerate(weights, -3))
