"""Tells whether the name that traced code is loading is about to be called."""

import functools
import opcode
import os
import sys
from types import CodeType, FrameType

_FOLDER = os.path.dirname(__file__)
_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}


def is_loaded_to_be_called() -> bool:
    """In doubt it says no, and the real class is then called, which is slower or an error."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_FOLDER):
        frame = frame.f_back
    return frame is not None and _is_callee(frame.f_code, frame.f_lasti)


@functools.lru_cache(maxsize=1024)
def _is_callee(code: CodeType, offset: int) -> bool:
    """Whether the next larger expression that starts where this one does is a call."""
    spans = list(code.co_positions())
    own = spans[offset // 2]
    if own[2] is None:
        return False
    later = range(offset // 2 + 1, len(spans))
    around = [unit for unit in later if spans[unit][::2] == own[::2] and spans[unit] != own]
    # The instructions that pack the arguments have the span of the call too, and come first.
    enclosing = [unit for unit in around if spans[unit] == spans[around[0]]]
    return any(opcode.opname[code.co_code[2 * unit]] in _CALLS for unit in enclosing)
