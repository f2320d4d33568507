"""Resampling, and the layers of object detectors."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm.errors import InvalidValueError, ShapeError
from nnvm.formats.onnx.dtypes import INT64
from nnvm.formats.onnx.operators.common import (
    as_symbol,
    axes_of,
    call,
    chosen,
    on_axis,
    widened,
    with_sizes,
)
from nnvm.formats.onnx.operators.indexing import non_zero, scattered
from nnvm.formats.onnx.operators.layers import Ints, flat_places, places_met
from nnvm.formats.onnx.translation import translates
from nnvm.formats.translating import (
    Array,
    dims_of,
    items_of,
    known_value,
    rank_of,
    shape_of,
    size_of,
    sizes_in,
)
from nnvm.ir.dims import Dim, multiply_dims
from nnvm.ir.shapes import Dims
from nnvm.ops.network import detection
from nnvm.ops.network.resize import resize
from nnvm.ops.network.sliding import slides_for

_COORDINATES = {
    "half_pixel": "half_pixel",
    "half_pixel_symmetric": "half_pixel_symmetric",
    "pytorch_half_pixel": "half_pixel_or_first",
    "tf_half_pixel_for_nn": "pixel_centre",
    "asymmetric": "asymmetric",
    "align_corners": "align_corners",
    "tf_crop_and_resize": "align_corners",
}
_ROUNDINGS = {
    "round_prefer_floor": "half_down",
    "round_prefer_ceil": "half_up",
    "floor": "floor",
    "ceil": "ceil",
}
_POLICIES = {"stretch": None, "not_larger": min, "not_smaller": max}


def _is_given(x: Array) -> bool:
    """An empty tensor stands for an absent one."""
    return x is not None and size_of(x, 0) > 0


def _scaled(size: Dim, scale: float) -> Dim:
    """In single precision, as the scale was meant: 0.7 of 10 is 7."""
    if isinstance(size, int):
        return math.floor(np.float32(size) * np.float32(scale))
    return multiply_dims([size, int(scale)]) if scale.is_integer() else None


def _resized(x: Array, roi: Array, scales: Array, sizes: Array, **attrs: Any) -> Dims:
    axes = axes_of(x, attrs["axes"])
    new: Sequence[Dim] = [None] * len(axes)
    if _is_given(sizes) and attrs["keep_aspect_ratio_policy"] == "stretch":
        new = sizes_in(sizes)
    elif _is_given(scales) and known_value(scales) is not None:
        new = list(map(_scaled, [dims_of(x)[axis] for axis in axes], items_of(scales)))
    return with_sizes(x, dict(zip(axes, new, strict=True)))


def _new_sizes(old: Ints, scales: Array, sizes: Array, policy: str) -> tuple[Any, Any]:
    """With the scales that the coordinates follow, or None if those are the sizes' ratios."""
    if _is_given(scales) == _is_given(sizes):
        raise InvalidValueError("it takes either scales or sizes")
    if _is_given(scales):
        given = items_of(scales)
        return [_scaled(*pair) for pair in zip(old, given, strict=True)], given
    if (choose := chosen("keep_aspect_ratio_policy", policy, _POLICIES)) is None:
        return items_of(sizes), None
    scale = choose(new / size for new, size in zip(items_of(sizes), old, strict=True))
    return [math.floor(scale * size + 0.5) for size in old], [scale] * len(old)


@translates("Resize", shape=_resized)
def _resize(
    x: Array,
    roi: Array,
    scales: Array,
    sizes: Array,
    *,
    mode: str,
    coordinate_transformation_mode: str = "asymmetric",
    nearest_mode: str = "floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Ints | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Array:
    axes, transformation = axes_of(x, axes), coordinate_transformation_mode
    old = [size_of(x, axis) for axis in axes]
    new, factors = _new_sizes(old, scales, sizes, keep_aspect_ratio_policy)
    regions = None
    if transformation == "tf_crop_and_resize":
        if not (_is_given(roi) and _is_given(sizes)):
            # The standard's text and its implementations disagree on the result's size.
            raise InvalidValueError("tf_crop_and_resize is supported with a roi and sizes only")
        regions = np.reshape(items_of(roi), (2, len(axes))).T.tolist()
    if mode != "nearest" and x.dtype.kind != "f":
        raise InvalidValueError(
            f"the standard does not say how to round {mode} results to {x.dtype}"
        )
    return resize(
        x,
        size=new,
        scale=factors,
        axes=axes,
        mode=mode,
        coordinates=chosen("coordinate_transformation_mode", transformation, _COORDINATES),
        rounding=chosen("nearest_mode", nearest_mode, _ROUNDINGS),
        cubic_slope=cubic_coeff_a,
        antialias=bool(antialias) and mode != "nearest",
        exclude_outside=bool(exclude_outside),
        region=regions,
        float32_positions=mode == "nearest",
        fill=extrapolation_value,
    )


translates("Upsample")(lambda x, scales, *, mode: _resize(x, None, scales, mode=mode))

_SAMPLINGS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}
_CUBIC_SLOPE = -0.75
_MOST_NEIGHBOURS = 256


def _inside(points: Array, size: int, padding: str, align_corners: int) -> Array:
    if padding == "reflection":
        low, span = (0, max(size - 1, 1)) if align_corners else (-0.5, size)
        points = low + span - np.abs((points - low) % (2 * span) - span)
    return np.clip(points, 0, size - 1)


def _neighbours(points: Array, count: int) -> list[tuple[Array, Array]]:
    """The pixels that a point takes along one axis, and their weights."""
    if count == 1:
        return [(np.rint(points), 1)]
    first, a = np.floor(points), _CUBIC_SLOPE
    after, before = points - first, first + 1 - points
    if count == 2:
        return [(first, before), (first + 1, after)]
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (after, before)]
    weights = [a * after * before * before, *near, a * before * after * after]
    return [(first + step, weight) for step, weight in enumerate(weights, -1)]


@translates("GridSample", shape=lambda x, grid, **_: (*dims_of(x)[:2], *dims_of(grid)[1:-1]))
def _sample(x: Array, grid: Array, *, mode: str, padding_mode: str, align_corners: int) -> Array:
    (batch, _, *sizes), count = shape_of(x), chosen("mode", mode, _SAMPLINGS)
    chosen("padding_mode", padding_mode, dict.fromkeys(["zeros", "border", "reflection"]))
    if shape_of(grid)[-1] != len(sizes) or size_of(grid, 0) != batch:
        raise ShapeError("its grid needs the data's batch, and a coordinate for each axis")
    if count ** len(sizes) > _MOST_NEIGHBOURS:
        raise ShapeError(f"a point has over {_MOST_NEIGHBOURS} neighbours on {len(sizes)} axes")
    by_axis = []
    for axis, size in enumerate(sizes):
        share = (widened(grid)[..., -1 - axis] + 1) / 2
        points = share * (size - 1) if align_corners else share * size - 0.5
        if padding_mode != "zeros" and count < 4:
            points = _inside(points, size, padding_mode, align_corners)
        taps = []
        for place, weight in _neighbours(points, count):
            source = _inside(np.nan_to_num(place), size, padding_mode, align_corners)
            taps.append(
                (source.astype(INT64), weight, (source == place) | (padding_mode != "zeros"))
            )
        by_axis.append(taps)
    images, terms = on_axis(np.arange(batch), 0, rank_of(grid) - 1), []
    for corner in itertools.product(*by_axis):
        sources, weights, counted = zip(*corner, strict=True)
        term = np.moveaxis(x, 1, -1)[(images, *sources)]
        term = term * functools.reduce(operator.mul, weights)[..., None] if count > 1 else term
        is_counted = functools.reduce(operator.and_, counted)
        terms.append(np.where(is_counted[..., None], term, term.dtype.type(0)))
    return np.moveaxis(functools.reduce(operator.add, terms), -1, 1)


def _image_shape(x: Array, image_shape: Array, *_: Array, **attrs: Any) -> Dims:
    return dims_of(x)[0], None, *sizes_in(image_shape)


@translates("Col2Im", shape=_image_shape)
def _columns_to_image(
    x: Array,
    image_shape: Array,
    block_shape: Array,
    *,
    pads: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
) -> Array:
    sizes, kernel = items_of(image_shape), items_of(block_shape)
    batch, rows, blocks = shape_of(x)
    margins = np.reshape(pads or [0] * 2 * len(sizes), (2, len(sizes))).T.tolist()
    slides = slides_for(sizes, kernel, strides or (1,), dilations or (1,), margins)
    counts: Any = [slide.positions(size) for slide, size in zip(slides, sizes, strict=True)]
    area, channels = math.prod(sizes), rows // math.prod(kernel)
    if min(sizes + kernel) < 1 or (channels * math.prod(kernel), math.prod(counts)) != (
        rows,
        blocks,
    ):
        raise ShapeError(f"its data are not the blocks of {kernel} in an image of {sizes}")
    coordinates, is_inside = places_met(slides, counts, sizes)
    # The padding is one more pixel, which is dropped.
    places = np.where(is_inside, flat_places(coordinates, sizes), area).reshape(blocks, -1).T
    zeros = np.broadcast_to(as_symbol(np.zeros((), x.dtype)), (batch, channels, area + 1))
    summed = scattered(zeros, (..., places), x.reshape(batch, channels, *shape_of(places)), "add")
    return summed[..., :area].reshape(batch, channels, *sizes)


@translates("RoiAlign")
def _align(
    x: Array,
    boxes: Array,
    images: Array,
    *,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Array:
    modes = {"half_pixel": True, "output_half_pixel": False}
    return detection.roi_align(
        x,
        boxes,
        images,
        size=(output_height, output_width),
        scale=spatial_scale,
        samples=sampling_ratio or None,
        aligned=chosen("coordinate_transformation_mode", coordinate_transformation_mode, modes),
    )


@translates("NonMaxSuppression", dtype=INT64, shape=lambda *_, **attrs: (None, 3))
def _suppress(
    boxes: Array, scores: Array, most: Array, overlap: Array, least: Array, *, center_point_box: int
) -> Array:
    (limit,), (threshold,) = ([0] if x is None else items_of(x) for x in (most, overlap))
    (score_threshold,) = [-math.inf] if least is None else items_of(least)
    if (limit := min(limit, shape_of(scores)[-1])) <= 0:
        return np.zeros((0, 3), INT64)
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    corners = np.concatenate([np.minimum(first, second), np.maximum(first, second)], -1)
    attrs = {"threshold": threshold, "score_threshold": score_threshold, "limit": limit}
    kept = call(detection.non_max_suppression, corners[:, None], scores, **attrs)
    places = non_zero(kept >= 0)
    return np.stack([places[0], places[1], kept[places[0], places[1], places[2]]], -1)
