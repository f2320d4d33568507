"""Functions of eigenvectors and singular vectors, where the values tie."""

import numpy as np
import pytest
from derivative_ways import FIRST, SECOND
from numpy.linalg import eig, eigh, eigvalsh, svd
from numpy.testing import assert_allclose
from scipy.stats import ortho_group, unitary_group

import nnvm

COUPLING = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 0]])


def square_root(a):
    w, v = eigh(a)
    return (v * np.sqrt(w)) @ np.conj(v.T)


def logarithm(a):
    w, v = eigh(a)
    return (v * np.log(w)) @ v.T


def exponential(a):
    w, v = eig(a)
    return ((v * np.exp(w)) @ np.linalg.inv(v)).real


def rotation(a):
    u, _, vh = svd(a)
    return u @ vh


def rank_one(a):
    u, s, vh = svd(a)
    return s[0] * np.outer(u[:, 0], vh[0])


def lowest_projector(a):
    v = eigh(a)[1][:, 0]
    return np.outer(v, v)


def pseudo_inverse(a):
    return np.linalg.pinv(a, rcond=0.1)


def differences(along):
    """The first and the second derivative at 0, to fourth order."""
    h = 2e-3
    far_left, left, middle, right, far_right = (along(n * h) for n in range(-2, 3))
    slope = (8 * (right - left) - (far_right - far_left)) / (12 * h)
    return slope, (16 * (right + left) - (far_right + far_left) - 30 * middle) / (12 * h * h)


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (square_root, [1, 1, 4]),
        (logarithm, [1, 1, 1]),
        (logarithm, [1, 1 + 1e-11, 1 + 1e-7]),
        (exponential, [1, 1, 2]),
        (rotation, [1, 1, 1]),
        (rank_one, [2, 0, 0]),
        (lowest_projector, [1, 3, 3]),
        (pseudo_inverse, [2, 2, 0]),
    ],
)
def test_a_function_that_needs_no_basis_has_its_derivatives(function, values):
    def loss(a, weights):
        return np.sum(function(a) * weights)

    gradient, product = nnvm.grad(loss), nnvm.hvp(loss)
    push = nnvm.jit(lambda a, d, weights: nnvm.jvp(lambda a: loss(a, weights), (a,), (d,))[1])
    rng = np.random.default_rng(0)
    for turn in (np.eye(3), *ortho_group.rvs(3, 12, random_state=0)):
        a, (weights, d) = turn * values @ turn.T, rng.normal(size=(2, 3, 3))
        slope, curvature = differences(lambda t, a=a, d=d, w=weights: loss(a + t * d, w))
        found = np.sum(gradient(a, weights) * d), push(a, d, weights)
        assert_allclose(found, slope, rtol=1e-6, atol=1e-7)
        assert_allclose(np.sum(product(a, d, weights) * d), curvature, rtol=3e-6, atol=3e-6)


@pytest.mark.parametrize("way", FIRST)
def test_a_square_root_in_every_way(way):
    found = way(lambda t: square_root(np.eye(3) + 1 + t[0] * COUPLING)[0, 1], np.zeros(1))
    assert_allclose(found, [11 / 27], rtol=1e-7)


@pytest.mark.parametrize("way", SECOND)
def test_second_derivative_of_a_sum_over_eigenvalues(way):
    found = way(lambda t: np.sum(eigvalsh(np.eye(3) + 1 + t[0] * COUPLING) ** 2), np.zeros(1))
    assert_allclose(found, [[4]], rtol=1e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex128, 1e-6), (np.complex64, 3e-3)])
def test_a_hermitian_matrix(dtype, tolerance):
    turn, d, weights = unitary_group.rvs(3, 3, random_state=0)
    a = turn * [1, 1, 4] @ turn.conj().T

    def loss(t, a, d):
        return np.sum(square_root(a + t * d) * weights).real

    expected, _ = differences(lambda t: loss(t, a, d))
    zero = np.zeros((), dtype).real
    assert_allclose(nnvm.grad(loss)(zero, a.astype(dtype), d.astype(dtype)), expected, tolerance)


def test_a_large_matrix_and_a_small_argument():
    slope = nnvm.grad(lambda t: square_root(1e9 * np.eye(3) + t * COUPLING)[0, 1])
    assert_allclose(slope(0.0), 0.5 / np.sqrt(1e9), rtol=1e-6)


@pytest.mark.parametrize(
    ("derivative", "scale", "tolerance"),
    [(nnvm.grad, 1e-15, 1e-7), (nnvm.hessian, 1e-9, 1e-6), (nnvm.grad, np.float32(1e-7), 1e-3)],
)
def test_a_tiny_matrix_is_as_good_as_tied(derivative, scale, tolerance):
    weights = np.random.default_rng(0).normal(size=(3, 3)).astype(np.asarray(scale).dtype)

    def by_vectors(a):
        w, v = eigh(a + a.T)
        return np.sum(weights * ((v * np.exp(w)) @ v.T))

    def by_series(a):
        return np.sum(weights * (a + a.T + (a + a.T) @ (a + a.T) / 2))

    expected = derivative(by_series)(scale * weights)
    assert_allclose(derivative(by_vectors)(scale * weights), expected, atol=tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_no_item_of_a_large_gradient_is_off_by_chance(seed):
    rng, turn = np.random.default_rng(seed), ortho_group.rvs(60, random_state=seed)
    weights, values = rng.normal(size=(60, 60)), np.r_[1, 1, rng.uniform(0.1, 3, 58)]
    sums = np.sqrt(values)[:, None] + np.sqrt(values)
    expected = turn @ (turn.T @ (weights + weights.T) @ turn / sums) @ turn.T / 2
    gradient = nnvm.grad(lambda a: np.sum(weights * square_root((a + a.T) / 2)))
    found = gradient((turn * values @ turn.T).astype(np.float32))
    assert_allclose(found, expected, atol=2e-3 * abs(expected).max())


def test_a_result_that_depends_on_the_basis_is_nan():
    assert np.isnan(nnvm.grad(lambda t: eigh(np.eye(3) + t * COUPLING)[1][0, 0] ** 2)(0.0))
    assert np.isnan(nnvm.grad(lambda a: rotation(a)[1, 1])(np.diag([1.0, 0, 0]))).any()


def test_tied_eigenvalues_share_their_gradient():
    assert_allclose(nnvm.grad(lambda a: eigvalsh(a)[0])(np.eye(2)), np.eye(2) / 2)


def test_ties_among_vectors_that_are_sliced_off_need_no_second_plan():
    gradient = nnvm.grad(lambda a: lowest_projector(a)[0, 1])
    gradient(np.diag([1.0, 2, 3]))
    assert_allclose(gradient(np.diag([1.0, 3, 3]))[1, 0], -0.5)
    assert gradient.plan_count == 1


@pytest.mark.parametrize("shape", [(3, 3), (4, 3), (3, 4), (12, 2), (2, 12)])
def test_complex_singular_vectors_turn_as_lapacks_do(shape):
    rng = np.random.default_rng(0)
    a, d = rng.normal(size=(2, *shape)) + 1j * rng.normal(size=(2, *shape))

    def loss(t):
        u, _, vh = svd(a + t * d, full_matrices=False)
        return np.sum(u**2).imag + np.sum(vh**2).real

    expected = (loss(1e-6) - loss(-1e-6)) / 2e-6
    assert_allclose([nnvm.grad(loss)(0.0), nnvm.jvp(loss, (0.0,), (1.0,))[1]], expected, rtol=1e-6)
