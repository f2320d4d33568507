"""Formulas for integers. They wrap, and a division by zero gives 0, as in NumPy."""

from nnvm._core.loops.forms import Value
from nnvm._core.loops.ir import Opcode, Type

_UNSIGNED = {Type.I8: Type.U8, Type.I16: Type.U16, Type.I32: Type.U32, Type.I64: Type.U64}
_SIGN_SHIFT = 63  # which leaves only copies of the sign, at any width


def absolute(x: Value) -> Value:
    return abs(x) if x.type in _UNSIGNED else x


def sign(x: Value) -> Value:
    at_most_one = x.apply(Opcode.MINIMUM, 1)
    return at_most_one.apply(Opcode.MAXIMUM, -1) if x.type in _UNSIGNED else at_most_one


def floor_divide(x: Value, divisor: Value) -> Value:
    return divisor.equals(0).select(0, _quotient(x, divisor))


def remainder(x: Value, divisor: Value) -> Value:
    return divisor.equals(0).select(0, x - _quotient(x, divisor) * divisor)


def _quotient(x: Value, divisor: Value) -> Value:
    """A negative quotient is the complement of an unsigned one: -7 // 2 is ~(~-7 // 2)."""
    divisor = divisor.equals(0).select(1, divisor)
    if x.type not in _UNSIGNED:
        return x / divisor
    unsigned, is_turned = _UNSIGNED[x.type], divisor < 0
    complement = is_turned.select((x > 0).select(x.like(-1), 0), x >> _SIGN_SHIFT)
    numerator = (is_turned.select(-x, x) ^ complement).to(unsigned, Opcode.BITCAST)
    quotient = numerator.apply(
        Opcode.DIVIDE, abs(divisor).to(unsigned, Opcode.BITCAST), immediate=1
    )
    return quotient.to(x.type, Opcode.BITCAST) ^ complement
