"""The first and second derivatives of every example, against finite differences."""

import numpy as np
from comparison import as_tuple
from example_calls import SMALL, numpy_result
from finite_differences import directional_derivative, numerical_gradient
from numpy.testing import assert_allclose
from operator_examples import examples
from sample_arrays import random_array
from thread_counts import threads

import nnvm

# The first of these in which a function is finite serves as its domain.
SPANS = [None, (-0.9, 0.9), (0.2, 3), (1.2, 3)]


def operands_in_domain(example, sizes=SMALL):
    for span in SPANS:
        results = numpy_result(example, *example.arrays(span=span))
        if all(np.isfinite(result).all() for result in as_tuple(results)):
            return example.arrays(sizes=sizes, span=span)
    raise AssertionError("give the placeholders a span in which the function is finite")


def is_differentiable(example):
    results = numpy_result(example, *example.arrays())
    if isinstance(results, Exception) or not (example.differentiable and example.free_positions):
        return False
    return any(result.dtype == np.float64 for result in as_tuple(results))


class Problem:
    """A number made of an example's results, as a function of its floating-point operands."""

    def __init__(self, example, sizes=SMALL):
        self.example = example
        self.operands = operands_in_domain(example, sizes)
        self.varying = [i for i, x in enumerate(self.operands) if x.dtype.kind == "f"]
        self.point = [self.operands[i] for i in self.varying]
        self.directions = [random_array(x.shape, span=(-1, 1), seed=7) for x in self.point]
        self.weights = [random_array(y.shape, seed=8) for y in self.results(*self.point)]
        self.argnums = tuple(range(len(self.point)))

    def results(self, *point):
        replaced = dict(zip(self.varying, point, strict=True))
        operands = [replaced.get(i, x) for i, x in enumerate(self.operands)]
        return [y for y in as_tuple(self.example(*operands)) if y.dtype.kind == "f"]

    def loss(self, *point):
        # Curved, so that the derivative of a linear operator is itself differentiated.
        pairs = zip(self.results(*point), self.weights, strict=True)
        return sum(np.sum(np.hypot(y - weight, 1)) for y, weight in pairs)


@examples(is_differentiable)
def test_first_derivatives(example):
    problem = Problem(example)
    gradients = nnvm.grad(problem.loss, problem.argnums)(*problem.point)
    for position, gradient in enumerate(gradients):
        expected = numerical_gradient(problem.loss, problem.point, position)
        assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6, strict=True)


@examples(is_differentiable)
def test_second_derivatives(example):
    problem = Problem(example)
    gradient = nnvm.grad(problem.loss, problem.argnums)

    def slope(*point):
        pairs = zip(gradient(*point), problem.directions, strict=True)
        return sum(np.sum(g * direction) for g, direction in pairs)

    actual = nnvm.grad(slope, problem.argnums)(*problem.point)
    expected = directional_derivative(gradient, problem.point, problem.directions)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, strict=True)


@examples(is_differentiable)
def test_single_precision_stays_single_and_close(example):
    problem = Problem(example)
    gradient = nnvm.grad(problem.loss, problem.argnums)
    singles = [x.astype(np.float32) for x in problem.point]
    doubles = [x.astype(np.float64) for x in singles]
    for single, double in zip(gradient(*singles), gradient(*doubles), strict=True):
        assert single.dtype == np.float32
        assert_allclose(single, double, rtol=1e-3, atol=1e-4)


# The mask of an untaken branch does not travel back through a convolution.
@examples(lambda example: is_differentiable(example) and "convolution" not in str(example))
def test_an_untaken_branch_adds_nothing_whatever_it_computes(example):
    problem = Problem(example)

    def loss(taken, *point):
        results = problem.results(*map(np.sqrt, point))
        return sum(np.sum(np.where(taken, y, 0.0)) for y in results)

    negative = [-np.abs(x) for x in problem.point]
    argnums = [1 + position for position in problem.argnums]
    for gradient in nnvm.grad(loss, argnums)(np.array(False), *negative):
        assert np.all(gradient == 0)


@examples(lambda example: is_differentiable(example) and example.letters and not example.is_ufunc)
@threads(2)
def test_derivatives_over_many_tiles_and_threads(example):
    *_, sizes = example.large_sizes(70_000)
    problem = Problem(example, sizes)
    gradients = nnvm.grad(problem.loss, problem.argnums)(*problem.point)
    pairs = zip(gradients, problem.directions, strict=True)
    terms = np.concatenate([np.ravel(g * direction) for g, direction in pairs])
    (expected,) = directional_derivative(
        lambda *point: [problem.loss(*point)], problem.point, problem.directions
    )
    assert_allclose(terms.sum(), expected, rtol=1e-5, atol=1e-5 * np.abs(terms).sum())
