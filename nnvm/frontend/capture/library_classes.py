"""Stand-ins for the classes of libraries whose objects traced code can hold as they are."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

from nnvm._support.context import ACTIVE_TRACE
from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.purity import Manner, manner_of

# The methods by which such a class may read a clock or draw.
_SUSPECTS = ("now", "utcnow", "today", "rvs", "resample", "sample", "random", "samples")


class _Step:
    """A method that has to run on each call."""

    def __init__(self, capture: Capture, cls: type, name: str) -> None:
        self._capture, self._cls, self._name = capture, cls, name

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., object]:
        capture = self._capture
        if ACTIVE_TRACE.get() is None:  # A step has got here.
            real_method: Callable[..., object] = getattr(
                super(owner, instance or owner), self._name
            )
            return real_method
        if instance is None:
            method = getattr(self._cls, self._name)
        else:  # A copy has a generator of its own, if it has any.
            real = capture.real_behind(instance)
            method = getattr(real if real is not instance else super(owner, real), self._name)
        step: Callable[..., object] = capture.substitutes.foreign(capture.tape.hold(method))
        return step


def view_library_class(capture: Capture, cls: Any) -> Any:
    """A subclass whose methods take tracers or run as steps, or the class if none needs to."""
    namespace: dict[str, object] = {
        name: _Step(capture, cls, name)
        for name in _SUSPECTS
        if callable(method := getattr(cls, name, None))
        if manner_of(method) not in (Manner.INERT, Manner.PURE)
    }
    if composed := capture.substitutes.methods_for(cls):
        namespace |= composed
    if not namespace:
        return cls

    def freeze(self: object, *args: object, **kwargs: object) -> object:
        # Calling a distribution makes a frozen one, which can draw too.
        result = composed.get("__call__", cls.__call__)(self, *args, **kwargs)
        if hasattr(result, "rvs"):
            result.__class__ = capture.view(type(result))
        return result

    if "rvs" in namespace and "__call__" in dir(cls):
        namespace["__call__"] = freeze

    def is_instance(asked: type, instance: object) -> bool:
        if asked is stand_in:
            return isinstance(instance, cls)
        return type.__instancecheck__(asked, instance)

    def make(asked: type, /, *args: object, **kwargs: object) -> object:
        if asked is stand_in and manner_of(cls) is Manner.INERT:
            return cls(*args, **kwargs)
        if asked is not stand_in or type(cls.__new__) is not FunctionType:
            return type.__call__(asked, *args, **kwargs)
        made = cls(*args, **kwargs)  # which may choose another class
        made.__class__ = capture.view(type(made))
        return made

    metaclass = type("StandIn", (type(cls),), {"__instancecheck__": is_instance, "__call__": make})
    namespace |= {"__module__": cls.__module__, "__slots__": ()}
    stand_in = metaclass(cls.__name__, (cls,), namespace)
    return stand_in
