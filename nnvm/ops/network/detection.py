"""Layers of object detectors, which have no derivatives. A box is `(x1, y1, x2, y2)`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Fusion
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.callback import PythonCall
from nnvm.errors import IndexingError, ShapeError
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import broadcast_shapes, merge_shapes, optional
from nnvm.ops.elementwise import cast_operands
from nnvm.ops.gather import INDEX
from nnvm.ops.network.layer import check_integers, check_rank, layer_dtype, number
from nnvm.ops.network.settings import flag, positive, positives
from nnvm.ops.network.sliding import per_axis

Array = NDArray[Any]

FARTHEST_COORDINATE = 2.0**40
_MOST_SAMPLES = 2**16


def in_numpy(name: str, function: Callable[..., Any], **definition: Any) -> Operator:
    """An operator that runs a function of arrays, which must not keep or change them."""
    return Operator(
        name,
        fusion=Fusion.OPAQUE,
        reference=function,
        decompose=lambda node: cast_operands(node, [x.dtype for x in node.inputs]),
        kernel=lambda node: PythonCall(functools.partial(function, **node.attrs), False),
        cost=1000,
        **definition,
    )


def overlaps(first: Array, second: Array) -> Array:
    """Intersection over union, of boxes whose four numbers are along the first axis."""
    sides = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    shared = np.maximum(sides[0], 0) * np.maximum(sides[1], 0)
    first_area, second_area = ((x[2] - x[0]) * (x[3] - x[1]) for x in (first, second))
    union = first_area + second_area - shared
    ratios: Array = np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)
    return ratios


def _infer_suppression(
    boxes: TensorType, scores: TensorType, *classes: TensorType, limit: int | None, **_: Any
) -> TensorType:
    check_rank(boxes, 2, math.inf, "boxes of shape (..., count, 4)")
    check_rank(scores, 1, math.inf, "scores of shape (..., count)")
    layer_dtype(boxes)
    layer_dtype(scores)
    shape = functools.reduce(merge_shapes, [x.shape for x in (scores, *classes)])
    if boxes.shape is None or shape is None:
        return TensorType(None, INDEX)
    count, _four = merge_shapes(boxes.shape[-2:], (shape[-1], 4)) or ()
    leading = broadcast_shapes(boxes.shape[:-2], shape[:-1]) or ()
    return TensorType((*leading, limit or count), INDEX)


def _survivors(boxes: Array, classes: Array | None, threshold: float, limit: int) -> list[int]:
    """Of boxes in the order of their scores."""
    kept: list[int] = []
    places, corners = np.arange(len(boxes)), np.ascontiguousarray(boxes.T)
    while len(places) and len(kept) < limit:
        kept.append(places[0])
        is_covered = overlaps(corners[:, :1], corners[:, 1:]) > threshold
        if classes is not None:
            is_covered &= classes[places[1:]] == classes[places[0]]
        places, corners = places[1:], corners[:, 1:]
        if is_covered.any():
            places, corners = places[~is_covered], corners[:, ~is_covered]
    return kept


def _suppress(boxes: Array, scores: Array, *classes: Array, **attrs: Any) -> Array:
    leading = np.broadcast_shapes(boxes.shape[:-2], scores.shape[:-1])
    boxes = np.broadcast_to(boxes, leading + boxes.shape[-2:])
    boxes = boxes.astype(np.float32) if boxes.dtype == np.float16 else boxes
    scores, *labels = (np.broadcast_to(x, boxes.shape[:-1]) for x in (scores, *classes))
    result = np.full((*leading, attrs["limit"] or scores.shape[-1]), -1, INDEX)
    for index in np.ndindex(leading):
        (order,) = np.nonzero(scores[index] > attrs["score_threshold"])
        order = order[np.argsort(-scores[index][order], stable=True)][: attrs["candidates"]]
        kinds = labels[0][index][order] if labels else None
        kept = _survivors(boxes[index][order], kinds, attrs["threshold"], result.shape[-1])
        result[index][: len(kept)] = order[kept]
    return result


non_max_suppression = in_numpy(
    "non_max_suppression",
    _suppress,
    inputs=("boxes", "scores", "classes"),
    attrs={
        "threshold": Attribute(number, 0.5),
        "score_threshold": Attribute(number, -math.inf),
        "candidates": Attribute(optional(positive), None),
        "limit": Attribute(optional(positive), None),
        "use_classes": Attribute(flag, False),
    },
    used_inputs=lambda use_classes, **_: ("boxes", "scores", "classes")[: 2 + use_classes],
    infer=_infer_suppression,
    doc="The numbers of the boxes that no better kept box overlaps, best first, and then -1.",
)


def _infer_align(
    data: TensorType,
    boxes: TensorType,
    images: TensorType,
    size: tuple[int, ...],
    samples: int | None,
    **_: Any,
) -> TensorType:
    if max(size, default=1) * (samples or 1) > _MOST_SAMPLES:
        raise ShapeError(f"its bins take over {_MOST_SAMPLES:,} samples along an axis of a box")
    check_rank(data, 4, 4, "a batch, channels, a height and a width")
    check_integers("images", images)
    layer_dtype(boxes)
    if data.shape and 0 in data.shape[2:]:
        raise ShapeError("the images are empty")
    (count,) = merge_shapes(images.shape, (None,)) or ()
    count, _four = merge_shapes(boxes.shape, (count, 4)) or ()
    channels = data.shape[1] if data.shape else None
    return TensorType((count, channels, *per_axis("size", size, 2)), layer_dtype(data))


def _bin_weights(start: float, end: float, bins: int, size: int, attrs: Any) -> Array:
    """For each bin along one axis, the weight of each pixel."""
    length = end - start if attrs["aligned"] else max(end - start, 1)
    samples = attrs["samples"] or math.ceil(length / bins)
    weights = np.zeros((bins, size))
    if samples <= 0:
        return weights
    step, first, last = length / (bins * samples), 0, bins * samples
    if step > 0.5:  # a huge box costs no more than the image
        first = max(math.floor((-2 - start) / step), first)
        last = min(math.ceil((size + 1 - start) / step), last)
    numbers = np.arange(first, last)
    points = start + (numbers + 0.5) * step
    is_near = (points >= -1) & (points <= size)
    rows, points = numbers[is_near] // samples, np.clip(points[is_near], 0, size - 1)
    low = points.astype(int)
    np.add.at(weights, (rows, low), 1 - (points - low))
    np.add.at(weights, (rows, np.minimum(low + 1, size - 1)), points - low)
    return weights / samples


def _align(data: Array, boxes: Array, images: Array, **attrs: Any) -> Array:
    rows, columns = per_axis("size", attrs["size"], 2)
    corners = boxes.astype(float) * attrs["scale"] - 0.5 * attrs["aligned"]
    if not ((images >= 0) & (images < len(data))).all():
        raise IndexingError(f"roi_align is given an image that is not in a batch of {len(data)}")
    result = np.zeros((len(boxes), data.shape[1], rows, columns), data.dtype)
    working = np.promote_types(data.dtype, np.float32)
    for pooled, image, box in zip(result, images, corners, strict=True):
        if not (np.abs(box) < FARTHEST_COORDINATE).all():
            pooled[...] = np.nan
            continue
        left, top, right, bottom = box
        down = _bin_weights(top, bottom, rows, data.shape[2], attrs).astype(working)
        across = _bin_weights(left, right, columns, data.shape[3], attrs).astype(working)
        ys, xs = np.flatnonzero(down.any(axis=0)), np.flatnonzero(across.any(axis=0))
        pooled[...] = down[:, ys] @ data[image][:, ys[:, None], xs] @ across[:, xs].T
    return result


roi_align = in_numpy(
    "roi_align",
    _align,
    inputs=("data", "boxes", "images"),
    attrs={
        "size": Attribute(positives),
        "scale": Attribute(number, 1.0),
        "samples": Attribute(optional(positive), None),
        "aligned": Attribute(flag, True),
    },
    infer=_infer_align,
    doc="Averages bilinear samples in `size` bins of each box, from the image that it names.",
)
