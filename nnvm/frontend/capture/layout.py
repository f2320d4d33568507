"""Makes instances and reaches their fields without running any code of their class."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

_SCALARS = (int, float, complex, str, bytes)
_FROZEN = (tuple, frozenset)
_MAPPINGS = (OrderedDict, defaultdict, dict)
_COLLECTIONS = (list, set, deque)
_BASES = frozenset((*_SCALARS, *_FROZEN, *_MAPPINGS, *_COLLECTIONS, SimpleNamespace, object))

class_dict: Callable[[type], Mapping[str, Any]] = vars(type)["__dict__"].__get__


def builtin_base(cls: type) -> Any:
    return next(base for base in cls.__mro__ if base in _BASES)


def slots_of(cls: type) -> dict[str, Any]:
    return {
        name: member
        for base in reversed(cls.__mro__)
        if "__slots__" in class_dict(base)
        for name, member in class_dict(base).items()
        if type(member) is MemberDescriptorType
    }


def own_dict(instance: object) -> dict[str, Any]:
    if not type(instance).__dictoffset__:
        return {}
    storage: dict[str, Any] = object.__getattribute__(instance, "__dict__")
    return storage


def fields_of(instance: object) -> dict[str, Any]:
    fields = dict(own_dict(instance))
    for name, member in slots_of(type(instance)).items():
        try:
            fields[name] = member.__get__(instance)
        except AttributeError:
            continue
    return fields


def set_field(instance: object, name: str, value: object) -> None:
    member = slots_of(type(instance)).get(name)
    if member is None:
        own_dict(instance)[name] = value
    else:
        member.__set__(instance, value)


def delete_field(instance: object, name: str) -> None:
    member = slots_of(type(instance)).get(name)
    if member is None:
        own_dict(instance).pop(name, None)
    elif name in fields_of(instance):
        member.__delete__(instance)


def items_of(instance: Any) -> tuple[Any, ...]:
    """What the builtin base of an instance holds. Keys and values alternate."""
    base = builtin_base(type(instance))
    if base in _MAPPINGS:
        return tuple(part for pair in base.items(instance) for part in pair)
    if base in _FROZEN or base in _COLLECTIONS:
        return tuple(base.__iter__(instance))
    return ()


def is_container(instance: object) -> bool:
    return isinstance(instance, _FROZEN + _MAPPINGS + _COLLECTIONS)


def blank(cls: type, like: Any, items: tuple[Any, ...]) -> Any:
    """An instance with these items and no fields, or None if the class keeps its state in C."""
    base = builtin_base(cls)
    arguments = base.__getnewargs__(like) if base in _SCALARS else (items,) * (base in _FROZEN)
    try:
        instance = base.__new__(cls, *arguments)
    except TypeError:
        return None
    if base in _COLLECTIONS:
        base.__init__(instance, items, *([like.maxlen] if base is deque else []))
    elif base in _MAPPINGS:
        for key, value in zip(items[::2], items[1::2], strict=True):
            base.__setitem__(instance, key, value)
    return instance


def recast(instance: object, cls: type) -> Any:
    """A shallow copy that belongs to another class of the same layout."""
    copy = blank(cls, instance, items_of(instance))
    if copy is None:
        return instance
    for name, value in fields_of(instance).items():
        set_field(copy, name, value)
    return copy
