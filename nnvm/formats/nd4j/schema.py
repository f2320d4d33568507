"""The slots and enumerations of ND4J's schema, and the record that one variable becomes."""

from collections.abc import Sequence
from enum import IntEnum
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm._support.extras import require
from nnvm.formats.files import BFLOAT16


def import_flatbuffers() -> ModuleType:
    return require("flatbuffers", "ND4J's .fb format")


class VarType(IntEnum):
    VARIABLE = 0
    CONSTANT = 1
    ARRAY = 2  # The output of an operator, saved without data.
    PLACEHOLDER = 3


class FlatVariable(NamedTuple):
    id: int
    output: int
    name: str | None
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None
    array: NDArray[Any] | None
    var_type: VarType


class GraphSlot(IntEnum):
    VARIABLES = 1
    NODES = 2
    PLACEHOLDERS = 5


class VariableSlot(IntEnum):
    ID = 0
    NAME = 1
    DTYPE = 2
    SHAPE = 3
    NDARRAY = 4
    DEVICE = 5
    VARIABLETYPE = 6


class OldVariableSlot(IntEnum):
    """Until December 2018 there was no dtype, and the shape was a whole shapeInfo."""

    SHAPE = 2
    NDARRAY = 3
    DEVICE = 4


class ArraySlot(IntEnum):
    SHAPE = 0
    BUFFER = 1
    DTYPE = 2
    BYTEORDER = 3


class PairSlot(IntEnum):
    FIRST = 0
    SECOND = 1


class ElementType(NamedTuple):
    """A dtype, and the bits that stand for it in the extras word of a shapeInfo."""

    dtype: np.dtype[Any]
    bits: int


INHERIT, FLOAT, UTF8 = 0, 5, 50
EMPTY_BIT = 1 << 3
_UNSIGNED_BIT = 1 << 23
DTYPE_BITS = (1 << 21) - (1 << 11) | _UNSIGNED_BIT
C_ORDER, FORTRAN_ORDER = ord("c"), ord("f")

ELEMENT_TYPES = {
    1: ElementType(np.dtype("bool"), 1 << 19),
    3: ElementType(np.dtype("float16"), 1 << 12),
    FLOAT: ElementType(np.dtype("float32"), 1 << 13),
    6: ElementType(np.dtype("float64"), 1 << 14),
    7: ElementType(np.dtype("int8"), 1 << 15),
    8: ElementType(np.dtype("int16"), 1 << 16),
    9: ElementType(np.dtype("int32"), 1 << 17),
    10: ElementType(np.dtype("int64"), 1 << 18),
    11: ElementType(np.dtype("uint8"), 1 << 15 | _UNSIGNED_BIT),
    12: ElementType(np.dtype("uint16"), 1 << 16 | _UNSIGNED_BIT),
    13: ElementType(np.dtype("uint32"), 1 << 17 | _UNSIGNED_BIT),
    14: ElementType(np.dtype("uint64"), 1 << 18 | _UNSIGNED_BIT),
    17: ElementType(BFLOAT16, 1 << 11),
    UTF8: ElementType(np.dtypes.StringDType(), 1 << 20),
}
UNSUPPORTED_TYPES = {2: "FLOAT8", 4: "HALF2", 15: "QINT8", 16: "QINT16", 51: "UTF16", 52: "UTF32"}


def dense_strides(shape: Sequence[int], order: int) -> list[int]:
    """In elements."""
    axes = range(len(shape))
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(axes) if order == C_ORDER else axes:
        strides[axis] = step
        step *= max(shape[axis], 1)
    return strides
