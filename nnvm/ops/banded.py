"""Banded linear systems and recursive filters. SciPy runs them, with the GIL."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.callback import PythonCall
from nnvm._support.extras import require
from nnvm.errors import InvalidValueError, LinAlgError
from nnvm.ir.derivatives import Cotangent, Cotangents, Joint
from nnvm.ir.dtypes import result_dtype
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import merge_shapes
from nnvm.ops import interruptible
from nnvm.ops.assembly import stack
from nnvm.ops.clipping import clip
from nnvm.ops.elementwise import where
from nnvm.ops.fancy_indexing import subscript
from nnvm.ops.gather import flat, iota, take
from nnvm.ops.linalg import SINGULAR, share_factorisation
from nnvm.ops.linalg_family import used_in_stack
from nnvm.ops.reductions import sum_
from nnvm.ops.sequences import from_the_end
from nnvm.ops.ufuncs import equal
from nnvm.ops.views import broadcast_to


def _infer_banded(bands: TensorType, b: TensorType, below: int, above: int) -> TensorType:
    if min(below, above) < 0:
        raise InvalidValueError("a count of diagonals cannot be negative")
    size, columns = merge_shapes(b.shape, (None, None)) or (None, None)
    merge_shapes(bands.shape, (below + above + 1, size))
    return TensorType((size, columns), result_dtype(bands, b))


def _solve_bands(bands: Any, b: Any, below: int, above: int) -> Any:
    find = require("scipy.linalg", "solve_banded").get_lapack_funcs
    if below == above == 1 and len(b) > 1:
        *_, x, failure = find("gtsv", (bands, b))(bands[2, :-1], bands[1], bands[0, 1:], b)
    else:
        room = np.zeros((below + len(bands), len(b)), bands.dtype, order="F")
        room[below:] = bands
        *_, x, failure = find("gbsv", (bands, b))(below, above, room, b, overwrite_ab=True)
    if failure:
        raise LinAlgError(SINGULAR)
    return x


def _pull_banded(node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    assert given[0] is not None
    bands, below, above = node.inputs[0], node.attrs["below"], node.attrs["above"]
    count, size = bands.shape

    def rows_of_bands(above: int) -> tuple[Entry, Entry]:
        """The row of the matrix that each stored element lies in, and whether there is one."""
        rows = iota(count, 1, -above) + iota(size)
        nearest = clip(rows, 0, size - 1, sides=("min", "max"))
        return nearest, equal(rows, nearest)

    transposed = take(flat(bands), iota(count, 1, count - 1, -1) * size + rows_of_bands(below)[0])
    by_b = solve_banded(transposed, given[0].settled(), below=above, above=below)
    rows, is_inside = rows_of_bands(above)
    by_bands = where(is_inside, -sum_(subscript(by_b, rows) * node, axis=-1), 0)
    used = used_in_stack(node, given, 0)
    return [Cotangent(by_bands, used), Cotangent(by_b, used)]


solve_banded: Operator = Operator(
    "_linalg_solve_banded",
    inputs=("bands", "b"),
    attrs={"below": Attribute(operator.index), "above": Attribute(operator.index)},
    infer=_infer_banded,
    fusion=Fusion.OPAQUE,
    reference=_solve_bands,
    derivative=Joint(_pull_banded),
    batch=share_factorisation,
    kernel=lambda node: PythonCall(functools.partial(_solve_bands, **node.attrs), False),
    cost=20,
    doc="Solves a system whose diagonals are the rows of `bands`, from the highest one down.",
)


def _infer_filter(b: TensorType, a: TensorType, x: TensorType) -> TensorType:
    for coefficients in (b, a):
        merge_shapes(coefficients.shape, (None,))
    return TensorType(x.shape, result_dtype(b, a, x))


def _pull_filter(node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
    assert given[0] is not None
    (b, a, x), g, length = node.inputs, given[0].settled(), node.shape[-1]
    is_used = given[0].mask and from_the_end(
        broadcast_to(given[0].mask, shape=x.shape), "logical_or"
    )

    def backwards(numerator: Any) -> Entry:
        reverse = (..., slice(None, None, -1))
        return subscript(lfilter(numerator, a, subscript(g, reverse)), reverse)

    by_drive = backwards(np.ones(1, g.dtype))

    def by_lags(signal: Entry, count: int) -> Entry:
        signal = where(is_used, signal, 0) if is_used else signal
        pairs = [(slice(lag, None), slice(max(length - lag, 0))) for lag in range(count)]
        terms = [subscript(by_drive, (..., i)) * subscript(signal, (..., j)) for i, j in pairs]
        lags: Entry = stack(*map(sum_, terms), axis=0)
        return lags

    used = used_in_stack(node, given, 0)
    return [
        Cotangent(by_lags(x, b.shape[0]), used) if wanted[0] else None,
        Cotangent(-by_lags(node, a.shape[0]), used) if wanted[1] else None,
        Cotangent(backwards(b), is_used),
    ]


lfilter: Operator = Operator(
    "_linalg_filter",
    inputs=("b", "a", "x"),
    infer=_infer_filter,
    fusion=Fusion.OPAQUE,
    reference=interruptible.lfilter,
    derivative=Joint(_pull_filter),
    batch=lambda node, inputs, batched, size: None if any(batched[:2]) else lfilter(*inputs),
    kernel=lambda node: PythonCall(interruptible.lfilter, False),
    cost=20,
    doc="The `y` whose convolution with `a` starts as that of `x` with `b`, along the last axis.",
)
