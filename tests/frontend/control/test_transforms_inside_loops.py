"""A transform of a function with loops, called from a compiled loop."""

import numpy as np
import pytest
from as_python import check, normal

import nnvm


def misfit(rate, data):
    level = total = 0.0
    for value in data:
        level = rate[0] * level + rate[1] * np.tanh(value)
        if level > 0.3:
            level *= 0.5
        total += (level - value) ** 2
    return total


def root(a):
    x = a
    while abs(x * x - a) > 1e-13:
        x = (x + a / x) / 2
    return x


def test_gradient_descent_on_a_loop_is_one_compiled_loop():
    slope = nnvm.grad(misfit)

    def descend(rate, batches, steps):
        for step in range(steps):
            rate = rate - 1e-5 * slope(rate, batches[step % len(batches)])
        return rate

    arguments = [(np.array([0.5, 0.2]), normal(4, 20_000), steps) for steps in (3, 40)]
    assert check(descend, *arguments, tolerance=1e-10).plan_count == 1


def test_the_function_reads_what_the_loop_has_written():
    def run(rate, data):
        data, slopes = data.copy(), np.zeros((10, 2))
        for step in range(10):
            data[step, 7] += rate[0]
            rows = data[step]

            def loss(p):
                total = 0.0
                for i in range(100):
                    pair = data[i % 10, :2]
                    total += np.sin(p[0] * rows[i]) + p[1] * pair[1] * data.reshape(-1)[i]  # noqa: B023
                return total

            slopes[step] = nnvm.grad(loss)(rate)
            rate = rate * 0.9
        return slopes

    check(run, (np.array([0.5, 0.2]), normal(10, 100)), tolerance=1e-12)


def test_a_while_loop_under_vmap_and_grad_in_a_loop():
    def run(x):
        for _ in range(20):
            x = x + nnvm.vmap(nnvm.grad(root))(x) + nnvm.vmap(root)(x)
        return x

    expected = x = np.linspace(2, 9, 50)
    for _ in range(20):
        expected = expected + 0.5 / np.sqrt(expected) + np.sqrt(expected)
    np.testing.assert_allclose(nnvm.jit(run, strict=True)(x), expected, rtol=1e-11)


def test_a_gradient_goes_through_the_steps_of_an_optimiser():
    data = normal(300)

    def tuned(rate):
        for _ in range(10):
            rate = rate - 1e-4 * nnvm.grad(misfit)(rate, data)
        return np.sum(rate**2)

    rate, step = np.array([0.5, 0.2]), 1e-7 * np.array([1.0, -2.0])
    expected = (tuned(rate + step) - tuned(rate - step)) / 2
    assert nnvm.grad(tuned, strict=True)(rate) @ step == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("transform", [nnvm.grad, nnvm.vmap])
def test_an_inner_loop_raises_though_nothing_uses_it(transform):
    def checked(x, limits):
        for limit in limits:
            if np.sum(x) > limit:
                raise ValueError("too large")
        return np.sum(x)

    @nnvm.jit
    def run(x, limits, steps):
        for _ in range(steps):
            x = x + transform(lambda y: checked(y, limits))(x)
        return x

    limits = np.full(100, 30.0)
    assert run(np.ones(3), limits, 2).shape == (3,)
    with pytest.raises(ValueError, match="too large"):
        run(np.ones(3), limits, 50)


def test_a_write_to_an_array_of_the_outer_loop_is_not_lost():
    def run(x):
        counts = np.zeros(100)

        def loss(p):
            for i in range(100):
                counts[i] += 1.0
            return np.sum(p * counts)

        for _ in range(6):
            x = x + nnvm.grad(loss)(x)
        return x, counts

    x, counts = nnvm.jit(run)(np.zeros(100))
    np.testing.assert_array_equal(counts, np.full(100, 6.0))
    np.testing.assert_array_equal(x, np.full(100, 21.0))
