"""Medians and quantiles, with and without NaN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm.ir.shapes import integers, normalize_axes, optional
from nnvm.numpy_api.dispatch import Array, Fixed, Operand, Out, composes, fixed
from nnvm.numpy_api.shape_rules import reduced
from nnvm.numpy_api.steps import (
    checked,
    counting,
    inexact_dtype,
    is_computed,
    moved,
    pick,
    zero_like,
)

# Hyndman and Fan's constants for the methods that place the samples evenly.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_MOST_PARTITIONED = 32
_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}


def _as_rows(a: Any, axis: Any, keepdims: bool) -> tuple[Any, tuple[int, ...]]:
    """A matrix with a row for each result, and the shape of the results."""
    axes = normalize_axes(optional(integers)(axis), a.ndim)
    kept = [1 if dim in axes else size for dim, size in enumerate(a.shape)]
    shape = tuple(size for dim, size in enumerate(kept) if keepdims or dim not in axes)
    length = math.prod(a.shape[dim] for dim in axes)
    return moved(a, axes, range(-len(axes), 0)).reshape(math.prod(shape), length), shape


def _ranked(rows: Any, ranks: Any) -> Any:
    """An element of each row. The last axis of `ranks` goes along the rows."""
    return pick(rows.ravel(), counting(rows, len(rows)) * rows.shape[1] + ranks)


def _spoilt_by_nan(result: Any, rows: Any) -> Any:
    if rows.dtype.kind not in "fc":
        return result
    return np.where(np.any(np.isnan(rows), 1), np.nan, result)


def _middle(lower: Any, upper: Any) -> Any:
    return np.mean(np.stack([lower, upper]), 0)


@composes(np.median, shape=reduced)
def median(
    a: Array,
    axis: Fixed = None,
    out: Out = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    rows, shape = _as_rows(a, axis, keepdims)
    half, is_odd = divmod(rows.shape[1], 2)
    if not rows.size:
        return np.mean(rows, 1).reshape(shape)[()]
    parted = np.partition(rows, half)
    upper = parted[:, half]
    result = upper if is_odd else _middle(np.max(parted[:, :half], 1), upper)
    return _spoilt_by_nan(result.astype(inexact_dtype(a.dtype)), rows).reshape(shape)[()]


@composes(np.nanmedian, shape=reduced)
def nanmedian(
    a: Array,
    axis: Fixed = None,
    out: Out = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Any:
    if a.dtype.kind not in "fc" or not a.size:
        return median(a, axis, keepdims=keepdims)
    rows, shape = _as_rows(a, axis, keepdims)
    count, ordered = np.sum(~np.isnan(rows), 1), np.sort(rows)
    lower, upper = _ranked(ordered, np.maximum(count - 1, 0) // 2), _ranked(ordered, count // 2)
    return np.where(count % 2 == 1, lower, _middle(lower, upper)).reshape(shape)[()]


def _place(method: str, count: Any, q: Any) -> tuple[Any, Any]:
    """The rank just below a quantile, and how far it lies towards the next; or None for exactly."""
    if method in _ROUNDINGS:
        return _ROUNDINGS[method]((count - 1) * q), None
    if method == "inverted_cdf":
        return np.ceil(count * q - 1), None
    if method == "closest_observation":
        return np.rint(count * q) - 1, None
    if method == "averaged_inverted_cdf":
        below = np.floor(count * q - 1)
        return below, np.where(below == count * q - 1, 0.5, 1.0)
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        place = count * q + (alpha + q * (1 - alpha - beta)) - 1
    else:
        place = (count - 1) * q
    if method == "midpoint":
        place = (np.floor(place) + np.ceil(place)) / 2
    return (place, None) if place.dtype.kind != "f" else (np.floor(place), place - np.floor(place))


def _interpolate(lower: Any, upper: Any, share: Any) -> Any:
    """From the nearer end, so that both ends are met exactly."""
    gap = upper - lower
    return np.where(share >= 0.5, upper - gap * (1 - share), lower + gap * share)


def _quantiles(rows: Any, q: Any, method: str, skips_nan: bool) -> Any:
    count = np.sum(~np.isnan(rows), 1) if skips_nan else rows.shape[1]
    below, share = _place(method, count.astype(q.dtype) if skips_nan else count, q[..., None])
    last = np.maximum(count - 1, 0)
    ranks = [below] if share is None else [below, below + 1]
    ranks = [np.clip(rank.astype(np.int64), 0, last) for rank in ranks]
    are_few = not is_computed(ranks[0]) and ranks[0].size <= _MOST_PARTITIONED
    ordered = np.partition(rows, np.unique(ranks)) if are_few else np.sort(rows)
    found = [_ranked(ordered, rank) for rank in ranks]
    result = found[0] if share is None else _interpolate(found[0], found[1], share)
    return result if skips_nan else _spoilt_by_nan(result, rows)


def _quantile(function: Callable[..., Any], whole: int, skips_nan: bool) -> Callable[..., Any]:
    def quantile(
        a: Array,
        q: Operand,
        axis: Fixed = None,
        out: Out = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        # NumPy checks the method and the dtypes, and knows the result's.
        sample = zero_like(q, np.shape(q))
        dtype = function(np.zeros(2, a.dtype), sample, method=method).dtype
        if skips_nan and not a.size:
            return np.nanmean(a, axis, keepdims=keepdims)
        q = a._as_array(q) if is_computed(q) else np.asarray(fixed(q))
        q = checked(q, (q >= 0) & (q <= whole), f"q is between 0 and {whole}")
        rows, shape = _as_rows(a, axis, keepdims)
        if not rows.shape[1]:
            raise IndexError("an axis without elements has no quantiles")
        fractions = q if whole == 1 else q / whole
        result = _quantiles(rows, fractions, method, skips_nan and a.dtype.kind == "f")
        return result.astype(dtype).reshape((*q.shape, *shape))[()]

    return quantile


composes(np.quantile)(_quantile(np.quantile, 1, skips_nan=False))
composes(np.percentile)(_quantile(np.percentile, 100, skips_nan=False))
composes(np.nanquantile)(_quantile(np.nanquantile, 1, skips_nan=True))
composes(np.nanpercentile)(_quantile(np.nanpercentile, 100, skips_nan=True))
