"""Guards the state that users' rules of operators read.

A rule builds nodes from symbols, perhaps inside a subgraph, where the inputs of the plan are out of
reach. So the arrays that it captures become constants, and each call compares their contents.
"""

from collections.abc import Callable, Mapping
from types import CellType, CodeType
from typing import TypeVar

import numpy as np

from nnvm._core.calls.tape import Tape
from nnvm._core.graph.values import plain_array
from nnvm.errors import GradientError
from nnvm.frontend.capture import Capture, StandInCapture
from nnvm.frontend.capture.foreign import copy_buffer
from nnvm.frontend.recording import Recording

Result = TypeVar("Result")


class RuleGuards:
    """What the rules in one stage have read. `tape` grows with each, and needs no values."""

    def __init__(self) -> None:
        self.recording = Recording([])
        self.tape = self.recording.open_tape
        recorder = _Recorder(self.recording, self._array)
        self._capture: Capture = StandInCapture(recorder, _NoSubstitutes())

    def call(self, rule: Callable[..., Result], /, *args: object, **kwargs: object) -> Result:
        result: Result = self._capture.view(rule)(*args, **kwargs)
        self._capture.finish()
        return result

    def close(self) -> None:
        self._capture.close()
        self.recording.close()

    def _array(self, slot: int) -> object:
        if type(self.recording.value(slot)) is not np.ndarray:
            slot = self._capture.tape.call(plain_array, slot)
        return copy_buffer(self._capture, slot)


def is_unchanged(guards: Tape) -> bool:
    return guards.run([])


def check_unchanged(guards: Tape) -> None:
    """For after the forward pass. A derivative was built from the state before it."""
    if not is_unchanged(guards):
        raise GradientError(
            "a rule of a registered operator reads state that has changed since the function was "
            "called; make that state an input or an output of the operator"
        )


class _Recorder:
    def __init__(self, recording: Recording, array: Callable[[int], object]) -> None:
        self.hold, self.call, self.value = recording.hold, recording.call, recording.value
        self.expect, self.expect_address = recording.expect, recording.expect_address
        self.array = array

    def is_traced(self, value: object) -> bool:
        return False


class _NoSubstitutes:
    """Symbols need none."""

    def find(self, value: object) -> None:
        return None

    def for_call(self, cls: type) -> None:
        return None

    def methods_for(self, cls: type) -> dict[str, object]:
        return {}

    def rewritten(
        self, code: CodeType, namespace: Mapping[str, object]
    ) -> tuple[CodeType, dict[str, CellType]]:
        return code, {}
