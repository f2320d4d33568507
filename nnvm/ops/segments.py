"""Reductions of consecutive segments, as `ufunc.reduceat` gives for starts that rise."""

import functools
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.callback import PythonCall
from nnvm.errors import IndexingError, ShapeError
from nnvm.ir.derivatives import Cotangent, Pullback
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import merge_shapes
from nnvm.ops.elementwise import cast, full_like
from nnvm.ops.fancy_indexing import ARRAY, gather
from nnvm.ops.gather import INDEX, scatter
from nnvm.ops.sequences import accumulate
from nnvm.ops.ufuncs import equal, maximum, not_equal
from nnvm.ops.views import broadcast_to, reshape

SEGMENTED = ("add", "maximum", "minimum")


def _segmented_name(name: Any) -> str:
    if name not in SEGMENTED:
        raise ValueError(f"it is one of {', '.join(SEGMENTED)}")
    return str(name)


def _infer(x: TensorType, starts: TensorType, ufunc: str) -> TensorType:
    (count,) = merge_shapes(starts.shape, (None,)) or (None,)
    if x.shape == ():
        raise ShapeError("a scalar has no segments")
    return TensorType(x.shape and (count, *x.shape[1:]), x.dtype)


def _reduce_arrays(x: Any, starts: Any, ufunc: str) -> Any:
    try:
        return getattr(np, ufunc).reduceat(x, starts, dtype=x.dtype.type)
    except IndexError:
        start = next(start for start in starts if not 0 <= start < len(x))
    raise IndexingError(f"a segment starts at {start}, outside an axis of size {len(x)}")


def _pull(given: Cotangent, node: Node, position: int) -> Cotangent:
    x, starts = node.inputs
    marks = scatter(broadcast_to(INDEX.type(0), shape=x.shape[0]), starts, full_like(starts, 1))
    begun = accumulate(marks, ufunc="add")

    def spread(values: Entry) -> Entry:
        return gather(broadcast_to(values, shape=node.shape), maximum(begun - 1, 0), index=(ARRAY,))

    is_used = reshape(not_equal(begun, 0), shape=(-1, *[1] * (len(x.shape) - 1)))
    pulled = Cotangent(spread(given.value), given.mask and spread(given.mask)).within(is_used)
    if node.attrs["ufunc"] == "add":
        return pulled
    wins = equal(x, spread(node))
    ties = reduce_segments(cast(wins, x.dtype), starts, ufunc="add")
    return Cotangent(pulled.value / spread(ties), pulled.mask).within(wins)


reduce_segments: Operator = Operator(
    "_reduce_segments",
    inputs=("x", "starts"),
    attrs={"ufunc": Attribute(_segmented_name)},
    infer=_infer,
    fusion=Fusion.OPAQUE,
    reference=_reduce_arrays,
    derivative=Pullback(_pull),
    kernel=lambda node: PythonCall(functools.partial(_reduce_arrays, **node.attrs), False),
    cost=2,
    doc="Reduces the first axis from each start up to the next. The starts are known to rise.",
)
