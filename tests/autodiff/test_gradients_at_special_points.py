"""Masks, ties and zeros, where finite differences say nothing and the contract decides."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sample_arrays import LARGE
from thread_counts import threads

import nnvm

NAN, INF = np.nan, np.inf


def gradient_of_sum(function):
    return nnvm.grad(lambda x: np.sum(function(x)))


ROOTS = {
    "direct": lambda x: np.where(x > 0, np.sqrt(x), 0),
    "second choice": lambda x: np.where(x <= 0, 0, np.sqrt(x)),
    "nested": lambda x: np.where(x >= 0, np.where(x != 0, np.sqrt(x), 0), 0),
    "used twice": lambda x: (lambda r: np.where(x > 1, r, 0) + np.where(x == 1, r, 0))(np.sqrt(x)),
    "reversed": lambda x: np.where(x[::-1] > 0, np.sqrt(x)[::-1], 0),
    "reshaped": lambda x: np.where(x.reshape(-1, 2).T > 0, np.sqrt(x).reshape(-1, 2).T, 0),
    "broadcast": lambda x: np.where(x[:, None] > np.zeros(2), np.sqrt(x)[:, None] / 2, 0),
    "stacked": lambda x: np.where(np.stack([x, x]) > 0, np.stack([np.sqrt(x)] * 2), 0) / 2,
    "selected": lambda x: np.sqrt(x)[x > 0],
    "narrowed": lambda x: np.where(x > 0, np.sqrt(x).astype(np.float32), 0),
}


@pytest.mark.parametrize("repeats", [1, LARGE // 4])
@pytest.mark.parametrize("form", ROOTS)
@threads(2)
def test_a_guarded_root_has_clean_derivatives(form, repeats):
    x = np.tile([-1.0, 0.0, 1.0, 4.0], repeats)
    first = gradient_of_sum(ROOTS[form])
    assert_array_equal(first(x), np.tile([0, 0, 1 / 2, 1 / 4], repeats))
    assert_array_equal(gradient_of_sum(first)(x), np.tile([0, 0, -1 / 4, -1 / 32], repeats))


def test_masked_data_does_not_reach_a_shared_parameter():
    def loss(p, data):
        return np.sum(np.where(np.isnan(data), 0, (p * data) ** 2))

    data = np.array([1.0, NAN, 2.0])
    assert nnvm.grad(loss)(3.0, data) == 30
    assert nnvm.grad(nnvm.grad(loss))(3.0, data) == 10


def test_masked_rows_do_not_reach_the_weights_of_a_matrix_product():
    def loss(w, data):
        return np.sum(np.where(np.isnan(data[:, 0]), 0, data @ w))

    data = np.array([[1.0, 2.0], [NAN, INF], [3.0, 4.0]])
    assert_array_equal(nnvm.grad(loss)(np.ones(2), data), [4, 6])


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: np.sqrt(x) ** 2, [0, 4], [1, 1]),
        (lambda x: 0 * np.sqrt(x), [0, 4], [0, 0]),
        (lambda x: np.where(x < 1, np.sqrt(x), 0), [-1, 0, 4], [NAN, INF, 0]),
        (np.max, [2, 1, 2], [0.5, 0, 0.5]),
        (np.min, [1, 1, 1, 1], [0.25] * 4),
        (lambda x: x.max(axis=1), [[1, 1], [0, 2]], [[0.5, 0.5], [0, 1]]),
        (lambda x: np.max(np.sqrt(x)), [0, 4], [0, 0.25]),
        (lambda x: np.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]),
        (lambda x: np.minimum(1, x), [0, 1, 2], [1, 0.5, 0]),
        (lambda x: np.maximum(x, x), [1], [1]),
        (lambda x: np.fmax(np.sqrt(x), 1), [-1, 4], [0, 0.25]),
        (np.abs, [-2, 0, 2], [-1, 0, 1]),
        (np.prod, [2, 0, 3], [0, 6, 0]),
        (np.prod, [0, 0, 3], [0, 0, 0]),
        (lambda x: x**0, [0, 2], [0, 0]),
        (lambda x: x**1, [0, 2], [1, 1]),
        (lambda x: x ** np.arange(3), [0, 0, 0], [0, 1, 0]),
        (lambda x: 0**x, [1, 2], [0, 0]),
        (lambda x: np.logaddexp(x, 0), [-1000, 0, 1000, INF, -INF], [0, 0.5, 1, 1, 0]),
        (np.tanh, [-1000, 1000, INF], [0, 0, 0]),
        (lambda x: x * nnvm.stop_gradient(x), [2, 3], [2, 3]),
        (lambda x: x.astype(int) * x, [2.5], [2]),
        (lambda x: x[:0], [1, 2], [0, 0]),
        (lambda x: x[x > 5], [1, 2], [0, 0]),
        (lambda x: x[:, None] * np.ones(0), [1, 2], [0, 0]),
        (lambda x: np.concatenate([x, x]), [], []),
    ],
)
def test_gradient_at_a_special_point(function, x, expected):
    assert_array_equal(gradient_of_sum(function)(np.array(x, float)), expected)


@pytest.mark.parametrize(
    ("function", "exact", "x"),
    [
        (np.tanh, lambda x: mpmath.sech(x) ** 2, 30.0),
        (np.expm1, mpmath.exp, -50.0),
        (np.arcsin, lambda x: 1 / mpmath.sqrt(1 - x * x), 1 - 2**-40),
        (np.arcsinh, lambda x: 1 / mpmath.sqrt(1 + x * x), 1e200),
        (np.arccosh, lambda x: 1 / mpmath.sqrt(x * x - 1), 1e200),
        (lambda x: np.arctan2(x, 1e-200), lambda x: 1 / (2 * x), 1e-200),
        (lambda x: np.hypot(x, 1e200), lambda x: mpmath.sqrt(0.5), 1e200),
    ],
)
def test_gradients_keep_their_digits_in_the_tails(function, exact, x):
    with mpmath.workdps(50):
        expected = float(exact(mpmath.mpf(x)))
    assert_allclose(nnvm.grad(function)(x), expected, rtol=1e-14)
