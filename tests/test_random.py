"""Seeded draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import nnvm
from nnvm.errors import DTypeError


def philox(seed, stream, shape):
    key = np.array([seed, stream], np.uint64)
    return np.random.Generator(np.random.Philox(key=key)).random(shape)


@pytest.mark.parametrize("shape", [(), 0, 5, (3, 7), 100_001])
def test_uniform_numbers_are_those_of_philox(shape):
    for seed, stream in [(0, 0), (7, 3), (2**64 - 1, 2**63)]:
        assert_array_equal(nnvm.random.uniform(seed, shape, stream), philox(seed, stream, shape))


def test_normal_numbers_are_normal():
    assert stats.kstest(nnvm.random.normal(1, 50_000), "norm").pvalue > 0.01


def test_new_seed_draws_anew_without_a_new_plan():
    noisy = nnvm.jit(lambda x, seed: x + nnvm.random.uniform(seed, x.shape))
    for seed in range(3):
        assert_array_equal(noisy(np.ones(4), seed), 1 + philox(seed, 0, 4))
    assert noisy.plan_count == 1


def test_streams_differ_across_steps_and_batches():
    expected, streams = np.array([philox(5, n, 2) for n in range(4)]), np.arange(4)

    def walk(scale):
        def step(position, n):
            return position + scale * nnvm.random.uniform(5, 2, n), None

        return nnvm.scan(step, np.zeros(2), streams)[0]

    assert_allclose(nnvm.jacobian(walk)(2.0), expected.sum(0))
    assert_array_equal(nnvm.vmap(lambda n: nnvm.random.uniform(5, 2, n))(streams), expected)


@pytest.mark.parametrize("seed", [1.5, np.arange(2), None])
def test_seed_is_one_integer(seed):
    with pytest.raises(DTypeError):
        nnvm.random.uniform(seed)


def test_a_sampler_may_give_one_seed_and_stream_to_both_kinds():
    def metropolis(position, step):
        proposal = position + nnvm.random.normal(1, stream=step)
        ratio = np.exp((position**2 - proposal**2) / 2)
        position = np.where(nnvm.random.uniform(1, stream=step) < ratio, proposal, position)
        return position, position

    chain = nnvm.scan(metropolis, 0.0, np.arange(200_000))[1]
    assert_allclose([chain.mean(), chain.std()], [0, 1], atol=0.02)


def test_kinds_of_draws_are_independent_under_one_seed():
    def kept(ones):
        return nnvm.symbol.dropout(ones, 3, rate=0.5, train=True)

    count = 40_000
    normal, mask = nnvm.random.normal(3, count), nnvm.jit(kept)(np.ones(2 * count))
    uniform = nnvm.random.uniform(3, 2 * count)
    draws = [normal, normal**2, uniform[:count], uniform[::2], mask[:count], mask[::2]]
    correlations = np.corrcoef(draws) - np.eye(len(draws))
    assert np.abs(correlations).max() < 5 / np.sqrt(count)


def test_a_longer_draw_continues_a_shorter_one():
    assert_array_equal(nnvm.random.normal(2, (3, 5)).ravel()[:7], nnvm.random.normal(2, 7))
