"""Sparse Jacobians, from few directions.

Columns that share no row are found in one forward direction. Rows so long that they would keep
most columns apart are found in reverse, again together if they share no column.
"""

import copy
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.calls.tape import bits_of
from nnvm._core.graph.colouring import colour_columns
from nnvm._core.graph.node import Entry
from nnvm.autodiff.sparsity import Pattern, find_pattern
from nnvm.frontend.exports import Deferred
from nnvm.frontend.trace import Trace
from nnvm.ops.assembly import concatenate
from nnvm.ops.elementwise import cast
from nnvm.ops.gather import flat, iota, take
from nnvm.ops.ufuncs import equal
from nnvm.transforms.derivatives import Linearized
from nnvm.transforms.directions import (
    block_dtype,
    needs_forward_mode,
    pull_batch,
    push_batch,
    zeros,
)

_REVERSE_COST = 2  # of a direction, in forward ones


def sparse_block(trace: Trace, call: Linearized, y: Entry, x: Entry) -> Deferred:
    """What makes a `csr_array` of the derivatives of `y` by `x` on each call."""
    from nnvm.passes.probes.programs import plan_probe  # slow to import

    def value_of(entry: Entry, may_vary: bool) -> Any:
        return trace.decide(entry, bits_of) if may_vary else trace.constant_value(entry)

    pattern = find_pattern(y, x, value_of, plan_probe)
    pattern.sort_indices()
    values = _stored_values(trace, y, x, pattern) if pattern.nnz else zeros((0,), x)
    values = cast(values, block_dtype(y, x))
    if pattern.nnz:
        (values,) = call.guarded([values], lambda: [take(flat(y), _rows_of(pattern))])
    return Deferred(functools.partial(_with_values, pattern), trace.wrap(values))


def _rows_of(pattern: Pattern) -> NDArray[np.intp]:
    """That of each stored value."""
    return np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))


def _stored_values(trace: Trace, y: Entry, x: Entry, pattern: Pattern) -> Entry:
    lengths = np.diff(pattern.indptr)
    rows, columns = _rows_of(pattern), pattern.indices
    longest = lengths.max() if needs_forward_mode([y]) else _longest_forward_row(pattern)
    is_long = lengths > longest
    packed, positions = [], None
    if longest:
        short = pattern[~is_long] if is_long.any() else pattern
        colours = colour_columns(short, short.tocsc())
        packed += push_batch(trace, [y], x, _directions(colours))
        positions = colours[columns] * y.type.size + rows
    if is_long.any():
        long, colours = pattern[is_long], np.full(y.type.size, -1)
        colours[is_long] = colour_columns(long.tocsc(), long)
        reversed_ = sum(each.type.size for each in packed) + colours[rows] * x.type.size + columns
        packed += pull_batch(trace, y, [x], _directions(colours))
        positions = (
            reversed_ if positions is None else np.where(is_long[rows], reversed_, positions)
        )
    table = concatenate(*map(flat, packed)) if len(packed) > 1 else flat(packed[0])
    return take(table, positions)


def _longest_forward_row(pattern: Pattern) -> int:
    """The row length up to which forward mode is used, such that directions are likely fewest."""
    rows_by_length = np.bincount(np.diff(pattern.indptr))
    longer_rows = pattern.shape[0] - np.cumsum(rows_by_length)
    reverse_directions = np.minimum(longer_rows, np.bincount(pattern.indices).max())
    return int(np.argmin(np.arange(len(rows_by_length)) + _REVERSE_COST * reverse_directions))


def _directions(colours: NDArray[Any]) -> Entry:
    return equal(iota(colours.max() + 1, 1), colours)


def _with_values(pattern: Pattern, values: Any) -> Any:
    """A shallow copy is spared the constructor's checks, which take longer than the values."""
    matrix = copy.copy(pattern)
    matrix.data = values
    matrix.indices, matrix.indptr = pattern.indices.copy(), pattern.indptr.copy()
    return matrix
