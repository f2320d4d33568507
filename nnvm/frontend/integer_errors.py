"""Python's errors for ints that a program holds as int64, which would wrap or give 0."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from nnvm._core.graph.node import Entry, as_entry
from nnvm.errors import DivisionError, InvalidValueError, NNVMError, RangeError
from nnvm.ops import ufuncs
from nnvm.ops.checks import checked_integer
from nnvm.ops.elementwise import cast
from nnvm.ops.ufunc_family import UFUNC_OPERATORS
from nnvm.ops.ufuncs import absolute, equal, greater, less, not_equal

_Test: TypeAlias = Callable[..., Entry]  # `(result, *operands)` to whether Python differs
_Failure: TypeAlias = tuple[type[NNVMError], str]

OVERFLOW = "this Python int needs over 64 bits; use a float, or np.int64 to wrap"
_OVERFLOW = RangeError, OVERFLOW
_ZERO_DIVISOR = DivisionError, "integer division or modulo by zero"
_NEGATIVE_SHIFT = InvalidValueError, "negative shift count"
_NOT_A_NUMBER = InvalidValueError, "cannot convert float NaN to integer"


def is_far_from(estimate: Callable[..., Entry]) -> _Test:
    """Wrapping moves a result by 2**64 or more, and rounding in floats by far less."""

    def has_wrapped(*integers: Entry) -> Entry:
        result, *operands = (cast(x, np.dtype(float)) for x in integers)
        return as_entry(greater(absolute(ufuncs.subtract(estimate(*operands), result)), 2.0**62))

    return has_wrapped


def _sum_wraps(result: Entry, x: Entry, y: Entry) -> Entry:
    return as_entry(not_equal(less(result, x), less(y, 0)))


def _difference_wraps(result: Entry, x: Entry, y: Entry) -> Entry:
    return as_entry(not_equal(greater(result, x), less(y, 0)))


def _quotient_wraps(result: Entry, x: Entry, y: Entry) -> Entry:
    return as_entry(ufuncs.logical_and(equal(y, -1), equal(x, np.iinfo(np.int64).min)))


def _shift_wraps(result: Entry, x: Entry, count: Entry) -> Entry:
    return as_entry(not_equal(UFUNC_OPERATORS[np.right_shift](result, count), x))


def _divides_by_zero(result: Entry, x: Entry, y: Entry) -> Entry:
    return as_entry(equal(y, 0))


def _shifts_back(result: Entry, x: Entry, count: Entry) -> Entry:
    return as_entry(less(count, 0))


def _is_nan(result: Entry, x: Entry) -> Entry:
    return as_entry(not_equal(x, x))


def _does_not_fit(result: Entry, x: Entry) -> Entry:
    if x.dtype.kind != "f":
        return as_entry(not_equal(less(result, 0), less(x, 0)))
    limit = np.float64(2**63)
    return as_entry(ufuncs.logical_or(ufuncs.greater_equal(x, limit), less(x, -limit)))


_FAILURES: dict[str, dict[_Failure, _Test]] = {
    "add": {_OVERFLOW: _sum_wraps},
    "subtract": {_OVERFLOW: _difference_wraps},
    "multiply": {_OVERFLOW: is_far_from(ufuncs.multiply)},
    "square": {_OVERFLOW: is_far_from(ufuncs.square)},
    "power": {_OVERFLOW: is_far_from(ufuncs.power)},
    "negative": {_OVERFLOW: is_far_from(ufuncs.negative)},
    "absolute": {_OVERFLOW: is_far_from(absolute)},
    "floor_divide": {_ZERO_DIVISOR: _divides_by_zero, _OVERFLOW: _quotient_wraps},
    "remainder": {_ZERO_DIVISOR: _divides_by_zero},
    "left_shift": {_NEGATIVE_SHIFT: _shifts_back, _OVERFLOW: _shift_wraps},
    "right_shift": {_NEGATIVE_SHIFT: _shifts_back},
    "int": {_NOT_A_NUMBER: _is_nan, _OVERFLOW: _does_not_fit},
}


def with_python_errors(name: str, path: Sequence[Entry], result: Entry, *operands: Entry) -> Entry:
    """`result` of the operation `name`, or an error where Python would give something else.

    Python gets here only where all of `path` holds.
    """
    values = [cast(x, result.dtype) if x.type.weak else x for x in (result, *operands)]
    for (error, message), test in _FAILURES.get(name, {}).items():
        fails = functools.reduce(ufuncs.logical_and, path, test(*values))
        result = checked_integer(result, fails, error=error.__name__, message=message)
    return result
