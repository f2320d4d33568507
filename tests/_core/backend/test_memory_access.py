"""Loads and stores move the right bytes in any layout, and touch no others."""

import mmap

import numpy as np
import pytest
from loop_checks import (
    assert_numpys_bits,
    assert_same_bits,
    between_guard_pages,
    compiled,
    random_bits,
)

import nnvm

every_width = pytest.mark.parametrize("char", "?BhefdFDg")
every_index = pytest.mark.parametrize("char", "bBhiIlL")


def guarded(x, stride, is_last):
    """A copy whose items are `stride` bytes apart, and which touches a guard page."""
    span = abs(stride) * (len(x) - 1) + x.itemsize
    memory = between_guard_pages(span)
    start = (len(memory) - span) * is_last + (span - x.itemsize) * (stride < 0)
    view = np.ndarray(x.shape, x.dtype, memory, start, (stride,))
    view[...] = x
    return view


def choose(x):
    return np.where(x == x[0], x[-1], x)


@every_width
@pytest.mark.parametrize("step", [1, -1, 2, 3, 4, -2, -3, 5, 17])
def test_strided_loads_stay_inside_their_array(char, step):
    fast = compiled(choose)
    for n in (3, 8, 64, 77):
        x = random_bits(np.random.default_rng(n), char, n)
        for is_last in (False, True):
            assert_same_bits(fast(guarded(x, step * x.itemsize, is_last)), choose(x), n)


@pytest.mark.parametrize("char", "BhfD")
@pytest.mark.parametrize("step", [1, -1, 2, 3])
def test_strided_narrow_lanes_stay_inside_their_array(char, step):
    def widen(x, wide):
        return np.where(x == 1, wide, 0.5)

    x, wide = (np.arange(36) % 3).astype(char), np.arange(36.0)
    fast = compiled(widen)
    for is_last in (False, True):
        assert_same_bits(fast(guarded(x, step * x.itemsize, is_last), wide), widen(x, wide))


@pytest.mark.parametrize("char", "hIlefdFDgG")
@pytest.mark.parametrize("order", "<>")
def test_unaligned_and_byte_swapped_items(char, order):
    x = random_bits(np.random.default_rng(0), char, 45).astype(order + char)
    for stride in (x.itemsize, x.itemsize + 1, -x.itemsize - 3):
        assert_numpys_bits(choose, guarded(x, stride, True))


@pytest.mark.parametrize("char", "Bd")
@pytest.mark.parametrize("stride", [2**27 + 8, -(2**28)])
def test_items_gigabytes_apart(char, stride):
    span = 18 * abs(stride)
    try:
        memory = mmap.mmap(-1, span + 8, mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000))
    except OSError:
        pytest.skip("there is too little address space")
    x = np.ndarray(19, char, memory, span * (stride < 0), (stride,))
    x[:] = np.arange(19)
    assert_numpys_bits(lambda x: (x + x[::-1], x.max(), x[x.astype(int) // 2]), x)


@every_width
@pytest.mark.parametrize("step", [1, -1, 2, -3])
def test_strided_stores_leave_the_items_between(char, step):
    def assign(target, x):
        target = target.copy()
        target[3:-3][::step][: len(x)] = choose(x)
        return target

    rng = np.random.default_rng(0)
    assert_numpys_bits(assign, random_bits(rng, char, 250), random_bits(rng, char, 77))


@pytest.mark.parametrize("char", "?BhfdF")
@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_components_are_taken_apart_and_put_together(char, count):
    def rotate(x):
        return np.stack(
            [np.where(x[:, k] == x[:, 0], x[:, -1], x[:, k - 1]) for k in range(count)], -1
        )

    def beside_wide(x):
        return rotate(x), (x[:, 0] == x[:, 1]) * 1.5

    for n, function in ((83, rotate), (21, beside_wide)):
        x = random_bits(np.random.default_rng(0), char, n * count)
        assert_numpys_bits(function, guarded(x, x.itemsize, True).reshape(n, count))


@every_width
def test_gathers_of_every_width(char):
    rng = np.random.default_rng(0)
    x = random_bits(rng, char, 50)
    for n, step in ((1, 1), (3, -1), (45, 1), (45, 3)):
        indices = guarded(rng.integers(-50, 50, n), 8, True)
        assert_numpys_bits(lambda x, k: x[k], guarded(x, step * x.itemsize, True), indices)


@every_width
def test_scatters_keep_their_order(char):
    def scatter(x, k, values):
        assigned, added = x.copy(), x.copy()
        assigned[k] = values
        np.add.at(added, k, values)
        return assigned, added

    rng = np.random.default_rng(0)
    x, values = (rng.uniform(0, 3, n).astype(char) for n in (20, 45))
    assert_numpys_bits(scatter, x, rng.integers(-20, 20, 45), values)


@every_index
@pytest.mark.parametrize("n", [1, 3, 37])
def test_a_bad_index_in_any_lane_is_named(char, n):
    fast, x = compiled(lambda x, k: x[k] * 2), guarded(np.arange(9.0), 8, True)
    for position in range(n):
        indices = np.full(n, 8, char)
        indices[position] = bad = (9, 100, -10 if char.islower() else 255)[position % 3]
        with pytest.raises(IndexError, match=f"index {bad} "):
            fast(x, indices)
    assert_same_bits(fast(x, np.full(n, 8, char)), np.full(n, 16.0))


@pytest.mark.parametrize("n", [1, 3, 5, 37])
def test_idle_lanes_raise_nothing(n):
    def shifted(x, k):
        return x[k - 1000], x[np.arange(n) + k[0] - 1000].sum(), k // (k - 999)

    assert_numpys_bits(shifted, np.arange(float(n)), np.full(n, 1000))


@pytest.mark.parametrize("bad", [4, -5, 2**32, -(2**63), 2**63 - 1])
def test_a_bad_index_writes_nothing(bad):
    def assign(x, k):
        x[k] = 7

    x = guarded(np.zeros(4), 8, True)
    for indices in (np.array([0, 1, bad]), np.int64(bad)):
        with pytest.raises(IndexError):
            nnvm.jit(assign)(x, indices)
        assert not x.any()


def test_no_index_fits_an_empty_array():
    x = between_guard_pages(8).view(float)[-1:][1:]
    with pytest.raises(IndexError):
        compiled(lambda x, k: x[k] + 1)(x, np.zeros(5, int))
