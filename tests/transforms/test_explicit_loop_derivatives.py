"""Reverse mode through `while_loop`, `scan` and `cond`, against differences of Python's loops."""

import pickle
import time

import numpy as np
import pytest
from finite_differences import central_differences, slope_along
from log_budgets import log_budget
from numpy.testing import assert_allclose

import nnvm
from nnvm.errors import IndexingError, NNVMError


class Plain:
    @staticmethod
    def while_loop(test, body, carry):
        while test(carry):
            carry = body(carry)
        return carry

    @staticmethod
    def scan(function, carry, xs=None, length=None, reverse=False):
        rows = []
        for x in ([None] * length if xs is None else xs)[:: -1 if reverse else 1]:
            carry, y = function(carry, x)
            rows.append(np.copy(y))
        return carry, np.array(rows[:: -1 if reverse else 1])

    @staticmethod
    def cond(flag, if_true, if_false, *operands):
        return (if_true if flag else if_false)(*map(np.copy, operands))


def decay(on, x):
    return on.while_loop(lambda c: np.sum(c * c) > 0.1, lambda c: np.sin(c) * x[0], x).sum()


def swapping(on, x):
    def body(carry):
        n, a, b, total = carry
        return n + 1, b, np.cos(a) * x + b / 2, total + a @ b

    _, a, _, total = on.while_loop(lambda c: c[0] < 7, body, (0, x, x * x, 0.0))
    return total + a[1]


def no_steps(on, x):
    return np.sum(on.while_loop(lambda c: c[0] > 9, lambda c: c / x, x * x) ** 2)


def while_in_while(on, x):
    def body(c):
        return c[0] + 1, c[1] + decay(on, np.cos(c[1]) * x) * x

    return on.while_loop(lambda c: c[0] < 3, body, (0, x))[1].sum()


def while_in_scan(on, x):
    last, rows = on.scan(lambda c, r: (c + decay(on, x * r), c * r), x[0], x)
    return last + rows.sum()


def while_in_cond(on, x):
    return on.cond(x[0] > 0, lambda y: decay(on, y), lambda y: y.sum(), x)


def scan_and_cond_in_while(on, x):
    def body(c):
        last, rows = on.scan(lambda s, r: (np.sin(s + r), s * r), c[1], c[2], reverse=True)
        return c[0] + 1, last, on.cond(c[0] % 2 == 0, lambda r: r + x, np.cos, rows)

    _, last, rows = on.while_loop(lambda c: c[0] < 5, body, (0, x[1], x))
    return last * rows.sum()


def complex_carry(on, x):
    start = (0, x[0] + 1j * x[1], x * (1 + 1j))
    _, z, w = on.while_loop(
        lambda c: c[0] < 4, lambda c: (c[0] + 1, c[1] ** 2, c[2] * c[1] + x), start
    )
    return abs(z) + np.sum(w.real * w.imag)


def gradient_in_while(on, x):
    def slope(y):
        def halved(a):
            return on.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] * a), (0, a))[1]

        return 4 * y**3 if on is Plain else nnvm.grad(halved)(y)

    return on.while_loop(
        lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] - slope(c[1]) / 9), (0, x[0])
    )[1]


X = np.array([0.7, 0.5, 0.9])
LOOPS = [
    decay, swapping, no_steps, while_in_while, while_in_scan, while_in_cond,
    scan_and_cond_in_while, complex_carry, gradient_in_while,
]  # fmt: skip


@pytest.mark.parametrize("function", LOOPS)
def test_gradient_through_while_loop(function):
    expected = central_differences(lambda x: function(Plain, x), X)
    assert_allclose(nnvm.grad(lambda x: function(nnvm, x))(X), expected, rtol=1e-6)


@pytest.mark.parametrize("function", [decay, swapping, while_in_scan])
def test_transforms_nest_around_while_loop(function):
    def f(x):
        return function(nnvm, x)

    gradient, rows = nnvm.grad(f), np.array([X, X / 2])
    second = central_differences(gradient, X)
    assert_allclose(nnvm.hessian(f)(X), second, rtol=1e-5, atol=1e-7)
    assert_allclose(nnvm.hvp(f)(X, X), second @ X, rtol=1e-5)
    assert_allclose(nnvm.grad(lambda x: gradient(x)[1])(X), second[1], rtol=1e-5, atol=1e-7)
    each = [central_differences(lambda x: function(Plain, x), row) for row in rows]
    assert_allclose(nnvm.vmap(gradient)(rows), each, rtol=1e-6)
    assert_allclose(nnvm.grad(lambda xs: nnvm.vmap(f)(xs).sum())(rows), each, rtol=1e-6)
    assert_allclose(nnvm.vjp(f, X)[1](2.0)[0], 2 * each[0], rtol=1e-6)


@pytest.mark.parametrize("name", ["gradient.nnvm", "gradient.onnx"])
def test_gradient_of_while_loop_runs_as_a_graph_but_is_not_saved(name, tmp_path):
    if name.endswith("onnx"):
        pytest.importorskip("onnx")
    model = nnvm.compile(nnvm.grad(lambda x: decay(nnvm, x)).graph(X))
    assert_allclose(model(x=X), central_differences(lambda x: decay(Plain, x), X), rtol=1e-6)
    with pytest.raises(NNVMError, match=r"compiled loop|region.*no translation"):
        model.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_gradient_of_a_symbol_goes_through_while_loop():
    graph = nnvm.jit(lambda x: decay(nnvm, x)).graph(X)
    y, x = (nnvm.symbol.Group.of(entries) for entries in (graph.outputs, graph.variables))
    (found,) = nnvm.compile(nnvm.symbol.gradients(y, x))(x=X)
    assert_allclose(found, central_differences(lambda x: decay(Plain, x), X), rtol=1e-6)


def test_pull_back_of_while_loop_pickles():
    pull_back = pickle.loads(pickle.dumps(nnvm.vjp(lambda x: swapping(nnvm, x), X)[1]))
    expected = central_differences(lambda x: swapping(Plain, x), X)
    assert_allclose(pull_back(1.0)[0], expected, rtol=1e-6)


# Parts of a large carry.


def items(on, x):
    def step(c, i):
        c[i] = np.sin(c[i - 1]) * c[i] + x[i]
        c[0] += c[i] / 100
        return c, c[i] * c[1]

    last, rows = on.scan(step, x.copy(), np.arange(1, len(x)))
    return np.sum(last**2) + rows.sum()


def rows_and_columns(on, x):
    def step(c, i):
        c[i] = np.sin(c[i - 1]) * c[i]
        c[i, 2] = c[1, i]
        c[:, i] += c[i, 0]
        c[i, 1:5] = c[0, :4] ** 2
        c[0] = c[1] / 2
        return c, c[2, ::-3]

    last, rows = on.scan(step, x.reshape(20, -1).copy(), np.arange(1, 20), reverse=True)
    return np.sum(last**2) + np.sum(rows**2)


def repeated_positions(on, x):
    def step(c, at):
        np.add.at(c, at, np.sin(c[at[::-1]]))
        c[at + 1] = c[at] * c[at + 2]
        return c, None

    return np.sum(on.scan(step, x.copy(), np.array([[3, 5, 3], [5, 5, 9], [4, 3, 6]]))[0] ** 2)


def earlier_version_read_later(on, x):
    def step(c, i):
        old = c.copy()
        c[i] = c[i - 1] ** 2
        return c, np.sum(old * c) + old[(c[i] > -1) * i]

    return on.scan(step, x.copy(), np.arange(1, 9))[1].sum()


def written_in_branches_and_inner_loops(on, x):
    def write(c, i):
        c[i] = c[i - 1] * c[i + 1]
        return c

    def body(carry):
        i, c = carry
        c = on.cond(i % 3 == 0, write, lambda c, i: c, c, i)
        c = on.scan(lambda c, j: (write(c, i + j), None), c, np.arange(3))[0]
        return i + 1, c

    return np.sum(on.while_loop(lambda c: c[1][c[0]] * 0 + c[0] < 9, body, (1, x.copy()))[1] ** 2)


def also_a_constant_of_the_inner_loop(on, x):
    def step(c, i):
        old = c.copy()

        def inner(d, j):
            d[j] = old[j - 1] * d[j] + old[i]
            return d, None

        return on.scan(inner, c, np.arange(1, 5))[0], None

    return np.sum(on.scan(step, x.copy(), np.arange(3))[0] ** 2)


WRITERS = [
    items, rows_and_columns, repeated_positions, earlier_version_read_later,
    written_in_branches_and_inner_loops, also_a_constant_of_the_inner_loop,
]  # fmt: skip
LARGE, DIRECTION = np.random.default_rng(0).uniform(0.2, 0.9, (2, 600))


@pytest.mark.parametrize("budget", [None, 64])
@pytest.mark.parametrize("function", WRITERS)
def test_gradient_of_writes_to_parts_of_a_carry(function, budget):
    with log_budget(budget):
        found = nnvm.grad(lambda x: function(nnvm, x))(LARGE)
    expected = slope_along(lambda x: function(Plain, x), LARGE, DIRECTION)
    assert_allclose(found @ DIRECTION, expected, rtol=1e-6)


def test_second_derivative_of_writes_to_parts():
    def f(x):
        return rows_and_columns(nnvm, x)

    expected = slope_along(nnvm.grad(f), LARGE, DIRECTION)
    assert_allclose(nnvm.hvp(f)(LARGE, DIRECTION), expected, rtol=1e-5, atol=1e-6)


def test_gradient_of_writes_to_items_takes_linear_time():
    x = np.full(300_000, 0.5)  # Whole carries would be 720 GB of work.
    start = time.process_time()
    assert np.isfinite(nnvm.grad(lambda x: items(nnvm, x))(x)).all()
    assert time.process_time() - start < 20


def test_gradient_of_writes_to_parts_can_be_saved_and_pickled(tmp_path):
    gradient = nnvm.grad(lambda x: items(nnvm, x))
    nnvm.compile(gradient.graph(LARGE)).save(tmp_path / "gradient.nnvm")
    pull_back = nnvm.vjp(lambda x: items(nnvm, x), LARGE)[1]
    assert_allclose(pickle.loads(pickle.dumps(pull_back))(1.0)[0], gradient(LARGE))


def test_index_out_of_range_is_an_error_under_grad():
    def f(x, positions):
        def step(c, i):
            c[i] = c[0] * c[1]
            return c, None

        return nnvm.scan(step, x, positions)[0].sum()

    with pytest.raises(IndexingError, match="600"):
        nnvm.grad(f)(LARGE, np.array([3, 600]))


# What a branch leaves out.


def chosen(on, root, x):
    return on.cond(x > 0, lambda: root, lambda: x)


def walked_under_where(on, x):
    return on.scan(
        lambda c, i: (c + np.where(i[1] > 0, *i), None), 0.0, np.stack([np.sqrt(x), x], 1)
    )[0]


def constant_under_where(on, x):
    y = np.sqrt(x)
    return on.scan(lambda c, _: (c + np.where(x > 0, y, x).sum(), None), 0.0, length=2)[0] / 2


def constant_under_cond(on, x):
    y = np.sqrt(x)
    return on.scan(lambda c, i: (c + chosen(on, y[i], x[i]), None), 0.0, np.arange(3))[0]


def constant_in_while(on, x):
    y = np.sqrt(x)

    def body(c):
        return c[0] + 1, c[1] + chosen(on, y[c[0]], x[c[0]])

    return on.while_loop(lambda c: c[0] < 3, body, (0, 0.0))[1]


def stack_masked_later(on, x):
    return np.where(x > 0, on.scan(lambda c, r: (c, np.sqrt(r)), 0.0, x)[1], x).sum()


def carry_masked_later(on, x):
    return np.where(x > 0, on.scan(lambda c, _: (c**0.5**0.5, None), x, length=2)[0], x).sum()


def while_masked_later(on, x):
    y = on.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] ** 0.5**0.5), (0, x))[1]
    return np.where(x > 0, y, x).sum()


def start_masked_inside(on, x):
    return on.scan(lambda c, _: (np.where(x > 0, c, x), None), np.sqrt(x), length=3)[0].sum()


def cond_masked_later(on, x):
    return np.where(x > 0, on.cond(x[0] > 0, np.sqrt, np.log, x), x).sum()


def where_inside_cond(on, x):
    return on.cond(x[0] > 0, lambda y: np.where(x > 0, y, x), lambda y: y, np.sqrt(x)).sum()


def through_two_loops(on, x):
    y = np.sqrt(x)

    def step(c, _):
        return on.scan(lambda d, _: (d + np.where(x > 0, y, x).sum() / 4, None), c, length=2)[
            0
        ], None

    return on.scan(step, 0.0, length=2)[0]


def while_inside_scan(on, x):
    y = np.sqrt(x)

    def body(c):
        return c[0] + 1, c[1] + np.where(x > 0, y, x).sum() / 4

    def step(total, _):
        return on.while_loop(lambda c: c[0] < 2, body, (0, total))[1], None

    return on.scan(step, 0.0, length=2)[0]


def unused_carry(on, x):
    def step(c, _):
        return (c[0] + np.where(x > 0, np.sqrt(x), x) / 2, np.log(c[1] * x)), None

    return on.scan(step, (x * 0, x * x), length=2)[0][0].sum()


@pytest.mark.parametrize(
    "function",
    [
        walked_under_where, constant_under_where, constant_under_cond, constant_in_while,
        stack_masked_later, carry_masked_later, while_masked_later, start_masked_inside,
        cond_masked_later, where_inside_cond, through_two_loops, while_inside_scan, unused_carry,
    ],
)  # fmt: skip
def test_value_that_was_not_chosen_adds_nothing(function):
    found = nnvm.grad(lambda x: function(nnvm, x))(np.array([4.0, -1.0, 16.0]))
    assert_allclose(found, [1 / 4, 1, 1 / 8])


@pytest.mark.parametrize("most_bytes", [0, 2**20])
def test_steps_after_a_blow_up_add_nothing_if_they_are_masked(most_bytes, monkeypatch):
    monkeypatch.setattr("nnvm.ops.control_pullbacks.MOST_HISTORY_BYTES", most_bytes)

    def f(a):
        rows = nnvm.scan(lambda c, _: (c * c * a, c), a, length=30)[1]
        return np.where(np.arange(30) < 2, rows, 0).sum()

    assert_allclose(nnvm.grad(f)(3.0), 1 + 3 * 3.0**2)
