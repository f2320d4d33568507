"""Results lie in memory as NumPy's do, wherever the code asks for an order or implies one."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nnvm
from nnvm import autograd
from nnvm import ndarray as nd
from nnvm import symbol as sym

CUBE = np.arange(60.0).reshape(3, 4, 5)
LAYOUTS = {
    "C": CUBE,
    "Fortran": np.asfortranarray(CUBE),
    "permuted": CUBE.transpose(1, 0, 2),
    "strided": CUBE[::-1, ::2],
}


def filled(a, order):
    out = np.zeros(a.T.shape, order=order)
    out[...] = np.sin(a.T)
    return out


def updated(a, order):
    out = a.copy(order)
    out += 1
    out[1:] = a[:-1]
    return out


ASKING = {
    "asarray": lambda a, order: np.asarray(a.T, order=order),
    "asarray of a result": lambda a, order: np.asarray(np.cumsum(a, 0) + 1, order=order),
    "asarray with a dtype": lambda a, order: np.asarray(a.T, np.float32, order),
    "array": lambda a, order: np.array(a.T * 2, order=order),
    "copy method": lambda a, order: a.T.copy(order),
    "copy function": lambda a, order: np.copy(a + 1, order),
    "astype": lambda a, order: a.T.astype(np.float32, order),
    "astype that may not copy": lambda a, order: a.T.astype(float, order=order, copy=False),
    "zeros": lambda a, order: np.zeros(a.shape, order=order),
    "filled zeros": filled,
    "updated copy": updated,
    "full": lambda a, order: np.full((4, 3), a[0, 0, 0], order=order),
    "full_like": lambda a, order: np.full_like(a.T, a[0, 0, 1], order=order),
    "ones_like": lambda a, order: np.ones_like(a, order=order),
    "out": lambda a, order: np.exp(a, out=np.empty(a.shape, order=order)),
    "transposed afterwards": lambda a, order: (a * 2).copy(order).T,
    "before other work": lambda a, order: (a.copy(order), np.sin(a.T))[0],
    "by name": lambda a, order: (np.ascontiguousarray if order == "C" else np.asfortranarray)(a.T),
}


def assert_same_order(found, expected):
    assert_allclose(found, expected, strict=True)
    assert found.flags.c_contiguous == expected.flags.c_contiguous
    assert found.flags.f_contiguous == expected.flags.f_contiguous


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ASKING)
def test_an_order_that_is_asked_for(name, layout, order):
    function, a = ASKING[name], LAYOUTS[layout]
    fast = nnvm.jit(function)
    for _ in range(2):
        assert_same_order(fast(a, order), function(a, order))
    assert_same_order(np.asarray(fast(nd.asarray(a), order)), function(a, order))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.copy("A"),
        lambda a: a.T.copy("K"),
        copy.copy,
        lambda a: np.copy(np.asfortranarray(a * 2)),
        np.zeros_like,
        lambda a: np.ones_like(a.T, order="A"),
    ],
)
def test_an_order_that_is_kept(function, layout):
    assert_same_order(nnvm.jit(function)(LAYOUTS[layout]), function(LAYOUTS[layout]))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.cumsum(a, 0),
        lambda a: np.sort(a, 0) * 2,
        lambda a: np.fft.fft(a, axis=0),
        lambda a: abs(np.fft.ifftn(a)) + 1,
        lambda a: np.take(a, [2, 0], 1),
    ],
)
def test_work_on_arrays_in_c_order_gives_c_order(function):
    assert function(CUBE).flags.c_contiguous
    assert_same_order(nnvm.jit(function)(CUBE), function(CUBE))
    assert_same_order(np.asarray(function(nd.array(CUBE))), function(CUBE))


def test_a_model_gives_c_order():
    model = nnvm.compile(sym.Variable("a").T + 0)
    assert_same_order(model(a=CUBE), np.ascontiguousarray(CUBE.T))


@pytest.mark.parametrize("order", "CF")
def test_a_recorded_copy(order):
    a = nd.array(CUBE)
    a.attach_grad()
    with autograd.record():
        copied = a.T.copy(order)
    assert_same_order(np.asarray(copied), CUBE.T.copy(order))


def test_a_write_through_ravel_reaches_the_result():
    result = nnvm.jit(lambda a: np.ascontiguousarray(a.T))(CUBE)
    result.ravel()[1] = -1
    assert result[0, 0, 1] == -1


@pytest.mark.parametrize("order", "CF")
def test_the_value_that_comes_with_a_derivative(order):
    def function(a):
        return np.sin(a.T).copy(order)

    assert_same_order(nnvm.jvp(function, (CUBE,), (CUBE,))[0], function(CUBE))
    assert_same_order(nnvm.vjp(function, CUBE)[0], function(CUBE))
