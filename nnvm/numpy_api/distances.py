"""The tables of distances in scipy.spatial.distance."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm.errors import ShapeError
from nnvm.numpy_api.dispatch import Array, Unsupported, composes
from nnvm.numpy_api.steps import checked, counting, pick


def _squared(a: Any, b: Any) -> Any:
    return np.sum(np.square(a - b), -1)


def _euclidean(a: Any, b: Any) -> Any:
    return np.sqrt(_squared(a, b))


_METRICS: dict[str, Callable[[Any, Any], Any]] = {
    "euclidean": _euclidean,
    "sqeuclidean": _squared,
    "cityblock": lambda a, b: np.sum(np.abs(a - b), -1),
}


def _distances(a: Any, b: Any, metric: Any) -> Any:
    if metric not in _METRICS:
        raise Unsupported(f"a metric other than {', '.join(_METRICS)}")
    if not all(np.can_cast(x.dtype, float) for x in (a, b)):
        raise Unsupported("complex or extended numbers")
    return _METRICS[metric](a.astype(float), b.astype(float))


@composes("scipy.spatial.distance.cdist")
def cdist(XA: Array, XB: Array, metric: Any = "euclidean") -> Any:
    if XA.ndim != 2 or XB.ndim != 2 or XA.shape[1] != XB.shape[1]:
        raise ShapeError(f"the points are rows of one length, unlike {XA.shape} and {XB.shape}")
    return _distances(XA[:, None], XB, metric)


def _above_diagonal(matrix: Any) -> Any:
    rows, columns = np.triu_indices(len(matrix), 1)
    return pick(matrix.ravel(), rows * len(matrix) + columns)


@composes("scipy.spatial.distance.pdist")
def pdist(X: Array, metric: Any = "euclidean") -> Any:
    return _above_diagonal(cdist(X, X, metric))


@composes("scipy.spatial.distance.squareform")
def squareform(X: Array, *, checks: bool = True) -> Any:
    if X.ndim == 2 and X.shape[0] == X.shape[1]:
        if checks:
            is_valid = np.all(X == X.T) & np.all(np.diagonal(X) == 0)
            X = checked(X, is_valid, "a matrix of distances is symmetric, with a zero diagonal")
        return _above_diagonal(X)
    count = math.isqrt(2 * X.size) + 1
    if X.ndim != 1 or count * (count - 1) != 2 * X.size:
        raise ShapeError(f"the shape {X.shape} does not hold a distance for each pair of points")
    points = counting(X, count)
    low, high = np.minimum(points[:, None], points), np.maximum(points[:, None], points)
    places = (low * (2 * count - low - 3) >> 1) + high
    return pick(np.pad(X, (1, 0)), np.where(low == high, 0, places))
