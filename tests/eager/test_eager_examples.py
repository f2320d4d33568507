"""Every example call, on eager arrays: values against NumPy, derivatives against differences."""

import numpy as np
from comparison import as_tuple, assert_agrees
from example_calls import numpy_result
from finite_differences import directional_derivative
from numpy.testing import assert_allclose
from operator_examples import examples
from sample_arrays import random_array

from nnvm import autograd
from nnvm import ndarray as nd

SPANS = [None, (-0.9, 0.9), (0.2, 3), (1.2, 3)]


@examples(lambda example: example.placeholders)
def test_values_agree_with_numpy(example):
    arrays = example.arrays(example.usual_dtype)
    found = numpy_result(example, *map(nd.array, arrays))
    assert not isinstance(found, Exception), found
    found = [np.asarray(x) for x in as_tuple(found)]
    expected = [np.asarray(x) for x in as_tuple(numpy_result(example, *arrays))]
    assert_agrees(tuple(found), tuple(expected), example.precision, terms=60)


def is_differentiable(example):
    results = numpy_result(example, *example.arrays())
    if isinstance(results, Exception) or not (example.differentiable and example.free_positions):
        return False
    return any(getattr(result, "dtype", None) == np.float64 for result in as_tuple(results))


def operands_in_domain(example):
    for span in SPANS:
        arrays = example.arrays(span=span)
        if all(np.isfinite(result).all() for result in as_tuple(numpy_result(example, *arrays))):
            return arrays
    raise AssertionError("give the placeholders a span in which the function is finite")


@examples(is_differentiable)
def test_first_and_second_derivatives_agree_with_differences(example):
    arrays = operands_in_domain(example)
    varying = [i for i, x in enumerate(arrays) if x.dtype.kind == "f"]
    point = [arrays[i] for i in varying]
    directions = [random_array(x.shape, span=(-1, 1), seed=7) for x in point]

    def loss(*xs, others=np.asarray):
        given = dict(zip(varying, xs, strict=True))
        operands = [given[i] if i in given else others(x) for i, x in enumerate(arrays)]
        ys = [y for y in as_tuple(example(*operands)) if y.dtype.kind == "f"]
        return sum(np.sum(np.hypot(y - random_array(y.shape, seed=8), 1)) for y in ys)

    def slope(head, xs):
        found = autograd.grad(head, xs, create_graph=True)
        return sum(np.sum(g * v) for g, v in zip(found, directions, strict=True))

    def slopes(*point):
        xs = list(map(nd.array, point))
        for x in xs:
            x.attach_grad()
        with autograd.record(train_mode=False):
            first = slope(loss(*xs, others=nd.array) + sum(0 * np.sum(x) for x in xs), xs)
            return [first.item(), slope(first, xs).item()]

    first, second = slopes(*point)
    (expected,) = directional_derivative(lambda *xs: [loss(*xs)], point, directions)
    assert_allclose(first, expected, rtol=1e-4, atol=1e-5)
    assert_allclose(second, directional_derivative(slopes, point, directions)[0], 1e-4, 1e-4)
