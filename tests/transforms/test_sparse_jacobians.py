"""Sparse Jacobians and Hessians hold the right values in exactly the right places."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import rosen_hess

import nnvm
from nnvm.errors import TraceError

X = np.random.default_rng(0).uniform(0.5, 1.5, 12)
ORDER = np.array([3, 3, 0, 11, 7])


def stencil(x):
    u = x.reshape(3, 4)
    out = np.zeros_like(u)
    out[1:-1, 1:-1] = u[2:, 1:-1] * u[:-2, 1:-1] + u[1:-1, 2:] - u[1:-1, :-2] ** 2
    out[0] = u[0]
    return out


def overwritten(x):
    y = x * x[0]
    y[::2] = 1
    y[ORDER] = x[:5]
    return y


def accumulated(x):
    y = np.zeros(12)
    np.add.at(y, ORDER, x[:5] ** 2)
    return y


def smooth(u, _):
    u[1:] += np.sin(u[:-1])
    return u, u[2]


PROGRAMS = {
    "stencil": stencil,
    "overwritten": overwritten,
    "accumulated": accumulated,
    "gathered": lambda x: x[ORDER] * x[1],
    "masked": lambda x: x[x > 1] ** 2,
    "row sums": lambda x: np.sum(x.reshape(3, 4) ** 2, axis=1),
    "dense row": lambda x: np.concatenate([x**2, np.sum(x, keepdims=True)]),
    "dense column": lambda x: x * x[0],
    "banded product": lambda x: (np.eye(12) - np.eye(12, k=1)) @ np.exp(x),
    "constant choice": lambda x: np.where(np.arange(12) < 4, x, x[::-1] ** 2),
    "held": lambda x: x * nnvm.stop_gradient(x[::-1]) + (x[3] > 1),
    "constant": lambda x: np.ones(3),
    "loop": lambda x: nnvm.scan(smooth, x, length=3)[0],
    "stacked": lambda x: nnvm.scan(smooth, x, length=3)[1],
    "walked": lambda x: nnvm.scan(lambda c, r: (r, c * r), 1.0, x, reverse=True)[1],
    "batch": lambda x: nnvm.vmap(lambda row: row * row.sum())(x.reshape(4, 3)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_pattern_is_exact_and_values_match_differences(name):
    f = PROGRAMS[name]
    columns = [np.ravel(f(X + h) - f(X - h)) / 2e-6 for h in np.eye(12) * 1e-6]
    expected = np.diag(X[::-1]) if name == "held" else np.transpose(columns)
    found = nnvm.jacobian(f, sparse=True)(X)
    assert type(found) is sparse.csr_array
    found.check_format()
    assert_allclose(found.toarray(), expected, atol=1e-8)
    assert found.nnz == np.count_nonzero(expected)


def test_pattern_follows_indices_and_captured_arrays_that_change():
    weights = np.array([1.0, 0.0])
    jac = nnvm.jacobian(lambda x, order: weights * x[order], sparse=True)
    for order in ([0, 5], [7, 7]):
        expected = weights[:, None] * np.eye(12)[order]
        assert_array_equal(jac(X, np.array(order)).toarray(), expected)
        weights[1] = 2


def test_pattern_covers_both_sides_of_a_choice_by_value():
    jac = nnvm.jacobian(lambda x: np.where(x > 1, x, x[::-1]), sparse=True)
    for x in (X, 2 - X):
        assert_array_equal(jac(x).toarray(), np.where(x[:, None] > 1, np.eye(12), np.eye(12)[::-1]))
    assert jac.plan_count == 1


def test_results_share_nothing():
    jac = nnvm.jacobian(lambda x: x[1:] * x[:-1], sparse=True)
    expected = jac(X).toarray()
    jac(np.zeros(12)).eliminate_zeros()
    assert_array_equal(jac(X).toarray(), expected)


def test_hessian_of_a_long_chain_is_tridiagonal():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    hessian, x = nnvm.hessian(rosenbrock, sparse=True), np.linspace(0.1, 2, 50_000)
    found = hessian(x)
    assert found.nnz == 3 * len(x) - 2
    assert_allclose(found[:11, :11].toarray(), rosen_hess(x[:12])[:11, :11])


def test_dense_row_and_column_together_take_few_directions():
    x = np.linspace(1, 2, 30_000)
    found = nnvm.hessian(lambda x: x[0] * np.sum(x[1:] ** 3), sparse=True)(x)
    assert found.nnz == 3 * (len(x) - 1)
    assert_allclose(found.diagonal()[1:], 6 * x[1:])
    assert_allclose(found[[0]].toarray()[0, 1:], 3 * x[1:] ** 2)
    assert_allclose(found[:, [0]].toarray()[1:, 0], 3 * x[1:] ** 2)


def test_sparse_result_cannot_be_used_inside_a_function():
    with pytest.raises(TraceError, match="outside"):
        nnvm.jit(lambda x: nnvm.jacobian(np.sin, sparse=True)(x) @ x, strict=True)(X)
