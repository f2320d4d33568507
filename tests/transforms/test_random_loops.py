"""Random nests of loops and branches, and their derivatives, against plain Python."""

import random
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nnvm
from nnvm.ops import control_pullbacks as control_derivatives

SEEDS = range(16)


def python_scan(step, carry, xs, reverse=False):
    rows = [None] * len(xs)
    for t in range(len(xs))[:: -1 if reverse else 1]:
        carry, rows[t] = step(carry, xs[t])
    return carry, np.array(rows)


def python_while(test, body, carry):
    while test(carry):
        carry = body(carry)
    return carry


PYTHON = types.SimpleNamespace(
    scan=python_scan, while_loop=python_while, cond=lambda p, f, g, *x: (f if p else g)(*x)
)


def write_slice(a, b):
    a = a.copy()
    a[1:] += np.sin(b[:-1])
    return a


def write_at_traced_index(a, b):
    a, i = a.copy(), (b > 0.1).sum() % 3
    a[i] = b[i - 1] * 0.5
    return a


LEAVES = [
    lambda a, b: np.sin(a) * b,
    lambda a, b: np.tanh(a + b[::-1]),
    lambda a, b: 0.5 * a + np.cos(b.sum()),
    lambda a, b: np.where(a > 0.2, np.sqrt(np.abs(a)), b),
    lambda a, b: np.array([a[1], b[0] * a[2], 0.3]),
    lambda a, b: b,
    lambda a, b: np.full(3, 0.7),
    write_slice,
    write_at_traced_index,
]


def random_block(rng, depth, kinds):
    """A function of `flow` and two vectors of three."""
    kind = rng.choice(kinds) if depth else "leaf"
    if kind == "leaf":
        leaf = rng.choice(LEAVES)
        return lambda flow, a, b: leaf(a, b)
    first, second = (random_block(rng, rng.randrange(depth), kinds) for _ in range(2))
    reverse, length, limit = rng.random() < 0.5, rng.choice([1, 2, 5, 7]), rng.uniform(-0.5, 0.5)

    def scan(flow, a, b):
        def step(carry, x):
            u, v = carry
            return (first(flow, v, u * x), second(flow, u, b)), u * v

        xs = b * np.linspace(0.5, 1, length)[:, None]
        (u, v), rows = flow.scan(step, (a, np.ones(3)), xs, reverse=reverse)
        return np.sin(u + rows[0] - rows[-1] * v)

    def cond(flow, a, b):
        return flow.cond(a[0] > limit, lambda u: first(flow, u, b), lambda u: second(flow, b, u), a)

    def while_loop(flow, a, b):
        def body(state):
            return state[0] + 1 + (state[1][0] > limit), first(flow, state[1], b)

        return flow.while_loop(lambda state: state[0] < length, body, (0, a))[1]

    return {"scan": scan, "cond": cond, "while": while_loop}[kind]


def random_case(seed, kinds):
    rng = random.Random(seed)
    block = random_block(rng, 3, kinds)
    points = np.random.default_rng(seed).normal(size=(3, 6))
    return lambda x: block(nnvm, x[:3], x[3:]), lambda x: block(PYTHON, x[:3], x[3:]), points


def differences(f, x):
    return np.stack([(f(x + h) - f(x - h)) / 2e-6 for h in np.eye(len(x)) * 1e-6], axis=-1)


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_values_batches_and_forward_mode(seed):
    f, reference, points = random_case(seed, ["scan", "cond", "while"])
    fast, expected = nnvm.jit(f), list(map(reference, points))
    assert_close(list(map(fast, points)), expected)
    assert_close(nnvm.vmap(f)(points), expected)
    slopes = [differences(reference, x) for x in points]
    assert_close(nnvm.vmap(nnvm.jacobian(f))(points), slopes)
    assert_close(nnvm.jacobian(f, sparse=True)(points[0]).toarray(), slopes[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_reverse_mode_and_second_order(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(control_derivatives, "MOST_HISTORY_BYTES", 0)
        monkeypatch.setattr(control_derivatives, "_FEWEST_STEPS_TO_SPLIT", 4)
    f, reference, points = random_case(seed, ["scan", "cond"])
    x, v, weights = points[0], points[1], np.array([1.0, -2.0, 0.5])
    slopes = [weights @ differences(reference, x) for x in points]
    gradient = nnvm.grad(lambda x: f(x) @ weights)
    assert_close(gradient(x), slopes[0])
    assert_close(nnvm.grad(lambda x: np.sum(nnvm.vmap(f)(x) @ weights))(points), slopes)
    curvature = differences(gradient, x) @ v
    assert_close(nnvm.jvp(gradient, (x,), (v,))[1], curvature)
    assert_close(nnvm.grad(lambda x: gradient(x) @ v)(x), curvature)
