"""Branches that hold only at the point itself, or within a tolerance of it."""

import numpy as np
import pytest
from derivative_ways import COMPILED, COMPILED_TWICE, by_eager
from numpy.testing import assert_allclose
from scipy import stats

import nnvm
from nnvm.errors import GradientError

ONE = np.ones(1)


def newton(a):
    x = a[0]
    while abs(x * x - a[0]) > 1e-12:
        x = (x + a[0] / x) / 2
    return x


def newton_with_break(a, tolerance=1e-12):
    x = a[0]
    for _ in range(100):
        residual = x * x - a[0]
        if abs(residual) < tolerance:
            break
        x -= residual / (2 * x)
    return x


def newton_in_while_loop(a):
    return nnvm.while_loop(lambda x: abs(x * x - a[0]) > 1e-12, lambda x: (x + a[0] / x) / 2, a[0])


def fixed_point(a, tolerance=1e-12):
    x, error = 1.0, np.inf
    while error > tolerance:
        x, error = (x + np.sqrt(a[0])) / 2, abs(np.sqrt(a[0]) - x) / 2
    return x


def fixed_point_in_while_loop(a):
    def step(state):
        return (state[0] + np.sqrt(a[0])) / 2, abs(np.sqrt(a[0]) - state[0]) / 2

    return nnvm.while_loop(lambda state: state[1] > 1e-12, step, (1.0, np.inf))[0]


def shortcut(a):
    return 1.0 if a[0] == 1 else np.sqrt(a[0])


def three_ways(a):
    if a[0] > 1:
        return np.sqrt(a[0])
    if a[0] < 1:
        return 1 / np.sqrt(1 / a[0])
    return 1.0


def shortcut_in_cond(a):
    return nnvm.cond(a[0] == 1, lambda a: 0 * a[0] + 1, lambda a: np.sqrt(a[0]), a)


def shortcut_in_scan(a):
    return nnvm.scan(lambda c, x: (c + np.where(x == 1, 1, np.sqrt(x)), None), 0.0, a)[0]


ROOTS = [
    newton,
    newton_with_break,
    newton_in_while_loop,
    fixed_point,
    fixed_point_in_while_loop,
    shortcut,
    three_ways,
    shortcut_in_cond,
    shortcut_in_scan,
]


@pytest.mark.parametrize("way", COMPILED)
@pytest.mark.parametrize("root", ROOTS)
def test_a_root_that_starts_at_its_answer(root, way):
    assert_allclose(way(root, ONE), [0.5], rtol=1e-6)


@pytest.mark.parametrize("way", COMPILED_TWICE)
@pytest.mark.parametrize("root", [newton, shortcut, three_ways])
def test_its_second_derivative(root, way):
    assert_allclose(way(root, ONE), [[-0.25]], rtol=1e-6)


@pytest.mark.parametrize("root", ROOTS)
def test_an_iteration_that_only_ends_converged_is_no_tie(root):
    slope = nnvm.grad(root)
    for a in (4.0, 9.0):
        assert_allclose(slope(a * ONE), 0.5 / np.sqrt(a), rtol=1e-9)
    assert slope.plan_count == 1


def test_a_loose_tolerance_is_an_error_that_names_the_line():
    with pytest.raises(GradientError, match=r"(?s)do not settle.*while error > tolerance"):
        nnvm.grad(fixed_point)(ONE, 1e-5)


@pytest.mark.parametrize("offset", [1e-11, 1e-9])
@pytest.mark.parametrize("root", [fixed_point, fixed_point_in_while_loop])
def test_an_iteration_that_starts_a_few_rounds_from_its_answer(root, offset):
    assert_allclose(nnvm.grad(root)(ONE + offset), [0.5], rtol=1e-6)


def exponential_series(x):
    term, total, count = 1.0, 1.0, 0
    while abs(term) > 1e-16:
        count += 1
        term = term * x[0] / count
        total = total + term
    return total


@pytest.mark.parametrize("way", COMPILED_TWICE)
def test_a_series_that_ends_at_its_first_term(way):
    assert_allclose(way(exponential_series, 0 * ONE), [[1]], rtol=1e-6)


def test_a_series_of_powers_that_ends_at_zero():
    def logarithm_over_x(x):
        total, power = 0.0, 0
        while True:
            term = x**power / (power + 1)
            total, power = total + term, power + 1
            if abs(term) < 1e-16:
                return total

    assert_allclose(nnvm.hessian(logarithm_over_x)(0.0), 2 / 3, rtol=1e-6)


def test_a_binomial_series_that_ends_for_a_whole_exponent():
    def binomial(exponent):
        term, total, count = 1.0, 1.0, 0
        while abs(term) > 1e-16:
            term *= (exponent - count) * 0.5 / (count + 1)
            total, count = total + term, count + 1
        return total

    assert_allclose(nnvm.grad(binomial)(2.0), 1.5**2 * np.log(1.5), rtol=1e-6)


def laplacian(size):
    return 2 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)


def conjugate_gradients(b, x):
    matrix = laplacian(len(b))
    r = p = b - matrix @ x
    while r @ r > 1e-22:
        step = (r @ r) / (p @ matrix @ p)
        x, earlier, r = x + step * p, r @ r, r - step * (matrix @ p)
        p = r + (r @ r) / earlier * p
    return x[0]


@pytest.mark.parametrize("way", COMPILED)
@pytest.mark.parametrize("size", [2, 9])
def test_a_solver_that_ends_early_for_a_symmetric_problem(size, way):
    found = way(lambda b: conjugate_gradients(b, np.zeros(size)), np.ones(size))
    assert_allclose(found, np.linalg.inv(laplacian(size))[0], rtol=1e-6)


def test_a_solver_that_starts_at_its_solution():
    b, inverse = np.array([1.0, -2, 0.5]), np.linalg.inv(laplacian(3))
    assert_allclose(nnvm.grad(conjugate_gradients)(b, inverse @ b), inverse[0], rtol=1e-6)


def test_a_solver_that_takes_all_its_rounds_is_no_tie():
    gradient = nnvm.grad(conjugate_gradients)
    found = gradient(np.array([1.0, -2, 0.5]), np.zeros(3))
    assert_allclose(found, np.linalg.inv(laplacian(3))[0], rtol=1e-9)
    assert gradient.plan_count == 1


def rotated(w):
    point, angle = np.array([1.0, 0, 0]), np.linalg.norm(w)
    if angle < 1e-8:
        return point
    axis = w / angle
    along = axis * (axis @ point) * (1 - np.cos(angle))
    return point * np.cos(angle) + np.cross(axis, point) * np.sin(angle) + along


@pytest.mark.parametrize("start", [0.0, 1e-12])
def test_a_rotation_by_nothing(start):
    expected = [[0, 0, 0], [0, 0, 1], [0, -1, 0]]
    assert_allclose(nnvm.jacobian(rotated)(np.full(3, start)), expected, atol=1e-7)


class Cached:
    def __init__(self, tolerance):
        self.z, self.w, self.tolerance = np.zeros(2), np.zeros(2), tolerance

    def __call__(self, z):
        if not np.allclose(z, self.z, self.tolerance):
            self.z, self.w = z.copy(), np.sin(z)
        return self.w.sum()


@pytest.mark.parametrize("tolerance", [1e-5, 1e-3])
@pytest.mark.parametrize("offset", [0, 1e-9])
def test_a_cache_hit(offset, tolerance):
    cached, z = Cached(tolerance), np.array([1.0, 2])
    cached(z)
    assert_allclose(nnvm.grad(cached)(z + offset), np.cos(z), rtol=1e-6)


def described(a):
    kind = "unit" if a[0] == 1 else None
    return 1.0 + 0 * a[0] if kind else np.sqrt(a[0])


@pytest.mark.parametrize("way", [COMPILED[0], by_eager])
def test_a_branch_that_python_took_is_an_error_that_names_the_line(way):
    assert_allclose(way(described, 4 * ONE), [0.25])
    with pytest.raises(GradientError, match=r'(?s)left to Python.*kind = "unit"'):
        way(described, ONE)


def test_equal_whole_parts_that_python_took_are_an_error():
    def interpolated(x):
        low, high = int(np.floor(x)), int(np.ceil(x))
        return [0.0, 3.0][low] + (x - low) * ([0.0, 3.0][high] - [0.0, 3.0][low])

    with pytest.raises(GradientError, match="ceil"):
        nnvm.grad(interpolated)(1.0)


@pytest.mark.parametrize("x", [1.0, np.ones(2)])
def test_a_special_shape_of_a_distribution_is_an_error(x):
    with pytest.raises(GradientError, match="genpareto"):
        nnvm.grad(lambda shape: np.sum(stats.genpareto.logpdf(x, shape)))(0.0)


def test_a_cache_hit_on_eager_arrays_is_an_error():
    def loss(z):
        return z.sum() + (0.0 if np.allclose(z, 1) else np.log(z).sum())

    with pytest.raises(GradientError, match="allclose"):
        by_eager(loss, ONE)


def test_an_eager_iteration_that_ends_converged_is_no_tie():
    assert_allclose(by_eager(newton, 4 * ONE), [0.25])


def entropy(p):
    assert abs(p.sum() - 1) < 1e-9
    if not np.allclose(p, p[::-1]):
        raise ValueError("it is not symmetric")
    return -np.sum(p * np.log(p))


@pytest.mark.parametrize("way", [COMPILED[0], by_eager])
def test_a_check_of_the_arguments_is_no_branch(way):
    assert_allclose(way(entropy, np.full(2, 0.5)), np.log(2) - 1)


@pytest.mark.parametrize("way", [COMPILED[0], by_eager])
def test_nor_is_a_check_on_the_line_of_its_error(way):
    def purity(p):
        if abs(p.sum() - 1) > 1e-9: raise ValueError("it is not normalised")  # noqa: E701 # fmt: skip
        return p @ p

    assert_allclose(way(purity, np.array([0.3, 0.7])), [0.6, 1.4])


def test_a_comparison_of_a_held_value_takes_the_branch_as_it_is():
    assert nnvm.grad(lambda a: 1.0 if nnvm.stop_gradient(a) == 1 else a)(1.0) == 0
