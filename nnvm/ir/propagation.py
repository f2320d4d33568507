"""Finds the values that constants and shapes decide, before a graph runs.

A value is an array or a Python number. One that is known in part is an array of objects, which are
integers, named sizes and None.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import MAX_RANK, TensorType
from nnvm._support.context import ACTIVE_TRACE
from nnvm.ir.evaluation import Evaluator, Value

if TYPE_CHECKING:
    from nnvm.ir.environment import Environment

LARGEST_EVALUATED = 2**20
LARGEST_CACHED_BYTES = 1024
MOST_CACHED = 4096


class SizeRule(NamedTuple):
    """How an operator gives a value whose items may be named sizes. One field is set."""

    from_types: Callable[..., object] | None = None  # `(*types, **attrs)`, as `shape` does
    moves: Callable[..., object] | None = None  # `(*values, **attrs)`, and only moves items
    computes: Callable[..., object] | None = None  # the same, with arithmetic


_NO_RULE = SizeRule()


def is_variable(node: Node) -> bool:
    return node.op.fusion == Fusion.SOURCE and not node.op.pure


def _size_rule(node: Node) -> SizeRule:
    return node.op.on_sizes or _NO_RULE


class ValueFinder:
    """Evaluates on demand. Only small values that no shape has a say in are remembered."""

    def __init__(self, environment: "Environment") -> None:
        self.environment = environment
        self.cache: OrderedDict[Node, Sequence[Value]] = OrderedDict()

    def find(self, entry: Entry) -> Value | None:
        return _PartialEvaluator(self)(entry)

    def remember(self, node: Node, values: Sequence[Value]) -> None:
        if sum(getattr(value, "nbytes", 0) for value in values) <= LARGEST_CACHED_BYTES:
            self.cache[node] = values
            if len(self.cache) > MOST_CACHED:
                self.cache.popitem(last=False)


class _PartialEvaluator(Evaluator):
    """One search, in which None stands for a value that is not known."""

    def __init__(self, finder: ValueFinder) -> None:
        super().__init__()
        self._finder, self._environment = finder, finder.environment
        self._may_change: set[Node] = set()

    def type_of(self, entry: Entry) -> TensorType:
        return self._environment.type_of(entry)

    def operands(self, node: Node) -> Iterator[Entry]:
        if node in self._finder.cache or _size_rule(node).from_types:
            return
        takes_partial = self._partial_rule(node) is not None
        if takes_partial or self._can_evaluate(node):
            for operand in node.inputs:
                yield operand
                if not (takes_partial or _is_exact(self(operand))):
                    return

    def compute(self, node: Node) -> Sequence[Value]:
        cache = self._finder.cache
        if node in cache:
            cache.move_to_end(node)
            return cache[node]
        values = self._compute(node)
        if self._is_final(node, values):
            self._finder.remember(node, values)
        else:
            self._may_change.add(node)
        return values

    def _compute(self, node: Node) -> Sequence[Value]:
        if is_variable(node):
            return [self._environment.variable_value(node)]
        if node.op.fusion == Fusion.SOURCE:
            return super().compute(node)
        type_of = self.type_of
        if rule := _size_rule(node).from_types:
            return [_tidy(rule(*map(type_of, node.inputs), **node.attrs), type_of(node))]
        values = [self(x) if x.node in self.values else None for x in node.inputs]
        if self._can_evaluate(node) and all(map(_is_exact, values)):
            try:
                return super().compute(node)
            except Exception:  # a user's operator may raise anything, and a run will report it
                return [None] * node.num_outputs
        if rule := self._partial_rule(node):
            operands = map(_as_objects, values, map(type_of, node.inputs))
            return [_tidy(rule(*operands, **node.attrs), type_of(node))]
        return [None] * node.num_outputs

    def _is_final(self, node: Node, values: Sequence[Value]) -> bool:
        """Whether no refinement of a shape could change the values."""
        rule = _size_rule(node)
        if rule.from_types or any(x.node in self._may_change for x in node.inputs):
            return False
        if rule.moves or rule.computes:
            return all(map(_is_exact, values)) or not _is_wide(self.type_of(node))
        return True

    def _partial_rule(self, node: Node) -> Callable[..., object] | None:
        rule = _size_rule(node).moves
        if rule is None and self._environment.settings.evaluate_constants:
            rule = _size_rule(node).computes
        if rule is None:
            return None
        types = map(self.type_of, (node, *node.inputs))
        return rule if all(map(_could_hold_sizes, types)) else None

    def _can_evaluate(self, node: Node) -> bool:
        if not (self._environment.settings.evaluate_constants and node.op.reference):
            return False
        # A plan would keep the value, though the operator may give another on a later call.
        is_fixed = node.op.pure or (node.op.traits.may_repeat and ACTIVE_TRACE.get() is None)
        return bool(is_fixed) and self.type_of(node).size <= LARGEST_EVALUATED


def _is_exact(value: Any) -> bool:
    return value is not None and getattr(value, "dtype", None) != np.dtype(object)


def _is_wide(known: TensorType) -> bool:
    """A narrow integer could wrap round, and then would no longer be the size that it names."""
    return known.dtype is None or (known.dtype.kind == "i" and known.itemsize >= 4)


def _could_hold_sizes(known: TensorType) -> bool:
    return _is_wide(known) and 0 <= known.size <= MAX_RANK


def as_type(value: Any, known: TensorType) -> Any:
    """The value that a variable of this type has when it is given `value`."""
    if value is None or known.dtype is None or known.weak:
        return value
    if not _is_exact(value):
        return _tidy(value, known) if _is_wide(known) else None
    try:
        with np.errstate(all="ignore"):
            return np.asarray(value, known.dtype)
    except OverflowError:  # running the graph will report it
        return None


def _as_objects(value: Any, known: TensorType) -> Any:
    return np.full(known.shape, None) if value is None else np.asarray(value).astype(object)


def _tidy(value: Any, known: TensorType) -> Any:
    """Forgets the numbers that overflow, and gives a plain array if all the items are known."""
    if value is None:
        return None
    array = np.array(value, object)
    if known.dtype is None:
        return array
    limits = np.iinfo(known.dtype)
    for position, item in np.ndenumerate(array):
        if isinstance(item, int) and not limits.min <= item <= limits.max:
            array[position] = None
    is_known = all(isinstance(item, int) for item in array.flat)
    return array.astype(known.dtype) if is_known else array
