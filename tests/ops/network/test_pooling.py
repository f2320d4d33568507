"""Pooling against loops over the windows of a padded array."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sample_arrays import random_array

import nnvm
from nnvm import nn
from nnvm import symbol as sym


def count_windows(size, kernel, stride, dilation, padding, rounding):
    steps = (size + sum(padding) - (kernel - 1) * dilation - 1) / stride
    count = (math.floor if rounding == "floor" else math.ceil)(steps) + 1
    return count - (rounding == "ceil" and (count - 1) * stride >= size + padding[0])


def pooled_by_loops(x, kernel, strides, dilation, padding, rounding, reduce, fill):
    """NaN marks what is left out."""
    settings = list(zip(kernel, strides, dilation, padding, strict=True))
    counts = [
        count_windows(n, *each, rounding) for n, each in zip(x.shape[2:], settings, strict=True)
    ]
    padded = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    result = np.empty((*x.shape[:2], *counts))
    for place in np.ndindex(*counts):
        spans = [
            slice(n * s, n * s + k * d, d) for n, (k, s, d, _) in zip(place, settings, strict=True)
        ]
        result[..., *place] = reduce(padded[..., *spans], axis=tuple(range(2, x.ndim)))
    return result


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@pytest.mark.parametrize("seed", range(24))
def test_random_windows(seed):
    rng, rank = np.random.default_rng(seed), 1 + seed % 3
    kernel, dilation = rng.integers(1, 12 // rank, rank), rng.integers(1, 3, rank)
    settings = {
        "kernel": kernel,
        "strides": rng.integers(1, 4, rank),
        "dilation": dilation,
        "padding": [tuple(rng.integers(0, k // 2 + 1, 2)) for k in kernel],
        "rounding": "ceil" if seed % 2 else "floor",
    }
    x = random_array((2, 3, *(kernel * dilation + rng.integers(0, 6, rank))))
    assert_array_equal(
        nn.max_pool(x, **settings), pooled_by_loops(x, **settings, reduce=np.max, fill=-np.inf)
    )
    for count_padding, fill in ((False, np.nan), (True, 0)):
        expected = np.nan_to_num(pooled_by_loops(x, **settings, reduce=np.nanmean, fill=fill))
        assert_allclose(nn.average_pool(x, count_padding=count_padding, **settings), expected)


def test_only_ceil_all_keeps_a_window_that_starts_beyond_the_data():
    x, settings = np.arange(5.0).reshape(1, 1, 5), {"kernel": 2, "padding": 1}
    assert nn.max_pool(x, rounding="ceil", **settings).ravel().tolist() == [0, 2, 4]
    assert nn.max_pool(x, rounding="ceil_all", **settings).ravel().tolist() == [0, 2, 4, -np.inf]


def test_padding_never_wins_among_integers():
    x = np.full((1, 1, 2, 2), -100, np.int8)
    assert_array_equal(nn.max_pool(x, kernel=3, strides=1, padding="same"), x, strict=True)


def test_adaptive_windows_overlap_where_sizes_do_not_divide():
    x = np.arange(5.0).reshape(1, 1, 5)
    assert nn.adaptive_average_pool(x, size=3).ravel().tolist() == [0.5, 2, 3.5]
    assert nn.adaptive_max_pool(x, size=3).ravel().tolist() == [1, 3, 4]


def test_a_long_window_makes_few_nodes():
    y = sym.average_pool(sym.Variable("x", (1, 2, 30_000), "f"), kernel=20_000, strides=10_000)
    assert len(nnvm.graph.create(y).apply("Decompose").index.nodes) < 30


@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(65, 1, 1), (128, 3, 2), (1000, 7, 1)])
def test_long_kernels_agree_with_sliding_windows_in_few_nodes(kernel, stride, dilation):
    x = np.random.default_rng(0).normal(size=(1, 2, 2000))
    padded = np.pad(x, [(0, 0), (0, 0), (40, 9)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (kernel - 1) * dilation + 1, -1)
    windows = windows[..., ::stride, ::dilation]
    settings = {"kernel": kernel, "strides": stride, "dilation": dilation, "padding": [(40, 9)]}
    pools = nnvm.jit(lambda x: (nn.max_pool(x, **settings), nn.average_pool(x, **settings)))
    assert np.allclose(pools(x), [np.nanmax(windows, -1), np.nanmean(windows, -1)])
    assert len(pools.graph(x).index.nodes) < 150


@pytest.mark.parametrize("size", [77, 450])
def test_many_uneven_windows_and_their_gradient(size):
    x = np.random.default_rng(0).normal(size=(1, 2, 200, 3))
    spans = [slice(n * 200 // size, -(-(n + 1) * 200 // size)) for n in range(size)]
    for pool, reduce in ((nn.adaptive_max_pool, np.max), (nn.adaptive_average_pool, np.mean)):
        expected = np.stack([reduce(x[:, :, span], 2) for span in spans], 2)
        total = nnvm.value_and_grad(lambda x, pool=pool: pool(x, size=(size, 3)).sum())
        assert np.allclose(pool(x, size=(size, 3)), expected)
        assert np.isclose(np.vdot(total(x)[1], x), expected.sum())  # both are homogeneous
