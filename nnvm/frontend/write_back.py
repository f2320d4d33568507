"""Carries a function's writes over to the arrays of its caller, at the end of each call."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from nnvm._core.calls.targets import is_plainly_apart
from nnvm._core.graph.node import Entry
from nnvm._core.schedule.schedule import compact_strides
from nnvm.errors import InvalidValueError, OverlapError
from nnvm.frontend.memory import Memory
from nnvm.frontend.paths import Path, Shape, Strided, placement_along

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
    if is_plainly_apart(target, *others):
        return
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


def addresses_of(
    whole: Shape, path: Path, shape: Shape, origin: NDArray[np.bool]
) -> NDArray[np.bool] | None:
    """An array, never to be read, that lies from `origin` as a view lies in its memory."""
    placement = placement_along(path, whole, compact_strides(whole, 1))
    if placement is None:
        return None
    corner = as_strided(origin, (placement.offset + 1,), (1,))[placement.offset :]
    return as_strided(corner, shape, placement.strides)
