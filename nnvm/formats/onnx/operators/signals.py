"""Fourier transforms. ONNX keeps the real and imaginary parts along a last axis."""

from typing import Any

import numpy as np

from nnvm.errors import ShapeError
from nnvm.formats.onnx.operators.common import axis_of, counting, same_rank, widened
from nnvm.formats.onnx.translation import translates
from nnvm.formats.translating import Array, dims_of, items_of, rank_of, shape_of, size_of
from nnvm.numpy_api.steps import from_parts


def _as_numbers(x: Array) -> Array:
    if shape_of(x)[-1] not in (1, 2):
        raise ShapeError("its last axis holds a real part, or a real and an imaginary part")
    if size_of(x, -1) == 1:
        return x[..., 0].astype(float)  # or noise would stand where its symmetry gives zeros
    return from_parts(widened(x)[..., 0], widened(x)[..., 1])


def _as_parts(x: Array) -> Array:
    return np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x[..., None]


def _transform(x: Array, length: int | None, axis: int, inverse: int, onesided: int) -> Array:
    if onesided and not inverse and x.dtype.kind == "c":
        raise ShapeError("a one-sided transform takes a real signal")
    functions: Any = (np.fft.rfft, np.fft.irfft) if onesided else (np.fft.fft, np.fft.ifft)
    return _as_parts(functions[bool(inverse)](x, length, axis))


@translates("DFT", shape=same_rank)
def _dft(x: Array, length: Array, axis: Array, *, inverse: int, onesided: int) -> Array:
    (dim,) = [-2] if axis is None else items_of(axis)
    (count,) = [None] if length is None else items_of(length)
    if axis_of(x, dim) == rank_of(x) - 1:
        raise ShapeError("the last axis holds the parts of numbers, and cannot be transformed")
    return _transform(_as_numbers(x), count, axis_of(x, dim), inverse, onesided)


@translates("STFT", shape=lambda x, *_, **attrs: (dims_of(x)[0], None, None, 2))
def _short_time(x: Array, step: Array, window: Array, length: Array, *, onesided: int) -> Array:
    (stride,), size = items_of(step), size_of(x, 1)
    (count,) = (
        [size if window is None else size_of(window, 0)] if length is None else items_of(length)
    )
    if not 0 < count <= size or stride < 1:
        raise ShapeError(f"a signal of {size} has no frames of {count} that lie {stride} apart")
    starts = counting((size - count) // stride + 1) * stride
    frames = _as_numbers(x)[:, starts[:, None] + counting(count)]
    return _transform(frames if window is None else frames * window, None, -1, 0, onesided)
