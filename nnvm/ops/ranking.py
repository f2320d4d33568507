"""Operators that rank a part of the last axis, in linear time where sorting would take longer."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.callback import PythonCall
from nnvm.errors import ShapeError
from nnvm.ir.derivatives import Cotangent, Pullback
from nnvm.ir.operator import Access, Attribute, Operator
from nnvm.ir.shapes import PartialShape, sizes
from nnvm.ops.elementwise import full_like
from nnvm.ops.gather import INDEX, flat, iota, scatter, take
from nnvm.ops.interruptible import SORTING_WORK, by_pieces
from nnvm.ops.sequences import argsort
from nnvm.ops.views import broadcast_to, reshape


def _having_ranks(x: TensorType, kth: tuple[int, ...]) -> PartialShape:
    if x.shape == ():
        raise ShapeError("a scalar has no axis to rank")
    if x.shape and isinstance(x.shape[-1], int) and max(kth, default=-1) >= x.shape[-1]:
        raise ShapeError(f"an axis of size {x.shape[-1]} has no element of rank {max(kth)}")
    return x.shape


def _ranking(name: str, function: Callable[..., Any], **definition: Any) -> Operator:
    def kernel(node: Node) -> PythonCall:
        rank = functools.partial(function, **node.attrs)
        return PythonCall(lambda x: by_pieces(rank, x, 1, SORTING_WORK), False)

    return Operator(
        name,
        fusion=Fusion.OPAQUE,
        access=Access(core_ranks=(1,)),
        reference=function,
        kernel=kernel,
        **definition,
    )


def _flat_order(x: Entry) -> Entry:
    rows = reshape(iota(x.type.size // max(x.shape[-1], 1)), shape=(*x.shape[:-1], 1))
    return flat(argsort(x, stable=True) + rows * x.shape[-1])


def _pull_partition(given: Cotangent, node: Node, position: int) -> Cotangent:
    """A result came from the operand's element of the same rank."""
    sources, targets = _flat_order(node.inputs[0]), _flat_order(node)

    def sent_back(values: Entry) -> Entry:
        values = flat(broadcast_to(values, shape=node.shape))
        moved = scatter(full_like(values, 0), sources, take(values, targets))
        return reshape(moved, shape=node.shape)

    return Cotangent(sent_back(given.value), given.mask and sent_back(given.mask))


partition = _ranking(
    "_partition",
    lambda x, kth: np.partition(x, np.array(kth, INDEX)),
    attrs={"kth": Attribute(sizes)},
    infer=lambda x, kth: TensorType(_having_ranks(x, kth), x.dtype),
    derivative=Pullback(_pull_partition),
    cost=30,
    doc="Puts the elements of the given ranks where sorting the last axis would.",
)

argpartition = _ranking(
    "_argpartition",
    lambda x, kth: np.argpartition(x, np.array(kth, INDEX)),
    attrs={"kth": Attribute(sizes)},
    infer=lambda x, kth: TensorType(_having_ranks(x, kth), INDEX),
    cost=60,
    doc="An order of the last axis that partitions it.",
)
