"""Shape inference one node at a time, for tools that build or edit graphs."""

import heapq
import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import NDArray

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType, format_shape
from nnvm.errors import ArgumentError, IndexingError, InvalidValueError, ShapeError
from nnvm.ir.dtypes import DType
from nnvm.ir.dynamic_attributes import static_name
from nnvm.ir.environment import GRAPH_VERSION, Environment, RuleContext, Settings
from nnvm.ir.naming import node_names
from nnvm.ir.operator import Operator
from nnvm.ir.registry import OPERATORS, get_operator
from nnvm.ir.shapes import PartialShape, merge_shapes, partial_shape, relax_shapes
from nnvm.ir.sources import constant, variable
from nnvm.ops.functions import FunctionLibrary
from nnvm.symbolic.graph import Graph
from nnvm.symbolic.shape import Shape
from nnvm.symbolic.symbol import Composable

Types = tuple[TensorType, ...]


class NodeContext:
    """What is known of a node. One from a refiner follows that refiner's updates."""

    __slots__ = ("_environment", "inputs", "node", "outputs")

    def __init__(self, environment: Environment, node: Node, inputs: Types, outputs: Types) -> None:
        self._environment, self.node = environment, node
        self.inputs, self.outputs = inputs, outputs

    @property
    def input_shapes(self) -> list[Shape]:
        return [Shape.of(known.shape) for known in self.inputs]

    @property
    def output_shapes(self) -> list[Shape]:
        return [Shape.of(known.shape) for known in self.outputs]

    @property
    def input_dtypes(self) -> list[DType | None]:
        return [known.dtype for known in self.inputs]

    @property
    def output_dtypes(self) -> list[DType | None]:
        return [known.dtype for known in self.outputs]

    @property
    def input_values(self) -> list[NDArray[Any] | None]:
        """For each input, its value if constants and known shapes decide it."""
        context = RuleContext(self._environment, self.node)
        return [context.value(position) for position in range(len(self.inputs))]

    @property
    def nested(self) -> dict[str, "NodeContext"]:
        """For a call whose inferences were kept, the contexts of its body by node name."""
        body = self._environment.bodies.get(self.node)
        if body is None:
            return {}
        contexts = {}
        for node, name in zip(body.index.nodes, node_names(body.index), strict=True):
            if node.op is not variable:
                inputs = tuple(map(body.type_of, node.inputs))
                outputs = tuple(map(body.type_of, node.outputs))
                contexts[name] = NodeContext(body, node, inputs, outputs)
        return contexts

    def __repr__(self) -> str:
        return f"<context of {self.node.label}: {list(self.inputs)} -> {list(self.outputs)}>"


class _Contexts(Environment):
    """Gives rules the stored types, and notes which nodes each rule has asked about."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.stored: dict[Node, NodeContext] = {}
        self.asked: set[Node] = set()

    def type_of(self, entry: Entry) -> TensorType:
        self.asked.add(entry.node)
        context = self.stored.get(entry.node)
        return entry.type if context is None else context.outputs[entry.index]


def _setting(name: str, negated: bool = False) -> Any:
    def get(self: "ShapeRefiner") -> Any:
        value = getattr(self._contexts.settings, name)
        return not value if negated else value

    def set_(self: "ShapeRefiner", value: Any) -> None:
        if name == "library" and not isinstance(value, FunctionLibrary | None):
            raise ArgumentError(f"a FunctionLibrary is needed, not a {type(value).__name__}")
        setattr(self._contexts.settings, name, not value if negated else value)
        self._contexts.values.cache.clear()

    return property(get, set_)


class ShapeRefiner:
    """Stores the shapes of the nodes that it is given, and refines them as more is learned.

    `ops` limits the operators: it lists them or their names, or maps names to the operators whose
    rules are to be used. Every argument is also an attribute that can be set.
    """

    graph_version = _setting("graph_version")
    require_shape_inference_fns = _setting("require_rules")
    disable_constant_propagation = _setting("evaluate_constants", negated=True)
    function_library = _setting("library")
    keep_nested_shape_inferences = _setting("keep_bodies")

    def __init__(
        self,
        graph_version: int = GRAPH_VERSION,
        ops: Mapping[str, Operator] | Iterable[Operator | str] | None = None,
        require_shape_inference_fns: bool = True,
        disable_constant_propagation: bool = False,
        function_library: FunctionLibrary | None = None,
        keep_nested_shape_inferences: bool = False,
    ) -> None:
        self._contexts = _Contexts(Settings())
        self._order: dict[Node, int] = {}
        self._set_shapes: dict[Node, dict[int, PartialShape]] = {}
        self._readers: dict[Node, list[Node]] = defaultdict(list)
        self._watchers: dict[Node, set[Node]] = defaultdict(set)  # rules that read through values
        self._changed: set[Node] = set()
        self._waiting: set[Node] = set()
        self.graph_version, self.ops = graph_version, ops
        self.require_shape_inference_fns = require_shape_inference_fns
        self.disable_constant_propagation = disable_constant_propagation
        self.function_library = function_library
        self.keep_nested_shape_inferences = keep_nested_shape_inferences

    @property
    def ops(self) -> Any:
        return self._ops

    @ops.setter
    def ops(self, ops: Any) -> None:
        if ops is not None and not isinstance(ops, Mapping):
            operators = [op if isinstance(op, Operator) else get_operator(op) for op in ops]
            ops = {op.name: op for op in operators}
        self._ops = OPERATORS if ops is None else ops

    @property
    def function_shape_inference_supported(self) -> bool:
        return self.function_library is not None

    def get_context(self, node: Any) -> NodeContext | None:
        """None for a node that was never added."""
        return self._contexts.stored.get(_as_node(node))

    def add_node(self, node: Any) -> None:
        """Validates a node whose inputs have been added, and stores its output shapes."""
        node = _as_node(node)
        self._store(node, self._current_inputs(node))

    def add_graph(self, graph: Graph | Composable) -> None:
        """Adds every node, inputs first. A graph's own library serves if the refiner has none."""
        if isinstance(graph, Graph):
            index = graph.index
            if self.function_library is None:
                self.function_library = graph.attrs.get("function_library")
        elif isinstance(graph, Composable):
            index = IndexedGraph(graph.entries)
        else:
            raise ArgumentError(f"a graph or a symbol is needed, not a {type(graph).__name__}")
        for node in index.nodes:
            self.add_node(node)

    def set_shape(self, node: Any, port: int, shape: Any) -> None:
        """Merges `shape` into an output, for good. `propagate` takes it to the consumers."""
        node = _as_node(node)
        context = self._contexts.stored.get(node)
        if context is None:
            raise InvalidValueError(f"{node.label} was never added to the refiner")
        try:
            port, shape = operator.index(port), partial_shape(shape)
        except TypeError as error:
            raise ArgumentError(f"set_shape takes a port number and a shape: {error}") from None
        if not 0 <= port < node.num_outputs:
            raise IndexingError(f"{node.label} has {node.num_outputs} outputs, and no port {port}")
        outputs = _with_shapes(node, context.outputs, {port: shape})
        given = self._set_shapes.setdefault(node, {})
        given[port] = merge_shapes(shape, given.get(port))
        if outputs != context.outputs:
            context.outputs = outputs
            self._changed.add(node)

    def update_node(self, node: Any, relax: bool = False) -> bool:
        """Merges or relaxes the stored inputs with their producers, and runs the rule again.

        It returns whether anything changed. A node that is new is added.
        """
        node = _as_node(node)
        context = self._contexts.stored.get(node)
        if context is None:
            self.add_node(node)
            return True
        before = context.inputs, context.outputs
        inputs = [
            _combine(node, position, context.inputs[position], new, relax)
            for position, new in enumerate(self._current_inputs(node))
        ]
        self._store(node, tuple(inputs))
        return (context.inputs, context.outputs) != before

    def propagate(self, relax: bool = False) -> list[Node]:
        """Updates what the changes since the last call reach. Returns the nodes that changed."""
        queue = [(self._order[node], node) for node in self._waiting]
        heapq.heapify(queue)
        updated: list[Node] = []
        while True:
            while self._changed:
                source = self._changed.pop()
                for node in (*self._readers.get(source, ()), *self._watchers.get(source, ())):
                    if node not in self._waiting:
                        self._waiting.add(node)
                        heapq.heappush(queue, (self._order[node], node))
            if not queue:
                return updated
            _, node = heapq.heappop(queue)
            if self.update_node(node, relax):
                updated.append(node)
            self._waiting.remove(node)

    def _current_inputs(self, node: Node) -> Types:
        stored = self._contexts.stored
        inputs = []
        for entry in node.inputs:
            context = stored.get(entry.node)
            if context is not None:
                inputs.append(context.outputs[entry.index])
            elif entry.node.op is constant:  # as in `x * 2`, where no one holds it to add
                inputs.append(entry.type)
            else:
                message = f"its input {entry.node.label} was not added first"
                raise node.blame(InvalidValueError(message))
        return tuple(inputs)

    def _store(self, node: Node, inputs: Types) -> None:
        contexts = self._contexts
        contexts.asked.clear()
        outputs = self._rule_node(node).infer(inputs, contexts)
        if node in self._set_shapes:
            outputs = _with_shapes(node, outputs, self._set_shapes[node])

        for source in contexts.asked:
            self._watchers[source].add(node)
        context = contexts.stored.get(node)
        if context is None:
            for entry in node.inputs:
                source = entry.node
                if source not in contexts.stored:
                    self.add_node(source)  # a constant
                self._readers[source].append(node)
            contexts.stored[node] = NodeContext(contexts, node, inputs, outputs)
            self._order[node] = len(self._order)
            return
        if outputs != context.outputs:
            self._changed.add(node)
        context.inputs, context.outputs = inputs, outputs

    def _rule_node(self, node: Node) -> Node:
        """The node, as one of the operator that `ops` has under its operator's name."""
        if self._ops is OPERATORS or node.op in (variable, constant):
            return node
        name = static_name(node.op)
        op = self._ops.get(name)
        if op is None:
            raise node.blame(InvalidValueError("its operator is not among the refiner's ops"))
        if op is node.op or name != node.op.name:
            return node
        return Node(op, node.inputs, node.attrs, node.name, node.source)


def _as_node(value: Any) -> Node:
    if type(value) is Node:
        return value
    if not isinstance(value, Entry | Composable):
        raise ArgumentError(f"a node or a symbol is needed, not a {type(value).__name__}")
    return value.node


def _with_shapes(node: Node, outputs: Types, shapes: Mapping[int, PartialShape]) -> Types:
    merged = list(outputs)
    for port, shape in shapes.items():
        known = outputs[port]
        try:
            merged[port] = TensorType(merge_shapes(shape, known.shape), known.dtype, known.weak)
        except ShapeError:
            raise node.blame(
                ShapeError(
                    f"output {port} has the shape {format_shape(known.shape)}, which conflicts "
                    f"with {format_shape(shape)}"
                )
            ) from None
    return tuple(merged)


def _combine(
    node: Node, position: int, old: TensorType, new: TensorType, relax: bool
) -> TensorType:
    if old is new:
        return old
    try:
        shape = (relax_shapes if relax else merge_shapes)(new.shape, old.shape)
    except ShapeError:
        raise node.blame(
            ShapeError(
                f"input {position} had the shape {format_shape(old.shape)}, which conflicts with "
                f"{format_shape(new.shape)}"
            )
        ) from None
    return TensorType(shape, new.dtype, new.weak)
