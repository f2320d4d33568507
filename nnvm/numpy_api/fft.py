"""The Fourier transforms of np.fft and scipy.fft."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm.errors import DTypeError, InvalidValueError, ShapeError
from nnvm.ir.shapes import integers, normalize_axes, normalize_axis
from nnvm.numpy_api.dispatch import Array, Unsupported, composes
from nnvm.numpy_api.linalg_calls import as_inexact, dtype_of
from nnvm.numpy_api.steps import moved
from nnvm.ops.fft import fft, lengths
from nnvm.ops.views import broadcast_to


def _scale(kind: str, n: int, norm: str | None, real: np.dtype[Any]) -> Any:
    if norm not in (None, "backward", "ortho", "forward"):
        raise InvalidValueError(f"norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    if norm == "ortho":
        return 1 / np.sqrt(real.type(n))
    is_scaled = (norm == "forward") != kind.startswith("i")
    return 1 / real.type(n if is_scaled else 1)


def resized(rows: Any, length: int) -> Any:
    """Cut short, or padded with zeros."""
    missing = length - rows.shape[-1]
    if missing <= 0:
        return rows[..., :length]
    zeros = rows._wrap(broadcast_to(rows.dtype.type(0), shape=(*rows.shape[:-1], missing)))
    return np.concatenate([rows, zeros], axis=-1)


def _transform(kind: str, x: Any, n: Any, axis: int, norm: str | None) -> Any:
    x = as_inexact(x)
    if kind == "rfft" and x.dtype.kind == "c":
        raise DTypeError("rfft takes real numbers; use fft, or take .real first")
    rows = moved(x, axis, -1)
    if not isinstance(rows.shape[-1], int):
        raise ShapeError("the length of a transform is unknown here; declare the shape")
    if n is None:
        n = 2 * (rows.shape[-1] - 1) if kind == "irfft" else rows.shape[-1]
    n = operator.index(n)
    if n < 1:
        raise InvalidValueError(f"a Fourier transform needs at least one point, not {n}")
    real = np.promote_types(np.finfo(x.dtype).dtype, np.float32)
    rows = rows.astype(real if kind == "rfft" else np.result_type(real, 1j))
    rows = resized(rows, lengths(kind, n)[0])
    result = x._wrap(fft(rows, _scale(kind, n, norm, real), kind=kind, n=n))
    return moved(result, -1, axis)


def _transform_axes(kind: str, x: Any, s: Any, axes: Any, norm: str | None) -> Any:
    """A real transform is real along the last of the axes only."""
    dtype_of(x)
    if axes is None:
        axes = range(-x.ndim if s is None else -len(integers(s)), 0)
    axes = [normalize_axis(axis, x.ndim) for axis in integers(axes)]
    if not axes or len(set(axes)) < len(axes):
        raise Unsupported("no axis, or a repeated one")
    points: Sequence[Any] = [None] * len(axes) if s is None else integers(s)
    if len(points) != len(axes):
        raise InvalidValueError(f"s has {len(points)} items, and axes has {len(axes)}")
    kinds = [*[kind.replace("r", "")] * (len(axes) - 1), kind]
    steps = list(zip(kinds, points, axes, strict=True))
    for each, n, axis in steps if kind == "irfft" else reversed(steps):
        x = _transform(each, x, x.shape[axis] if n == -1 else n, axis, norm)
    return x


def _register_numpy(kind: str) -> None:
    @composes(getattr(np.fft, kind))
    def along_one(a: Array, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
        result = _transform(kind, a, n, axis, norm)
        return result.astype(a.dtype) if (kind, a.dtype) == ("irfft", np.float16) else result

    @composes(getattr(np.fft, f"{kind}2"))
    def along_two(a: Array, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
        return _transform_axes(kind, a, s, axes, norm)

    @composes(getattr(np.fft, f"{kind}n"))
    def along_any(a: Array, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
        return _transform_axes(kind, a, s, axes, norm)


def _register_scipy(kind: str) -> None:
    """Neither `overwrite_x` nor `workers` changes a result."""

    @composes(f"scipy.fft.{kind}")
    def along_one(
        x: Array,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        return _transform(kind, x, n, axis, norm)

    for suffix, default in (("2", (-2, -1)), ("n", None)):

        @composes(f"scipy.fft.{kind}{suffix}")
        def along_several(
            x: Array,
            s: Any = None,
            axes: Any = default,
            norm: Any = None,
            overwrite_x: bool = False,
            workers: Any = None,
        ) -> Any:
            return _transform_axes(kind, x, s, axes, norm)


for _kind in ("fft", "ifft", "rfft", "irfft"):
    _register_numpy(_kind)
    _register_scipy(_kind)


def _swap_halves(x: Any, axes: Any, direction: int) -> Any:
    dtype_of(x)
    for axis in normalize_axes(None if axes is None else integers(axes), x.ndim):
        cut, before = -direction * (x.shape[axis] // 2), (slice(None),) * axis
        x = np.concatenate([x[(*before, slice(cut, None))], x[(*before, slice(cut))]], axis)
    return x.copy("K")


@composes(np.fft.fftshift, "scipy.fft.fftshift")
def fftshift(x: Array, axes: Any = None) -> Any:
    return _swap_halves(x, axes, 1)


@composes(np.fft.ifftshift, "scipy.fft.ifftshift")
def ifftshift(x: Array, axes: Any = None) -> Any:
    return _swap_halves(x, axes, -1)
