"""Sums are no less accurate than NumPy's, and have the same bits on any number of threads."""

import numpy as np
import pytest
from loop_checks import all_pairs, assert_same_bits, compiled, interpreted, plain, special_values
from thread_counts import threads

both_floats = pytest.mark.parametrize("char", "fd")
SUMS = [
    *[((n,), (0,)) for n in (100, 1000, 4096, 100_000, 2**20)],
    *[((3, 5000), (1,)), ((40, 700), (1,)), ((5000, 3), (0,)), ((3000, 40), (0,))],
    *[((300, 700), (0,)), ((50, 7, 300), (0, 2)), ((60, 70, 20), (0, 1)), ((3000, 21), (0, 1))],
]


def total_errors(function, arrays, axes):
    """Ours, and that of NumPy's pairwise sum of the same terms."""
    fast, ours, numpys = compiled(function), 0, 0
    for x in arrays:
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        rows = np.ascontiguousarray(x.transpose(*kept, *axes))
        rows = rows.reshape(*rows.shape[: len(kept)], -1)
        exact = rows.astype(np.result_type(x, "g")).sum(-1)
        ours += abs(fast(x) - exact).sum()
        numpys += abs(rows.sum(-1) - exact).sum()
    return ours, numpys


@pytest.mark.skipif(np.finfo("g").nmant < 63, reason="the reference needs a wider long double")
@pytest.mark.parametrize("char", "fdF")
@pytest.mark.parametrize(("shape", "axes"), SUMS, ids=str)
def test_equal_terms_whose_errors_pile_up(char, shape, axes):
    values = np.random.default_rng(6).uniform(1, 2, 24).astype(char)
    arrays = (np.full((*shape[:-1], shape[-1] + 1), value)[..., 1:] for value in values)
    ours, numpys = total_errors(lambda x: x.sum(axes), arrays, axes)
    assert ours <= numpys


def test_narrow_terms_beside_wide_values():
    arrays = (np.full(100_000, x, "f") for x in np.random.default_rng(6).uniform(1, 2, 24))
    ours, numpys = total_errors(
        lambda x: np.sqrt(x.astype("d") ** 2).astype("f").sum(), arrays, (0,)
    )
    assert ours <= numpys


@pytest.mark.parametrize("n", [1000, 100_000, 2**22])
def test_constant_terms(n):
    values = np.random.default_rng(6).uniform(1, 2, 12).astype("f")
    ours, numpys = total_errors(np.sum, (np.broadcast_to(x, n) for x in values), (0,))
    assert ours <= numpys


@pytest.mark.parametrize("char", "efdgFD")
@pytest.mark.parametrize("shape", [(400_003,), (700, 601), (90_001, 5), (5, 90_001), (70, 80, 90)])
def test_threads_and_the_interpreter_change_no_bit(char, shape):
    def sums(x):
        return (
            x.sum(),
            (x * x).sum(0),
            x.sum(-1),
            (x - x.mean(-1, keepdims=True)).sum((0, -1)[: x.ndim]),
        )

    x = (np.random.default_rng(0).normal(size=shape) / 8).astype(char)
    expected = interpreted(sums)(x)
    for count in (1, 2, 5):
        with threads(count):
            assert_same_bits(compiled(sums)(x), expected, count)


@both_floats
@pytest.mark.parametrize("shape", [(3, 1), (21, 1), (5000, 1), (300_000, 1), (3000, 40)])
def test_special_values_add_as_in_a_plain_sum(char, shape):
    fast = compiled(lambda x: x.sum(0))
    values = np.array([0, 1, np.inf, -np.inf, np.nan, np.finfo(char).max], char)
    for first, last in zip(*all_pairs(values), strict=True):
        x = np.zeros(shape, char)
        x[0], x[-1] = first, last
        assert_same_bits(fast(x), plain(np.sum, x, 0), (first, last))


@both_floats
@pytest.mark.parametrize("n", [1, 2, 21, 5000])
def test_negative_zeros_add_up_as_in_numpy(char, n):
    x = np.full((n, 20), -0.0, char)
    assert_same_bits(
        compiled(lambda x: (x.sum(), x.sum(0), x.T.sum(0)))(x), (x.sum(), x.sum(0), x.T.sum(0))
    )


@both_floats
@pytest.mark.parametrize("shape", [(255,), (9, 40), (40, 3), (300, 1100)])
def test_extremes_propagate_nan_from_anywhere(char, shape):
    def extremes(x):
        return x.max(), x.min(), x.max(0), x.min(0), x.max(-1), x.min(-1)

    fast, rng = compiled(extremes), np.random.default_rng(0)
    x = rng.choice(special_values(char)[2:9], shape)
    for position in np.linspace(0, x.size - 1, 255 if x.size < 1000 else 20).astype(int):
        y = x.copy()
        y.flat[position] = np.nan
        assert_same_bits(fast(y), extremes(y), position)
