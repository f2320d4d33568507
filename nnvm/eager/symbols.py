"""Turns a recording into a symbol."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

from nnvm._core.calls.storage import Origin, Storage
from nnvm._core.eager.recording import Leaf, Record
from nnvm._core.eager.sweep import Sweep
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import numeric_dtype
from nnvm.errors import ArgumentError, GradientError, InvalidValueError
from nnvm.ir.naming import checked_name
from nnvm.ir.sources import new_variable
from nnvm.symbolic.symbol import Symbol


def get_symbol(x: Any, names: Mapping[str, Any] | None = None) -> Symbol:
    """What was recorded on the way to `x`, for arrays of the same shapes.

    `names` names arrays that went in. The others are numbered in the order of their first use:
    `var0` and so on if they have had `attach_grad`, and else `null0` and so on. Numbers and NumPy
    arrays become constants.
    """
    if not isinstance(x, Storage) or not x._is_tracked or x._lacks_history:
        raise GradientError("a symbol is made from an NDArray that was recorded")
    builder = _Builder(names or {})
    for record in Sweep([x]).records:
        builder.add(record)
    return Symbol(builder.entry(x._origin, x._port, x))


class _Builder:
    def __init__(self, names: Mapping[str, Any]) -> None:
        self._names: dict[Origin, str] = {}
        for name, array in names.items():
            if not isinstance(array, Storage) or type(array._origin) is not Leaf:
                raise ArgumentError(f"'{name}' is not an NDArray that went into a recording")
            if self._names.setdefault(array._origin, checked_name(name)) != name:
                raise ArgumentError(f"'{name}' names an array that has another name")
        self._taken = set(names)
        self._numbers = {"var": itertools.count(), "null": itertools.count()}
        self._outputs: dict[Origin, list[Entry]] = {}

    def add(self, record: Record) -> None:
        if record.is_released:
            raise GradientError(
                "a backward pass has released part of this recording; make the symbol first, or "
                "pass retain_graph=True"
            )
        if record.step.is_fixed_by_values:
            raise InvalidValueError(
                "one recorded call holds only for the values that it had, as `x[mask]` does, or a "
                "compiled function with a branch; use np.where or nnvm.cond"
            )
        operand = functools.partial(self._operand, record)
        self._outputs[record] = record.step.replay(record.saved_values, operand)

    def _operand(self, record: Record, place: int, like: Node) -> Entry | None:
        origin = record.sources[place]
        return None if origin is None else self.entry(origin, record.ports[place], like)

    def entry(self, origin: Any, port: int, like: Any) -> Entry:
        if origin not in self._outputs:
            name = self._names.get(origin) or self._free_name("var" if origin.is_marked else "null")
            self._outputs[origin] = [new_variable(name, like.shape, numeric_dtype(like.dtype))]
        return self._outputs[origin][port]

    def _free_name(self, stem: str) -> str:
        names = (f"{stem}{number}" for number in self._numbers[stem])
        return next(name for name in names if name not in self._taken)
