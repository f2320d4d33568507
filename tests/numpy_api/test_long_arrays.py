"""The methods that compositions choose only for long arrays."""

import numpy as np
import pytest
from comparison import REORDERED, assert_agrees
from finite_differences import directional_derivative
from sample_arrays import random_array

import nnvm

X = random_array(40_001)


def assert_same(function, *args, precision=REORDERED):
    __tracebackhide__ = True
    assert_agrees(nnvm.jit(function)(*args), function(*args), precision, terms=1000)


@pytest.mark.parametrize("places", [(0,), (1023, 1024), (39_000, 40_000), (40_000,)])
@pytest.mark.parametrize("value", [9, -9, np.nan])
def test_the_first_extreme_is_found_in_any_block(places, value):
    x = np.stack([X, X[::-1]])
    x[0, list(places)] = value
    assert_same(lambda x: (x.argmax(), x.argmin(1), x.T.argmax(0)), x)


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("lengths", [(30, 26), (300, 40), (40, 300), (100, 100)])
def test_long_kernels(function, mode, lengths):
    a, v = (random_array(length, seed=length + n) for n, length in enumerate(lengths))
    assert_same(lambda a, v: function(a, v, mode), a * (1 + 2j), v * (1 - 1j))

    def loss(a, v):
        return np.sum(np.sin(function(a, v, mode) / 10))

    directions = [np.cos(a), np.cos(v)]
    (expected,) = directional_derivative(lambda *x: [loss(*x)], [a, v], directions)
    slopes = nnvm.grad(loss, (0, 1))(a, v)
    assert sum(map(np.dot, slopes, directions)) == pytest.approx(expected, rel=1e-5)


def test_an_infinite_weight_does_not_meet_the_padding():
    assert_same(np.convolve, np.ones(50), np.array([1, np.inf, 2]))


@pytest.mark.parametrize("side", ["left", "right"])
def test_keys_in_order_are_searched_like_any_others(side):
    table = np.array([-2, -1, -1, 0, 2, np.inf, np.nan])
    keys = np.repeat([-3, -2, -1, -0.5, 0, 2, np.inf, np.nan, np.inf, 2, 0, -1, -2, -3], 19)
    assert_same(lambda a, v: np.searchsorted(a, v, side), table, keys)
    assert_same(lambda a, v: np.searchsorted(a, v, side), table, keys[::19])


def test_histograms_put_elements_on_an_edge_where_numpy_does():
    x = np.round(X, 1)
    assert_same(lambda x: np.histogram(x, 60), x)
    assert_same(lambda x: np.histogram(x, 30, (-1.2, 1.8)), x.astype(np.float32))


def test_sets_with_many_ties():
    x = np.where(X > 2.9, np.nan, np.round(X, 1) + 5)
    assert_same(lambda x: np.unique(x, True, True, True), x)
    assert_same(lambda x: np.unique(x, equal_nan=False), x)
    assert_same(lambda x: np.isin(x, x[:50]), x)
    assert_same(lambda x: (np.setxor1d(x[:50], x[50:99]), np.intersect1d(x[:50], x[50:99])), x)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
@pytest.mark.parametrize("spread", [1, 2**62])
def test_membership_of_integers_that_lie_close_or_far_apart(dtype, spread):
    x = (np.arange(-100, 100) * spread + np.arange(200) % 3).astype(dtype)
    members = tuple(x[40:160:3])
    assert_same(lambda x: (np.isin(x, x[40:160:3]), np.isin(x, np.array(members))), x)


METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
    weibull linear median_unbiased normal_unbiased lower higher midpoint nearest"""


@pytest.mark.parametrize("method", METHODS.split())
def test_each_method_of_quantiles(method):
    q, x = np.linspace(0, 1, 17), X[:16].reshape(2, 8).copy()
    assert_same(lambda x: np.quantile(x, np.linspace(0, 1, 17), 1, method=method), x)
    x[0, :3] = np.nan
    assert_same(lambda x, q: np.nanquantile(x, q, 1, method=method), x, q)


def test_einsum_chooses_an_order_with_small_intermediates():
    a, b = random_array((3000, 5)), random_array((3000, 5), seed=1)
    fast = nnvm.jit(lambda a, b: np.einsum("ik,jk,jl,il->", a, b, b, a))
    graph = fast.graph(a, b)
    assert max(node.type.size for node in graph.index.nodes) < 3000 * 3000
    assert fast(a, b) == pytest.approx(np.sum((a.T @ a) * (b.T @ b)))
