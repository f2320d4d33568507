"""Finds the comparisons and jumps at which a first derivative may be wrong, and yet finite.

A kink by itself has the mean of its sides, and a step by itself one of its sides. What is watched
is the rest: a case that holds only at a point or within a tolerance, and breaks that coincide.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node, as_entry
from nnvm.ir.breaks import Kind, Sides
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import astype, copy, stop_gradient
from nnvm.ops.squares import Sources, is_magnitude, number_in
from nnvm.ops.views import as_weak

# The second is for what can only be a tolerance: that of a loop, or a sum as in `isclose`.
_WIDEST_BOUND, _WIDEST_TOLERANCE = 1e-4, 1e-3
# An iteration from so many tolerances away has too few rounds for its derivative to converge.
_WARM_START, _WIDEST_WARM_START = 1e4, 1e-6
_FAR_FROM_BOUND = 1e3
_DEEPEST = 4  # of the expressions that are compared, or searched for a tolerance
_KEEP_VALUE = (ufuncs.positive, astype, copy, as_weak)


class Ties:
    """`places` tells which variables hold the same, and `sources_of` what else one may hold.

    If it `sees_a_part`, other breaks may lie outside the nodes, and anything may be a magnitude.
    """

    def __init__(
        self,
        nodes: Iterable[Node],
        varies: Callable[[Entry], bool],
        places: Mapping[Entry, Entry | tuple[object, ...]] | None = None,
        sources_of: Sources = lambda node: None,
        sees_a_part: bool = False,
    ) -> None:
        self._varies, self._sources_of, self._sees_a_part = varies, sources_of, sees_a_part
        self._places = places or {}
        self._nodes = dict.fromkeys(nodes)
        self._sides = {x: sides for x in self._nodes if (sides := self._varying_sides(x))}
        self._families: defaultdict[Hashable, dict[Hashable, Kind | None]] = defaultdict(dict)
        if any(_kind(node) is Kind.STEP for node in self._sides):
            for node, sides in self._sides.items():
                self._families[self._family(sides)][self._signature(node)] = _kind(node)

    def _varying_sides(self, node: Node) -> Sides | None:
        if node.op.breaks is None or not any(map(self._varies, node.inputs)):
            return None
        sides = node.op.breaks.sides(node)
        if sides is None or sides[0] is sides[1]:  # `x != x` asks for NaN
            return None
        if not any(x and (x.node not in self._nodes or self._varies(x)) for x in sides):
            return None
        is_unreachable = any(x and abs(number_in(x) or 0) == float("inf") for x in sides)
        return None if is_unreachable else sides

    def exact_hit(self, node: Node) -> Entry | None:
        """Where the node is exactly at a break that has to be watched."""
        if (sides := self._sides.get(node)) is None or _kind(node) is Kind.GUARD:
            return None
        if _kind(node) is Kind.POINT or self._is_crowded(node) or self._only_touches(node):
            return _tie(sides)
        inner = [x for x in map(self._inner_kink, sides) if x and self._may_coincide(node, x)]
        return ufuncs.logical_and(_tie(sides), _tie(self._sides[inner[0]])) if inner else None

    def near_hit(self, node: Node, ends_loop: bool = False) -> Entry | None:
        """Where a value is within a tolerance, which a comparison or a guard puts around it."""
        hits = (self._within(node, *pair, ends_loop) for pair in self._values_and_bounds(node))
        return next(filter(None, hits), None)

    def _values_and_bounds(self, node: Node) -> list[tuple[Entry, Entry]]:
        first, second = self._sides.get(node, (None, None))
        if _kind(node) is Kind.POINT or first is None or second is None:
            return []
        return [(x, y) for x, y in ((first, second), (second, first)) if self._varies(x)]

    def _within(self, node: Node, value: Entry, bound: Entry, ends_loop: bool) -> Entry | None:
        held, number = stop_gradient(value), number_in(bound)
        widest = _WIDEST_TOLERANCE if ends_loop or bound.node.op is ufuncs.add else _WIDEST_BOUND
        if number and _kind(node) is Kind.STEP and 0 < abs(abs(number) - 1) <= widest:
            # Such as `cosine > 1 - 1e-10`.
            distance = ufuncs.absolute(held - round(number))
            return ufuncs.less_equal(distance, abs(abs(number) - 1))
        tolerance = self._tolerance_in(bound, widest, _DEEPEST)
        if tolerance is None or number_in(tolerance) == 0:
            return None
        is_known, source = number_in(tolerance) is not None, self._unscaled(value).node
        if _kind(node) is Kind.STEP:
            is_difference = is_known and source.op is ufuncs.subtract
            may_vanish = ends_loop or is_difference or self._is_magnitude(value)
        else:  # A guard such as `norm + 1e-12` stands for the norm.
            may_vanish = is_known and source.op.traits.is_magnitude
        if not may_vanish:
            return None
        reach = stop_gradient(bound)
        if self._sees_a_part and tolerance is bound and not is_known:
            centre = ufuncs.minimum(ufuncs.maximum(ufuncs.rint(reach), -1), 1)
            held = held - centre
            reach = tolerance = ufuncs.absolute(reach - centre)
        if ends_loop:
            reach = ufuncs.maximum(reach, ufuncs.minimum(reach * _WARM_START, _WIDEST_WARM_START))
        is_within: Entry = ufuncs.less_equal(ufuncs.absolute(held), reach)
        if not is_known:
            is_within = ufuncs.logical_and(is_within, ufuncs.less_equal(tolerance, widest))
        return is_within

    def hit(self, node: Node, ends_loop: bool = False) -> Entry | None:
        return either([self.exact_hit(node), self.near_hit(node, ends_loop)])

    def residual_of(self, test: Node) -> tuple[Entry, Entry] | None:
        """The size of what a test of convergence bounds, and its bound."""
        for value, bound in self._values_and_bounds(test):
            if not test.shape and self._within(test, value, bound, True):
                return ufuncs.absolute(stop_gradient(value)), stop_gradient(bound)
        return None

    def vanished_term(self, test: Node) -> Entry | None:
        """Where a series ends on a term with a factor of zero, whose derivatives are not zero."""
        for value, bound in self._values_and_bounds(test):
            if self._within(test, value, bound, True) and self._is_term(value):
                return _tie((value, None))
        return None

    def _is_term(self, value: Entry) -> bool:
        """A power that changes from round to round, or a running product."""
        factors = self._factors_of(value.node)
        if any(x.op is ufuncs.power and number_in(x.inputs[1]) is None for x in factors):
            return True
        return any(x in self._factors_of(x) for x in factors if not x.inputs)

    def _factors_of(self, node: Node) -> set[Node]:
        pending, found = [node], set[Node]()
        for product in pending:
            if product.op in (ufuncs.divide, ufuncs.absolute, ufuncs.negative, *_KEEP_VALUE):
                parts: Sequence[Entry] = product.inputs[:1]
            elif product.op is ufuncs.multiply:
                parts = product.inputs
            else:
                parts = self._sources_of(product) or ()
            fresh = {x.node for x in parts if self._varies(x)} - found
            found |= fresh
            pending += fresh
        return found

    # Values that touch zero without crossing it.

    def _is_magnitude(self, value: Entry) -> bool:
        return self._sees_a_part or is_magnitude(value, self._sources_of)

    def _only_touches(self, node: Node) -> bool:
        others = [x for x in self._sides[node] if x and not _is_zero(x)]
        return _kind(node) is Kind.STEP and len(others) == 1 and self._is_magnitude(others[0])

    def _tolerance_in(self, bound: Entry, widest: float, depth: int) -> Entry | None:
        """The number that makes a bound such as `atol + rtol * abs(b)` small, if one may."""
        node = bound.node
        if (value := number_in(bound)) is not None:
            return bound if 0 <= value <= widest else None
        if not self._varies(bound) and not bound.shape:
            return bound
        if not depth or node.op not in (ufuncs.add, ufuncs.maximum, ufuncs.multiply):
            return None
        parts = [self._tolerance_in(x, widest, depth - 1) for x in node.inputs]
        if node.op is not ufuncs.multiply and None in parts:
            return None
        return next((x for x in parts if x and number_in(x) != 0), None)

    # Breaks that coincide.

    def _is_crowded(self, node: Node) -> bool:
        if self._sees_a_part:
            return _kind(node) is Kind.STEP
        family = self._families.get(self._family(self._sides[node]), {}) if self._families else {}
        return len(family) > 1 and Kind.STEP in family.values()

    def _family(self, sides: Sides) -> Hashable:
        """It is the same for `a > b`, `b - a < 0` and `abs(2 * (a - b))`."""
        others = [x for x in sides if x and not _is_zero(x)]
        if len(others) == 1:
            node = self._unscaled(others[0])
            others = list(node.node.inputs) if node.node.op is ufuncs.subtract else [node]
        return frozenset(map(self._signature, others))

    def _unscaled(self, entry: Entry) -> Entry:
        while True:
            place, node = self._places.get(entry), entry.node
            if isinstance(place, Entry):
                entry = place
            elif node.op in (*_KEEP_VALUE, ufuncs.negative) or self._is_scaled(node):
                entry = node.inputs[0]
            elif node.op is ufuncs.multiply and not self._varies(node.inputs[0]):
                entry = node.inputs[1]
            else:
                return entry

    def _is_scaled(self, node: Node) -> bool:
        return node.op in (ufuncs.multiply, ufuncs.divide) and not self._varies(node.inputs[1])

    def _signature(self, entry: Entry, depth: int = _DEEPEST) -> Hashable:
        """Equal for an expression that has been written twice."""
        place, node = self._places.get(entry), entry.node
        if isinstance(place, Entry):
            return self._signature(place, depth)
        if place is not None:
            return tuple(self._signature(x, depth) if isinstance(x, Entry) else x for x in place)
        if (value := number_in(entry)) is not None:
            return (value,)
        if node.op in _KEEP_VALUE:
            return self._signature(node.inputs[0], depth)
        if not (depth and node.inputs and node.op.pure) or node.op.fusion == Fusion.OPAQUE:
            return entry
        return node.op, node.attrs, *(self._signature(x, depth - 1) for x in node.inputs)

    def _inner_kink(self, side: Entry | None) -> Node | None:
        if side is None:
            return None
        node = self._unscaled(side).node
        is_extremum = node in self._sides and _kind(node) is Kind.KINK and len(node.inputs) == 2
        return node if is_extremum else None

    def _may_coincide(self, outer: Node, inner: Node) -> bool:
        """As the two ends of `clip` do when they are equal."""
        if _kind(outer) is not Kind.KINK or outer.op is inner.op:
            return False
        bounds = [_constant_among(self._sides[node]) for node in (outer, inner)]
        return None in bounds or bounds[0] == bounds[1]


def _kind(node: Node) -> Kind | None:
    return node.op.breaks.kind if node.op.breaks else None


def _is_zero(side: Entry | None) -> bool:
    return side is None or number_in(side) == 0


def _constant_among(sides: Sides) -> float | None:
    values = (0 if x is None else number_in(x) for x in sides)
    return next((value for value in values if value is not None), None)


def _tie(sides: Sides) -> Entry:
    """Held constant, so that a further derivative does not watch this comparison too."""
    first, second = (as_entry(0) if x is None else stop_gradient(x) for x in sides)
    tie: Entry = ufuncs.equal(first, second)
    return tie


def has_collapsed(residual: Entry, bound: Entry, earlier: Entry) -> Entry:
    """Whether it has fallen to its rounding in one round, which its derivative need not have."""
    fall = float(np.finfo(residual.dtype).eps) ** (2 / 3)
    is_sudden = ufuncs.less(ufuncs.maximum(residual / fall, bound * _FAR_FROM_BOUND), earlier)
    collapsed: Entry = ufuncs.logical_and(ufuncs.less_equal(residual, bound), is_sudden)
    return collapsed


def guarded_quotients(nodes: Iterable[Node], varies: Callable[[Entry], bool]) -> list[Entry]:
    """Where zero is divided by next to nothing. A guard or a repair may lie outside the nodes."""
    hits: list[Entry] = []
    for node in nodes:
        if node.op is ufuncs.divide and all(map(varies, node.inputs)):
            above, below = map(stop_gradient, node.inputs)
            is_tiny = ufuncs.less_equal(ufuncs.absolute(below), _WIDEST_BOUND)
            hits.append(ufuncs.logical_and(ufuncs.equal(above, 0), is_tiny))
    return hits


def either(masks: Iterable[Entry | None]) -> Entry | None:
    present = [mask for mask in masks if mask is not None]
    return functools.reduce(ufuncs.logical_or, present) if present else None
