"""Pooling, upsampling and resizing."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from nnvm import symbol as sym
from nnvm.errors import InvalidValueError
from nnvm.formats.mxnet.attributes import Count, Ints
from nnvm.formats.mxnet.operators.layers import Layout, for_each, to_channels_first, to_layout
from nnvm.formats.mxnet.translation import dtype_of, translates
from nnvm.formats.translating import Array, rank_of, size_of
from nnvm.ops.network.sliding import check_margin

# Pooling.


@translates("Pooling")
def pooling(
    data: Array,
    *,
    kernel: Ints = (),
    pool_type: Literal["avg", "lp", "max", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["full", "same", "valid"] = "valid",
    stride: Ints = (),
    pad: Ints = (),
    p_value: Literal[1, 2, 3] | None = None,
    count_include_pad: bool | None = None,
    layout: Layout | None = None,
) -> Array:
    if pooling_convention == "same" and pool_type != "max" and not global_pool:
        raise InvalidValueError("pooling_convention=same is for pool_type=max")
    x = to_channels_first(data, layout)
    window = None if global_pool else _window(kernel, stride, pad, pooling_convention)
    if pool_type == "max":
        x = _without_nan(x)
        result = sym.global_max_pool(x) if window is None else _max_pool(x, window)
    elif pool_type == "avg" and window is not None:
        result = sym.average_pool(x, count_padding=count_include_pad is not False, **window)
    elif pool_type == "avg":
        result = sym.global_average_pool(x)
    elif pool_type == "sum":
        result = _sum_pool(x, window)
    elif p_value is None:
        raise InvalidValueError("pool_type=lp needs a p_value")
    else:
        result = (np.positive, np.sqrt, np.cbrt)[p_value - 1](_sum_pool(x**p_value, window))
    return to_layout(result, layout)


@translates("Pooling_v1")
def old_pooling(
    data: Array,
    *,
    kernel: Ints = (),
    pool_type: Literal["avg", "max", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["full", "valid"] = "valid",
    stride: Ints = (),
    pad: Ints = (),
) -> Array:
    """Its padding is zeros, even to a maximum, and an average always divides by the kernel."""
    if global_pool:
        return pooling(data, pool_type=pool_type, global_pool=True)
    window = _window(kernel, stride, (), pooling_convention)
    margins = for_each(kernel, pad, 0)
    for axis, margin in enumerate(margins, 2):
        check_margin("padding", margin, size_of(data, axis))
    padded = np.pad(data, [(0, 0), (0, 0), *((n, n) for n in margins)])
    if pool_type == "max":
        return _max_pool(padded, window)
    return _sum_pool(padded, window) / (math.prod(kernel) if pool_type == "avg" else 1)


def _window(kernel: Ints, stride: Ints, pad: Ints, convention: str) -> dict[str, Any]:
    if convention != "same":
        padding = [(n, n) for n in for_each(kernel, pad, 0)]
    elif len(kernel) == 1 and not any(pad):
        padding = [(0, kernel[0] - 1)]
    else:
        raise InvalidValueError("pooling_convention=same is for one axis without padding")
    rounding = "ceil_all" if convention == "full" else "floor"
    strides = for_each(kernel, stride, 1)
    return {"kernel": kernel, "strides": strides, "padding": padding, "rounding": rounding}


def _with_overhang(window: dict[str, Any]) -> list[tuple[int, int]]:
    is_rounded_up = window["rounding"] != "floor"
    pairs = zip(window["padding"], window["strides"], strict=True)
    return [(before, after + is_rounded_up * (stride - 1)) for (before, after), stride in pairs]


def _without_nan(x: Array) -> Array:
    """MXNet starts from the lowest finite number and takes only what is greater."""
    if dtype_of(x).kind != "f":
        return x
    lowest = np.finfo(dtype_of(x)).min
    return np.where(x > lowest, x, lowest)


def _max_pool(x: Array, window: dict[str, Any]) -> Array:
    result = sym.max_pool(x, **window)
    pairs = zip(_with_overhang(window), window["kernel"], strict=True)
    may_miss_the_data = any(after >= size for (_, after), size in pairs)
    if may_miss_the_data and dtype_of(x).kind == "f":
        return np.maximum(result, np.finfo(dtype_of(x)).min)
    return result


def _sum_pool(x: Array, window: dict[str, Any] | None) -> Array:
    if window is None:
        return x.sum(axis=tuple(range(2, rank_of(x))), keepdims=True)
    padded = window | {"padding": _with_overhang(window), "rounding": "floor"}
    return sym.average_pool(x, count_padding=True, **padded) * math.prod(window["kernel"])


@translates("_contrib_AdaptiveAvgPooling2D")
def adaptive_pooling(data: Array, *, output_size: Ints = ()) -> Array:
    return sym.adaptive_average_pool(data, size=output_size or 1)


# Resizing.


def _count_upsampled(sample_type: str, num_args: int, **_: Any) -> int:
    return 2 if sample_type == "bilinear" else num_args


@translates("UpSampling", inputs=_count_upsampled)
def upsampling(
    data: Array,
    weight: Array = None,
    *others: Array,
    scale: Count,
    sample_type: Literal["bilinear", "nearest"],
    num_args: Count = 1,
    num_filter: int = 0,
    multi_input_mode: Literal["concat", "sum"] = "concat",
) -> Array:
    if sample_type == "bilinear":
        channels = num_filter or size_of(data, 1)
        window = {"kernel": 2 * scale - scale % 2, "strides": scale, "padding": scale // 2}
        return sym.convolution_transpose(
            data, weight, filters=channels, groups=channels, use_bias=False, **window
        )
    if weight is None:
        return sym.resize(data, scale=scale)
    height = size_of(data, 2) * scale
    parts = [sym.resize(x, scale=height // size_of(x, 2)) for x in (data, weight, *others)]
    return (
        functools.reduce(np.add, parts) if multi_input_mode == "sum" else np.concatenate(parts, 1)
    )


ResizeMode = Literal[
    "size", "like", "odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"
]


@translates("_contrib_BilinearResize2D", inputs=lambda mode, **_: 1 + (mode == "like"))
def bilinear_resize(
    data: Array,
    like: Array = None,
    *,
    height: int = 1,
    width: int = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: ResizeMode = "size",
    align_corners: bool = True,
) -> Array:
    size: Sequence[int] = (height, width)
    if mode == "like":
        size = size_of(like, 2), size_of(like, 3)
    elif mode != "size" or (scale_height, scale_width) != (None, None):
        size = [
            _resized(size_of(data, axis), given, scale, mode)
            for axis, given, scale in ((2, height, scale_height), (3, width, scale_width))
        ]
    coordinates = "align_corners" if align_corners else "half_pixel_or_first"
    return sym.resize(data, size=size, axes=(2, 3), mode="linear", coordinates=coordinates)


def _resized(old: int, given: int, scale: float | None, mode: str) -> int:
    if mode.startswith("to_"):
        is_wrong = old % 2 != ("odd" in mode)
        return old + is_wrong * (1 if mode.endswith("up") else -1)
    if scale is None and mode == "size":
        return given
    if scale is None:
        raise InvalidValueError("mode=odd_scale needs scale_height and scale_width")
    odd = old % 2 if mode == "odd_scale" else 0
    return int(np.float32(old - odd) * np.float32(scale)) + odd
