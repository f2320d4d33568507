"""Finds the form of a function for given dtypes, and builds each once."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nnvm._core.loops.forms import Value, build_form, part_types
from nnvm._core.loops.ir import Function, Opcode, Type
from nnvm.ir.dtypes import DType

# It takes and gives the parts of items: one value for a real number, and two for a complex one.
Formula = Callable[..., Value | Sequence[Value]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Forms:
    """A function's formula for each kind of operand. Where one is missing, a kernel is called.

    Unless `halves` is given, float16 is computed in float32 and rounded, as in NumPy.
    """

    booleans: Formula | None = None
    integers: Formula | None = None
    floats: Formula | None = None
    halves: Formula | None = None
    complexes: Formula | None = None

    def find(self, dtypes: Sequence[DType]) -> Function | None:
        """`dtypes` are those of the operands."""
        return _find(self, tuple(dtypes))


def for_numbers(formula: Formula, *, booleans: Formula | None = None) -> Forms:
    return Forms(booleans=booleans, integers=formula, floats=formula)


def form_of(formula: Formula, dtypes: Sequence[DType]) -> Function:
    return build_form(formula, [part for dtype in dtypes for part in part_types(dtype)])


def is_long_double(dtype: DType) -> bool:
    return dtype.kind in "fc" and np.finfo(dtype).dtype.itemsize > 8


def from_half(bits: Value) -> Value:
    return bits.to(Type.F32, Opcode.FROM_HALF)


def to_half(x: Value) -> Value:
    return x.to(Type.U16, Opcode.TO_HALF)


@functools.cache
def _find(forms: Forms, dtypes: tuple[DType, ...]) -> Function | None:
    dtype = dtypes[0]
    if is_long_double(dtype) or any(other != dtype for other in dtypes):
        return None
    formula = {"b": forms.booleans, "f": forms.floats, "c": forms.complexes}.get(
        dtype.kind, forms.integers
    )
    if formula is not None and dtype == np.float16:
        formula = functools.partial(_through_float32, forms.halves or formula)
    return None if formula is None else form_of(formula, dtypes)


def _through_float32(formula: Formula, *operands: Value) -> Value:
    result = formula(*map(from_half, operands))
    assert isinstance(result, Value)
    return to_half(result) if result.type == Type.F32 else result
