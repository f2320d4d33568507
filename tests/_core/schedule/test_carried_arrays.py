"""Loops carry arrays of any dtype and size, and end cleanly at a fault."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from loop_checks import assert_same_bits, compiled, interpreted
from sample_arrays import DTYPES, LAYOUTS, random_array
from thread_counts import threads

import nnvm

both_ways = pytest.mark.parametrize("make", [compiled, interpreted])


def exchange(state, row):
    a, b, c = state
    return (b, np.where(row == c, a, row), c), a


def check_exchanges(state, rows, reverse=False):
    def loop(rows, *state):
        state, stack = nnvm.scan(exchange, state, rows, reverse=reverse)
        return (
            *state,
            stack,
            *nnvm.cond(
                np.all(state[0] == state[2]), lambda a, b: (a, b), lambda a, b: (b, a), *state[:2]
            ),
        )

    actual, stack = (
        [make(loop)(rows, *state) for make in (compiled, interpreted)],
        np.empty_like(rows),
    )
    for k in range(len(rows))[:: -1 if reverse else 1]:
        state, stack[k] = exchange(state, rows[k])
    chosen = state[:2] if np.all(state[0] == state[2]) else state[1::-1]
    for results in actual:
        assert_same_bits(results, (*state, stack, *chosen))


@pytest.mark.parametrize("char", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 6), (13,), (7, 9)])
def test_every_dtype(char, shape):
    state = [random_array(shape, char, seed=seed) for seed in range(3)]
    for rounds in (0, 4, 5):
        check_exchanges(state, random_array((rounds, *shape), char, seed=5), reverse=rounds == 4)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("char", "?hdFg")
@pytest.mark.parametrize("shape", [(), (2, 3), (5, 7)])
def test_every_layout(layout, char, shape):
    state = [LAYOUTS[layout](random_array(shape, char, seed=seed)) for seed in range(3)]
    check_exchanges(state, LAYOUTS[layout](random_array((3, *shape), char, seed=5)))


@both_ways
@pytest.mark.parametrize("size", [4, 50, 300_000])
@pytest.mark.parametrize("writes", [False, True])
def test_a_bad_index_ends_nested_loops_and_the_plan_runs_again(make, size, writes):
    def inner(x, k):
        if writes:
            x[k] = -1
            return x, None
        return x + x[k], None

    def outer(x, indices):
        return nnvm.scan(lambda x, row: nnvm.scan(inner, x, row), x, indices)[0]

    fast, x, indices = make(outer), np.ones(size), np.array([[0, 1], [2, size]])
    with threads(3):
        with pytest.raises(IndexError, match=f"index {size} "):
            fast(x, indices)
        indices[1, 1] = -1
        expected = x.copy()
        for k in indices.flat:
            expected = inner(expected, k)[0]
        assert_same_bits(fast(x, indices), expected)
    assert (x == 1).all()


@both_ways
def test_code_that_is_not_reached_cannot_fail(make):
    def guarded(x, k):
        chosen = nnvm.cond(k < len(x), lambda: x[k], lambda: x[0])
        looped = nnvm.while_loop(lambda c: c < 0, lambda c: c + x[k], x[0])
        scanned = nnvm.scan(
            lambda c, i: (nnvm.cond(i < 3, lambda: c + x[i], lambda: c), None),
            x[0],
            np.arange(40) + k - 9,
        )[0]
        return chosen, looped, scanned, nnvm.scan(lambda c, _: (c + x[k], None), x[0], length=0)[0]

    assert make(guarded)(np.array([1.0, 2, 3]), np.int64(9)) == (1, 1, 7, 1)


@both_ways
def test_an_error_of_a_kernel_ends_the_loop(make):
    def powers(exponents):
        return nnvm.scan(lambda c, k: (c**k % 7, None), np.int64(3), exponents)[0]

    def inverses(stack):
        return nnvm.scan(lambda c, a: (np.linalg.solve(a, c), None), np.ones(20), stack)[0]

    with pytest.raises(ValueError, match="negative integer powers"):
        make(powers)(np.array([2, -1, 2]))
    with pytest.raises(np.linalg.LinAlgError):
        make(inverses)(np.eye(20) * np.array([1.0, 0, 1])[:, None, None])


@pytest.mark.parametrize("count", [1, 4])
def test_the_first_bad_index_of_a_long_loop_is_named(count):
    fast, indices = compiled(lambda x, k: x[k].sum()), np.zeros(2_000_000, int)
    indices[[700_000, 1_900_000]] = 400, 500
    for _ in range(8):
        with threads(count), pytest.raises(IndexError, match="index 400 "):
            fast(np.ones(300), indices)


@both_ways
@pytest.mark.parametrize("size", [3, 300, 150_000])
def test_python_threads_share_a_loop_that_runs_tasks(make, size):
    def step(state, row):
        return (np.sort(state[1]) + row, state[0][::-1] * 0.5), state[0].max()

    fast = make(lambda x, rows: nnvm.scan(step, (x, x), rows)[0])
    cases = [(random_array(size, seed=k), random_array((7, size), seed=k + 9)) for k in range(4)]
    expected = [fast(*case) for case in cases]
    with ThreadPoolExecutor(4) as pool:
        for k, actual in enumerate(pool.map(lambda case: fast(*case), cases * 3)):
            assert_same_bits(actual, expected[k % 4])
