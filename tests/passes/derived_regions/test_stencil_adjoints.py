"""Random stencils, of slices and of items, against differences."""

import random

import numpy as np
import pytest
from as_python import normal

import nnvm

SHAPES = [(60,), (12, 15), (9, 40), (6, 7, 8)]


def assert_matches_differences(function, x):
    step = 1e-6 * normal(*x.shape, seed=5)
    terms = nnvm.grad(function, strict=True)(x) * step
    expected = (function(x + step) - function(x - step)) / 2
    assert abs(terms.sum() - expected) <= 1e-6 * np.linalg.norm(terms)


def random_terms(seed):
    choices = random.Random(seed)
    shape = choices.choice(SHAPES)
    shifts = [tuple(choices.randint(-1, 1) for _ in shape) for _ in range(choices.randint(2, 6))]
    return choices, shape, [(shift, choices.choice([1, 1, -1, 0.5])) for shift in shifts]


@pytest.mark.parametrize("seed", range(24))
def test_slices(seed):
    choices, shape, terms = random_terms(seed)
    is_in_place, has_root = choices.random() < 0.5, choices.random() < 0.5
    inner, weights = tuple(slice(1, n - 1) for n in shape), normal(*shape, seed=1)
    parts = [
        (tuple(slice(1 + k, n - 1 + k) for k, n in zip(x, shape, strict=True)), y) for x, y in terms
    ]

    def loss(start):
        u = start.copy()
        for _ in range(70):
            source = np.sqrt(1 + u * u) if has_root else u
            total = source[inner]
            for part, factor in parts:
                total = total - source[part] if factor == -1 else total + factor * source[part]
            new = u if is_in_place else np.zeros_like(u)
            new[inner] = 0.98 * u[inner] + 0.01 * np.sin(total) * start[inner]
            u = new
        return np.sum(weights * u)

    assert_matches_differences(loss, normal(*shape))


@pytest.mark.parametrize("seed", range(12))
def test_items(seed):
    choices = random.Random(seed)
    (a, b), (c, d), (e, f) = ((choices.randint(-2, 2), choices.randint(-2, 2)) for _ in range(3))
    weights, stride = normal(14, 25, seed=1), choices.choice([1, 1, 2, -1])
    columns = range(2, 23)[::stride]

    def loss(start):
        u = start.copy()
        for _ in range(6):
            new = u.copy()
            for i in range(2, 12):
                for j in columns:
                    new[i, j] += 0.1 * (u[i + a, j + b] + u[i + c, j + d]) * np.cos(u[i + e, j + f])
            u = new
        return np.sum(weights * u)

    assert_matches_differences(loss, normal(14, 25))


def test_the_way_back_through_a_stencil_of_items_has_lanes_and_threads():
    def loss(u):
        out = np.zeros_like(u)
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                out[i, j] = np.tanh(u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        return np.sum(out)

    way_back = nnvm.grad(loss).explain(normal(300, 300)).split("loops and branches")[2]
    assert ": threads" in way_back and ": lanes" in way_back
