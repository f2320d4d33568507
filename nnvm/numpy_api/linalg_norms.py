"""Norms of vectors and matrices."""

from typing import Any

import numpy as np

from nnvm.errors import InvalidValueError, ShapeError
from nnvm.ir.shapes import integers, normalize_axes
from nnvm.numpy_api.dispatch import Array, composes
from nnvm.numpy_api.linalg_calls import as_inexact

Axes = tuple[int, ...]


def _largest(x: Any, axes: Axes) -> Any:
    """Of magnitudes, so it is 0 if there are none."""
    return np.sum(x, axis=axes) if x.size == 0 else np.max(x, axis=axes)


def _of_vectors(x: Any, order: Any, axes: Axes) -> Any:
    if isinstance(order, str):
        raise InvalidValueError(f"a vector has no norm of order {order!r}")
    if order is None or order == 2:
        squares = x.real**2 + x.imag**2 if x.dtype.kind == "c" else x**2
        return np.sqrt(np.sum(squares, axis=axes))
    if order == 0:
        return np.sum(x != 0, axis=axes).astype(np.finfo(x.dtype).dtype)
    magnitudes = np.abs(x)
    if order == np.inf:
        return _largest(magnitudes, axes)
    if order == -np.inf:
        return np.min(magnitudes, axis=axes)
    if order == 1:
        return np.sum(magnitudes, axis=axes)
    return (np.sum(magnitudes**order, axis=axes) ** (1 / order)).astype(magnitudes.dtype)


def _of_matrices(x: Any, order: Any, axes: Axes) -> Any:
    if order in (None, "fro", "f"):
        return _of_vectors(x, 2, axes)
    matrices = np.moveaxis(x, axes, (-2, -1))
    if order == "nuc":
        return np.sum(np.linalg.svdvals(matrices), axis=-1)
    if order in (2, -2):
        candidates = np.linalg.svdvals(matrices)
    elif order in (1, -1, np.inf, -np.inf):
        candidates = np.sum(np.abs(matrices), axis=-2 if abs(order) == 1 else -1)
    else:
        raise InvalidValueError(f"a matrix has no norm of order {order!r}")
    return _largest(candidates, (-1,)) if order > 0 else np.min(candidates, axis=-1)


def _axes_of(x: Any, axis: Any) -> Axes:
    return normalize_axes(None if axis is None else integers(axis), x.ndim)


def _with_axes(result: Any, axes: Axes, keepdims: bool) -> Any:
    return np.expand_dims(result, axes) if keepdims else result


@composes(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_inexact(x)
    axes = _axes_of(x, axis)
    if len(axes) == 1 or (axis is None and ord is None):
        return _with_axes(_of_vectors(x, ord, axes), axes, keepdims)
    if len(axes) != 2:
        raise ShapeError(f"a norm is taken over one or two axes, not {len(axes)}; give `axis`")
    return _with_axes(_of_matrices(x, ord, axes), axes, keepdims)


@composes(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = as_inexact(x)
    axes = _axes_of(x, axis)
    return _with_axes(_of_vectors(x, ord, axes), axes, keepdims)


@composes(np.linalg.matrix_norm)
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
