"""NumPy's generators give their own stream, and end in their own state."""

import math
import threading

import numpy as np
import pytest
from scipy import stats
from twins import X, check

import nnvm

BITS = [np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64]

DRAWS = [
    lambda g, v: g.random(),
    lambda g, v: g.random(3)[2],
    lambda g, v: g.standard_normal(),
    lambda g, v: g.standard_normal((2, 30))[1, 7],
    lambda g, v: g.normal(v, scale=0.5),
    lambda g, v: g.normal(X, v)[2],
    lambda g, v: g.normal(X, 1, (2, 8))[1, 2],
    lambda g, v: g.uniform(-1, v),
    lambda g, v: g.exponential(v),
    lambda g, v: g.standard_exponential(),
    lambda g, v: g.integers(7),
    lambda g, v: g.integers(-(2**40), 2**40, endpoint=True) * 1e-9,
    lambda g, v: g.integers(0, 5, size=3)[1],
    lambda g, v: g.choice(4),
    lambda g, v: g.choice([-1, 1]),
    lambda g, v: g.choice(X),
    lambda g, v: g.binomial(200, 0.3),
    lambda g, v: g.poisson(v * 9),
    lambda g, v: g.geometric(0.2),
    lambda g, v: g.gamma(v, 2.0),
    lambda g, v: g.standard_gamma(0.4),
    lambda g, v: g.beta(v, b=2),
    lambda g, v: g.chisquare(3),
    lambda g, v: g.standard_t(v),
    lambda g, v: g.standard_cauchy(),
    lambda g, v: g.laplace(scale=v),
    lambda g, v: g.gumbel(1.0),
    lambda g, v: g.logistic(),
    lambda g, v: g.lognormal(0, v, 2)[0],
    lambda g, v: g.pareto(v),
    lambda g, v: g.weibull(v),
    lambda g, v: g.rayleigh(),
    lambda g, v: g.vonmises(0.0, v),
]
LEGACY_DRAWS = [
    lambda g, v: g.rand(),
    lambda g, v: g.rand(2, 2)[1, 0],
    lambda g, v: g.randn(),
    lambda g, v: g.randn(3)[2],
    lambda g, v: g.normal(1, v),
    lambda g, v: g.uniform(v, -1),
    lambda g, v: g.exponential(v),
    lambda g, v: g.randint(3, 10),
    lambda g, v: g.choice([1.0, 5.0, 7.0]),
    lambda g, v: g.random_sample(),
]


def drawing(draw):
    def function(generator, value, count):
        out = np.empty(count)
        for i in range(count):
            out[i] = draw(generator, value)
        return out, draw(generator, value), generator.standard_normal()

    return lambda: function


@pytest.mark.parametrize("draw", DRAWS)
def test_a_draw_in_a_loop_needs_no_python(draw):
    calls = [(np.random.default_rng(seed), 1.5 + seed, 301) for seed in range(2)]
    assert check(drawing(draw), calls, strict=True).plan_count == 1


@pytest.mark.parametrize("draw", LEGACY_DRAWS)
def test_so_does_one_of_a_random_state(draw):
    states = [np.random.RandomState(1), np.random.RandomState(1)]
    plain, compiled = drawing(draw)(), nnvm.jit(drawing(draw)(), strict=True)
    for _ in range(3):
        found, expected = compiled(states[0], 1.5, 301), plain(states[1], 1.5, 301)
        assert (found[0].tolist(), found[1:]) == (expected[0].tolist(), expected[1:])


@pytest.mark.parametrize("bits", BITS)
def test_each_bit_generator_gives_the_same_bits(bits):
    def function(generator):
        out = np.empty((20_000, 3))
        for row in out:
            row[0], row[1] = generator.standard_normal(), generator.integers(10)
            row[2] = generator.random()
        return out

    ours, theirs = (np.random.Generator(bits(5)) for _ in range(2))
    np.testing.assert_array_equal(nnvm.jit(function, strict=True)(ours), function(theirs))
    np.testing.assert_equal(ours.bit_generator.state, theirs.bit_generator.state)


def test_one_plan_is_not_used_for_another_bit_generator():
    calls = [(np.random.Generator(bits(1)), 1.0, 50) for bits in (*BITS, *BITS)]
    check(drawing(DRAWS[2]), calls, strict=True)


def test_a_metropolis_chain_is_not_drawn_twice_by_a_new_plan():
    def make():
        generator = np.random.default_rng(1)

        def function(x):
            position = generator.normal()
            for _ in range(500):
                proposal = position + generator.normal(0, 0.5)
                if generator.random() < math.exp((position**2 - proposal**2) / 2):
                    position = proposal
            print(position, stats.norm.rvs(random_state=generator))
            return x[x > position], generator.permutation(x)

        return function, lambda: generator

    assert check(make).plan_count > 1


def test_generators_that_are_made_inside_or_global():
    def make():
        np.random.seed(3)

        def function(x):
            own = np.random.default_rng(7)
            y = x + own.uniform(size=8) + np.random.randn(8)
            own.shuffle(y)
            for _ in range(100):
                y += np.random.rand() * own.random()
            return y

        return function, np.random.randn

    assert check(make, strict=True).plan_count == 1


def test_scipys_draws():
    def make():
        np.random.seed(1)
        return lambda x: x + stats.norm.rvs(size=8) + stats.gamma(2).rvs()

    assert check(make).plan_count == 1


def test_another_draw_in_a_loop_calls_python():
    calls = [(np.random.default_rng(seed), 3.0, 300) for seed in range(2)]
    function = drawing(lambda g, v: g.dirichlet([1.0, v])[0] + g.zipf(v) + g.random())
    assert check(function, calls, warns="`Generator.dirichlet`").plan_count == 1


@pytest.mark.parametrize(
    "draw",
    [
        lambda g, v: g.normal(0, v),
        lambda g, v: g.uniform(0, v),
        lambda g, v: g.integers(int(v)),
        lambda g, v: g.poisson(v),
        lambda g, v: g.beta(1, v),
        lambda g, v: g.binomial(3, v),
    ],
)
def test_a_bad_parameter_raises(draw):
    check(drawing(draw), [(np.random.default_rng(0), -1.0, 100)], strict=True, raises=True)


def test_a_gradient_takes_draws_as_constants():
    ours, theirs = np.random.default_rng(0), np.random.default_rng(0)
    gradient = nnvm.grad(lambda x: np.sum(x * ours.normal(size=8)))
    for _ in range(3):
        np.testing.assert_array_equal(gradient(X), theirs.normal(size=8))


@pytest.mark.skipif(
    not hasattr(np.random.PCG64().lock, "_is_owned"), reason="this NumPy's lock cannot be held"
)
def test_threads_that_share_a_generator_take_turns():
    generator, function = np.random.default_rng(0), drawing(DRAWS[0])()
    compiled, expected = nnvm.jit(function), np.random.default_rng(0)
    threads = [threading.Thread(target=compiled, args=(generator, 1.0, 200_000)) for _ in range(3)]
    compiled(generator, 1.0, 200_000)
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for _ in range(4):
        expected.random(200_001), expected.standard_normal()
    assert generator.bit_generator.state == expected.bit_generator.state
