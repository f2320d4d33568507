"""Shadows of the user's classes.

A shadow has the layout and the ancestry of its class, and fetches each attribute when it is used.
Captured instances and those made during the trace both belong to it, so operators, properties,
super() and isinstance need no help.
"""

from enum import Enum
from types import CellType, MemberDescriptorType, SimpleNamespace
from typing import Any

from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.layout import class_dict, own_dict
from nnvm.frontend.capture.mappings import view_mapping
from nnvm.frontend.capture.origin import is_compiled, is_user_class, is_user_function
from nnvm.frontend.capture.tape import MISSING, is_plain

# Python makes the first two anew. The last would register the shadow with the user's code.
_NOT_COPIED = ("__dict__", "__weakref__", "__init_subclass__")
# These take the fields straight from the storage, for the copy module.
_READ_EVERY_FIELD = ("__reduce_ex__", "__reduce__", "__getstate__", "__replace__")


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _origin(cls: type) -> tuple[Capture, type] | None:
    """The capture and the real class. A subclass defined during the trace has none."""
    return class_dict(cls).get("__shadow_of__")


def _guard_absence(cls: type, name: str) -> None:
    """Guard against the name appearing in a class that is searched before the one that has it."""
    if _is_special(name):
        return
    for base in cls.__mro__:
        if name in class_dict(base):
            return
        if (origin := _origin(base)) and is_user_class(origin[1]):
            capture, real = origin
            capture.class_attributes(real).get(name)


class ShadowType(type):
    def __getattribute__(cls, name: str) -> Any:
        if name == "__dict__" and (origin := _origin(cls)):
            return origin[0].view(class_dict(origin[1]))
        if issubclass(cls, type):  # super() would search a metaclass itself, not its class.
            return type.__getattribute__(cls, name)
        _guard_absence(cls, name)
        return super().__getattribute__(name)

    def __setattr__(cls, name: str, value: object) -> None:
        if (origin := _origin(cls)) and not _is_special(name):
            origin[0].class_attributes(origin[1]).assign(name, value)
            value = _attribute_for(*origin, name, value)
        super().__setattr__(name, value)

    def __delattr__(cls, name: str) -> None:
        super().__delattr__(name)
        if origin := _origin(cls):
            origin[0].class_attributes(origin[1]).assign(name, MISSING)

    def __instancecheck__(cls, instance: object) -> bool:
        if (origin := _origin(cls)) and not isinstance(type(instance), ShadowType):
            return isinstance(instance, origin[1])
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        if origin := _origin(cls):
            capture, real = origin
            if issubclass(capture.unwrap(subclass), real):
                return True
        return type.__subclasscheck__(cls, subclass)


class _Attribute:
    """A class attribute that is read, and so guarded, when it is used."""

    def __init__(self, capture: Capture, cls: type, name: str) -> None:
        self._capture = capture
        self._cls = cls
        self._name = name

    def _load(self) -> Any:
        return self._capture.class_attributes(self._cls).get(self._name)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        value = self._load()
        bind = getattr(type(value), "__get__", None)
        return value if bind is None else bind(value, instance, owner)


class _DataAttribute(_Attribute):
    def __set__(self, instance: object, value: object) -> None:
        self._load().__set__(instance, value)

    def __delete__(self, instance: object) -> None:
        self._load().__delete__(instance)


def _attribute_for(capture: Capture, cls: type, name: str, value: object) -> _Attribute:
    kind = _DataAttribute if hasattr(type(value), "__set__") else _Attribute
    return kind(capture, cls, name)


def needs_shadow(cls: type) -> bool:
    # The caller must be able to catch what the function raises.
    if not is_user_class(cls) or issubclass(cls, BaseException):
        return False
    if not issubclass(cls, Enum):
        return not is_compiled(cls)
    has_code = any(
        is_user_function(getattr(value, "fget", getattr(value, "__func__", value)))
        for base in cls.__mro__
        for value in class_dict(base).values()
    )
    return has_code or not all(is_plain(member.value) for member in cls)


def _metaclass(capture: Capture, real: type) -> type:
    if real is type:
        return ShadowType

    def derive() -> type:
        parents = [_metaclass(capture, base) for base in real.__bases__ if issubclass(base, type)]
        return type(real.__name__, (*parents, capture.view(real)), {})

    return capture.once(("metaclass", real), derive)


def _instance_hooks(capture: Capture, attributes: dict[str, Any]) -> dict[str, Any]:
    """The methods through which every use of an instance's attributes passes."""
    shadow = CellType()  # Python fills it. The capture forgets the class before its instances die.

    def original(instance: Any, method: str) -> Any:
        if method in attributes:
            return attributes[method].__get__(instance, type(instance))
        return getattr(super(shadow.cell_contents, instance), method)

    def get(instance: object, name: str) -> Any:
        if fields := capture.instances.get(id(instance)):
            if name == "__dict__":
                storage = capture.tape.value(capture.tape.read(vars, fields.real))
                capture.tape.find_in(capture.tape.read(vars, fields.real))
                return capture.once(fields, lambda: view_mapping(capture, storage, fields))
            for each in fields.real_names() if name in _READ_EVERY_FIELD else (name,):
                if each != "__class__":
                    fields.fetch(each)
        if name not in own_dict(instance):
            _guard_absence(type(instance), name)
        return original(instance, "__getattribute__")(name)

    def delete(instance: object, name: str) -> None:
        if fields := capture.instances.get(id(instance)):
            fields.fetch(name)
        original(instance, "__delattr__")(name)
        if fields and name not in fields.contents():
            fields.assign(name, MISSING)

    return {"__getattribute__": get, "__delattr__": delete, "__classcell__": shadow}


def _copy_attributes(capture: Capture, real: type) -> dict[str, Any]:
    attributes = {}
    for name, value in class_dict(real).items():
        if name in _NOT_COPIED or type(value) is MemberDescriptorType:
            continue
        if _is_special(name) and not (callable(value) or hasattr(type(value), "__get__")):
            attributes[name] = value  # Python reads __slots__ and the like directly.
        else:
            attributes[name] = _attribute_for(capture, real, name, value)
    return attributes


def _make_shadow(capture: Capture, real: type) -> type:
    if is_user_class(real):
        bases = tuple(map(capture.view, real.__bases__))
        attributes = _copy_attributes(capture, real)
    else:
        bases = (real,)
        attributes = {"__class__": real}
    # The instances of a metaclass are shadows, which ShadowType looks after.
    hooks = {} if issubclass(real, type) else _instance_hooks(capture, attributes)
    namespace = {**attributes, **hooks}
    namespace.update(__qualname__=real.__qualname__, __shadow_of__=(capture, real))
    equals: object = real.__eq__
    if equals is SimpleNamespace.__eq__:  # It would compare only the fields read so far.
        namespace["__eq__"] = lambda a, b: isinstance(b, SimpleNamespace) and vars(a) == vars(b)
        namespace["__ne__"] = object.__ne__
    metaclass = _metaclass(capture, type(real))
    # The stand-in for a library's base class may have a metaclass of its own.
    if others := {type(base) for base in bases if not issubclass(metaclass, type(base))}:
        metaclass = type(metaclass.__name__, (metaclass, *others), {})
    # type.__new__, so that the metaclass does not process the body a second time.
    return type.__new__(metaclass, real.__name__, bases, namespace)


def shadow_of(capture: Capture, real: type) -> Any:
    return capture.once(("shadow", real), lambda: _make_shadow(capture, real))
