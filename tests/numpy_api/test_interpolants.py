"""Splines and polynomial objects are called on traced points."""

import numpy as np
import pytest
from scipy import interpolate
from scipy.interpolate import CubicSpline
from transform_checks import check_derivatives, check_values

import nnvm
from nnvm.errors import TraceError

KNOTS, VALUES = np.array([0.0, 0.5, 1.5, 2.0, 4.0]), np.array([1.0, 3.0, 2.0, -1.0, 1.0])
SERIES = ("Polynomial", "Chebyshev", "Legendre", "Hermite", "HermiteE", "Laguerre")
CURVES = {
    "cubic": interpolate.CubicSpline(KNOTS, VALUES),
    "periodic": interpolate.CubicSpline(KNOTS, VALUES, bc_type="periodic"),
    "bounded": interpolate.CubicSpline(KNOTS, VALUES, extrapolate=False),
    "pchip": interpolate.PchipInterpolator(KNOTS, VALUES),
    "akima": interpolate.Akima1DInterpolator(KNOTS, VALUES),
    "hermite": interpolate.CubicHermiteSpline(KNOTS, VALUES, KNOTS),
    "steps": interpolate.PPoly(VALUES[None, 1:], KNOTS),
    "extended": interpolate.interp1d(KNOTS, VALUES, fill_value="extrapolate"),
    "filled": interpolate.interp1d(KNOTS[::-1], VALUES, bounds_error=False, fill_value=(7, 8)),
    "undefined": interpolate.interp1d(KNOTS, VALUES, bounds_error=False),
    **{name: getattr(np.polynomial, name)(VALUES, domain=[0, 4]) for name in SERIES},
}


@pytest.mark.parametrize("name", CURVES)
def test_values_and_derivatives(name):
    curve = CURVES[name]
    for x in (np.array([-1, *KNOTS, 0.7, 9, np.nan]), 0.7, np.arange(4).reshape(2, 2)):
        check_values(lambda x: curve(x), x)
    check_values(lambda x: curve(x), KNOTS.astype(np.float32))
    check_derivatives(lambda x: curve(x), np.array([0.2, 1.7, 3.0]))


@pytest.mark.parametrize("order", [1, 3, 4])
def test_derivatives_of_a_spline_by_its_own_argument(order):
    check_values(lambda x: CURVES["cubic"](x, order, extrapolate=False), np.linspace(-1, 4, 11))


def test_a_spline_that_is_made_in_the_function():
    check_values(lambda x: interpolate.CubicSpline([0, 1, 2], [1, 0, 3])(x), KNOTS)


def test_a_change_to_the_curve_is_seen():
    curve = interpolate.CubicSpline(KNOTS, VALUES)
    compiled = nnvm.jit(lambda x: curve(x))
    compiled(KNOTS)
    curve.c *= 2
    np.testing.assert_allclose(compiled(KNOTS), 2 * VALUES)


def test_bounds_are_checked_on_each_call():
    curve = interpolate.interp1d(KNOTS, VALUES)
    compiled = nnvm.jit(lambda x: curve(x))
    np.testing.assert_array_equal(compiled(KNOTS), VALUES)
    with pytest.raises(ValueError, match="outside the range"):
        compiled(KNOTS + 1)


@pytest.mark.parametrize(
    "curve",
    [interpolate.interp1d(KNOTS, VALUES, "nearest"), interpolate.CubicSpline(KNOTS, np.eye(5))],
)
def test_other_curves_are_left_to_scipy(curve):
    np.testing.assert_allclose(nnvm.jit(lambda x: curve(x))(KNOTS), curve(KNOTS), atol=1e-14)


MAKERS = {
    "not-a-knot": lambda x, y: CubicSpline(x, y),
    "natural": lambda x, y: interpolate.CubicSpline(x, y, bc_type="natural"),
    "clamped": lambda x, y: interpolate.CubicSpline(x, y, bc_type="clamped"),
    "plain knots": lambda x, y: interpolate.CubicSpline(np.arange(5), y),
    "plain values": lambda x, y: interpolate.CubicSpline(x, [1, 4, 2, 0, 3]),
    "extended": lambda x, y: interpolate.interp1d(x[::-1], y, fill_value="extrapolate"),
    "filled": lambda x, y: interpolate.interp1d(x, y, bounds_error=False, fill_value=(y[0], 2)),
}


@pytest.mark.parametrize("name", MAKERS)
def test_curves_through_traced_points(name):
    def evaluate(x, y, points):
        curve = MAKERS[name](x, y)
        return curve(points), curve(0.3), curve([1, 3]) * isinstance(curve, interpolate.PPoly)

    arrays = KNOTS, VALUES, np.array([-1, 0.2, 1.7, 3.0, 5])
    check_values(evaluate, *arrays)
    check_derivatives(evaluate, *arrays)


def test_a_curve_keeps_the_values_that_it_was_made_from():
    def evaluate(y):
        y = y.copy()
        curves = interpolate.interp1d(KNOTS, y, assume_sorted=True), MAKERS["natural"](KNOTS, y)
        y *= 2
        return curves[0](0.3), curves[1](0.3), curves[1](5.0, 2), curves[1](5.0, 1, False)

    check_values(evaluate, VALUES)


def test_traced_knots_are_checked_on_each_call():
    with pytest.raises(ValueError, match="rising knots"):
        nnvm.jit(lambda x: interpolate.CubicSpline(x, KNOTS)(1.0))(VALUES)
    with pytest.raises(ValueError, match="outside the range"):
        nnvm.jit(lambda x: interpolate.interp1d(x, KNOTS)(9.0))(VALUES)


def test_other_uses_of_a_curve_need_plain_values():
    def evaluate(x):
        curve = interpolate.CubicSpline(KNOTS, VALUES)
        curve.extrapolate = False
        return curve(x), curve.integrate(0, 1) * x

    check_values(evaluate, np.array([1.0, 9.0]))
    with pytest.raises(TraceError, match="plain"):
        nnvm.jit(lambda y: interpolate.CubicSpline(KNOTS, y).integrate(0, 1), strict=True)(VALUES)


@pytest.mark.parametrize("dtype", [float, np.float32, int])
@pytest.mark.parametrize("fill_value", ["extrapolate", 7.0])
def test_a_jump_takes_the_side_that_scipy_takes(dtype, fill_value):
    knots = np.array([0, 1, 1, 3, 4], dtype)
    curve = interpolate.interp1d(knots, VALUES, bounds_error=False, fill_value=fill_value)
    check_values(lambda x: curve(x), np.arange(-1, 5, 0.5))
