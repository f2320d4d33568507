"""Products with a `scipy.sparse` matrix, straight from the arrays that its format stores."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from nnvm.ops.sparse import corrupt_matrix, sparse_product
from nnvm.ops.views import broadcast_to

# `(x, transposed)` to the product with a stack of matrices, in the dtype of `x`.
Product = Callable[[Any, bool], Any]


class Fields(Protocol):
    """Reads one matrix. Each method takes a function of that matrix."""

    def array(self, read: Callable[[Any], Any]) -> Any:
        """A tracer for an array."""

    def fixed(self, read: Callable[[Any], Any]) -> Any:
        """A plain value, for which the plan is made."""

    def converted(self, convert: Callable[[Any], Any]) -> "Fields":
        """The fields of another matrix."""


_DATA, _INDICES, _INDPTR, _ROW, _COL, _SHAPE, _FORMAT = map(
    operator.attrgetter, ("data", "indices", "indptr", "row", "col", "shape", "format")
)
_TO_CSR = operator.methodcaller("tocsr")

# Beyond this, a loop for each diagonal takes longer to plan than it can save.
_MOST_DIAGONALS = 32


def product_with(fields: Fields) -> Product:
    layout, shape = fields.fixed(_FORMAT), fields.fixed(_SHAPE)
    if layout == "dia":
        offsets = fields.fixed(_offsets)
        if len(offsets) <= _MOST_DIAGONALS:
            return functools.partial(_by_diagonals, fields.array(_DATA), offsets, shape)
    if layout not in ("csr", "csc", "bsr", "coo"):
        return product_with(fields.converted(_TO_CSR))
    reads = (_DATA, _COL, _ROW) if layout == "coo" else (_DATA, _INDICES, _INDPTR)
    values, columns, rows = map(fields.array, reads)
    index = np.result_type(columns.dtype, rows.dtype, np.int32)
    block = None if layout == "coo" else values.shape[1:] or (1, 1)
    by_columns = layout == "csc"

    def multiply(x: Any, transposed: bool) -> Any:
        entry = sparse_product(
            values.reshape(-1).astype(x.dtype),
            columns.astype(index),
            rows.astype(index),
            x,
            shape=shape[::-1] if by_columns else shape,
            block=block,
            transposed=transposed != by_columns,
        )
        return x._wrap(entry)

    return multiply


def _offsets(matrix: Any) -> tuple[int, ...]:
    return tuple(matrix.offsets.tolist())


def _by_diagonals(
    diagonals: Any, offsets: tuple[int, ...], shape: tuple[int, int], x: Any, transposed: bool
) -> Any:
    """A sum of shifted slices, which fuses with the work around it."""
    if diagonals.ndim != 2 or len(diagonals) != len(offsets):
        raise corrupt_matrix()
    length = shape[1] if transposed else shape[0]
    # Each diagonal has the rows from `start` to `end` of the result, and is stored by column.
    spans = []
    for number, offset in enumerate(offsets):
        first, last = max(offset, 0), min(shape[0] + offset, shape[1], diagonals.shape[1])
        to_column = 0 if transposed else offset
        spans.append((first - to_column, last - to_column, number, offset))
    cuts = sorted({0, length, *(cut for span in spans if span[0] < span[1] for cut in span[:2])})
    pieces, stack, vectors = [x[..., :0, :]], x.shape[:-2], x.shape[-1]
    for top, bottom in itertools.pairwise(cuts):
        total = x._wrap(broadcast_to(x.dtype.type(0), shape=(*stack, bottom - top, vectors)))
        for start, end, number, offset in spans:
            if start <= top and bottom <= end:
                to_column, to_x = (0, -offset) if transposed else (offset, offset)
                weights = diagonals[number, top + to_column : bottom + to_column, None]
                total = total + weights.astype(x.dtype) * x[..., top + to_x : bottom + to_x, :]
        pieces.append(total)
    return np.concatenate(pieces, axis=-2)
