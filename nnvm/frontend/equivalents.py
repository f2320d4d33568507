"""Functions of other packages that compute what one of NumPy's does, but cannot be followed."""

import functools
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from nnvm.frontend.capture.purity import Manner
from nnvm.frontend.context import TraceContext
from nnvm.frontend.tracer import Tracer

_BOTTLENECK = ("nansum", "nanmean", "nanstd", "nanvar", "nanmin", "nanmax", "median", "nanmedian")


def find_equivalent(trace: TraceContext[Tracer], function: Any) -> Callable[..., Any] | None:
    """It goes by what `functools.wraps` does not copy."""
    name = getattr(function, "__name__", "")
    is_builtin = type(function) is BuiltinFunctionType
    home = function.__globals__.get("__name__", "") if type(function) is FunctionType else ""
    if home.endswith("array_api_compat.numpy.linalg") and name == "solve":
        solve: Callable[..., Any] = trace.capture.view(np.linalg.solve)
        return solve
    if is_builtin and function.__module__ == "bottleneck.reduce" and name in _BOTTLENECK:
        return functools.partial(_reduce, trace, function)
    return None


def _reduce(trace: TraceContext[Tracer], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Bottleneck has rules of its own for other dtypes, and gives Python's floats."""
    is_double = bool(args) and type(args[0]) is Tracer and args[0].dtype == np.float64
    if not (is_double and args[0].size and len(args) < 3 and kwargs.keys() <= {"axis", "ddof"}):
        return trace.steps.call(function, args, kwargs, manner=Manner.PURE)
    result = trace.capture.view(getattr(np, function.__name__))(*args, **kwargs)
    return result if np.ndim(result) else trace.substitutes.callee(float)(result)
