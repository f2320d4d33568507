"""Convolution, pooling and normalization."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm.errors import InvalidValueError, ShapeError
from nnvm.formats.onnx.dtypes import FLOAT32, INT64
from nnvm.formats.onnx.operators.common import (
    as_symbol,
    axis_of,
    call,
    chosen,
    counting,
    on_axis,
    same_channels,
    widened,
)
from nnvm.formats.onnx.operators.indexing import scattered
from nnvm.formats.onnx.translation import translates
from nnvm.formats.translating import Array, dims_of, items_of, rank_of, shape_of, size_of
from nnvm.ir.shapes import Dims
from nnvm.ops.network import convolution, normalization, pooling
from nnvm.ops.network.sliding import SAME, SAME_LOWER, Slide, split_padding
from nnvm.symbolic.symbol import Symbol

Ints = Sequence[int]

_AUTO_PADS = {"NOTSET": None, "VALID": ((0, 0),), "SAME_UPPER": SAME, "SAME_LOWER": SAME_LOWER}


def _sliding(auto_pad: str, pads: Ints, strides: Ints, dilations: Ints) -> dict[str, Any]:
    padding, half = chosen("auto_pad", auto_pad, _AUTO_PADS), len(pads) // 2
    if padding and any(pads):
        raise InvalidValueError("it has both pads and auto_pad")
    padding = padding or tuple(zip(pads[:half], pads[half:], strict=True)) or ((0, 0),)
    return {"padding": padding, "strides": strides or (1,), "dilation": dilations or (1,)}


@translates("Conv")
def convolve(
    x: Array,
    w: Array,
    bias: Array,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
) -> Array:
    attrs = _sliding(auto_pad, pads, strides, dilations)
    attrs |= {"kernel": kernel_shape or None, "groups": group, "use_bias": bias is not None}
    return call(convolution.convolution, x, w, bias, **attrs)


def _transposed_shape(x: Array, w: Array, *_: Array, group: int, **attrs: Any) -> Dims:
    positions = attrs["output_shape"][2 - rank_of(x) :]
    return (dims_of(x)[0], size_of(w, 1) * group, *positions)


@translates("ConvTranspose", shape=_transposed_shape)
def _convolve_transposed(
    x: Array,
    w: Array,
    bias: Array,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> Array:
    attrs = _sliding(auto_pad, () if output_shape else pads, strides, dilations)
    attrs |= {"kernel": kernel_shape or None, "groups": group, "use_bias": bias is not None}
    attrs["output_padding"] = output_padding or (0,)
    if output_shape:
        whole = call(convolution.convolution_transpose, x, w, bias, **attrs | {"padding": 0})
        sizes = [size_of(whole, axis) for axis in range(2, rank_of(whole))]
        spare = [a - b for a, b in zip(sizes, output_shape[-len(sizes) :], strict=True)]
        side = SAME if auto_pad == "SAME_UPPER" else SAME_LOWER
        attrs["padding"] = [split_padding(max(each, 0), side) for each in spare]
        attrs["output_padding"] = np.add(attrs["output_padding"], np.maximum(np.negative(spare), 0))
    return call(convolution.convolution_transpose, x, w, bias, **attrs)


def _windows(
    kernel: Ints, auto_pad: str, pads: Ints, strides: Ints, dilations: Ints, ceil_mode: int
) -> dict[str, Any]:
    rounding = "ceil" if ceil_mode and auto_pad == "NOTSET" else "floor"
    return _sliding(auto_pad, pads, strides, dilations) | {"kernel": kernel, "rounding": rounding}


@translates("AveragePool")
def _average_pool(
    x: Array,
    *,
    kernel_shape: Ints,
    auto_pad: str,
    pads: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Array:
    windows = _windows(kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    if windows["rounding"] == "ceil" and count_include_pad and not pads:
        raise InvalidValueError(
            "with ceil_mode and count_include_pad but no pads, ONNX's reference and onnxruntime "
            "divide by different counts; write out the pads, even if they are zeros"
        )
    return pooling.average_pool(x, count_padding=bool(count_include_pad), **windows)


@translates("LpPool", shape=same_channels)
def _norm_pool(
    x: Array,
    *,
    p: int,
    kernel_shape: Ints,
    auto_pad: str,
    pads: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    ceil_mode: int = 0,
) -> Array:
    windows = _windows(kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    powers = np.abs(widened(x)) ** p
    slides = _slides(x, windows)
    padded = windows | {"padding": [slide[3:] for slide in slides], "rounding": "floor"}
    means = call(pooling.average_pool, powers, count_padding=True, **padded)
    return (means * math.prod(slide.kernel for slide in slides)) ** (1 / p)


def _slides(x: Array, windows: dict[str, Any]) -> list[Slide]:
    return [slide for slide, _ in pooling.pooling_slides(shape_of(x)[2:], **windows)]


def places_met(slides: Sequence[Slide], counts: Ints, sizes: Ints) -> tuple[list[Array], Array]:
    """The coordinates that each window meets at each tap, and whether those are in the data.

    They broadcast to the axes (*windows, *kernel).
    """
    rank, coordinates, is_inside = len(slides), [], as_symbol(np.True_)
    for axis, (slide, count, size) in enumerate(zip(slides, counts, sizes, strict=True)):
        starts = on_axis(counting(count), axis, 2 * rank) * slide.stride - slide.before
        places = starts + on_axis(counting(slide.kernel), rank + axis, 2 * rank) * slide.dilation
        coordinates.append(np.clip(places, 0, size - 1))
        is_inside = is_inside & (coordinates[-1] == places)
    return coordinates, is_inside


def flat_places(coordinates: Sequence[Array], sizes: Ints) -> Array:
    """In C order."""
    steps = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    return sum(each * step for each, step in zip(coordinates, steps, strict=True))


@translates("MaxPool", dtype=lambda x, **_: [x.dtype, INT64], shape=same_channels)
def _max_pool(
    x: Array,
    *,
    outputs: int,
    kernel_shape: Ints,
    auto_pad: str,
    pads: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> list[Array]:
    windows = _windows(kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    largest = call(pooling.max_pool, x, **windows)
    if outputs == 1:
        return [largest]
    batch, channels, *sizes = shape_of(x)
    slides, counts = _slides(x, windows), shape_of(largest)[2:]
    coordinates, is_inside = places_met(slides, counts, sizes)
    order = -1 if storage_order else 1
    places = flat_places(coordinates[::order], sizes[::order])
    taps = math.prod(slide.kernel for slide in slides)
    values = x[(..., *coordinates)].reshape(batch, channels, *counts, taps)
    is_inside, places = (each.reshape(1, 1, *counts, taps) for each in (is_inside, places))
    is_largest = ((values == largest[..., None]) | (values != values)) & is_inside
    first = np.argmax(is_largest, -1, keepdims=True)
    found = np.take_along_axis(np.where(is_largest, places, -1), first, -1)[..., 0]
    planes = counting(batch * channels).reshape(batch, channels, *[1] * len(sizes))
    return [largest, found + planes * math.prod(sizes)]


@translates("MaxUnpool", shape=same_channels)
def _unpool(
    x: Array,
    places: Array,
    shape: Array,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Array:
    (batch, channels, *sizes), rank = shape_of(x), len(kernel_shape)
    margins = np.reshape(pads or [0] * 2 * rank, (2, rank)).sum(0)
    larger = np.subtract(sizes, 1) * (strides or 1) + kernel_shape - margins
    result = [batch, channels, *larger.tolist()] if shape is None else items_of(shape)
    zeros = np.broadcast_to(as_symbol(np.zeros((), x.dtype)), math.prod(result))
    return scattered(zeros, places, x).reshape(result)


translates("GlobalAveragePool")(lambda x: pooling.global_average_pool(x))
translates("GlobalMaxPool")(lambda x: pooling.global_max_pool(x))


@translates("GlobalLpPool")
def _global_norm_pool(x: Array, *, p: int) -> Array:
    positions = tuple(range(2, rank_of(x)))
    return np.sum(np.abs(widened(x)) ** p, positions, keepdims=True) ** (1 / p)


def _batch_norm_dtypes(
    x: Array, gamma: Array, beta: Array, mean: Array, *_: Array, **attrs: Any
) -> Any:
    return [x.dtype, mean.dtype, mean.dtype]


@translates("BatchNormalization", dtype=_batch_norm_dtypes)
def _batch_norm(
    x: Array,
    gamma: Array,
    beta: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
) -> list[Array]:
    if not training_mode:
        return [normalization.batch_norm(x, gamma, beta, mean, variance, epsilon=epsilon)]
    y, *found = map(
        Symbol, normalization.batch_norm_training(x, gamma, beta, epsilon=epsilon).outputs
    )
    pairs = zip((mean, variance), found, strict=True)
    return [y, *(old * momentum + new * (1 - momentum) for old, new in pairs)]


@translates("InstanceNormalization")
def _instance_norm(x: Array, gamma: Array, beta: Array, *, epsilon: float) -> Array:
    return normalization.instance_norm(x, gamma, beta, epsilon=epsilon)


@translates("GroupNormalization")
def _group_norm(
    x: Array, gamma: Array, beta: Array, *, epsilon: float, num_groups: int, version: int
) -> Array:
    if version < 21:  # it had weights for each group, not for each channel
        if size_of(gamma, 0) != num_groups or size_of(beta, 0) != num_groups:
            raise ShapeError("before opset 21, it has one scale and one bias for each group")
        gamma, beta = (np.repeat(each, size_of(x, 1) // num_groups) for each in (gamma, beta))
    return normalization.group_norm(x, gamma, beta, groups=num_groups, epsilon=epsilon)


@translates("LayerNormalization", dtype=lambda x, *_, **attrs: [x.dtype, FLOAT32, FLOAT32])
def _layer_norm(x: Array, gamma: Array, beta: Array, *, axis: int, epsilon: float) -> list[Array]:
    axes = tuple(range(axis_of(x, axis), rank_of(x)))
    attrs = {"axis": axes, "epsilon": epsilon}
    if all(w is None or dims_of(w) == dims_of(x)[axis:] for w in (gamma, beta)):
        y = call(normalization.layer_norm, x, gamma, beta, use_beta=beta is not None, **attrs)
    else:
        y = call(normalization.layer_norm, x, use_gamma=False, use_beta=False, **attrs) * gamma
        y = y if beta is None else y + beta
    mean = np.mean(widened(x), axes, keepdims=True)
    return [y, mean, 1 / np.sqrt(np.mean((x - mean) ** 2, axes, keepdims=True) + epsilon)]


@translates("LRN")
def _response_norm(x: Array, *, size: int, alpha: float, beta: float, bias: float) -> Array:
    return normalization.local_response_norm(x, size=size, alpha=alpha, beta=beta, bias=bias)
