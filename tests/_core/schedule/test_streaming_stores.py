"""Results too large for the cache are written past it, from any alignment."""

import numpy as np
import pytest
from loop_checks import assert_same_bits, compiled

import nnvm


def second_row(x):
    return nnvm.scan(lambda s, _: (s + 1, s[1:].ravel()[1:] * 2), x, length=2)[1][1]


FUNCTIONS = {
    "dense": lambda x: x * x + 1,
    "shifted": lambda x: np.sqrt(x.ravel()[3:]),
    "aligned rows": lambda x: x[:, :-8] - x[:, 8:],
    "unaligned rows": lambda x: (x[1:, :-1] - x[:-1, 1:], (x[1:] + 1).astype("f")),
    "pieces": lambda x: np.concatenate([x[0, :3], x.ravel() + 1, x[0] * 2]),
    "stages": lambda x: (x / x.sum(1, keepdims=True)).astype(np.float32),
    "mixed widths": lambda x: [(x + 1).astype(char) for char in "bheid"],
    "columns": lambda x: (x + 1, (x + 1).sum(0), x.T + x.T),
    "short rows": lambda x: x.reshape(-1, 32)[:, :24] * x[0, :24],
    "reversed": lambda x: (x + 1)[::-1, ::-1].copy(),
}


@pytest.fixture(scope="module")
def large():
    return np.random.default_rng(0).integers(1, 4, (2200, 2048)).astype(float)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_large_results_keep_their_values(name, large):
    assert_same_bits(compiled(FUNCTIONS[name])(large), FUNCTIONS[name](large))


def test_large_rows_of_a_stack_keep_their_values(large):
    assert_same_bits(compiled(second_row)(large), (large + 1)[1:].ravel()[1:] * 2)


def test_a_large_argument_is_written_at_any_address(large):
    def assign(target, x):
        target[...] = x + 1

    for start in (1, 2):
        target = np.zeros(large.size + 2)[start:][: large.size].reshape(large.shape)
        nnvm.jit(assign)(target, large)
        assert_same_bits(target, large + 1)
