"""Each example of an operator or function, at zeros, ties and infinities, inside smooth losses.

Where differences of NumPy's values show a loss to be smooth, its derivatives agree with them.
"""

import functools
import itertools

import function_examples
import numpy as np
import operator_examples
import pytest
from example_calls import numpy_result

import nnvm
from nnvm._core.calls.trees import leaves_of

EXAMPLES = [
    example
    for example in (*operator_examples.EXAMPLES, *function_examples.EXAMPLES)
    if example.differentiable
    and example.usual_dtype == "d"
    and id(example) not in function_examples.NEEDS_VALUES
    and any(x.dtype in (None, float) for x in example.placeholders)
]
# Five points on one side give the first and the second derivative to high order.
SLOPE = np.array([-25, 48, -36, 16, -3]) / 12
CURVATURE = np.array([35, -104, 114, -56, 11]) / 12
SCATTER = {1: 2e-7, 2: 1e-4}  # of differences of each order


def special_points(arrays):
    """With all of them zero or equal, and with some items of each kind among others."""
    rng = np.random.default_rng(0)
    yield [np.zeros_like(x) for x in arrays]
    yield [np.ones_like(x) for x in arrays]
    for pool in ([0, 1, -1], [0, np.inf, -np.inf]):
        yield [np.where(rng.random(x.shape) < 0.4, rng.choice(pool, x.shape), x) for x in arrays]


def along(function, point, direction, order):
    """The derivative of this order, or NaN unless both sides and two steps agree on it."""
    weights, step = (SLOPE, 1e-4) if order == 1 else (CURVATURE, 1e-3)

    def value(t):
        found = numpy_result(function, [x + t * v for x, v in zip(point, direction, strict=True)])
        return np.nan if isinstance(found, Exception) else found

    found = [weights @ [value(n * h) for n in range(5)] / h**order for h in (step, -step, 3 * step)]
    return np.mean(found[:2]) if np.ptp(found) < SCATTER[order] * (1 + abs(found[0])) else np.nan


def smooth_derivative(function, point, directions, order):
    """Along the first. A median is linear along each line through a tie, but not across them."""
    first, second = directions
    both, opposed = ([a + sign * b for a, b in zip(first, second, strict=True)] for sign in (1, -1))
    a, b, plus, minus = (along(function, point, v, order) for v in (first, second, both, opposed))
    defect = plus - a - b if order == 1 else plus + minus - 2 * (a + b)
    return a if abs(defect) < 8 * SCATTER[order] * (1 + abs(a) + abs(b)) else np.nan


class Problem:
    def __init__(self, example):
        self.example, self.arrays = example, example.arrays()
        self.floats = [n for n, x in enumerate(self.arrays) if x.dtype.kind == "f"]

    def results(self, values):
        given = dict(zip(self.floats, values, strict=True))
        found = leaves_of(self.example(*[given.get(n, x) for n, x in enumerate(self.arrays)]))
        return [np.real(y) for y in found if np.result_type(y) in (np.float64, np.complex128)]

    def loss(self, values, centres, weights):
        """A square about the value itself smooths a kink. What is not finite is dropped."""
        total = np.sum(values[0][..., None][..., :0])
        for y, centre, (linear, square) in zip(self.results(values), centres, weights, strict=True):
            change = y - centre
            total += np.sum(np.where(np.isfinite(centre), linear * change + square * change**2, 0))
        return total


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@np.errstate(all="ignore")
def test_no_derivative_is_finite_and_wrong(example):
    problem, rng = Problem(example), np.random.default_rng(1)
    gradient, product = nnvm.grad(problem.loss), nnvm.hvp(problem.loss)
    points = special_points([problem.arrays[n] for n in problem.floats])
    for point, shares, order in itertools.product(points, ([1, 0.5], [0, 1]), (1, 2)):
        centres = numpy_result(problem.results, point)
        if isinstance(centres, Exception):
            continue
        weights = [tuple(c * rng.uniform(1, 2, np.shape(y)) for c in shares) for y in centres]
        directions = [[rng.uniform(-1, 1, x.shape) * np.isfinite(x) for x in point] for _ in "ab"]
        loss = functools.partial(problem.loss, centres=centres, weights=weights)
        if np.isnan(expected := smooth_derivative(loss, point, directions, order)):
            continue
        if order == 1:
            parts = gradient(point, centres, weights)
        else:
            parts = product(point, directions[0], centres, weights)
        found = sum(np.sum(g * v) for g, v in zip(parts, directions[0], strict=True))
        is_right = abs(found - expected) <= 5 * SCATTER[order] * (1 + abs(expected))
        # The second derivative of a norm is infinite across the direction, though not along it.
        may_be_nan = (order == 2 and shares[0]) or not all(np.isfinite(x).all() for x in point)
        assert is_right or (may_be_nan and np.isnan(found)), (
            f"order {order}: {found} for {expected}"
        )
