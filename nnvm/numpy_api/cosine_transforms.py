"""The cosine and sine transforms of scipy.fft, through real Fourier transforms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm.ir.shapes import integers, normalize_axis
from nnvm.numpy_api.dispatch import Array, Fixed, Unsupported, composes
from nnvm.numpy_api.fft import resized
from nnvm.numpy_api.linalg_calls import as_inexact
from nnvm.numpy_api.steps import moved

_ROOT_2 = math.sqrt(2)
_INVERSE_TYPES = {1: 1, 2: 3, 3: 2, 4: 4}


def _scaled(x: Any, positions: slice | list[int], factor: float) -> Any:
    factors = np.ones(x.shape[-1], x.dtype)
    factors[positions] = factor
    return x * factors


def _alternated(x: Any) -> Any:
    return _scaled(x, slice(1, None, 2), -1)


def _twiddles(x: Any) -> Any:
    n = x.shape[-1]
    return np.exp(-0.5j * np.pi / n * np.arange(n // 2 + 1)).astype(np.result_type(x.dtype, 1j))


def _folding(n: int) -> Any:
    """Makhoul's order: the even positions, and then the odd ones backwards."""
    return np.concatenate([np.arange(0, n, 2), np.arange(1, n, 2)[::-1]])


def _cosine_1(x: Any, weight: float) -> Any:
    x = _scaled(x, [0, -1], weight)
    spectrum = np.fft.rfft(np.concatenate([x, x[..., -2:0:-1]], -1))
    return _scaled(spectrum.real, [0, -1], 1 / weight)


def _cosine_2(x: Any, weight: float) -> Any:
    n = x.shape[-1]
    half = np.fft.rfft(x[..., _folding(n)]) * (2 * _twiddles(x))
    y = np.concatenate([half.real, -half.imag[..., (n - 1) // 2 : 0 : -1]], -1)
    return _scaled(y, [0], 1 / weight)


def _cosine_3(x: Any, weight: float) -> Any:
    n, x = x.shape[-1], _scaled(x, [0], weight)
    mirrored = resized(x, n + 1)[..., ::-1]
    half = (x[..., : n // 2 + 1] - 1j * mirrored[..., : n // 2 + 1]) * _twiddles(x).conj()
    return np.fft.irfft(half, n, norm="forward")[..., np.argsort(_folding(n))]


def _cosine_4(x: Any, weight: float) -> Any:
    return _cosine_2(resized(x, 2 * x.shape[-1]), 1)[..., 1::2]


def _sine_1(x: Any, weight: float) -> Any:
    padded = resized(x, x.shape[-1] + 1)
    odd = np.concatenate([padded[..., -1:], padded, -x[..., ::-1]], -1)
    return -np.fft.rfft(odd).imag[..., 1:-1]


# Each takes rows, and the weight of their ends that makes the transform orthogonal, or else 1.
_TRANSFORMS: dict[tuple[str, int], Callable[[Any, float], Any]] = {
    ("dct", 1): _cosine_1,
    ("dct", 2): _cosine_2,
    ("dct", 3): _cosine_3,
    ("dct", 4): _cosine_4,
    ("dst", 1): _sine_1,
    ("dst", 2): lambda x, weight: _cosine_2(_alternated(x), weight)[..., ::-1],
    ("dst", 3): lambda x, weight: _alternated(_cosine_3(x[..., ::-1], weight)),
    ("dst", 4): lambda x, weight: _alternated(_cosine_4(x[..., ::-1], weight)),
}


def _transform(name: str, x: Any, kind: int, n: Any, axis: int, norm: Any, orthogonal: Any) -> Any:
    family, is_inverse = name.removeprefix("i"), name.startswith("i")
    rows = moved(as_inexact(x), axis, -1)
    n = rows.shape[-1] if n is None else n
    if rows.dtype.char not in "fd" or norm not in (None, "backward", "ortho", "forward"):
        raise Unsupported("this norm, or values that are not real in single or double precision")
    if kind not in _INVERSE_TYPES or n < (2 if (family, kind) == ("dct", 1) else 1):
        raise Unsupported("this type, or too few points")
    is_orthogonal = norm == "ortho" if orthogonal is None else orthogonal
    transform = _TRANSFORMS[family, _INVERSE_TYPES[kind] if is_inverse else kind]
    y = transform(resized(rows, n), _ROOT_2 if is_orthogonal else 1)
    period = 2 * (n + {("dct", 1): -1, ("dst", 1): 1}.get((family, kind), 0))
    if norm == "ortho":
        y = y / math.sqrt(period)
    elif (norm == "forward") != is_inverse:
        y = y / period
    return moved(y, -1, axis)


def _register(name: str) -> None:
    @composes(f"scipy.fft.{name}")
    def along_one(
        x: Array,
        type: Fixed = 2,
        n: Fixed = None,
        axis: Fixed = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        return _transform(name, x, type, n, axis, norm, orthogonalize)

    @composes(f"scipy.fft.{name}n")
    def along_several(
        x: Array,
        type: Fixed = 2,
        s: Any = None,
        axes: Fixed = None,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        given = range(x.ndim) if axes is None else integers(axes)
        distinct = {normalize_axis(axis, x.ndim) for axis in given}
        if s is not None or not distinct or len(distinct) < len(given):
            raise Unsupported("`s`, no axis, or a repeated one")
        for axis in sorted(distinct):
            x = _transform(name, x, type, None, axis, norm, orthogonalize)
        return x


for _name in ("dct", "idct", "dst", "idst"):
    _register(_name)
