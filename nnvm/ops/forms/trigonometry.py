"""sin, cos, the arctangents, and exp of a complex number."""

import math

from nnvm._core.loops.callouts import Library
from nnvm._core.loops.forms import Value
from nnvm._core.loops.ir import Type
from nnvm.ops.forms.exponentials import exp_in_range
from nnvm.ops.forms.floats import (
    by_width,
    constant,
    fma,
    is_positive_normal,
    larger,
    polynomial,
    rounder,
    sign_if_odd,
    sign_of,
    smaller,
)


def _reduced_sine(x: Value, k: Value, parity: Value) -> tuple[Value, Value]:
    """sin(x - k pi), negated where `parity` is odd, and whether that is right.

    k is the nearest integer or half-integer.
    """
    r = fma(k, -constant("pi_middle", x), fma(k, -constant("pi_high", x), x))
    if x.type == Type.F64:
        # Two parts of pi round r only once. They suffice unless |r| < 2**-38 |k|, which also
        # holds for every x so large that k could be wrong. The last term admits k = r = 0.
        is_covered = k * k < fma(r * r, 2.0**76, 0.125)
    else:
        r = fma(k, -constant("pi_low", x), r)
        is_covered = abs(x) < 100_000
    # Adding 0 turns a cube of -0 into +0, which makes sin(-0) come out as -0.
    sine = fma(fma(r * r, r, 0), polynomial("sin", r * r), r)
    # A result just above 1 would be within the error bound, but make NaN of sqrt(1 - sin(x)**2).
    return larger(x.like(-1), smaller(x.like(1), sine)) ^ sign_if_odd(parity), is_covered


def _sine(x: Value) -> tuple[Value, Value]:
    parity = fma(x, 1 / math.pi, rounder(x))
    return _reduced_sine(x, parity - rounder(x), parity)


def _cosine(x: Value) -> tuple[Value, Value]:
    x = abs(x)  # so that cos(-x) is cos(x) to the last bit
    parity = fma(x, 1 / math.pi, 0.5) + rounder(x)
    return _reduced_sine(x, (parity - rounder(x)) - 0.5, parity)


def sin(x: Value) -> Value:
    result, is_covered = _sine(x)
    return result.unless(is_covered, Library.SIN, x)


def cos(x: Value) -> Value:
    result, is_covered = _cosine(x)
    return result.unless(is_covered, Library.COS, x)


def complex_exp(a: Value, b: Value) -> tuple[Value, Value]:
    size = exp_in_range(a)
    (cosine, has_cosine), (sine, has_sine) = _cosine(b), _sine(b)
    is_covered = has_cosine & has_sine & (abs(a) < by_width(a, 700, 85))
    return (
        (size * cosine).unless(is_covered, Library.CEXP_REAL, a, b),
        (size * sine).unless(is_covered, Library.CEXP_IMAG, a, b),
    )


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
    return ((base + offset) | sign_of(y)).unless(is_positive_normal(total), Library.ATAN2, y, x)


def arctan(x: Value) -> Value:
    return arctan2(x, x.like(1))
