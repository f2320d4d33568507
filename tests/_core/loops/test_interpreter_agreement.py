"""The interpreter and the back end give the same bits, even where those are not NumPy's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loop_checks import assert_same_bits, compiled, interpreted
from random_programs import random_program

import nnvm


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@settings(max_examples=60)
@given(st.randoms(use_true_random=True))
def test_random_programs_and_their_gradients(large, random):
    program = random_program(random, exact=False, large=large, scalar=True)
    numbers = tuple(range(len(program.arguments)))
    arguments = [x.astype(random.choice("fd")) for x in program.arguments]

    def both(*arguments):
        value, gradients = nnvm.value_and_grad(program.function, numbers)(*arguments)
        return value, *gradients

    assert_same_bits(compiled(both)(*arguments), interpreted(both)(*arguments))


@pytest.mark.parametrize("source", "efd")
def test_floats_outside_the_range_of_integers(source):
    def casts(x):
        return [x.astype(target) for target in "bBhHiIlL"]

    magnitudes = np.array([300, 6e4, 3e9, 5e9, 1e19, 2e19, np.inf, np.nan])
    with np.errstate(over="ignore"):
        x = np.append(magnitudes, -magnitudes).astype(source)
    expected, fast = interpreted(casts)(x), compiled(casts)
    assert_same_bits(fast(x), expected)
    for k, item in enumerate(x):
        assert_same_bits(fast(item), [result[k] for result in expected], item)
