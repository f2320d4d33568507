"""Forms that check indices, and read or write a vector at computed positions.

A table is its address, its stride and its size. No position can lead outside it.
"""

import functools
from collections.abc import Callable

from nnvm._core.loops.forms import Value, build_form, part_types
from nnvm._core.loops.ir import Function, Opcode, Type
from nnvm.ir.dtypes import DType

Describe = Callable[[int], BaseException]

_TABLE = (Type.I64,) * 3


def index_check(describe: Describe) -> Function:
    """`(index, size)` to the index counted from the front. `describe(index)` gives the error."""

    def check(index: Value, size: Value) -> Value:
        size = size.apply(Opcode.MAXIMUM, 0)
        return (index + (index < 0).select(size, 0)).checked(size, index, describe)

    return build_form(check, [Type.I64, Type.I64])


def requirement(describe: Describe) -> Function:
    """Passes on a truth value. A false one is the error that `describe` gives."""

    def check(holds: Value) -> Value:
        failed = holds.select(0, holds.like(1).to(Type.I64))
        return failed.checked(1, failed, describe).equals(0)

    return build_form(check, [Type.BOOL])


def integer_check(describe: Describe) -> Function:
    """`(x, fails)` to `x`, or to the error that `describe` gives."""

    def check(x: Value, fails: Value) -> Value:
        # Using the checked zero keeps the check alive, and `x` does not wait for `fails`.
        zero = x.like(0)
        return x | zero.checked(fails.select(zero, 1), zero, describe)

    return build_form(check, [Type.I64, Type.BOOL])


@functools.cache
def take_form(dtype: DType) -> Function:
    def take(start: Value, stride: Value, size: Value, position: Value) -> list[Value]:
        return _read(start + position.apply(Opcode.CONFINE, size) * stride, dtype)

    return build_form(take, [*_TABLE, Type.I64])


@functools.cache
def scatter_form(dtype: DType, combine: Function | None) -> Function:
    """`(table, position, item)` stores the item, or what `combine` makes of the old one and it."""

    def scatter(
        start: Value, stride: Value, size: Value, position: Value, *item: Value
    ) -> tuple[()]:
        address = start + position.apply(Opcode.CONFINE, size) * stride
        parts = (
            list(item)
            if combine is None
            else address.inline(combine, *_read(address, dtype), *item)
        )
        for number, part in enumerate(parts):
            if part.type == Type.BOOL:
                part = part.select(part.like(1).to(Type.U8), 0)
            address.store(part, number * dtype.itemsize // len(parts))
        return ()

    return build_form(scatter, [*_TABLE, Type.I64, *part_types(dtype)])


def _read(address: Value, dtype: DType) -> list[Value]:
    if dtype.kind == "b":
        return [address.load(Type.U8).differs(0)]
    types = part_types(dtype)
    return [address.load(type, n * dtype.itemsize // len(types)) for n, type in enumerate(types)]
