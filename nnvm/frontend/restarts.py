"""Traces a function again when it turns out to need another way of tracing."""

from collections.abc import Callable
from typing import TypeVar

from nnvm._core.calls.dispatch import DEBUG_NANS
from nnvm._core.calls.state_lock import merge
from nnvm.errors import AliasingError, ForeignValueError, NNVMError, OverlapError, TraceError
from nnvm.frontend.context import SeparateLocks
from nnvm.frontend.control.regions import Fallback, Mode
from nnvm.frontend.control.signals import NeedsPython, NotCompilable
from nnvm.frontend.trace import Trace

Result = TypeVar("Result")

_MOST_OPERATIONS_OF_A_RETRY = 50_000  # so that a true error is soon reported


def run_traces(new_trace: Callable[[], Trace], run: Callable[[Trace], Result]) -> Result:
    mode = Mode.PYTHON if DEBUG_NANS.get() else Mode.APART
    cause, refusal = "", None
    while True:
        with new_trace() as trace:
            regions = trace.hooks.regions
            regions.mode = mode if trace.runs_here else Mode.PYTHON
            if mode is Mode.PYTHON and cause:
                regions.fallbacks[None] = Fallback("each loop and branch", None, cause)
            if refusal is not None:
                trace.most_operations = _MOST_OPERATIONS_OF_A_RETRY
            try:
                return run(trace)
            except SeparateLocks as separate:
                locks = separate.locks
            except (NeedsPython, NotCompilable) as signal:
                mode, locks, cause = Mode.PYTHON, (), signal.cause
            except OverlapError:
                if regions.mode not in (Mode.APART, Mode.WHOLE) or not trace.writes_back:
                    raise
                mode, locks = Mode.SHARED, ()
            except (AliasingError, ForeignValueError, NameError) as error:
                if not regions.count:
                    raise
                cause = error.message if isinstance(error, NNVMError) else str(error)
                is_mended = mode is Mode.APART and isinstance(error, AliasingError)
                mode, locks = Mode.WHOLE if is_mended else Mode.PYTHON, ()
            except TraceError as error:  # Python's own loops may leave more that is known.
                if refusal is not None:
                    raise refusal from None
                if not regions.count or trace.is_strict:
                    raise
                mode, locks, cause, refusal = Mode.PYTHON, (), error.message, error
        if locks:
            merge(locks)
