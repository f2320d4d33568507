"""Code that escapes NumPy's dispatch: constructors, math, builtins and control flow."""

import functools
import math
import random
from math import exp

import numpy as np
import pytest
from numpy import float64, zeros
from numpy.testing import assert_allclose, assert_array_equal

import nnvm
from nnvm.errors import InvalidValueError, NaNError, TraceError

X = np.array([1.0, -2.0, 3.0])
calls = 0


def lorenz(s):
    x, y, z = s
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


def filled(s):
    out = np.empty(len(s))
    for i, value in enumerate(s):
        out[i] = value * s[i - 1]
    return out


def imported_names(s):
    out = zeros((2, 3))
    out[0], out[1, 1:] = s, exp(s[0]) * float64(s[1])
    return out


def imports_inside(s):
    import math as m

    import numpy.linalg
    from numpy import array, ones

    return array([[m.cos(s[0]), 1], [numpy.sin(s[1]), s[2]]]) + ones(2)


def appended(s):
    rows = []
    for k in range(3):
        rows.append([s[k] ** 2, k])
    return np.asarray(rows, dtype=float).T


class Spring:
    def __init__(self, stiffness):
        self.stiffness = stiffness

    def force(self, x):
        return -self.stiffness * math.tanh(x)

    def __call__(self, s):
        return np.array([self.force(x) for x in s])


PROGRAMS = {
    "unpacking": lorenz,
    "filled": filled,
    "imported names": imported_names,
    "imports inside": imports_inside,
    "appended": appended,
    "method": Spring(2.0),
    "local object": lambda s: Spring(s[0])(s),
    "partial": functools.partial(lambda k, s: np.full(2, k * s[0]), 2),
    "math": lambda s: math.hypot(s[0], s[1]) + math.atan2(s[1], s[2]) * math.log(s[2], 2),
    "math of many": lambda s: math.prod(s) + math.dist(s, [0, 1, 2]),
    "more math": lambda s: math.erf(s[0]) + math.pow(s[2], s[0]) + math.sqrt(abs(s[1])),
    "float": lambda s: float(s[0]) * float(np.sum(s**2)) + np.float64(s[1]),
    "map float": lambda s: sum(map(float, s)) * s,
    "map math": lambda s: np.array(list(map(math.sin, s))),
    "int": lambda s: s[int(s[0] + 0.5)] * int(s[2] + 0.5) + math.floor(s[1] + 0.5),
    "round": lambda s: s * round(s[2] + 0.2),
    "max": lambda s: max(s[0], s[1]) * min(s) + max(0, s[1]) + max(abs(x) for x in s),
    "sorted": lambda s: np.array(sorted(s)) * [1, 2, 3],
    "builtin sum": lambda s: sum(x * x for x in s) + pow(s[0], 2) + divmod(s[2], 2)[1],
    "list result": lambda s: np.array([s[1], -s[0]] + [s[2]] * 2),
    "tolist": lambda s: np.array(s.tolist()) * s[0].item(),
    "chained comparison": lambda s: s * 2 if 0 < s[0] < 2 and not s[1] > 0 else s,
    "array of arrays": lambda s: np.array([s, s**2, np.ones(3)]),
    "asarray": lambda s: np.asarray(s, dtype=np.float64) * np.atleast_1d(s[0]),
    "swap": lambda s: np.array((s[1], s[0])) @ np.eye(2),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_gives_its_values_and_derivatives_with_one_plan(name):
    f = PROGRAMS[name]
    fast, slopes = nnvm.jit(f), nnvm.jacobian(f)
    for x in (X, X + 0.01):
        assert_allclose(fast(x), f(x), strict=True)
        differences = [(f(x + h) - f(x - h)) / 2e-6 for h in np.eye(3) * 1e-6]
        assert_allclose(slopes(x), np.stack(differences, -1), rtol=1e-6, atol=1e-7)
    assert (fast.plan_count, slopes.plan_count) == (1, 1)


def test_classes_stay_themselves_where_they_are_not_called():
    def f(x):
        kinds = [isinstance(x[0], float), x.dtype == np.float64, np.dtype(int).kind == "i"]
        return np.zeros(2, float) + x.astype(int)[:2] + float(x[0]), kinds

    found, kinds = nnvm.jit(f)(X)
    assert_array_equal(found, f(X)[0])
    assert kinds == [True] * 3


def test_math_gives_nan_on_array_elements_and_raises_on_python_numbers():
    assert math.isnan(nnvm.jit(lambda x: math.sqrt(x[1]))(X))
    root = nnvm.jit(lambda t: math.sqrt(t))
    assert root(4.0) == 2
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        root(-4.0)


@pytest.mark.parametrize("kind", [float, np.float64, np.array])
def test_comparison_of_time_makes_a_plan_for_each_side_of_a_python_number(kind):
    rate = nnvm.jit(lambda t, y: y * math.sin(t) if t < 10 else max(t, 12.5) * y)
    for t in np.arange(5.0, 12.0):
        assert_allclose(rate(kind(t), X), X * (math.sin(t) if t < 10 else 12.5))
    assert rate.plan_count == (1 if kind is np.float64 else 2)


def test_assert_is_checked_on_every_call():
    @nnvm.jit
    def logarithm(x):
        if not np.all(x > 0):
            raise ValueError(f"{x.min():.1f} is not positive")
        assert x.sum() < 100, "too large"
        return np.log(x)

    for _ in range(2):
        assert_allclose(logarithm(X**2), np.log(X**2))
        with pytest.raises(ValueError, match=r"-2\.0 is not"):
            logarithm(X)
        with pytest.raises(AssertionError, match="too large"):
            logarithm(X**6)
    assert logarithm.plan_count == 1


def relax(u, tolerance):
    error, rounds = np.inf, 0
    while error > tolerance:
        new = u.copy()
        new[1:-1] = (u[2:] + u[:-2]) / 2
        error, u, rounds = np.abs(new - u).max(), new, rounds + 1
    return u, rounds


def test_python_loop_runs_as_many_rounds_as_the_data_ask():
    fast, u = nnvm.jit(relax), np.r_[1.0, np.zeros(11)]
    for tolerance in (1e-6, 1e-3, 1e-7, 1e-6, 1e-3):
        found, expected = fast(u, tolerance), relax(u, tolerance)
        assert_array_equal(found[0], expected[0])
        assert found[1] == expected[1]
    assert fast.plan_count == 1


def test_gradient_goes_through_a_python_loop():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-12:
            x = (x + a / x) / 2
        return x

    slope = nnvm.grad(root)
    for a in (2.0, 100.0, 3.0):
        assert_allclose(slope(a), 0.5 / math.sqrt(a))


def count_call(x):
    global calls
    calls += 1
    return x


@pytest.mark.parametrize(
    "f",
    [
        count_call,
        lambda x: x + np.random.normal(size=3),
        lambda x: x + np.random.default_rng().random(),
        lambda x: x + random.random(),
        lambda x: x + __import__("random").Random().gauss(0, 1),
    ],
)
def test_effects_are_refused_in_helpers_and_loops(f):
    with pytest.raises(TraceError):
        nnvm.scan(lambda c, _: (f(c), None), X, length=2)
    assert calls == 0


@pytest.mark.parametrize("n", [5, 300, -300, 2**63, -(2**70)])
@pytest.mark.parametrize("dtype", ["int8", "uint64"])
def test_python_int_is_compared_by_its_value(n, dtype):
    def f(x, n):
        return x < n, n >= x, x == n, np.not_equal(n, x)

    x = np.array([0, 5, 127], dtype)
    for found, expected in zip(nnvm.jit(f)(x, n), f(x, n), strict=True):
        assert_array_equal(found, expected, strict=True)
    # NumPy 2.0 refuses a bound that the dtype cannot hold, so Python gives the answer.
    clipped = np.array([min(item, abs(n)) for item in x.tolist()], dtype)
    found = nnvm.jit(lambda x, n: np.clip(x, -abs(n), abs(n)))(x, n)
    assert_array_equal(found, clipped, strict=True)


@pytest.mark.parametrize("t", [2.0, 2 + 1j, 3])
def test_parts_of_a_python_number_stay_python_numbers(t):
    def f(t, x):
        return x * np.real(t) + np.imag(t) + (t * x[0].item()).real

    x = X.astype("float32")
    assert_array_equal(nnvm.jit(f)(t, x), f(t, x), strict=True)


def advance(u, v):
    u[1:] += v[:-1]
    return u


def test_write_to_an_argument_reaches_the_caller():
    fast = nnvm.jit(advance)
    for _ in range(2):
        u = X.copy()
        assert fast(u, X) is u
        assert_array_equal(u, advance(X.copy(), X))


def test_written_argument_may_overlap_another_but_not_be_read_only():
    fast, both = nnvm.jit(advance), np.arange(6.0)
    fast(both[:3], both[3:])
    before = both.copy()
    for other in (slice(2, 5), slice(3)):
        assert_array_equal(fast(both[:3], both[other]), advance(before[:3], before[other]))
    both.flags.writeable = False
    with pytest.raises(InvalidValueError, match="read-only"):
        fast(both[:3], X)
    assert_array_equal(both, before)


def test_call_that_raises_has_made_its_earlier_writes():
    @nnvm.jit
    def checked(u):
        u += 1
        assert u[0] < 0

    u = X.copy()
    with pytest.raises(AssertionError):
        checked(u)
    assert_array_equal(u, X + 1)


def test_graph_and_explanation_of_a_write_leave_the_argument_alone(capsys):
    u = X.copy()
    nnvm.jit(advance).explain(u, X)
    graph = nnvm.jit(advance).graph(u, X)
    assert_array_equal(u, X)
    expected = advance(X.copy(), X)
    assert_array_equal(nnvm.compile(graph)(u=u, v=X), expected)
    assert_array_equal(u, expected)


def test_gradient_of_a_function_that_writes_to_its_argument():
    u = X.copy()
    assert_array_equal(nnvm.grad(lambda u: np.sum(advance(u, u * u)))(u), [3, -3, 1])
    assert_array_equal(u, advance(X.copy(), X * X))


def drain(c, x):
    level = c - x
    return level, np.sqrt(level)


@pytest.mark.parametrize(
    ("f", "operation", "line"),
    [
        (lambda x: np.exp(np.log(x)) + 1, "log", "np.log"),
        (lambda x: np.where(x > 0, np.log(x), 0) + (x - 1) / (x - 1), "divide", "x - 1"),
        (lambda x: nnvm.scan(drain, 1.5, x)[1], "sqrt", "np.sqrt(level)"),
        (lambda x: nnvm.cond(x[0] > 0, np.arcsin, np.sin, x), "arcsin", "nnvm.cond"),
        (nnvm.grad(lambda x: np.sum(np.sqrt(x))), "sqrt", "np.sqrt"),
        (lambda x: np.log(x) if x.sum() > 0 else -x, "log", "np.log"),
    ],
)
def test_debug_nans_names_the_operation_and_the_line(f, operation, line):
    fast = nnvm.jit(f)
    fast(X)
    with nnvm.debug_nans(), pytest.raises(NaNError, match=operation) as caught:
        fast(X)
    assert line in caught.value.location
    fast(X)


def test_debug_nans_passes_over_a_nan_that_is_dropped():
    with nnvm.debug_nans():
        assert_array_equal(nnvm.jit(lambda x: np.where(x > 0, np.sqrt(x), 0))(X), [1, 0, 3**0.5])
