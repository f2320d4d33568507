"""Our own matrix product is exact on whole numbers, for each remainder of its blocks."""

from random import Random

import numpy as np
import pytest
from random_programs import in_random_layout
from thread_counts import threads

import nnvm
from nnvm import symbol as sym
from nnvm.passes.lowering import borrowed_products

SIZES = (2, 5, 6, 7, 16, 17, 33, 48, 64, 100, 257, 1100)
BATCHES = [((), ()), ((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((2, 3), (2, 3))]


def random_operands(seed):
    random, rng = Random(seed), np.random.default_rng(seed)
    rows, inner, columns = random.sample(SIZES, 3)
    first, second = random.choice(BATCHES)
    shapes = (*first, rows, inner), (*second, inner, columns)
    arrays = [rng.integers(-4, 5, shape).astype("fd"[seed % 2]) for shape in shapes]
    return [in_random_layout(random, array) for array in arrays]


@pytest.mark.parametrize("seed", range(60))
def test_fed_and_constant_matrices_in_float32_and_float64(seed):
    a, b = random_operands(seed)
    np.testing.assert_array_equal(nnvm.jit(np.matmul)(a, b), a @ b, strict=True)
    np.testing.assert_array_equal(nnvm.compile(sym.Variable("a") @ b)(a=a), a @ b, strict=True)


@pytest.mark.parametrize("shape", [(33, 40), (2, 3, 70, 40), (50, 2100), (257, 33), (1100, 32)])
@pytest.mark.parametrize("dtype", "fd")
def test_symmetric_products_in_float32_and_float64(dtype, shape):
    a = np.random.default_rng(0).integers(-4, 5, shape).astype(dtype)

    def products(a):
        repeated = np.broadcast_to(a, (2, *a.shape))
        return (
            a @ a.mT,
            a[..., ::-1, :] @ a.mT,
            a @ a.mT + a[..., 0][..., None, :],
            repeated @ repeated.mT,
        )

    for given in (a, np.asfortranarray(a), in_random_layout(Random(len(a)), a)):
        for found, expected in zip(nnvm.jit(products)(given), products(a), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.complex128, np.int32])
@pytest.mark.parametrize("seed", range(6))
def test_long_products_are_cut_into_blocks(monkeypatch, seed, dtype):
    monkeypatch.setitem(borrowed_products._BLAS_BLOCKS, "D", (1, 40))
    monkeypatch.setattr(borrowed_products, "_PLAIN_BLOCKS", (1, 40))
    random, rng = Random(seed), np.random.default_rng(seed)
    shapes = (*BATCHES[seed][0], 90, 11), (*BATCHES[seed][1], 11, 50)
    a, b = (in_random_layout(random, rng.integers(-4, 5, s).astype(dtype)) for s in shapes)

    def products(a, b):
        return a @ b, a @ a.mT, a[..., ::-1, :] @ a.mT

    for found, expected in zip(nnvm.jit(products)(a, b), products(a, b), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    "after",
    [
        lambda y, row, whole: np.maximum(y + row, 0),
        lambda y, row, whole: np.minimum(np.maximum(whole + (y - row), -1), 2),
        lambda y, row, whole: np.maximum(np.minimum(y, -1), 2),
        lambda y, row, whole: (y + row) * row + row,
        lambda y, row, whole: row - y + whole[:, :1],
        lambda y, row, whole: np.maximum(y.T + whole.T, 0),
        lambda y, row, whole: np.maximum(y, 0) + y,
        lambda y, row, whole: np.maximum(y + whole, np.nan),
    ],
)
def test_what_a_product_takes_over_keeps_numpys_bits(after):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(float) for shape in [(50, 20), (20, 37)])
    row, whole = rng.normal(size=37), rng.normal(size=(50, 37))
    whole[3, 4], row[5] = np.nan, np.inf

    def f(a, b, row, whole):
        return after(a @ b, row, whole)

    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(nnvm.jit(f)(a, b, row, whole), f(a, b, row, whole))


def test_the_thread_count_changes_no_bit():
    a, b = np.random.default_rng(0).normal(size=(2, 300, 700))
    product = nnvm.jit(lambda a, b: a @ b.T)
    with threads(1):
        alone = product(a, b)
    with threads(5):
        np.testing.assert_array_equal(product(a, b), alone)


@pytest.mark.parametrize("inner", [1, 2, 4, 5, 2047, 2048, 2049, 5003])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_shallow_and_deep_products_use_every_term_once(inner, orders):
    rng = np.random.default_rng(inner)
    a = rng.integers(-9, 9, (7, inner)).astype(float, order=orders[0])
    b = rng.integers(-9, 9, (inner, 3)).astype(float, order=orders[1])
    for function in (np.matmul, lambda a, b: (a + 1)[::-1, ::-1] @ (2 * b)):
        np.testing.assert_array_equal(nnvm.jit(function)(a, b), function(a, b))
