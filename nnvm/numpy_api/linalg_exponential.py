"""The matrix exponential, by scaling and squaring."""

import math
from typing import Any

import numpy as np

from nnvm.errors import LinAlgError
from nnvm.numpy_api.dispatch import Array, Unsupported, composes
from nnvm.numpy_api.linalg_calls import as_inexact
from nnvm.ops.elementwise import stop_gradient

# Up to this 1-norm, the Pade approximant of this degree is exact to double precision.
_DEGREE, _LARGEST_NORM = 13, 5.37
_COEFFICIENTS = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]


def _sixth_degree(coefficients: list[float], powers: list[Any]) -> Any:
    """A polynomial in a matrix, from its powers 0 to 3 and one more product."""
    low = sum(c * power for c, power in zip(coefficients[:4], powers, strict=True))
    high = sum(c * power for c, power in zip(coefficients[4:], powers[1:], strict=True))
    return low + powers[3] @ high


def _effective_norm(a: Any) -> Any:
    """A bound on the growth of the even powers. For a triangular matrix it can be far below the
    1-norm, and each needless squaring would cost accuracy."""
    sizes = a._wrap(stop_gradient(np.abs(a)))
    column_sums = [np.sum(sizes, 0)]
    for _ in range(5):
        column_sums.append(column_sums[-1] @ sizes)
    norm, fourth, sixth = (np.max(column_sums[power - 1]) ** (1 / power) for power in (1, 4, 6))
    return np.fmin(norm, np.maximum(fourth, sixth))


def _with_diagonal(matrix: Any, diagonal: Any, is_wanted: Any) -> Any:
    """This only mends rounding errors, so the derivative stays that of `matrix`."""
    error = diagonal - np.diagonal(matrix)
    error = np.where(is_wanted & np.isfinite(error), error, 0)
    return matrix + matrix._wrap(stop_gradient(np.diag(error)))


@composes("scipy.linalg.expm")
def expm(A: Array) -> Any:
    if A.ndim != 2 or not A.size or as_inexact(A).dtype.char not in "fdFD":
        raise Unsupported("anything but one matrix in single or double precision")
    if A.shape[0] != A.shape[1]:
        raise LinAlgError(f"the matrix must be square, unlike the shape {A.shape}")
    a = A.astype(np.promote_types(A.dtype, float))
    norm = _effective_norm(a)
    is_large = np.isfinite(norm) & (norm > _LARGEST_NORM)
    needed = np.where(is_large, np.ceil(np.log2(norm / _LARGEST_NORM)), 0)
    squarings = int(np.where(np.all(np.isfinite(a)), needed, -1))
    if squarings < 0:  # Which of the items SciPy spoils depends on its short cuts.
        raise Unsupported("an infinity or a NaN")
    a = a * 0.5**squarings
    square = a @ a
    fourth = square @ square
    powers = [np.eye(len(a)), square, fourth, fourth @ square]
    even = _sixth_degree(_COEFFICIENTS[::2], powers)
    odd = a @ _sixth_degree(_COEFFICIENTS[1::2], powers)
    result = powers[0] + np.linalg.solve(even - odd, 2 * odd)
    # Scaling rounds the slow rates of a stiff matrix away. A triangular one shows them exactly.
    is_triangular = ~np.any(np.triu(A, 1)) | ~np.any(np.tril(A, -1))
    rates = np.diagonal(a)
    for _ in range(squarings):
        rates = 2 * rates
        result = _with_diagonal(result @ result, np.exp(rates), is_triangular)
    return result.astype(as_inexact(A).dtype)
