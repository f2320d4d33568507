"""Carries a function's writes over to the arrays of its caller, at the end of each call."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry
from nnvm._core.schedule.schedule import Placement
from nnvm.errors import InvalidValueError, OverlapError
from nnvm.frontend.memory import Memory
from nnvm.frontend.paths import Strided

_MOST_OVERLAP_WORK = 100_000


def changes_of(memory: Memory) -> Iterator[tuple[Strided | None, Entry]]:
    """Windows with their new contents, in order. None is the whole array."""
    log = memory.log
    if log is None or sum(piece.type.size for _, piece in log) >= memory.type.size:
        yield None, memory.read(())
    else:
        yield from log


def check_target(name: str, target: NDArray[Any], *others: Any) -> None:
    """The trace took the target for memory of its own, which it could write to."""
    check_shared_target(name, target)
    if any(overlap(target, other) for other in others):
        raise OverlapError(
            f"the function writes to {name}, which overlaps another of its arrays; pass a copy"
        )


def check_shared_target(name: str, target: NDArray[Any], *_: Any) -> None:
    if not target.flags.writeable:
        raise InvalidValueError(f"the function writes to {name}, which is read-only")
    if _overlaps_itself(target.shape, target.strides, target.itemsize):
        raise InvalidValueError(
            f"the function writes to {name}, which overlaps itself; pass a copy"
        )


def any_overlap(*arrays: NDArray[Any]) -> bool:
    return any(itertools.starmap(overlap, itertools.combinations(arrays, 2)))


def _overlaps_itself(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> bool:
    reach = itemsize
    for stride, size in sorted((abs(s), n) for s, n in zip(strides, shape, strict=True) if n > 1):
        if stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def overlap(first: NDArray[Any], second: NDArray[Any]) -> bool:
    try:
        return np.shares_memory(first, second, _MOST_OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def write_window(target: NDArray[Any], step: Strided | None, contents: Any) -> None:
    if contents is target:  # The program has written there itself.
        return
    if step is not None:
        from_corner: Any = (*(slice(start, None) for _, start, _ in step.window), ...)
        corner = target[from_corner]
        strides = Placement(0, 0, target.strides).through(step.window, len(step.shape)).strides
        target = np.lib.stride_tricks.as_strided(corner, step.shape, strides)
    target[...] = contents
