"""Reductions across the lanes of a vector take each item once, and no idle lane."""

import numpy as np
import pytest
from loop_checks import INTEGERS, assert_numpys_bits, assert_same_bits, compiled


@pytest.mark.parametrize("char", f"?{INTEGERS}efdFD")
@pytest.mark.parametrize("shape", [(2,), (7,), (150,), (19, 35)])
def test_every_reduction(char, shape):
    def reductions(x):
        ordered = [] if char in "FD" else [x.max(-1), x.min(0)]
        return [x.sum(-1, char), x.sum(), (x == 1).any(0), (x != 0).all(-1), *ordered]

    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, shape) if char in "?e" else rng.integers(-100, 100, shape)
    assert_numpys_bits(reductions, x.astype(char))
    assert_numpys_bits(lambda x: x.prod(-1, char).real, rng.choice([-1, 1], shape).astype(char))


@pytest.mark.parametrize("char", f"?{INTEGERS}efd")
def test_one_item_in_any_lane_decides(char):
    def extremes(x):
        return x.max(), x.min(), x.all(), (x == 0).any()

    fast = compiled(extremes)
    if char in INTEGERS:
        odd_ones = [np.iinfo(char).min, np.iinfo(char).max]
    else:
        odd_ones = [False] if char == "?" else [np.nan, -np.inf]
    for position in range(141):
        for odd in odd_ones:
            x = np.ones(141, char)
            x[position] = odd
            assert_same_bits(fast(x), extremes(x), position)
