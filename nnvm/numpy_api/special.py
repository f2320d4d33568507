"""The functions of scipy.special that are not ufuncs, and np.i0."""

from typing import Any

import numpy as np

from nnvm._support.extras import require
from nnvm.numpy_api.dispatch import Array, Fixed, Operand, Unsupported, composes
from nnvm.numpy_api.linalg_calls import as_inexact, dtype_of
from nnvm.ops.checks import checked_integer
from nnvm.ops.elementwise import stop_gradient
from nnvm.ops.network.activations import log_of_sum
from nnvm.ops.special import special
from nnvm.ops.special.formulas import fixed_order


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
def zeta(x: Operand, q: Array = None) -> Any:
    if q is None:
        return x._wrap(special("_riemann_zeta", x))
    return q._wrap(special("_zeta", x, q))


@composes("scipy.special.polygamma")
def polygamma(n: Array, x: Array) -> Any:
    n = n._wrap(fixed_order(n))
    # For n = 0, the unused side is given an order at which it is finite.
    order = np.where(n == 0, 2, n + 1.0)
    higher = (-1.0) ** order * x._wrap(special("gamma", order) * special("_zeta", order, x))
    return np.where(n == 0, x._wrap(special("psi", x)), higher)


@composes("scipy.special.factorial")
def factorial(n: Array, exact: Fixed = False, extend: Fixed = "zero") -> Any:
    # SciPy's own code returns a constant for 0 and 1, whose derivative would be 0.
    if exact or dtype_of(n).char not in ("fdFD" if extend == "complex" else "fd"):
        raise Unsupported(f"an exact result, or {n.dtype} values")
    if extend not in ("zero", "complex"):
        raise Unsupported(f"extend={extend!r}")
    result = n._wrap(special("gamma", n + 1))
    if extend == "complex":
        return result
    return np.where(n < 0, 0, result.astype(float) if n.ndim else result)[()]


@composes("scipy.special.comb")
def comb(N: Array, k: Array, *, exact: Fixed = False, repetition: Fixed = False) -> Any:
    if exact:
        raise Unsupported("an exact result")
    if not repetition:
        return np.where((k >= 0) & (k <= N), N._wrap(special("binom", N, k)), 0)[()]
    # SciPy puts in a constant wherever k is 0, though the formula fails only if N is 0 too.
    return np.where((k == 0) & (N == 0), 1, N._wrap(special("binom", N + k - 1, k)))[()]


@composes("scipy.special.multigammaln")
def multigammaln(a: Array, d: Fixed) -> Any:
    if not isinstance(d, int | np.integer) or d < 1:
        raise Unsupported("a dimension that is not a positive integer")
    bound = (d - 1) / 2
    message = f"condition a > 0.5 * (d-1) ({bound}) not met"
    zero = checked_integer(
        np.int64(0), np.any(a <= bound), error="InvalidValueError", message=message
    )
    a = as_inexact(a)
    shifts = (a._wrap(zero) + np.arange(d) / 2).astype(a.dtype)
    terms = a._wrap(special("gammaln", a[..., None] - shifts))
    return d * (d - 1) / 4 * np.log(np.pi) + np.sum(terms, axis=-1)


def _add_spherical(kind: str, parity: int | None) -> None:
    """`parity` is that of order 0. With None, the function is neither even nor odd."""

    @composes(f"scipy.special.spherical_{kind}n")
    def spherical(n: Array, z: Array, derivative: Fixed = False) -> Any:
        name = f"_spherical_{kind}n_d" if derivative else f"_spherical_{kind}n"
        n = n.astype("long")

        def evaluate(point: Any) -> Any:
            return z._wrap(special(name, n, point))

        if dtype_of(z).kind == "c":
            return evaluate(z)
        # The real loops take no negative points.
        is_left = z._wrap(stop_gradient(z)) < 0
        if parity is None:
            left = evaluate(np.where(is_left, z, -1) + 0j).real
            return np.where(is_left, left, evaluate(z))[()]
        right = evaluate(np.where(is_left, -z, z)).astype(float)  # as SciPy's sign makes it
        is_odd = (n + parity + bool(derivative)) % 2 == 1
        return np.where(is_left & is_odd, -right, right)[()]


_add_spherical("j", 0)
_add_spherical("y", 1)
_add_spherical("i", 0)
_add_spherical("k", None)


@composes(np.i0)
def i0(x: Array) -> Any:
    if dtype_of(x).char in "gFDG":
        raise Unsupported(f"{x.dtype} values")
    x = as_inexact(x)
    return require("scipy.special", "np.i0").i0(x).astype(x.dtype)
