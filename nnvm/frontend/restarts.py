"""Traces a function again when it turns out to need another way of tracing."""

import traceback
from collections.abc import Callable, Sequence
from typing import TypeVar

from nnvm._core.calls.dispatch import DEBUG_NANS
from nnvm._core.calls.state_lock import StateLock, merge
from nnvm.errors import (
    AliasingError,
    ForeignValueError,
    GradientError,
    NNVMError,
    OverlapError,
    TraceError,
)
from nnvm.frontend.capture.approach import LAZY_TEXT, Restart, Surprise
from nnvm.frontend.capture.origin import is_installed, is_library, package_of
from nnvm.frontend.context import SeparateLocks
from nnvm.frontend.control.regions import Mode
from nnvm.frontend.control.signals import NeedsPython, NotCompilable
from nnvm.frontend.fallbacks import Fallback
from nnvm.frontend.trace import Trace
from nnvm.passes.hopes import HopeDashed

Result = TypeVar("Result")

_MOST_OPERATIONS_OF_A_RETRY = 50_000  # so that a true error is soon reported
_MOST_RESTARTS = 64


def run_traces(new_trace: Callable[[], Trace], run: Callable[[Trace], Result]) -> Result:
    """Of the errors that no other way of tracing gets round, it raises the first."""
    mode = Mode.PYTHON if DEBUG_NANS.get() else Mode.APART
    cause, first_error, is_retry = "", None, False
    whole_depth = 0
    for _ in range(_MOST_RESTARTS):
        locks: Sequence[StateLock] = ()
        with new_trace() as trace:
            regions = trace.hooks.regions
            regions.mode = mode if trace.runs_here else Mode.PYTHON
            regions.whole_depth = whole_depth
            if mode is Mode.PYTHON and cause:
                trace.fallbacks[None] = Fallback("each loop and branch", None, cause)
            if is_retry:
                trace.most_operations = _MOST_OPERATIONS_OF_A_RETRY
            try:
                return run(trace)
            except Restart:
                pass
            except Surprise as surprise:
                trace.capture.approach.learn(surprise.site, surprise.result)
            except HopeDashed as dashed:
                trace.capture.approach.abandoned.add(dashed.hope)
            except SeparateLocks as separate:
                locks = separate.locks
            except (NeedsPython, NotCompilable) as signal:
                mode, cause = Mode.PYTHON, signal.cause
            except Exception as error:
                if trace.is_committed or trace.stager.failed_run:
                    raise
                if (other := _other_mode(trace, error)) is not None:
                    mode, whole_depth = other, regions.depth if other is Mode.WHOLE else 0
                    cause = error.message if isinstance(error, NNVMError) else str(error)
                    continue
                first_error = first_error or error
                if _gives_up_a_part(trace, error):
                    continue
                if (
                    is_retry
                    or trace.is_strict
                    or not (regions.count and isinstance(error, TraceError | GradientError))
                ):
                    raise (first_error if isinstance(error, TypeError) else error) from None
                # Python's own loops may leave more that is known.
                mode, cause, is_retry = Mode.PYTHON, error.message, True
        if locks:
            merge(locks)
    raise TraceError(f"the function has been traced {_MOST_RESTARTS} times in one call")


def _other_mode(trace: Trace, error: Exception) -> Mode | None:
    """For an error that comes from how regions keep track of arrays and variables."""
    regions = trace.hooks.regions
    if isinstance(error, OverlapError):
        is_apart = regions.mode in (Mode.APART, Mode.WHOLE)
        return Mode.SHARED if is_apart and trace.writes_back else None
    if not (regions.count and isinstance(error, AliasingError | ForeignValueError | NameError)):
        return None
    is_mended = regions.mode is Mode.APART and isinstance(error, AliasingError)
    return Mode.WHOLE if is_mended else Mode.PYTHON


def _gives_up_a_part(trace: Trace, error: Exception) -> bool:
    """Whether something that may be the cause will be done another way."""
    abandoned = trace.capture.approach.abandoned
    if trace.steps.has_lazy_text and isinstance(error, TypeError) and not trace.steps.has_refused:
        abandoned.add(LAZY_TEXT)
        return True
    if trace.is_strict or isinstance(error, GradientError) or not trace.runs_python:
        return False
    frames = traceback.walk_tb(error.__traceback__)
    modules = [dict.get(frame.f_globals, "__name__") for frame, _ in frames]
    first, *others = [x for x in modules if not is_library(x)] or [None]
    inner = next(
        (x for x in others if is_installed(x) and package_of(x) != package_of(first)), None
    )
    if inner is None or package_of(inner) in abandoned:
        return False
    abandoned.add(package_of(inner))
    return True
