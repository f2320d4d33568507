"""What a result does not depend on adds nothing to its derivative, however it was dropped."""

import numpy as np
import pytest
from derivative_ways import COMPILED, FIRST, SECOND, by_eager
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import nnvm

GAPPY, KEPT = np.array([1.0, 2, np.nan]), np.array([0, 1])
TALL = np.array([[1.0, 2], [3, 4], [np.nan, 1]])
TIMES = np.array([0.0, 4])
PAIRS = np.triu_indices(2, 1)


def pair_energy(flat):
    p = flat.reshape(2, 2)
    return np.sum(1 / np.linalg.norm(p[:, None] - p, axis=-1)[PAIRS])


def pair_energy_by_hand(flat):
    p = flat.reshape(2, 2)
    d = p[:, None] - p
    return np.sum((np.sum(d * d, axis=-1) ** -0.5)[PAIRS])


CASES = {
    "slice": (lambda k: np.sum(((k * GAPPY) ** 2)[:-1]), [1], [10]),
    "index array": (lambda k: np.sum(((k * GAPPY) ** 2)[KEPT]), [1], [10]),
    "take": (lambda k: np.sum(np.take((k * GAPPY) ** 2, KEPT)), [1], [10]),
    "delete": (lambda k: np.sum(np.delete((k * GAPPY) ** 2, 2)), [1], [10]),
    "product": (lambda w: np.sum((TALL @ (w[:, None] * np.ones(20)))[:-1]), [1, 1], [80, 120]),
    "convolution": (lambda k: np.sum(np.convolve(np.r_[1, GAPPY], k)[:3]), [1, 1], [4, 2]),
    "running product": (lambda k: np.sum(np.cumprod(k * GAPPY)[:2]), [1], [5]),
    "pairs": (pair_energy, [0, 0, 1, 0], [1, 0, -1, 0]),
    "pairs by hand": (pair_energy_by_hand, [0, 0, 1, 0], [1, 0, -1, 0]),
    "zero weight": (
        lambda v: np.logaddexp(np.logaddexp(v[0], v[1]), v[2]),
        [-np.inf, -np.inf, 1],
        [0, 0, 1],
    ),
    "log of a zero weight": (lambda w: np.logaddexp(np.log(w[0] * 0.0), w[0]), [1], [1]),
    "infinite bound": (
        lambda s: np.sum(special.ndtr(np.array([1, np.inf]) / s)),
        [1],
        [-stats.norm.pdf(1)],
    ),
    "constant term": (lambda d: np.sum(np.sqrt(d * TIMES)), [1], [1]),
    "constant term in small units": (lambda d: np.sum(np.sqrt(d * TIMES)), [1e-10], [1e5]),
    "overflow": (lambda x: np.sum(1 / (1 + np.exp(-x))), [-800, 0], [0, 0.25]),
}


@pytest.mark.parametrize("way", FIRST)
@pytest.mark.parametrize("case", CASES)
def test_it_adds_nothing(case, way):
    function, x, expected = CASES[case]
    assert_allclose(way(function, np.array(x, float)), expected, rtol=1e-12)


@pytest.mark.parametrize("way", SECOND[:5])
def test_nor_to_second_derivatives(way):
    own = np.diag([2.0, -1])
    found = way(pair_energy, np.array([0.0, 0, 1, 0]))
    assert_allclose(found, np.kron([[1, -1], [-1, 1]], own), atol=1e-12)


@pytest.mark.parametrize("way", COMPILED)
def test_a_density_at_the_edge_of_its_support(way):
    inside = np.array([1.0, 2])
    expected = np.sum(stats.gamma.pdf(inside, 3) * (np.log(inside) - special.psi(3)))
    found = way(lambda a: np.sum(stats.gamma.pdf([0, 1, 2], a[0])), np.array([3.0]))
    assert_allclose(found, [expected], rtol=1e-12)


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_row_of_a_jacobian_is_not_spoilt_by_another(repeats):
    rows = nnvm.jacobian(lambda v: np.stack([v.sum(), np.sqrt(v).sum()] * repeats))
    assert_array_equal(rows(np.array([-1.0, 4, 9]))[0], [1, 1, 1])


@pytest.mark.parametrize("way", COMPILED)
def test_data_silence_a_term_in_a_loop(way):
    times = np.arange(100.0)

    def spread(d):
        total = 0.0
        for t in times:
            total += np.sqrt(d[0] * t)
        return total

    assert_allclose(way(spread, np.ones(1)), [np.sqrt(times).sum() / 2], rtol=1e-12)


def test_an_unused_final_carry_adds_nothing():
    def rows(k):
        return nnvm.scan(lambda c, x: (np.sqrt(c - x) * k, c * k), k, np.array([0.0, 5]))[1].sum()

    assert nnvm.grad(rows)(1.0) == 4.5


@pytest.mark.parametrize("way", [*COMPILED, by_eager])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(np.log(1 + np.exp(x + 800))),
        lambda x: np.sum(np.sqrt(x - 1)),
        lambda x: np.sum(x * np.nan),
    ],
)
def test_a_value_that_is_not_finite_keeps_its_nan(function, way):
    assert np.isnan(way(function, np.zeros(1))).all()
