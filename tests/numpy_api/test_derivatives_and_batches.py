"""Compositions under grad and vmap."""

import numpy as np
import pytest
from comparison import assert_agrees
from example_calls import numpy_result
from finite_differences import directional_derivative
from function_examples import NEEDS_VALUES, examples
from sample_arrays import random_array

import nnvm
from nnvm._core.calls.trees import leaves_of


def float_positions(example):
    return [n for n, each in enumerate(example.placeholders) if each.dtype in (None, float)]


def weighted_sum(example):
    """One number that depends on each element of the results in its own way."""

    def total(*arrays):
        result = 0.0 * np.sum(arrays[float_positions(example)[0]])
        for leaf in map(np.ravel, leaves_of(example(*arrays))):
            if leaf.dtype.kind in "fc":
                weights = np.cos(np.arange(leaf.size))
                result = result + np.sum(np.where(np.isnan(leaf), 0, leaf.real) * weights)
        return result

    return total


@examples(float_positions)
def test_the_gradient_agrees_with_finite_differences(example):
    arrays, positions, total = example.arrays(), float_positions(example), weighted_sum(example)
    directions = [random_array(arrays[n].shape, seed=50 + n) for n in positions]

    def moved(*floats):
        given = dict(zip(positions, floats, strict=True))
        return [numpy_result(total, *[given.get(n, x) for n, x in enumerate(arrays)])]

    (expected,) = directional_derivative(moved, [arrays[n] for n in positions], directions)
    gradients = nnvm.grad(total, tuple(positions))(*arrays)
    actual = sum(np.sum(g * v) for g, v in zip(gradients, directions, strict=True))
    assert actual == pytest.approx(expected, rel=1e-5, abs=1e-6)


@examples(lambda example: id(example) not in NEEDS_VALUES)
def test_a_batch_gives_each_result(example):
    first = example.arrays()
    second = [np.flip(x) if x.dtype.kind != "f" else x * 0.75 for x in first]
    results = [leaves_of(numpy_result(example, *arrays)) for arrays in (first, second)]
    expected = [np.stack(pair) for pair in zip(*results, strict=True)]
    actual = nnvm.vmap(example)(*[np.stack(pair) for pair in zip(first, second, strict=True)])
    assert_agrees(leaves_of(actual), expected, example.precision, terms=400)


def test_elements_that_are_passed_over_get_no_gradient():
    x = np.array([1.0, np.nan, 4.0])
    expected = {
        np.nansum: [1, 0, 1],
        np.nanmean: [0.5, 0, 0.5],
        np.nanmax: [0, 0, 1],
        np.nanvar: [-1.5, 0, 1.5],
        np.nanstd: [-0.5, 0, 0.5],
        np.nanmedian: [0.5, 0, 0.5],
    }
    for function, gradient in expected.items():
        np.testing.assert_allclose(nnvm.grad(function)(x), gradient, err_msg=function.__name__)


def test_sinc_is_smooth_at_zero():
    assert nnvm.grad(np.sinc)(0.0) == 0
    assert nnvm.grad(nnvm.grad(np.sinc))(0.0) == pytest.approx(-(np.pi**2) / 3)
    assert nnvm.grad(np.sinc)(1e-9) == pytest.approx(-(np.pi**2) / 3 * 1e-9, rel=1e-12, abs=0)


def test_interp_has_a_slope_at_its_knots():
    slopes = nnvm.grad(lambda x: np.interp(x, [0, 1, 1, 3], [0, 2, 5, 4]).sum())
    assert slopes(np.array([-1.0, 0, 0.5, 1, 3, 4])).tolist() == [0, 2, 2, -0.5, -0.5, 0]
