"""No result depends on a loop's length or on its lane, and no loop passes an array's end."""

import numpy as np
import pytest
from loop_checks import (
    LENGTHS,
    assert_same_bits,
    between_guard_pages,
    compiled,
    plain,
    special_values,
)


def guarded_copies(x):
    memory = between_guard_pages(x.nbytes).view(x.dtype)
    for view in (memory[: len(x)], memory[-len(x) :]):
        view[:] = x
        yield view


@pytest.mark.parametrize("char", "?BhefldD")
def test_arithmetic_and_reductions_at_every_length(char):
    def work(x):
        return x * x + x, x == 1, x.sum(dtype=char), x.real.max(), (x != 0).all()

    fast, rng = compiled(work), np.random.default_rng(0)
    for n in LENGTHS:
        for x in guarded_copies(rng.integers(0, 3, n).astype(char)):
            assert_same_bits(fast(x), work(x), n)


@pytest.mark.parametrize("char", "Bfd")
def test_a_store_ends_where_its_slice_does(char):
    def assign(target, x):
        target = target.copy()
        target[5 : 5 + len(x)] = x + x
        return target

    fast = compiled(assign)
    for n in LENGTHS:
        arguments = np.full(n + 80, 9, char), np.ones(n, char)
        assert_same_bits(fast(*arguments), assign(*arguments), n)


@pytest.mark.parametrize("char", "fd")
@pytest.mark.parametrize(
    "name", ["exp", "log", "sin", "tanh", "power", "arctan2", "remainder", "tan"]
)
def test_elementary_functions_at_every_length_and_position(char, name):
    ufunc, rng = getattr(np, name), np.random.default_rng(8)
    operands = rng.uniform(0, 2, (ufunc.nin, 2 * max(LENGTHS))).astype(char)
    rare = rng.random(operands.shape) < 0.06  # these send their vector down a slow path
    operands[rare] = rng.choice(np.append(special_values(char), [1e30, -700, 90]), rare.sum())
    fast = compiled(ufunc)
    expected = plain(fast, *operands)
    for n in LENGTHS:
        parts = [list(guarded_copies(x[n : 2 * n]))[-1] for x in operands]
        assert_same_bits(plain(fast, *parts), expected[n : 2 * n], n)


@pytest.mark.parametrize("char", "Bfd")
def test_the_last_tile_and_chunk_of_a_long_loop(char):
    def work(x):
        return x + x[::-1], x.sum(dtype="d"), np.fmod(x, 2) + x

    fast, rng = compiled(work), np.random.default_rng(0)
    for n in [size + rest for size in (2048, 16384, 2**17) for rest in (-1, 0, 1, 7, 33, 65)]:
        for x in guarded_copies(rng.integers(0, 9, n).astype(char)):
            assert_same_bits(fast(x), work(x), n)
