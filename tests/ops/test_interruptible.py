"""A job that is cut into pieces gives what NumPy and SciPy give for the whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal, sparse

import nnvm
from nnvm.ops import interruptible
from nnvm.passes.lowering import sparse as sparse_lowering

GENERATOR = np.random.default_rng(0)
STACK = GENERATOR.normal(size=(3, 7, 40))


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(interruptible, "WORK_AT_ONCE", 150)
    monkeypatch.setattr(sparse_lowering, "_PRODUCTS_AT_ONCE", 1)


@pytest.mark.parametrize("dtype", ["e", "f", "d", "D", "b", "l", "?"])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("sizes", [(300, 70), (70, 301), (92, 90)])
def test_convolution(sizes, mode, dtype):
    # Whole numbers, whose sums do not depend on the order.
    a, v = (GENERATOR.integers(-20, 20, size).astype(dtype)[::-1] for size in sizes)
    fast = nnvm.jit(lambda a, v: np.convolve(a, v, mode))
    assert_array_equal(fast(a, v), np.convolve(a, v, mode), strict=True)


@pytest.mark.parametrize("x", [STACK, STACK[0, 0]])
@pytest.mark.parametrize("a", [[2.0], [2.0, -0.5, 0.25]])
def test_filter(a, x):
    def smoothed(x):
        return signal.lfilter(np.arange(1.0, 6), a, x)

    assert_allclose(nnvm.jit(smoothed)(x), smoothed(x), atol=1e-13)


@pytest.mark.parametrize(
    "function",
    [
        np.sort,
        lambda x: np.argsort(x, 0, stable=True),
        lambda x: np.partition(x, 5)[..., 5],
        lambda x: np.linalg.qr(x)[0],
        lambda x: np.linalg.qr(x.mT, "complete")[1],
    ],
)
def test_stack(function):
    assert_array_equal(nnvm.jit(function)(STACK), function(STACK))


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr"])
def test_sparse_product(kind):
    dense = np.triu(STACK[0, :4, :7])
    matrix = sparse.csr_array(dense).asformat(kind)
    fast = nnvm.jit(lambda x: matrix @ x[:, 3:])
    assert_allclose(fast(STACK[0]), dense @ STACK[0, :, 3:])
    assert_allclose(nnvm.vmap(fast)(STACK), dense @ STACK[..., 3:])
