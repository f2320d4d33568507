"""Convolution and correlation of vectors."""

import functools
import operator
from typing import Any

import numpy as np

from nnvm.errors import InvalidValueError, ShapeError
from nnvm.numpy_api.dispatch import Array, composes
from nnvm.ops import signals

# A short kernel is a fused sum of shifted slices, and a small problem a fused sum of lookups.
_LONGEST_UNROLLED, _MOST_LOOKED_UP = 24, 2048


def _span(longer: int, shorter: int, mode: Any, leans_right: bool = False) -> range:
    """Which elements of the full convolution a mode keeps."""
    if mode == "full":
        return range(longer + shorter - 1)
    if mode == "valid":
        return range(shorter - 1, longer)
    if mode != "same":
        raise InvalidValueError(f"the mode is 'full', 'same' or 'valid', not {mode!r}")
    start = (shorter - 1 + leans_right) // 2
    return range(start, start + longer)


def _looked_up(signal: Any, kernel: Any, span: range) -> Any:
    positions = np.array(span, np.int64)[:, None] - np.arange(len(kernel))
    overlaps = (positions >= 0) & (positions < len(signal))
    products = signal[positions * overlaps] * kernel
    return np.sum(np.where(overlaps, products, np.zeros((), signal.dtype)), 1, signal.dtype)


def _convolve(a: Any, v: Any, mode: Any, leans_right: bool = False) -> Any:
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size):
        raise ShapeError(f"this takes two vectors with elements, not {a.shape} and {v.shape}")
    dtype = np.result_type(a.dtype, v.dtype)
    signal, kernel = (x.astype(dtype) for x in ((a, v) if len(a) >= len(v) else (v, a)))
    length, width = len(signal), len(kernel)
    span = _span(length, width, mode, leans_right)
    if width > _LONGEST_UNROLLED or dtype == np.float16:
        if len(span) * width <= _MOST_LOOKED_UP and dtype != np.float16:
            return _looked_up(signal, kernel, span)
        whole = a._wrap(signals.convolve(signal, kernel, full=mode != "valid"))
        return whole[span.start : span.stop] if mode == "same" else whole
    terms = [signal[width - 1 - lag : length - lag] * kernel[lag] for lag in range(width)]
    covered = functools.reduce(operator.add, reversed(terms))
    if mode == "valid":
        return covered
    front = _looked_up(signal, kernel, range(span.start, width - 1))
    return np.concatenate([front, covered, _looked_up(signal, kernel, range(length, span.stop))])


@composes(np.convolve)
def convolve(a: Array, v: Array, mode: Any = "full") -> Any:
    return _convolve(np.atleast_1d(a), np.atleast_1d(v), mode)


@composes(np.correlate)
def correlate(a: Array, v: Array, mode: Any = "valid") -> Any:
    return _convolve(a, np.flip(v).conj(), mode, leans_right=a.size < v.size)
