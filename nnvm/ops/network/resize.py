"""Resampling on a regular grid, one axis at a time."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import ArgumentError, ShapeError
from nnvm.ir.dims import Dim, multiply_dims
from nnvm.ir.operator import Attribute, Dynamic
from nnvm.ir.shapes import Dims, integers, normalize_axes, optional, sizes
from nnvm.ops.elementwise import where
from nnvm.ops.fancy_indexing import ARRAY, gather
from nnvm.ops.network.layer import ANY, FLOATS, check_rank, layer, layer_dtype, number, one_of
from nnvm.ops.network.settings import flag
from nnvm.ops.network.sliding import channels_last, per_axis
from nnvm.ops.reductions import sum_
from nnvm.ops.views import broadcast_to, reshape, transpose

Floats = Any  # an array of float64

# Planning lists the taps of each new position, so their count must follow from that of the old.
_FREE_SIZE, _MOST_GROWTH = 2**20, 2**10
_MOST_SEPARATE_TAPS = 64
_NEAR_TIE = 1e-6  # onnxruntime takes a position this close to a half for the half itself

_ROUNDINGS: dict[str, Callable[[Floats], Floats]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "half_down": lambda x: np.ceil(x - 0.5),
    "half_up": lambda x: np.floor(x + 0.5),
}
_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "half_pixel_or_first",
    "pixel_centre",
    "asymmetric",
    "align_corners",
)


class _Axis(NamedTuple):
    """`length` is the new size before it is rounded down to `new`."""

    old: int
    new: int
    length: float
    region: tuple[float, ...] | None


class _Taps(NamedTuple):
    """Each has a row for each position of the result. Without `weights`, there is one tap."""

    sources: NDArray[np.int64]
    weights: Floats | None
    is_outside: NDArray[np.bool]


def _scales(value: Any) -> tuple[float, ...]:
    scales = tuple(map(number, value if np.ndim(value) else [value]))
    if not all(0 < scale < math.inf for scale in scales):
        raise ValueError("a scale is positive and finite")
    return scales


def _regions(value: Any) -> tuple[tuple[float, float], ...]:
    regions = tuple((number(start), number(end)) for start, end in value)
    if not np.isfinite(regions).all():
        raise ValueError("a region is finite")
    return regions


def resized_axes(axes: Sequence[int] | None, rank: int) -> Sequence[int]:
    return range(2, rank) if axes is None else normalize_axes(axes, rank)


def _scaled_size(size: Dim, scale: float) -> Dim:
    if isinstance(size, int):
        return math.floor(min(size * scale, 2.0**63))
    return multiply_dims([size, int(scale)]) if scale.is_integer() else None


def _check_growth(old: Dim, new: Dim) -> None:
    if isinstance(old, int) and isinstance(new, int) and new > max(old * _MOST_GROWTH, _FREE_SIZE):
        raise ShapeError(
            f"an axis may grow to {_FREE_SIZE:,} or by a factor of {_MOST_GROWTH:,}, and not from "
            f"{old:,} to {new:,}"
        )


def _new_shape(shape: Dims, size: Any, scale: Any, axes: Any, **_: Any) -> Dims:
    axes = resized_axes(axes, len(shape))
    if size is None:
        size = map(_scaled_size, [shape[n] for n in axes], per_axis("scale", scale, len(axes)))
    changed = dict(zip(axes, per_axis("size", list(size), len(axes)), strict=True))
    if any(shape[axis] == 0 and isinstance(new, int) and new for axis, new in changed.items()):
        raise ShapeError("an empty axis cannot be enlarged")
    for axis, new in changed.items():
        _check_growth(shape[axis], new)
    return tuple(changed.get(axis, old) for axis, old in enumerate(shape))


def _infer(data: TensorType, **attrs: Any) -> TensorType:
    if attrs["size"] is None and attrs["scale"] is None:
        raise ArgumentError("it needs a size or a scale")
    if attrs["region"] is not None and attrs["coordinates"] != "align_corners":
        raise ArgumentError("a region needs coordinates='align_corners'")
    if attrs["antialias"] and attrs["mode"] == "nearest":
        raise ArgumentError("antialias needs the mode 'linear' or 'cubic'")
    if attrs["axes"] is None:
        check_rank(data, 3, math.inf, "a batch, channels and at least one more axis, or `axes`")
    dtype = layer_dtype(data, kinds=ANY if attrs["mode"] == "nearest" else FLOATS)
    return TensorType(None if data.shape is None else _new_shape(data.shape, **attrs), dtype)


def _sample_points(axis: _Axis, coordinates: str) -> Floats:
    """Where each new position lies among the old. Dividing last keeps ties exact."""
    old, new, length, region = axis
    steps = np.arange(new, dtype=float)
    if coordinates == "align_corners":
        start, end = region or (0, 1)
        if new == 1:
            return np.full(new, (start + end) / 2 * (old - 1) if region else 0.0)
        return start * (old - 1) + steps * (end - start) * (old - 1) / (new - 1)
    if coordinates == "asymmetric":
        return steps * old / length
    if coordinates == "half_pixel_or_first" and new == 1:
        return steps
    shift = old / 2 * (1 - new / length) if coordinates == "half_pixel_symmetric" else 0
    return (steps + 0.5) * old / length + (shift - 0.5 * (coordinates != "pixel_centre"))


def _single_precision_points(axis: _Axis, coordinates: str) -> Floats:
    """With each step rounded as in onnxruntime, so that a near tie falls to the same side."""
    old, new = np.float32(axis.old), np.float32(axis.new)
    steps, scale = np.arange(axis.new, dtype=np.float32), np.float32(axis.length / axis.old)
    if coordinates == "asymmetric":
        points = steps / scale
    elif coordinates == "pixel_centre":
        points = (steps + 0.5) / scale
    elif coordinates == "half_pixel_symmetric":
        shift = old / 2 * (1 - new / (scale * old))
        points = shift + (steps.astype(float) + 0.5) / scale - 0.5
    elif coordinates == "half_pixel" or (coordinates == "half_pixel_or_first" and new > 1):
        points = (steps + 0.5) / scale - 0.5
    else:
        points = _sample_points(axis, coordinates)
    return points.astype(np.float32).astype(float)


def _kernel_weights(distances: Floats, mode: str, a: float) -> Floats:
    d = np.abs(distances)
    if mode == "linear":
        return np.maximum(1 - d, 0)
    near, far = (1 - d) * (1 + d - (a + 2) * d * d), a * (d - 1) * (d - 2) ** 2
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


@np.errstate(all="ignore")  # a huge slope or region gives NaN, as it would in a run
def _taps_along(axis: _Axis, attrs: dict[str, Any]) -> _Taps:
    locate = _single_precision_points if attrs["float32_positions"] else _sample_points
    points = locate(axis, attrs["coordinates"])
    if attrs["float32_positions"] and attrs["mode"] == "nearest" and "half" in attrs["rounding"]:
        halves = np.floor(points) + 0.5
        points = np.where(np.abs(points - halves) <= _NEAR_TIE, halves, points)
    is_outside = ((points < 0) | (points > axis.old - 1)) & (axis.region is not None)
    points = np.where(is_outside, 0, points)[:, None]
    if attrs["mode"] == "nearest":
        nearest = np.clip(_ROUNDINGS[attrs["rounding"]](points), 0, axis.old - 1)
        return _Taps(nearest.astype(np.int64), None, is_outside)
    stretch = max(axis.old / max(axis.length, 1), 1) if attrs["antialias"] else 1
    radius = math.ceil(stretch * (1 if attrs["mode"] == "linear" else 2))
    sources = np.floor(points) + np.arange(1 - radius, radius + 1)
    weights = _kernel_weights((sources - points) / stretch, attrs["mode"], attrs["cubic_slope"])
    inside = np.clip(sources, 0, axis.old - 1)
    if attrs["exclude_outside"]:
        weights = weights * (sources == inside)
    weights = weights / weights.sum(axis=1, keepdims=True)
    # A tap without weight reads the nearest element, so that it spreads no NaN from another.
    nearest = np.take_along_axis(inside, weights.argmax(axis=1, keepdims=True), axis=1)
    sources, is_used = np.where(weights == 0, nearest, inside), weights.any(axis=0)
    return _Taps(sources[:, is_used].astype(np.int64), weights[:, is_used], is_outside)


def taps_by_axis(shape: tuple[int, ...], attrs: dict[str, Any]) -> dict[int, _Taps]:
    """Axes that shrink go first, as that leaves less to do."""
    axes = resized_axes(attrs["axes"], len(shape))
    result: Any = _new_shape(shape, **attrs)
    scales = per_axis("scale", attrs["scale"] or [None], len(axes))
    regions = per_axis("region", attrs["region"] or [None], len(axes))
    plans = {}
    for axis, scale, region in zip(axes, scales, regions, strict=True):
        old, new = shape[axis], result[axis]
        plans[axis] = _Axis(old, new, old * scale if scale else new, region)
    order = sorted(plans, key=lambda axis: plans[axis].new / plans[axis].old)
    return {axis: _taps_along(plans[axis], attrs) for axis in order}


def _repeat_count(taps: _Taps, size: int) -> int | None:
    """How often each element is repeated, if that is all that the taps do."""
    count = len(taps.sources) // size
    repeated = np.arange(size).repeat(count)[:, None]
    return count if np.array_equal(taps.sources, repeated) and not taps.is_outside.any() else None


def _weighted(values: Entry, weights: Floats) -> Entry:
    """A tap without weight adds nothing, where an infinity times zero would be NaN."""
    product: Entry = values * weights
    return product if weights.all() else where(weights != 0, product, 0)


def _resampled(x: Entry, axis: int, taps: _Taps) -> Entry:
    if taps.weights is not None and taps.weights.shape[1] > _MOST_SEPARATE_TAPS:
        taken = gather(x, taps.sources, index=[*[slice(None)] * axis, ARRAY])
        weights = along(taps.weights.astype(x.dtype), axis, len(x.shape))
        return sum_(_weighted(taken, weights), axis=axis + 1)
    terms: list[Entry] = [
        gather(x, column, index=[*[slice(None)] * axis, ARRAY]) for column in taps.sources.T
    ]
    if taps.weights is not None:
        columns = along(taps.weights.T.astype(x.dtype), axis, len(x.shape))
        terms = list(map(_weighted, terms, columns))
    return functools.reduce(operator.add, terms)


def along(values: Any, axis: int, rank: int) -> Any:
    return values.reshape(*values.shape, *[1] * (rank - 1 - axis))


def _repeated(x: Entry, counts: Sequence[int]) -> Entry:
    pairs = list(zip(x.shape, counts, strict=True))
    apart = reshape(x, shape=[n for size, _ in pairs for n in (size, 1)])
    spread = broadcast_to(apart, shape=[n for pair in pairs for n in pair])
    return reshape(spread, shape=[size * count for size, count in pairs])


def _resize(data: Entry, **attrs: Any) -> Entry:
    rank, shape = len(data.shape), _new_shape(data.shape, **attrs)
    if 0 in shape:
        return broadcast_to(np.zeros((), data.dtype), shape=shape)
    order = channels_last(rank) if rank > 2 and shape[1] == data.shape[1] else list(range(rank))
    x: Entry = transpose(data, axes=order)
    by_axis = {order.index(axis): taps for axis, taps in taps_by_axis(data.shape, attrs).items()}
    counts = [1] * rank
    for axis, taps in by_axis.items():
        if count := _repeat_count(taps, x.shape[axis]):
            counts[axis] = count
        else:
            x = _resampled(x, axis, taps)
    x = _repeated(x, counts) if max(counts, default=1) > 1 else x
    for axis, taps in by_axis.items():
        if taps.is_outside.any():
            x = where(
                along(taps.is_outside, axis, rank), np.array(attrs["fill"]).astype(x.dtype), x
            )
    return transpose(x, axes=np.argsort(order))


def _formula(data: Any, **attrs: Any) -> Any:
    shape: Any = _new_shape(data.shape, **attrs)
    if 0 in shape:
        return np.zeros(shape)
    is_outside = np.False_
    for axis, taps in taps_by_axis(data.shape, attrs).items():
        is_outside = is_outside | along(taps.is_outside, axis, data.ndim)
        taken = np.moveaxis(data, axis, -1)[..., taps.sources]
        if taps.weights is None:
            mixed = taken[..., 0]
        else:
            mixed = np.sum(np.where(taps.weights != 0, taken, 0) * taps.weights, axis=-1)
        data = np.moveaxis(mixed, -1, axis)
    return np.where(is_outside, np.array(attrs["fill"]).astype(data.dtype), data)


resize = layer(
    "resize",
    attrs={
        "size": Attribute(optional(sizes), None, Dynamic.SIZES),
        "scale": Attribute(optional(_scales), None),
        "axes": Attribute(optional(integers), None),
        "mode": Attribute(one_of("nearest", "linear", "cubic"), "nearest"),
        "coordinates": Attribute(one_of(*_COORDINATES), "half_pixel"),
        "rounding": Attribute(one_of(*_ROUNDINGS), "half_up"),
        "cubic_slope": Attribute(number, -0.75),
        "antialias": Attribute(flag, False),
        "exclude_outside": Attribute(flag, False),
        "region": Attribute(optional(_regions), None),
        "float32_positions": Attribute(flag, False),
        "fill": Attribute(float, 0.0),
    },
    infer=_infer,
    build=_resize,
    formula=_formula,
    doc="Resamples the positions, or `axes`, to a size or by a scale.",
)
