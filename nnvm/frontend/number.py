"""The stand-in for a Python number while a function is traced.

Arithmetic among Python numbers goes on the tape and is done by Python on each call, so integers
never wrap and a division by zero raises. A number enters the graph where it meets an array.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.calls.tape import bits_of
from nnvm._core.graph.node import Entry
from nnvm.frontend.context import TraceContext
from nnvm.frontend.stages import whole_part
from nnvm.frontend.traced import Traced
from nnvm.frontend.tracer import Tracer
from nnvm.numpy_api.array_interface import ArrayInterface

PYTHON_NUMBERS = (int, float, complex)


def _binary(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: "TracedNumber", other: Any) -> Any:
        if isinstance(other, ArrayInterface) or getattr(other, "__array_ufunc__", 0) is None:
            return NotImplemented
        if type(other) in (TracedNumber, bool, *PYTHON_NUMBERS):
            if self._trace.control.is_recording:  # The tape would run it on every path.
                number = self._wrap(self.to_entry())
                return function(other, number) if reflected else function(number, other)
            return self._compute(function, *((other, self) if reflected else (self, other)))
        if function in (operator.eq, operator.ne) and type(other) in (str, type(None)):
            return NotImplemented  # `width == "auto"` needs no plan for each width.
        meets_array = isinstance(other, np.ndarray | np.generic)
        number = self._wrap(self.to_entry()) if meets_array else self._concrete()
        return function(other, number) if reflected else function(number, other)

    return method


def _both(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _binary(function), _binary(function, reflected=True)


def _unary(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda self: self._compute(function, self)


class TracedNumber(Traced):
    __slots__ = ("_slot",)

    def __init__(self, trace: TraceContext[Tracer], slot: int) -> None:
        self._trace, self._slot = trace, slot

    def to_entry(self) -> Entry:
        self._trace.check_open()
        if self._entry is None:
            self._entry = self._trace.number_entry(self._slot)
        return self._entry

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes the branch that it takes without us."""
        return type(self._trace.tape.value(self._slot))

    def _compute(self, function: Callable[..., Any], *operands: Any) -> Any:
        tape = self._trace.tape
        slots = [x._slot if type(x) is TracedNumber else tape.hold(x) for x in operands]
        for operand in operands:
            if type(operand) is TracedNumber:
                operand._trace.check_open()
        slot = tape.call(function, *slots)
        if type(tape.value(slot)) is bool:
            return self._trace.branch(slot, bool)
        if function is operator.pow:  # the one whose result type depends on the values
            self._trace.branch(slot, type)
        return TracedNumber(self._trace, slot)

    __add__, __radd__ = _both(operator.add)
    __sub__, __rsub__ = _both(operator.sub)
    __mul__, __rmul__ = _both(operator.mul)
    __truediv__, __rtruediv__ = _both(operator.truediv)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv)
    __mod__, __rmod__ = _both(operator.mod)
    _power, __rpow__ = _both(operator.pow)
    __and__, __rand__ = _both(operator.and_)
    __or__, __ror__ = _both(operator.or_)
    __xor__, __rxor__ = _both(operator.xor)
    __lshift__, __rlshift__ = _both(operator.lshift)
    __rshift__, __rrshift__ = _both(operator.rshift)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __neg__, __pos__, __abs__ = _unary(operator.neg), _unary(operator.pos), _unary(abs)
    __floor__, __ceil__, __trunc__ = _unary(math.floor), _unary(math.ceil), _unary(math.trunc)
    __invert__, __bool__ = _unary(operator.invert), _unary(bool)
    real, imag = (property(_unary(operator.attrgetter(part))) for part in ("real", "imag"))

    def __pow__(self, exponent: Any, modulus: Any = None) -> Any:
        if modulus is None:
            return self._power(exponent)
        return self._compute(pow, self, exponent, modulus)

    def __round__(self, digits: int | None = None) -> Any:
        return self._compute(round, self, digits)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def _concrete(self) -> Any:
        self._trace.branch(self._slot, bits_of)
        return self._trace.tape.value(self._slot)

    def __int__(self) -> int:
        self._trace.branch(self._slot, whole_part)
        return int(self._trace.tape.value(self._slot))

    def __index__(self) -> int:
        return operator.index(self._trace.branch(self._slot, operator.index))

    def __hash__(self) -> int:
        return hash(self._concrete())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"'{self.__class__.__name__}' object has no attribute '{name}'")
        return getattr(self._concrete(), name)

    def __copy__(self, memo: Any = None) -> Any:
        return self

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return repr(self._concrete()) if self._trace.is_open else "<traced number>"
