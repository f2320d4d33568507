"""Building blocks of formulas for floats: exact products, rounding, exponents and polynomials."""

import functools
import json
import math
import os
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nnvm._core.loops.callouts import Library
from nnvm._core.loops.forms import Value
from nnvm._core.loops.ir import Opcode, Rounding, Type
from nnvm._core.loops.target import HAS_FMA

# From this many terms on, the even and the odd powers form two chains of half the latency.
_SPLIT_TERMS = 12

Operand = Value | float
RealFormula = Callable[..., Value]


def by_width(model: Value, for_f64: float, for_f32: float) -> Value:
    return model.like(for_f64 if model.type == Type.F64 else for_f32)


def fraction_bits(model: Value) -> int:
    return 52 if model.type == Type.F64 else 23


def exponent_bias(model: Value) -> int:
    return 1023 if model.type == Type.F64 else 127


def first_integer(model: Value) -> float:
    """The power of two from which floats are one apart."""
    return float(1 << fraction_bits(model))


def rounder(model: Value, step: float = 1) -> float:
    """Adding this rounds a number to a multiple of `step`, and leaves the count in the low bits."""
    return first_integer(model) * 1.5 * step


def fma(a: Value, b: Operand, c: Operand) -> Value:
    return a.apply(Opcode.FMA, b, c)


def needs_fma(function: Library) -> Callable[[RealFormula], RealFormula]:
    """Where the CPU has no FMA, the C library's function replaces the decorated formula.

    There one exact `fma` takes ten times as long as that whole function.
    """
    return lambda formula: formula if HAS_FMA else functools.partial(from_library, function)


def from_library(function: Library, x: Value, y: Value | None = None) -> Value:
    return x.unless(x.like(0).equals(1), function, x, y)


def smaller(a: Value, b: Value) -> Value:
    """A NaN in `b` is kept."""
    return a.apply(Opcode.SMALLER, b)


def larger(a: Value, b: Value) -> Value:
    return a.apply(Opcode.LARGER, b)


def rounded(x: Value, direction: Rounding) -> Value:
    return x.apply(Opcode.ROUND, immediate=direction)


def sign_of(x: Value) -> Value:
    return x & -0.0


def copy_sign(x: Value, model: Value) -> Value:
    return abs(x) | sign_of(model)


def sign_if_odd(counted: Value) -> Value:
    """For a number that a rounder has been added to."""
    return counted << (63 if counted.type == Type.F64 else 31)


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def is_nan(x: Value) -> Value:
    return x.differs(x)


def not_beyond(size: Value, limit: Operand) -> Value:
    """True of NaN too, which is common as a missing value, and passes through most formulas."""
    return ~(size > limit)


def is_positive_normal(x: Value) -> Value:
    """False in the highest octave too. One more in the exponent turns infinity negative."""
    one_octave = x.with_bits(1 << fraction_bits(x))
    return x.apply(Opcode.ADD_BITS, one_octave) >= x.with_bits(2 << fraction_bits(x))


def split_constant(model: Value, high: float, low: float) -> tuple[float, float]:
    """The sum of two doubles, as two floats of the model's type."""
    leading = high if model.type == Type.F64 else float(np.float32(high))
    return leading, (high - leading) + low


def sum_error(a: Value, b: Value, total: Value) -> Value:
    """What rounding took from total = a + b, given that |a| >= |b| or a is zero."""
    return (a - total) + b


def split_exponent(x: Value, lowest: float) -> tuple[Value, Value]:
    """For a positive normal x, the m in [lowest, 2 * lowest) and the e with x = m * 2**e."""
    start, whole = x.like(lowest), first_integer(x)
    shifted = x.apply(Opcode.ADD_BITS, x.like(1).apply(Opcode.SUBTRACT_BITS, start))
    exponent = (shifted >> fraction_bits(x) | whole) - (whole + exponent_bias(x))
    fraction = shifted & x.with_bits((1 << fraction_bits(x)) - 1)
    return fraction.apply(Opcode.ADD_BITS, start), exponent


# tools/fit_polynomials.py derives the coefficients, and defines what each one approximates.


@functools.cache
def _read_coefficients() -> dict[str, dict[str, dict[str, list[float] | float]]]:
    # Not by pathlib, which is slow to import.
    with open(os.path.join(os.path.dirname(__file__), "coefficients.json"), "rb") as file:
        return dict(json.load(file))


@functools.cache
def coefficients(kind: str, name: str, type: Type) -> NDArray[np.floating]:
    key, dtype = ("f64", np.float64) if type == Type.F64 else ("f32", np.float32)
    return np.array(_read_coefficients()[kind][name][key], dtype)


def constant(name: str, model: Value) -> float:
    return float(coefficients("constants", name, model.type))


def table_entry(name: str, index: Value) -> Value:
    """The entry that the low bits of `index` name."""
    return index.look_up(coefficients("tables", name, index.type))


def polynomial(name: str, x: Value) -> Value:
    terms: list[float] = coefficients("polynomials", name, x.type).tolist()
    if len(terms) < _SPLIT_TERMS:
        return _horner(terms, x)
    rest = fma(_horner(terms[2::2], x * x), x, _horner(terms[1::2], x * x))
    return fma(rest, x, terms[0])


def _horner(terms: list[float], x: Value) -> Value:
    result = x.like(terms[-1])
    for term in reversed(terms[:-1]):
        result = fma(result, x, term)
    return result
