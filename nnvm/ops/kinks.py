"""How a rule says that it cannot be trusted at a point. docs/kinks.md tells what follows.

A graph is planned either as usual, or for the evaluation of its derivatives near such a point.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import DTypeError
from nnvm.ir.dependence import links_where, numbered
from nnvm.ir.derivatives import Partials
from nnvm.ir.operator import Access, Attribute
from nnvm.ir.shapes import check_broadcast
from nnvm.ops.elementwise import elementwise, where
from nnvm.ops.views import broadcast_to

IS_NEARBY = ContextVar("nnvm.is_nearby", default=False)


@contextlib.contextmanager
def planning_nearby() -> Iterator[None]:
    token = IS_NEARBY.set(True)
    try:
        yield
    finally:
        IS_NEARBY.reset(token)


def _infer_mask(mask: TensorType, nearby: bool) -> TensorType:
    if mask.dtype not in (None, np.dtype(bool)):
        raise DTypeError("it takes truth values")
    return TensorType(mask.shape, np.dtype(bool))


def _lower_mask(node: Node) -> Entry:
    is_kept = node.attrs["nearby"] == IS_NEARBY.get()
    return node.inputs[0] if is_kept else broadcast_to(np.False_, shape=node.shape)


only_when = elementwise(
    "_only_when",
    inputs=("mask",),
    attrs={"nearby": Attribute(bool)},
    infer=_infer_mask,
    reference=lambda mask, nearby: np.logical_and(mask, nearby == IS_NEARBY.get()),
    lower=_lower_mask,
    doc="The mask in the plans of this kind, and all false in the others.",
)


def alarm(is_tied: Entry, like: Entry) -> Entry:
    """NaN at the ties and zero elsewhere. Near them it is all zero, as those left are permanent."""
    number = like.dtype.type
    return where(only_when(is_tied, nearby=False), as_entry(number(np.nan)), as_entry(number(0)))


def _infer_kink(value: TensorType, x: TensorType, is_tied: TensorType) -> TensorType:
    for other in (x, is_tied) if value.shape is not None else ():
        check_broadcast(other.shape, value.shape)
    return TensorType(value.shape, value.dtype)


at_kink = elementwise(
    "_at_kink",
    inputs=("value", "x", "is_tied"),
    infer=_infer_kink,
    reference=lambda value, x, is_tied: np.copy(value),
    simplify=None,
    lower=lambda node: node.inputs[0],
    derivative=Partials(
        lambda g, *_: g,
        lambda g, value, x, is_tied, y: broadcast_to(alarm(is_tied, y), shape=y.shape),
        None,
    ),
    access=Access(
        dependence=lambda node, position, value_of: links_where(
            position == 0, numbered(node), numbered(node.inputs[position])
        )
    ),
    doc="A slope that jumps with `x` where `is_tied`, so that its own derivative is NaN there.",
)
