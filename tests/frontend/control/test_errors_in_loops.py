import math
import traceback
import warnings

import numpy as np
import pytest
from as_python import check, integers, normal
from interrupts import interrupt_after, needs_timers

import nnvm
from nnvm.errors import FallbackWarning, TraceError

X = normal(50)


def assert_fails_alike(function, *arguments):
    """With the same class of error, and with the line at which Python fails."""
    with pytest.raises(Exception) as expected:
        function(*arguments)
    line = traceback.extract_tb(expected.tb)[-1].line
    compiled = nnvm.jit(function, strict=True)
    for _ in ("traced", "replayed"):
        with pytest.raises(expected.type) as raised:
            compiled(*arguments)
        assert line in "".join(traceback.format_exception(raised.value))
    return raised.value


@pytest.mark.parametrize("bad", [50, -51, 2**62])
def test_an_index_out_of_bounds(bad):
    def gather(x, picks):
        out = np.zeros(picks.size)
        for i in range(picks.size):
            out[i] = x[picks[i]]
        return out

    picks = integers(50, 100_000)
    picks[77_777] = bad
    assert str(bad) in str(assert_fails_alike(gather, X, picks))


def test_a_range_that_runs_past_the_end():
    def total(x, n):
        result = 0.0
        for i in range(n):
            result += x[i + 1]
        return result

    check(total, (X, 49))
    assert_fails_alike(total, X, 50)


def test_an_index_that_is_never_reached():
    def total(x, n):
        result = 0.0
        for i in range(n):
            if x[i] > 100:
                result += x[1000]
        return result

    check(total, (X, 50))
    assert_fails_alike(total, X + 200, 50)


@pytest.mark.parametrize("one", [1, 1.0])
def test_division_by_zero(one):
    def harmonic(one, n):
        total = 0.0
        for i in range(n):
            total += one / (i - 30)
        return total

    check(harmonic, (one, 30))
    assert_fails_alike(harmonic, one, 31)


def test_a_domain_error():
    def roots(x):
        total = 0.0
        for v in x:
            total += math.sqrt(v)
        return total

    assert_fails_alike(roots, X)


def test_raise_with_the_values_of_its_round():
    def watch(x):
        for i, v in enumerate(x):
            if v > 1.3:
                raise ValueError(f"item {i} is {v:.3f}")
        return x.sum()

    first = np.argmax(X > 1.3)
    assert f"item {first} is {X[first]:.3f}" in str(assert_fails_alike(watch, X))


def test_assert():
    def watch(x):
        for v in x:
            assert v < 1.3, "too large"

    assert "too large" in str(assert_fails_alike(watch, X))


def test_an_error_that_the_function_catches():
    def guarded(x):
        total = 0.0
        for i in range(8):
            try:
                total += 1 / int(x[i])
            except ZeroDivisionError:
                total += 100
        return total

    check(guarded, (X,), (X * 3,), strict=False)


def spin_in_while(x):
    while x > 0:
        x = x * 0.5 + 1
    return x


def spin_in_for(x):
    for i in range(10**15):
        x = x * 0.5 + i
    return x


def spin_on_threads(x):
    out = np.zeros(64)
    for i in range(64):
        v = x + i
        while v > 0:
            v = v * 0.5 + 1
        out[i] = v
    return out


@needs_timers
@pytest.mark.parametrize("spin", [spin_in_while, spin_in_for, spin_on_threads])
def test_ctrl_c_stops_any_loop(spin):
    with pytest.raises(KeyboardInterrupt), interrupt_after(0.5):
        nnvm.jit(spin, strict=True)(1.0)


def spell(x):
    text = ""
    for v in x:
        text += "+"
        x = x + v
    return x * len(text)


def test_a_long_loop_that_is_left_to_python_is_reported():
    x = np.ones(1100)
    with pytest.warns(FallbackWarning, match="runs in Python"):
        np.testing.assert_array_equal(nnvm.jit(spell)(x), spell(x))


def test_strict_makes_it_an_error():
    with pytest.raises(TraceError, match="strict=True"), warnings.catch_warnings(action="ignore"):
        nnvm.jit(spell, strict=True)(normal(80))
