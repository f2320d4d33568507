"""Python numbers are inputs of a plan, and still act as Python numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnvm

X = np.array([1.0, -2.0, 3.0])


@pytest.mark.parametrize("values", [(0.1, -0.0, np.inf), (1, -7, 100), (1j, 2 - 1j)])
@pytest.mark.parametrize("dtype", ["int8", "float32", "float64", "complex64"])
def test_new_value_makes_no_plan_and_promotes_weakly(dtype, values):
    def f(x, t):
        return x + (t / 2 if isinstance(t, float) else -t)

    x, fast = X.astype(dtype), nnvm.jit(f)
    for t in values:
        assert_array_equal(fast(x, t), f(x, t), strict=True)
    assert fast.plan_count == 1


def test_numpy_scalars_are_not_weak():
    x, fast = X.astype("float32"), nnvm.jit(lambda x, t: x * t)
    for t in (0.1, np.float64(0.1), np.float32(0.1), 2, np.int64(2), True):
        assert_array_equal(fast(x, t), x * t, strict=True)


def test_arithmetic_among_numbers_is_pythons():
    def f(a, b):
        return a * b, a // b, a / b, a**b, divmod(a, b), -a, abs(a), a > b

    fast = nnvm.jit(f)
    for a, b in [(7, 2), (2**70, 3), (2, -1), (4.0, 0.5), (-4.0, 0.5)]:
        assert repr(fast(a, b)) == repr(f(a, b))
    with pytest.raises(ZeroDivisionError):
        fast(7, 0)


def test_range_makes_one_plan_for_all_counts():
    def f(x, n, step):
        for _ in range(n):
            x = x + step
        return x

    fast = nnvm.jit(f)
    for n, step in [(2, 1.0), (3, 1.0), (2, 5.0), (0, 1.0), (3, 2.0)]:
        assert_array_equal(fast(X, n, step), f(X, n, step))
    assert fast.plan_count == 1


@pytest.mark.parametrize(
    "f",
    [
        lambda x, n: x[n],
        lambda x, n: x[:n],
        lambda x, n: np.zeros(n) + x[0],
        lambda x, n: np.linspace(0, n, 3) * x,
        lambda x, n: x * [5, 6, 7][n],
        lambda x, n: x * {1: 5, 2: 6}[n],
        lambda x, n: x * max(n, 1.5),
        lambda x, n: x * round(n / 3, 2),
        lambda x, n: x * pow(n, 3, 5),
        lambda x, n: f"order {n:02}",
    ],
)
def test_uses_that_need_the_value_follow_it(f):
    fast = nnvm.jit(f)
    for n in (1, 2, 1):
        assert_array_equal(fast(X, n), f(X, n), strict=True)


def test_comparing_with_an_option_makes_no_plan():
    fast = nnvm.jit(lambda x, width: x if width in ("auto", None) else x * width)
    for width in (1.0, 2.0, 3.0):
        assert_array_equal(fast(X, width), X * width)
    assert fast.plan_count == 1


def test_huge_integer_meets_a_float_array():
    fast = nnvm.jit(lambda x, n: x * n)
    for n in (2, 2**70, -(10**30)):
        assert_array_equal(fast(X, n), X * n, strict=True)


def test_integer_that_does_not_fit_overflows_as_in_numpy():
    x, fast = X.astype("int8"), nnvm.jit(lambda x, n: x + n)
    assert_array_equal(fast(x, 100), x + 100, strict=True)
    with pytest.raises(OverflowError, match="astype"):
        fast(x, 1000)


def test_integer_is_compared_by_its_value():
    x, fast = X.astype("int8"), nnvm.jit(lambda x, n: x < n)
    for n in (2, 1000, -1000):
        assert_array_equal(fast(x, n), x < n)


@pytest.mark.parametrize("values", [(0.0, 2.0, np.nan), (2.0, np.nan, 0.0), (np.nan, 2.0, np.inf)])
@pytest.mark.parametrize(
    "risky", [lambda t: 1 / t, int, lambda t: int(np.abs(t))], ids=["divide", "int", "array int"]
)
def test_caught_exception_holds_only_for_values_that_raise_it(risky, values):
    def f(x, t):
        try:
            return x * risky(t)
        except (ArithmeticError, ValueError):
            return -x

    fast = nnvm.jit(f)
    for t in values * 2:
        assert_array_equal(fast(X, t), f(X, t))
