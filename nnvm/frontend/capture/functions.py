"""Rebuilds functions, and the wrappers around them, over stand-ins for what they capture."""

import functools
import operator
from collections.abc import Callable
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, TypeVar

from nnvm._support.context import ACTIVE_TRACE
from nnvm.errors import TraceError
from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.holders import Attributes, Cell
from nnvm.frontend.capture.mappings import DictView
from nnvm.frontend.capture.modules import view_globals
from nnvm.frontend.capture.origin import (
    is_installed,
    is_library,
    is_user_function,
    package_of,
    wraps_user_function,
)
from nnvm.frontend.capture.tape import is_plain

Callee = TypeVar("Callee")
BOUND = (MethodType, BuiltinMethodType, MethodWrapperType)


def _view_function(capture: Capture, real: FunctionType) -> Any:
    if type(real.__globals__) is DictView:
        return real  # Made during the trace.
    if is_user_function(real):
        return _rebuild(capture, real, view_globals(capture, real.__globals__))
    module = real.__globals__["__name__"]
    if package_of(module) == "nnvm" or not wraps_user_function(real):
        return real
    if module == "functools" and hasattr(real, "registry"):
        return _view_single_dispatch(capture, real)
    return _rebuild(capture, real, real.__globals__)  # A library's decorator.


def _rebuild(capture: Capture, real: FunctionType, namespace: dict[str, Any]) -> FunctionType:
    code = capture.guard(getattr, real, "__code__")  # Reloading in a notebook replaces it.
    real_cells = real.__closure__ or ()
    new_cells = [cell for cell in real_cells if not capture.knows(cell)]
    cells = dict(zip(code.co_freevars, _view_cells(capture, real), strict=True))
    running = code
    if namespace is not real.__globals__:
        running, more = capture.substitutes.rewritten(code, real.__globals__)
        cells |= more
    closure = tuple(cells[name] for name in running.co_freevars)
    function = FunctionType(running, namespace, real.__name__, None, closure)
    function.__qualname__ = real.__qualname__
    capture.remember(real, function)  # Before its cells, which may lead back to it.
    for name, cell in zip(code.co_freevars, real_cells, strict=True):
        if any(cell is new for new in new_cells):
            Cell(capture, cell, capture.view(cell), name)
    if real.__defaults__:
        function.__defaults__ = capture.read(getattr, real, "__defaults__")
    if real.__kwdefaults__:
        function.__kwdefaults__ = capture.read(getattr, real, "__kwdefaults__").copy()
    attributes = Attributes(capture, real, vars(function))
    if capture.guard(len, vars(real)):
        vars(function).update({name: attributes.original(name) for name in vars(real)})
    return function


def follow(capture: Capture, real: FunctionType) -> FunctionType:
    """For a function of a library's, all of which is taken to stay as it is."""
    running, cells = capture.substitutes.rewritten(real.__code__, real.__globals__)
    for name, cell in zip(real.__code__.co_freevars, real.__closure__ or (), strict=True):
        # The stand-in for a class is a subclass, from which `super()` would lead back here.
        cells[name] = cell if name == "__class__" else CellType(capture.view(cell.cell_contents))
    closure = tuple(cells[name] for name in running.co_freevars)
    namespace = view_globals(capture, real.__globals__)
    defaults = tuple(map(capture.view, real.__defaults__ or ()))
    function = FunctionType(running, namespace, real.__name__, defaults, closure)
    keywords = real.__kwdefaults__ or {}
    function.__kwdefaults__ = {name: capture.view(value) for name, value in keywords.items()}
    return function


def _view_cells(capture: Capture, real: FunctionType) -> tuple[CellType, ...]:
    """A function keeps its cells, so they need no guard. But the tape must not hold them."""
    cells, tape = real.__closure__ or (), capture.tape
    for position in range(len(cells)) if tape.was_found(real) else ():
        closure = tape.read(getattr, real, "__closure__")
        tape.find_in(tape.call(operator.getitem, closure, tape.hold(position)))
    return tuple(map(capture.view, cells))


def _view_single_dispatch(capture: Capture, real: Any) -> Any:
    function = capture.remember(real, functools.singledispatch(lambda value: None))
    for cls, implementation in capture.view(real.registry).items():
        function.register(cls, implementation)
    return function


def _view_method(capture: Capture, real: Any) -> Any:
    owner = real.__self__
    if type(real) is not MethodType and (owner is None or isinstance(owner, ModuleType)):
        return real
    viewed_owner = capture.part(real, "__self__")
    if type(real) is MethodType:
        function = capture.part(real, "__func__")
        if wraps_user_function(real.__func__) or not is_library(real.__module__):
            return MethodType(function, viewed_owner)
        is_foreign = capture.is_foreign_stand_in(viewed_owner)
        if viewed_owner is owner or not (is_foreign or hasattr(type(owner), real.__name__)):
            return MethodType(real.__func__, viewed_owner)
    if viewed_owner is owner:
        return real
    # By name, so that the stand-in sees `history.append` or `rng.normal`.
    return getattr(viewed_owner, real.__name__)


def _view_partial(capture: Capture, real: functools.partial[Any]) -> Any:
    function, args, keywords = (capture.part(real, name) for name in ("func", "args", "keywords"))
    return functools.partial(function, *args, **keywords)


def _view_cached(capture: Capture, real: Any) -> Any:
    """The real cache is asked on each call, unless it would get stand-ins or miss out of order.

    A package keeps tables and the results of searches there, for which order does not matter.
    """
    if not wraps_user_function(real):
        return real
    substitutes, is_packages = capture.substitutes, is_installed(real.__module__)

    def uncached(*args: object, **kwargs: object) -> Any:
        return capture.part(real, "__wrapped__")(*args, **kwargs)

    def on_a_miss(*args: object, **kwargs: object) -> Any:
        effects, given = substitutes.count_effects(), (*args, *kwargs.values())
        is_in_order = is_packages or not (effects or capture.is_in_region())
        if is_in_order and all(is_plain(x) or type(x) is type for x in given):
            return capture.read(_call_outside_traces, functools.partial(real, *args, **kwargs))
        result = uncached(*args, **kwargs)
        if substitutes.count_effects() != effects:
            raise TraceError(f"`{real.__name__}` has an effect that depends on its cache")
        return result

    cached = functools.lru_cache(**real.cache_parameters())(on_a_miss)

    @functools.wraps(real, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        is_traced = any(map(capture.is_traced, (*args, *kwargs.values())))
        return (on_a_miss if is_traced else cached)(*args, **kwargs)

    vars(call)["__wrapped__"] = uncached
    return call


def _call_outside_traces(function: Callable[[], object]) -> object:
    token = ACTIVE_TRACE.set(None)
    try:
        return function()
    finally:
        ACTIVE_TRACE.reset(token)


def view_with_attributes(capture: Capture, real: Callee) -> Callee:
    """A twin of one of nnvm's callables, in which the attributes that a user sets are guarded."""
    capture.tape.expect(capture.tape.call(len, capture.tape.read(vars, real)))
    names = [name for name in vars(real) if not name.startswith("_")]
    twin = capture.remember(real, type(real).__new__(type(real)))
    vars(twin).update(vars(real))
    vars(twin).update({name: capture.read(getattr, real, name) for name in names})
    capture.watch(f"a {type(real).__name__}", vars(twin).copy)
    return twin


def _view_cached_property(capture: Capture, real: functools.cached_property[object]) -> object:
    class Cached:
        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            value = vars(instance)[str(real.attrname)] = capture.view(real.func)(instance)
            return value

    return Cached()


def _view_property(capture: Capture, real: property) -> property:
    return property(*map(capture.view, (real.fget, real.fset, real.fdel)))


def _view_decorated_method(capture: Capture, real: Any) -> Any:
    return type(real)(capture.view(real.__func__))


VIEWERS: dict[type, Callable[[Capture, Any], Any]] = {
    FunctionType: _view_function,
    CellType: lambda capture, real: CellType(),
    MethodType: _view_method,
    BuiltinMethodType: _view_method,
    MethodWrapperType: _view_method,
    functools.partial: _view_partial,
    type(functools.cache(len)): _view_cached,
    property: _view_property,
    functools.cached_property: _view_cached_property,
    classmethod: _view_decorated_method,
    staticmethod: _view_decorated_method,
}
