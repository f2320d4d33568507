"""Lists and objects that a differentiated loop changes."""

import math

import numpy as np
import pytest
from finite_differences import central_differences
from loop_derivatives import (
    CHECKS,
    ROUNDS,
    X,
    assert_close,
    check_batches,
    direction_for,
    plain_slope,
)
from numpy.testing import assert_allclose

import nnvm


def _history(x, rounds=ROUNDS):
    values = [x[0]]
    for i in range(rounds):
        values.append(math.sin(values[-1]) + x[i])
    return values


def array_of_numbers(x):
    return np.sum(np.array(_history(x)) ** 2)


def items_read_afterwards(x):
    values = _history(x)
    return values[-1] * values[3] / len(values)


def array_of_arrays(x):
    states, state = [], x[:5] * 1
    for item in x:
        state = np.cos(state * item)
        states.append(state)
    return np.sum(np.array(states) ** 2) + np.stack(states)[3, 1]


def length_from_data(x):
    kept = []
    for item in x:
        if item > 0.5:
            kept.append(item * item)
    total = 0.0
    for item in kept:
        total = total * 0.9 + item
    return total + kept[-1]


def array_with_length_from_data(x):
    values = [x[0]]
    while values[-1] < 30:
        values.append(values[-1] + x[len(values) % 70])
    return np.mean(np.array(values) ** 2)


def as_a_stack(x):
    stack, total = [1.0], 0.0
    for item in x:
        if item > 0.6 and len(stack) > 1:
            total += stack.pop() * item
        else:
            stack.append(stack[-1] * 0.5 + item)
    return total + stack[-1]


def pairs(x):
    points = []
    for i in range(len(x)):
        points.append((x[i] ** 2, x[i - 1]))
    total = 0.0
    for a, b in points:
        total += a * b
    return total


def grown_by_two_loops(x):
    values = _history(x)
    values.append(values[-1] * x[2])
    for i in range(ROUNDS):
        values.append(values[i] * values[-1] / 2)
    return sum(values)


def new_list_in_each_round(x):
    total = 0.0
    for i in range(ROUNDS):
        terms = []
        for j in range(i + 1):
            terms.append(x[j] * x[i])
        total += terms[i // 2] * terms[-1]
    return total


def popped_between_loops(x):
    values = _history(x)
    last = values.pop()
    for item in x:
        values.append(item * last)
    return np.array(values) @ np.arange(140.0)


class Oscillator:
    def __init__(self, stiffness):
        self.stiffness, self.time = stiffness, 0.0
        self.position, self.speed, self.energies = np.ones(70), np.zeros(70), []

    def step(self):
        self.speed -= 0.1 * self.stiffness * self.position
        self.position = self.position + 0.1 * self.speed
        self.time += self.stiffness[0] / 10
        self.energies.append(self.speed @ self.speed)


def state_on_self(x):
    model = Oscillator(x)
    for _ in range(ROUNDS):
        model.step()
    return model.position.sum() * model.time + np.mean(model.energies)


def state_in_a_dict(x):
    state = {"level": x[0], "trend": 0.0}
    for item in x:
        state["trend"] = 0.8 * state["trend"] + 0.2 * np.sin(item - state["level"])
        state["level"] += state["trend"] * x[1]
    return state["level"]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "function",
    [
        array_of_numbers,
        items_read_afterwards,
        array_of_arrays,
        length_from_data,
        as_a_stack,
        pairs,
        new_list_in_each_round,
        state_on_self,
        state_in_a_dict,
    ],
)
def test_derivatives_agree_with_differences(function, check):
    check(function)


@pytest.mark.parametrize("check", [check for check in CHECKS if check is not check_batches])
@pytest.mark.parametrize(
    "function", [array_with_length_from_data, grown_by_two_loops, popped_between_loops]
)
def test_whole_list_whose_length_the_loops_tell(function, check):
    check(function)


@pytest.mark.parametrize("function", [grown_by_two_loops, popped_between_loops])
def test_batch_leaves_such_a_list_to_python(function):
    rows = np.stack([X, X / 2])
    assert_allclose(nnvm.vmap(function)(rows), list(map(function, rows)))


def test_list_comes_back_as_the_extra_result():
    def loss(x):
        values = _history(x)
        return values[-1], values

    gradient = nnvm.grad(loss, has_aux=True, strict=True)
    calls = [(x, *gradient(x)) for x in (X, X / 2)]
    for x, found, values in calls:
        assert type(values) is list
        assert_allclose(values, _history(x))
        assert_close(found @ direction_for(x), plain_slope(lambda x: _history(x)[-1], x))


@pytest.mark.parametrize("sparse", [False, True])
def test_jacobian_of_a_list(sparse):
    found = nnvm.jacobian(_history, sparse=sparse, strict=True)(X)
    assert_close(found.toarray() if sparse else np.array(found), central_differences(_history, X))


def test_products_with_the_jacobian_of_a_list():
    expected = central_differences(_history, X)
    values, pull_back = nnvm.vjp(_history, X)
    assert_close(pull_back([1.0] * len(values))[0], expected.sum(0))
    assert_close(nnvm.jvp(_history, (X,), (X,))[1], expected @ X)


def test_batch_of_lists():
    rows = np.stack([X, X / 2])
    found = nnvm.vmap(_history, strict=True)(rows)
    assert_allclose(np.transpose(found), list(map(_history, rows)))


def test_object_from_outside_is_changed_once():
    class Meter:
        steps, total = 0, 0.0

        def loss(self, x):
            product = 1.0
            for item in x:
                product *= item + 0.5
                self.steps += 1
                self.total += item
            return product

    meter = Meter()
    meter.steps, meter.total = 0, 0.0
    gradient = nnvm.grad(meter.loss, strict=True)
    for calls in (1, 2, 3):
        assert_allclose(gradient(X), np.prod(X + 0.5) / (X + 0.5))
        assert meter.steps == 70 * calls
        assert_allclose(meter.total, X.sum() * calls)


def test_list_from_outside_is_appended_to_once():
    seen = []

    def loss(x):
        total = 0.0
        for item in x:
            total += item**2
            seen.append(total)
        return total

    gradient = nnvm.grad(loss)
    for calls in (1, 2):
        assert_allclose(gradient(X), 2 * X)
        assert_allclose(seen, np.tile(np.cumsum(X**2), calls))
