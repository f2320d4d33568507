"""A result takes the memory of its operand only if the loop computes each element once."""

import numpy as np
import pytest
from loop_checks import assert_same_bits, compiled
from thread_counts import threads


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("shape", [(2049, 100), (5, 70_001), (7, 3)])
@pytest.mark.parametrize("count", [1, 3])
def test_small_result_that_a_larger_loop_stores(axis, shape, count):
    def function(x):
        total = x.sum(axis, keepdims=True)
        doubled = total + total
        return doubled, doubled - x

    x = np.random.default_rng(0).integers(0, 9, shape)
    with threads(count):
        assert_same_bits(compiled(function)(x), function(x))
