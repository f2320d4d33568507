"""A value from a branch that was not taken adds nothing, though it is NaN or infinite."""

import numpy as np
import pytest
from loop_derivatives import CHECKS, ROUNDS, X
from numpy.testing import assert_allclose, assert_array_equal

import nnvm

SIGNED = np.where(np.arange(70) % 3 == 1, -X, X)


def inside(x):
    total = 0.0
    for item in x:
        root = np.sqrt(item)
        total += root if item > 0 else item**2
    return total


def where_inside(x):
    total = np.zeros(70)
    for i in range(ROUNDS):
        total = total / 2 + np.where(x > 0, np.log(x) * x[i], x)
    return total @ total


def before(x):
    roots, total = np.sqrt(x), 0.0
    for i in range(len(x)):
        if x[i] > 0:
            total += roots[i] * x[i - 1]
    return total


def number_before(x):
    root, total = np.sqrt(-abs(x[1])), 0.0
    for item in x:
        total += root * item if item > 5 else item**3
    return total


def after(x):
    y = np.empty_like(x)
    for i in range(len(x)):
        y[i] = np.log(x[i]) * x[i - 1]
    return np.where(x > 0, y, x * x).sum()


def between_two_loops(x):
    y, total = np.empty_like(x), 0.0
    for i in range(len(x)):
        y[i] = np.sqrt(x[i])
    z = y * x
    for i in range(len(x)):
        if not np.isnan(z[i]):
            total += z[i]
    return total


def overwritten(x):
    y = np.sqrt(x)
    for i in range(len(x)):
        if x[i] < 0:
            y[i] = x[i] ** 2
    return y @ y


def carried_and_then_dropped(x):
    last, total = 0.0, 0.0
    for i in range(len(x)):
        if i and x[i - 1] > 0:
            total += last * x[i]
        last = np.log(x[i])
    return total


def step_that_is_rejected(x):
    state = 1.0
    for item in x:
        trial = np.sqrt(state * item) + 0.5
        if np.isfinite(trial):
            state = trial
    return state


def array_step_that_is_rejected(x):
    state = np.abs(x)
    for item in x:
        trial = np.sqrt(state * item) + 0.5
        if np.isfinite(trial).all():
            state = trial
    return state.sum()


GAPS = np.where(np.arange(70) % 4 == 0, np.nan, X)


def missing_data(x):
    total = 0.0
    for i in range(len(x)):
        miss = x[i] * GAPS[i] - x[0]
        if not np.isnan(GAPS[i]):
            total += miss * miss
    return total


def infinite_borders(x):
    costs = np.full((9, 9), np.inf)
    costs[0, 0] = 0
    for k in range(64 * int(x[0] < 9)):
        i, j = k // 8 + 1, k % 8 + 1
        scaled = min(costs[i - 1, j] * x[0] ** 2, costs[i, j - 1], costs[i - 1, j - 1])
        costs[i, j] = (x[i] - x[j + 20]) ** 2 + scaled
    return costs[8, 8]


def own_distance(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(len(x)):
            inverse = 1 / np.sqrt((x[i] - x[j]) ** 2 + (i - j) ** 2)
            if i != j:
                total += inverse
    return total


def in_a_list(x):
    roots = []
    for item in x:
        roots.append(np.sqrt(item))
    return np.where(x > 0, np.array(roots), x).sum()


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "function",
    [
        inside,
        where_inside,
        before,
        number_before,
        after,
        between_two_loops,
        overwritten,
        carried_and_then_dropped,
        step_that_is_rejected,
        array_step_that_is_rejected,
        missing_data,
        infinite_borders,
        own_distance,
        in_a_list,
    ],
)
def test_derivatives_agree_with_differences(function, check):
    check(function, SIGNED)


def test_nan_that_is_used_reaches_the_gradient():
    def total_of_roots(x):
        total = 0.0
        for item in x:
            if item != 0:
                total += np.sqrt(item)
        return total

    assert_array_equal(np.isnan(nnvm.grad(total_of_roots, strict=True)(SIGNED)), SIGNED < 0)


def chosen_whole(roots, x, weights):
    total = 0.0
    for weight in weights:
        total += weight * np.where(x > 0, roots, x).sum()
    return total


def chosen_by_item(roots, x, weights):
    total = 0.0
    for weight in weights:
        for j in range(len(x)):
            total += weight * (roots[j] if x[j] > 0 else x[j])
    return total


def chosen_in_the_outer_loop(roots, x, weights):
    total = 0.0
    for j in range(len(x)):
        for weight in weights:
            total += weight * (roots[j] if x[j] > 0 else x[j])
    return total


def chosen_into_an_array(roots, x, weights):
    terms = np.zeros((len(weights), len(x)))
    for i in range(len(weights)):
        for j in range(len(x)):
            terms[i, j] = weights[i] * (roots[j] if x[j] > 0 else x[j])
    return terms.sum()


@pytest.mark.parametrize(("size", "rounds"), [(2, 70), (3, 200_000), (40, 70), (300, 5000)])
@pytest.mark.parametrize(
    "function", [chosen_whole, chosen_by_item, chosen_in_the_outer_loop, chosen_into_an_array]
)
def test_item_that_no_round_uses_adds_nothing_in_lanes_and_threads(function, size, rounds):
    x, weights = np.resize([4.0, -1.0], size), np.full(rounds, 1 / rounds)
    gradient = nnvm.grad(lambda x, weights: function(np.sqrt(x), x, weights), strict=True)
    assert_allclose(gradient(x, weights), np.where(x > 0, 1 / 4, 1))


def test_outer_derivative_leaves_out_what_an_inner_one_is_taken_by():
    def cubes(roots, x):
        total = 0.0
        for i in range(len(x)):
            if x[i] > 0:
                total += roots[i] ** 3
        return total

    def value(x):
        return nnvm.value_and_grad(cubes)(np.sqrt(x), x)[0]

    def slopes(x):
        return nnvm.grad(cubes)(np.sqrt(x), x).sum()

    x = np.resize([4.0, -1.0], 70)
    for function in (value, slopes):
        assert_allclose(nnvm.grad(function, strict=True)(x), np.where(x > 0, 3, 0))
