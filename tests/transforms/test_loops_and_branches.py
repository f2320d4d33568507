"""`scan`, `while_loop` and `cond` give what the Python loop or branch gives."""

import dataclasses
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import nnvm
from nnvm.errors import ArgumentError, DTypeError, ShapeError, TraceError

X = np.array([1.0, -2.0, 3.0, 0.5])


@dataclasses.dataclass
class Particle:
    position: np.ndarray
    velocity: np.ndarray
    name: str = "ball"


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_gives_running_totals(reverse):
    total, totals = nnvm.scan(lambda c, x: (c + x, c + x), 0.0, X, reverse=reverse)
    assert total == X.sum()
    assert_array_equal(totals, np.cumsum(X[::-1])[::-1] if reverse else np.cumsum(X))


def test_scan_carries_walks_and_stacks_trees():
    def step(ball, row):
        velocity = ball.velocity + row["force"] * row["dt"][0]
        moved = Particle(ball.position + velocity, velocity)
        return moved, {"speed": np.abs(velocity).max(), "none": None}

    start = Particle(np.zeros(2), np.ones(2))
    rows = {"force": np.arange(8.0).reshape(4, 2), "dt": (X,)}
    end, stacked = nnvm.scan(step, start, rows)
    speeds = []
    for force, dt in zip(rows["force"], X, strict=True):
        start, row = step(start, {"force": force, "dt": (dt,)})
        speeds.append(row["speed"])
    assert_equal(dataclasses.asdict(end), dataclasses.asdict(start))
    assert_equal(stacked, {"speed": np.array(speeds), "none": None})


def test_scan_of_no_steps_returns_its_start():
    end, rows = nnvm.scan(lambda c, x: (c * x, c), X, np.empty(0))
    assert_array_equal(end, X)
    assert not np.shares_memory(end, X)
    assert rows.shape == (0, 4)


def test_carries_may_swap_and_pass_through():
    (a, b, c), _ = nnvm.scan(lambda s, _: ((s[1], s[0], s[2]), None), (X, -X, 7), length=3)
    assert_equal((a, b, c), (-X, X, 7))


def test_python_number_in_the_carry_takes_the_dtype_of_the_step():
    total, _ = nnvm.scan(lambda c, x: (c + x, None), 0, X.astype("float32"))
    assert_array_equal(total, np.float32(2.5), strict=True)
    count, _ = nnvm.scan(lambda c, _: (c + 1, None), 0, length=5)
    assert (type(count), count) == (int, 5)


def test_step_may_write_to_its_carry_and_leaves_the_start_alone():
    def diffuse(u, _):
        before = u[1]
        u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
        return u, before

    start, expected = X.copy(), X.copy()
    end, rows = nnvm.scan(diffuse, start, length=5)
    assert_array_equal(rows, [diffuse(expected, None)[1] for _ in range(5)])
    assert_equal((end, start), (expected, X))


def test_traced_indices_read_and_write_inside_a_loop():
    @nnvm.jit
    def fibonacci(weights):
        def step(table, i):
            table[i] = table[i - 1] + table[i - 2] * weights[i % 4]
            return table, None

        return nnvm.scan(step, np.ones(9), range(2, 9))[0]

    expected = [1.0, 1.0]
    for i in range(2, 9):
        expected.append(expected[-1] + expected[-2] * X[i % 4])
    assert_array_equal(fibonacci(X), expected)


def test_window_at_a_traced_position_is_refused_with_a_remedy():
    with pytest.raises(TraceError, match=r"np\.arange"):
        nnvm.scan(lambda c, i: (c + X[i : i + 2], None), np.zeros(2), np.arange(3))
    total, _ = nnvm.scan(lambda c, i: (c + X[i + np.arange(2)], None), np.zeros(2), np.arange(3))
    assert_array_equal(total, [X[:3].sum(), X[1:].sum()])


def test_loops_and_branches_nest_and_close_over_traced_values():
    def collatz_steps(n, bonus):
        def advance(state):
            n, steps = state
            return nnvm.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + bonus

        return nnvm.while_loop(lambda state: state[0] != 1, advance, (n, 0))[1]

    fast = nnvm.jit(lambda ns, k: nnvm.scan(lambda _, n: (None, collatz_steps(n, k)), None, ns)[1])
    assert fast(np.array([1, 6, 27]), 1).tolist() == [0, 8, 111]
    assert fast(np.array([2, 7, 9]), 2).tolist() == [2, 32, 38]
    assert fast.plan_count == 1


def test_while_loop_may_take_no_step():
    def root(a, start):
        return nnvm.while_loop(lambda x: abs(x * x - a) > 1e-12, lambda x: (x + a / x) / 2, start)

    assert_allclose(root(2.0, 1.0), math.sqrt(2))
    assert root(4.0, -2.0) == -2.0


def test_truth_value_in_the_carry_varies():
    def step(state):
        return state[0] * 2, state[0] > 10

    assert nnvm.while_loop(lambda state: ~state[1], step, (1.0, False)) == (32.0, True)


def test_cond_returns_trees_and_leaves_its_operands_alone():
    def zero_first(x):
        x[0] = 0
        return {"x": x, "n": 1}

    x = X.copy()
    for flag in (True, np.True_, np.array([2.0])):
        assert_equal(nnvm.cond(flag, zero_first, lambda x: {"n": 2, "x": -x}, x)["x"][:2], [0, -2])
        assert_array_equal(x, X)
    assert_equal(nnvm.cond(np.False_, zero_first, lambda x: {"n": 2, "x": -x}, x)["n"], 2)


def test_what_is_not_run_raises_nothing():
    @nnvm.jit
    def guarded(x, i):
        picked = nnvm.cond(i < len(x), lambda: x[i], lambda: 0.0)
        never = nnvm.while_loop(lambda c: c < 0, lambda c: c + x[i], 1.0)
        return picked, never, nnvm.scan(lambda c, _: (c + x[i], None), 2.0, length=0)[0]

    assert guarded(X, np.int64(1)) == (-2, 1, 2)
    assert guarded(X, np.int64(9)) == (0, 1, 2)


def test_index_out_of_range_inside_a_loop_raises_and_leaves_the_function_usable():
    fast = nnvm.jit(lambda x, order: nnvm.scan(lambda c, i: (c + x[i], None), 0.0, order)[0])
    assert fast(X, np.array([0, 1])) == -1
    with pytest.raises(IndexError):
        fast(X, np.array([0, 4]))
    assert fast(X, np.array([2, -1])) == 3.5


def test_error_ends_a_loop_that_would_go_on_for_ever():
    with pytest.raises(IndexError):
        nnvm.while_loop(lambda i: X[i] < 100, lambda i: i + 1, 0)


@pytest.mark.usefixtures("own_operators")
def test_registered_operator_runs_at_each_step_and_its_errors_arrive():
    @nnvm.register_op("halve_positive", shape_rule="elementwise", derivative=lambda g, x, y: g / 2)
    def halve(x):
        if np.any(x <= 0):
            raise ZeroDivisionError("not positive")
        return x / 2

    def run(x):
        return nnvm.scan(lambda c, _: (halve(c) - 1, None), x, length=3)[0]

    fast = nnvm.value_and_grad(run)
    assert fast(22.0) == (1, 1 / 8)
    assert nnvm.jvp(run, (22.0,), (8.0,)) == (1, 1)
    assert nnvm.vmap(run)(np.array([22.0, 30.0])).tolist() == [1, 2]
    with pytest.raises(ZeroDivisionError, match="not positive"):
        fast(4.0)


def test_math_and_builtins_work_inside_a_loop():
    def step(c, x):
        return max(c, math.sin(x)) + float(x) * min(int(x), 2) + abs(x), None

    expected = 0.0
    for x in X:
        expected, _ = step(expected, x)
    assert_allclose(nnvm.scan(step, 0.0, X)[0], expected)


def test_closure_made_anew_for_each_call_is_not_confused_with_the_last():
    for rate in (1.0, 2.0, 3.0):
        assert nnvm.scan(lambda c, x, rate=rate: (c + rate * x, None), 0.0, X)[0] == 2.5 * rate


def test_if_on_a_value_from_outside_the_loop_selects_a_plan():
    @nnvm.jit
    def signed_total(x, limit):
        return nnvm.scan(lambda c, r: (c + (r if x.sum() > limit else -r), None), 0.0, x)[0]

    assert [signed_total(X, limit) for limit in (1.0, 9.0, 2.0)] == [2.5, -2.5, 2.5]


def test_comparisons_of_python_numbers_add_up_inside_a_loop():
    def step(n, _):
        return n + 1, ((n > 1) + (n > 2), (n > 2) - (n < 2), ((n > 1) | (n < 0)) * 2, n > 1)

    expected = np.transpose([step(n, None)[1] for n in range(4)])
    assert_array_equal(nnvm.scan(step, 0, length=4)[1], expected)


def fill_from_before(table, i):
    table[i] = table[i - 1] + 1
    return table, table[0]


def fill_from_a_view(table, i):
    table[i] = table[3, ::-1]
    return table, table[0]


def fill_and_report_the_old(table, i):
    old = table.copy()
    table[i] = i
    return table, old * table


def fill_a_mirror_image(table, i):
    mirrored = table[::-1].copy()
    mirrored[i] = -i
    return mirrored, table[0].copy()


def fill_a_border(table, i):
    table[0] = table[1] * i
    return table, table[2]


@pytest.mark.parametrize("shape", [(5, 3), (5, 4000)])
@pytest.mark.parametrize(
    "step",
    [
        fill_from_before,
        fill_from_a_view,
        fill_and_report_the_old,
        fill_a_mirror_image,
        fill_a_border,
    ],
)
def test_small_write_to_a_large_carry_sees_the_values_of_its_step(step, shape):
    table, order = np.random.default_rng(0).normal(size=shape), np.array([3, 0, 4, 3, 1])
    end, rows = nnvm.scan(step, table, order)
    _, same_end = nnvm.while_loop(
        lambda s: s[0] < 5, lambda s: (s[0] + 1, step(s[1], order[s[0]])[0]), (0, table)
    )
    for i, row in zip(order, rows, strict=True):
        table, expected = step(table, i)
        assert_array_equal(row, expected)
    assert_equal((end, same_end), (table, table))


def test_filling_a_table_does_not_copy_it_at_each_step():
    size = 1_000_000  # copies would move eight terabytes
    table, _ = nnvm.scan(fill_from_before, np.zeros(size), range(1, size))
    assert_array_equal(table, np.arange(size))


def count_members(x):
    seen = []
    return nnvm.vmap(lambda member: member * len(seen.append(1) or seen))(x)


def advance_iterator(x):
    numbers = iter(range(9))
    return nnvm.scan(lambda c, row: (c + next(numbers), None), x[0], x)


def write_outside(x):
    outside = x * 2

    def step(c, row):
        outside[0] = row
        return c, None

    return nnvm.scan(step, 0.0, x)


def leak(x):
    seen = []
    nnvm.scan(lambda c, row: (c + row, seen.append(c)), 0.0, x)
    return seen[-1] * 2


def count_steps(x):
    count = 0

    def step(c, row):
        nonlocal count
        count += 1
        return c + row * count, None

    return nnvm.scan(step, 0.0, x)


@pytest.mark.parametrize(
    ("f", "error", "remedy"),
    [
        (lambda x: nnvm.scan(lambda c, r: (c if r > 0 else r, r), 0.0, x), TraceError, "nnvm.cond"),
        (lambda x: nnvm.scan(lambda c, r: (c + x, r), 0.0, x), ShapeError, "start with"),
        (lambda x: nnvm.scan(lambda c, r: (c + r, r), np.float32(0), x), DTypeError, "start with"),
        (lambda x: nnvm.scan(lambda c, r: c + r, 0.0, x), ArgumentError, "pair"),
        (lambda x: nnvm.scan(lambda c, r: ((c, c), r), 0.0, x), ArgumentError, "carry like"),
        (lambda x: nnvm.scan(lambda c, r: (c, r), 0.0, x, length=3), ShapeError, "one length"),
        (lambda x: nnvm.scan(lambda c, r: (c, r), 0.0, length=-1), ShapeError, "negative"),
        (lambda x: nnvm.scan(lambda c, r: (c, r), 0.0, [1.0, 2.0]), ShapeError, "np.array"),
        (lambda x: nnvm.while_loop(lambda c: c < 9, np.exp, x), ShapeError, r"\.any\(\)"),
        (lambda x: nnvm.cond(x[0] > 0, lambda: x, lambda: x[1:]), ShapeError, "one shape"),
        (lambda x: nnvm.cond(x[0] > 0, lambda: "a", lambda: "b"), ArgumentError, "differ"),
        (lambda x: nnvm.while_loop(lambda c: c.fill(0), np.exp, x), TraceError, "the body can"),
        (count_members, TraceError, "from outside"),
        (advance_iterator, TraceError, "in the carry"),
        (write_outside, TraceError, "in the carry"),
        (leak, TraceError, "outside"),
        (count_steps, TraceError, "in the carry"),
    ],
)
def test_what_a_loop_cannot_do_is_refused_with_a_remedy(f, error, remedy):
    with pytest.raises(error, match=remedy) as caught:
        nnvm.jit(f, strict=True)(X)
    assert __file__ in caught.value.location


def test_a_symbol_in_place_of_an_array_is_refused_with_a_remedy():
    with pytest.raises(TypeError, match=r"a symbol has no values.*nnvm\.compile"):
        nnvm.scan(lambda c, _: (2 * c, None), nnvm.symbol.Variable("x"), length=3)
