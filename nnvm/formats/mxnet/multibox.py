"""Box arithmetic, and the steps of SSD detectors that go one box at a time, in NumPy."""

from typing import Any

import numpy as np

from nnvm._core.graph.values import TensorType
from nnvm.errors import ShapeError
from nnvm.formats.mxnet import PREFIX
from nnvm.ir.operator import Attribute
from nnvm.ir.shapes import merge_shapes
from nnvm.ops.network.detection import in_numpy, non_max_suppression, overlaps
from nnvm.ops.network.layer import layer_dtype

Array = Any

_LEAST_OVERLAP = 1e-6


def to_corners(boxes: Array) -> Array:
    centres, halves = boxes[..., :2], boxes[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], -1)


def to_centres(boxes: Array) -> Array:
    starts, sides = boxes[..., :2], boxes[..., 2:] - boxes[..., :2]
    return np.concatenate([starts + sides / 2, sides], -1)


def decoded(offsets: Array, anchors: Array) -> Array:
    """The corners of boxes, from their offsets to anchors that are given by their centres."""
    centres = offsets[..., :2] * anchors[..., 2:] + anchors[..., :2]
    return to_corners(np.concatenate([centres, np.exp(offsets[..., 2:]) * anchors[..., 2:]], -1))


def _encoded(boxes: Array, anchors: Array) -> Array:
    boxes, anchors = to_centres(boxes), to_centres(anchors)
    shifts = (boxes[:, :2] - anchors[:, :2]) / anchors[:, 2:]
    return np.concatenate([shifts, np.log(boxes[:, 2:] / anchors[:, 2:])], -1)


def _dims(known: TensorType, *expected: Any) -> Any:
    return merge_shapes(known.shape, expected)


def _infer_detections(chances: TensorType, boxes: TensorType, **_: Any) -> TensorType:
    layer_dtype(chances)
    layer_dtype(boxes)
    batch, classes, count = _dims(chances, None, None, None)
    if classes in (0, 1):
        raise ShapeError("it needs a class besides the background")
    return TensorType((*_dims(boxes, batch, count, 4)[:2], 6), chances.dtype)


def _detect(
    chances: Array, boxes: Array, threshold: float, overlap: float, by_class: bool, candidates: int
) -> Array:
    """Rows of class, score and box. One that is suppressed keeps its place, with the class -1."""
    result = np.full((*boxes.shape[:2], 6), -1, chances.dtype)
    for rows, by_anchor, corners in zip(result, chances[:, 1:], boxes, strict=True):
        found = np.column_stack([by_anchor.argmax(0), by_anchor.max(0), corners]).astype(rows.dtype)
        found = found[found[:, 1] >= threshold]
        rows[: len(found)] = found
        if not 0 < overlap <= 1:
            continue
        best = found[
            np.argsort(-found[:, 1], stable=True)[: candidates if candidates > 0 else None]
        ]
        just_below = np.nextafter(*np.array([overlap, 0], np.promote_types(rows.dtype, "f")))
        settings = non_max_suppression.parse_attrs({"threshold": just_below})
        kept = non_max_suppression.reference(
            best[:, 2:], best[:, 1], *[best[:, 0]][:by_class], **settings
        )
        rows[: len(best)], rows[:, 0] = best, -1
        rows[kept[kept >= 0], 0] = best[kept[kept >= 0], 0]
    return result


detect = in_numpy(
    PREFIX + "detect",
    _detect,
    inputs=("chances", "boxes"),
    attrs={
        "threshold": Attribute(float),
        "overlap": Attribute(float),
        "by_class": Attribute(bool),
        "candidates": Attribute(int),
    },
    infer=_infer_detections,
)


def _infer_matches(
    anchors: TensorType, labels: TensorType, background: TensorType, **_: Any
) -> list[TensorType]:
    for known in (anchors, labels, background):
        layer_dtype(known)
    batch, count = _dims(background, None, _dims(anchors, None, 4)[0])
    if _dims(labels, batch, None, None)[2] in range(5):
        raise ShapeError("a label has a class and the four numbers of a box")
    shapes = (batch, count, 4), (batch, count, 4), (batch, count)
    return [TensorType(shape, anchors.dtype) for shape in shapes]


def _assigned_objects(ratios: Array, overlap: float) -> Array:
    """For each anchor its object or -1. Each object first takes the best anchor that is free."""
    is_close = (ratios.max(axis=1) > overlap) & (overlap > 0)
    objects, free = np.where(is_close, ratios.argmax(axis=1), -1), ratios.copy()
    while free.max() > _LEAST_OVERLAP:
        anchor, chosen = np.unravel_index(free.argmax(), free.shape)
        objects[anchor] = chosen
        free[anchor], free[:, chosen] = 0, 0
    return objects


def _match(anchors: Array, labels: Array, background: Array, **attrs: float) -> list[Array]:
    """For each anchor: the offsets to its object, whether it has one, and its class."""
    offsets, mask = np.zeros((2, *background.shape, 4), anchors.dtype)
    classes = np.full(background.shape, attrs["ignored"], anchors.dtype)
    for image, rows in enumerate(labels):
        rows = rows[np.logical_and.accumulate(rows[:, 0] != -1)]
        if not (len(rows) and len(anchors)):
            continue
        ratios = overlaps(anchors.T[:, :, None], rows.T[1:5, None])
        objects = _assigned_objects(ratios, attrs["overlap"])
        is_positive = objects >= 0
        (negatives,) = np.nonzero(~is_positive)
        if attrs["negatives"] > 0:  # only those that the network gets most wrong
            negatives = negatives[ratios[negatives].max(axis=1) < attrs["negative_overlap"]]
            ratio = min(attrs["negatives"], len(anchors))
            count = int(np.float32(is_positive.sum()) * np.float32(ratio))
            negatives = negatives[np.argsort(background[image, negatives], stable=True)[:count]]
        matched = rows[objects[is_positive]]
        classes[image, negatives], classes[image, is_positive] = 0, matched[:, 0] + 1
        offsets[image, is_positive] = _encoded(matched[:, 1:5], anchors[is_positive])
        mask[image, is_positive] = 1
    return [offsets, mask, classes]


match = in_numpy(
    PREFIX + "match",
    _match,
    inputs=("anchors", "labels", "background"),
    attrs={
        key: Attribute(float) for key in ("overlap", "ignored", "negatives", "negative_overlap")
    },
    num_outputs=3,
    infer=_infer_matches,
)
