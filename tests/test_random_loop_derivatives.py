import os
import random

import numpy as np
import pytest
from log_budgets import log_budget
from random_loops import LoopProgram
from thread_counts import threads

import nnvm

PROGRAMS = int(os.environ.get("NNVM_TEST_PROGRAMS", "60"))
FIRST = int(os.environ.get("NNVM_FIRST_PROGRAM", "0"))


class Problem:
    """A random program as a smooth function of its floats, at a point and in a direction."""

    def __init__(self, seed):
        program = LoopProgram(random.Random(seed))
        print(program.text)
        first, second, m, picks, n, x = program.arguments(seed)
        function, rng = program.function, np.random.default_rng(seed + 1)
        self.point = first, second, m, np.float64(x)
        self.direction = tuple(rng.normal(size=np.shape(part))[()] for part in self.point)
        weights = rng.normal(size=m.shape)

        def objective(point):
            m = point[2].copy()
            x, y, z, _, _, vector = function(
                point[0].copy(), point[1].copy(), m, picks, n, point[3]
            )
            return x - y * z + np.sum(weights[0] * vector**2) + np.sum(weights * m)

        self.objective = objective
        try:
            with np.errstate(all="ignore"):
                self.value = objective(self.point)
        except IndexError:
            self.value = np.nan
        if not abs(self.value) < 1e8:
            pytest.skip("it raises or grows without bound")

    def moved(self, step):
        return tuple(x + step * v for x, v in zip(self.point, self.direction, strict=True))

    def along(self, gradient):
        """The derivative in the direction, and the size of its terms."""
        terms = [np.ravel(g * v) for g, v in zip(gradient, self.direction, strict=True)]
        return np.sum(np.concatenate(terms)), np.linalg.norm(np.concatenate(terms)) + 1


@pytest.mark.parametrize("seed", range(FIRST, FIRST + PROGRAMS))
def test_gradients_agree_with_forward_mode_and_differences(seed):
    problem = Problem(seed)
    with log_budget([None, 200, 5000][seed % 3]):
        compiled = nnvm.value_and_grad(problem.objective, strict=True)
        value, gradient = compiled(problem.point)
    slope, scale = problem.along(gradient)
    assert value == pytest.approx(problem.value, rel=1e-11, abs=1e-11)

    pushed = nnvm.jit(lambda x, v: nnvm.jvp(problem.objective, (x,), (v,))[1], strict=True)
    assert abs(pushed(problem.point, problem.direction) - slope) <= 1e-10 * scale
    step = 1e-7 / max(scale / 1e3, 1)
    difference = problem.objective(problem.moved(step)) - problem.objective(problem.moved(-step))
    rounding = 1e-13 * (abs(problem.value) + scale) / step
    assert abs(difference / (2 * step) - slope) <= 1e-5 * scale + rounding

    with threads(1 + seed % 2 * 4):
        for ours, before in zip(compiled(problem.point)[1], gradient, strict=True):
            np.testing.assert_array_equal(ours, before)


@pytest.mark.parametrize("seed", range(FIRST + 10_000, FIRST + 10_000 + PROGRAMS // 4))
def test_second_derivatives_agree_in_both_orders(seed):
    problem = Problem(seed)
    objective, gradient = problem.objective, nnvm.grad(problem.objective)

    def slope(x, v):
        return sum(np.sum(g * part) for g, part in zip(gradient(x), v, strict=True))

    def pushed(x, v):
        return nnvm.jvp(objective, (x,), (v,))[1]

    with log_budget([None, 3000][seed % 2]):
        expected = nnvm.hvp(objective, strict=True)(problem.point, problem.direction)
        others = [
            nnvm.grad(f, strict=True)(problem.point, problem.direction) for f in (slope, pushed)
        ]
    scale = problem.along(expected)[1]
    for other in others:
        for ours, theirs in zip(other, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-9 * scale)


@pytest.mark.parametrize("seed", range(FIRST + 20_000, FIRST + 20_000 + PROGRAMS // 4))
def test_batches_of_gradients_are_the_gradients_of_batches(seed):
    problem = Problem(seed)
    points = [problem.moved(step * 1e-9) for step in range(3)]
    batch = tuple(map(np.array, zip(*points, strict=True)))
    single = nnvm.grad(problem.objective, strict=True)
    expected = tuple(map(np.array, zip(*map(single, points), strict=True)))
    inner = nnvm.vmap(nnvm.grad(problem.objective), strict=True)(batch)
    outer = nnvm.grad(lambda x: np.sum(nnvm.vmap(problem.objective)(x)), strict=True)(batch)
    scale = problem.along(single(problem.point))[1]
    for found in (inner, outer):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10 * scale)
