"""Chooses the kind of stand-in for each object that traced code reaches."""

import gc
import inspect
import os
import threading
from collections.abc import Callable
from types import MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from nnvm._core.graph.values import NUMERIC_KINDS
from nnvm.frontend.capture import classes, functions, layout, lists, mappings, modules, origin
from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.copies import view_copy
from nnvm.frontend.capture.instances import is_all_fields, view_instance, view_thread_local
from nnvm.frontend.capture.library_classes import view_library_class
from nnvm.frontend.capture.purity import Manner, manner_of, may_be_folded


def _view_mapping_proxy(capture: Capture, real: object) -> MappingProxyType[object, object]:
    (mapping,) = gc.get_referents(real)
    return MappingProxyType(capture.view(mapping))


_VIEWERS: dict[type, Callable[[Capture, Any], Any]] = {
    **functions.VIEWERS,
    list: lists.view_collection,
    set: lists.view_collection,
    dict: mappings.view_mapping,
    type(os.environ): mappings.view_mapping,
    MappingProxyType: _view_mapping_proxy,
    SimpleNamespace: view_instance,
    threading.local: view_thread_local,
}


def is_foreign_class(cls: type) -> bool:
    """Whether its code can neither be followed nor be trusted with stand-ins."""
    if cls in _VIEWERS or issubclass(cls, BaseException | ModuleType | type):
        return False
    if issubclass(cls, np.ndarray):
        return cls is not np.ndarray
    if origin.package_of(cls.__module__) == "nnvm" or isinstance(cls, classes.ShadowType):
        return False
    return any(map(_is_foreign_itself, cls.__mro__[:-1]))


def _is_foreign_itself(cls: type) -> bool:
    if origin.is_user_class(cls):
        return origin.is_compiled(cls)
    return manner_of(cls) is not Manner.INERT and not may_be_folded(cls)


def _is_routine(value: object) -> bool:
    return callable(value) and inspect.isroutine(value) and hasattr(value, "__name__")


def is_foreign_data(value: object) -> bool:
    """Whether only steps can use it, and nothing but its class matters to a plan."""
    cls = type(value)
    if cls is np.ndarray:
        return value.dtype.kind not in NUMERIC_KINDS  # type: ignore[attr-defined]
    if callable(value) or cls is np.memmap:
        return False
    is_iterator = hasattr(cls, "__next__") and not origin.is_user_class(cls)
    return is_iterator or cls is np.void or is_foreign_class(cls)


class StandInCapture(Capture):
    """An object of nnvm's stands for itself, unless it has a method `_stand_in(capture)`."""

    def unwrap(self, value: Any) -> Any:
        if id(value) in self._reals:
            return self._reals[id(value)]
        cls = type(value)
        if isinstance(cls, classes.ShadowType) and id(cls) in self._reals:
            return layout.recast(value, self._reals[id(cls)])
        return value

    def follow(self, function: Any) -> Any:
        return self.once(("followed", function), lambda: functions.follow(self, function))

    def _is_read_on_each_call(self, value: object) -> bool:
        if type(value) in (dict, list, SimpleNamespace):
            return True
        return not type(value).__weakrefoffset__ and is_all_fields(value)

    def _is_foreign_data(self, value: object) -> bool:
        cls = type(value)
        if cls is np.ndarray:
            return is_foreign_data(value)
        if self.approach.abandoned and not callable(value) and self._is_abandoned(cls):
            return not issubclass(cls, BaseException)
        return self.once(("is foreign", cls), lambda: is_foreign_data(value))

    def _is_abandoned(self, definition: object) -> bool:
        module = getattr(definition, "__module__", None)
        return origin.package_of(module) in self.approach.abandoned

    def _is_foreign_callable(self, value: Any) -> bool:
        cls = type(value)
        if issubclass(cls, type):
            is_abandoned = self._is_abandoned(value) and not issubclass(value, BaseException)
            return is_abandoned or is_foreign_class(value)
        owner = getattr(value, "__self__", None) if cls in functions.BOUND else None
        if owner is not None and not isinstance(owner, ModuleType):
            return False  # Its object decides.
        if not (_is_routine(value) or isinstance(value, np.ufunc)):
            return self._is_abandoned(cls) or is_foreign_class(cls)
        if self._is_abandoned(value):
            return True
        return not origin.wraps_user_function(value) and manner_of(value) is not Manner.INERT

    def _make_stand_in(self, value: Any) -> object:
        cls = type(value)
        if id(value) in modules.GATEWAYS:
            return modules.GATEWAYS[id(value)](self)
        if origin.package_of(cls.__module__) == "nnvm":
            return value._stand_in(self) if hasattr(cls, "_stand_in") else value
        if isinstance(cls, classes.ShadowType):
            return value
        if issubclass(cls, ModuleType):
            return modules.view_module(self, value)
        if (substitute := self.substitutes.find(value)) is not None:
            return substitute
        if callable(value) and self._is_foreign_callable(value):
            return self.substitutes.foreign(self.tape.hold(value))
        if cls in _VIEWERS:
            return _VIEWERS[cls](self, value)
        if issubclass(cls, type):
            if classes.needs_shadow(value):
                return classes.shadow_of(self, value)
            return view_library_class(self, value)
        is_namespace = (cls.__module__, cls.__name__) == ("argparse", "Namespace")
        if is_namespace or classes.needs_shadow(cls):
            return view_instance(self, value)
        return view_copy(self, value)
