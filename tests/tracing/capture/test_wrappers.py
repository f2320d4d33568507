"""A wrapper runs, and is guarded, whatever names it has taken from the function that it wraps."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special

import nnvm

X = np.array([1.0, 2.0, 3.0])
settings = {"scale": 10.0}


def as_function(wrapped):
    @functools.wraps(wrapped)
    def wrapper(x):
        return wrapped(x / settings["scale"])

    return wrapper


class AsObject:
    def __init__(self, wrapped):
        functools.update_wrapper(self, wrapped)

    def __get__(self, instance, owner):
        return self

    def __call__(self, x):
        return self.__wrapped__(x / settings["scale"])


WRAPPERS = {
    "function": as_function,
    "object": AsObject,
    "under errstate": lambda f: np.errstate(all="ignore")(as_function(f)),
    "around errstate": lambda f: functools.wraps(f)(np.errstate(all="ignore")(as_function(f))),
    "partial": lambda f: functools.update_wrapper(functools.partial(as_function(f)), f),
    "of a compiled function": lambda f: as_function(nnvm.jit(f)),
}


@pytest.mark.parametrize("wrapped", [special.softmax, np.cumsum, np.sum, np.exp, linalg.norm])
@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_wrapper_of_a_library_function(kind, wrapped, monkeypatch):
    wrapper = WRAPPERS[kind](wrapped)
    compiled = nnvm.jit(wrapper), nnvm.jit(lambda x: wrapper(x))
    for scale in (10.0, 4.0):
        monkeypatch.setitem(settings, "scale", scale)
        for fast in compiled:
            assert_allclose(fast(X), wrapped(X / scale))


def test_attributes_of_a_compiled_function_are_guarded():
    @nnvm.jit
    def shifted(x):
        return x * getattr(shifted, "gain", 1) + shifted.offsets

    shifted.offsets = np.zeros(3)
    assert_allclose(shifted(X), X)
    shifted.offsets += 1
    assert_allclose(shifted(X), X + 1)
    for shifted.gain in (2.0, 3.0):
        assert_allclose(shifted(X), X * shifted.gain + 1)
