"""An argument that is differentiated by has the strides and the aliases of the caller's array."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnvm
from nnvm.errors import TraceError

VIEWS = {
    "dense": lambda x: x,
    "every other": lambda x: x[0, ::2],
    "reversed": lambda x: x[0, ::-1],
    "transposed": lambda x: x.T,
    "with gaps": lambda x: x[:, :2],
}


def grid():
    return np.arange(12.0).reshape(3, 4)


def flatten_then_write(x):
    flat = x.ravel()
    x += 1
    return np.sum(flat * flat)


def write_first(x, y):
    x *= 2
    return np.sum(x * y)


def write_second(x, y):
    y *= 2
    return np.sum(x * y)


writers = pytest.mark.parametrize("function", [write_first, write_second])


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_ravel_copies_where_numpy_does(view):
    x, both = view(grid()), nnvm.value_and_grad(flatten_then_write)
    expected = flatten_then_write(view(grid())), 2 * (x + np.shares_memory(x, x.ravel()))
    for value, gradient in (both(view(grid())), nnvm.jit(lambda x: both(view(x)))(grid())):
        assert value == expected[0]
        assert_array_equal(gradient, expected[1])


def test_ravel_of_an_argument_with_unknown_strides_is_refused():
    column_gradient = nnvm.jit(lambda x, k: nnvm.grad(flatten_then_write)(x[:, k]), strict=True)
    with pytest.raises(TraceError, match="may or may not share"):
        column_gradient(grid(), np.int64(1))


@writers
@pytest.mark.parametrize(
    "call",
    [
        lambda f, p: nnvm.grad(f)(p, p),
        lambda f, p: nnvm.grad(f, (0, 1))(p, p),
        lambda f, p: nnvm.grad(f)(p[:2], p[1:]),
        lambda f, p: nnvm.grad(lambda x: f(x, p))(p),
        lambda f, p: nnvm.grad(lambda x: np.sum(nnvm.grad(f)(x, p)))(p),
        lambda f, p: nnvm.grad(f)(made := np.arange(3.0), made[::-1]),
    ],
    ids=["twice", "both varied", "in part", "captured", "nested", "made inside"],
)
def test_write_to_overlapping_arrays_is_refused(function, call):
    with pytest.raises(TraceError, match="overlaps another"):
        nnvm.jit(lambda p: call(function, p), strict=True)(grid())


@writers
@pytest.mark.parametrize("argnums", [(0,), (0, 1)])
def test_write_to_separate_parts_of_one_array(function, argnums):
    def run(p):
        return nnvm.value_and_grad(function, argnums)(p[:, ::2], p[:, 1::2])

    ours, theirs = grid(), grid()
    value, gradients = nnvm.jit(run)(ours)
    assert value == function(theirs[:, ::2], theirs[:, 1::2])
    assert_array_equal(gradients[0], 2 * grid()[:, 1::2])
    assert_array_equal(ours, theirs)
