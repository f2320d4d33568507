"""The curves of np.polynomial and scipy.interpolate. Two kinds can be made from traced data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm.numpy_api.dispatch import Array, Fixed, Unsupported, composes, composition_for, fixed
from nnvm.numpy_api.linalg_calls import as_inexact
from nnvm.numpy_api.linalg_scipy import solve_banded
from nnvm.numpy_api.steps import checked, pick

_SERIES = {
    "polynomial.Polynomial": "polynomial.polyval",
    "chebyshev.Chebyshev": "chebyshev.chebval",
    "legendre.Legendre": "legendre.legval",
    "hermite.Hermite": "hermite.hermval",
    "hermite_e.HermiteE": "hermite_e.hermeval",
    "laguerre.Laguerre": "laguerre.lagval",
}
_PIECEWISE = "PPoly CubicSpline CubicHermiteSpline PchipInterpolator Akima1DInterpolator"


def _add_series(class_name: str, function_name: str) -> None:
    @composes(f"numpy.polynomial.{class_name}.__call__")
    def evaluate(self: Any, arg: Array) -> Any:
        offset, scale = self.mapparms()
        series = composition_for(f"numpy.polynomial.{function_name}")
        assert series is not None
        return series(arg, (offset + scale * arg, self.coef), {})


for _names in _SERIES.items():
    _add_series(*_names)


def _piecewise(knots: Any, rows: Sequence[Any], x: Any, nu: int, extrapolate: Any) -> Any:
    """`rows` has a coefficient for each piece, from the highest power down."""
    if nu < 0 or x.dtype.kind == "c":
        raise Unsupported("a negative order or complex points")
    x = x.astype(float)
    if extrapolate == "periodic":
        x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
    piece = np.searchsorted(knots[1:-1], x, "right")
    offset = x - pick(x._as_array(knots), piece)
    factors = [math.perm(power, nu) for power in reversed(range(len(rows)))]
    kept = [row * factor for row, factor in zip(rows, factors, strict=True) if factor]
    highest, *others = (pick(x._as_array(row), piece) for row in kept or [np.zeros_like(rows[0])])
    total = highest
    for coefficient in others:
        total = total * offset + coefficient
    is_defined = x == x if extrapolate else (x >= knots[0]) & (x <= knots[-1])
    return np.where(is_defined, total, np.nan)


@composes(*[f"scipy.interpolate.{name}.__call__" for name in _PIECEWISE.split()])
def piecewise_polynomial(self: Any, x: Array, nu: Fixed = 0, extrapolate: Any = None) -> Any:
    if self.c.ndim != 2 or self.x[0] > self.x[-1]:
        raise Unsupported("several curves or falling knots")
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    return _piecewise(self.x, self.c, x, nu, extrapolate)


def _check_samples(x: Any, y: Any, fewest: int) -> None:
    if (
        x.ndim != 1
        or x.shape != y.shape
        or len(x) < fewest
        or {x.dtype.char, y.dtype.char} - {*"dl"}
    ):
        raise Unsupported(f"anything but one curve of doubles through at least {fewest} points")


def _end_condition(kind: Any, widths: Any, chords: Any) -> tuple[Any, Any, Any]:
    """The weights of the outermost slope and of the next, and their sum. Pieces count inwards."""
    if kind == "clamped":
        return 1.0, 0.0, 0.0
    if kind == "natural":
        return 2.0, 1.0, 3 * chords[0]
    outer, inner = widths[0], widths[1]
    total = (3 * outer + 2 * inner) * inner * chords[0] + outer**2 * chords[1]
    return inner, outer + inner, total / (outer + inner)


@composes("scipy.interpolate.CubicSpline")
def cubic_spline(
    x: Array, y: Array, *, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Any:
    _check_samples(x, y, 4)
    if not isinstance(bc_type, str) or bc_type not in ("not-a-knot", "natural", "clamped"):
        raise Unsupported("other conditions at the ends")
    is_valid = np.all(np.diff(x) > 0) & np.all(np.isfinite(x) & np.isfinite(y))
    knots = checked(x.astype(float), is_valid, "a spline needs finite values and rising knots")
    widths = np.diff(knots)
    chords = np.diff(y) / widths
    first, last = (_end_condition(bc_type, widths[::way], chords[::way]) for way in (1, -1))
    before, after = widths[:-1], widths[1:]
    bands = [
        np.hstack([0.0, first[1], before]),
        np.hstack([first[0], 2 * (before + after), last[0]]),
        np.hstack([after, last[1], 0.0]),
    ]
    sums = np.hstack([first[2], 3 * (after * chords[:-1] + before * chords[1:]), last[2]])
    slopes = solve_banded((1, 1), x._as_array(bands), x._as_array(sums), check_finite=False)
    excess = (slopes[:-1] + slopes[1:] - 2 * chords) / widths
    rows = excess / widths, (chords - slopes[:-1]) / widths - excess, slopes[:-1], y[:-1] * 1.0
    by_default = True if extrapolate is None else extrapolate

    def evaluate(x: Any, nu: Any = 0, extrapolate: Any = None) -> Any:
        beyond = by_default if extrapolate is None else extrapolate
        return _piecewise(knots, rows, knots._as_array(x), fixed(nu), beyond)

    return evaluate


def _on_chords(knots: Any, values: Any, x: Any) -> Any:
    """Unlike `np.interp`, this goes on past the ends, and takes the left value at a jump."""
    piece = np.searchsorted(knots[1:-1], x)
    slopes = np.diff(values) / np.diff(knots)
    slope, start, height = (pick(x._as_array(row), piece) for row in (slopes, knots, values))
    return slope * (as_inexact(x) - start) + height


def _linear(knots: Any, values: Any, x: Any, bounds_error: Any, fill_value: Any) -> Any:
    extends = isinstance(fill_value, str)  # "extrapolate"
    by_chords = extends or knots.dtype not in (float, int)  # as SciPy chooses
    inside = _on_chords(knots, values, x) if by_chords else np.interp(x, knots, values)
    is_below, is_above = x < knots[0], x > knots[-1]
    if bounds_error:
        message = "a point is outside the range of interpolation"
        return x._as_array(checked(inside, ~(is_below | is_above), message))
    if extends:
        return x._as_array(inside)
    is_pair = isinstance(fill_value, tuple) and len(fill_value) == 2
    fills = fill_value if is_pair else [fill_value] * 2
    below, above = (x._as_array(fill).astype(float).reshape(()) for fill in fills)
    return np.where(is_below, below, np.where(is_above, above, inside))


@composes("scipy.interpolate.interp1d.__call__")
def call_interp1d(self: Any, x: Array) -> Any:
    is_linear = getattr(self, "_kind", None) == "linear"
    if not is_linear or self.y.ndim != 1 or self.y.dtype != float or len(self.x) < 2:
        raise Unsupported("anything but one linear curve of doubles; CubicSpline is supported")
    return _linear(self.x, self.y, x, self.bounds_error, self.fill_value)


@composes("scipy.interpolate.interp1d")
def interp1d(
    x: Array,
    y: Array,
    kind: Any = "linear",
    *,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: bool = False,
) -> Any:
    _check_samples(x, y, 2)
    extends = isinstance(fill_value, str)
    if kind != "linear" or (extends and (bounds_error or fill_value != "extrapolate")):
        raise Unsupported("another kind than linear, or options that conflict")
    if not assume_sorted:
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
    raises = not extends if bounds_error is None else bounds_error
    return lambda points: _linear(x, y, x._as_array(points), raises, fill_value)
