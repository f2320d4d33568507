"""Elementwise functions that are not ufuncs, and comparisons of whole arrays."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.errors import DTypeError, InvalidValueError
from nnvm.numpy_api.dispatch import Array, EntryLike, Fixed, Operand, Out, composes, implements
from nnvm.numpy_api.shape_rules import broadcast_of, scalar, unchanged
from nnvm.numpy_api.steps import filled, first_array, from_parts
from nnvm.numpy_api.writing import check_target
from nnvm.ops import clipping, ufuncs

# Below this angle, the derivatives of sin(x) / x would cancel away their digits.
_SERIES_BELOW = 0.1


def _by_parts(function: Callable[[Any], Any], x: Any) -> Any:
    return from_parts(function(x.real), function(x.imag)) if x.dtype.kind == "c" else function(x)


@composes(np.round, np.around, shape=unchanged)
def round_(a: Array, decimals: Fixed = 0, out: Out = None) -> Any:
    decimals = max(min(operator.index(decimals), 400), -400)  # beyond every float's range
    dtype = np.round(np.zeros(1, a.dtype), decimals).dtype
    if a.dtype.kind in "iu" and decimals >= 0:
        return np.copy(a)[()]
    if decimals == 0:
        return np.rint(a)
    scale = math.prod([10.0] * abs(decimals))
    if decimals > 0:
        return _by_parts(lambda x: np.rint(x * scale) / scale, a)
    return _by_parts(lambda x: np.rint(x / scale) * scale, a).astype(dtype)


@composes(np.fix, shape=unchanged)
def fix(x: Array, out: Out = None) -> Any:
    return np.trunc(x)


@composes(np.angle, shape=unchanged)
def angle(z: Array, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


@composes(np.sinc, shape=unchanged)
def sinc(x: Array) -> Any:
    turned = np.pi * x
    square = turned * turned
    series: Any = 1
    for degree in (10, 8, 6, 4, 2):
        series = 1 - square * (1 / (degree * (degree + 1))) * series
    return np.where(np.abs(turned) < _SERIES_BELOW, series, np.sin(turned) / turned)[()]


@composes(np.nan_to_num, shape=unchanged)
def nan_to_num(
    x: Any, copy: bool = True, nan: Array = 0.0, posinf: Array = None, neginf: Array = None
) -> Any:
    like = first_array(x, nan, posinf, neginf)
    array = like._as_array(x)

    def replace(part: Any) -> Any:
        largest = np.finfo(part.dtype).max
        tests = np.isnan(part), part == np.inf, part == -np.inf
        values = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
        for test, value in zip(tests, values, strict=True):
            part = np.where(test, like._as_array(value).astype(part.dtype), part)
        return part

    result = _by_parts(replace, array) if array.dtype.kind in "fc" else np.copy(array)
    if copy or isinstance(x, list | tuple) or np.isscalar(x):
        return result[()]
    check_target(x)
    x[...] = result
    return x


def _is_infinity(infinity: float) -> Callable[..., Any]:
    def composition(x: Array, out: Out = None) -> Any:
        if x.dtype.kind == "c":
            raise DTypeError("a complex infinity has no sign; use np.isinf")
        return x == infinity

    return composition


composes(np.isposinf, shape=unchanged)(_is_infinity(np.inf))
composes(np.isneginf, shape=unchanged)(_is_infinity(-np.inf))


@composes(np.iscomplex, shape=unchanged)
def iscomplex(x: Array) -> Any:
    return x.imag != 0


@composes(np.isreal, shape=unchanged)
def isreal(x: Array) -> Any:
    return x.imag == 0


@composes(np.isclose, shape=broadcast_of("a", "b", "rtol", "atol"))
def isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-05, atol: Operand = 1e-08, equal_nan: bool = False
) -> Any:
    b = b if np.result_type(b).kind in "fc" else b * 1.0
    is_close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | np.equal(a, b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close


def _all_of(x: Any) -> Any:
    truth: Any = np.all(x)
    return truth._as_truth() if first_array(truth) is not None else bool(truth)


@composes(np.allclose, shape=scalar)
def allclose(
    a: Operand, b: Operand, rtol: Operand = 1e-05, atol: Operand = 1e-08, equal_nan: bool = False
) -> Any:
    return _all_of(isclose(a, b, rtol, atol, equal_nan))


@composes(np.array_equal, shape=scalar)
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Any:
    if a1.shape != a2.shape:
        return _all_of(filled(a1, (), False, bool))
    return _all_of((a1 == a2) | (np.isnan(a1) & np.isnan(a2)) if equal_nan else a1 == a2)


@composes(np.array_equiv, shape=scalar)
def array_equiv(a1: Array, a2: Array) -> Any:
    pairs = zip(reversed(a1.shape), reversed(a2.shape), strict=False)
    do_broadcast = all(m == n or 1 in (m, n) for m, n in pairs)
    return _all_of(a1 == a2 if do_broadcast else filled(a1, (), False, bool))


@implements(np.clip)
def clip(
    a: EntryLike,
    a_min: EntryLike | None = None,
    a_max: EntryLike | None = None,
    *,
    min: EntryLike | None = None,
    max: EntryLike | None = None,
) -> Entry:
    if a_min is not None or a_max is not None:
        if min is not None or max is not None:
            raise InvalidValueError("give clip either a_min and a_max, or min and max")
        min, max = a_min, a_max
    bounds = {side: bound for side, bound in (("min", min), ("max", max)) if bound is not None}
    return clipping.clip(a, *bounds.values(), sides=bounds) if bounds else ufuncs.positive(a)
