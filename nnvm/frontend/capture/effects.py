"""Which library objects have effects that a plan cannot repeat, and their stand-ins."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from nnvm.frontend.capture.origin import is_library

if TYPE_CHECKING:
    from nnvm.frontend.capture.capture import Capture


class Effect(NamedTuple):
    problem: str
    remedy: str


WRITE = Effect(
    "is captured from outside the function and cannot be changed in it",
    "Return the new value and store it in the caller, or work on a copy.",
)
OUTPUT = Effect(
    "does input or output, which would happen only while tracing",
    "Move it out of the compiled function, and return the values you want to see.",
)
CLOCK = Effect(
    "uses a clock, which would be read only while tracing",
    "Read the time outside the function and pass it as an argument.",
)
RANDOM = Effect(
    "draws random numbers, which would be the same on every call",
    "Draw them outside the function and pass them as an argument, or use nnvm.random.",
)
ITERATOR = Effect(
    "is a captured iterator, which would advance only while tracing",
    "Take its items outside the function and pass them as arguments.",
)
HIDDEN = Effect(
    "has state that cannot be checked on later calls",
    "Use it outside the function and pass the result as an argument.",
)

# A module or package, or one name in it.
_NAMES = {
    OUTPUT: """builtins.print builtins.input builtins.breakpoint io _io os posix nt logging
        pprint.pprint pprint.pp warnings.warn _warnings traceback pdb shutil tempfile subprocess
        socket _csv sqlite3 matplotlib h5py scipy.io numpy.save numpy.savez numpy.savez_compressed
        numpy.savetxt numpy.set_printoptions numpy.seterr""",
    CLOCK: "time timeit posix.times nt.times",
    RANDOM: """random _random secrets uuid.uuid1 uuid.uuid4 posix.urandom posix.getrandom
        nt.urandom numpy.random scipy.stats._qmc scipy.stats._resampling
        scipy.sparse._construct.rand scipy.sparse._construct.random
        scipy.sparse._construct.random_array""",
    HIDDEN: "_thread._local _contextvars weakref queue _queue multiprocessing concurrent",
}
_EFFECTS: dict[str, Effect | None] = {
    name: effect for effect, names in _NAMES.items() for name in names.split()
}
_EFFECTS.update(dict.fromkeys(["os.PathLike", "posix.fspath", "nt.fspath"]))

# Classes that are harmless but for a few methods, by package.
_FILE_METHODS = "open read_text read_bytes write_text write_bytes touch mkdir unlink rename exists"
_METHODS = {
    "datetime": dict.fromkeys(["now", "utcnow", "today"], CLOCK),
    "pandas": dict.fromkeys(["now", "utcnow", "today"], CLOCK),
    "pathlib": dict.fromkeys(_FILE_METHODS.split(), OUTPUT),
    "scipy": dict.fromkeys(["rvs", "resample", "sample"], RANDOM),
}


def _listed_effect(definition: object) -> Effect | None:
    module = getattr(definition, "__module__", None)
    path = f"{module}.{getattr(definition, '__name__', '')}"
    while path and path not in _EFFECTS:
        path = path.rpartition(".")[0]
    return _EFFECTS[path] if path and is_library(module) else None


def effect_of(value: object) -> Effect | None:
    """The effect of using a function, a class or an instance, if it is known to have one."""
    cls = value if isinstance(value, type) else type(value)
    for base in cls.__mro__[:-1]:
        if effect := _listed_effect(base):
            return effect
    if cls is value or not is_library(cls.__module__):
        return None
    if hasattr(cls, "__next__"):
        return ITERATOR
    return _listed_effect(value) if callable(value) else None


def refused(capture: Capture, real: Any, effect: Effect, label: str = "") -> Any:
    """A stand-in that may be passed around, but raises when it is used."""
    label = label or getattr(real, "__name__", type(real).__name__)

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        capture.refuse(f"`{label}`", effect)

    class Refused:
        __call__ = __iter__ = __next__ = __getitem__ = __setitem__ = __setattr__ = refuse
        __enter__ = __exit__ = __len__ = __float__ = __eq__ = refuse
        __hash__ = object.__hash__
        __class__ = type(real)

        def __getattr__(self, name: str) -> Any:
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
    namespace: dict[str, Any] = {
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
