"""Counting elements into bins."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm.errors import DTypeError, InvalidValueError, ShapeError
from nnvm.numpy_api.dispatch import Array, Fixed, Unsupported, composes
from nnvm.numpy_api.steps import (
    as_indices,
    checked,
    filled,
    first_array,
    inexact_dtype,
    on_axis,
    pick,
    scattered,
)


def _totals(bins: Any, count: int, weights: Any) -> Any:
    """What falls into each bin, in the widest dtype of its kind."""
    dtype = np.dtype(np.int64)
    if weights is not None:
        if weights.shape != bins.shape:
            raise ShapeError(f"weights of shape {weights.shape} do not fit {bins.shape} elements")
        dtype = dtype if weights.dtype.kind in "biu" else np.result_type(weights.dtype, np.float64)
    return scattered(filled(bins, count, 0, dtype), bins, 1 if weights is None else weights, "add")


@composes(np.bincount)
def bincount(x: Array, /, weights: Array = None, minlength: Fixed = 0) -> Any:
    if x.ndim != 1:
        raise ShapeError(f"bincount takes a vector, not an array of shape {x.shape}")
    if operator.index(minlength) < 0:
        raise InvalidValueError("minlength cannot be negative")
    if weights is not None and not np.can_cast(weights.dtype, np.float64):
        raise DTypeError(f"weights are summed as float64, which cannot hold {weights.dtype}")
    bins = as_indices(x)
    if not x.size:
        return np.zeros(minlength, np.int64)
    # One value tells both the size and the error, and stays the same below `minlength`.
    count = int(np.where(np.min(bins) < 0, -1, np.maximum(np.max(bins), minlength - 1))) + 1
    if count == 0:
        raise InvalidValueError("bincount takes no negative elements")
    return _totals(bins, count, None if weights is None else weights.astype(np.float64))


def _is_count(bins: Any) -> bool:
    if isinstance(bins, str):
        raise Unsupported("a rule for the number of bins")
    return np.ndim(bins) == 0


def _edges(x: Any, bins: Any, limits: Any, in_own_dtype: bool) -> Any:
    if x.dtype.kind == "c":
        raise Unsupported("complex numbers")
    if not _is_count(bins):
        edges = x._as_array(bins)
        if edges.ndim != 1 or not edges.size:
            raise ShapeError(f"the edges of bins are a vector, not of shape {edges.shape}")
        return checked(edges, ~(edges[1:] < edges[:-1]), "the edges of bins must rise")
    if operator.index(bins) < 1:
        raise InvalidValueError("there is at least one bin")
    if limits is None:
        limits = (np.min(x), np.max(x)) if x.size else (0, 1)
    first, last = limits
    dtype = inexact_dtype(np.result_type(first, last))
    result = inexact_dtype(np.result_type(first, last, x.dtype)) if in_own_dtype else dtype
    first, last = (x._as_array(limit).astype(dtype) for limit in limits)
    margin = (first == last).astype(dtype) / 2
    edges = x._as_array(np.linspace(first - margin, last + margin, operator.index(bins) + 1))
    edges = edges.astype(result)
    is_valid = np.isfinite(first) & np.isfinite(last) & (edges[1:] > edges[:-1])
    return checked(edges, is_valid, "the range must be finite, and rise enough to tell bins apart")


def _bin_numbers(x: Any, edges: Any, is_even: bool) -> tuple[Any, Any]:
    """The bin of each element, and whether it has one. The last bin includes its end."""
    last = len(edges) - 2
    is_inside = (x >= edges[0]) & (x <= edges[-1])
    if not is_even:
        return np.minimum(np.searchsorted(edges, x, "right") - 1, last), is_inside
    start, end = edges[0].astype(np.float64), edges[-1].astype(np.float64)
    scaled = (x.astype(np.float64) - start) / (end - start) * (last + 1)
    guess = np.minimum(np.where(is_inside, scaled, 0), last).astype(np.int64)
    # Rounding may have put an element on the wrong side of an edge.
    found = guess - (x < pick(edges, guess)) + (x >= pick(edges[1:], guess))
    return np.minimum(found, last), is_inside


def _count_cells(columns: Sequence[Any], edges: Sequence[Any], bins: Any, weights: Any) -> Any:
    shape = [len(each) - 1 for each in edges]
    cells: Any = 0
    is_counted: Any = True
    for x, own_edges, own_bins in zip(columns, edges, bins, strict=True):
        numbers, is_inside = _bin_numbers(x, own_edges, _is_count(own_bins))
        cells, is_counted = cells * (len(own_edges) - 1) + numbers, is_counted & is_inside
    spare = math.prod(shape)  # for the elements outside
    totals = _totals(np.where(is_counted & (spare > 0), cells, spare), spare + 1, weights)
    return totals[:spare].reshape(shape)


@composes(np.histogram_bin_edges)
def histogram_bin_edges(a: Array, bins: Any = 10, range: Any = None, weights: Array = None) -> Any:
    return _edges(a, bins, range, in_own_dtype=True)


@composes(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> Any:
    edges = _edges(a, bins, range, in_own_dtype=True)
    counts = _count_cells([a], [edges], [bins], weights)
    counts = counts.astype(np.int64 if weights is None else weights.dtype)
    return counts / np.diff(edges).astype(np.float64) / np.sum(counts) if density else counts, edges


@composes(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Array = None
) -> Any:
    like = first_array(sample, bins, range, weights)
    points = like._as_array(sample)
    if not (hasattr(sample, "shape") and points.ndim == 2):
        points = np.atleast_2d(points).T
    columns = list(points.T)
    bins = list(bins) if hasattr(bins, "__len__") else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    edges = [_edges(*each, in_own_dtype=False) for each in zip(columns, bins, ranges, strict=True)]
    if weights is not None and not np.can_cast(weights.dtype, np.float64):
        raise DTypeError(f"weights are summed as float64, which cannot hold {weights.dtype}")
    counts = _count_cells(columns, edges, bins, weights).astype(np.float64)
    if density:
        total = np.sum(counts)
        for axis, own_edges in enumerate(edges):
            counts = counts / on_axis(np.diff(own_edges), axis, len(edges))
        counts = counts / total
    return counts, edges


@composes(np.histogram2d)
def histogram2d(
    x: Array,
    y: Array,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Array = None,
) -> Any:
    if hasattr(bins, "__len__") and len(bins) > 2:
        bins = [bins, bins]
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges
