"""Layers give back the kind of array that they are given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sample_arrays import random_array

import nnvm
from nnvm import nn
from nnvm import symbol as sym
from nnvm.errors import ArgumentError

X, WEIGHT = random_array((2, 3, 5)), random_array((4, 3, 1), seed=1)
EXPECTED = np.maximum(WEIGHT[..., 0] @ X, 0)


@pytest.mark.parametrize("module", [nn, sym])
def test_layers_work_inside_traced_functions(module):
    fast = nnvm.jit(lambda x: module.relu(module.convolution(x, WEIGHT)))
    assert_allclose(fast(X), EXPECTED)


def test_layers_work_on_plain_arrays():
    assert_allclose(nn.relu(nn.convolution(X, WEIGHT)), EXPECTED, strict=True)
    assert_allclose(nn.dense(X, X[0], X[0, :, 0]), X @ X[0].T + X[0, :, 0])


def test_layers_make_variables_for_symbols():
    y = nn.dense(sym.Variable("x"), units=2, name="fc")
    assert y.list_input_names() == ["x", "fc_weight", "fc_bias"]


def test_an_array_that_is_needed_is_asked_for():
    with pytest.raises(ArgumentError, match="needs the argument 'weight'"):
        nn.convolution(X)
    with pytest.raises(ArgumentError, match="needs the argument 'bias'"):
        nnvm.jit(lambda x: sym.convolution(x, WEIGHT, use_bias=True), strict=True)(X)
