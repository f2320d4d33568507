"""How compositions apply the matrix operators: in double precision, failing where NumPy does."""

from typing import Any

import numpy as np

from nnvm.errors import DTypeError, LinAlgError, ShapeError
from nnvm.ir.operator import Operator
from nnvm.ops.linalg_family import LinalgOperator


def dtype_of(x: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] | None = x.dtype
    if dtype is None or x.ndim is None:
        raise ShapeError(
            "a dtype or rank is unknown here; declare the variables' shapes and dtypes"
        )
    return dtype


def as_inexact(x: Any) -> Any:
    return x if dtype_of(x).kind in "fc" else x.astype(float)


def numpy_dtype(*arrays: Any) -> np.dtype[Any]:
    """The dtype of the results of np.linalg."""
    dtypes = [as_inexact(x).dtype for x in arrays]
    for dtype in dtypes:
        if dtype.char not in "fdFD":
            raise DTypeError(f"linear algebra does not take {dtype}; convert it with .astype")
    return np.result_type(*dtypes)


def apply(op: Operator, dtype: np.dtype[Any], *arrays: Any, **attrs: Any) -> Any:
    """The operator's result or results, in the precision of `dtype`."""
    operands = [x.astype(np.promote_types(dtype, float), copy=False) for x in arrays]
    if "raises" in op.attrs and operands[0]._is_in_try():
        results = _fail_now(op, operands, attrs)
    else:
        results = _results(op, operands, attrs)
        if "raises" in op.attrs and attrs.get("raises", True):
            results[0]._must_run()
    kinds = {"c": np.promote_types(dtype, np.complex64), "f": np.finfo(dtype).dtype}
    narrowed = [x.astype(kinds[x.dtype.kind]) for x in results]
    return narrowed if len(narrowed) > 1 else narrowed[0]


def _results(op: Operator, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
    return list(map(operands[0]._wrap, op(*operands, **attrs).outputs))


def _fail_now(op: Operator, operands: list[Any], attrs: dict[str, Any]) -> list[Any]:
    """Branches on a failure, which would otherwise come after the `try` block has been left."""
    results = _results(op, operands, attrs | {"raises": False})
    stack_rank = max(x.ndim for x in operands) - 2
    # A matrix on which a loop fails gives nothing but NaN.
    is_lost = np.all(np.isnan(results[0]), axis=tuple(range(stack_rank, results[0].ndim)))
    if not results[0].size or not np.any(is_lost):
        return results
    if all(np.all(np.isfinite(x)) for x in operands):
        assert isinstance(op, LinalgOperator) and op.failure
        raise LinAlgError(op.failure)
    return _results(op, operands, attrs)
