"""Compares the derivatives of a function that has loops with differences of the plain one."""

import numpy as np
from finite_differences import slope_along
from log_budgets import log_budget
from numpy.testing import assert_allclose

import nnvm

X = np.random.default_rng(0).uniform(0.2, 0.9, 70)
ROUNDS = 70  # more than a strict function may leave to Python


def direction_for(x):
    return np.random.default_rng(1).uniform(-1, 1, np.shape(x))


def assert_close(found, expected):
    __tracebackhide__ = True
    assert np.isfinite(expected).all()
    assert_allclose(found, expected, rtol=2e-6, atol=2e-6 * max(np.abs(expected).max(), 1e-2))


def plain_slope(function, x):
    with np.errstate(all="ignore"):
        return slope_along(function, x, direction_for(x))


def check_gradient(function, x=X):
    with np.errstate(all="ignore"):
        expected = function(x.copy())
    both = nnvm.value_and_grad(function, strict=True)
    for _ in ("traced", "replayed"):
        value, gradient = both(x.copy())
        assert_allclose(value, expected, rtol=1e-9)
        assert_close(np.sum(gradient * direction_for(x)), plain_slope(function, x))


def check_tangent(function, x=X):
    def push(x, direction):
        return nnvm.jvp(function, (x,), (direction,))[1]

    assert_close(nnvm.jit(push, strict=True)(x.copy(), direction_for(x)), plain_slope(function, x))


def check_second_order(function, x=X):
    """Against differences of the gradient, which `check_gradient` vouches for."""
    gradient, direction = nnvm.grad(function, strict=True), direction_for(x)
    expected = slope_along(gradient, x, direction)
    assert_close(nnvm.hvp(function, strict=True)(x.copy(), direction), expected)
    twice_back = nnvm.grad(lambda x: np.sum(gradient(x) * direction), strict=True)
    assert_close(twice_back(x.copy()), expected)


def check_batches(function, x=X):
    def on_a_copy(x):
        return function(x.copy())

    rows = np.stack([x, x[::-1], x * 0.75])
    batched = nnvm.vmap(on_a_copy, strict=True)
    with np.errstate(all="ignore"):
        assert_allclose(batched(rows), list(map(on_a_copy, rows)), rtol=1e-9)
    expected = [plain_slope(function, row) for row in rows]
    inside = nnvm.vmap(nnvm.grad(on_a_copy), strict=True)
    outside = nnvm.grad(lambda rows: batched(rows).sum(), strict=True)
    for gradients in (inside(rows), outside(rows)):
        assert_close([np.sum(row * direction_for(x)) for row in gradients], expected)


def check_with_checkpoints(function, x=X):
    with log_budget(256):
        check_gradient(function, x)


CHECKS = [check_gradient, check_tangent, check_second_order, check_batches, check_with_checkpoints]
