"""Stand-ins for modules, for a function's globals and for the builtins."""

import builtins
import importlib
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from nnvm.errors import TraceError
from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.holders import Items
from nnvm.frontend.capture.mappings import DictView
from nnvm.frontend.capture.origin import is_library, package_of
from nnvm.frontend.capture.tape import MISSING
from nnvm.frontend.syntax import HELPER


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
            return capture.as_named(_library_attribute(capture, real, name))
        namespace = capture.view(vars(real))
        value = namespace.get(name, MISSING)
        if value is not MISSING:
            return value
        if "__getattr__" in namespace and not name.startswith("__"):
            return namespace["__getattr__"](name)
        return capture.read(getattr, real, name)

    def __setattr__(self, name: str, value: object = MISSING) -> None:
        capture, real = (object.__getattribute__(self, x) for x in ModuleView.__slots__)
        if is_library(real.__name__):
            raise TraceError(f"the function changes `{real.__name__}.{name}`")
        capture.view(vars(real))[name] = value

    __delattr__ = __setattr__


def view_module(capture: Capture, real: ModuleType) -> ModuleView:
    view = ModuleView(real.__name__)
    object.__setattr__(view, "_capture", capture)
    object.__setattr__(view, "_real", real)
    return view


def _library_attribute(capture: Capture, module: ModuleType, name: str) -> Any:
    return capture.view_constant(getattr(module, name), lambda: capture.read(getattr, module, name))


class _Builtins(dict[str, Any]):
    """Looks in the globals first, because class bodies and eval skip a globals' __getitem__."""

    def __init__(self, capture: Capture, namespace: dict[str, Any]) -> None:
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
        return self._capture.as_named(_library_attribute(self._capture, builtins, name))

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
        assert isinstance(view._holder, Items)
        view._holder.is_namespace, view._is_fixed = True, is_library(real.get("__name__"))
    return view


def _import_module(capture: Capture) -> Callable[..., Any]:
    return lambda *args, **kwargs: capture.view(importlib.import_module(*args, **kwargs))


def _getenv(capture: Capture) -> Callable[..., Any]:
    return lambda key, default=None: capture.view(os.environ).get(key, default)


def _evaluating(run: Callable[..., object]) -> Callable[[Capture], Callable[..., object]]:
    def stand_in(capture: Capture) -> Callable[..., object]:
        def evaluate(text: Any, namespace: Any = None, local_names: Any = None) -> object:
            frame = sys._getframe(1)
            if namespace is None:
                namespace = frame.f_globals
                local_names = frame.f_locals if local_names is None else local_names
            elif type(namespace) is DictView and "__builtins__" not in namespace._real:
                namespace = view_globals(capture, namespace._real)
            elif type(namespace) is DictView or "__builtins__" in namespace:
                namespace = {**namespace}
                if getattr(namespace["__builtins__"], "__contains__", bool)("open"):
                    namespace["__builtins__"] = dict.get(frame.f_globals, "__builtins__")
            else:
                namespace["__builtins__"] = _Builtins(capture, {})
            text = text._concrete() if capture.is_foreign_stand_in(text) else text
            return run(text, namespace, local_names)

        return evaluate

    return stand_in


def _directory(capture: Capture) -> Callable[..., list[str]]:
    def directory(*given: object) -> list[str]:
        if not given:
            return sorted(set(sys._getframe(1).f_locals) - {HELPER})
        if not capture.is_stand_in(given[0]):
            return dir(*given)
        tape, fields = capture.tape, capture.instances.get(id(given[0]))
        names = tape.expect(tape.call(tuple, tape.read(dir, capture.real_behind(given[0]))))
        return sorted(map(str, fields.merged_keys(names))) if fields else list(names)

    return directory


def _variables(*given: object) -> dict[str, Any]:
    """`locals` and `vars`, without the helper of rewritten code."""
    if given:
        return vars(*given)
    return {name: x for name, x in sys._getframe(1).f_locals.items() if name != HELPER}


def _is_subclass(capture: Capture) -> Callable[[Any, Any], bool]:
    def real(cls: Any) -> Any:
        if type(cls) is tuple:
            return tuple(map(real, cls))
        return capture.real_behind(cls) if capture.is_foreign_stand_in(cls) else cls

    return lambda cls, others: issubclass(real(cls), real(others))


# Library functions that would hand out real state, by id, with the makers of their stand-ins.
GATEWAYS: dict[int, Callable[[Capture], object]] = {
    id(importlib.import_module): _import_module,
    id(os.getenv): _getenv,
    id(eval): _evaluating(eval),
    id(exec): _evaluating(exec),
    id(dir): _directory,
    id(locals): lambda capture: _variables,
    id(vars): lambda capture: _variables,
    id(issubclass): _is_subclass,
}
