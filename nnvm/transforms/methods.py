"""A compiled function as the method of an object."""

import functools
from collections.abc import Callable


class MethodFunction(functools.partial[object]):
    """The `__func__` of a bound method. Python passes the object to calls, but not to
    `method.graph` or `method.explain`, so this remembers it for them."""

    __slots__ = ("_instance", "_name")
    _instance: object
    _name: str

    @classmethod
    def of(cls, function: Callable[..., object], instance: object, name: str) -> "MethodFunction":
        bound = cls(function)
        bound._instance, bound._name = instance, name
        return bound

    def __getattribute__(self, name: str) -> object:
        own = functools.partial.__getattribute__
        if name in ("func", "args", "keywords", "__class__", "__call__"):
            return own(self, name)
        if name == "__name__":  # by which a pickle finds the method again
            return own(self, "_name")
        if name == "__wrapped__":
            return own(self, "func")
        value = getattr(own(self, "func"), name)
        if name in ("graph", "explain"):
            return functools.partial(value, own(self, "_instance"))
        return value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MethodFunction) and self.func is other.func

    def __hash__(self) -> int:
        return hash(self.func)
