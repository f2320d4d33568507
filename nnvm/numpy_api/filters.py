"""The linear filters of scipy.ndimage and scipy.signal. Most are sums of shifted slices."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._support.extras import require
from nnvm.errors import InvalidValueError, ShapeError
from nnvm.numpy_api.dispatch import Array, Fixed, Unsupported, composes
from nnvm.numpy_api.steps import along, axis_of, checked, is_computed, moved, on_axis
from nnvm.ops import banded

_MOST_WEIGHTS = 512
_PADDING = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
_PADDING |= {"grid-mirror": "symmetric", "grid-wrap": "wrap"}
_PADDING |= {"constant": "constant", "grid-constant": "constant"}
_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "reflect"}


def _padded(x: Any, widths: Sequence[tuple[int, int]], mode: Any, fill: Any) -> Any:
    if not isinstance(mode, str) or mode not in _PADDING:
        raise Unsupported(f"the mode {mode!r}")
    options = {"constant_values": fill} if _PADDING[mode] == "constant" else {}
    padding: Any = _PADDING[mode]
    return np.pad(x, widths, padding, **options)


def _weighted_sum(x: Any, weights: Any, skips_zeros: bool = False) -> Any:
    """The correlation, wherever the weights lie wholly on `x`."""
    if not 0 < weights.size <= _MOST_WEIGHTS or not x.size:
        raise Unsupported(f"an empty array, or over {_MOST_WEIGHTS} weights; use fftconvolve")
    shape = [size - width + 1 for size, width in zip(x.shape, weights.shape, strict=True)]
    terms = []
    for corner in np.ndindex(weights.shape):
        window = x[tuple(slice(at, at + size) for at, size in zip(corner, shape, strict=True))]
        weight = weights[corner]
        if skips_zeros and is_computed(weights):
            # A zero hides a NaN or an infinity, but still has a derivative.
            window = np.where((weight == 0) & ~np.isfinite(window), 0, window)
        elif skips_zeros and weight == 0:
            continue
        terms.append(window * weight)
    return functools.reduce(operator.add, terms) if terms else np.zeros_like(window)


def _filtered(
    x: Any, weights: Any, mode: Any, cval: Any, flips: bool = False, skips_zeros: bool = False
) -> Any:
    is_exact = x.dtype.kind in "iu" and weights.dtype.kind in "biu"
    if not (is_exact or x.dtype.char in "fd") or weights.dtype.kind == "c":
        raise Unsupported(f"{weights.dtype} weights on {x.dtype} values; convert both to float")
    if weights.ndim != x.ndim:
        raise ShapeError(f"weights of shape {weights.shape} do not fit the shape {x.shape}")
    widths = [(size // 2, (size - 1) // 2) for size in weights.shape]
    if flips:
        weights, widths = np.flip(weights), [(after, before) for before, after in widths]
    padded = _padded(x.astype(float), widths, mode, cval)
    total = _weighted_sum(padded, weights.astype(float), skips_zeros)
    return (total.astype(np.int64) if is_exact else total).astype(x.dtype)


def _along(x: Any, weights: Any, axis: int, mode: Any, cval: Any, flips: bool = False) -> Any:
    if weights.ndim != 1:
        raise ShapeError(f"the weights are a vector, unlike the shape {weights.shape}")
    return _filtered(x, on_axis(weights, axis_of(x, axis), x.ndim), mode, cval, flips)


def _per_axis(x: Any, setting: Any) -> list[Any]:
    settings = list(setting) if np.ndim(setting) else [setting] * x.ndim
    if len(settings) != x.ndim:
        raise ShapeError(f"{setting} does not have an item for each of {x.ndim} axes")
    return settings


def _add_correlation(name: str, flips: bool) -> None:
    @composes(f"scipy.ndimage.{name}")
    def on_all_axes(input: Array, weights: Array, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
        return _filtered(input, weights, mode, cval, flips, skips_zeros=True)

    @composes(f"scipy.ndimage.{name}1d")
    def on_one_axis(
        input: Array, weights: Array, axis: Fixed = -1, *, mode: Any = "reflect", cval: Any = 0.0
    ) -> Any:
        return _along(input, weights, axis, mode, cval, flips)


_add_correlation("correlate", flips=False)
_add_correlation("convolve", flips=True)


@composes("scipy.ndimage.gaussian_filter1d")
def gaussian_filter1d(
    input: Array,
    sigma: Fixed,
    axis: Fixed = -1,
    order: Fixed = 0,
    *,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Fixed = 4.0,
) -> Any:
    radius = int(truncate * float(sigma) + 0.5)
    impulse = np.pad([1.0], radius)
    ndimage = require("scipy.ndimage", "a Gaussian filter")
    weights = ndimage.gaussian_filter1d(impulse, sigma, order=order, mode="constant", radius=radius)
    return _along(input, weights, axis, mode, cval, flips=True)


@composes("scipy.ndimage.gaussian_filter")
def gaussian_filter(
    input: Array,
    sigma: Fixed,
    order: Fixed = 0,
    *,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: Fixed = 4.0,
) -> Any:
    settings = zip(*[_per_axis(input, each) for each in (sigma, order, mode)], strict=True)
    for axis, (width, degree, border) in enumerate(settings):
        if width > 1e-15:
            input = gaussian_filter1d(
                input, width, axis, degree, mode=border, cval=cval, truncate=truncate
            )
    return input.copy()


@composes("scipy.ndimage.uniform_filter1d")
def uniform_filter1d(
    input: Array, size: Fixed, axis: Fixed = -1, *, mode: Any = "reflect", cval: Any = 0.0
) -> Any:
    if input.dtype.char not in "fd" or size < 1 or not input.size:
        raise Unsupported("an empty array or window, or values that are not floats")
    axis = axis_of(input, axis)
    widths = [(size // 2, (size - 1) // 2) if dim == axis else (0, 0) for dim in range(input.ndim)]
    padded = _padded(input.astype(float), widths, mode, cval)
    return (_window_sums(padded, axis, size) / size).astype(input.dtype)


def _window_sums(x: Any, axis: int, size: int) -> Any:
    """From the sums over windows of half the size, so that the work grows with its logarithm."""
    if size == 1:
        return x
    half, count = size // 2, x.shape[axis] - size + 1
    halves = _window_sums(x, axis, half)
    total = along(halves, axis, 0, count) + along(halves, axis, half, half + count)
    return total + along(x, axis, size - 1) if size % 2 else total


@composes("scipy.ndimage.uniform_filter")
def uniform_filter(input: Array, size: Fixed = 3, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    settings = zip(_per_axis(input, size), _per_axis(input, mode), strict=True)
    for axis, (width, border) in enumerate(settings):
        if width > 1:
            input = uniform_filter1d(input, int(width), axis, mode=border, cval=cval)
    return input.copy()


def _edge_filter(smoothing: list[int]) -> Callable[..., Any]:
    def composition(
        input: Array, axis: Fixed = -1, *, mode: Any = "reflect", cval: Any = 0.0
    ) -> Any:
        axis, modes = axis_of(input, axis), _per_axis(input, mode)
        result = _along(input, np.array([-1, 0, 1]), axis, modes[axis], cval)
        for other in range(input.ndim):
            if other != axis:
                result = _along(result, np.array(smoothing), other, modes[other], cval)
        return result

    return composition


composes("scipy.ndimage.sobel")(_edge_filter([1, 2, 1]))
composes("scipy.ndimage.prewitt")(_edge_filter([1, 1, 1]))


@composes("scipy.ndimage.laplace")
def laplace(input: Array, *, mode: Any = "reflect", cval: Any = 0.0) -> Any:
    modes = enumerate(_per_axis(input, mode))
    terms = [_along(input, np.array([1, -2, 1]), axis, border, cval) for axis, border in modes]
    return functools.reduce(operator.add, terms)


def _kept(first: Any, second: Any, mode: Any) -> list[range]:
    """Which elements of the full convolution a mode keeps, along each axis."""
    if first.ndim != second.ndim or not (first.size and second.size and first.ndim):
        raise Unsupported("scalars, empty arrays, or arrays of different ranks")
    pairs = list(zip(first.shape, second.shape, strict=True))
    if mode == "full":
        return [range(m + n - 1) for m, n in pairs]
    if mode == "same":
        return [range((n - 1) // 2, (n - 1) // 2 + m) for m, n in pairs]
    if mode != "valid":
        raise InvalidValueError(f"the mode is 'full', 'same' or 'valid', not {mode!r}")
    if any(m < n for m, n in pairs) and any(m > n for m, n in pairs):
        raise Unsupported("mode='valid', unless one array is as large as the other on every axis")
    return [range(min(pair) - 1, max(pair)) for pair in pairs]


@composes("scipy.signal.convolve2d")
def convolve2d(
    in1: Array, in2: Array, mode: Any = "full", boundary: Any = "fill", fillvalue: Array = None
) -> Any:
    if in1.ndim != 2:
        raise ShapeError(f"this takes matrices, not the shape {in1.shape}")
    dtype = np.result_type(in1.dtype, in2.dtype)
    if boundary not in _BOUNDARIES or dtype.char in "?e":
        raise Unsupported(f"the boundary {boundary!r} with {dtype} values")
    return _direct_convolution(in1, in2, mode, _BOUNDARIES[boundary], fillvalue)


@composes("scipy.signal.correlate2d")
def correlate2d(
    in1: Array, in2: Array, mode: Any = "full", boundary: Any = "fill", fillvalue: Array = None
) -> Any:
    if mode != "same":
        return convolve2d(in1, np.flip(in2).conj(), mode, boundary, fillvalue)
    # An even kernel is centred the other way round.
    return np.flip(convolve2d(np.flip(in1), in2.conj(), mode, boundary, fillvalue))


def _direct_convolution(in1: Any, in2: Any, mode: Any, border: str, fill: Any) -> Any:
    kept, dtype = _kept(in1, in2, mode), np.result_type(in1.dtype, in2.dtype)
    if mode == "valid" and in1.size < in2.size:
        in1, in2 = in2, in1
    sizes = zip(kept, in1.shape, in2.shape, strict=True)
    widths = [(n - 1 - span.start, span.stop - m) for span, m, n in sizes]
    padded = _padded(in1.astype(dtype), widths, border, 0 if fill is None else fill)
    return _weighted_sum(padded, np.flip(in2).astype(dtype))


@composes("scipy.signal.fftconvolve")
def fftconvolve(in1: Array, in2: Array, mode: Any = "full") -> Any:
    kept = _kept(in1, in2, mode)
    is_real = "c" not in (in1.dtype.kind, in2.dtype.kind)
    fast_length = require("scipy.fft", "fftconvolve").next_fast_len
    shape = [fast_length(len(span), is_real) for span in _kept(in1, in2, "full")]
    forward, inverse = (np.fft.rfftn, np.fft.irfftn) if is_real else (np.fft.fftn, np.fft.ifftn)
    axes = tuple(range(in1.ndim))
    whole = inverse(forward(in1, shape, axes) * forward(in2, shape, axes), shape, axes)
    return whole[tuple(slice(span.start, span.stop) for span in kept)].copy()


@composes("scipy.signal.convolve")
def convolve(in1: Array, in2: Array, mode: Any = "full", method: Any = "auto") -> Any:
    kept, dtype = _kept(in1, in2, mode), np.result_type(in1.dtype, in2.dtype)
    if method not in ("auto", "direct", "fft") or dtype.char in "?e":
        raise Unsupported(f"the method {method!r} with {dtype} values")
    if method == "auto":  # SciPy chooses by shapes and dtypes, and for integers also by values.
        blanks = [np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in (in1, in2)]
        method = require("scipy.signal", "convolve").choose_conv_method(*blanks, mode)
    if method == "fft" and dtype.kind in "fc":
        return fftconvolve(in1, in2, mode).astype(dtype)
    if in1.ndim == 1:
        return np.convolve(in1, in2)[kept[0].start : kept[0].stop].copy()
    return _direct_convolution(in1, in2, mode, "constant", None)


@composes("scipy.signal.correlate")
def correlate(in1: Array, in2: Array, mode: Any = "full", method: Any = "auto") -> Any:
    return convolve(in1, np.flip(in2).conj(), mode, method)


@composes("scipy.signal.lfilter")
def lfilter(b: Array, a: Array, x: Array, axis: Fixed = -1, zi: Array = None) -> Any:
    dtype = np.result_type(*[each.dtype for each in (b, a, x, zi) if each is not None])
    b, a = np.atleast_1d(b), np.atleast_1d(a)
    if dtype.char not in "fdFD" or not (a.size and b.size and x.size):
        raise Unsupported("empty arrays, or none in single or double precision")
    axis = axis_of(x, axis)
    a = checked(a, a[0] != 0, "the first coefficient of the denominator is zero")
    b, a, samples = (each.astype(dtype) for each in (b, a, moved(x, axis, -1)))
    y = x._wrap(banded.lfilter(b, a, samples))
    if zi is None:
        return moved(y, -1, axis)
    if zi.ndim != x.ndim or zi.shape[axis] != max(a.size, b.size) - 1 or not zi.size:
        raise Unsupported("a state `zi` of this shape")
    y, state = _from_state(b, a, samples, y, moved(zi, axis, -1).astype(dtype))
    return moved(y, -1, axis), moved(state, -1, axis)


def _from_state(b: Any, a: Any, x: Any, y: Any, state: Any) -> tuple[Any, Any]:
    """Adds the response to a first state to `y`, and gives the last state too."""
    order, count = state.shape[-1], x.shape[-1]

    def padded(array: Any, before: int, after: int) -> Any:
        return np.pad(array, [*[(0, 0)] * (array.ndim - 1), (before, after)])

    pending = padded(np.broadcast_to(state, (*x.shape[:-1], order)), 0, count)
    y = y + x._wrap(banded.lfilter(a[:1], a, pending[..., :count]))
    b, a = (padded(each / a[0], 0, order + 1 - each.size) for each in (b, a))
    last = pending[..., count:]
    for lag in range(1, min(order, count) + 1):
        sample = slice(count - lag, count - lag + 1)
        last = last + padded(b[lag:] * x[..., sample] - a[lag:] * y[..., sample], 0, lag - 1)
    return y, last


@composes("scipy.signal.detrend")
def detrend(data: Array, axis: Fixed = -1, type: Any = "linear") -> Any:
    if type not in ("linear", "l", "constant", "c"):
        raise InvalidValueError(f"the trend is 'linear' or 'constant', not {type!r}")
    axis = axis_of(data, axis)
    is_linear, count = type[0] == "l", data.shape[axis]
    if is_linear and data.dtype.char not in "fdFD":
        data = data.astype(float)
    if is_linear:
        data = checked(data, np.all(np.isfinite(data)), "array must not contain infs or NaNs")
    centred = data - np.mean(data, axis, keepdims=True)
    if not is_linear or count < 2:
        return centred
    ramp = np.arange(count) - (count - 1) / 2
    ramp = on_axis((ramp / np.linalg.norm(ramp)).astype(data.real.dtype), axis, data.ndim)
    return centred - ramp * np.sum(ramp * centred, axis, keepdims=True)


@composes("scipy.signal.hilbert")
def hilbert(x: Array, N: Fixed = None, axis: Fixed = -1) -> Any:
    if x.dtype.kind == "c":
        raise InvalidValueError("the signal must be real")
    axis = axis_of(x, axis)
    spectrum = np.fft.fft(x, N, axis)
    count = spectrum.shape[axis]
    gains = 1 + np.sign(count - 2 * np.arange(count))  # Negative frequencies go, the others double.
    gains[0] = 1
    return np.fft.ifft(spectrum * on_axis(gains.astype(np.int8), axis, x.ndim), axis=axis)
