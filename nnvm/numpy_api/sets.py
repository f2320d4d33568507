"""Distinct elements, and membership."""

import math
from typing import Any

import numpy as np

from nnvm.numpy_api.dispatch import Array, Fixed, Unsupported, composes
from nnvm.numpy_api.shape_rules import unchanged
from nnvm.numpy_api.steps import axis_of, filled, is_computed, moved, pick, scattered

_MOST_COMPARED = 32
_FLAGS_PER_ITEM = 4


@composes(np.unique)
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Fixed = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    axis = None if axis is None else axis_of(ar, axis)
    if axis is not None and ar.ndim > 1:
        order, differs = _order_of_slices(ar, axis)
        starts = np.flatnonzero(_with_first(differs, len(order)))
        results = [np.take(ar, pick(order, starts), axis)]
    else:
        flat = ar.ravel()
        order = np.argsort(flat, stable=return_index) if return_index or return_inverse else None
        ordered = np.sort(flat) if order is None else pick(flat, order)
        differs = ordered[1:] != ordered[:-1]
        if equal_nan and ar.dtype.kind in "fc":
            differs = differs & ~np.isnan(ordered[:-1])
        if order is None and not return_counts:
            return ordered[_with_first(differs, ar.size)]
        starts = np.flatnonzero(_with_first(differs, ar.size))
        results = [pick(ordered, starts)]
    length = ar.size if axis is None else ar.shape[axis]
    if return_index:
        results.append(pick(order, starts))
    if return_inverse:
        groups = np.cumsum(_with_first(differs, length)) - 1
        inverse = scattered(filled(ar, length, 0, np.int64), order, groups)
        results.append(inverse.reshape(ar.shape) if axis is None else inverse)
    if return_counts:
        results.append(np.diff(starts, append=length))
    return tuple(results) if len(results) > 1 else results[0]


def _with_first(differs: Any, length: int) -> Any:
    """Whether each element starts a group, from whether each differs from the one before."""
    return np.concatenate([np.ones(min(length, 1), bool), differs])


def _order_of_slices(ar: Any, axis: int) -> tuple[Any, Any]:
    width = math.prod(size for dim, size in enumerate(ar.shape) if dim != axis)
    if not width:
        raise Unsupported("slices without elements")
    rows = moved(ar, axis, 0).reshape(ar.shape[axis], width)
    order = np.lexsort(tuple(rows[:, column] for column in reversed(range(width))))
    ordered = rows[order]
    return order, np.any(ordered[1:] != ordered[:-1], 1)


def _named_as(function: Any, results: Any) -> Any:
    """In the named tuple that `function` gives, whose class is private."""
    return type(function([]))(*results)


@composes(np.unique_values)
def unique_values(x: Array) -> Any:
    return unique(x, equal_nan=False)


@composes(np.unique_counts)
def unique_counts(x: Array) -> Any:
    return _named_as(np.unique_counts, unique(x, return_counts=True, equal_nan=False))


@composes(np.unique_inverse)
def unique_inverse(x: Array) -> Any:
    return _named_as(np.unique_inverse, unique(x, return_inverse=True, equal_nan=False))


@composes(np.unique_all)
def unique_all(x: Array) -> Any:
    return _named_as(np.unique_all, unique(x, True, True, True, equal_nan=False))


@composes(np.isin, shape=unchanged)
def isin(
    element: Array,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Any:
    np.isin(np.zeros(1, element.dtype), np.zeros(1, test_elements.dtype), kind=kind)
    members = test_elements.ravel()
    common = np.result_type(element.dtype, members.dtype)
    is_searchable = np.can_cast(common, np.float64) and np.uint64 not in (
        element.dtype,
        members.dtype,
    )
    if min(element.size, members.size) > _MOST_COMPARED and is_searchable:
        find = _look_up if common.kind in "iu" else _search
        found = find(element, members)
    else:
        found = np.any(members.reshape(members.size, *[1] * element.ndim) == element, 0)
    return element._as_array(~found if invert else found)


def _search(element: Any, members: Any) -> Any:
    ordered = np.sort(members)
    places = np.minimum(np.searchsorted(ordered, element), members.size - 1)
    return pick(element._as_array(ordered), places) == element


def _look_up(element: Any, members: Any) -> Any:
    """By a table of flags where the integers lie close together, and else by a search."""
    members = members.astype(np.int64)
    lowest = np.min(members)
    span = np.max(members) - lowest  # It is negative if it wraps round.
    fits = (span >= 0) & (span < _FLAGS_PER_ITEM * (element.size + members.size))
    if (fits._as_truth() if is_computed(fits) else bool(fits)) is not True:
        return _search(element, members)
    size = 2 ** int(np.log2(span + 1) + 1)  # so that few sizes need a plan
    places = element._as_array(members - lowest)
    flags = scattered(filled(places, size + 1, False, bool), places, True)
    offsets = element.astype(np.int64) - lowest
    return pick(
        flags, element._as_array(np.where((offsets >= 0) & (offsets < size), offsets, size))
    )


@composes(np.union1d)
def union1d(ar1: Array, ar2: Array) -> Any:
    return np.unique(np.concatenate([ar1, ar2], axis=None))


def _merged(ar1: Any, ar2: Any, assume_unique: bool) -> Any:
    sets = [ar1, ar2] if assume_unique else [np.unique(ar1), np.unique(ar2)]
    return np.sort(np.concatenate(sets, axis=None))


@composes(np.intersect1d)
def intersect1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Any:
    merged = _merged(ar1, ar2, assume_unique)
    return merged[:-1][merged[1:] == merged[:-1]]


@composes(np.setxor1d)
def setxor1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Any:
    merged = _merged(ar1, ar2, assume_unique)
    starts = _with_first(merged[1:] != merged[:-1], len(merged))
    return merged[starts & np.roll(starts, -1)]


@composes(np.setdiff1d)
def setdiff1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Any:
    candidates = ar1.ravel() if assume_unique else np.unique(ar1)
    return candidates[np.isin(candidates, ar2, invert=True)]
