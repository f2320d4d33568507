"""The rules of a registered operator follow the state that they read."""

import itertools
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nnvm
from nnvm import autograd
from nnvm import ndarray as nd
from nnvm import symbol as sym
from nnvm.errors import GradientError

pytestmark = pytest.mark.usefixtures("own_operators")

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture
def state():
    return types.SimpleNamespace(matrix=np.arange(9.0).reshape(3, 3), gain=1.0)


def in_place(state):
    state.matrix *= 2


def rebound(state):
    state.matrix = state.matrix.T + 1


def number(state):
    state.gain += 1


@pytest.fixture(params=["opaque", "inline", "inline with derivative", "nested"])
def product(request, state):
    def forward(x):
        return state.gain * (state.matrix @ x)

    def derivative(g, x, y):
        return state.gain * (state.matrix.T @ g)

    if request.param == "opaque":
        return nnvm.register_op("product", forward, shape_rule=lambda x: x, derivative=derivative)
    if request.param == "inline":
        return nnvm.register_op("product", forward, inline=True)
    if request.param == "nested":
        inner = nnvm.register_op("inner", forward, inline=True, derivative=derivative)
        return nnvm.register_op("product", lambda x: inner(x), inline=True, derivative=derivative)
    return nnvm.register_op("product", forward, inline=True, derivative=derivative)


def by_reverse_mode(product):
    return nnvm.value_and_grad(lambda x: product(x).sum())


def by_forward_mode(product):
    def total(x):
        return product(x).sum()

    return lambda x: (nnvm.jit(total)(x), [nnvm.jvp(total, (x,), (e,))[1] for e in np.eye(3)])


def through_a_loop(product):
    return nnvm.value_and_grad(
        lambda x: nnvm.scan(lambda c, _: (product(c), None), x, length=1)[0].sum()
    )


def after_a_branch(product):
    return nnvm.value_and_grad(lambda x: product(x).sum() if product(x)[0] > 0 else 0 * x[0])


def in_a_python_loop(product):
    def total(x):
        found = 0.0
        for _ in range(80):
            found += product(x).sum() / 80
        return found

    def by_tangents(x):
        return nnvm.jit(total)(x), [nnvm.jvp(total, (x,), (e,))[1] for e in np.eye(3)]

    return by_tangents


def through_a_while_loop(product):
    def body(carry):
        return carry[0] + 1, product(carry[1])

    return nnvm.value_and_grad(lambda x: nnvm.while_loop(lambda c: c[0] < 1, body, (0, x))[1].sum())


def on_symbols(product):
    x = sym.Variable("x", (3,), float)
    total = product(x).sum()
    model = nnvm.compile(sym.Group([total, sym.gradients(total, x)]))
    return lambda x: model(x=x)


def by_recording(product):
    def run(values):
        x = nd.array(values)
        x.attach_grad()
        with autograd.record():
            total = product(x).sum()
        total.backward()
        return total.item(), x.grad

    return run


WAYS = [by_reverse_mode, by_forward_mode, through_a_loop, after_a_branch, on_symbols, by_recording]
WAYS += [in_a_python_loop, through_a_while_loop]


@pytest.mark.parametrize("way", WAYS)
def test_a_change_gives_the_new_value_and_the_new_gradient(state, product, way):
    run = way(product)
    for change in (id, in_place, rebound, number, id):
        change(state)
        value, gradient = run(X)
        assert_allclose(value, state.gain * np.sum(state.matrix @ X))
        assert_allclose(gradient, state.gain * state.matrix.sum(0))


def test_state_that_stays_needs_one_plan(product):
    fast = by_reverse_mode(product)
    fast(X), fast(2 * X)
    assert fast.plan_count == 1


@pytest.mark.parametrize("constant", [X.tolist, lambda: np.arange(1.0, 4)])
def test_a_call_on_constants_is_not_frozen(state, product, constant):
    fast = nnvm.jit(lambda x: x + product(constant()))
    for change in (id, in_place, number):
        change(state)
        assert_allclose(fast(X), X + state.gain * state.matrix @ X)


def test_a_function_that_draws_is_called_each_time():
    generator = np.random.default_rng(0)
    noise = nnvm.register_op("noise", lambda x: x + generator.random(), shape_rule="elementwise")
    fast = nnvm.jit(
        lambda x: nnvm.scan(lambda c, _: (c, noise(x) - noise(x) + noise(0.0)), x, X)[1]
    )
    assert len({*fast(np.zeros(())), *fast(np.zeros(()))}) == 6


@pytest.mark.parametrize("way", [by_reverse_mode, by_recording])
def test_a_derivative_never_reads_what_an_earlier_call_has_left(way):
    left, drift = {}, itertools.chain([0] * 4, itertools.count(1))

    def square(x):
        left["x"] = x + next(drift)
        return x * x

    def derivative(g, x, y):
        return 2 * g * left["x"]

    op = nnvm.register_op("stashing", square, shape_rule="elementwise", derivative=derivative)
    run = way(op)
    square(X)
    assert_allclose(run(X)[1], 2 * X)
    assert_allclose(run(X + 1)[1], 2 * (X + 1))  # The second try finds what the first has left.
    with pytest.raises(GradientError, match="an input or an output"):
        run(X + 2)


def test_a_change_before_the_backward_pass_is_refused(state):
    scale = nnvm.register_op(
        "scale",
        lambda x: x * state.gain,
        shape_rule="elementwise",
        derivative=lambda g, x, y: g * state.gain,
    )
    x = nd.array(X)
    x.attach_grad()
    with autograd.record():
        y = scale(x)
    y.backward(retain_graph=True)
    number(state)
    with pytest.raises(GradientError, match="has changed"):
        y.backward()
