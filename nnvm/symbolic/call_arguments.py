"""The arguments of a call as one attribute: nested tuples that hash, pickle and go into JSON.

A tuple starts with a word for what it holds. Nothing in it can name code, other than a ufunc of
NumPy's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.graph.node import Handle
from nnvm._core.graph.values import Literal, numeric_dtype
from nnvm.ir.dynamic_attributes import Hole

_SEQUENCES: dict[str, Any] = {"tuple": tuple, "list": list}


def freeze(value: Any, hole_for: Callable[[Any], Hole]) -> Any:
    """Raises a TypeError for what a graph cannot hold, such as a function."""

    def tagged(tag: str, items: Any) -> tuple[Any, ...]:
        return (tag, *(freeze(item, hole_for) for item in items))

    if isinstance(value, Handle | Hole):
        return hole_for(value)
    if value is None or value is ... or type(value) in (int, str):
        return value
    if isinstance(value, bool):  # or else a call with True would be merged with one with 1
        return ("flag", value)
    if isinstance(value, float | complex | np.ndarray | np.number | np.bool):
        return Literal(value)
    if isinstance(value, tuple | list | range):
        return tagged("tuple" if isinstance(value, tuple) else "list", value)
    if isinstance(value, dict):
        return tagged("dict", value.items())
    if isinstance(value, slice):
        return tagged("slice", (value.start, value.stop, value.step))
    if isinstance(value, np.dtype | type):
        return ("dtype", numeric_dtype(value).name)
    if isinstance(value, np.ufunc) and vars(np).get(name := value.__name__) is value:
        return ("ufunc", name)
    raise TypeError(f"a graph cannot hold a {type(value).__name__}")


def thaw(frozen: Any, fill: Callable[[Hole], Any]) -> Any:
    """The reverse of `freeze`. It also takes the plain arrays that JSON gives for literals."""
    match frozen:
        case Hole():
            return fill(frozen)
        case Literal():
            return frozen.value if frozen.type.weak else frozen.value[()]
        case ("flag", bool(flag)):
            return flag
        case ("tuple" | "list" as kind, *items):
            return _SEQUENCES[kind](thaw(item, fill) for item in items)
        case ("dict", *items):
            return dict(thaw(item, fill) for item in items)
        case ("slice", *bounds):
            return slice(*(thaw(bound, fill) for bound in bounds))
        case ("dtype", str(name)):
            return numeric_dtype(name)
        case ("ufunc", str(name)) if isinstance(vars(np).get(name), np.ufunc):
            return vars(np)[name]
        case tuple():
            raise ValueError(f"{frozen[:2]} does not start an argument")
    return frozen
