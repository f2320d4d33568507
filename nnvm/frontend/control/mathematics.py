"""The functions of `math` in a region, which raise where NumPy's give NaN or an infinity."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from nnvm._core.graph.node import Entry, as_entry
from nnvm.errors import InvalidValueError, RangeError
from nnvm.frontend.control.kinds import BOOL, FLOAT, INT, Kind, Number
from nnvm.frontend.control.numbers import Numbers, is_finite, stays_finite
from nnvm.frontend.control.recorder import Recorder
from nnvm.frontend.math_functions import ON_ARRAYS
from nnvm.frontend.scalar import ScalarTracer
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import cast
from nnvm.ops.ufunc_family import UFUNC_OPERATORS

_ZERO, _ONE, _MINUS_ONE, _INFINITY = (as_entry(np.float64(x)) for x in (0, 1, -1, math.inf))
_ROUNDING = (math.floor, math.ceil, math.trunc)
_ON_INTEGERS: dict[object, np.ufunc] = {math.gcd: np.gcd}
_NEVER_FAILING = (
    *(math.atan, math.atan2, math.tanh, math.asinh, math.cbrt, math.erf, math.erfc, math.fabs),
    *(math.copysign, math.degrees, math.radians, math.hypot),
)


def _is_infinite(x: Entry) -> Entry:
    return ufuncs.equal(ufuncs.absolute(x), _INFINITY)


# Where the argument lies outside the domain.
_OUTSIDE: dict[object, Callable[[Entry], Entry]] = {
    **dict.fromkeys((math.sin, math.cos, math.tan), _is_infinite),
    **dict.fromkeys((math.log, math.log2, math.log10), lambda x: ufuncs.less_equal(x, _ZERO)),
    **dict.fromkeys((math.asin, math.acos), lambda x: ufuncs.greater(ufuncs.absolute(x), _ONE)),
    math.sqrt: lambda x: ufuncs.less(x, _ZERO),
    math.log1p: lambda x: ufuncs.less_equal(x, _MINUS_ONE),
    math.acosh: lambda x: ufuncs.less(x, _ONE),
    math.atanh: lambda x: ufuncs.greater_equal(ufuncs.absolute(x), _ONE),
}


def call_math(
    recorder: Recorder, numbers: Numbers, function: Callable[..., object], operands: list[Number]
) -> Number | None:
    """None if it has no rule of its own here."""
    if function in _ON_INTEGERS and all(x.dtype.kind in "iu" for x in operands):
        integers = [numbers.to_int(x) for x in operands]
        op = UFUNC_OPERATORS[_ON_INTEGERS[function]]
        result = functools.reduce(lambda a, b: numbers.apply(op, [a, b], False), integers)
        return Number(result.entry, (INT,))
    if function not in ON_ARRAYS or getattr(function, "__self__", None) is not math:
        return None
    if function in _ROUNDING:
        (x,) = operands
        if x.dtype.kind == "f":
            x = numbers.apply(UFUNC_OPERATORS[ON_ARRAYS[function]], [x], False)  # type: ignore[index]
        return numbers.to_int(x)
    if function is math.log and len(operands) == 2:
        logarithms = [call_math(recorder, numbers, function, [x]) for x in operands]
        return numbers.apply(ufuncs.divide, list(filter(None, logarithms)))

    arguments = [numbers.to_float(x).entry for x in operands]
    if function in _OUTSIDE:
        is_inside = ufuncs.logical_not(_OUTSIDE[function](*arguments))
        recorder.check(is_inside, lambda _: InvalidValueError("math domain error"))
    value = _compute(recorder, numbers, function, arguments)
    if value.dtype.kind == "b":
        return Number(value, (BOOL,))
    if function not in _OUTSIDE and function not in _NEVER_FAILING:
        _check_result(recorder, function, arguments, value)
    return Number(value, (FLOAT,))


def _compute(
    recorder: Recorder, numbers: Numbers, function: Callable[..., object], arguments: list[Entry]
) -> Entry:
    rule = np.log if function is math.log else ON_ARRAYS[function]
    if isinstance(rule, np.ufunc) and rule in UFUNC_OPERATORS:
        operands = [Number(x, (Kind(x.dtype, False),)) for x in arguments]
        return numbers.apply(UFUNC_OPERATORS[rule], operands, False).entry
    compute: Callable[..., object] = rule
    result = as_entry(compute(*(ScalarTracer(recorder.trace, x) for x in arguments)))
    return cast(result, result.dtype)


def _check_result(
    recorder: Recorder, function: Callable[..., object], arguments: Sequence[Entry], value: Entry
) -> None:
    """The general rule: finite arguments must give a finite result."""
    is_in_range = stays_finite(value, arguments)
    if function in (math.pow, math.fmod, math.gamma, math.lgamma):
        are_finite = functools.reduce(ufuncs.logical_and, map(is_finite, arguments))
        is_nan = ufuncs.logical_and(ufuncs.not_equal(value, value), are_finite)
        if function is math.fmod:
            is_nan = ufuncs.logical_or(is_nan, _is_infinite(arguments[0]))
        else:
            x = arguments[0]
            is_pole = ufuncs.less_equal(x, _ZERO) if len(arguments) == 1 else ufuncs.equal(x, _ZERO)
            is_pole = ufuncs.logical_and(is_pole, ufuncs.logical_not(is_in_range))
            is_nan = ufuncs.logical_or(is_nan, is_pole)
        recorder.check(ufuncs.logical_not(is_nan), lambda _: InvalidValueError("math domain error"))
    recorder.check(is_in_range, lambda _: RangeError("math range error"))
