"""A value that decides what follows ends a stage, and each outcome has its own plan."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnvm

X = np.array([1.0, -2.0, 3.0])


def test_mask_makes_a_plan_for_each_count():
    def f(x):
        return x[x > 0] * 2

    fast = nnvm.jit(f)
    for x in (X, X[::-1].copy(), X + 0.5, -X, X * 0, X * 5):
        assert_array_equal(fast(x), f(x), strict=True)
    assert fast.plan_count == 3


def test_branch_on_data_makes_one_plan():
    def f(x):
        y = x * 2
        return y + 1 if y.sum() > 0 else y[::-1] - x

    fast = nnvm.jit(f)
    for scale in (1, -1, 2, -3, 0):
        assert_array_equal(fast(X * scale), f(X * scale))
    assert fast.plan_count == 1


@pytest.mark.parametrize("kind", [int, float, np.float64, np.array])
def test_branch_on_a_number_is_cached_on_its_outcome(kind):
    def f(x, t):
        return x * t if t < 10 else x - t

    fast = nnvm.jit(f)
    for t in map(kind, range(20)):
        assert_array_equal(fast(X, t), f(X, t))
    assert fast.plan_count == (2 if kind in (int, float) else 1)


def test_while_loop_runs_as_often_as_the_data_asks():
    def square_root(a):
        x, steps = a, 0
        while np.abs(x * x - a).max() > 1e-9:
            x, steps = (x + a / x) / 2, steps + 1
        return x, steps

    fast = nnvm.jit(square_root)
    for top in (2.0, 1000.0, 1.0, 30.0, 2.1, 1000.0):
        a = np.array([1.0, top])
        np.testing.assert_equal(fast(a), square_root(a))


def test_views_and_updates_survive_several_stages():
    def f(x):
        total = x * 2
        reverse = (x + 1)[::-1]
        for limit in (0, 4, 8):
            if total.sum() > limit:
                total += reverse
        return total, reverse[reverse > 0]

    fast = nnvm.jit(f)
    for shift in (0, -5, -0.5, 3, -0.25, 0):
        np.testing.assert_equal(fast(X + shift), f(X + shift))


def test_stages_follow_state_that_is_read_between_them():
    state = {"before": 1.0, "between": 1.0, "after": np.ones(3)}

    def f(x):
        y = x * state["before"]
        if y.sum() > 0:
            y = y + state["between"]
        return y[y > 0].sum() * state["after"]

    fast = nnvm.jit(f)
    changes = [{}, {"after": np.arange(2.0)}, {"between": 5.0}, {"before": -2.0}, {"between": 1.0}]
    for change in changes:
        state.update(change)
        for x in (X, -X, X + 3):
            assert_array_equal(fast(x), f(x))


def test_branch_on_a_captured_array_sees_a_change_in_place():
    w = np.ones(3)
    fast = nnvm.jit(lambda x: x * np.median(w) if w[0] > 0 else -x)
    for w[:] in (1.0, 2.0, -1.0, 1.0):
        assert_array_equal(fast(X), X * w[0] if w[0] > 0 else -X)


def test_gradient_reaches_across_stages():
    def f(x):
        y = np.exp(x)
        if y.sum() > 10:
            y = y * x
        return np.sum(y[x > 0] ** 2)

    gradient = nnvm.grad(f)
    for x in (X, X / 2, -X, X + 0.5):
        steps = np.eye(3) * 1e-6
        expected = [(f(x + step) - f(x - step)) / 2e-6 for step in steps]
        assert_allclose(gradient(x), expected, rtol=1e-6)


def test_gradient_reaches_through_a_while_loop():
    def square_root(a):
        x = a
        while abs(x * x - a) > 1e-12:
            x = (x + a / x) / 2
        return x

    gradient = nnvm.grad(square_root)
    for a in (2.0, 90.0, 2.5):
        assert_allclose(gradient(a), 0.5 / np.sqrt(a))
