"""What a differentiated loop may be given, may call, and may be called from."""

import pickle

import numpy as np
import pytest
from finite_differences import central_differences
from loop_derivatives import (
    ROUNDS,
    X,
    assert_close,
)
from numpy.testing import assert_allclose

import nnvm
from nnvm import autograd, ndarray


def power(a, count=ROUNDS):
    product = 1.0
    for _ in range(count):
        product *= a
    return product


@pytest.mark.parametrize("kind", [float, np.float64, np.float32, np.array])
def test_single_numbers(kind):
    gradient = nnvm.grad(power, strict=True)
    for a in (1.01, 0.99):
        assert_allclose(gradient(kind(a)), 70 * a**69, rtol=1e-4)
        assert gradient(kind(a)).dtype == np.asarray(kind(a)).dtype
    assert_allclose(nnvm.hessian(power, strict=True)(kind(1.01)), 70 * 69 * 1.01**68, rtol=1e-4)
    assert_allclose(nnvm.jvp(power, (kind(1.01),), (kind(2.0),))[1], 140 * 1.01**69, rtol=1e-4)


def cubes(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i] ** 3
    return total


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda: nnvm.grad(power)(1.01), 70 * 1.01**69),
        (lambda: nnvm.grad(nnvm.grad(power))(1.01), 70 * 69 * 1.01**68),
        (lambda: nnvm.jvp(power, (1.01,), (1.0,))[1], 70 * 1.01**69),
        (lambda: nnvm.grad(cubes)(np.full(70, 2.0)), np.full(70, 12)),
        (lambda: nnvm.grad(cubes)(np.arange(70.0)), 3 * np.arange(70) ** 2),
        (lambda: nnvm.grad(cubes)(X), 3 * X**2),
        (lambda: nnvm.vmap(cubes)(np.ones((2, 70))), [70, 70]),
    ],
)
def test_constants_inside_jit(function, expected):
    assert_allclose(nnvm.jit(lambda y: y * function(), strict=True)(2.0), np.multiply(2, expected))


def test_number_that_decides_the_rounds():
    def halve(a):
        while a > 1:
            a = a / 2
        return a * a

    gradient = nnvm.grad(halve, strict=True)
    assert [gradient(a) for a in (0.5, 3.0, 48.0)] == [1, 6 / 16, 96 / 4096]
    assert gradient.plan_count == 1


def test_new_counts_need_no_new_plan():
    gradient = nnvm.grad(power, strict=True)
    for count in (100, 0, 1, 5000, 70):
        assert_allclose(gradient(1.001, count), count * 1.001 ** (count - 1))
    assert gradient.plan_count <= 2


def mixed(x, y):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * x[i] * y[i]
    return total


def test_one_array_given_twice():
    assert_allclose(nnvm.grad(mixed, (0, 1), strict=True)(X, X), [2 * X * X, X * X])
    assert_allclose(nnvm.grad(lambda x: mixed(x, x), strict=True)(X), 3 * X * X)


def test_each_gradient_has_the_dtype_of_its_argument():
    narrow = X.astype(np.float32)
    first, second = nnvm.grad(mixed, (0, 1), strict=True)(narrow, X)
    assert (first.dtype, second.dtype) == (np.float32, np.float64)
    assert_allclose([first, second], [2 * X * X, X * X], rtol=1e-6)


@pytest.mark.parametrize("x", [X[::-1], np.repeat(X, 2)[::2], np.broadcast_to(0.5, 70), X[:0]])
def test_any_strides(x):
    assert_allclose(nnvm.grad(cubes, strict=True)(x), 3 * x**2)


def test_list_of_numbers():
    assert_allclose(nnvm.grad(cubes)(X.tolist()), 3 * X**2)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_argument(dtype):
    def energy(z):
        total = 0.0
        for item in z:
            total += (item * item).real + abs(item) ** 2
        return total

    z = (X + 1j * X[::-1]).astype(dtype)
    assert_allclose(nnvm.grad(energy, strict=True)(z), 4 * z.real, rtol=1e-5)


def test_writes_reach_the_arguments_once():
    def loss(x, visits):
        for i in range(len(x)):
            x[i] = x[i] ** 2
            visits[i] += x[i]
        return visits.sum()

    gradient = nnvm.grad(loss, strict=True)
    for _ in range(2):
        x, visits = X.copy(), np.ones(70)
        assert_allclose(gradient(x, visits), 2 * X)
        assert_allclose([x, visits], [X**2, 1 + X**2])


def test_pull_back_is_not_changed_by_later_writes_to_the_argument():
    x = X.copy()
    pull_back = nnvm.vjp(cubes, x)[1]
    x[:] = 0
    assert_allclose(pull_back(1.0)[0], 3 * X**2)


def test_pull_back_of_a_loop_says_that_it_cannot_be_pickled():
    with pytest.raises(TypeError, match="compiled Python loop"):
        pickle.dumps(nnvm.vjp(cubes, X)[1])


def test_stop_gradient_in_a_loop():
    def loss(x):
        total = 0.0
        for i in range(len(x)):
            total += nnvm.stop_gradient(x[i]) * x[i] + nnvm.stop_gradient(x * total)[i] * 0.01
        return total

    assert_allclose(nnvm.grad(loss, strict=True)(X), X)


def straight_round():
    return nnvm.register_op(
        "rounding", lambda x: np.rint(x), inline=True, derivative=lambda g, x, y: g
    )


def opaque_cube():
    def cube(x):
        return np.asarray(x) ** 3

    return nnvm.register_op(
        "cube", cube, shape_rule="elementwise", derivative=lambda g, x, y: 3 * g * x * x
    )


@pytest.mark.parametrize(
    ("register", "expected"),
    [(straight_round, np.rint(X) + X), (opaque_cube, 4 * X**3)],
)
@pytest.mark.parametrize("width", [None, 2])
def test_custom_operator_keeps_its_rule(own_operators, register, expected, width):
    operator = register()

    def loss(x):
        total = 0.0
        for item in x if width is None else x.reshape(-1, 1) * np.ones(width):
            total += np.mean(operator(item) * item)
        return total

    assert_allclose(nnvm.grad(loss, strict=True)(X), expected)


def test_eager_autograd_through_a_compiled_loop():
    fast, x = nnvm.jit(cubes, strict=True), ndarray.array(X)
    x.attach_grad()
    for _ in range(2):
        with autograd.record():
            y = fast(x * 2) * 3
        y.backward()
        assert_allclose(x.grad.asnumpy(), 72 * X**2)
    with autograd.record():
        y = fast(x)
    (slope,) = autograd.grad(y, x, create_graph=True)
    slope.backward()
    assert_allclose(x.grad.asnumpy(), 6 * X)


def test_inner_derivative_does_not_take_the_outer_variable_for_its_own():
    def outer(a):
        return a * nnvm.grad(lambda b: power(a * b))(a)

    assert_allclose(nnvm.grad(outer, strict=True)(1.001), 70 * 140 * 1.001**139)


def test_derivative_through_a_loop_of_gradient_steps():
    def trained(rate):
        x = X * 1
        for _ in range(ROUNDS):
            x = x - rate * nnvm.grad(cubes)(x)
        return x.sum()

    def by_hand(rate):
        x = X
        for _ in range(ROUNDS):
            x = x - rate * 3 * x**2
        return x.sum()

    assert_allclose(nnvm.jit(trained)(0.01), by_hand(0.01))
    assert_close(nnvm.grad(trained)(0.01), central_differences(by_hand, np.array(0.01)))


def test_transforms_nest_in_any_order():
    def strictly(function):
        return nnvm.jit(function, strict=True)

    grid = np.linspace(0.99, 1.01, 6).reshape(2, 3)
    third = 70 * 69 * 68 * grid**67
    grad, vmap, jacobian = nnvm.grad, nnvm.vmap, nnvm.jacobian
    assert_allclose(strictly(vmap(vmap(grad(grad(grad(power))))))(grid), third)
    assert_allclose(strictly(vmap(vmap(jacobian(grad(jacobian(power))))))(grid), third)
    summed = grad(lambda rows: vmap(vmap(nnvm.hessian(power)))(rows).sum())
    assert_allclose(strictly(summed)(grid), third)
    found = strictly(vmap(jacobian(vmap(grad(power)))))(grid)
    assert_allclose(found, [np.diag(70 * 69 * row**68) for row in grid])


def test_members_of_a_batch_take_their_own_counts():
    counts = np.array([0, 3, 200])
    found = nnvm.vmap(nnvm.grad(power), in_axes=(None, 0), strict=True)(1.01, counts)
    assert_allclose(found, counts * 1.01 ** (counts - 1))
    assert nnvm.vmap(nnvm.grad(power), strict=True)(np.ones(0)).shape == (0,)


def test_python_loop_around_and_inside_explicit_ones():
    def loss(x):
        total = 0.0
        for item in x:
            grown = nnvm.while_loop(
                lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] * c[1]), (0, item)
            )
            total += grown[1] + nnvm.scan(lambda c, _: (power(c, 2), None), item, length=1)[0]
        return total

    assert_allclose(nnvm.grad(loss)(X), 4 * X**3 + 2 * X)
