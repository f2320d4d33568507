"""An error is of the class that NumPy raises, and names the user's line and a remedy."""

import re

import numpy as np
import pytest
import scipy.special

import nnvm
from nnvm import symbol as sym

X = np.ones((3, 4))

MISTAKES = [
    (lambda x: x + x.T, ValueError, r"\[3,4\] and \[4,3\].*reshape an operand"),
    (lambda x: np.where(x > 0, x.T, 0), ValueError, "do not broadcast.*reshape an operand"),
    (lambda x: x @ x, ValueError, "4 differs from 3; transpose"),
    (lambda x: x @ 2, ValueError, r"use \* instead"),
    (lambda x: x.reshape(5, -1), ValueError, "must have one product"),
    (lambda x: np.concatenate([x, x.T]), ValueError, "must be equal in all but axis 0"),
    (lambda x: np.stack([x, x.T]), ValueError, "must be equal"),
    (lambda x: np.broadcast_to(x, (3, 5)), ValueError, "cannot broadcast.*equal or 1"),
    (lambda x: np.full_like(x[0], x), ValueError, "cannot broadcast.*equal or 1"),
    (lambda x: x.squeeze(0), ValueError, "axis 0 has size 3.*size 1"),
    (lambda x: x[:0].max(), ValueError, "without elements"),
    (lambda x: x.sum(axis=2), np.exceptions.AxisError, "axis 2 is out of bounds"),
    (lambda x: np.clip(x, 0, 1, min=0), ValueError, "either a_min and a_max, or min and max"),
    (lambda x: x[3], IndexError, "index 3 is out of bounds"),
    (lambda x: x[0, 0, 0], IndexError, "too many indices"),
    (lambda x: x[x.T > 0], IndexError, "does not match"),
    (lambda x: x & x, TypeError, "convert the operands with .astype"),
    (lambda x: x.astype(np.uint8) + 300, OverflowError, "wider dtype"),
    (lambda x: np.packbits(x > 0), TypeError, "packbits is not supported"),
    (lambda x: x.ctypes, AttributeError, "ctypes.*docs/operators.md"),
]


def assert_explains(error, text, function):
    assert isinstance(error, nnvm.NNVMError)
    # Not str(error), which quotes the line of the table above, pattern and all.
    assert re.search(text, error.message)
    assert f"{__file__}:{function.__code__.co_firstlineno}\n" in str(error)


@pytest.mark.parametrize(("function", "kind", "text"), MISTAKES)
def test_a_mistake_in_a_function(function, kind, text):
    with pytest.raises(kind) as caught:
        nnvm.jit(function, strict=True)(X)
    assert_explains(caught.value, text, function)


@pytest.mark.parametrize(("function", "kind", "text"), MISTAKES)
def test_a_mistake_in_a_symbol_that_shows_only_when_it_runs(function, kind, text):
    with pytest.raises(kind) as caught:
        nnvm.compile(function(sym.Variable("x")))(x=X)
    assert_explains(caught.value, text, function)


def test_a_function_without_a_derivative():
    functions = [lambda x: scipy.special.kolmogorov(x).sum()]
    with pytest.raises(TypeError) as caught:
        nnvm.grad(functions[0])(X)
    assert_explains(caught.value, "kolmogorov.*stop_gradient", functions[0])
