"""The stand-in for an object whose code is not followed. Each use of it is a step."""

import copy
import functools
import inspect
import math
import operator
from collections.abc import Callable, ItemsView, Iterator, KeysView, Sequence, ValuesView
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

from nnvm._support.advice import refusal_of_array
from nnvm.errors import TraceError
from nnvm.frontend.context import TraceContext
from nnvm.frontend.exports import Deferred, InSlot
from nnvm.frontend.steps.hazards import is_value
from nnvm.frontend.tracer import Tracer

_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()  # noqa: SIM905
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_UNARY: dict[str, Callable[..., object]] = {
    **{name: getattr(operator, name) for name in ("neg", "pos", "abs", "invert")},
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc")},
    "round": round,
}
# Python takes nothing but a real value from these.
_SETTLING: dict[str, Callable[..., object]] = {
    "len": len,
    "index": operator.index,
    "int": int,
    "float": float,
    "complex": complex,
}
_COLLECTIONS = (list, dict, set, range, KeysView, ValuesView, ItemsView)
_RAW_DATA = ("__array_interface__", "__array_struct__", "__cuda_array_interface__", "__dlpack__")


@dataclass(eq=False)
class Family:
    """Objects that may be views of one another. Those that are `own` are made anew by each run."""

    is_own: bool = False
    is_read: bool = False
    is_changing: bool = False  # in a compiled loop
    lent: list[int] = field(default_factory=list)  # the slots of the arrays taken out of them


class Stepper(Protocol):
    trace: TraceContext[Tracer]

    def call(self, callee: Any, args: Sequence[object], kwargs: dict[str, object]) -> Any: ...

    def read(self, function: Callable[..., object], *args: object) -> Any: ...

    def operate(self, function: Callable[..., object], *args: object) -> Any: ...

    def change(self, function: Callable[..., object], *args: object) -> Any: ...

    def settle(self, value: object) -> Any: ...

    def text(self, function: Callable[..., object], parts: Sequence[object]) -> Any: ...

    def enter(self, manager: "Foreign") -> Any: ...

    def leave(self, manager: "Foreign", error: BaseException | None) -> Any: ...


class Foreign:
    """`_source` tells how to get the object on each call. `_example` is that of the traced one.

    Text that `_is_tainted` shows a value that is being differentiated.
    """

    __slots__ = ("__weakref__", "_example", "_family", "_is_tainted", "_source", "_steps")
    __array_ufunc__ = None
    _stands_for_foreign = True
    _steps: Stepper
    _source: InSlot | Deferred
    _example: Any
    _family: Family
    _is_tainted: bool

    def _as_result(self) -> object:
        return self._source

    def _concrete(self) -> Any:
        return self._steps.settle(self)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._example)

    def __getattr__(self, name: str) -> Any:
        steps, example = self._steps, self._example
        if name in _RAW_DATA:
            raise AttributeError(name)
        if isinstance(example, type) or (inspect.isroutine(example) and name.startswith("__")):
            return steps.trace.capture.view(getattr(example, name))
        if inspect.isroutine(inspect.getattr_static(example, name, None)):
            method = getattr(example, name)
            if inspect.isroutine(method):  # and not what a descriptor of C's gives
                source = Deferred(getattr, self, name)
                return stand_in_for(steps, method, source, self._family, self._is_tainted)
        return steps.read(getattr, self, name)

    def __setattr__(self, name: str, value: object) -> None:
        self._steps.change(setattr, self, name, value)

    def __delattr__(self, name: str) -> None:
        self._steps.change(delattr, self, name)

    def __bool__(self) -> bool:
        return callable(self._example) or bool(self._steps.read(bool, self))

    def __str__(self) -> str:
        return str(self._steps.settle(self._steps.text(str, [self])))

    def __repr__(self) -> str:
        if not self._steps.trace.is_open:
            return f"<traced {type(self._example).__name__}>"
        return str(self._steps.settle(self._steps.text(repr, [self])))

    def __format__(self, specification: str) -> str:
        return str(self._steps.settle(self._steps.text(format, [self, specification])))

    def __copy__(self) -> object:
        return self._steps.operate(copy.copy, self)

    def __deepcopy__(self, memo: object) -> object:
        return self._steps.operate(copy.deepcopy, self)

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TraceError(f"the function saves or sends a {type(self._example).__name__}")


def stand_in_for(
    steps: Stepper,
    example: object,
    source: InSlot | Deferred,
    family: Family,
    is_tainted: bool = False,
) -> Foreign:
    cls: type = type(example)
    kind = ForeignClass if isinstance(example, type) else _class_for(cls)
    made: Foreign = object.__new__(kind)
    parts = {"_steps": steps, "_example": example, "_source": source, "_family": family}
    for name, value in (parts | {"_is_tainted": is_tainted}).items():
        object.__setattr__(made, name, value)
    return made


def is_foreign(value: object) -> bool:
    return issubclass(type(value), Foreign)


def owner_of_method(value: Foreign) -> Any:
    """The object of a method, or else the value itself."""
    source = value._source
    return source.parts[0] if type(source) is Deferred and source.build is getattr else value


def _call(self: Foreign, /, *args: object, **kwargs: object) -> object:
    return self._steps.call(self, args, kwargs)


def _example_of(value: Any) -> Any:
    return value._example if is_foreign(value) else value


class ForeignClass(Foreign):
    __slots__ = ()
    __call__ = _call

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._example)

    def __subclasscheck__(self, cls: type) -> bool:
        return issubclass(_example_of(cls), self._example)

    def __eq__(self, other: object) -> bool:
        return self._example is _example_of(other)

    def __hash__(self) -> int:
        return hash(self._example)

    def __or__(self, other: object) -> object:
        return (self, other)  # which `isinstance` takes alike

    __ror__ = __or__

    def __mro_entries__(self, bases: object) -> NoReturn:
        raise TraceError(f"the function defines a subclass of {self._example.__name__}")


def _operator(function: Callable[..., object], is_reflected: bool = False) -> Callable[..., Any]:
    if is_reflected:
        return lambda self, other: self._steps.operate(function, other, self)
    return lambda self, *others: self._steps.operate(function, self, *others)


def _settling(function: Callable[..., object]) -> Callable[..., Any]:
    return lambda self: self._steps.settle(self._steps.read(function, self))


def _changing(function: Callable[..., object]) -> Callable[..., Any]:
    return lambda self, *others: self._steps.change(function, self, *others)


def _iterate(self: Foreign) -> Iterator[object]:
    cls = type(self._example)
    if hasattr(cls, "__next__") or not (is_value(self._example) or issubclass(cls, _COLLECTIONS)):
        raise TraceError(f"the function loops over a {cls.__name__}, which may use that up")
    items = self._steps.read(list, self)
    return (items[index] for index in range(len(items)))


def _hash(self: Foreign) -> int:
    return hash(self._example if callable(self._example) else self._concrete())


def _refuse_array(self: Foreign, *args: object, **kwargs: object) -> NoReturn:
    raise TraceError(refusal_of_array(self._example))


def _bound(self: Any, instance: object, owner: type | None = None) -> object:
    return self if instance is None else functools.partial(self, instance)


_SPECIAL: dict[str, Callable[..., Any]] = {
    **{name: _operator(getattr(operator, f"__{name}__")) for name in (*_BINARY, *_COMPARISONS)},
    **{f"i{name}": _changing(getattr(operator, f"__i{name}__")) for name in _BINARY},
    **{name: _operator(function) for name, function in _UNARY.items()},
    **{name: _settling(function) for name, function in _SETTLING.items()},
    "getitem": lambda self, key: self._steps.read(operator.getitem, self, key),
    "contains": lambda self, item: self._steps.read(operator.contains, self, item),
    "setitem": _changing(operator.setitem),
    "delitem": _changing(operator.delitem),
    "next": _changing(next),
    "enter": lambda self: self._steps.enter(self),
    "exit": lambda self, kind, error, traceback: self._steps.leave(self, error),
    "fspath": lambda self: self._steps.settle(self._steps.text(str, [self])),
    "iter": _iterate,
    "hash": _hash,
    "array": _refuse_array,
    "call": _call,
    "get": _bound,
}


@functools.lru_cache(256)
def _class_for(cls: type) -> type:
    """With just the special methods of `cls`, so that tests for them come out alike."""
    namespace: dict[str, object] = {
        f"__{name}__": method
        for name, method in _SPECIAL.items()
        if any(vars(base).get(f"__{name}__") is not None for base in cls.__mro__)
    }
    for name in _BINARY:  # An array leaves any operator to it.
        namespace[f"__r{name}__"] = _operator(getattr(operator, f"__{name}__"), True)
    if cls is str:
        namespace["__add__"] = lambda self, other: self._steps.text(operator.add, [self, other])
        namespace["__radd__"] = lambda self, other: self._steps.text(operator.add, [other, self])
        namespace["__mod__"] = lambda self, other: self._steps.text(operator.mod, [self, other])
    if callable(vars(cls).get("__call__")) and cls.__module__ == "builtins":
        namespace["__eq__"] = lambda self, other: self._example == _example_of(other)
    return type("Foreign", (Foreign,), namespace | {"__slots__": (), "__module__": __name__})
