"""Long independent loops whose rounds add to the same cotangents."""

import numpy as np
import pytest
from as_python import integers, normal
from numpy.testing import assert_allclose, assert_array_equal
from thread_counts import threads

import nnvm


def assert_gradient(function, arguments, expected):
    gradient = nnvm.grad(function, strict=True)
    with threads(1):
        alone = gradient(*arguments)
    assert_allclose(alone, expected, rtol=1e-10, atol=1e-10)
    with threads(3):
        assert_array_equal(gradient(*arguments), alone)


@pytest.mark.parametrize("count", [0, 1, 7, 50_001])
def test_items_that_many_rounds_pick(count):
    def loss(table, picks, factors, count):
        total = 0.0
        for i in range(count):
            total += np.sin(table[picks[i]] * factors[i]) + table[0] * factors[i]
        return total

    table, picks, factors = normal(40), integers(40, 50_001), normal(50_001, seed=1)
    slopes = (np.cos(table[picks] * factors) * factors)[:count]
    expected = np.bincount(picks[:count], slopes, 40) + np.eye(40)[0] * factors[:count].sum()
    assert_gradient(loss, (table, picks, factors, count), expected)


def test_pairs():
    def energy(x):
        total = 0.0
        for i in range(len(x)):
            for j in range(i):
                total += np.exp(-((x[i] - x[j]) ** 2))
        return total

    x = normal(401)
    apart = x[:, None] - x
    assert_gradient(energy, (x,), np.sum(-2 * apart * np.exp(-(apart**2)), axis=1))


def test_an_item_that_no_round_picks_adds_nothing():
    def loss(x, picks):
        roots, total = np.sqrt(x), 0.0
        for pick in picks:
            total += np.sin(roots[pick])
        return total

    x, picks = np.linspace(-1, 1, 50), 25 + integers(25, 100_000)
    roots = np.sqrt(np.abs(x))
    assert_gradient(loss, (x, picks), np.bincount(picks) * np.cos(roots) / (2 * roots))
