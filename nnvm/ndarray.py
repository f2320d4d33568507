"""Eager arrays, and a function for each registered operator: `nd.exp(a)`, `nd.zeros((2, 3))`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.calls.storage import wrap
from nnvm._core.graph.node import holds_handles
from nnvm._core.graph.values import numeric_dtype, plain_array
from nnvm.eager.array import NDArray
from nnvm.eager.invoking import invoke, seed
from nnvm.eager.numpy_calls import run_numpy
from nnvm.ops import OPERATORS

__all__ = ["NDArray", "array", "asarray", "from_dlpack", "invoke", "seed"]


def array(source: Any, dtype: Any = None) -> Any:
    """A copy of an array, a number or nested lists, with the dtype that NumPy would choose."""
    if isinstance(source, list | tuple) and holds_handles(source):
        source = np.stack([array(item) if isinstance(item, list) else item for item in source])
    if isinstance(source, NDArray):
        return source.copy() if dtype is None else source.astype(dtype)
    if hasattr(source, "__array__"):
        source = plain_array(source)
    data = run_numpy(np.array, source, None if dtype is None else numeric_dtype(dtype))
    return wrap(data.astype(numeric_dtype(data.dtype), copy=False))


def asarray(source: Any, dtype: Any = None) -> Any:
    """As `array`, but it shares the memory of an array that has that dtype."""
    is_array = isinstance(source, NDArray | np.ndarray)
    if not is_array or (dtype is not None and source.dtype != numeric_dtype(dtype)):
        return array(source, dtype)
    return source if isinstance(source, NDArray) else NDArray(source)


def from_dlpack(source: Any) -> NDArray:
    """An array on the memory of another library's."""
    return NDArray(np.from_dlpack(source))


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_") or name not in OPERATORS:
        raise AttributeError(f"module 'nnvm.ndarray' has no attribute '{name}'")
    function = functools.partial(invoke, name)
    function.__doc__ = OPERATORS[name].doc
    return function


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in OPERATORS if not name.startswith("_"))})
