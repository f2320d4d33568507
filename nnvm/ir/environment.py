"""What shape rules can ask beyond their input types, and inference over a whole graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.inference import infer_types
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm.errors import NNVMError, ShapeError
from nnvm.ir.propagation import ValueFinder, as_type, is_variable
from nnvm.ir.shapes import merge_shapes

if TYPE_CHECKING:
    from nnvm.ir.operator import TypeRule
    from nnvm.ops.functions import FunctionLibrary

GRAPH_VERSION = 1
UNKNOWN = TensorType()


@dataclass
class Settings:
    """What holds for a graph and for all the bodies inside it."""

    graph_version: int = GRAPH_VERSION
    library: "FunctionLibrary | None" = None
    require_rules: bool = False
    evaluate_constants: bool = True
    keep_bodies: bool = False


class Environment:
    """Knows the types of entries from the declarations alone. Subclasses know more."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.values = ValueFinder(self)
        self.bodies: dict[Node, GraphEnvironment] = {}

    def type_of(self, entry: Entry) -> TensorType:
        return entry.type

    def variable_value(self, node: Node) -> Any:
        return None

    def infer(self, node: Node, types: tuple[TensorType, ...]) -> TensorType | Sequence[TensorType]:
        rule: TypeRule | None = node.op.infer
        if rule is not None:
            return rule(*types, context=RuleContext(self, node), **node.attrs)
        if self.settings.require_rules:
            raise ShapeError("the operator has no shape rule; give register_op a shape_rule")
        return [UNKNOWN] * node.num_outputs


@dataclass(frozen=True)
class RuleContext:
    """What a shape rule gets as `context`."""

    environment: Environment
    node: Node

    @property
    def graph_version(self) -> int:
        return self.environment.settings.graph_version

    def value(self, position: int) -> NDArray[Any] | None:
        """The value of an input, if constants and known shapes decide it."""
        found = self.partial_value(position)
        return None if found is None or found.dtype == object else found

    def partial_value(self, position: int) -> NDArray[Any] | None:
        """As `value`, or else an array of objects: integers, named sizes and None."""
        found = self.environment.values.find(self.node.inputs[position])
        if found is None:
            return None
        view = np.asarray(found).view()
        view.flags.writeable = False  # the cache may hold it
        return view


class GraphEnvironment(Environment):
    """The types of all entries of a graph, by entry id. `given` overrides those of variables.

    In the body of a function, `arguments` tells which of the caller's inputs each variable is.
    """

    def __init__(
        self,
        index: IndexedGraph,
        given: Mapping[Node, TensorType],
        settings: Settings | None = None,
        arguments: Mapping[Node, tuple[RuleContext, int]] | None = None,
    ) -> None:
        super().__init__(settings)
        self.index, self._arguments = index, arguments or {}
        self.types: list[Any] = [None] * index.num_entries
        for node in index.variables:
            self.types[index.entry_id(node)] = given.get(node) or node.type
        infer_types(index, self.types, self)

    def type_of(self, entry: Entry) -> TensorType:
        known: TensorType = self.types[self.index.entry_id(entry)]
        return known

    def variable_value(self, node: Node) -> Any:
        if node not in self._arguments:
            return None
        caller, position = self._arguments[node]
        value = caller.environment.values.find(caller.node.inputs[position])
        return as_type(value, self.type_of(node))

    def refine_variables(self, node: Node, entry_ids: Sequence[int]) -> list[int]:
        """Completes the variables that `node` reads from what its operator expects of them."""
        refined = []
        try:
            hints = node.op.hint_inputs(*[self.types[each] for each in entry_ids], **node.attrs)
            for entry, entry_id, hint in zip(node.inputs, entry_ids, hints, strict=False):
                if hint is None or not is_variable(entry.node) or entry.node in self._arguments:
                    continue
                known = self.types[entry_id]
                dtype = hint.dtype if known.dtype is None else known.dtype
                self.types[entry_id] = TensorType(merge_shapes(known.shape, hint.shape), dtype)
                if self.types[entry_id] != known:
                    refined.append(entry_id)
        except NNVMError as error:
            raise node.blame(error) from None
        return refined
