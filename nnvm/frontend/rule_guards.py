"""Guards the state that users' rules of operators read.

A rule builds nodes from symbols, perhaps inside a subgraph, where the inputs of the plan are out of
reach. So the arrays that it captures become constants, and each call compares their contents.
"""

from collections.abc import Callable, Hashable, Mapping
from types import CellType, CodeType
from typing import NoReturn, TypeVar

import numpy as np

from nnvm._core.calls.tape import Tape
from nnvm._core.graph.values import plain_array
from nnvm.errors import GradientError, TraceError
from nnvm.frontend.capture import Capture, StandInCapture
from nnvm.frontend.capture.approach import Approach
from nnvm.frontend.capture.copies import copy_buffer
from nnvm.frontend.capture.purity import may_be_folded
from nnvm.frontend.recording import Recording

Result = TypeVar("Result")


class RuleGuards:
    """What the rules in one stage have read. `tape` grows with each, and needs no values."""

    def __init__(self) -> None:
        self.recording = Recording([])
        self.tape = self.recording.open_tape
        recorder = _Recorder(self.recording, self._array)
        self._capture: Capture = StandInCapture(
            recorder, _NoSubstitutes(self.recording), Approach()
        )

    def call(self, rule: Callable[..., Result], /, *args: object, **kwargs: object) -> Result:
        result: Result = self._capture.view(rule)(*args, **kwargs)
        if changes := self._capture.changes():
            raise TraceError(f"a rule changes `{changes[0].key}`, but runs only while it is traced")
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
        self.array, self.number = array, recording.value

    def is_traced(self, value: object) -> bool:
        return False

    def is_in_region(self) -> bool:
        return False

    def branch(self, slot: int, outcome: Callable[[object], Hashable]) -> None:
        self.expect(self.call(outcome, slot))

    def stop(self, signal: BaseException) -> NoReturn:
        raise TraceError("a rule changes a captured list, but runs only while it is traced")


class _Refused:
    """It may be passed around, but raises when it is used."""

    def __init__(self, real: object) -> None:
        self._real = real

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        name = getattr(self._real, "__name__", type(self._real).__name__)
        raise TraceError(f"a rule uses `{name}`, which would run only while it is traced")

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._real)  # type: ignore[arg-type]

    __getattr__ = __iter__ = __getitem__ = __len__ = __bool__ = __call__


class _NoSubstitutes:
    """Symbols need none."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def find(self, value: object) -> object:
        is_function = callable(value) and not isinstance(value, type) and may_be_folded(value)
        return value if is_function or isinstance(value, np.ufunc) else None

    def callee(self, function: object) -> object:
        return function

    def foreign(self, slot: int) -> object:
        return _Refused(self._recording.value(slot))

    def methods_for(self, cls: type) -> dict[str, object]:
        return {}

    def count_effects(self) -> int:
        return 0

    def rewritten(
        self, code: CodeType, namespace: Mapping[str, object]
    ) -> tuple[CodeType, dict[str, CellType]]:
        return code, {}
