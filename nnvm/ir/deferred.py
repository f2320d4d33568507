"""The node that stands for a part of a graph which cannot be built yet.

NumPy's functions on symbols, gradients, attributes that the graph computes and the operators of
MXNet and ONNX may all need a shape, a dtype or a value that is not known. Each is written as a
builder, which raises `NotYet` then. Its node runs it again whenever the graph is decomposed.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.environment import GraphEnvironment, RuleContext
from nnvm.ir.evaluation import Value
from nnvm.ir.operator import Operator
from nnvm.ir.shapes import Dims, merge_shapes
from nnvm.ir.sources import placeholder


class NotYet(Exception):
    """A builder needs to know more. It may tell what the shape of the input `entry` has to be."""

    def __init__(self, entry: Entry | None = None, shape: Dims | None = None) -> None:
        self.entry, self.shape = entry, shape


class Request(NamedTuple):
    """What a builder gets. `node` is the deferred node, if one is being decomposed."""

    inputs: Sequence[Entry]
    attrs: Mapping[str, Any]
    decomposer: Decomposer
    node: Node | None = None

    @property
    def types(self) -> tuple[TensorType, ...]:
        return tuple(x.type for x in self.inputs)

    def value_of(self, entry: Entry) -> Value:
        """If a run has to compute the value, each new one makes a new plan."""
        value = self.decomposer.value_of(entry, self.node)
        if value is None:
            raise NotYet
        return value


Builder = Callable[[Request], Sequence[Entry]]
PartialTypes = Callable[[Request], Sequence[TensorType]]


class Deferred(Operator):
    """An operator that `builder` replaces, once that no longer raises `NotYet`.

    It has either a type rule `infer`, or `partial_types`. With the latter, its types are those of
    what the builder makes of placeholders, and `partial_types` serves only while that waits.
    With `lends_shapes`, variables take the shapes that the builder expects of them.
    """

    def __init__(
        self,
        name: str,
        builder: Builder,
        *,
        partial_types: PartialTypes | None = None,
        lends_shapes: bool = False,
        **definition: Any,
    ) -> None:
        self._builder, self._partial_types = builder, partial_types
        self._lends_shapes = lends_shapes
        if partial_types is not None:
            definition["infer"] = self._infer
        if lends_shapes:
            definition["hint_inputs"] = self._hint_inputs
        super().__init__(name, expand=self._expand, **definition)

    def _expand(self, node: Node, decomposer: Decomposer) -> Sequence[Entry] | None:
        try:
            return self._builder(Request(node.inputs, node.attrs, decomposer, node))
        except NotYet:
            return None

    def _infer(
        self, *types: TensorType, context: RuleContext | None = None, **attrs: object
    ) -> Sequence[TensorType]:
        assert self._partial_types is not None
        _, outputs = self._build_on_placeholders(types, attrs, context)
        return outputs or self._partial_types(_on_placeholders(types, attrs, context))

    def _hint_inputs(self, *types: TensorType, **attrs: object) -> Sequence[TensorType]:
        if all(known.is_static for known in types):
            return ()
        return self._build_on_placeholders(types, attrs, None)[0]

    def _build_on_placeholders(
        self, given: Sequence[TensorType], attrs: Mapping[str, object], context: RuleContext | None
    ) -> tuple[list[TensorType], list[TensorType] | None]:
        """The types of the inputs, with what is expected of them, and of the results if it runs."""
        types = list(given)
        while all(known.dtype is not None for known in types):
            request = _on_placeholders(types, attrs, context)
            try:
                results = self._builder(request)
            except NotYet as need:
                if need.entry not in request.inputs:
                    break
                position = request.inputs.index(need.entry)
                shape = merge_shapes(types[position].shape, need.shape)
                if shape == types[position].shape:
                    break
                types[position] = TensorType(shape, types[position].dtype)
                continue
            if not self._lends_shapes:
                return types, [x.type for x in results]
            found = GraphEnvironment(IndexedGraph([*request.inputs, *results]), {})
            return list(map(found.type_of, request.inputs)), list(map(found.type_of, results))
        return types, None


def _on_placeholders(
    types: Sequence[TensorType], attrs: Mapping[str, object], context: RuleContext | None
) -> Request:
    inputs = list(map(placeholder, types))
    return Request(inputs, attrs, Decomposer() if context is None else _InContext(inputs, context))


class _InContext(Decomposer):
    """Knows of each placeholder what inference knows of the input that it stands for."""

    def __init__(self, placeholders: Sequence[Entry], context: RuleContext) -> None:
        super().__init__()
        self._placeholders, self._context = placeholders, context

    def partial_value(self, entry: Entry) -> Value | None:
        if entry in self._placeholders:
            return self._context.partial_value(self._placeholders.index(entry))
        return super().partial_value(entry)
