"""The operators of object detectors."""

import math
from typing import Any, Literal

import numpy as np

from nnvm import symbol as sym
from nnvm.errors import InvalidValueError
from nnvm.formats.mxnet import multibox
from nnvm.formats.mxnet.attributes import Floats, Ints, Off
from nnvm.formats.mxnet.translation import dtype_of, translates
from nnvm.formats.translating import Array, size_of
from nnvm.symbolic.symbol import Symbol

Format = Literal["center", "corner"]

_VARIANCES = (0.1, 0.1, 0.2, 0.2)


@translates("_contrib_box_nms", "_contrib_box_non_maximum_suppression")
def box_nms(
    data: Array,
    *,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0.0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: Format = "corner",
    out_format: Format = "corner",
) -> Array:
    if not 0 <= coord_start <= size_of(data, -1) - 4:
        raise InvalidValueError(f"no box starts at column {coord_start}")
    if topk == 0:  # MXNet then sorts, drops and converts nothing
        return data
    end = coord_start + 4
    boxes, scores, classes = data[..., coord_start:end], data[..., score_index], None
    if id_index >= 0:
        classes = data[..., id_index].astype(np.int64)
        scores = np.where(classes == background_id, -np.inf, scores)
    kept = sym.non_max_suppression(
        multibox.to_corners(boxes) if in_format == "center" else boxes,
        scores,
        None if force_suppress else classes,
        threshold=overlap_thresh,
        score_threshold=valid_thresh,
        candidates=topk if topk > 0 else None,
    )[..., None]
    if in_format != out_format:
        converted = (multibox.to_corners if out_format == "corner" else multibox.to_centres)(boxes)
        # MXNet takes a box whose first number is negative for a dropped one, and leaves it.
        boxes = np.where(boxes[..., :1] < 0, boxes, converted)
        data = np.concatenate([data[..., :coord_start], boxes, data[..., end:]], -1)
    return np.where(kept < 0, -1, np.take_along_axis(data, kept, -2))


@translates("_contrib_box_decode")
def box_decode(
    data: Array,
    anchors: Array,
    *,
    std0: float = 1.0,
    std1: float = 1.0,
    std2: float = 1.0,
    std3: float = 1.0,
    clip: float = -1.0,
    format: Format = "center",
) -> Array:
    offsets = data * np.array([std0, std1, std2, std3], dtype_of(data))
    if clip > 0:
        is_kept = (offsets < clip) | np.array([True, True, False, False])
        offsets = np.where(is_kept, offsets, clip)
    return multibox.decoded(
        offsets, multibox.to_centres(anchors) if format == "corner" else anchors
    )


@translates("_contrib_ROIAlign")
def roi_align(
    data: Array,
    rois: Array,
    *,
    pooled_size: Ints,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: Off = False,
    aligned: bool = False,
) -> Array:
    images = rois[:, 0].astype(np.int64)
    pooled = sym.roi_align(
        data,
        rois[:, 1:],
        np.maximum(images, 0),
        size=pooled_size,
        scale=spatial_scale,
        samples=sample_ratio if sample_ratio > 0 else None,
        aligned=aligned,
    )
    return np.where(images[:, None, None, None] < 0, 0, pooled)


@translates("_contrib_MultiBoxPrior", "MultiBoxPrior")
def multibox_prior(
    data: Array,
    *,
    sizes: Floats = (1.0,),
    ratios: Floats = (1.0,),
    clip: bool = False,
    steps: Floats = (-1.0, -1.0),
    offsets: Floats = (0.5, 0.5),
) -> Array:
    height, width = size_of(data, 2), size_of(data, 3)
    down, across = steps if min(steps) > 0 else (1 / height, 1 / width)
    top, left = offsets
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    boxes = np.empty((height, width, len(kinds), 4))
    boxes[..., 0] = (np.arange(width)[:, None] + left) * across
    boxes[..., 1] = (np.arange(height)[:, None, None] + top) * down
    boxes[..., 2] = [size * height / width * math.sqrt(ratio) for size, ratio in kinds]
    boxes[..., 3] = [size / math.sqrt(ratio) for size, ratio in kinds]
    corners = multibox.to_corners(boxes).reshape(1, -1, 4)
    return sym.constant((np.clip(corners, 0, 1) if clip else corners).astype(dtype_of(data)))


def _without_gradients(operator: Any, *inputs: Array, **attrs: Any) -> list[Array]:
    return list(map(Symbol, operator(*map(sym.stop_gradient, inputs), **attrs).outputs))


@translates("_contrib_MultiBoxDetection", "MultiBoxDetection")
def multibox_detection(
    cls_prob: Array,
    loc_pred: Array,
    anchor: Array,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: Literal[0] = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Floats = _VARIANCES,
    nms_topk: int = -1,
) -> list[Array]:
    shape = size_of(cls_prob, 0), size_of(cls_prob, 2), 4
    offsets = loc_pred.reshape(shape) * np.array(variances, dtype_of(loc_pred))
    boxes = multibox.decoded(offsets, multibox.to_centres(anchor))
    return _without_gradients(
        multibox.detect,
        cls_prob,
        np.maximum(np.fmin(boxes, 1), 0) if clip else boxes,
        threshold=threshold,
        overlap=nms_threshold,
        by_class=not force_suppress,
        candidates=nms_topk,
    )


@translates("_contrib_MultiBoxTarget", "MultiBoxTarget", outputs=lambda **_: 3)
def multibox_target(
    anchor: Array,
    label: Array,
    cls_pred: Array,
    *,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1.0,
    negative_mining_ratio: float = -1.0,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: Literal[0] = 0,
    variances: Floats = _VARIANCES,
) -> list[Array]:
    batch = size_of(cls_pred, 0)
    offsets, mask, classes = _without_gradients(
        multibox.match,
        anchor[0],
        label,
        sym.softmax(cls_pred, axis=1)[:, 0],
        overlap=overlap_threshold,
        ignored=ignore_label,
        negatives=negative_mining_ratio,
        negative_overlap=negative_mining_thresh,
    )
    offsets = offsets / np.array(variances, dtype_of(anchor))
    return [offsets.reshape(batch, -1), mask.reshape(batch, -1), classes]
