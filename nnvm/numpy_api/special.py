"""The functions of scipy.special that are not ufuncs, and np.i0."""

from typing import Any

import numpy as np

from nnvm._support.extras import require
from nnvm.numpy_api.dispatch import Array, Unsupported, composes
from nnvm.numpy_api.linalg_calls import as_inexact, dtype_of
from nnvm.ops.elementwise import stop_gradient
from nnvm.ops.network.activations import log_of_sum
from nnvm.ops.special import special


def _peak(x: Any, axis: Any) -> Any:
    """The shift that keeps exponentials in range. No result depends on it."""
    return x._wrap(stop_gradient(np.max(x.real, axis=axis, keepdims=True)))


def _finite_peak(x: Any, axis: Any) -> Any:
    peak = np.sum(x.real, axis=axis, keepdims=True) if x.size == 0 else _peak(x, axis)
    return np.where(np.isfinite(peak), peak, 0)


def _log_of_sum(shifted: Any, axis: Any) -> Any:
    return shifted._wrap(log_of_sum(shifted.to_entry(), axis))


@composes("scipy.special.logsumexp")
def logsumexp(
    a: Array, axis: Any = None, b: Array = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    dtype = dtype_of(a) if b is None else np.promote_types(dtype_of(a), dtype_of(b))
    a = np.atleast_1d(as_inexact(a.astype(dtype)))
    if b is None and not return_sign and dtype.kind != "c":
        peak = _finite_peak(a, axis)
        results = [_log_of_sum(a - peak, axis) + peak]
    else:
        weights = np.ones_like(a) if b is None else b.astype(a.dtype)
        peak = _finite_peak(np.where(weights == 0, -np.inf, a), axis)
        terms = np.exp(a - peak)
        is_silenced = (weights == 0) & ~np.isfinite(terms)
        total = np.sum(weights * np.where(is_silenced, 0, terms), axis=axis, keepdims=True)
        results = [np.log(np.abs(total) if return_sign else total) + peak, np.sign(total)]
    if not keepdims:
        results = [np.squeeze(result, axis)[()] for result in results]
    return tuple(results) if return_sign else results[0]


def _real_exponents(x: Any) -> Any:
    if dtype_of(x).kind in "bc":
        raise Unsupported(f"{x.dtype} values")
    return x.astype(np.promote_types(x.dtype, np.float16))


@composes("scipy.special.softmax")
def softmax(x: Array, axis: Any = None) -> Any:
    x = _real_exponents(x)
    terms = np.exp(x - _peak(x, axis))
    return terms / np.sum(terms, axis=axis, keepdims=True)


@composes("scipy.special.log_softmax")
def log_softmax(x: Array, axis: Any = None) -> Any:
    x = _real_exponents(x)
    shifted = x - _finite_peak(x, axis)
    return shifted - _log_of_sum(shifted, axis)


@composes("scipy.special.zeta")
def zeta(x: Any, q: Array) -> Any:
    if q is None:
        raise Unsupported("no q")
    return q._wrap(special("_zeta", x, q))


@composes("scipy.special.polygamma")
def polygamma(n: Array, x: Array) -> Any:
    # For n = 0, the unused side is given an order at which it is finite.
    order = np.where(n == 0, 2, n + 1.0)
    higher = (-1.0) ** order * x._wrap(special("gamma", order) * special("_zeta", order, x))
    return np.where(n == 0, x._wrap(special("psi", x)), higher)


@composes(np.i0)
def i0(x: Array) -> Any:
    if dtype_of(x).char in "gFDG":
        raise Unsupported(f"{x.dtype} values")
    x = as_inexact(x)
    return require("scipy.special", "np.i0").i0(x).astype(x.dtype)
