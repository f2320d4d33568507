"""One call that is to run as a step, and what may be assumed of it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from nnvm._core.calls.steps import Outline
from nnvm._core.graph.source import user_source
from nnvm.frontend.capture.purity import Manner, is_lapack_routine, manner_of, public_name
from nnvm.frontend.steps.foreign import Foreign, is_foreign
from nnvm.frontend.steps.hazards import is_value
from nnvm.frontend.steps.managers import enter, leave
from nnvm.frontend.traced import WRITING_TO_FIRST

Result = Outline

# The methods by which data change themselves.
_MUTATORS = frozenset(
    """byteswap fill insert itemset partition pop put resize setfield setflags sort update
    harden_mask soften_mask ito ito_base_units load persist""".split()  # noqa: SIM905
)
_READERS = frozenset(["keys", "values", "items", "get", "copy", "index", "count"])
_ON_TEXT = ("pathlib.", "posixpath.", "posix.", "builtins.")
# These only show what they get, so no derivative can be lost through them.
_DISPLAYS = ("builtins.print", "logging.", "_warnings.warn", "pprint.", "tqdm.")
_WITHOUT_CONTENTS = ("time.", "datetime.", "io.open", "_io.open", "numpy.random.")
# These take the numbers out of an object, or do what nnvm has a rule for in a loop.
_EXEMPT = frozenset(
    """to_numpy to_value m_as filled item asarray array ascontiguousarray asanyarray getdata
    getmaskarray default_rng getLogger isEnabledFor getEffectiveLevel get_ident
    getrecursionlimit""".split()  # noqa: SIM905
)


@dataclass
class Request:
    """It `is_explicit` if the user's source has it as a call. One that `mutates` changes the
    object that it is made on. One that `is_exempt` is no cause for a warning or for `strict`."""

    callee: Any
    args: tuple[object, ...]
    kwargs: dict[str, object] = field(default_factory=dict)
    manner: Manner = Manner.PURE
    is_explicit: bool = False
    is_discarded: bool = False
    is_read: bool = False
    is_exempt: bool = False
    mutates: bool = False
    problem: str = ""

    @property
    def real(self) -> Any:
        return self.callee._example if is_foreign(self.callee) else self.callee

    @property
    def name(self) -> str:
        real = self.real
        if is_lapack_routine(real):
            return public_name(real)
        return str(getattr(real, "__qualname__", type(real).__name__))

    @property
    def site(self) -> tuple[str, str]:
        return str(user_source()), self.name

    @property
    def is_managing(self) -> bool:
        return self.callee is enter or self.callee is leave

    @property
    def operands(self) -> tuple[object, ...]:
        return (*self.args, *self.kwargs.values())

    @property
    def is_once(self) -> bool:
        return self.manner in (Manner.OUTSIDE, Manner.UNKNOWN)

    @property
    def may_write(self) -> bool:
        """To the arrays and containers that it gets."""
        if self.manner is not Manner.PURE:
            return self.manner is Manner.UNKNOWN or self.names_a_target
        only_reads = self.is_read or is_foreign(self.callee) or self._is_numpys()
        return self.names_a_target or not only_reads

    @property
    def names_a_target(self) -> bool:
        if any(name.startswith(("out", "overwrite")) for name in self.kwargs):
            return True
        return bool(_targets(self.real, self.args)) or self.name.endswith(("shuffle", "readinto"))

    def _is_numpys(self) -> bool:
        return isinstance(self.real, np.ufunc) or public_name(self.real).startswith("_operator")

    def gives_own_object(self, foreign: Sequence[Foreign]) -> bool:
        """Whether a new result is sure to be no view of what it got."""
        if self.manner is Manner.DRAW or not foreign or self.name.endswith("copy"):
            return True
        if self.is_read:
            return False
        return self._is_numpys() or all(isinstance(x._example, type) for x in foreign)

    @property
    def is_display(self) -> bool:
        name = public_name(self.real)
        return self.manner is Manner.OUTSIDE and (name.startswith(_DISPLAYS) or ".write" in name)

    @property
    def writes_a_file(self) -> bool:
        """For one that `is_display`."""
        is_method = ".write" in public_name(self.real)
        target = getattr(self.real, "__self__", None) if is_method else self.kwargs.get("file")
        target = getattr(target, "_example", target)
        return not any(target is each for each in (None, sys.stdout, sys.stderr))

    @property
    def may_read_a_file(self) -> bool:
        if not self.is_once or self.is_discarded or self.is_display or self.is_managing:
            return False
        return not public_name(self.real).startswith(_WITHOUT_CONTENTS)

    @property
    def cause(self) -> str:
        if self.problem or self.manner is Manner.PURE:
            return self.problem or "nnvm has no rule for it"
        if self.manner is Manner.DRAW:
            return "it draws random numbers"
        if self.manner is Manner.OUTSIDE:
            return "it reads or changes the world outside the function"
        return "nnvm can neither follow its code nor knows its effects"


def result_of(outline: Outline) -> Result | None:
    """As much of an outline as a compiled loop depends on. None if it cannot hold the result."""
    if outline[0] == "constant":
        if type(outline[1]) is bool:
            return "number", bool
        return outline if outline[1] is None else None
    if outline[0] == "array":
        _, is_new, dtype, shape, strides, _ = outline
        is_in_order = list(strides) == sorted(strides, reverse=True)
        return ("array", dtype, shape) if is_new and is_in_order and dtype.isnative else None
    if outline[0] == "tree":
        parts = tuple(map(result_of, outline[2]))
        return None if None in parts else ("tree", outline[1], parts)
    return outline if outline[0] == "number" else None


def request_for(callee: Any, args: tuple[object, ...], kwargs: dict[str, object]) -> Request:
    request = Request(callee, args, kwargs)
    real = request.real
    owner, name = getattr(real, "__self__", None), getattr(real, "__name__", "")
    manner = manner_of(real)
    if manner is Manner.INERT:  # A method may be that of a list that a step has returned.
        is_method = owner is not None and not isinstance(owner, ModuleType)
        may_change = is_method and not (is_value(owner) or name in _READERS)
        manner = Manner.UNKNOWN if may_change else Manner.PURE
    if manner is Manner.OUTSIDE and "exc_info" in kwargs:
        manner = Manner.INSPECTING
    if manner is Manner.PURE and is_value(owner):
        request.mutates = name in _MUTATORS or kwargs.get("inplace", False) is not False
    if manner is Manner.PURE and any(map(is_foreign, (kwargs.get("out"), *_targets(real, args)))):
        manner = Manner.UNKNOWN
    request.manner = manner
    request.is_exempt = name in _EXEMPT or manner is Manner.DRAW or _is_generator_class(real)
    request.is_exempt |= manner is Manner.PURE and public_name(real).startswith(_ON_TEXT)
    return request


def _targets(function: object, args: tuple[object, ...]) -> tuple[object, ...]:
    if isinstance(function, np.ufunc):
        return args[function.nin :]
    return args[: getattr(function, "__name__", "") in WRITING_TO_FIRST]


def _is_generator_class(real: object) -> bool:
    return isinstance(real, type) and real.__module__.startswith("numpy.random")
