"""The solvers, factorisations and products of np.linalg."""

import functools
import itertools
import operator
from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult, EigResult, QRResult, SlogdetResult, SVDResult

from nnvm.errors import InvalidValueError, LinAlgError, ShapeError
from nnvm.ir.operator import Operator
from nnvm.numpy_api.dispatch import Array, Arrays, Fixed, Unsupported, composes
from nnvm.numpy_api.linalg_calls import apply, dtype_of, numpy_dtype
from nnvm.numpy_api.steps import checked
from nnvm.ops import linalg, linalg_factors, linalg_spectral

_NOT_GIVEN: Any = ...


def solve_by(op: Operator, dtype: np.dtype[Any], a: Any, b: Any, **attrs: Any) -> Any:
    """`b` is one vector, or a stack of matrices."""
    if b.ndim != 1:
        return apply(op, dtype, a, b, **attrs)
    return apply(op, dtype, a, b[:, None], **attrs)[..., 0].copy()


def cholesky_in(dtype: np.dtype[Any], a: Any, upper: bool) -> Any:
    if not upper or a.ndim < 2:
        return apply(linalg_factors.cholesky, dtype, a)
    return apply(linalg_factors.cholesky, dtype, a.mT).mT.copy()


@composes(np.linalg.solve)
def solve(a: Array, b: Array) -> Any:
    return solve_by(linalg.solve, numpy_dtype(a, b), a, b)


@composes(np.linalg.inv)
def inv(a: Array) -> Any:
    return apply(linalg.inv, numpy_dtype(a), a)


@composes(np.linalg.det)
def det(a: Array) -> Any:
    return apply(linalg.det, numpy_dtype(a), a)


@composes(np.linalg.slogdet)
def slogdet(a: Array) -> Any:
    return SlogdetResult(*apply(linalg.slogdet, numpy_dtype(a), a))


@composes(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Any:
    return cholesky_in(numpy_dtype(a), a, upper)


def _is_lower(uplo: str) -> bool:
    if uplo.upper() not in ("L", "U"):
        raise InvalidValueError(f"UPLO is 'L' or 'U', not {uplo!r}")
    return uplo.upper() == "L"


@composes(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> Any:
    return EighResult(*apply(linalg_spectral.eigh, numpy_dtype(a), a, lower=_is_lower(UPLO)))


@composes(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Any:
    return apply(linalg_spectral.eigvalsh, numpy_dtype(a), a, lower=_is_lower(UPLO))


def _general_eigen(op: Operator, a: Any) -> Any:
    dtype = numpy_dtype(a)
    a = checked(a, np.isfinite(a), "the matrix holds an infinity or a NaN")
    results = apply(op, dtype, a)
    results = results if op is linalg_spectral.eig else [results]
    # NumPy drops imaginary parts that are all zero, in the versions that do so for this matrix.
    may_be_real = np.linalg.eigvals(np.ones((1, 1), dtype)).dtype.kind == "f"
    if may_be_real and np.all(results[0].imag == 0):
        return [x.real.copy() for x in results]
    return results


@composes(np.linalg.eig)
def eig(a: Array) -> Any:
    return EigResult(*_general_eigen(linalg_spectral.eig, a))


@composes(np.linalg.eigvals)
def eigvals(a: Array) -> Any:
    return _general_eigen(linalg_spectral.eigvals, a)[0]


@composes(np.linalg.svdvals)
def svdvals(x: Array) -> Any:
    return apply(linalg_spectral.svdvals, numpy_dtype(x), x)


@composes(np.linalg.svd)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian or (full_matrices and compute_uv and a.size == 0):
        raise Unsupported("hermitian, or the full factors of an empty matrix")
    if not compute_uv:
        return svdvals(a)
    return SVDResult(*apply(linalg_spectral.svd, numpy_dtype(a), a, full=full_matrices))


@composes(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise Unsupported(f"mode={mode!r}")
    q, r = apply(linalg_factors.qr, numpy_dtype(a), a, complete=mode == "complete")
    return r if mode == "r" else QRResult(q, r)


@composes(np.linalg.pinv)
def pinv(a: Array, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _NOT_GIVEN) -> Any:
    if rtol is not _NOT_GIVEN and rcond is not None:
        raise InvalidValueError("give rcond or rtol, not both")
    dtype = numpy_dtype(a)
    if rcond is None:
        rcond = 1e-15 if rtol is _NOT_GIVEN else rtol
    if rcond is None:
        rcond = max(a.shape[-2:]) * np.finfo(dtype).eps
    if hermitian or np.ndim(rcond):
        raise Unsupported("hermitian, or an array of cutoffs")
    return apply(linalg_spectral.pinv, dtype, a, cutoff=float(rcond))


@composes(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: Any = None) -> Any:
    dtype = numpy_dtype(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"the shapes {a.shape} and {b.shape} do not make a linear system")
    (rows, columns), epsilon = a.shape, float(np.finfo(float).eps)
    cutoff = epsilon * max(rows, columns) if rcond is None else float(rcond)
    if not 0 < cutoff < 1:  # as in LAPACK
        cutoff = epsilon / 2
    a, b = (x.astype(np.promote_types(dtype, float)) for x in (a, b))
    x, s = apply(linalg_spectral.lstsq, a.dtype, a, b if b.ndim == 2 else b[:, None], cutoff=cutoff)
    x = x if b.ndim == 2 else x[:, 0]
    rank = np.sum(s._wrap(linalg_spectral.is_kept(s.to_entry(), cutoff))).astype(np.int32)
    real = np.finfo(dtype).dtype
    squares = np.atleast_1d(np.sum(np.abs(b - a @ x) ** 2, axis=0)).astype(real)
    # Their number depends on the rank. Selected by a mask, they cost nothing unless they are used.
    are_given = np.broadcast_to((rank == columns) & (rows > columns), squares.shape)
    return x.astype(dtype), squares[are_given], rank, s.astype(real)


@composes(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Any:
    dtype, n = dtype_of(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"a square matrix is needed, not the shape {a.shape}")
    if n == 0:
        return np.zeros_like(a) + np.eye(a.shape[-1], dtype=dtype)
    square, factors = inv(a) if n < 0 else a, []
    for bit in range(n.bit_length()):
        square = square @ square if bit else square
        if abs(n) >> bit & 1:
            factors.append(square)
    return functools.reduce(operator.matmul, factors)


@composes(np.linalg.multi_dot)
def multi_dot(arrays: Arrays) -> Any:
    if len(arrays) < 2:
        raise InvalidValueError("multi_dot needs at least two arrays")
    if len(arrays) == 2:
        return np.dot(*arrays)
    first, *middle, last = arrays
    if any(x.ndim != 2 for x in middle) or {first.ndim, last.ndim} - {1, 2}:
        raise ShapeError("multi_dot takes matrices, and a vector at either end")
    chain = [np.atleast_2d(first), *middle, last[:, None] if last.ndim == 1 else last]
    return _cheapest_product(chain)[tuple(0 if x.ndim == 1 else slice(None) for x in (first, last))]


def _cheapest_product(chain: list[Any]) -> Any:
    """Brackets the product so that it takes the fewest multiplications."""
    sizes = [*(x.shape[0] for x in chain), chain[-1].shape[1]]
    best = {(i, i + 1): (0, i) for i in range(len(chain))}  # the cost of a span, and its cut
    spans = itertools.combinations(range(len(sizes)), 2)
    for i, j in sorted(spans, key=lambda span: span[1] - span[0])[len(chain) :]:
        best[i, j] = min(
            (best[i, cut][0] + best[cut, j][0] + sizes[i] * sizes[cut] * sizes[j], cut)
            for cut in range(i + 1, j)
        )

    def product(i: int, j: int) -> Any:
        cut = best[i, j][1]
        return chain[i] if j == i + 1 else product(i, cut) @ product(cut, j)

    return product(0, len(chain))


@composes(np.linalg.cond)
def cond(x: Array, p: Any = None) -> Any:
    if p not in (None, 2) or not x.size:
        raise Unsupported("an empty matrix, or a norm other than 2")
    values = svdvals(x)
    return np.where(values[..., 0] == 0, np.inf, values[..., 0] / values[..., -1])[()]


@composes(np.linalg.matrix_rank)
def matrix_rank(A: Array, tol: Array = None) -> Any:
    if A.ndim < 2 or not A.size:
        raise Unsupported("a vector or an empty matrix")
    values = svdvals(A)
    if tol is None:
        tol = values[..., 0] * (max(A.shape[-2:]) * np.finfo(values.dtype).eps)
    return np.sum(values > tol[..., None], -1)


@composes(np.polyfit)
def polyfit(x: Array, y: Array, deg: Fixed, rcond: Fixed = None, *, w: Array = None) -> Any:
    if deg < 0 or x.ndim != 1 or not x.size or y.ndim not in (1, 2) or len(x) != len(y):
        raise ShapeError(f"no polynomial of degree {deg} fits the shapes {x.shape} and {y.shape}")
    x, y = x + 0.0, y + 0.0
    powers = np.vander(x, int(deg) + 1)
    if w is not None:
        if w.shape != x.shape:
            raise ShapeError(f"weights of shape {w.shape} do not fit {len(x)} points")
        w = w + 0.0
        powers, y = (powers * w[:, None]).astype(powers.dtype), (y.T * w).T.astype(y.dtype)
    lengths = np.sqrt(np.sum(powers * powers, 0))  # Columns of one length are better conditioned.
    cutoff = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    return (lstsq(powers / lengths, y, cutoff)[0].T / lengths).T
