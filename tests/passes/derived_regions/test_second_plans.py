"""A call that needs what the first plan left out plans again, and has its effects once."""

import numpy as np
from log_budgets import log_budget
from numpy.testing import assert_allclose, assert_array_equal

import nnvm


def test_inner_loops_that_turn_out_long():
    def decays(rates):
        total = 0.0
        for rate in rates:
            level = 1.0
            while level > 0.5:
                level *= 1 - rate
            total += level
        return total

    slope = nnvm.grad(decays, strict=True)
    for slowest, plans in ((0.01, 1), (1e-4, 2), (0.02, 2), (1e-5, 2)):
        rates = np.linspace(slowest, 0.3, 100)
        counts = np.ceil(np.log(0.5) / np.log1p(-rates))
        assert_allclose(slope(rates), -counts * (1 - rates) ** (counts - 1), rtol=1e-9)
        assert slope.plan_count == plans


def test_a_log_that_outgrows_its_budget_draws_and_writes_once():
    def walk(rate, visits, generator, steps):
        position = 1.0
        for step in range(steps):
            position = np.tanh(rate * position) + generator.random()
            visits[step % len(visits)] += 1
        return position

    with log_budget(1000):
        slope = nnvm.grad(walk, strict=True)
        for steps, plans in ((20, 1), (5000, 2)):
            visits, generator = np.zeros(10), np.random.default_rng(0)
            found = slope(0.9, visits, generator, steps)
            ahead, behind = (
                walk(0.9 + h, np.zeros(10), other := np.random.default_rng(0), steps)
                for h in (1e-6, -1e-6)
            )
            assert_allclose(found, (ahead - behind) / 2e-6, rtol=1e-7)
            assert_array_equal(visits, np.full(10, steps / 10))
            assert generator.random() == other.random() and slope.plan_count == plans


def test_an_unused_value_that_turns_out_undefined():
    def loss(x):
        roots, total = np.empty_like(x), 0.0
        for i in range(len(x)):
            roots[i] = np.sqrt(x[i])
        for i in range(len(x)):
            if x[i] > 0:
                total += roots[i]
        return total

    slope = nnvm.grad(loss, strict=True)
    for lowest, plans in ((1, 1), (-1, 2), (-2, 2)):
        x = np.linspace(lowest, 5, 100)
        assert_allclose(slope(x), np.where(x > 0, 0.5 / np.sqrt(np.abs(x)), 0))
        assert slope.plan_count == plans


def test_a_zero_that_was_used_is_not_taken_for_an_unused_one():
    def loss(x):
        roots, total = np.sqrt(x), 0.0
        for root in roots:
            total += root**2
        return total

    slope = nnvm.grad(loss, strict=True)(np.arange(100.0))
    assert np.isnan(slope[0]) or slope[0] == 1
    assert_allclose(slope[1:], 1)
