"""Compositions among other code: errors, plans, loops and writes."""

import numpy as np
import pytest
from comparison import assert_agrees
from numpy.lib.stride_tricks import sliding_window_view

import nnvm

GOOD = np.array([0.25, 0.5, 1.0])

CHECKS = [
    (lambda x: np.average(x, weights=x), [1, -1, 0], ZeroDivisionError),
    (lambda x: np.quantile(x, x[0]), [2, 0, 0], ValueError),
    (lambda x: np.nanargmax(x), [np.nan] * 3, ValueError),
    (lambda x: np.histogram(x), [0, np.inf, 1], ValueError),
    (lambda x: np.digitize(0.5, x), [0, 2, 1], ValueError),
    (lambda x: np.geomspace(x[0], 5, 3), [0, 1, 1], ValueError),
    (lambda x: np.bincount(x.astype(int), minlength=4), [0, -1, 2], ValueError),
    (lambda x: np.repeat(x, x.astype(int)), [0, -1, 2], ValueError),
    (lambda x: np.choose(x.astype(int), [1, 2]), [0, 2, 0], ValueError),
    (lambda x: np.unravel_index(x.astype(int), (2, 2)), [0, 4, 0], ValueError),
    (lambda x: np.take(x, x.astype(int)), [0, 3, 0], IndexError),
    (lambda x: np.delete(x, x.astype(int)[0]), [3, 0, 0], IndexError),
    (lambda x: np.add.reduceat(x, x.astype(int)), [0, 1, 3], IndexError),
]


@pytest.mark.parametrize(("function", "bad", "kind"), CHECKS)
def test_values_are_checked_on_each_call(function, bad, kind):
    fast, bad = nnvm.jit(function), np.array(bad, float)
    fast(GOOD)
    with pytest.raises(kind):
        function(bad)
    with pytest.raises(kind) as caught:
        fast(bad)
    assert isinstance(caught.value, nnvm.NNVMError)
    assert f"{__file__}:{function.__code__.co_firstlineno}\n" in str(caught.value)


def test_values_that_change_no_size_make_no_new_plans():
    def function(x, labels, stop):
        totals = np.bincount(labels, x, minlength=500)
        return totals, np.roll(x, labels[0]), np.arange(stop - 1, stop + 0.5), np.linspace(0, stop)

    fast = nnvm.jit(function)
    for n in range(400):  # more than the cache of plans holds without a warning
        args = GOOD, np.array([n, 1, 1]), n + 0.5
        assert_agrees(fast(*args), function(*args))


def test_functions_run_inside_a_loop():
    def step(x, shift):
        x = np.convolve(np.roll(x, shift), [0.25, 0.5, 0.25], "same")
        return x, (np.argmax(x), np.average(x, weights=x), np.allclose(x, 0))

    x, shifts = np.arange(6.0), np.array([1, -2, 9])
    last, history = nnvm.scan(step, x, shifts)
    for turn, shift in enumerate(shifts):
        x, expected = step(x, shift)
        assert [each[turn] for each in history] == pytest.approx(expected)
    assert_agrees(last, x)


def test_whole_comparisons_give_pythons_truth_values():
    fast = nnvm.jit(lambda x: x * (np.allclose(x, 1) is True) + (np.array_equal(x, x) is True))
    assert fast(np.ones(2)).tolist() == [2, 2]
    assert fast(np.full(2, 3.0)).tolist() == [1, 1]


def test_out_flat_and_methods_write_to_an_argument():
    def function(x, y):
        np.cumsum(x[0], 0, None, y)
        np.var(x, axis=0, out=x[1])
        x.flat[::4] += y
        x.put([1], x.flat[-1])
        x[2].partition(0)
        np.nan_to_num(y, copy=False, nan=7)
        return x.compress([True, False, True], 1), sum(x.flat)

    ours, theirs = ([np.arange(9.0).reshape(3, 3) ** 2, np.zeros(3)] for _ in range(2))
    assert_agrees(nnvm.jit(function)(*ours), function(*theirs))
    assert_agrees(ours, theirs)


def test_windows_are_refused_once_their_array_has_changed():
    def function(x):
        windows = sliding_window_view(x, 2)
        x[0] = 5
        return windows.sum(1)

    with pytest.raises(nnvm.errors.TraceError, match="sliding_window_view"):
        nnvm.jit(function, strict=True)(np.ones(4))


def test_a_write_to_a_plain_array_is_not_lost():
    with pytest.raises(nnvm.errors.TraceError, match="plain array"):
        np.copyto(np.zeros(3), nnvm.symbol.Variable("x", (3,), float))


def test_a_contiguous_array_is_a_copy_only_of_other_layouts():
    def function(x):
        np.ascontiguousarray(x)[0] = 1
        np.asfortranarray(x)[1] = 2

    for order in "CF":
        ours, theirs = np.zeros((2, 3), order=order), np.zeros((2, 3), order=order)
        nnvm.jit(function)(ours)
        function(theirs)
        assert_agrees(ours, theirs)
