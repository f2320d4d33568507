"""Chooses the kind of stand-in for each object that traced code reaches."""

import gc
import os
from collections.abc import Callable
from types import MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

from nnvm.frontend.capture import classes, containers, effects, functions, layout, modules, origin
from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.foreign import view_foreign
from nnvm.frontend.capture.instances import is_all_fields, view_instance
from nnvm.frontend.capture.refusals import refused, restricted_class


def _view_mapping_proxy(capture: Capture, real: object) -> MappingProxyType[object, object]:
    (mapping,) = gc.get_referents(real)
    return MappingProxyType(capture.view(mapping))


_VIEWERS: dict[type, Callable[[Capture, Any], Any]] = {
    **functions.VIEWERS,
    list: containers.view_collection,
    set: containers.view_collection,
    dict: containers.view_mapping,
    type(os.environ): containers.view_mapping,
    MappingProxyType: _view_mapping_proxy,
    SimpleNamespace: view_instance,
}


class StandInCapture(Capture):
    """An object of nnvm's stands for itself, unless it has a method `_stand_in(capture)`."""

    def unwrap(self, value: Any) -> Any:
        if id(value) in self._reals:
            return self._reals[id(value)]
        cls = type(value)
        if isinstance(cls, classes.ShadowType) and id(cls) in self._reals:
            return layout.recast(value, self._reals[id(cls)])
        return value

    def _is_read_on_each_call(self, value: object) -> bool:
        if type(value) in (dict, list, SimpleNamespace):
            return True
        return not type(value).__weakrefoffset__ and is_all_fields(value)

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
        if value is not os.environ and (effect := effects.effect_of(value)):
            return refused(self, value, effect)
        if (substitute := self.substitutes.find(value)) is not None:
            return substitute
        if cls in _VIEWERS:
            return _VIEWERS[cls](self, value)
        if issubclass(cls, type):
            if classes.needs_shadow(value):
                return classes.shadow_of(self, value)
            return restricted_class(self, value)
        is_namespace = (cls.__module__, cls.__name__) == ("argparse", "Namespace")
        if is_namespace or classes.needs_shadow(cls):
            return view_instance(self, value)
        return view_foreign(self, value)
