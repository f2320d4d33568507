"""Looks into foreign objects for what a step could read or change through them."""

import gc
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm.frontend.capture.classes import ShadowType
from nnvm.frontend.capture.origin import is_installed, is_user_class, is_user_function, package_of

_MOST_VISITED = 2000
_VALUES = ("numpy", "pandas", "xarray", "astropy", "pint", "datetime", "pathlib")


class Reach(NamedTuple):
    """What foreign objects refer to, as far as Python can see."""

    arrays: list[NDArray[np.generic]]
    has_user_code: bool
    has_stand_ins: bool
    addresses: set[int]


def reach_of(objects: Iterable[object]) -> Reach:
    arrays: list[NDArray[np.generic]] = []
    pending, seen, has_user_code = list(objects), set(), False
    has_stand_ins = False
    for value in pending:
        kind = type(value)
        if id(value) in seen or issubclass(kind, type | ModuleType | str):
            continue
        seen.add(id(value))
        if issubclass(kind, np.ndarray):
            arrays.append(value)  # type: ignore[arg-type]
        elif package_of(kind.__module__) == "nnvm" or isinstance(kind, ShadowType):
            has_stand_ins = True
        elif kind is FunctionType:
            has_stand_ins |= type(value.__globals__) is not dict  # type: ignore[attr-defined]
            is_followed = is_user_function(value) and value.__module__ is not None
            has_user_code |= is_followed and not is_installed(value.__module__)
        elif len(pending) < _MOST_VISITED and package_of(kind.__module__) != "numba":
            has_user_code |= is_user_class(kind) and not is_installed(kind.__module__)
            pending += gc.get_referents(value)[:_MOST_VISITED]
    return Reach(arrays, has_user_code, has_stand_ins, seen)


def can_reach(value: object, *arrays: NDArray[np.generic]) -> bool:
    return any(np.may_share_memory(x, y) for x in reach_of([value]).arrays for y in arrays)


def is_value(example: object) -> bool:
    """Whether it is data, such as a table, rather than something that acts."""
    kind = type(example)
    if issubclass(kind, np.ndarray | str | bytes | tuple | frozenset):
        return True
    return package_of(kind.__module__) in _VALUES and not kind.__module__.startswith("numpy.random")
