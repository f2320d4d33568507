"""Writes to eager arrays. Each is checked and computed in full before any memory changes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.calls.storage import Storage
from nnvm._core.calls.trees import leaves_of
from nnvm._core.eager.recording import RECORDING, Record
from nnvm.errors import ArgumentError, GradientError, InvalidValueError


def is_recorded(operands: Any) -> bool:
    """Whether an operation on this tree of operands would be recorded."""
    if not RECORDING.get():
        return False
    return any(isinstance(leaf, Storage) and leaf._is_tracked for leaf in leaves_of(operands))


def data_of(value: Any) -> Any:
    return value._numbers if isinstance(value, Storage) else value


def _is_released(target: Storage) -> bool:
    return type(target._origin) is Record and target._origin.is_released


def check_target(target: Any, is_recorded: bool) -> None:
    """Raises unless `target` may be written to, by an operation that is recorded or by another."""
    is_eager = isinstance(target, Storage)
    if not is_eager and type(target) is not np.ndarray:
        raise ArgumentError(f"a result is written to an array, not to a {type(target).__name__}")
    if not data_of(target).flags.writeable:
        raise InvalidValueError("the array is read-only; write to a .copy()")
    if RECORDING.get() and is_eager and target._is_tracked and not _is_released(target):
        raise GradientError(
            "an array that is part of a recording cannot be changed while recording; write "
            "`a = a + b` or use np.where, or make the change under autograd.pause()"
        )
    if is_recorded and (not is_eager or target._has_aliases):
        raise GradientError(
            "a recorded value cannot be written to a NumPy array, or to memory that has another "
            "view, which would get the numbers without their history; use np.where or np.stack"
        )


def old_contents(target: Any) -> Any:
    """`target` as an operand of the operation that overwrites it."""
    is_released = isinstance(target, Storage) and _is_released(target)
    return target._alias(target._numbers) if is_released else target


def note_write(target: Any) -> Any:
    """Tells recordings that a checked target changes, and returns its memory."""
    if isinstance(target, Storage):
        target._before_write()
        if _is_released(target):
            target._set_origin(None, 0)
    return data_of(target)


def commit(targets: Sequence[Any], results: Sequence[Storage]) -> None:
    """Gives checked targets the values of results of their shapes, and any history."""
    for target, result in zip(targets, results, strict=True):
        note_write(target)[...] = result._numbers
        if result._is_tracked:
            target._set_origin(result._origin, result._port)
