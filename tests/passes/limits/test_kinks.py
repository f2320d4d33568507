"""Smooth functions whose parts are not, and true kinks."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from derivative_ways import COMPILED_TWICE, FIRST, SECOND, by_graph
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

import nnvm

ZEROS, IDENTITY = np.zeros(2), np.eye(2)


def sigmoid(x):
    decay = np.exp(-abs(x))
    return np.sum(np.where(x >= 0, 1 / (1 + decay), decay / (1 + decay)))


def symlog(x):
    return np.sum(np.sign(x) * np.log1p(abs(x)))


def exprel(x):
    return np.sum(np.where(x == 0, 1, np.expm1(x) / x))


def interpolated(x):
    low, high = np.floor(x), np.ceil(x)
    return np.sum(3 * low + (x - low) * (3 * high - 3 * low))


GRADIENTS = {
    "norm": (norm, 0),
    "squared norm": (lambda v: norm(v) ** 2, 0),
    "deviation": (np.std, 0),
    "angle": (lambda v: np.angle(v[0] + 1j * v[1]), 0),
    "polar": (lambda v: np.hypot(v[0], v[1]) * np.cos(np.arctan2(v[1], v[0])), [1, 0]),
    "sigmoid": (sigmoid, 0.25),
    "symlog": (symlog, 1),
    "exprel": (exprel, 0.5),
    "copysign": (lambda x: np.sum(np.copysign(np.tanh(abs(x)), x)), 1),
    "two halves": (lambda x: np.sum(np.where(x > 0, x, 0) + np.where(x < 0, x, 0)), 1),
    "floor and ceil": (interpolated, 3),
    "floor under a norm": (lambda v: np.tanh(norm(v)) * v[0] / np.maximum(norm(v), 1e-8), [1, 0]),
    "guarded norm": (lambda v: np.tanh(norm(v)) * v[0] / (norm(v) + 1e-12), [1, 0]),
    "repaired NaN": (lambda x: np.sum(np.nan_to_num(np.expm1(x) / x, nan=1.0)), 0.5),
    "cosine near 1": (lambda x: np.sum(np.where(np.cos(x) > 1 - 1e-10, 0, np.sin(x))), 1),
    "root at its edge": (lambda x: np.sum(np.cos(np.sqrt(x))), -0.5),
}
HESSIANS = {
    "squared absolute": (lambda v: np.sum(abs(v) ** 2), 2 * IDENTITY),
    "softplus": (lambda z: np.sum(np.maximum(z, 0) + np.log1p(np.exp(-abs(z)))), IDENTITY / 4),
    "gaussian": (lambda v: np.exp(-(norm(v) ** 2)), -2 * IDENTITY),
    "hypot": (lambda v: np.cos(np.hypot(v[0], v[1])), -IDENTITY),
    "exprel": (exprel, IDENTITY / 3),
    "logsumexp": (lambda x: np.max(x) + np.log(np.sum(np.exp(x - np.max(x)))), IDENTITY / 2 - 0.25),
}


@pytest.mark.parametrize("way", FIRST)
@pytest.mark.parametrize("case", GRADIENTS)
def test_gradient_at_zero(case, way):
    function, expected = GRADIENTS[case]
    assert_allclose(way(function, ZEROS), np.broadcast_to(expected, 2), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("way", SECOND)
@pytest.mark.parametrize("case", HESSIANS)
def test_hessian_at_zero(case, way):
    function, expected = HESSIANS[case]
    assert_allclose(way(function, ZEROS), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("width", [1e-10, 1e-3, 1e6])
def test_zero_has_no_scale(width):
    found = nnvm.hessian(lambda v: np.exp(-((norm(v) / width) ** 2)))(ZEROS)
    assert_allclose(found * width**2, -2 * IDENTITY, atol=1e-6)


def test_an_angle_whose_cosine_is_clipped_for_its_rounding():
    curvature = nnvm.hessian(lambda v, c: np.arccos(np.clip(v @ c / norm(v) / norm(c), -1, 1)) ** 2)
    for c in np.random.default_rng(0).normal(size=(20, 3)):
        across = np.eye(3) - np.outer(c, c) / (c @ c)
        assert_allclose(curvature(c, c) * (c @ c), 2 * across, atol=1e-6)


def test_angles_of_directions_with_themselves():
    def energy(p):
        u = p / norm(p, axis=1, keepdims=True)
        return np.sum(np.exp(-(np.arccos(np.clip(u @ u.T, -1, 1)) ** 2)))

    gradient = nnvm.grad(energy)
    for p, d in np.random.default_rng(0).normal(size=(30, 2, 8, 3)):
        expected = (energy(p + 1e-5 * d) - energy(p - 1e-5 * d)) / 2e-5
        assert_allclose(np.sum(gradient(p) * d), expected, atol=1e-6)


def test_a_distance_that_is_zero_but_for_rounding():
    def matern(x):
        return (1 + norm(x - 0.3)) * np.exp(-norm(x - 0.3))

    assert_allclose(nnvm.hessian(matern)(np.array([0.1 + 0.2, 0.7 - 0.4])), -IDENTITY, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (lambda p: exprel(p[0]) + np.floor(p[1]), [0, 1], [0.5, 0]),
        (lambda p: exprel(p[0]) + np.where(p[1] >= 1, 2 * p[1], 0), [0, 1], [0.5, 2]),
        (lambda p: exprel(p[0]) + p[1] ** 2.5 + (1 - p[2]) ** 2.5, [0, 0, 1], [0.5, 0, 0]),
        (lambda p: exprel(p[0]) * p[1] * 1e9, [0, 1e-9], [0.5, 1e9]),
    ],
)
def test_a_jump_a_bound_or_the_units_of_another_argument_hide_no_tie(function, point, expected):
    assert_allclose(nnvm.grad(function)(np.array(point, float)), expected, rtol=1e-6, atol=1e-9)


def test_a_cutoff_in_another_call_hides_no_tie():
    def loss(x):
        weight = np.exp(-(x[0] ** 2))
        return np.where(weight < 1e-12, 0, weight) + exprel(x[1])

    gradient, points = nnvm.grad(loss), np.array([[9.0, 1], [0, 0]])
    gradient(points[0])
    for found in (gradient(points[1]), nnvm.vmap(gradient)(points)[1]):
        assert_allclose(found, [0, 0.5], atol=1e-7)


@pytest.mark.parametrize("way", COMPILED_TWICE)
def test_a_true_kink_has_the_mean_of_its_sides(way):
    found = way(lambda x: np.sum(abs(x) + x * x + np.maximum(x, 0) ** 2), ZEROS)
    assert_allclose(found, 3 * IDENTITY, atol=1e-9)


def test_an_infinite_curvature_is_nan():
    assert np.isnan(nnvm.hessian(norm)(ZEROS)).all()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: np.where(x == 0, 0, 1 / x), [0, -1]),
        (lambda x: np.where(x == 0, 0, x * np.log(x)), [0, 1]),
        (lambda x: np.where(x > 0, x, 0), [0, 1]),
        (np.sign, [0, 0]),
    ],
)
def test_without_a_limit_it_is_that_of_the_branch_taken(function, expected):
    assert_array_equal(nnvm.grad(lambda x: np.sum(function(x)))(np.array([0.0, 1])), expected)


def test_equal_bounds_hold_a_value():
    assert_array_equal(nnvm.grad(lambda x, end: np.clip(x, end, end).sum())(ZEROS, ZEROS), ZEROS)


def test_single_precision_has_its_own_steps():
    assert_allclose(nnvm.grad(sigmoid)(ZEROS.astype(np.float32)), 0.25, rtol=1e-4)


def test_complex_arguments():
    product = nnvm.hvp(lambda z: np.sum(abs(z) ** 2))
    assert_allclose(product(np.zeros(1, complex), np.array([1 + 2j])), [2 + 4j], rtol=1e-7)


def test_a_saved_graph_keeps_watch():
    assert_allclose(by_graph(sigmoid, ZEROS), 0.25, rtol=1e-7)


def test_a_pickled_pull_back_keeps_watch():
    pull_back = pickle.loads(pickle.dumps(nnvm.vjp(sigmoid, ZEROS)[1]))
    assert_allclose(pull_back(2.0)[0], 0.5, rtol=1e-7)


@pytest.mark.parametrize("outer", [nnvm.grad, nnvm.jacobian])
def test_a_tie_in_the_data_of_an_inner_derivative(outer):
    def slopes(a):
        return nnvm.vmap(nnvm.grad(lambda x: np.sign(x) * np.log1p(abs(a * x))))(np.arange(2.0))

    assert_allclose(outer(lambda a: slopes(a).sum())(1.0), 1.25, rtol=1e-6)


def test_a_derivative_inside_a_loop():
    def descend(x):
        for _ in range(100):
            x = x - 0.01 * nnvm.grad(symlog)(x)
        return x

    def in_scan(x):
        return nnvm.scan(lambda x, _: (x - 0.01 * nnvm.grad(symlog)(x), None), x, length=100)[0]

    expected = ZEROS
    for _ in range(100):
        expected = expected - 0.01 / (1 + abs(expected))
    for function in (descend, in_scan):
        assert_allclose(nnvm.jit(function, strict=True)(ZEROS), expected, rtol=1e-7)


def test_one_more_plan_serves_ties_and_ordinary_points_on_any_thread():
    gradient = nnvm.grad(symlog)
    points = [np.array([n % 3 - 1.0, n % 2]) for n in range(24)]
    gradient(np.ones(2))
    assert_allclose(gradient(ZEROS), 1, rtol=1e-7)
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(gradient, points)), 1 / (1 + np.abs(points)), rtol=1e-7)
    assert gradient.plan_count == 2


def test_a_relu_network_at_zero_needs_no_second_plan():
    def loss(w, x):
        hidden = np.maximum(x @ w, 0)
        return np.sum(np.where(hidden @ w > 0, hidden @ w, 0.1 * (hidden @ w)))

    gradient = nnvm.grad(loss)
    gradient(IDENTITY, IDENTITY + 1)
    assert_array_equal(gradient(0 * IDENTITY, IDENTITY), 0 * IDENTITY)
    assert gradient.plan_count == 1


def test_effects_happen_once(capsys):
    class Model:
        calls = 0

        def loss(self, x):
            print("called")
            self.calls += 1
            return symlog(x)

    model = Model()
    gradient = nnvm.grad(model.loss)
    for x in (np.ones(2), ZEROS, ZEROS):
        assert_allclose(gradient(x), 1 / (1 + x), rtol=1e-7)
    assert (model.calls, capsys.readouterr().out) == (3, "called\n" * 3)


def test_ties_of_the_structure_do_not_hide_others():
    def loss(p):
        d = p[:, None] - p
        return np.sum(np.triu(np.where(d == 0, 1, np.expm1(d) / d), 0))

    gradient = nnvm.grad(loss)
    for _ in range(3):
        assert_allclose(gradient(np.array([1.0, 0])), [1, -1])
        assert_allclose(gradient(np.array([1.0, 1])), [0.5, -0.5], rtol=1e-7)
