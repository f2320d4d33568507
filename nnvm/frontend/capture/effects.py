"""Which library objects have effects that a plan cannot repeat."""

from typing import NamedTuple

from nnvm.frontend.capture.origin import is_library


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
