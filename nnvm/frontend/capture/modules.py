"""Stand-ins for modules, for a function's globals and for the builtins."""

import builtins
import importlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.containers import DictView
from nnvm.frontend.capture.effects import WRITE
from nnvm.frontend.capture.origin import is_library, package_of
from nnvm.frontend.capture.tape import MISSING, is_plain


class ModuleView(ModuleType):
    __slots__ = ("_capture", "_real")
    _capture: Capture
    _real: ModuleType

    def __getattribute__(self, name: str) -> Any:
        capture = object.__getattribute__(self, "_capture")
        real = object.__getattribute__(self, "_real")
        if name == "__class__":
            return ModuleType
        if is_library(real.__name__):
            return _library_attribute(capture, real, name)
        namespace = capture.view(vars(real))
        value = namespace.get(name, MISSING)
        if value is not MISSING:
            return value
        if "__getattr__" in namespace and not name.startswith("__"):
            return namespace["__getattr__"](name)
        return capture.read(getattr, real, name)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        capture: Capture = object.__getattribute__(self, "_capture")
        capture.refuse(f"`{self.__name__}.{name}`", WRITE)

    __delattr__ = __setattr__


def view_module(capture: Capture, real: ModuleType) -> ModuleView:
    view = ModuleView(real.__name__)
    object.__setattr__(view, "_capture", capture)
    object.__setattr__(view, "_real", real)
    return view


def _library_attribute(capture: Capture, module: ModuleType, name: str) -> Any:
    value = getattr(module, name)
    if substitute := capture.substitute_if_called(value):
        return substitute
    # A library's functions, constants and submodules stay put, so np.sin needs no guard.
    if callable(value) or is_plain(value) or isinstance(value, ModuleType):
        return capture.view(value)
    return capture.read(getattr, module, name)


class _Builtins(dict[str, Any]):
    """Looks in the globals first, because class bodies and eval skip a globals' __getitem__."""

    def __init__(self, capture: Capture, namespace: DictView) -> None:
        # The interpreter takes these two straight from the storage.
        super().__init__(__import__=self._import, __build_class__=builtins.__build_class__)
        self._capture = capture
        self._namespace = namespace

    def __missing__(self, name: str) -> Any:
        value = self._namespace.get(name, MISSING)
        if value is not MISSING:
            return value
        if not hasattr(builtins, name):
            raise KeyError(name)
        if name == "type":
            return _Type
        return _library_attribute(self._capture, builtins, name)

    def _import(self, name: str, globals: object = None, *args: Any, **kwargs: Any) -> Any:
        real_globals = self._capture.unwrap(globals)
        return self._capture.view(builtins.__import__(name, real_globals, *args, **kwargs))


class _TypeCheck(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, type)


class _Type(type, metaclass=_TypeCheck):
    """The builtin `type`, but such that `type(captured_list) is list` still holds."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1:
            return type.__new__(type if cls is _Type else cls, *args, **kwargs)
        if package_of(type(args[0]).__module__) == "nnvm":
            return args[0].__class__
        return type(args[0])


def view_globals(capture: Capture, real: dict[str, Any]) -> DictView:
    view: DictView = capture.view(real)
    if not dict.__contains__(view, "__builtins__"):
        dict.update(view, __builtins__=_Builtins(capture, view), __name__=real.get("__name__"))
    return view


def _import_module(capture: Capture) -> Callable[..., Any]:
    return lambda *args, **kwargs: capture.view(importlib.import_module(*args, **kwargs))


def _getenv(capture: Capture) -> Callable[..., Any]:
    return lambda key, default=None: capture.view(os.environ).get(key, default)


# Library functions that would hand out real state, by id, with the makers of their stand-ins.
GATEWAYS = {id(importlib.import_module): _import_module, id(os.getenv): _getenv}
