"""Arithmetic, comparisons and logic, with NumPy's bits."""

import math
import operator
from collections.abc import Callable

from nnvm._core.loops.callouts import Library
from nnvm._core.loops.forms import Value
from nnvm._core.loops.ir import Opcode, Rounding, Type
from nnvm._core.loops.target import IS_X86
from nnvm.ops.forms import complexes, integers, trigonometry
from nnvm.ops.forms.floats import copy_sign, fma, is_finite, is_nan, needs_fma, rounded
from nnvm.ops.forms.table import Forms, Formula, for_numbers


def _same(*parts: Value) -> tuple[Value, ...]:
    return parts


def _itself(x: Value) -> Value:
    return x


ADD = Forms(
    booleans=operator.or_,
    integers=operator.add,
    floats=operator.add,
    complexes=lambda a, b, c, d: (a + c, b + d),
)
SUBTRACT = Forms(
    integers=operator.sub, floats=operator.sub, complexes=lambda a, b, c, d: (a - c, b - d)
)
MULTIPLY = Forms(
    booleans=operator.and_,
    integers=operator.mul,
    floats=operator.mul,
    complexes=complexes.multiply if IS_X86 else None,
)
DIVIDE = Forms(floats=operator.truediv, complexes=complexes.divide if IS_X86 else None)
SQUARE = Forms(
    integers=lambda x: x * x,
    floats=lambda x: x * x,
    complexes=(lambda a, b: complexes.multiply(a, b, a, b)) if IS_X86 else None,
)
RECIPROCAL = Forms(floats=lambda x: 1 / x)
SQRT = Forms(floats=lambda x: x.apply(Opcode.SQRT))
NEGATIVE = Forms(integers=operator.neg, floats=operator.neg, complexes=lambda a, b: (-a, -b))
POSITIVE = Forms(integers=_itself, floats=_itself, complexes=_same)
CONJUGATE = Forms(integers=_itself, floats=_itself, complexes=lambda a, b: (a, -b))
ABSOLUTE = Forms(
    booleans=_itself, integers=integers.absolute, floats=abs, complexes=complexes.absolute
)
COPYSIGN = Forms(floats=copy_sign)


def _sign(x: Value) -> Value:
    return is_nan(x).select(x, x.differs(0).select(copy_sign(x.like(1), x), 0))


SIGN = Forms(integers=integers.sign, floats=_sign, complexes=trigonometry.complex_sign)


# Extremes. Between zeros of opposite sign NumPy follows the hardware: x86 gives the second operand,
# and AArch64 takes -0 to be less than +0.


def _extreme(opcode: Opcode, of_flags: Formula) -> Forms:
    def of_floats(a: Value, b: Value) -> Value:
        result = a.apply(opcode, b)
        tie = a & b if opcode == Opcode.MAXIMUM else a | b
        return result if IS_X86 else a.equals(b).select(tie, result)

    return Forms(
        booleans=of_flags,
        integers=lambda a, b: a.apply(opcode, b),
        floats=of_floats,
        halves=lambda a, b: b.apply(opcode, a),
    )


MAXIMUM, MINIMUM = _extreme(Opcode.MAXIMUM, operator.or_), _extreme(Opcode.MINIMUM, operator.and_)


# Rounding and remainders.


def _rounding(direction: Rounding) -> Forms:
    return Forms(booleans=_itself, integers=_itself, floats=lambda x: rounded(x, direction))


RINT, FLOOR, CEIL, TRUNC = map(_rounding, Rounding)


@needs_fma(Library.REMAINDER)
def _remainder(x: Value, y: Value) -> Value:
    """One fused product rounds as `fmod` and a sum do. A wrong quotient shows in the sign."""
    quotient = rounded(x / y, Rounding.DOWN)
    rest = fma(-quotient, y, x)
    is_exact = abs(quotient) < (2.0**52 if x.type == Type.F64 else 2.0**23)
    is_covered = is_exact & ((rest ^ (y & -0.0)) >= 0) | is_nan(x)
    return copy_sign(rest, y).unless(is_covered, Library.REMAINDER, x, y)


FLOOR_DIVIDE = Forms(integers=integers.floor_divide)
REMAINDER = Forms(integers=integers.remainder, floats=_remainder)

# Comparisons and tests.

LESS = for_numbers(operator.lt, booleans=lambda a, b: ~a & b)
LESS_EQUAL = for_numbers(operator.le, booleans=lambda a, b: ~a | b)
GREATER = for_numbers(operator.gt, booleans=lambda a, b: a & ~b)
GREATER_EQUAL = for_numbers(operator.ge, booleans=lambda a, b: a | ~b)
EQUAL = Forms(
    booleans=lambda a, b: ~(a ^ b),
    integers=Value.equals,
    floats=Value.equals,
    complexes=lambda a, b, c, d: a.equals(c) & b.equals(d),
)
NOT_EQUAL = Forms(
    booleans=operator.xor,
    integers=Value.differs,
    floats=Value.differs,
    complexes=lambda a, b, c, d: a.differs(c) | b.differs(d),
)


def _test(of_float: Callable[[Value], Value], join: Formula, of_integer: bool) -> Forms:
    return Forms(
        integers=lambda x: x.like(0).equals(0 if of_integer else 1),
        floats=of_float,
        complexes=lambda a, b: join(of_float(a), of_float(b)),
    )


ISNAN = _test(is_nan, operator.or_, False)
ISINF = _test(lambda x: abs(x).equals(math.inf), operator.or_, False)
ISFINITE = _test(is_finite, operator.and_, True)
SIGNBIT = Forms(floats=lambda x: copy_sign(x.like(1), x) < 0)

# Logic and bits.


def _logical(formula: Callable[..., Value]) -> Forms:
    return for_numbers(lambda *xs: formula(*(x.differs(0) for x in xs)), booleans=formula)


def _bitwise(formula: Formula) -> Forms:
    return Forms(booleans=formula, integers=formula)


_CONNECTIVES: tuple[Callable[..., Value], ...] = (
    operator.and_,
    operator.or_,
    operator.xor,
    operator.invert,
)
LOGICAL_AND, LOGICAL_OR, LOGICAL_XOR, LOGICAL_NOT = map(_logical, _CONNECTIVES)
BITWISE_AND, BITWISE_OR, BITWISE_XOR, INVERT = map(_bitwise, _CONNECTIVES)
LEFT_SHIFT, RIGHT_SHIFT = Forms(integers=operator.lshift), Forms(integers=operator.rshift)
