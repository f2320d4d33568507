"""Writes the tapes of a trace, and does what they say as it goes."""

from collections.abc import Callable
from typing import Any

from nnvm._core.calls.journal import Journal
from nnvm._core.calls.tape import Tape
from nnvm._core.runtime.program import ArrayLayout


class Recording:
    """Slots from zero up index `values`, which each call fills anew. Those below hold constants.

    Once one of the `referents` has died, no call can pass the tape.
    """

    def __init__(self, values: list[Any], journal: Journal | None = None) -> None:
        self.values, self.journal = values, journal
        self._journal_slot: int | None = None
        self.referents: list[object] = []
        self.held: list[Any] = []
        self.open_tape = Tape()

    def hold(self, value: Any) -> int:
        self.held.append(value)
        return -len(self.held)

    def value(self, slot: int) -> Any:
        return self.values[slot] if slot >= 0 else self.held[-1 - slot]

    def call(self, function: Callable[..., Any], *slots: int) -> int:
        arguments = tuple(map(self.value, slots))
        try:
            self.values.append(function(*arguments))
        except Exception:
            # The traced function may catch this, and what it does then holds only while it raises.
            self.expect(self.call(_error_of, self.hold(function), *slots))
            raise
        self.open_tape.call(function, slots, arguments)
        return len(self.values) - 1

    def step(self, step: Callable[..., Any], *slots: int) -> int:
        """As `call`, for a function that has effects and does not raise."""
        arguments = tuple(map(self.value, slots))
        self.values.append(step(*arguments))
        self.open_tape.call(step, slots, arguments, is_step=True)
        return len(self.values) - 1

    def journal_slot(self) -> int:
        if self._journal_slot is None:
            self._journal_slot = len(self.values)
            self.values.append(self.journal)
            self.open_tape.start_journal()
        return self._journal_slot

    def assume(self, read: Callable[[], object], value: object) -> int:
        """As `call`, for a function whose result at the start of this call is known."""
        self.values.append(value)
        self.open_tape.call(read, (), ())
        return len(self.values) - 1

    def expect(self, slot: int) -> None:
        """Guards the slot's object, or its value if it is plain."""
        value = self.value(slot)
        if slot >= 0 and type(value).__weakrefoffset__:
            self.referents.append(value)
            self.open_tape.expect_referent(slot, value)
        else:
            self.open_tape.expect_value(slot, value)

    def expect_address(self, slot: int) -> None:
        """For an object of which all that is used will be read through this slot."""
        if type(self.value(slot)).__weakrefoffset__:
            self.expect(slot)
        elif slot >= 0:
            self.open_tape.expect_address(slot, self.value(slot))

    def expect_layout(self, slot: int) -> None:
        self.open_tape.expect_layout(slot, ArrayLayout.of(self.values[slot]))

    def in_values(self, slot: int) -> int:
        """A slot that a program or a result can read."""
        return slot if slot >= 0 else self.call(_same, slot)

    def cut(self) -> Tape:
        """All that was recorded since the last cut."""
        tape, self.open_tape = self.open_tape, Tape()
        return tape

    def close(self) -> None:
        """Lets go of the call's objects, which would otherwise wait for the cycle collector."""
        for objects in (self.values, self.held, self.referents):
            objects.clear()
        self.cut()
        self.journal = None


def _error_of(function: Callable[..., Any], *arguments: Any) -> type | None:
    try:
        function(*arguments)
    except Exception as error:
        return type(error)
    return None


def _same(value: Any) -> Any:
    return value
