"""`float`, `np.float32` and their like, for code that has no source.

Its calls cannot be seen. If it converts a traced value, it is traced again with these stand-ins.
"""

from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from nnvm.frontend.syntax import HELPER

_NAMING_A_CLASS = ("type", "__class__")


def is_unseen(frame: FrameType) -> bool:
    """Whether it is not rewritten, and has no class that it could compare with `is`."""
    code = frame.f_code
    if HELPER in code.co_freevars or type(frame.f_globals) is dict:
        return False
    has_class = any(type(value) is type for value in frame.f_locals.values())
    return not has_class and not any(name in code.co_names for name in _NAMING_A_CLASS)


def is_scalar_class(value: object) -> bool:
    return type(value) is type and issubclass(value, int | float | complex | np.number | np.bool)


class ScalarClass:
    def __init__(self, real: type, convert: Callable[..., object]) -> None:
        self._real, self._convert = real, convert

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._convert(*args, **kwargs)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """By which NumPy takes it for a dtype."""
        return np.dtype(self._real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._real)

    def __eq__(self, other: object) -> bool:
        return bool(self._real == getattr(other, "_real", other))

    def __hash__(self) -> int:
        return hash(self._real)

    def __or__(self, other: object) -> object:
        return self._real | getattr(other, "_real", other)

    __ror__ = __or__
