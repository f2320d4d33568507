"""Tells where it matters whether a cotangent is zero, or belongs to a value that went unused."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.windows import identity_window
from nnvm.ir.derivatives import Linear
from nnvm.ir.regions.derived import Hazard
from nnvm.ir.sources import scalar_value
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import astype, copy, where
from nnvm.ops.products import matmul
from nnvm.ops.views import view

_SUMS = (ufuncs.add, ufuncs.subtract, ufuncs.negative, astype, copy, where)
_PRODUCTS = (ufuncs.multiply, ufuncs.square, matmul)
_MOST_SEARCHED = 64
_ENDS: ContextVar[frozenset[Node]] = ContextVar("nnvm.ends", default=frozenset())


def is_mark(node: Node) -> bool:
    """Whether it may be the node that a derivative is taken by."""
    if node.op is not view or node.shape != node.inputs[0].shape:
        return False
    return bool(node.attrs["window"] == identity_window(node.shape))


def hazard_of(node: Node, varies: Callable[[Entry], bool]) -> Hazard:
    op = node.op
    is_sum = op in _SUMS or (op.fusion == Fusion.REDUCE and op.access.combine is ufuncs.add)
    moves = op.fusion in (Fusion.SOURCE, Fusion.VIEW, Fusion.ASSEMBLE)
    if is_sum or moves or isinstance(op.derivative, Linear):
        return Hazard.NONE
    if op is ufuncs.power:
        return Hazard.FACTOR if scalar_value(node.inputs[1]) in (2, 3, 4) else Hazard.POLE
    if op not in _PRODUCTS and not (op is ufuncs.divide and not varies(node.inputs[1])):
        return Hazard.POLE
    is_scaled = any(scalar_value(x) for x in node.inputs[op is ufuncs.divide :])
    return Hazard.NONE if is_scaled else Hazard.FACTOR


@contextlib.contextmanager
def sweeping_back_to(xs: Iterable[Entry]) -> Iterator[None]:
    """Marks cannot tell where the way back ends, as it passes those of inner derivatives."""
    token = _ENDS.set(frozenset(x.node for x in xs))
    try:
        yield
    finally:
        _ENDS.reset(token)


def hazard_behind(entry: Entry) -> Hazard:
    """The worst on the way back from it, or `POLE` if that is long.

    A way that comes to no end leaves the body of a loop or branch, and may meet anything outside.
    """
    worst, seen, pending, ends = Hazard.NONE, set(), [entry.node], _ENDS.get()
    has_end = False
    while pending and worst < Hazard.POLE:
        node = pending.pop()
        has_end = has_end or node in ends
        if node in seen or node in ends:
            continue
        seen.add(node)
        own = hazard_of(node, lambda x: scalar_value(x) is None)
        worst = max(worst, own if len(seen) <= _MOST_SEARCHED else Hazard.POLE)
        pending += [x.node for x in node.inputs if x.type.is_inexact]
    return worst if has_end else Hazard.POLE
