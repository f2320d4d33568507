"""The keyword arguments and the methods of ufuncs."""

from typing import Any

import numpy as np

from nnvm.errors import ShapeError
from nnvm.numpy_api.dispatch import Array, Fixed, Unsupported, composes, write_out
from nnvm.numpy_api.reductions import PLAIN_REDUCTIONS, reduce_where
from nnvm.numpy_api.shape_rules import reduced, unchanged
from nnvm.numpy_api.steps import as_indices, axis_of, counting, moved, resized
from nnvm.ops import sequences
from nnvm.ops.fancy_indexing import ARRAY, split_key, update
from nnvm.ops.segments import SEGMENTED, reduce_segments


def _deliver(result: Any, out: Any, casting: Any = "unsafe") -> Any:
    return result if out is None or out[0] is None else write_out(out[0], result, casting)


@composes("ufunc.__call__")
def call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    subok: bool = True,
    order: Any = "K",
    axis: Fixed = None,
    keepdims: bool = False,
) -> Any:
    if order != "K" or (keepdims and axis is None) or (axis is not None and ufunc is not np.vecdot):
        raise Unsupported("`order`, or `axis` for another ufunc than vecdot")
    if axis is not None:
        inputs = tuple(np.moveaxis(x, axis, -1) for x in inputs)
    if dtype is not None:
        inputs = _cast_for_result(ufunc, inputs, dtype, casting)
    results = np.expand_dims(ufunc(*inputs), axis) if keepdims else ufunc(*inputs)
    delivered = []
    for number, result in enumerate(results if ufunc.nout > 1 else [results]):
        target = None if out is None else out[number]
        if where is not True and target is not None:
            if not np.can_cast(result.dtype, target.dtype, casting):
                write_out(target, result, casting)  # which raises
            result = np.where(where, result.astype(target.dtype), target)
        elif where is not True:  # NumPy leaves the other elements to chance
            result = np.where(where, result, np.zeros((), result.dtype))
        delivered.append(result if target is None else write_out(target, result, casting))
    return tuple(delivered) if ufunc.nout > 1 else delivered[0]


def _cast_for_result(ufunc: np.ufunc, inputs: Any, dtype: Any, casting: Any) -> Any:
    given = [np.result_type(x) if hasattr(x, "dtype") else x.__class__ for x in inputs]
    wanted = (*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout)
    loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=wanted, casting=casting)
    pairs = zip(inputs, loop, strict=False)
    return [x.astype(kind) if hasattr(x, "astype") else x + kind.type(0) for x, kind in pairs]


@composes("ufunc.outer")
def outer(ufunc: np.ufunc, a: Array, b: Array, **keywords: Any) -> Any:
    return ufunc(a[(..., *[None] * b.ndim)], b, **keywords)


@composes("ufunc.reduce", shape=reduced)
def reduce(
    ufunc: np.ufunc,
    array: Array,
    axis: Fixed = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if ufunc in PLAIN_REDUCTIONS:
        return _deliver(reduce_where(ufunc, array, axis, dtype, keepdims, initial, where), out)
    if initial is not None or where is not True or isinstance(axis, tuple):
        raise Unsupported("more than one axis, `initial` or `where`")
    array = array.astype(ufunc.reduce(np.ones(1, array.dtype), dtype=dtype).dtype)
    axis = None if array.ndim == 0 and axis in (0, -1) else axis
    kept = (1,) * array.ndim if axis is None else resized(array.shape, axis_of(array, axis), 1)
    if axis is None:
        array, axis = array.ravel(), 0
    rows = np.moveaxis(array, axis, 0)
    if not len(rows):
        raise Unsupported("an empty axis")
    if ufunc.__name__ in ("subtract", "divide"):
        result = ufunc.accumulate(rows)[-1]
    elif ufunc.identity is None and ufunc not in (np.fmax, np.fmin):
        raise Unsupported("an operation whose order matters")
    else:
        while len(rows) > 1:
            half = len(rows) // 2
            rows = np.concatenate([ufunc(rows[:half], rows[half : 2 * half]), rows[2 * half :]])
        result = rows[0].copy()
    return _deliver(result.reshape(kept) if keepdims else result, out)


@composes("ufunc.accumulate", shape=unchanged)
def accumulate(
    ufunc: np.ufunc, array: Array, axis: Fixed = 0, dtype: Any = None, out: Any = None
) -> Any:
    if array.ndim == 0:
        raise ShapeError("a scalar has no axis to accumulate along")
    if ufunc.__name__ not in sequences.ACCUMULATED:
        raise Unsupported("this ufunc")
    dtype = ufunc.accumulate(np.ones(1, array.dtype), dtype=dtype).dtype
    rows = moved(array.astype(dtype), axis, -1)
    totals = rows._wrap(sequences.accumulate(rows, ufunc=ufunc.__name__))
    return _deliver(moved(totals, -1, axis), out)


@composes("ufunc.reduceat")
def reduceat(
    ufunc: np.ufunc,
    array: Array,
    indices: Array,
    axis: Fixed = 0,
    dtype: Any = None,
    out: Any = None,
) -> Any:
    if array.ndim == 0 or indices.ndim != 1 or vars(np).get(ufunc.__name__) is not ufunc:
        raise Unsupported("a scalar, indices that are not a vector, or this ufunc")
    dtype = ufunc.reduce(np.ones(1, array.dtype), dtype=dtype).dtype
    rows, starts = moved(array.astype(dtype, copy=False), axis, 0), as_indices(indices)
    if ufunc.__name__ in SEGMENTED and rows.size and _rise_within(starts, len(rows)):
        totals = array._wrap(reduce_segments(rows, starts, ufunc=ufunc.__name__))
    else:
        totals = _reduce_any_segments(ufunc, rows, starts)
    return _deliver(moved(totals, 0, axis), out)


def _rise_within(starts: Array, length: int) -> bool:
    if not len(starts):
        return True
    return bool(np.all(starts[1:] > starts[:-1]) & (starts[0] >= 0) & (starts[-1] < length))


def _reduce_any_segments(ufunc: np.ufunc, rows: Any, starts: Any) -> Any:
    """Segments may overlap, and one that ends too early is its first element."""
    dtype = rows.dtype
    if ufunc is np.add and dtype.kind in "fc":  # adding in turn piles up rounding errors
        rows = rows.astype(np.result_type(dtype, np.float64))
    firsts = rows[np.where(starts < 0, len(rows), starts)]
    counts = np.maximum(np.diff(np.clip(starts, 0, len(rows)), append=len(rows)) - 1, 0)
    segments = np.repeat(counting(rows, len(starts)), counts)
    offsets = starts + 1 + counts - np.cumsum(counts)
    rest = rows[counting(rows, len(segments)) + np.take(offsets, segments)]
    totals = rows._wrap(update(firsts, rest, segments, index=(ARRAY,), mode=ufunc.__name__))
    return totals.astype(dtype)


@composes("ufunc.at")
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    if ufunc.nin != 2 or getattr(np, ufunc.__name__, None) is not ufunc or not hasattr(a, "_wrap"):
        raise Unsupported("a plain array, or a ufunc that is not one of NumPy's binary ones")
    template, arrays = split_key(indices)
    if arrays:
        a[...] = a._wrap(update(a, b, *arrays, index=template, mode=ufunc.__name__))
    else:
        a[indices] = ufunc(a[indices], b)
