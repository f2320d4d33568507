"""The `try` and `with` blocks of rewritten code, which tell the trace what they may catch."""

import contextlib
import io
from types import TracebackType
from typing import Any

import numpy as np

from nnvm._support.float_errors import asked_modes
from nnvm.frontend.capture.origin import package_of
from nnvm.frontend.context import TraceContext
from nnvm.frontend.handlers import Caught, everything, is_signal
from nnvm.frontend.steps.foreign import is_foreign
from nnvm.frontend.tracer import Tracer


class Try:
    def __init__(self, trace: TraceContext[Tracer], caught: Caught) -> None:
        self._handlers, self._caught = trace.handlers, caught

    def __enter__(self) -> None:
        self._handlers.add(self._caught)

    def __exit__(self, *error: object) -> None:
        self._handlers.open.remove(self._caught)


class With:
    def __init__(self, trace: TraceContext[Tracer], manager: Any) -> None:
        self._trace, self._manager = trace, manager
        self._caught = None if _lets_all_through(manager) else lambda: _swallowed_by(manager)

    def __enter__(self) -> object:
        trace, manager = self._trace, self._manager
        if not hasattr(type(manager), "__exit__"):
            with manager:  # which raises Python's error
                pass
        if is_foreign(manager):
            value = trace.steps.enter(manager, is_explicit=True)
        else:
            value = trace.substitutes.callee(type(manager).__enter__)(manager)
        if self._caught is not None:
            trace.handlers.add(self._caught)
        if type(manager) is np.errstate and trace.control.is_open and asked_modes():
            manager.__exit__(None, None, None)
            trace.control.refuse("floating-point errors are set to raise")
        return value

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> object:
        trace, manager = self._trace, self._manager
        if self._caught is not None:
            trace.handlers.open.remove(self._caught)
        is_ours = error is not None and (is_signal(error) or trace.failure is not None)
        if is_foreign(manager):
            return not is_ours and trace.steps.leave(manager, error, is_explicit=True)
        leave = trace.substitutes.callee(type(manager).__exit__)
        if not leave(manager, kind, error, traceback) or is_ours or error is None:
            return False
        trace.handlers.note_caught(None)
        return True


def _lets_all_through(manager: object) -> bool:
    """Whether it need not see an error before the call ends."""
    cls = manager.__class__
    return issubclass(cls, np.errstate | io.IOBase) or package_of(cls.__module__) in (
        "tqdm",
        "nnvm",
    )


def _swallowed_by(manager: object) -> object:
    if type(manager) is contextlib.suppress:
        return tuple(vars(manager).values())
    return everything()
