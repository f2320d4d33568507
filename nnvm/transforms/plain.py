"""`jit`, and the compiling of transforms that are called with their function and its arguments."""

import functools
from collections.abc import Callable
from typing import Any

from nnvm._support.context import ACTIVE_TRACE
from nnvm.frontend.trace import Trace
from nnvm.transforms.compiled import Args, Compiled, CompiledFunction, Kwargs

_MOST_FUNCTIONS_KEPT = 32


def jit(function: Callable[..., Any], strict: bool = False) -> CompiledFunction:
    """`function`, compiled to native loops on its first call with each shape and dtype.

    What cannot be compiled runs in Python. With `strict`, it is an error instead.
    """
    return CompiledFunction(function, strict)


class _Applied(Compiled):
    _runs_python = True

    def __init__(self, transform: Callable[..., Any]) -> None:
        super().__init__(transform.__name__.lstrip("_"))
        self._transform = transform

    def _inline(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        return self._transform(trace, *args, **kwargs)


@functools.lru_cache(_MOST_FUNCTIONS_KEPT)
def _applied(transform: Callable[..., Any], function_id: int) -> _Applied:
    """Each function has plans of its own, and those of functions long unused are dropped."""
    return _Applied(transform)


def call_traced(transform: Callable[..., Any], function: Any, *args: Any) -> Any:
    """`transform(trace, function, *args)`, in the trace that is running or else in its own."""
    if (trace := ACTIVE_TRACE.get()) is not None:
        return transform(trace, function, *args)
    owner = getattr(function, "__self__", function)  # a bound method is new at each access
    return _applied(transform, id(owner))(function, *args)
