"""The solvers of scipy.linalg. `overwrite_a` and `overwrite_b` only allow what we never do."""

from typing import Any

import numpy as np

from nnvm.errors import InvalidValueError
from nnvm.numpy_api.dispatch import Array, Arrays, Fixed, Unsupported, composes
from nnvm.numpy_api.linalg import cholesky_in, solve_by
from nnvm.numpy_api.linalg_calls import apply, dtype_of
from nnvm.numpy_api.steps import counting, laid_over, pick
from nnvm.ops import banded, linalg, linalg_spectral
from nnvm.ops.elementwise import stop_gradient
from nnvm.ops.gather import iota

_POSITIVE = ("pos", "positive definite")
_MIRRORED = ("sym", "symmetric", "her", "hermitian")
_TRIANGULAR = ("lower triangular", "upper triangular")


def _lapack_dtype(*arrays: Any) -> np.dtype[Any]:
    common = np.result_type(np.float32, *map(dtype_of, arrays))
    return np.dtype({"g": "d", "G": "D"}.get(common.char, common.char))


def _solver_dtype(*arrays: Any) -> np.dtype[Any]:
    """`solve` takes even the smallest integers for double precision."""
    return _lapack_dtype(*[x if dtype_of(x).kind in "fc" else x.astype(float) for x in arrays])


def _checked(check_finite: bool, a: Any, *others: Any) -> Any:
    """`a`, in a form whose use raises an error unless all these arrays are finite."""
    if not check_finite:
        return a
    are_finite = np.all(np.isfinite(a))
    for other in others:
        are_finite = are_finite & np.all(np.isfinite(other))
    if a._is_in_try() and not are_finite:
        raise InvalidValueError(linalg.NOT_FINITE)
    return np.where(a._wrap(linalg.require_finite(are_finite)), a, np.zeros((), a.dtype))


def _in_triangle(a: Any, lower: bool) -> Any:
    offsets = a._wrap(iota(a.shape[-2], 1) - iota(a.shape[-1]))
    return offsets >= 0 if lower else offsets <= 0


def _mirrored(a: Any, lower: bool, is_hermitian: bool) -> Any:
    """The symmetric or Hermitian matrix that one triangle defines."""
    is_read = _in_triangle(a, lower)
    if not is_hermitian or a.dtype.kind != "c":
        return np.where(is_read, a, a.mT)
    return np.where(is_read, np.where(is_read.mT, a.real, a), a.mT.conj())


def _solve_factored(dtype: np.dtype[Any], factor: Any, lower: bool, b: Any) -> Any:
    left, right = (factor, factor.mT.conj()) if lower else (factor.mT.conj(), factor)
    columns = b[:, None] if b.ndim == 1 else b
    halfway = apply(linalg.solve_triangular, dtype, left, columns, lower=True)
    x = apply(linalg.solve_triangular, dtype, right, halfway, lower=False)
    return x[..., 0].copy() if b.ndim == 1 else x


@composes("scipy.linalg.solve")
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Any:
    dtype = _solver_dtype(a, b)
    if transposed and (dtype.kind == "c" or assume_a in _TRIANGULAR):
        raise Unsupported("transposed, for a complex or triangular matrix")
    a, b = _checked(check_finite, np.atleast_2d(a), b), np.atleast_1d(b)
    if assume_a in _POSITIVE:
        return _solve_factored(dtype, cholesky_in(dtype, a, not lower), lower, b)
    if assume_a in _TRIANGULAR:
        return solve_by(linalg.solve_triangular, dtype, a, b, lower=assume_a == _TRIANGULAR[0])
    if assume_a in _MIRRORED:
        a = _mirrored(a, lower, assume_a in _MIRRORED[2:])
    elif assume_a not in (None, "gen", "general"):
        raise Unsupported(f"assume_a={assume_a!r}")
    return solve_by(linalg.solve, dtype, a.mT if transposed else a, b)


@composes("scipy.linalg.inv")
def inv(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return apply(linalg.inv, _lapack_dtype(a), _checked(check_finite, a))


@composes("scipy.linalg.det")
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    dtype = np.promote_types(_lapack_dtype(a), float)
    return apply(linalg.det, dtype, _checked(check_finite, a))


@composes("scipy.linalg.cholesky")
def cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return cholesky_in(_lapack_dtype(a), _checked(check_finite, np.atleast_2d(a)), not lower)


@composes("scipy.linalg.cho_factor")
def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    if a.ndim != 2:
        raise Unsupported("anything but one matrix")
    factor = cholesky(a, lower, check_finite=check_finite)
    return np.where(_in_triangle(a, lower), factor, a.astype(factor.dtype)), lower


@composes("scipy.linalg.cho_solve")
def cho_solve(
    c_and_lower: Arrays, b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    factor, lower = c_and_lower
    checked = _checked(check_finite, b, factor)
    return _solve_factored(_lapack_dtype(factor, b), factor, bool(lower), checked)


@composes("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise InvalidValueError(f"trans is 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    dtype, b = _lapack_dtype(a, b), _checked(check_finite, b, a)
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else a.mT.conj(), not lower
    return solve_by(linalg.solve_triangular, dtype, a, b, lower=lower, unit=unit_diagonal)


@composes("scipy.linalg.norm")
def norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    a = _checked(check_finite, a)
    if not (a.ndim == 1 and a.size and ord in (None, 2) and axis is None and not keepdims):
        return np.linalg.norm(a, ord, axis, keepdims)
    # SciPy takes this case to BLAS, whose squares neither overflow nor vanish.
    largest = a._wrap(stop_gradient(np.max(np.abs(a))))
    scale = np.where(np.isfinite(largest) & (largest > 0), largest, 1)
    length = scale * np.linalg.norm(a / scale)
    if a.dtype.char in "fF":  # BLAS adds their squares in double precision.
        length = np.linalg.norm(a.astype(np.promote_types(a.dtype, float))).astype(np.float32)
    return length.item() if a.dtype.char in "fdFD" else length


@composes("scipy.linalg.solve_banded")
def solve_banded(
    l_and_u: Fixed,
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    if ab.ndim != 2 or b.ndim not in (1, 2) or not b.size:
        raise Unsupported("anything but one system that is not empty")
    dtype, (below, above) = _solver_dtype(ab, b), l_and_u
    columns = _checked(check_finite, b, ab).reshape(len(b), -1)
    x = apply(banded.solve_banded, dtype, ab, columns, below=below, above=above)
    return x.reshape(b.shape).copy()


@composes("scipy.linalg.eigh")
def eigh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Fixed = None,
) -> Any:
    matrices = [a] if b is None else [a, b]
    dtype, a = _lapack_dtype(*matrices), _checked(check_finite, *matrices)
    wide = np.promote_types(dtype, float)
    if b is not None:  # With b = L @ L.H, the problem is that of inv(L) @ a @ inv(L).H.
        factor = cholesky_in(wide, b if lower else b.mT.conj(), upper=False)
        a = _mirrored(a, lower, is_hermitian=True)
        for _ in range(2):
            a = apply(linalg.solve_triangular, wide, factor, a.mT.conj(), lower=True)
    kept = _subset(subset_by_index, a)
    if eigvals_only:
        return apply(linalg_spectral.eigvalsh, dtype, a, lower=bool(lower))[..., kept].copy()
    values, vectors = apply(linalg_spectral.eigh, dtype, a, lower=bool(lower))
    vectors = vectors[..., kept]
    if b is not None:
        vectors = apply(linalg.solve_triangular, dtype, factor.mT.conj(), vectors, lower=False)
    return values[..., kept].copy(), vectors.copy()


def _subset(ends: Any, a: Any) -> slice:
    if ends is None:
        return slice(None)
    first, last = map(int, ends)
    if not 0 <= first <= last < len(a.T):
        raise InvalidValueError(f"the eigenvalues {first} to {last} are not among {len(a.T)}")
    return slice(first, last + 1)


@composes("scipy.linalg.eigvalsh")
def eigvalsh(
    a: Array,
    b: Array = None,
    *,
    lower: bool = True,
    check_finite: bool = True,
    subset_by_index: Fixed = None,
) -> Any:
    options = {"lower": lower, "check_finite": check_finite, "subset_by_index": subset_by_index}
    return eigh(a, b, eigvals_only=True, **options)


@composes("scipy.linalg.eigvals")
def eigvals(a: Array, *, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return apply(linalg_spectral.eigvals, _lapack_dtype(a), _checked(True, a))


@composes("scipy.linalg.svd")
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Any:
    matrix = _checked(check_finite, a).astype(_lapack_dtype(a))
    factors = np.linalg.svd(matrix, full_matrices, compute_uv)  # type: ignore[call-overload]
    return tuple(factors) if compute_uv else factors


@composes("scipy.linalg.pinv")
def pinv(a: Array, *, rtol: Fixed = None, check_finite: bool = True) -> Any:
    return np.linalg.pinv(_checked(check_finite, a).astype(_lapack_dtype(a)), rtol=rtol)


@composes("scipy.linalg.toeplitz")
def toeplitz(c: Array, r: Array = None) -> Any:
    r = c.conj() if r is None else r
    if c.ndim != 1 or r.ndim != 1:
        raise Unsupported("anything but vectors")
    diagonals = np.concatenate([c[::-1], r[1:]])
    return pick(diagonals, (len(c) - 1 - counting(c, len(c)))[:, None] + counting(c, len(r)))


@composes("scipy.linalg.circulant")
def circulant(c: Array) -> Any:
    return toeplitz(c, np.roll(c[::-1], 1))


@composes("scipy.linalg.block_diag")
def block_diag(*arrs: Array) -> Any:
    blocks = list(map(np.atleast_2d, arrs))
    if any(block.ndim > 2 or not block.size for block in blocks):
        raise Unsupported("stacks of matrices, or empty ones")
    dtype = np.result_type(*[block.dtype for block in blocks])
    *corners, shape = np.cumsum([(0, 0), *[block.shape for block in blocks]], 0).tolist()
    placed = zip(corners, [block.astype(dtype) for block in blocks], strict=True)
    return laid_over(np.zeros((), dtype), shape, placed)
