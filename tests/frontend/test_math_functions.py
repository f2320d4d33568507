"""`math`, `cmath` and Python's errors, on traced numbers."""

import cmath
import math

import numpy as np
import pytest
from transform_checks import check_derivatives

import nnvm


@pytest.mark.parametrize(
    "function",
    [
        lambda x: math.gamma(x[0]) + math.lgamma(x[1]) + math.erfc(x[0]),
        lambda x: cmath.exp(1j * x[0]) * cmath.sqrt(x[1]) + cmath.log(x[1], 3),
        lambda x: cmath.phase(complex(x[0], x[1])) + cmath.acos(complex(*x)),
        lambda x: np.fromiter((each * each for each in x), float),
        lambda x: sum(index[0] * each for index, each in np.ndenumerate(x)),
    ],
)
def test_values_and_derivatives(function):
    x = np.array([0.7, -1.5])
    assert nnvm.jit(function)(x) == pytest.approx(function(x), rel=1e-14)
    check_derivatives(lambda x: np.asarray(function(x)), x)


def test_closeness():
    def are_close(x):
        return math.isclose(x[0], x[1]), math.isclose(x[0], x[1], abs_tol=0.2)

    compiled = nnvm.jit(are_close)
    for x in np.array([[1, 1], [1, 1.1], [1, 2], [np.inf] * 2, [1, np.inf], [np.nan] * 2]):
        assert compiled(x) == are_close(x)


def guarded_logarithm(x):
    try:
        return math.log(x[0]) + math.exp(x[0])
    except ValueError:
        return -1.0
    except OverflowError:
        return -2.0


def guarded_ratio(x):
    try:
        return 1 / float(x[0]) + 10.0 ** float(x[0])
    except ArithmeticError:
        return 0.0


@pytest.mark.parametrize("function", [guarded_logarithm, guarded_ratio])
def test_an_error_that_the_function_catches_is_raised(function):
    compiled = nnvm.jit(function)
    for x in np.array([[1.0], [0.0], [-1.0], [1e3], [2.0], [0.0]]):
        assert compiled(x) == pytest.approx(function(x))


@pytest.mark.parametrize("step", [lambda x: 1 / x, lambda x: np.std(x)])
def test_floating_point_errors_can_be_caught(step):
    def guarded(x):
        try:
            with np.errstate(all="raise"):
                return step(x)
        except FloatingPointError:
            return x

    compiled = nnvm.jit(guarded, strict=True)
    for x in (np.ones(2), np.array([0.0, 1e308])):
        np.testing.assert_array_equal(compiled(x), guarded(x), strict=True)


def test_the_larger_of_two_numbers_is_a_number():
    def raised(x):
        floor = level = max(x[0], 0)
        level += 1
        return floor, level

    assert [(type(y), y) for y in nnvm.jit(raised)(np.ones(1))] == [
        (np.float64, 1),
        (np.float64, 2),
    ]
    assert nnvm.jit(lambda x: min(x[0], 300))(np.array([7], np.uint8)) == 7
