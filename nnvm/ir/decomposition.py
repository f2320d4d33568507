"""Takes nodes whose input types are known down to primitives."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.rules import SkipPrimitives, call_operator_rule
from nnvm._core.graph.values import TensorType
from nnvm.ir.environment import Environment
from nnvm.ir.evaluation import Value
from nnvm.ir.operator import Replacement
from nnvm.ir.sources import new_variable
from nnvm.ir.subgraph import Subgraph

if TYPE_CHECKING:
    from nnvm.ops.functions import FunctionLibrary


class Decomposer:
    """`rule` is the rewrite rule. A subclass that runs the graph knows more values."""

    must_finish = False  # whether a node that cannot be decomposed is an error

    def __init__(self, library: "FunctionLibrary | None" = None) -> None:
        self.library = library

    @property
    def rule(self) -> SkipPrimitives:
        return SkipPrimitives(self.decompose)

    def decompose(self, node: Node) -> Replacement:
        op = node.op
        if op.mutates and any(node.inputs[position].version for position in op.mutates):
            return None  # ResolveMutation has yet to record the write
        expanded: Replacement = op.expand and call_operator_rule(self._expand, node)
        return expanded or call_operator_rule(op.decompose, node)

    def _expand(self, node: Node) -> Any:
        return node.op.expand(node, self)

    def inline(self, body: Subgraph, arguments: Sequence[Entry]) -> list[Entry]:
        return body(*arguments, rule=self.rule)

    def guard_derivative(self, note: Node) -> Replacement:
        """Only a call can check derivatives, and mend them."""
        return None

    def partial_value(self, entry: Entry) -> Value | None:
        """What constants and shapes decide of a value. Some items may be named sizes or None."""
        return Environment().values.find(entry)

    def value_of(self, entry: Entry, reader: Node | None) -> Value | None:
        """The value that `reader` cannot be decomposed without, or None if it is not known yet."""
        value = self.partial_value(entry)
        return None if value is None or np.asarray(value).dtype == object else value


def build_subgraph(
    likes: Iterable[Entry | TensorType], build: Callable[..., Iterable[Entry]]
) -> Subgraph:
    """The primitives that `build` makes of new variables with the shapes and dtypes of `likes`."""
    inputs = [new_variable(f"in{n}", x.shape, x.dtype) for n, x in enumerate(likes)]
    return Subgraph(inputs, list(map(Rewriter(Decomposer().rule), build(*inputs))))


def cut_subgraph(sources: Sequence[Entry], outputs: Sequence[Entry]) -> Subgraph:
    """A copy of what leads from these entries, which may be computed ones, to the `outputs`."""
    inputs = [new_variable(f"in{n}", x.shape, x.dtype) for n, x in enumerate(sources)]
    replacements: dict[Node, list[Entry]] = {}
    for source, stand_in in zip(sources, inputs, strict=True):
        replacements.setdefault(source.node, list(source.node.outputs))[source.index] = stand_in
    return Subgraph(inputs, list(map(Rewriter(None, replacements), outputs)))
