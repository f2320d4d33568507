"""Finds the floating-point errors for which `np.errstate` or `np.seterr` asks for an exception."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm._support.float_errors import FLOAT_SETTINGS, asked_modes
from nnvm.errors import TraceError
from nnvm.ir.registry import OPERATORS
from nnvm.numpy_api.dispatch import build_entry
from nnvm.ops import ufuncs

if TYPE_CHECKING:
    from nnvm.frontend.context import TraceContext

_TEXTS = {
    "divide": "divide by zero",
    "over": "overflow",
    "under": "underflow",
    "invalid": "invalid value",
}
_DIVIDING = frozenset(["divide", "floor_divide", "remainder", "fmod"])
_WITH_POLES = frozenset(["log", "log2", "log10", "log1p", "arctanh", "reciprocal"])
_POWERS = frozenset(["power", "float_power", "_root_or_reciprocal"])
_UNDERFLOWING = frozenset(["multiply", "divide", "square", "exp", "exp2", "astype", *_POWERS])


class FloatChecks:
    """Unless a handler is waiting, an error is raised only before the next effect."""

    def __init__(self, trace: "TraceContext[Any]") -> None:
        self._trace = trace
        self._failures: list[tuple[Entry, str]] = []
        self._callers_settings = FLOAT_SETTINGS.get()

    @property
    def has_own_settings(self) -> bool:
        return FLOAT_SETTINGS.get() is not self._callers_settings

    def restore_settings(self) -> None:
        if self.has_own_settings:
            FLOAT_SETTINGS.set(self._callers_settings)

    @property
    def are_asked_for(self) -> bool:
        is_set = FLOAT_SETTINGS.get(None) is not None
        return is_set and self._trace.runs_python and bool(asked_modes())

    def check(
        self, result: Entry, operands: Sequence[Entry], name: str, is_elementwise: bool = False
    ) -> None:
        trace = self._trace
        is_caught = trace.handlers.may_catch(FloatingPointError)
        if trace.bodies and is_caught:
            raise TraceError(f"inside {trace.bodies[-1].name}, no FloatingPointError is raised")
        if trace.control.is_open:
            trace.control.refuse("floating-point errors are set to raise")
        if operands and not trace.bodies:
            self._failures += _failures_of(result, operands, name, is_elementwise)
        if is_caught:
            self.raise_errors()

    def raise_errors(self) -> None:
        failures, self._failures = self._failures, []
        if not failures:
            return
        decide = self._trace.decide
        if decide(functools.reduce(ufuncs.logical_or, (flag for flag, _ in failures)), bool):
            raise FloatingPointError(next(text for flag, text in failures if decide(flag, bool)))


def _failures_of(
    result: Entry, operands: Sequence[Entry], name: str, is_elementwise: bool
) -> list[tuple[Entry, str]]:
    """Flags, each with the text of its error. They are told from the numbers that came out."""
    modes = dict(asked_modes())
    if other := next((mode for mode in modes.values() if mode != "raise"), None):
        raise TraceError(f"floating-point errors are set to '{other}'")

    def for_all(test: Callable[[Entry], Entry]) -> Entry:
        flags = [
            test(x) if is_elementwise else build_entry(np.all, (test(x),), {}) for x in operands
        ]
        return functools.reduce(ufuncs.logical_and, flags)

    masks: dict[str, Entry] = {}
    if result.type.is_inexact:
        is_blown = ufuncs.logical_and(OPERATORS["isinf"](result), for_all(OPERATORS["isfinite"]))
        if name in _DIVIDING | _POWERS:
            is_pole = ufuncs.equal(operands[name in _DIVIDING], 0)
            masks["divide"] = ufuncs.logical_and(is_blown, is_pole)
            masks["over"] = ufuncs.logical_and(is_blown, ufuncs.logical_not(is_pole))
        else:
            masks["divide" if name in _WITH_POLES else "over"] = is_blown
        are_numbers = for_all(lambda x: ufuncs.equal(x, x))
        masks["invalid"] = ufuncs.logical_and(OPERATORS["isnan"](result), are_numbers)
        if name in _UNDERFLOWING:
            is_tiny = ufuncs.less(ufuncs.absolute(result), np.finfo(result.dtype).tiny)
            are_usual = for_all(lambda x: ufuncs.logical_and(OPERATORS["isfinite"](x), x))
            masks["under"] = ufuncs.logical_and(is_tiny, are_usual)
    elif name in _DIVIDING:
        masks["divide"] = ufuncs.equal(operands[1], 0)
    return [
        (build_entry(np.any, (mask,), {}), f"{_TEXTS[kind]} encountered in {name.lstrip('_')}")
        for kind, mask in masks.items()
        if kind in modes
    ]
