"""The circular functions and their inverses, and those of complex numbers that rest on them."""

import math

from nnvm._core.loops.callouts import Library
from nnvm._core.loops.forms import Value
from nnvm._core.loops.ir import Opcode, Type
from nnvm._core.loops.target import HAS_FMA
from nnvm.ops.forms.exponentials import exp_in_range
from nnvm.ops.forms.floats import (
    by_width,
    constant,
    copy_sign,
    fma,
    fraction_bits,
    from_library,
    is_nan,
    is_positive_normal,
    larger,
    needs_fma,
    not_beyond,
    polynomial,
    rounder,
    sign_if_odd,
    sign_of,
    smaller,
    split_constant,
    sum_error,
)

_PI_LOW = math.sin(math.pi)  # what the double nearest to pi lacks


def _is_reduced(x: Value, k: Value, size: Value) -> Value:
    """Whether x - k pi, of this size, is right to its last bit."""
    if x.type == Type.F32:
        return not_beyond(abs(x), 100_000)
    # Two parts of pi suffice unless the size is below 2**-38 |k|, which also holds for every x so
    # large that k could be wrong.
    return not_beyond(abs(k), size.apply(Opcode.ADD_BITS, x.with_bits(38 << fraction_bits(x))))


def _reduced_sine(x: Value, k: Value, parity: Value) -> tuple[Value, Value]:
    """sin(x - k pi), negated where `parity` is odd, and whether that is right.

    k is the nearest integer or half-integer.
    """
    r = fma(k, -constant("pi_middle", x), fma(k, -constant("pi_high", x), x))
    if x.type == Type.F32:
        r = fma(k, -constant("pi_low", x), r)
    sign, size = sign_of(r) ^ sign_if_odd(parity), abs(r)
    is_covered, square = _is_reduced(x, k, size), size * size
    sine = fma(polynomial("sin", square), square * size, size)
    # A result just above 1 would be within the error bound, but make NaN of sqrt(1 - sin(x)**2).
    return smaller(x.like(1), sine) | sign, is_covered


def _sine(x: Value) -> tuple[Value, Value]:
    parity = fma(x, 1 / math.pi, rounder(x))
    return _reduced_sine(x, parity - rounder(x), parity)


def _cosine(x: Value) -> tuple[Value, Value]:
    x = abs(x)  # so that cos(-x) is cos(x) to the last bit
    parity = fma(x, 1 / math.pi, 0.5) + rounder(x)
    return _reduced_sine(x, (parity - rounder(x)) - 0.5, parity)


@needs_fma(Library.SIN)
def sin(x: Value) -> Value:
    result, is_covered = _sine(x)
    return result.unless(is_covered, Library.SIN, x)


@needs_fma(Library.COS)
def cos(x: Value) -> Value:
    result, is_covered = _cosine(x)
    return result.unless(is_covered, Library.COS, x)


@needs_fma(Library.TAN)
def tan(x: Value) -> Value:
    """x = k pi + r for the nearest multiple k of 1/2. Where 2k is odd, this is -1 / tan r."""
    counted = fma(x, 1 / math.pi, rounder(x, 0.5))
    k = counted - rounder(x, 0.5)
    partial, middle = fma(k, -constant("pi_high", x), x), -constant("pi_middle", x)
    r = fma(k, middle, partial)
    r_low = fma(k, -constant("pi_low", x), fma(k, middle, partial - r))
    square = r * r
    rest = fma(polynomial("tan", square), square * r, fma(r_low, square, r_low))
    high = r + rest
    inverse = -1 / high
    error = fma(inverse, sum_error(r, rest, high), fma(inverse, high, 1))
    is_odd = (sign_if_odd(counted) | 1) < 0
    result = is_odd.select(fma(inverse, error, inverse), copy_sign(high, r))
    # Nearer to a pole or a zero, the two terms of r would overlap.
    is_covered = not_beyond(abs(k) * by_width(x, 2.0**-38, 2.0**-19), abs(r))
    is_covered &= not_beyond(abs(x), by_width(x, 2.0**38, 100_000))
    return result.unless(is_covered, Library.TAN, x)


def _half_arcsine(x: Value) -> tuple[Value, Value, Value]:
    """Whether |x| <= 1/2, and as two terms arcsin |x| if so, or else half of arccos |x|."""
    is_small = abs(x) <= 0.5
    square = is_small.select(x * x, fma(abs(x), -0.5, 0.5))
    root = square.apply(Opcode.SQRT)
    root_low = (root > 0).select(fma(-root, root, square) / (root + root), 0)
    leading = is_small.select(abs(x), root)
    rest = fma(polynomial("arcsin", square), square * leading, is_small.select(0, root_low))
    return is_small, leading, rest


@needs_fma(Library.ASIN)
def arcsin(x: Value) -> Value:
    is_small, leading, rest = _half_arcsine(x)
    high, low = split_constant(x, math.pi / 2, _PI_LOW / 2)
    large = fma(leading, -2, high) + fma(rest, -2, low)
    return is_small.select(leading + rest, large) ^ sign_of(x)


@needs_fma(Library.ACOS)
def arccos(x: Value) -> Value:
    is_small, leading, rest = _half_arcsine(x)
    high, low = split_constant(x, math.pi / 2, _PI_LOW / 2)
    # The result is a count of right angles, plus a multiple of the two terms.
    angles = is_small.select(1, (x < 0).select(x.like(2), 0))
    factor = is_small.select(x.like(-1), 2) ^ sign_of(x)
    return fma(angles, high, fma(leading, factor, fma(rest, factor, angles * low)))


@needs_fma(Library.HYPOT)
def hypot(x: Value, y: Value) -> Value:
    square = fma(x, x, y * y)
    highest = by_width(x, 2.0**510, 2.0**62)
    overflows = (abs(x) > highest) | (abs(y) > highest)
    underflows = (square < by_width(x, 2.0**-960, 2.0**-100)) & (x | y).differs(0)
    return square.apply(Opcode.SQRT).unless(~(overflows | underflows), Library.HYPOT, x, y)


def complex_sign(a: Value, b: Value) -> tuple[Value, Value]:
    """As in NumPy, one infinite part gives a direction, and two give none."""
    size = hypot(a, b)
    is_infinite, is_zero = size.equals(math.inf), size.equals(0)
    runs_along, runs_up = abs(a).equals(math.inf), abs(b).equals(math.inf)
    one, both = a.like(1), (runs_along & runs_up).select(a.like(math.nan), 0)
    real = is_infinite.select(runs_along.select(copy_sign(one, a), 0) + both, a / size)
    imaginary = is_infinite.select(runs_along.select(0, copy_sign(one, b)) + both, b / size)
    return is_zero.select(0, real), is_zero.select(0, imaginary)


def complex_exp(a: Value, b: Value) -> tuple[Value, Value]:
    if not HAS_FMA:
        return from_library(Library.CEXP_REAL, a, b), from_library(Library.CEXP_IMAG, a, b)
    size = exp_in_range(a)
    (cosine, has_cosine), (sine, has_sine) = _cosine(b), _sine(b)
    is_covered = has_cosine & has_sine & (abs(a) < by_width(a, 700, 85)) & ~is_nan(b)
    return (
        (size * cosine).unless(is_covered, Library.CEXP_REAL, a, b),
        (size * sine).unless(is_covered, Library.CEXP_IMAG, a, b),
    )


@needs_fma(Library.ATAN2)
def arctan2(y: Value, x: Value) -> Value:
    """The nearest axis or diagonal, plus the arctangent of one quotient."""
    small, large = smaller(abs(x), abs(y)), larger(abs(y), abs(x))
    total = small + large

    # From 9/16 on, small - large is exact and the result is above 1/2, where an ULP is larger.
    is_diagonal = large * 0.5625 <= small
    r = is_diagonal.select(small - large, small) / is_diagonal.select(total, large)
    offset = fma(r * r * r, polynomial("arctan", r * r), r)

    # Reflect the base and the offset apart: multiples of pi/4 stay exact, and the sum rounds once.
    is_steep, is_left = abs(x) < abs(y), x < 0
    base = is_diagonal.select(x.like(math.pi / 4), 0)
    base = is_steep.select(math.pi / 2 - base, base)
    base = is_left.select(math.pi - base, base)
    offset ^= (is_steep ^ is_left).select(x.like(-0.0), 0)
    is_covered = is_positive_normal(total) | is_nan(total)
    return ((base + offset) | sign_of(y)).unless(is_covered, Library.ATAN2, y, x)


def arctan(x: Value) -> Value:
    return arctan2(x, x.like(1))
