"""The functions of `math` and `cmath`, `float` and `complex`, on traced numbers."""

import cmath
import functools
import importlib.util
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._support.extras import require
from nnvm.frontend.number import TracedNumber
from nnvm.frontend.scalar import raise_if_handled
from nnvm.frontend.traced import are_known, traced_in
from nnvm.ir.registry import OPERATORS
from nnvm.ops.elementwise import cast

_IN_BOTH_MODULES = "sin cos tan sinh cosh tanh exp log10 sqrt isnan isinf isfinite"
_FOR_REAL_NUMBERS = "exp2 expm1 log2 log1p cbrt fabs degrees radians copysign fmod floor ceil trunc"
_INVERTED = ("sin", "cos", "tan", "sinh", "cosh", "tanh")


def _logarithm(x: Any, base: Any = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _is_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    gap = np.abs(a - b)
    allowed = np.maximum(rel_tol * np.maximum(np.abs(a), np.abs(b)), abs_tol)
    return np.equal(a, b) | (np.isfinite(gap) & (gap <= allowed))


def _from_scipy(name: str, x: Any) -> Any:
    return getattr(require("scipy.special", f"a traced {name}"), name)(x)


_NEED_SCIPY: dict[Any, str] = {math.gamma: "gamma", math.lgamma: "gammaln", math.erfc: "erfc"}
ON_ARRAYS: dict[Any, Callable[..., Any]] = {
    **{getattr(math, name): getattr(np, name) for name in _FOR_REAL_NUMBERS.split()},
    **{function: functools.partial(_from_scipy, name) for function, name in _NEED_SCIPY.items()},
    math.atan2: np.arctan2,
    math.pow: np.power,
    math.hypot: lambda *sides: functools.reduce(np.hypot, sides, 0.0),
    math.erf: lambda x: x._apply(OPERATORS["erf"], (x,)),
    cmath.phase: np.angle,
}
for _module in (math, cmath):
    ON_ARRAYS |= {getattr(_module, name): getattr(np, name) for name in _IN_BOTH_MODULES.split()}
    ON_ARRAYS |= {getattr(_module, f"a{name}"): getattr(np, f"arc{name}") for name in _INVERTED}
    ON_ARRAYS |= {_module.log: _logarithm, _module.isclose: _is_close}
_GIVES_AN_INT = (math.floor, math.ceil, math.trunc)


def call_math(function: Any, *args: Any, **kwargs: Any) -> Any:
    traced = traced_in(args)
    if are_known(traced):
        return function(*args, **kwargs)
    if not kwargs and (result := traced[0]._trace.control.call_math(function, args)) is not None:
        return result
    if function is math.dist:
        return call_math(math.hypot, *(a - b for a, b in zip(*args, strict=True)))
    if function not in ON_ARRAYS:
        return function(*args, **kwargs)
    if kwargs:
        function(*[1.0] * len(args), **kwargs)  # which checks them
    elif all(type(x) is TracedNumber for x in traced):
        return traced[0]._compute(function, *args)
    if function in _NEED_SCIPY and importlib.util.find_spec("scipy") is None:
        return function(*args)
    trace = traced[0]._trace
    kind = complex if function.__self__ is cmath else float
    operands = [convert_to_python(kind, x) for x in args]
    raise_if_handled(trace, function, operands)
    result = ON_ARRAYS[function](*operands, **kwargs)
    if function in _GIVES_AN_INT:
        return result.truncated()
    return trace.python_number(result.to_entry())


def convert_to_python(cls: Any, *args: Any) -> Any:
    traced = traced_in(args)
    if not traced or are_known(traced):
        return cls(*args)
    if (result := traced[0]._trace.control.convert(cls, args)) is not None:
        return result
    if all(type(x) is TracedNumber for x in traced):
        return traced[0]._compute(cls, *args)
    if cls is complex and len(args) == 2:
        return convert_to_python(complex, args[0]) + 1j * convert_to_python(complex, args[1])
    (x,) = args
    if cls is float and x.dtype.kind == "c":
        return cls(x)
    return x._trace.python_number(cast(x._only_element(), np.dtype(cls)))
