"""Makes the call of a step look as if the user's line had made it, under its settings."""

import contextlib
import functools
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from nnvm.frontend.capture.origin import package_of
from nnvm.frontend.handlers import traced_frames
from nnvm.frontend.steps.requests import Request

Caller = Callable[[Any, tuple[Any, ...], dict[str, Any]], object]
Setting = Callable[[], contextlib.AbstractContextManager[object]]


# On one line, as a copy of it takes the place of one line of the user's.
_call: Caller = lambda callee, args, kwargs: callee(*args, **kwargs)  # noqa: E731


def caller_for(
    request: Request, filters: Sequence[Sequence[Callable[[], object]]], sets_floats: bool
) -> Caller:
    """`filters` has those of each `warnings.catch_warnings` that is open."""
    if request.real is warnings.warn:
        level: Any = request.args[2] if request.args[2:] else request.kwargs.get("stacklevel", 1)
        caller = _warning_caller(operator.index(level))
    else:
        caller = _caller_at(next(traced_frames(), None))
    settings: list[Setting] = [functools.partial(_filtering, tuple(each)) for each in filters]
    if sets_floats:
        settings.append(functools.partial(np.errstate, **np.geterr()))
    return _under_settings(caller, settings)


def _caller_at(frame: FrameType | None) -> Caller:
    """Logging and warnings take the file, the line and the module from it."""
    if frame is None:
        return _call
    own, namespace = frame.f_code, frame.f_globals
    code = _call.__code__.replace(
        co_filename=own.co_filename, co_firstlineno=frame.f_lineno or 0, co_name=own.co_name
    )
    return FunctionType(code, getattr(namespace, "_real", namespace))


def _function_frames() -> Iterator[FrameType]:
    """One for each running function of the trace, though its blocks have frames of their own."""
    inner = ""
    for frame in traced_frames():
        name = frame.f_code.co_qualname.replace(".<locals>.<lambda>", "")
        if name != inner:
            yield frame
        inner = name


def _warning_caller(level: int) -> Caller:
    """For `warnings.warn`, whose `stacklevel` may lead out of the compiled function."""
    frames = list(_function_frames())
    inside = _caller_at(frames[max(level, 1) - 1]) if 0 < len(frames) >= level else None
    beyond = max(level - len(frames) - 1, 0)

    def call(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        caller = inside or _caller_at(_frame_outside(beyond))
        return caller(callee, args[:2], kwargs | {"stacklevel": 1})

    return call


def _frame_outside(steps: int) -> FrameType | None:
    """So many frames above the caller of the compiled function, be that being traced or not."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = dict.get(frame.f_globals, "__name__")
        if module == "nnvm.frontend.restarts":
            frames.clear()
        elif package_of(module) != "nnvm":
            frames.append(frame)
        frame = frame.f_back
    return frames[min(steps, len(frames) - 1)] if frames else None


def _under_settings(caller: Caller, settings: Sequence[Setting]) -> Caller:
    def call(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        with contextlib.ExitStack() as stack:
            for setting in settings:
                stack.enter_context(setting())
            return caller(callee, args, kwargs)

    return call if settings else caller


@contextlib.contextmanager
def _filtering(filters: Sequence[Callable[[], object]]) -> Iterator[None]:
    with warnings.catch_warnings():
        for add in filters:
            add()
        yield
