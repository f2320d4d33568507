"""A group with many elementary functions calls one copy of each."""

import numpy as np
import pytest
from loop_checks import assert_same_bits, compiled, interpreted
from scipy import special

import nnvm

FUNCTIONS = {
    "power": lambda x: x**1.7,
    "logaddexp": lambda x: np.logaddexp(x, 0.5),
    "erf": special.erf,
    "tan": np.tan,
    "arccos": np.arccos,
    "log10": np.log10,
}


@pytest.mark.parametrize("char", "fd")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_many_calls_of_one_function(name, char):
    def total(x):
        return sum(FUNCTIONS[name](x + i / 400) for i in range(200))

    x = np.linspace(0.01, 0.4, 333, dtype=char)
    result = compiled(total)(x)
    np.testing.assert_allclose(result, total(x), rtol=100 * np.finfo(char).eps)
    assert_same_bits(interpreted(total)(x), result)


def test_the_code_grows_slower_than_inlined_functions_would():
    def count_lines(terms):
        fast = nnvm.jit(lambda x: sum((x + i) ** 1.7 for i in range(terms)))
        return len(fast.explain(np.ones(100)).loops("lower").splitlines())

    assert count_lines(1000) < 25 * 1000
