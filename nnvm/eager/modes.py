"""Whether operations are recorded, and whether they train. Each thread starts with both off."""

import contextlib
from contextvars import ContextVar, Token
from typing import Self

from nnvm._core.eager.recording import RECORDING
from nnvm._support.context import ACTIVE_TRACE
from nnvm.eager import branches

_TRAINING = ContextVar("nnvm.training", default=False)


class _Scope(contextlib.ContextDecorator):
    def __init__(self, recording: bool | None, training: bool) -> None:
        self._recording, self._training = recording, training
        self._entered: list[tuple[Token[bool | None], Token[bool]]] = []

    def _recreate_cm(self) -> Self:
        """A decorated function may run in several threads at once."""
        return type(self)(self._recording, self._training)

    def __enter__(self) -> None:
        if self._recording and RECORDING.get() is None:
            branches.start_over()
        recording = RECORDING.get() if self._recording is None else self._recording
        self._entered.append((RECORDING.set(recording), _TRAINING.set(self._training)))

    def __exit__(self, *error: object) -> None:
        recording, training = self._entered.pop()
        RECORDING.reset(recording)
        _TRAINING.reset(training)


def record(train_mode: bool = True) -> _Scope:
    """Within it, operations on arrays that have had `attach_grad` are recorded."""
    return _Scope(True, bool(train_mode))


def pause(train_mode: bool = False) -> _Scope:
    """Within it, nothing is recorded."""
    return _Scope(False, bool(train_mode))


def train_mode() -> _Scope:
    """Within it, operators such as `dropout` train. Recording stays as it is."""
    return _Scope(None, True)


def predict_mode() -> _Scope:
    """Within it, no operator trains. Recording stays as it is."""
    return _Scope(None, False)


def is_recording() -> bool:
    if (trace := ACTIVE_TRACE.get()) is not None:
        trace.depend_on_context(RECORDING.get)
    return bool(RECORDING.get())


def is_training() -> bool:
    if (trace := ACTIVE_TRACE.get()) is not None:
        trace.depend_on_context(_TRAINING.get)
    return _TRAINING.get()
