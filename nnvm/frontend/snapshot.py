"""Notices changes to Python objects, which happen once in a trace and never in its plan."""

import functools
from collections.abc import Callable, Mapping
from types import CellType, FunctionType, MethodType
from typing import Any

from nnvm._core.calls.trees import split
from nnvm.frontend.capture.classes import ShadowType


class Snapshot:
    """What `root` holds now, through containers, closures and objects made in the trace.

    It stops at objects that are `watched` by other means.
    """

    def __init__(self, root: Any, watched: Callable[[Any], bool]) -> None:
        self._contents: dict[int, tuple[Any, Mapping[Any, Any]]] = {}
        pending = [root]
        while pending:
            value = pending.pop()
            if id(value) in self._contents or watched(value):
                continue
            if (parts := _parts_of(value)) is not None:
                self._contents[id(value)] = value, parts
                pending += parts.values()

    def has_changed(self) -> bool:
        return not all(_holds(value, parts) for value, parts in self._contents.values())


def _holds(value: Any, before: Mapping[Any, Any]) -> bool:
    now = _parts_of(value) or {}
    # An object may gain attributes, as `cached_property` makes it do.
    has_grown = type(value) in (list, dict) and len(now) != len(before)
    return not has_grown and all(key in now and now[key] is old for key, old in before.items())


def _parts_of(value: Any) -> Mapping[Any, Any] | None:
    kind = type(value)
    if kind is FunctionType:
        return dict(enumerate([*(value.__closure__ or ()), *(value.__defaults__ or ())]))
    if kind is MethodType:
        return {"function": value.__func__, "owner": value.__self__}
    if kind is functools.partial:
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if kind is CellType:
        try:
            return {"contents": value.cell_contents}
        except ValueError:  # not assigned yet
            return {}
    if hasattr(kind, "__next__"):  # its progress cannot be seen, so it counts as changed
        return {"progress": object()}
    if (parts := split(value)) is not None:
        (_, keys), children = parts
        return dict(zip(keys or range(len(children)), children, strict=True))
    return dict(getattr(value, "__dict__", {})) if isinstance(kind, ShadowType) else None
