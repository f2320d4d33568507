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


def test_attributes_of_models_and_operators_are_guarded(own_operators):
    model = nnvm.compile(nnvm.symbol.Variable("x") * 1)
    scale = nnvm.register_op("scale", lambda x: x * scale.gain, inline=True)
    fast = nnvm.jit(lambda x: scale(model(x=x)) + model.offset)
    for scale.gain, model.offset in [(2.0, 0.0), (3.0, 0.0), (3.0, 1.0)]:
        assert_allclose(fast(X), X * scale.gain + model.offset)


def test_two_names_for_one_bound_method_may_part():
    class Gain:
        def __init__(self, gain):
            self.gain = gain

        def apply(self, x):
            return self.gain * x

    first = second = Gain(2.0).apply
    fast = nnvm.jit(lambda x: first(x) + second(x))
    assert_allclose(fast(X), 4 * X)
    second = Gain(5.0).apply
    assert_allclose(fast(X), 7 * X)
