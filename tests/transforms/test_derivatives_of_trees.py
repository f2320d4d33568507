"""Forward mode, Jacobians, Hessians and batches: over trees, nested, and pickled."""

import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.optimize import rosen, rosen_der, rosen_hess, rosen_hess_prod

import nnvm
from nnvm.errors import ArgumentError, GradientError, ShapeError, TraceError

X = np.array([1.0, -2.0, 3.0])
V = np.array([0.5, 0.25, -1.0])


@dataclasses.dataclass(frozen=True)
class Line:
    slope: np.ndarray
    offset: float
    label: str = "line"


def evaluate(line, data):
    return {"y": line.slope * data["x"] + line.offset, "norm": (np.sum(line.slope**2),)}


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_jvp_over_trees():
    value, tangent = nnvm.jvp(evaluate, (Line(X, 2.0), {"x": V}), (Line(V, 1.0), {"x": X}))
    assert_equal(value, evaluate(Line(X, 2.0), {"x": V}))
    assert_equal(tangent, {"y": V * V + X * X + 1, "norm": (2 * X @ V,)})


def test_vjp_over_trees_keeps_the_point_that_it_was_given():
    slope = X.copy()
    _, pull_back = nnvm.vjp(evaluate, Line(slope, 2.0), {"x": V})
    slope[:] = 0
    line, data = pull_back({"norm": (1.0,), "y": V})
    assert_equal((line.slope, line.offset, line.label), (V * V + 2 * X, V.sum(), "line"))
    assert_equal(data, {"x": X * V})


def test_vjp_belongs_to_the_captured_state_of_its_call():
    weights = X.copy()
    _, pull_back = nnvm.vjp(lambda x: weights * x, V)
    weights[:] = 0
    assert_array_equal(pull_back(np.ones(3))[0], X)


def test_jacobian_has_the_result_outside_and_the_argument_inside():
    found = nnvm.jacobian(evaluate)(Line(X, 2.0), {"x": V})
    assert_equal((found["y"].slope, found["y"].offset), (np.diag(V), np.ones(3)))
    assert_equal((found["norm"][0].slope, found["norm"][0].offset), (2 * X, 0))


@pytest.mark.parametrize("size", [2, 5, 40])
def test_second_derivatives_match_scipy(size):
    x, v = np.random.default_rng(size).normal(size=(2, size))
    assert_allclose(nnvm.jacobian(rosenbrock)(x), rosen_der(x))
    assert_allclose(nnvm.hessian(rosenbrock)(x), rosen_hess(x))
    assert_allclose(nnvm.jacobian(nnvm.jacobian(rosenbrock))(x), rosen_hess(x))
    assert_allclose(nnvm.hvp(rosenbrock)(x, v), rosen_hess_prod(x, v))


def test_hessian_by_several_arguments():
    blocks = nnvm.hessian(lambda a, b: np.sum(a**2) * b["k"], (0, 1))(X, {"k": 3.0})
    assert_equal(blocks, ((6 * np.eye(3), {"k": 2 * X}), {"k": (2 * X, {"k": 0})}))


def test_result_that_does_not_vary_has_zero_derivatives():
    def f(x):
        return nnvm.stop_gradient(x), np.ones(2), (x > 0).sum()

    for block, shape in zip(nnvm.jacobian(f)(X), [(3, 3), (2, 3), (3,)], strict=True):
        assert_array_equal(block, np.zeros(shape), strict=True)
    assert_equal(nnvm.jvp(f, (X,), (V,))[1], (np.zeros(3), np.zeros(2), 0))


def test_masks_and_branches_under_every_derivative():
    def f(x):
        positive = x[x > 0]
        return np.sum(positive**3) if len(positive) > 1 else np.sum(x**2)

    hessian = nnvm.hessian(f)
    assert_array_equal(hessian(X), np.diag([6.0, 0, 18]))
    assert_array_equal(hessian(-X), 2 * np.eye(3))
    assert_array_equal(nnvm.hvp(f)(X, V), [3, 0, -18])


def test_vmap_follows_the_axes_of_a_tree():
    rows = np.arange(6.0).reshape(3, 2)
    mapped = nnvm.vmap(evaluate, (Line(1, None, None), {"x": None}), {"y": 1, "norm": 0})
    expected = {"y": rows * V[:, None] + 2, "norm": ((rows**2).sum(0),)}
    assert_equal(mapped(Line(rows, 2.0), {"x": V}), expected)


def test_vmap_nests_with_itself_and_with_derivatives():
    points = np.random.default_rng(0).normal(size=(2, 4, 3))
    hessians = nnvm.vmap(nnvm.vmap(nnvm.hessian(rosenbrock)))(points)
    assert_allclose(hessians, [[rosen_hess(x) for x in row] for row in points])
    total = nnvm.grad(lambda xs: nnvm.vmap(rosenbrock, 1)(xs).sum())
    assert_allclose(total(points[0].T), rosen_der(points[0].T))
    table = nnvm.vmap(nnvm.vmap(lambda a, b: a - b, (None, 0)), (0, None))
    assert_array_equal(table(X, V), X[:, None] - V)
    assert nnvm.vmap(rosenbrock)(np.empty((0, 3))).shape == (0,)


def test_vmap_of_a_function_that_fills_an_array():
    def rotation(angle):
        matrix = np.zeros((2, 2))
        matrix[0] = np.cos(angle), -np.sin(angle)
        matrix[1, 1] = 1
        return matrix, 2.0, angle > 0

    expected = [np.array(each) for each in zip(*map(rotation, X), strict=True)]
    for found, wanted in zip(nnvm.vmap(rotation)(X), expected, strict=True):
        assert_allclose(found, wanted)


def test_out_axis_none_gives_a_shared_result_once():
    assert_equal(nnvm.vmap(lambda a, b: (a + b, 2 * b), (0, None), (0, None))(X, 1.0), (X + 1, 2))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: nnvm.vmap(np.add)(X, X[1:]), ShapeError, "one size"),
        (lambda: nnvm.vmap(np.add)(X, 2.0), ShapeError, "None"),
        (lambda: nnvm.vmap(np.add, (0,))(X, X), ArgumentError, "in_axes"),
        (lambda: nnvm.vmap(np.sin, 0, None)(X), ArgumentError, "out_axes"),
        (lambda: nnvm.vmap(lambda x: x if x > 0 else X)(X), TraceError, "nnvm.cond"),
        (lambda: nnvm.vmap(lambda x: x.fill(0))(np.eye(2)), TraceError, "copy"),
        (lambda: nnvm.jvp(np.sin, X, V), ArgumentError, "tuples"),
        (lambda: nnvm.jvp(np.sin, (X,), (V[1:],)), ShapeError, "direction"),
        (lambda: nnvm.vjp(np.sin, X)[1]((V, V)), ArgumentError, "match"),
        (lambda: nnvm.jacobian(np.sin)(X + 1j), GradientError, "real"),
        (lambda: nnvm.hessian(np.sin)(X), GradientError, "one real number"),
    ],
)
def test_misuse_is_refused(call, error, text):
    with pytest.raises(error, match=text):
        call()


@pytest.mark.parametrize(
    ("transformed", "args", "expected"),
    [
        (nnvm.jit(rosenbrock), (X,), rosen(X)),
        (nnvm.grad(rosenbrock), (X,), rosen_der(X)),
        (nnvm.jacobian(nnvm.grad(rosenbrock)), (X,), rosen_hess(X)),
        (nnvm.hessian(rosenbrock), (X,), rosen_hess(X)),
        (nnvm.hvp(rosenbrock), (X, V), rosen_hess_prod(X, V)),
        (nnvm.vmap(rosenbrock, 1), (np.stack([X, V], 1),), [rosen(X), rosen(V)]),
        (nnvm.vjp(rosenbrock, X)[1], (2.0,), [2 * rosen_der(X)]),
    ],
)
def test_transforms_pickle_after_use(transformed, args, expected):
    assert_allclose(transformed(*args), expected)
    assert_allclose(pickle.loads(pickle.dumps(transformed))(*args), expected)


def test_both_modes_go_through_while_loop():
    def root(a):
        return nnvm.while_loop(lambda x: abs(x * x - a) > 1e-14, lambda x: (x + a / x) / 2, a)

    assert_allclose(nnvm.grad(root)(4.0), 1 / 4)
    assert_allclose(nnvm.jacobian(root)(4.0), 1 / 4)
    assert_allclose(nnvm.hessian(root)(4.0), -1 / 32)


def test_branch_not_taken_adds_nothing_to_a_gradient():
    def inside(x):
        return nnvm.scan(lambda c, r: (c + np.where(r > 0, np.sqrt(r), r), None), 0.0, x)[0]

    def by_cond(x):
        return nnvm.cond(x > 0, lambda root: root, lambda root: x, np.sqrt(x))

    for gradient in (nnvm.grad(inside), nnvm.vmap(nnvm.grad(by_cond))):
        assert_array_equal(gradient(np.array([-1.0, 4.0])), [1, 0.25])


def test_gradient_through_a_million_steps_keeps_few_of_them():
    steps, rates = 1_000_000, np.linspace(0.5, 1.5, 100)

    def final(rates):
        return nnvm.scan(lambda y, _: (y - rates * y / steps, None), np.ones(100), length=steps)[0]

    tracemalloc.start()
    gradient = nnvm.grad(lambda rates: final(rates).sum())(rates)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(gradient, -((1 - rates / steps) ** (steps - 1)))
    assert 100 * 8 * 1000 < peak < 20e6  # all the steps would take 800 MB
