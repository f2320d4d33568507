"""log and the functions built on it. x = 2**u (1 + r), so log x = u ln 2 + log1p(r).

A table of 16 entries makes |r| <= 1/30. Its entries are chosen so that u, although fractional, is
exact. It pays for log only where it lives in registers, but power needs it everywhere.
"""

import math

from nnvm._core.loops.callouts import Library
from nnvm._core.loops.forms import Value
from nnvm._core.loops.ir import Opcode
from nnvm._core.loops.target import HAS_TABLES
from nnvm.ops.forms.exponentials import exp, precise_exp
from nnvm.ops.forms.floats import (
    by_width,
    constant,
    first_integer,
    fma,
    is_nan,
    is_positive_normal,
    needs_fma,
    polynomial,
    rounder,
    sign_if_odd,
    sign_of,
    smaller,
    split_constant,
    split_exponent,
    sum_error,
    table_entry,
)

_LN2 = math.log(2)
# Each as a double and what that lacks.
_LOG2_E = (1.4426950408889634, 2.0355273740931033e-17)
_LOG10_E = (0.4342944819032518, 1.098319650216765e-17)


def _reduce_by_table(x: Value) -> tuple[Value, Value, Value]:
    """The mantissa of x, u, and the index of the inverse that takes the mantissa to 1 + r."""
    mantissa, exponent = split_exponent(x, 1)
    # With 15 steps both ends of [1, 2] have an entry, so u is 0 on either side of x = 1.
    index = fma(mantissa, 15, rounder(x))
    return mantissa, exponent + table_entry("log2", index), index


def _series(x: Value) -> tuple[Value, Value, Value]:
    """u, r, and log1p(r) - r."""
    if HAS_TABLES:
        mantissa, u, index = _reduce_by_table(x)
        r = fma(mantissa, table_entry("log_inverse", index), -1)
        return u, r, r * r * polynomial("log_table", r)
    # log1p(r) = 2 atanh(s), and 2 s = r - s r.
    mantissa, u = split_exponent(x, math.sqrt(0.5))
    r = mantissa - 1
    s = r / (r + 2)
    square = s * s
    return u, r, s * fma(square + square, polynomial("atanh", square), -r)


def _log_plus(x: Value, tail: Value | None) -> Value:
    """log(x) + tail, for a tail that is tiny."""
    u, r, rest = _series(x)
    rest = rest if tail is None else rest + tail
    return fma(u, constant("ln2_high", x), r + fma(u, constant("ln2_low", x), rest))


def _of_any_number(result: Value, x: Value, function: Library) -> Value:
    """Zeros and missing values are common in data, so they are not left to the C library."""
    is_positive, special = x > 0, x.equals(0).select(x.like(-math.inf), math.nan)
    is_covered = is_positive_normal(x) | ~is_positive
    return is_positive.select(result, special).unless(is_covered, function, x)


@needs_fma(Library.LOG)
def log(x: Value) -> Value:
    return _of_any_number(_log_plus(x, None), x, Library.LOG)


def _scaled_log(x: Value, factor: tuple[float, float]) -> Value:
    """log(x) times a constant, rounded once, so that the powers of a base give whole numbers."""
    u, r, rest = _series(x)
    high, low = split_constant(x, *factor)
    octaves = u * _LN2
    total = octaves + r
    error = fma(u, constant("ln2_residual", x), fma(u, _LN2, -octaves))
    error += sum_error(octaves, r, total) + rest
    return fma(total, high, fma(error, high, total * low))


@needs_fma(Library.LOG2)
def log2(x: Value) -> Value:
    return _of_any_number(_scaled_log(x, _LOG2_E), x, Library.LOG2)


@needs_fma(Library.LOG10)
def log10(x: Value) -> Value:
    return _of_any_number(_scaled_log(x, _LOG10_E), x, Library.LOG10)


def logaddexp(x: Value, y: Value) -> Value:
    """As NumPy computes it. Equal operands may be infinite, and have no difference."""
    distance = x.equals(y).select(0, abs(x - y))
    return x.apply(Opcode.MAXIMUM, y) + log1p(exp(-distance))


@needs_fma(Library.LOG1P)
def log1p(x: Value) -> Value:
    total = 1 + x
    result = _log_plus(total, (x - (total - 1)) / total) | sign_of(x)
    return result.unless(is_positive_normal(total) | is_nan(x), Library.LOG1P, x)


def _extended_log(x: Value) -> tuple[Value, Value]:
    """log(x) as a sum of two floats, with about ten bits more than one holds."""
    mantissa, u, index = _reduce_by_table(x)
    inverse = table_entry("log_inverse", index)
    product = mantissa * inverse
    r = product - 1

    # Sum u ln 2 + r - r**2 / 2, collecting every rounding error.
    octaves, minus_half_r = u * _LN2, -0.5 * r
    linear = octaves + r
    quadratic = fma(minus_half_r, r, linear)
    errors = fma(u, constant("ln2_residual", x), fma(u, _LN2, -octaves))
    errors += table_entry("log_residual", index)
    errors += sum_error(octaves, r, linear) + fma(minus_half_r, r, linear - quadratic)
    # The error of the product counts 1 / (1 + r) times.
    errors = fma(fma(mantissa, inverse, -product), fma(r * r, 1 - r, 1 - r), errors)

    rest = fma(r * r * r, polynomial("log_cubic", r), errors)
    high = quadratic + rest
    return high, sum_error(quadratic, rest, high)


@needs_fma(Library.POW)
def power(x: Value, y: Value) -> Value:
    """exp(y log |x|), with the sign that an integer y gives to a negative x."""
    log_high, log_low = _extended_log(abs(x))
    exponent = y * log_high
    tail = fma(y, log_low, fma(y, log_high, -exponent))

    counted = smaller(abs(y), y.like(first_integer(y))) + first_integer(y)
    is_whole = (counted - first_integer(y)).equals(abs(y))
    # The error of the logarithm grows with the exponent, which sets the limit in float64.
    is_in_range = (abs(exponent) < by_width(x, 350, 86)) & is_positive_normal(abs(x))
    # A base of 0 or NaN is its own power.
    stays = ~(abs(x) > 0) & ((y > 0) & (y < first_integer(y)))
    size = stays.select(abs(x), precise_exp(exponent, tail))
    result = size | (x & is_whole.select(sign_if_odd(counted), 0))
    return result.unless(is_in_range & ((x > 0) | is_whole) | stays, Library.POW, x, y)
