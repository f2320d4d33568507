"""Weighted averages and covariances."""

from typing import Any

import numpy as np

from nnvm.errors import ArgumentError, InvalidValueError, ShapeError
from nnvm.ir.shapes import integers, normalize_axes, optional
from nnvm.numpy_api.dispatch import Array, Fixed, composes
from nnvm.numpy_api.shape_rules import reduced
from nnvm.numpy_api.steps import checked, filled, from_parts, moved


@composes(np.average, shape=reduced)
def average(
    a: Array,
    axis: Fixed = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        result = np.mean(a, axis, keepdims=keepdims)
        total = a.size / result.size if result.size else checked(0, False, "no elements", True)
    else:
        weights = _weights_for(a, axis, weights)
        dtype = np.result_type(a.dtype, weights.dtype, *["f8"] * (a.dtype.kind in "biu"))
        total = np.sum(weights, axis, dtype, keepdims=keepdims)
        total = checked(total, total != 0, "the weights sum to zero", is_division=True)
        result = np.sum(a.astype(dtype) * weights.astype(dtype), axis, keepdims=keepdims) / total
    return (result, filled(a, result.shape, total, result.dtype)[()]) if returned else result


def _weights_for(a: Any, axis: Any, weights: Any) -> Any:
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise ArgumentError("weights of another shape than the array need `axis`")
    axes = normalize_axes(optional(integers)(axis), a.ndim)
    if weights.shape != tuple(a.shape[dim] for dim in axes):
        raise ShapeError(f"weights of shape {weights.shape} do not fit axes {axes} of {a.shape}")
    padded = weights.reshape((*weights.shape, *[1] * (a.ndim - len(axes))))
    return moved(padded, range(len(axes)), axes)


@composes(np.cov)
def cov(
    m: Array,
    y: Array = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Fixed = None,
    fweights: Array = None,
    aweights: Array = None,
    *,
    dtype: Any = None,
) -> Any:
    given = [m] if y is None else [m, y]
    if any(x.ndim > 2 for x in given):
        raise ShapeError("observations are a vector or a matrix")
    if ddof is not None and ddof != int(ddof):
        raise InvalidValueError("ddof is a whole number")
    ddof = int(not bias) if ddof is None else ddof
    if dtype is None:
        dtype = np.result_type(*(x.dtype for x in given), np.float64)
    rows = [np.atleast_2d(x).astype(dtype) for x in given]
    if not rowvar and m.ndim != 1:
        rows[0] = moved(rows[0], 0, 1)
    if not len(rows[0]):
        return np.zeros((0, 0))
    if not rowvar and y is not None and len(rows[1]) != 1:
        rows[1] = moved(rows[1], 0, 1)
    data = np.concatenate(rows)

    weights = _observation_weights(data.shape[1], fweights, aweights)
    if weights is None:
        weighted = centred = data - np.mean(data, 1, keepdims=True)
        freedom = data.shape[1] - ddof
    else:
        centred = (data - np.average(data, 1, weights, keepdims=True)).astype(dtype)
        weighted, total = centred * weights, np.sum(weights)
        freedom = total - ddof * (
            1 if aweights is None else np.sum(weights * aweights.real) / total
        )
    products = centred @ moved(weighted, 0, 1).conj()
    return np.squeeze((products * (1 / np.maximum(freedom, 0.0))).astype(products.dtype))


def _observation_weights(count: int, frequencies: Any, reliabilities: Any) -> Any:
    product = None
    for weights in (frequencies, reliabilities):
        if weights is None:
            continue
        if weights.shape != (count,):
            raise ShapeError(f"weights of shape {weights.shape} do not fit {count} observations")
        factor = weights.astype(np.float64)
        factor = checked(factor, ~(factor < 0), "weights cannot be negative")
        if weights is frequencies:
            factor = checked(factor, factor == np.rint(factor), "fweights are whole numbers")
        product = factor if product is None else product * factor
    return product


@composes(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariances = np.cov(x, y, rowvar, dtype=dtype)
    if covariances.ndim == 0:
        return covariances / covariances
    deviations = np.sqrt(np.diagonal(covariances).real)
    ratios = covariances / deviations[:, None] / deviations
    if ratios.dtype.kind == "c":
        return from_parts(np.clip(ratios.real, -1, 1), np.clip(ratios.imag, -1, 1))
    return np.clip(ratios, -1, 1)
