"""The convolution of two long vectors, which no fused loop can read as strides."""

import functools

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.callback import PythonCall
from nnvm.errors import ShapeError
from nnvm.ir.derivatives import Cotangent, Pullback
from nnvm.ir.dims import add_dims, larger_dim, subtract_dims
from nnvm.ir.dtypes import result_dtype
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import merge_shapes
from nnvm.ops import interruptible
from nnvm.ops.elementwise import cast, cast_operands, where
from nnvm.ops.indexing import getitem
from nnvm.ops.ufuncs import not_equal
from nnvm.ops.views import broadcast_to


def _infer(a: TensorType, v: TensorType, full: bool) -> TensorType:
    (m,), (n,) = (merge_shapes(x.shape, (None,)) or (None,) for x in (a, v))
    if 0 in (m, n):
        raise ShapeError("an empty vector cannot be convolved")
    difference = larger_dim(subtract_dims(m, n), subtract_dims(n, m))
    return TensorType((add_dims([m, n, -1] if full else [difference, 1]),), result_dtype(a, v))


def _transposed(g: Entry, other: Entry, node: Node, position: int) -> Entry:
    is_full = not node.attrs["full"] and node.inputs[position].shape[0] > other.shape[0]
    return convolve(g, getitem(other, index=slice(None, None, -1)), full=is_full)


def _feeds(mask: Entry, node: Node, position: int) -> Entry:
    """Which elements of an operand go into a result that is used."""
    used = cast(broadcast_to(mask, shape=node.shape), np.dtype(float))
    ones = broadcast_to(np.float64(1), shape=node.inputs[1 - position].shape)
    return not_equal(_transposed(used, ones, node, position), 0)


def _pull(given: Cotangent, node: Node, position: int) -> Cotangent:
    other, used = node.inputs[1 - position], None
    if given.mask is not None:
        # The zeros in the cotangent would not silence a NaN in what went unused.
        other = where(_feeds(given.mask, node, 1 - position), other, 0)
        used = _feeds(given.mask, node, position)
    return Cotangent(_transposed(given.settled(), other, node, position), used)


convolve: Operator = Operator(
    "_convolve",
    inputs=("a", "v"),
    attrs={"full": Attribute(bool)},
    infer=_infer,
    fusion=Fusion.OPAQUE,
    reference=interruptible.convolve,
    decompose=lambda node: cast_operands(node, [node.dtype] * 2),
    derivative=Pullback(_pull),
    kernel=lambda node: PythonCall(functools.partial(interruptible.convolve, **node.attrs), False),
    cost=100,
    doc="A convolution at each overlap of two vectors, or only where one covers the other.",
)
