"""Tells from the stack which errors traced code would catch."""

import functools
import itertools
import sys
from types import CodeType, FrameType

import numpy as np

from nnvm.errors import TraceError


def caller_handles_errors(*kinds: type) -> bool:
    """Whether the function that is being traced may be inside a `try` block.

    With `kinds`, it must also name one of them or of their bases, or have a bare `except`.
    """
    frame: FrameType | None = sys._getframe()
    found = False
    while frame is not None:
        module, code = str(dict.get(frame.f_globals, "__name__")), frame.f_code
        if (module, code.co_name) == ("nnvm.frontend.trace", "run"):
            return found
        if not found and code.co_exceptiontable and not module.startswith("nnvm."):
            found = _is_in_try(code, frame.f_lasti, kinds)
        frame = frame.f_back
    return False


@functools.lru_cache(maxsize=1024)
def _is_in_try(code: CodeType, offset: int, kinds: tuple[type, ...]) -> bool:
    import dis  # Slow to import, and seldom needed.

    steps = dis.Bytecode(code)
    entries = vars(steps)["exception_entries"]
    if not any(entry.start <= offset < entry.end for entry in entries):
        return False
    names = [step.opname for step in steps]
    if not kinds:
        # A `with` block has a handler too.
        return names.count("PUSH_EXC_INFO") > names.count("WITH_EXCEPT_START")
    is_named = any(base.__name__ in code.co_names for kind in kinds for base in kind.__mro__)
    has_bare_except = ("PUSH_EXC_INFO", "POP_TOP") in itertools.pairwise(names)
    return has_bare_except or (is_named and "CHECK_EXC_MATCH" in names)


def refuse_catching_float_errors() -> None:
    if "raise" in np.geterr().values() and caller_handles_errors(FloatingPointError):
        raise TraceError(
            "compiled code never raises FloatingPointError, so this `try` would not catch it; "
            "test the result with np.isfinite instead"
        )
