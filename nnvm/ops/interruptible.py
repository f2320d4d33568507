"""Calls NumPy and SciPy on one piece of a long job at a time. Ctrl-C is handled in between."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._support.extras import require

Array = NDArray[Any]
Results = Array | tuple[Array, ...]

# Elementary steps, which take some tens of milliseconds together.
WORK_AT_ONCE = 2**25
SORTING_WORK = 16  # for each element
_FEWEST_PIECES = 4  # Pieces cost a copy, which a short wait is not worth.


def by_pieces(
    function: Callable[[Array], Results], stack: Array, core_rank: int, work: int
) -> Results:
    """`function` of a stack of vectors or matrices, where each element takes `work` steps."""
    if stack.ndim <= core_rank or stack.size * work <= _FEWEST_PIECES * WORK_AT_ONCE:
        return function(stack)
    axis = int(np.argmax(stack.shape[:-core_rank]))
    count = math.ceil(stack.shape[axis] * WORK_AT_ONCE / (stack.size * work))
    wholes: list[Array] = []
    for start in range(0, stack.shape[axis], count):
        piece = (*[slice(None)] * axis, slice(start, start + count))
        found = function(stack[piece])
        parts = found if isinstance(found, tuple) else (found,)
        wholes = wholes or [_room_for(part, axis, stack.shape[axis]) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[piece] = part
    return tuple(wholes) if isinstance(found, tuple) else wholes[0]


def _room_for(part: Array, axis: int, size: int) -> Array:
    return np.empty((*part.shape[:axis], size, *part.shape[axis + 1 :]), part.dtype)


def convolve(a: Array, v: Array, full: bool) -> Array:
    """`np.convolve`, in the mode "full" or else "valid"."""
    signal, kernel = (a[:], v[:]) if len(a) >= len(v) else (v[:], a[:])
    length, width = len(signal), len(kernel)
    if (length + width if full else length - width) * width <= WORK_AT_ONCE:
        return np.convolve(signal, kernel, "full" if full else "valid")
    if full:
        return _by_overlaps(signal, kernel)
    count = max(WORK_AT_ONCE // width, 1)
    starts = range(0, length - width + 1, count)
    stretches = (signal[start : start + count + width - 1] for start in starts)
    return np.concatenate([np.convolve(stretch, kernel, "valid") for stretch in stretches])


def _by_overlaps(signal: Array, kernel: Array) -> Array:
    """Adds up the full convolutions of blocks. NumPy sums float16 in float32 too."""
    dtype = np.result_type(signal, kernel)
    summed_as = np.dtype(np.float32) if dtype == np.float16 else dtype
    width = min(len(kernel), math.isqrt(WORK_AT_ONCE))
    length = WORK_AT_ONCE // width
    result = np.zeros(len(signal) + len(kernel) - 1, summed_as)
    for start, lag in itertools.product(
        range(0, len(signal), length), range(0, len(kernel), width)
    ):
        stretch = signal[start : start + length].astype(summed_as, copy=False)
        part = np.convolve(stretch, kernel[lag : lag + width].astype(summed_as, copy=False))
        result[start + lag : start + lag + len(part)] += part
    return result.astype(dtype, copy=False)


def lfilter(b: Array, a: Array, x: Array) -> Results:
    """`scipy.signal.lfilter` along the last axis."""
    run, order = require("scipy.signal", "lfilter").lfilter, max(len(a), len(b))

    def by_stretches(rows: Array) -> Array:
        if rows.size * order <= WORK_AT_ONCE or order == 1:
            return np.asarray(run(b, a, rows))
        if len(a) == 1:  # SciPy convolves then
            whole = np.apply_along_axis(lambda row: convolve(b / a[0], row, True), -1, rows)
            return whole[..., : rows.shape[-1]]
        count = math.ceil(rows.shape[-1] * WORK_AT_ONCE / (rows.size * order))
        result, state = np.empty_like(rows), np.zeros((*rows.shape[:-1], order - 1), rows.dtype)
        for start in range(0, rows.shape[-1], count):
            stretch = ..., slice(start, start + count)
            result[stretch], state = run(b, a, rows[stretch], zi=state)
        return result

    return by_pieces(by_stretches, x, 1, order)
