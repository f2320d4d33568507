"""Stand-ins for library objects with effects, which raise when they are used."""

from typing import Any, NoReturn

from nnvm.frontend.capture.capture import Capture
from nnvm.frontend.capture.effects import CLOCK, OUTPUT, RANDOM, Effect

# Classes that are harmless but for a few methods, by package.
_FILE_METHODS = "open read_text read_bytes write_text write_bytes touch mkdir unlink rename exists"
_METHODS = {
    "datetime": dict.fromkeys(["now", "utcnow", "today"], CLOCK),
    "pandas": dict.fromkeys(["now", "utcnow", "today"], CLOCK),
    "pathlib": dict.fromkeys(_FILE_METHODS.split(), OUTPUT),
    "scipy": dict.fromkeys(["rvs", "resample", "sample"], RANDOM),
}


def refused(capture: Capture, real: Any, effect: Effect, label: str = "") -> object:
    """A stand-in that may be passed around, but raises when it is used."""
    label = label or getattr(real, "__name__", type(real).__name__)

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        capture.refuse(f"`{label}`", effect)

    class Refused:
        __call__ = __iter__ = __next__ = __getitem__ = __setitem__ = __setattr__ = refuse
        __enter__ = __exit__ = __len__ = __float__ = __eq__ = refuse
        __hash__ = object.__hash__
        __class__ = type(real)

        def __getattr__(self, name: str) -> object:
            if name.startswith("__") and name not in ("__name__", "__next__"):
                raise AttributeError(name)
            if name == "__name__":
                return label
            if not callable(getattr(real, name, None)):
                refuse()
            return refused(capture, getattr(real, name), effect, f"{label}.{name}")

        def __bool__(self) -> bool:
            return bool(capture.guard(bool, real))

        def __instancecheck__(self, instance: object) -> bool:
            return isinstance(instance, real)

    return Refused()


def restricted_class(capture: Capture, cls: Any) -> Any:
    """A subclass that refuses effects and takes tracers, or the class itself if neither applies."""
    methods = _METHODS.get(cls.__module__.partition(".")[0], {})
    namespace: dict[str, object] = {
        name: refused(capture, getattr(cls, name), effect, f"{cls.__name__}.{name}")
        for name, effect in methods.items()
        if hasattr(cls, name)
    }
    if composed := capture.substitutes.methods_for(cls):
        namespace |= {**composed, "__module__": cls.__module__}
    if not namespace:
        return cls

    def freeze(self: object, *args: object, **kwargs: object) -> object:
        # Calling a distribution makes a frozen one, which can draw too.
        result = composed.get("__call__", cls.__call__)(self, *args, **kwargs)
        if capture.substitutes.methods_for(type(result)):
            result.__class__ = capture.view(type(result))
        if hasattr(result, "rvs"):
            result.rvs = namespace["rvs"]
        return result

    if "rvs" in namespace and "__call__" in dir(cls):
        namespace["__call__"] = freeze

    def is_instance(asked: type, instance: object) -> bool:
        if asked is restricted:
            return isinstance(instance, cls)
        return type.__instancecheck__(asked, instance)

    metaclass = type("Restricted", (type(cls),), {"__instancecheck__": is_instance})
    # Path() picks a class for the platform, and before Python 3.12 only that can be subclassed.
    base = type(cls()) if cls.__name__ == "Path" else cls
    restricted = metaclass(cls.__name__, (base,), {**namespace, "__slots__": ()})
    return restricted
