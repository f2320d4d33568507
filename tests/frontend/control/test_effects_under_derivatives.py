"""Draws, printing and errors happen once under a transform, as in the plain function."""

import copy
import io
import math

import numpy as np
import pytest
from log_budgets import log_budget
from loop_derivatives import (
    ROUNDS,
    X,
    assert_close,
    direction_for,
    plain_slope,
)
from numpy.testing import assert_allclose, assert_array_equal

import nnvm


def walk(x, rng):
    level = x[0]
    for item in x:
        level += 0.1 * np.sin(level) * item * rng.normal()
    return level**2


def array_draws(x, rng):
    state = x * 1
    for _ in range(ROUNDS):
        state = state + 0.1 * np.cos(state) * rng.standard_normal(70)
    return state @ state


def count_from_draws(x, rng):
    total = 0.0
    for item in x:
        while rng.random() < 0.6:
            total = total * 0.9 + item * x[rng.integers(70)]
    return total


def before_between_and_after(x, rng):
    first = walk(x * rng.uniform(0.5, 1), rng)
    return walk(x * np.cos(first + rng.random()), rng) * rng.random()


def into_a_list(x, rng):
    levels = [x[0]]
    for item in x:
        levels.append(levels[-1] * item + rng.normal())
    return np.sum(np.array(levels) ** 2)


def parameters_are_differentiated(x, rng):
    total = 0.0
    for item in x:
        total += rng.normal(item, x[0]) ** 2
    return total


def unused_draws(x, rng):
    total = 0.0
    for item in x:
        rng.random()
        total += item**3
    return total


DRAWING = [walk, array_draws, count_from_draws, before_between_and_after, into_a_list, unused_draws]


def replayed(function, rng):
    """The plain function on the draws that come next, and the state that it leaves."""
    start = copy.deepcopy(rng)
    function(X, end := copy.deepcopy(rng))
    return lambda x: function(x, copy.deepcopy(start)), end.bit_generator.state


@pytest.mark.parametrize("budget", [None, 256])
@pytest.mark.parametrize("function", DRAWING)
def test_gradient_draws_as_the_plain_function_does(function, budget):
    rng, both = np.random.default_rng(3), nnvm.value_and_grad(function, strict=True)
    for _ in range(3):
        plain, state = replayed(function, rng)
        with log_budget(budget):
            value, gradient = both(X, rng)
        assert rng.bit_generator.state == state
        assert_allclose(value, plain(X))
        assert_close(gradient @ direction_for(X), plain_slope(plain, X))


@pytest.mark.parametrize("function", DRAWING)
def test_later_pull_backs_keep_their_own_draws(function):
    rng, waiting = np.random.default_rng(3), []

    def drawing(x):
        return function(x, rng)

    for _ in range(3):
        plain, state = replayed(function, rng)
        waiting.append((plain, nnvm.vjp(drawing, X)[1]))
        assert rng.bit_generator.state == state
    for plain, pull_back in waiting * 2:
        assert_close(pull_back(1.0)[0] @ direction_for(X), plain_slope(plain, X))
    assert rng.bit_generator.state == state


@pytest.mark.parametrize("function", DRAWING)
def test_tangent_and_hessian_draw_once(function):
    rng, direction = np.random.default_rng(3), direction_for(X)
    plain, state = replayed(function, rng)
    found = nnvm.jvp(lambda x: function(x, rng), (X,), (direction,))[1]
    assert_close(found, plain_slope(plain, X))
    assert rng.bit_generator.state == state

    plain, state = replayed(function, rng)
    curvature = direction @ nnvm.hessian(function, strict=True)(X, rng) @ direction
    expected = (plain(X + 1e-4 * direction) - 2 * plain(X) + plain(X - 1e-4 * direction)) / 1e-8
    assert_allclose(curvature, expected, rtol=1e-3)
    assert rng.bit_generator.state == state


def test_draw_with_differentiated_parameters_is_right_or_refused():
    rng = np.random.default_rng(3)
    plain, _ = replayed(parameters_are_differentiated, rng)
    found = nnvm.grad(parameters_are_differentiated, strict=True)(X, rng)
    assert_close(found @ direction_for(X), plain_slope(plain, X))


def test_gradient_in_a_loop_draws_anew_in_each_round():
    def descend(x, rng, gradient):
        for _ in range(6):
            x = x - 0.01 * gradient(x, rng)
        return x

    ours, theirs = np.random.default_rng(3), np.random.default_rng(3)
    found = nnvm.jit(lambda x, rng: descend(x, rng, nnvm.grad(walk)))(X, ours)
    assert_allclose(found, descend(X, theirs, nnvm.grad(walk)))
    assert ours.bit_generator.state == theirs.bit_generator.state


def printing(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i] ** 3
        if i % 30 == 0:
            print(i, f"{total:.3f}")
    return total


@pytest.mark.parametrize("transform", [nnvm.grad, nnvm.jacobian, nnvm.hessian])
@pytest.mark.filterwarnings("ignore:`print`")
def test_print_runs_once(transform, capsys):
    printing(X)
    expected, derivative = capsys.readouterr().out, transform(printing)
    for _ in range(2):
        assert_allclose(derivative(X), np.diag(6 * X) if transform is nnvm.hessian else 3 * X**2)
        assert capsys.readouterr().out == expected
    assert "loop at" in derivative.explain(X)


def test_progress_bar_runs_once():
    tqdm, file = pytest.importorskip("tqdm").tqdm, io.StringIO()

    def loss(x):
        total = 0.0
        for i in tqdm(range(len(x)), file=file, mininterval=9):
            total += x[i] ** 3
        return total

    gradient = nnvm.grad(loss, strict=True)
    for calls in (1, 2):
        assert_allclose(gradient(X), 3 * X**2)
        assert file.getvalue().count("70/70") == calls


def failing(x, count):
    total = 0.0
    for i in range(count):
        if x[i] > 5:
            raise ValueError("too large")
        total += x[i] + math.sqrt(x[i] + 1) * 0
    return total


def gradient_by_tangent(function, strict):
    return nnvm.jit(lambda x, n: nnvm.jvp(lambda x: function(x, n), (x,), (x,))[1], strict=strict)


def batched(function, strict):
    mapped = nnvm.vmap(function, in_axes=(0, None), strict=strict)
    return lambda x, count: mapped(np.stack([X, x]), count)


def batched_gradient(function, strict):
    return batched(nnvm.grad(function), strict)


@pytest.mark.parametrize(
    "transform", [nnvm.grad, nnvm.hessian, gradient_by_tangent, batched, batched_gradient]
)
def test_errors_are_raised_and_leave_the_plan_usable(transform):
    transformed = transform(failing, strict=True)
    expected = transformed(X, 70)
    with pytest.raises(IndexError):
        transformed(X, 71)
    with pytest.raises(ValueError, match="too large"):
        transformed(X * 9, 70)
    with pytest.raises(ValueError, match="math domain"):
        transformed(X - 9, 70)
    assert_array_equal(transformed(X, 70), expected)
