"""The tape of reads that later calls replay, and the values it can compare."""

from collections.abc import Callable, Hashable, Mapping
from types import CellType, CodeType
from typing import Any, NoReturn, Protocol

import numpy as np

MISSING: Any = object()

_PLAIN_TYPES = frozenset(
    {type(None), type(...), bool, int, float, complex, str, bytes}
    | {np.dtype(code).type for code in np.typecodes["All"] if code not in "OV"}
)


def is_plain(value: object) -> bool:
    """Whether a value is immutable throughout, so that it can stand for itself."""
    if type(value) is tuple:
        return all(map(is_plain, value))
    return type(value) in _PLAIN_TYPES


class Recorder(Protocol):
    """Records instructions over numbered slots. Each later call replays them in order."""

    def hold(self, value: object, /) -> int:
        """A slot that always holds this very object."""

    def call(self, function: Callable[..., Any], /, *slots: int) -> int:
        """A slot for the function's result, evaluated now and on each later call."""

    def value(self, slot: int, /) -> Any:
        """What the slot holds now."""

    def expect(self, slot: int, /) -> None:
        """Trace again unless the slot holds the same object, or an equal plain value."""

    def expect_address(self, slot: int, /) -> None:
        """Trace again unless the slot holds the same object, or one that has taken its place."""

    def array(self, slot: int, /) -> Any:
        """The tracer that makes the slot's array a run-time input."""

    def number(self, slot: int, /) -> Any:
        """The same for a number."""

    def branch(self, slot: int, outcome: Callable[[Any], Hashable], /) -> object:
        """As `expect`, but the plans for other outcomes of the value stay."""

    def is_in_region(self) -> bool:
        """Whether a compiled loop or branch is being traced."""

    def stop(self, signal: BaseException, /) -> NoReturn:
        """Ends the trace, whatever traced code catches."""

    def is_traced(self, value: object, /) -> bool:
        """Whether the value is a tracer."""


class Substitutes(Protocol):
    def find(self, value: object, /) -> Any:
        """What traced code gets for a library's function or object, or None."""

    def methods_for(self, cls: type) -> dict[str, Any]:
        """The methods to override in a library's class."""

    def callee(self, function: object, /) -> Any:
        """What it calls in the place of a function or a class."""

    def foreign(self, slot: int, /) -> Any:
        """What it gets for an object that only steps can use."""

    def count_effects(self) -> int:
        """It grows with each draw, each other effect and each write to captured state."""

    def rewritten(
        self, code: CodeType, namespace: Mapping[str, object]
    ) -> tuple[CodeType, dict[str, CellType]]:
        """The code to run in the place of a user's, and the cells of its further free variables."""


class Tape:
    """A recorder that is never asked the same thing twice.

    An object that was found in a slot is read through that slot, so the tape need not hold it.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._held: dict[object, int] = {}
        self._calls: dict[object, int] = {}
        self._settled: set[int] = set()
        self._found: set[int] = set()
        self.value = recorder.value

    def hold(self, value: object) -> int:
        """A slot that has this object on every call that passes the guards."""
        key = (value,) if type(value) in (str, int) else id(value)
        if key not in self._held:
            self._held[key] = self._recorder.hold(value)
            self._settled.add(self._held[key])
        return self._held[key]

    def call(self, function: Callable[..., Any], *slots: int) -> int:
        key = (function, slots)
        if key not in self._calls:
            self._calls[key] = self._recorder.call(function, *slots)
        return self._calls[key]

    def read(self, function: Callable[..., Any], *arguments: object) -> int:
        """Like `call`, for arguments that are the same objects on every call."""
        return self.call(function, *map(self.hold, arguments))

    def expect(self, slot: int) -> Any:
        """Guard the slot and return its value."""
        if slot not in self._settled:
            self._settled.add(slot)
            self._recorder.expect(slot)
        return self.value(slot)

    def expect_address(self, slot: int) -> Any:
        """As `expect`, for an object of which every use is read through the tape."""
        if slot not in self._settled:
            self._settled.add(slot)
            self._recorder.expect_address(slot)
        return self.value(slot)

    def find_in(self, slot: int) -> None:
        """From here on, reads of the slot's object go through that slot."""
        key = id(self.value(slot))
        if self._held.setdefault(key, slot) == slot:
            self._found.add(key)

    def was_found(self, value: object) -> bool:
        return id(value) in self._found
