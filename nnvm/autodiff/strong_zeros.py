"""Makes zero times anything zero in the chain rule, for the plans that evaluate it nearby.

At a point in general position, a factor that is zero stays so all around, and the product with
it is constant. That covers what a slice or an index dropped, and data that silence a term.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm.ir.derivatives import Cotangent
from nnvm.ir.regions.derived import Hazard
from nnvm.ir.registry import OPERATORS
from nnvm.ops.elementwise import stop_gradient, where
from nnvm.ops.hazards import hazard_of
from nnvm.ops.kinks import IS_NEARBY, only_when
from nnvm.ops.ufuncs import equal, logical_and, logical_not, logical_or

_ARE_WANTED: ContextVar[bool | None] = ContextVar("nnvm.strong_zeros", default=None)


@contextlib.contextmanager
def strong_zeros(are_wanted: bool) -> Iterator[None]:
    """They cost time in tracing, and none in the usual plan."""
    token = _ARE_WANTED.set(are_wanted)
    try:
        yield
    finally:
        _ARE_WANTED.reset(token)


def are_zeros_strong() -> bool:
    """The derivative of a region is written while it is planned."""
    are_wanted = _ARE_WANTED.get()
    return IS_NEARBY.get() if are_wanted is None else are_wanted


def needs_strong_zeros(node: Node) -> bool:
    return are_zeros_strong() and hazard_of(node, lambda _: True) > Hazard.NONE


def _is_zero(x: Entry) -> Entry:
    is_zero: Entry = equal(stop_gradient(x), 0)
    return is_zero


def pull_partial(node: Node, position: int, port: int, given: Cotangent) -> Cotangent | None:
    """For an elementwise operator, in either mode."""
    rule = node.op.derivative
    part: Cotangent | None = rule.pull(node, position, port, given)
    if part is None or not needs_strong_zeros(node):
        return part
    slope = rule.pull(node, position, port, Cotangent(as_entry(given.value.dtype.type(1))))
    has_zero = logical_or(_is_zero(given.value), _is_zero(slope.value))
    is_void = logical_and(OPERATORS["isnan"](stop_gradient(part.value)), has_zero)
    return Cotangent(where(only_when(is_void, nearby=True), 0, part.value), part.mask)


def masked_at_zeros(given: Cotangent) -> Cotangent:
    """For any other operator, whose rule knows what to do with the unused."""
    return given.within(logical_not(only_when(_is_zero(given.value), nearby=True)))
