"""Notices changes to Python objects, which happen once in a trace and never in its plan."""

import functools
import operator
from collections.abc import Mapping
from types import CellType, FunctionType, MethodType
from typing import Any

from nnvm._core.calls.trees import split
from nnvm.frontend.capture import Capture
from nnvm.frontend.capture.classes import ShadowType


class Snapshot:
    """What `root` holds now, through containers, closures and objects made in the trace.

    It stops at the stand-ins for captured objects, and asks the capture about those.
    """

    def __init__(self, root: Any, capture: Capture) -> None:
        self._capture, self._written, watched = capture, _written(capture), capture.is_stand_in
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
        now = _written(self._capture)
        if len(now) != len(self._written) or not all(map(operator.is_, now, self._written)):
            return True
        return not all(_holds(value, parts) for value, parts in self._contents.values())


def _written(capture: Capture) -> list[object]:
    values = [change.value for holder in capture.holders for change in holder.changes()]
    return [item for x in values for item in (x if type(x) is list else [x])]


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
