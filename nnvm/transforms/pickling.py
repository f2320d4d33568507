"""Pickles a compiled function, also one that took its function's name as a decorator."""

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Protocol


class Wrapper(Protocol):
    __wrapped__: Callable[..., object]


def reduce_compiled(compiled: Wrapper, settings: tuple[object, ...]) -> str | tuple[object, ...]:
    function, name = compiled.__wrapped__, getattr(compiled, "__qualname__", "")
    is_named = _look_up(compiled.__module__, name) is compiled
    # The workers of joblib and Dask lack the main module, and are sent the code of its functions.
    if is_named and compiled.__module__ != "__main__":
        return name
    if type(function) is FunctionType:
        _name_by_its_wrappers(function)
    return _restore, (type(compiled), function, settings, name, is_named)


def _look_up(module: str, name: str) -> object:
    found: object = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _name_by_its_wrappers(function: FunctionType) -> None:
    """Gives a decorated function the name under which `pickle` can find it."""
    name = function.__qualname__
    found = _look_up(function.__module__, name)
    while found is not function and hasattr(found, "__wrapped__"):
        found, name = found.__wrapped__, f"{name}.__wrapped__"
    if found is function:
        function.__qualname__ = name


def _restore(
    cls: Callable[..., Wrapper],
    function: Callable[..., object],
    settings: tuple[object, ...],
    name: str,
    is_named: bool,
) -> object:
    """The object that this process already has keeps its plans."""
    found = _look_up("__main__", name) if is_named else None
    if getattr(found, "__wrapped__", None) is function:
        return found
    compiled = cls(function, *settings)
    if name:
        vars(compiled)["__qualname__"] = name
    return compiled
