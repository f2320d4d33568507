"""The gaps between eigenvalues or singular values, by which the rules for their vectors divide.

A narrow gap magnifies rounding errors, so it gives NaN, and the derivative is then found nearby.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, as_entry
from nnvm.ir.sources import scalar_value
from nnvm.ops.assembly import add_n
from nnvm.ops.elementwise import cast, stop_gradient, where
from nnvm.ops.kinks import alarm, at_kink, only_when
from nnvm.ops.linalg_family import as_column, as_row, on_diagonal
from nnvm.ops.reductions import all_, max_, sum_
from nnvm.ops.ufuncs import (
    absolute,
    add,
    conjugate,
    equal,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    maximum,
)

# Of two values themselves. Those that differ by less are one.
_SAME_VALUE = 1e-12
_DEEPEST = 8


class _Narrow(NamedTuple):
    """Gaps relative to the largest value: rounding alone, and too narrow for each order."""

    rounding: float
    first: float
    second: float


_IN_DOUBLE, _IN_SINGLE = _Narrow(2e-15, 1e-9, 1e-5), _Narrow(5e-7, 4e-6, 2e-3)


class Gaps:
    """For the `values` of a `matrix`. The vectors of those that are `idle` have no effect."""

    def __init__(self, matrix: Entry, values: Entry, idle: Entry) -> None:
        self._values, self._idle = values, idle
        largest = max_(absolute(stop_gradient(values)), axis=-1, keepdims=True)
        # Decompositions work in double precision, but the work around them may be in single.
        held = stop_gradient(matrix)
        rounded = cast(held, np.dtype(np.complex64 if held.type.is_complex else np.float32))
        is_single = all_(equal(held, rounded), axis=(-2, -1), keepdims=True)
        rounding, first, second = (
            where(is_single, *x) for x in zip(_IN_SINGLE, _IN_DOUBLE, strict=True)
        )
        # The function of a tiny matrix, such as its exponential, may have errors of its own size.
        scale = maximum(as_row(largest), 1)
        self._limits = [as_row(largest) * rounding, scale * first, scale * second]

    def inverse(self) -> Entry:
        """`1 / (values[j] - values[i])`, and zeros on the diagonal."""
        are_idle = logical_and(as_row(self._idle), as_column(self._idle))
        is_skipped = logical_or(on_diagonal(self._values.shape[-1]), are_idle)
        return self._reciprocal(as_row(self._values) - as_column(self._values), is_skipped)

    def inverse_values(self) -> Entry:
        """As a row. A singular value of zero ties with its own negative."""
        return self._reciprocal(as_row(self._values), as_row(self._idle))

    def _reciprocal(self, gaps: Entry, is_skipped: Entry) -> Entry:
        sizes, is_used = absolute(stop_gradient(gaps)), logical_not(is_skipped)
        is_noise, spoils_first, spoils_second = (
            logical_and(is_used, less_equal(sizes, limit)) for limit in self._limits
        )
        # A tie that is still there nearby is never split, so its vectors do not turn.
        is_skipped = logical_or(is_skipped, only_when(is_noise, nearby=True))
        inverse = where(is_skipped, 0, 1 / where(is_skipped, 1, gaps)) + alarm(spoils_first, gaps)
        marked: Entry = at_kink(inverse, gaps, spoils_second)
        return marked


def shared_among_ties(g: Entry, values: Entry) -> Entry:
    """Equal values share their gradients, as tied maxima do, so that no basis is preferred."""
    held = stop_gradient(values)
    gaps = absolute(as_row(held) - as_column(held))
    sizes = absolute(as_row(held))
    are_tied = only_when(less_equal(gaps, _SAME_VALUE * sizes), nearby=False)
    are_tied = logical_or(are_tied, on_diagonal(values.shape[-1]))
    total = sum_(where(are_tied, as_column(g), 0), axis=-2)
    mean: Entry = total / sum_(are_tied, axis=-2, dtype=np.float64)
    return mean


def idle_vectors(*gradients: Entry | None) -> Entry:
    """Which columns of them all the slices of a result have left out."""
    supports = [_support(g, _DEEPEST) for g in gradients if g is not None]
    used = [x.any(axis=tuple(range(x.ndim - 1))) for x in supports]
    return as_entry(~np.logical_or.reduce(used))


def _support(g: Entry, depth: int) -> NDArray[np.bool]:
    """Where it may be other than zero, whatever the data."""
    op = g.node.op
    moves = op.fusion in (Fusion.VIEW, Fusion.RESHAPE, Fusion.ASSEMBLE)
    if not (depth and (moves or op in (add, add_n, conjugate))):
        return np.broadcast_to(scalar_value(g) != 0, g.shape)
    operands = [_support(x, depth - 1) for x in g.node.inputs]
    return np.asarray(op.reference(*operands, **g.node.attrs), bool)
