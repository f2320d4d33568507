"""The stand-in for a NumPy scalar, or for a Python number that has entered the graph."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Op, as_entry
from nnvm.errors import ArgumentError
from nnvm.frontend.integer_errors import with_python_errors
from nnvm.frontend.traced import Traced
from nnvm.frontend.tracer import Tracer
from nnvm.ops.elementwise import cast
from nnvm.ops.fancy_indexing import subscript
from nnvm.ops.views import as_weak, strong

_ONLY_ARRAYS_HAVE = ("__len__", "__iter__")
_MAY_RAISE = {
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": lambda x, y: (x + 0.0) ** y,  # as a float, since that of ints may take any time
}
_LOGICAL = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")


class ScalarTracer(Tracer):
    """It cannot change, and fails each test by which code tells an array from a number."""

    __slots__ = ()
    __len__ = __iter__ = None  # type: ignore[assignment]
    _view_by = Traced._view_by

    def __getattribute__(self, name: str) -> Any:
        if name in _ONLY_ARRAYS_HAVE:
            raise AttributeError(name)
        return object.__getattribute__(self, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        kind: type = self.dtype.type
        return type(kind().item()) if self._type.weak else kind

    def to_entry(self) -> Entry:
        self._trace.check_open()
        return self._entry

    def _operate(self, op: Op, operands: tuple[Any, ...]) -> Any:
        """Among Python numbers, the result is a Python number or truth value."""
        trace = self._trace
        if (result := trace.control.operate(op, operands, True)) is not None:
            return result
        # Python repeats a sequence, or compares with text, once the number has declined.
        if any(type(x) in (str, type(None)) for x in operands):
            return NotImplemented
        if op.name == "multiply" and any(isinstance(x, list | tuple) for x in operands):
            return NotImplemented
        is_logical = op.name in _LOGICAL and (op.name != "invert" or trace.is_in_body)
        if not is_logical and all(map(_is_python_number, operands)):
            operands = tuple(x.as_int() if type(x) is TracedTruth else x for x in operands)
        result = self._apply(op, operands)
        if not all(map(_is_python_number, operands)):
            return result
        if op.name in _MAY_RAISE:
            raise_if_handled(self._trace, _MAY_RAISE[op.name], operands)
        if result.dtype.kind == "i":
            result = self._checked(op.name, result, *operands)
        if result.dtype.kind != "b":
            return self._wrap(as_weak(result))
        return result._as_truth() if not trace.is_in_body else TracedTruth(trace, result.to_entry())

    def _as_truth(self) -> Any:
        if self._trace.control.can_compile:
            return TracedTruth(self._trace, self.to_entry())
        return super()._as_truth()

    def _checked(self, name: str, *values: object) -> Entry:
        path = [condition for body in self._trace.bodies for condition in body.path]
        return with_python_errors(name, path, *map(as_entry, values))

    def __divmod__(self, other: object) -> object:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> object:
        return other // self, other % self

    def __getitem__(self, key: Any) -> Any:
        return self._wrap(subscript(self, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        raise ArgumentError("a number has no elements to assign to")

    def _update(self, result: Any) -> Any:
        return result

    def copy(self, order: str = "C") -> Any:
        return self

    def conj(self) -> Any:
        result = super().conj()
        return self._wrap(as_weak(result)) if self._type.weak and result is not self else result

    conjugate = conj

    def _concrete(self) -> Any:
        value = super()._concrete()
        return value.item() if self._type.weak else value

    def truncated(self) -> Any:
        """`int`. Inside a loop it stays traced. Elsewhere it mostly sizes or indexes things."""
        if (whole := self._trace.control.convert(int, [self])) is not None:
            return whole
        if self._trace.is_in_body and self.dtype.kind != "c":
            x = strong(self.to_entry())
            return self._trace.python_number(self._checked("int", cast(x, np.dtype(int)), x))
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            return super().__round__(digits)
        whole: Any = np.rint(self) if self.dtype.kind == "f" else self
        return whole.truncated()

    def __hash__(self) -> int:
        return hash(self._concrete())


class TracedTruth(ScalarTracer):
    """A comparison of Python numbers. Unlike NumPy's, it adds up as an int does."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return bool

    def _concrete(self) -> Any:
        return bool(self)

    def __index__(self) -> int:
        return int(bool(self))

    def as_int(self) -> Any:
        return self._trace.python_number(cast(self.to_entry(), np.dtype(int)))


def _is_python_number(x: Any) -> bool:
    if type(x) is TracedTruth:
        return True
    return isinstance(x, int | float | complex) and not isinstance(x, np.generic)


def raise_if_handled(trace: Any, function: Callable[..., Any], numbers: Sequence[Any]) -> None:
    """Branches on Python's error for these numbers, if traced code would catch it."""
    kinds = [ValueError] if getattr(function, "__module__", "") in ("math", "cmath") else []
    if trace.handlers.may_catch(ZeroDivisionError, OverflowError, *kinds):
        values = trace.decide(trace.as_array(list(numbers)).to_entry(), _failure_of(function))
        function(*values.tolist())


@functools.cache
def _failure_of(function: Callable[..., Any]) -> Callable[[Any], str | None]:
    """The outcome that tells which error the function raises for an array of its arguments."""

    def outcome(values: Any) -> str | None:
        try:
            function(*values.tolist())
        except (ValueError, ArithmeticError) as error:
            return type(error).__name__
        return None

    return outcome
