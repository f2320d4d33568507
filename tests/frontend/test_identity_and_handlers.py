"""`is`, `try`, `with` and `np.errstate` do what they do in Python."""

import contextlib
import dataclasses
import math
import struct

import numpy as np
import pytest
from twins import X, check

import nnvm

ERRORS = (KeyError, ValueError)


def test_two_arguments_may_be_one_array():
    def function(a, b):
        return a @ b + (0.1 if a is b else 0)

    check(lambda: function, [(X, X.copy()), (X, X), (X, X.copy()), (X, X)], strict=True)
    value_and_grad = nnvm.value_and_grad(function)
    assert [value_and_grad(X, b)[0] - X @ X > 0.05 for b in (X, X.copy(), X)] == [1, 0, 1]


def test_an_argument_may_be_a_captured_array():
    compiled = nnvm.jit(lambda x: x is X)
    assert [compiled(x) for x in (X, X.copy(), X)] == [True, False, True]


@dataclasses.dataclass
class Body:
    mass: float


def test_a_dataclass_may_be_among_the_others():
    def pull(body, bodies):
        return sum(other.mass for other in bodies if other is not body)

    a, b = Body(1.0), Body(2.0)
    check(lambda: pull, [(a, [a, b]), (b, [a, b]), (Body(1.0), [a, b])], strict=True)


def test_handlers_run_where_python_raises():
    def is_definite(a):
        with contextlib.suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(a)
            return True
        return False

    def function(x):
        try:
            root = math.sqrt(x[0])
        except ERRORS:
            root = -1
        return root, is_definite(np.eye(2) * x[0])

    assert check(lambda: function, strict=True).plan_count == 2


def test_a_call_that_is_made_only_to_see_whether_it_raises():
    def validate(x):
        np.linalg.cholesky(np.eye(2) * x[0])
        return x

    check(lambda: validate, raises=True, strict=True)


def test_a_bad_index_reaches_its_handler():
    def function(x, indices):
        try:
            x[indices]
        except IndexError:
            return "outside"
        return "inside"

    check(lambda: function, [(X, np.array([n])) for n in (1, 99, 2)], warns="out of")


def test_no_error_of_ours_reaches_a_handler():
    def function(x):
        try:
            return struct.unpack("d", memoryview(x * 2)[:1])
        except BaseException:
            return "caught"

    check(lambda: function, warns="all of")


@pytest.mark.parametrize(
    ("kind", "formula", "bad"),
    [
        ("divide", lambda x: 1 / (x - 1), 1.0),
        ("divide", np.log, 0.0),
        ("invalid", np.sqrt, -1.0),
        ("over", lambda x: np.exp(x).sum(), 1e3),
        ("under", lambda x: x * 1e-300, 1e-300),
        ("all", lambda x: np.std(x * 1e10), 1e300),
    ],
)
def test_errstate_raises_where_it_is_asked_to(kind, formula, bad):
    def asking(x):
        with np.errstate(**{kind: "raise"}):
            return formula(x)

    def catching(x):
        try:
            return asking(x)
        except FloatingPointError:
            return "caught"

    calls = [(np.array([2.0, value]),) for value in (3.0, bad, np.nan, 4.0)]
    check(lambda: asking, calls, strict=True, raises=True)
    check(lambda: catching, calls, strict=True)


def test_the_callers_errstate_counts_too():
    compiled = nnvm.jit(lambda x: 1 / x)
    assert compiled(np.zeros(1)) == np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError, match="divide by zero"):
        compiled(np.zeros(1))
    with np.errstate(over="raise"):
        assert compiled(np.zeros(1)) == np.inf


def test_seterr():
    def restoring(x):
        old = np.seterr(all="ignore")
        y = np.log(x)
        np.seterr(**old)
        return y

    check(lambda: restoring, strict=True)
    with np.errstate(), pytest.warns(nnvm.errors.FallbackWarning, match="seterr"):
        nnvm.jit(lambda x: np.seterr(over="ignore") and x)(X)
        assert np.geterr()["over"] == "ignore"
