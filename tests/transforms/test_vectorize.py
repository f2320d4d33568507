"""`np.vectorize` on traced arrays."""

import math

import numpy as np
import pytest
from transform_checks import check_derivatives, check_values

import nnvm
from nnvm.errors import TraceError


def potential(r, depth):
    if r < 0:
        return 0
    if r < 1 and depth > 0:
        return -depth * math.sqrt(r)
    return max(r, 1.5) ** 2 / r


@pytest.mark.parametrize("first", [0.5, -1.0])
def test_the_first_element_decides_the_dtype(first):
    r, depth = np.array([[first], [-2.0], [0.0], [0.3], [2.5]]), np.array([2.0, 3.0])
    check_values(lambda r, depth: np.vectorize(potential)(r, depth), r, depth)


def test_derivatives_pass_through_the_branch_that_is_taken():
    curve = np.vectorize(potential, otypes=[float])
    check_derivatives(lambda r, depth: curve(r, depth), np.array([-1, 0.3, 2]), np.array(2.0))


def test_one_plan_serves_all_branches():
    compiled = nnvm.jit(np.vectorize(potential, otypes=[float]))
    for r in ([0.25, 2.0], [-1.0, 1.0]):
        assert compiled(np.array(r), 2.0).tolist() == [potential(each, 2.0) for each in r]
    assert compiled.plan_count == 1


def halvings(x):
    while x > 1:
        x = x / 2
    return x


def positive(x):
    if x < 0:
        raise ValueError("negative")
    return x


@pytest.mark.parametrize("function", [halvings, positive, lambda x: (x, x)])
def test_what_has_no_fixed_set_of_paths_is_refused(function):
    with pytest.raises(TraceError, match="vectorize"):
        nnvm.jit(lambda x: np.vectorize(function)(x), strict=True)(np.ones(3))
