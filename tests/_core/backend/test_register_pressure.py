"""More values than registers survive loops, branches, calls and fallbacks."""

import numpy as np
import pytest
from loop_checks import assert_numpys_bits, assert_same_bits, compiled, interpreted

import nnvm

COUNT = 36


@pytest.mark.parametrize("char", "fdlB")
@pytest.mark.parametrize("shape", [(), (3,), (45,), (5, 37)])
def test_more_values_and_arrays_than_registers(char, shape):
    def crowded(*arrays):
        products = [a * b + 1 for a, b in zip(arrays, arrays[::-1], strict=True)]
        total = sum(products)
        return [total * product - a for product, a in zip(products, arrays, strict=True)]

    block = np.random.default_rng(0).uniform(0, 99, (COUNT, *shape)).astype(char)
    assert_numpys_bits(crowded, *(x[:, :-1] if x.ndim == 2 else x for x in block))


def mixed_state():
    numbers = np.random.default_rng(0).uniform(1, 9, 2 * COUNT)
    return [x.astype("dlfi"[k % 4]) for k, x in enumerate(numbers)]


def rotate(state):
    return [*state[4:], *state[:4]]


def stir(state):
    return [(a + b) % 17 for a, b in zip(state, rotate(state), strict=True)]


def swap_some(state):
    return [state[k ^ 4] if k % 3 else state[k] + 1 for k in range(len(state))]


def detour(x, function):
    """Always 1, though no compiler can tell."""
    return (abs(function(x)) < np.inf).astype("b")


STEPS = {
    "rotation": rotate,
    "arithmetic": stir,
    "swaps": swap_some,
    "kernel": lambda state: [x + detour(state[0], np.tan) for x in rotate(state)],
    "long double": lambda state: [x + detour(state[0].astype("g"), np.sqrt) for x in rotate(state)],
    "fallback": lambda state: [x + detour(state[0] * 1e300, np.sin) for x in rotate(state)],
}


@pytest.mark.parametrize("name", STEPS)
def test_crowded_loops_and_branches(name):
    step = STEPS[name]

    def body(state, k):
        state = nnvm.cond(k % 3 == 0, swap_some, step, state)
        return nnvm.while_loop(
            lambda c: c[0] < k % 4, lambda c: (c[0] + 1, step(c[1])), (np.int64(0), state)
        )[1], None

    def nested(rounds, *state):
        return [a + b for a, b in zip(nnvm.scan(body, list(state), rounds)[0], state, strict=True)]

    state = start = mixed_state()
    for k in range(7):
        state = swap_some(state) if k % 3 == 0 else step(state)
        for _ in range(k % 4):
            state = step(state)
    expected = [a + b for a, b in zip(state, start, strict=True)]
    assert_same_bits(compiled(nested)(np.arange(7), *start), expected)


@pytest.mark.parametrize("char", "fd")
@pytest.mark.parametrize("function", [np.sin, np.tan])
@pytest.mark.parametrize("shape", [(), (43,)])
def test_vectors_survive_calls(char, function, shape):
    def crowded(x):
        powers = [x * (k + 2) for k in range(COUNT)]
        return [function(sum(powers)) * power for power in powers]

    x = np.resize(np.array([1e30, 0.001, 0.002, -1e25, 0], char), shape)
    actual = compiled(crowded)(x)
    assert_same_bits(actual, interpreted(crowded)(x))
    np.testing.assert_allclose(actual, crowded(x), 20 * np.finfo(char).eps)
