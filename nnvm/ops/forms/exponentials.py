"""exp and the functions built on it.

x = k ln 2 + r. Where a table of 16 entries lives in registers, k is a multiple of 1/16 and the
polynomial in r is short. Elsewhere k is an integer.
"""

import math
from collections.abc import Callable

from nnvm._core.loops.callouts import Library
from nnvm._core.loops.forms import Value
from nnvm._core.loops.ir import Opcode, Type
from nnvm._core.loops.target import HAS_TABLES
from nnvm.ops.forms.floats import (
    by_width,
    coefficients,
    constant,
    exponent_bias,
    fma,
    fraction_bits,
    larger,
    needs_fma,
    not_beyond,
    polynomial,
    rounder,
    sign_of,
    smaller,
    sum_error,
    table_entry,
)

_LOG2_E = 1 / math.log(2)


def _count_octaves(x: Value, bias: int, per_unit: float = _LOG2_E) -> tuple[Value, Value]:
    """k, and a number that has k in its low bits: with the bias added, or as a table's index."""
    offset = rounder(x, 1 / 16) if HAS_TABLES else rounder(x) + bias
    counted = fma(x, per_unit, offset)
    return counted - offset, counted


def _reduce(x: Value, k: Value) -> Value:
    return fma(k, -constant("ln2_low", x), fma(k, -constant("ln2_high", x), x))


def _reduce_in_parts(x: Value, k: Value, counted: Value) -> tuple[Value, Value]:
    """r as an exact part and a small one."""
    r_high = fma(k, -constant("ln2_high", x), x)
    if not HAS_TABLES:
        return r_high, k * -constant("ln2_low", x)
    # The rounding error of the table's entry, as a logarithm, joins the reduced argument.
    return r_high, fma(k, -constant("ln2_low", x), table_entry("exp2_residual", counted))


def _mantissa(r: Value, counted: Value) -> Value:
    """exp(k ln 2 + r) / 2**floor(k)."""
    if not HAS_TABLES:
        return fma(r, fma(r, polynomial("exp", r), 1), 1)
    entry = table_entry("exp2", counted)
    return fma(entry * r, fma(r, polynomial("exp_table", r), 1), entry)


def _scaled(mantissa: Value, k: Value, counted: Value) -> Value:
    """mantissa * 2**floor(k), far from overflow and underflow."""
    if HAS_TABLES:
        return mantissa.apply(Opcode.SCALE, k)
    return mantissa * (counted << fraction_bits(mantissa))


def exp_in_range(x: Value) -> Value:
    """exp(x), where the result is far from overflow and underflow."""
    k, counted = _count_octaves(x, exponent_bias(x))
    return _scaled(_mantissa(_reduce(x, k), counted), k, counted)


def precise_exp(x: Value, tail: Value | None = None) -> Value:
    """exp(x + tail) for a tiny tail, in the range of `exp_in_range`.

    Only the last rounding counts, so a result that a float can hold is exact.
    """
    k, counted = _count_octaves(x, exponent_bias(x))
    r_high, r_low = _reduce_in_parts(x, k, counted)
    r_low = r_low if tail is None else r_low + tail
    r = r_high + r_low
    if HAS_TABLES:
        return _scaled(_mantissa(r, counted), k, counted)
    linear = 1 + r_high
    rest = fma(r * r, polynomial("exp", r), r_low + sum_error(x.like(1), r_high, linear))
    return _scaled(linear + rest, k, counted)


def _exponential(x: Value, per_unit: float, reduce: Callable[[Value, Value], Value]) -> Value:
    """2**(x * per_unit), over the whole range. `reduce(x, k)` gives r."""
    bias = exponent_bias(x)
    # Underflowing to 0 takes some CPUs thirty times as long as scaling a 0, and masked softmaxes
    # and Gaussian tails are full of such arguments.
    vanishes = x < -(bias + fraction_bits(x) + 0.01) / per_unit
    x = smaller(x.like((bias + 2) / per_unit), x)
    if HAS_TABLES:
        k, counted = _count_octaves(x, 0, per_unit)
        return vanishes.select(0, _mantissa(reduce(x, k), counted)).apply(Opcode.SCALE, k)
    # Two factors reach twice as far as one, which gives overflow and gradual underflow. At the
    # lowest k that they can hold, both are 0.
    x = vanishes.select(-2 * bias / per_unit, x)
    k, counted = _count_octaves(x, 2 * bias, per_unit)
    mantissa, half = _mantissa(reduce(x, k), counted), counted >> 1
    rest = counted.apply(Opcode.SUBTRACT_BITS, half)
    return mantissa * (half << fraction_bits(x)) * (rest << fraction_bits(x))


@needs_fma(Library.EXP)
def exp(x: Value) -> Value:
    return _exponential(x, _LOG2_E, _reduce)


@needs_fma(Library.EXP2)
def exp2(x: Value) -> Value:
    return _exponential(x, 1, lambda x, k: (x - k) * math.log(2))


@needs_fma(Library.SINH)
def sinh(x: Value) -> Value:
    size, growth = abs(x), precise_exp(abs(x))
    near = fma(polynomial("sinh", size * size), size * size * size, size)
    result = (size < 1).select(near, fma(growth, 0.5, -0.5 / growth)) | sign_of(x)
    return result.unless(not_beyond(size, by_width(x, 700, 85)), Library.SINH, x)


@needs_fma(Library.COSH)
def cosh(x: Value) -> Value:
    growth = exp_in_range(abs(x))
    is_covered = not_beyond(abs(x), by_width(x, 700, 85))
    return fma(growth, 0.5, 0.5 / growth).unless(is_covered, Library.COSH, x)


@needs_fma(Library.EXPM1)
def expm1(x: Value) -> Value:
    clipped = larger(x.like(-50), x)
    k, counted = _count_octaves(clipped, exponent_bias(x))
    r_high, r_low = _reduce_in_parts(clipped, k, counted)
    if HAS_TABLES:
        factor = table_entry("exp2", counted).apply(Opcode.SCALE, k)
    else:
        factor = counted << fraction_bits(x)
    r = r_high + r_low
    series = polynomial("expm1_table" if HAS_TABLES else "expm1", r)
    result = fma(factor, fma(r * r, series, r_low), fma(factor, r_high, factor - 1))
    return (result | sign_of(x)).unless(not_beyond(x, by_width(x, 709, 88)), Library.EXPM1, x)


def _odd_by_pieces(x: Value, name: str, limit: float) -> Value:
    """One of 32 quartics in |x|, for float32. It is flat beyond `limit`."""
    *terms, centres = coefficients("pieces", name, x.type)
    size = smaller(x.like(limit), abs(x))
    # The bits of this sum number pieces that widen from 1/16 to 1 as the function flattens.
    piece = (size + 0.625) >> 20
    offset, result = size - piece.look_up(centres), piece.look_up(terms[-1])
    for term in reversed(terms[:-1]):
        result = fma(result, offset, piece.look_up(term))
    return result | sign_of(x)


@needs_fma(Library.TANH)
def tanh(x: Value) -> Value:
    """An odd polynomial below 5/8, and 1 - 2 / (exp(2 |x|) + 1) from there on."""
    if HAS_TABLES and x.type == Type.F32:
        return _odd_by_pieces(x, "tanh", 9.25)
    if x.type == Type.F32:  # whose bound leaves room for one formula throughout
        size = smaller(x.like(10), abs(x))
        k, counted = _count_octaves(size, exponent_bias(x), 2 * _LOG2_E)
        r, factor = _reduce(size + size, k), counted << fraction_bits(x)
        growth = fma(factor, fma(r * r, polynomial("expm1", r), r), factor - 1)
        return growth / (growth + 2) | sign_of(x)
    size = smaller(by_width(x, 20, 10), abs(x))
    square = size * size
    near = fma(size * square, polynomial("tanh", square), size)
    far = 1 - 2 / (exp_in_range(size + size) + 1)
    return (size >= 0.625).select(far, near) | sign_of(x)


@needs_fma(Library.ERF)
def erf(x: Value) -> Value:
    """An odd polynomial below 1, and 1 - exp(polynomial) from there on."""
    if HAS_TABLES and x.type == Type.F32:
        return _odd_by_pieces(x, "erf", 5)
    size = smaller(by_width(x, 6, 4), abs(x))
    near = fma(size, polynomial("erf", size * size), size)
    far = 1 - exp_in_range(polynomial("log_erfc", size - 1))
    return (size >= 1).select(far, near) | sign_of(x)
