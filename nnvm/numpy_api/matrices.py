"""Diagonals and triangles."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm.errors import ShapeError
from nnvm.numpy_api.dispatch import Array, Fixed, Out, composes
from nnvm.numpy_api.steps import counting
from nnvm.ops.pieces import assemble


def _triangle(compare: np.ufunc) -> Callable[..., Any]:
    def triangle(m: Array, k: Any = 0) -> Any:
        if m.ndim == 0:
            raise ShapeError("a scalar has no triangle")
        rows, columns = (m.shape * 2)[-2:]  # a vector is repeated into a square
        is_kept = compare(counting(m, columns) - k, counting(m, rows)[:, None])
        return np.where(is_kept, m, np.zeros((), m.dtype))

    return triangle


composes(np.tril)(_triangle(np.less_equal))
composes(np.triu)(_triangle(np.greater_equal))


@composes(np.diag)
def diag(v: Array, k: Fixed = 0) -> Any:
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ShapeError(f"np.diag takes a vector or a matrix, not the shape {v.shape}")
    size = len(v) + abs(operator.index(k))
    window = [(-1, start, 0) if len(v) == 1 else (0, start, 1) for start in (max(-k, 0), max(k, 0))]
    return v._wrap(assemble(np.zeros((), v.dtype), v, shape=(size, size), windows=[window]))


@composes(np.diagflat)
def diagflat(v: Array, k: Fixed = 0) -> Any:
    return diag(v.ravel(), k)


@composes(np.trace)
def trace(
    a: Array,
    offset: Fixed = 0,
    axis1: Fixed = 0,
    axis2: Fixed = 1,
    dtype: Any = None,
    out: Out = None,
) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


def _blank(arr: Any) -> Any:
    return np.broadcast_to(0, arr.shape)


@composes(np.diag_indices_from)
def diag_indices_from(arr: Array) -> Any:
    return np.diag_indices_from(_blank(arr))


@composes(np.tril_indices_from)
def tril_indices_from(arr: Array, k: Fixed = 0) -> Any:
    return np.tril_indices_from(_blank(arr), k)


@composes(np.triu_indices_from)
def triu_indices_from(arr: Array, k: Fixed = 0) -> Any:
    return np.triu_indices_from(_blank(arr), k)
