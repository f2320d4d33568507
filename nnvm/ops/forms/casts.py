"""Conversions between dtypes."""

import functools

import numpy as np

from nnvm._core.loops.forms import Value, part_types
from nnvm._core.loops.ir import Function, Opcode, Type
from nnvm.ir.dtypes import DType
from nnvm.ops.forms.table import form_of, from_half, to_half

_FLOATS = (Type.F32, Type.F64)
_WIDE = (Type.U32, Type.I64, Type.U64)


@functools.cache
def cast_form(source: DType, target: DType) -> Function:
    """Long double has no type in the loop IR, so its bits can only be copied."""
    return form_of(functools.partial(_cast, source, target), [source])


def _cast(source: DType, target: DType, *parts: Value) -> list[Value]:
    types = part_types(target)
    if source == target:
        return list(parts)
    if source == np.float16:
        parts = (from_half(parts[0]),)
    if target.kind == "b":
        return [functools.reduce(Value.__or__, [part.differs(0) for part in parts])]
    if target == np.float16:
        return [to_half(_round_to_odd(_convert(parts[0], Type.F64, keep=Type.F32)))]
    converted = [_convert(part, types[0]) for part in parts]
    return [*converted, converted[0].like(0)][: len(types)]


def _convert(x: Value, target: Type, keep: Type | None = None) -> Value:
    if x.type in (target, keep):
        return x
    if x.type == Type.BOOL:
        one = x.like(1).to(Type.I32).to(target)
        return x.select(one, 0)
    if (x.type in _FLOATS) == (target in _FLOATS):
        return x.to(target)
    return _to_float(x, target) if target in _FLOATS else _to_integer(x, target)


def _to_float(x: Value, target: Type) -> Value:
    if x.type != Type.U64:
        return x.to(Type.I64 if x.type in _WIDE else Type.I32).to(target)
    # A number past the range of I64 is halved. Its last bit stays, to round as the whole would.
    is_huge = x.to(Type.I64) < 0
    result = is_huge.select(x >> 1 | x & 1, x).to(Type.I64).to(target)
    return is_huge.select(result + result, result)


def _to_integer(x: Value, target: Type) -> Value:
    if target not in (Type.U32, Type.U64):
        return x.to(Type.I64 if target == Type.I64 else Type.I32).to(target)
    signed, half_range = (Type.I32, 2**31) if target == Type.U32 else (Type.I64, 2**63)
    is_huge = x >= float(half_range)
    result = is_huge.select(x - float(half_range), x).to(signed).to(target)
    return is_huge.select(result ^ half_range, result)


def _round_to_odd(x: Value) -> Value:
    """To float32, with the last bit set if that is inexact, so that rounding again does no harm."""
    if x.type == Type.F32:
        return x
    nearest = x.to(Type.F32)
    back, one = nearest.to(Type.F64), nearest.with_bits(1)
    toward_zero = (abs(back) > abs(x)).select(nearest.apply(Opcode.SUBTRACT_BITS, one), nearest)
    return back.equals(x).select(nearest, toward_zero | one)
