"""Walks a graph, and the bodies in it, and writes the file."""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any, BinaryIO

import numpy as np

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.values import format_shape
from nnvm.errors import InvalidValueError, ShapeError
from nnvm.formats.files import encode_array
from nnvm.formats.onnx.export import operators  # noqa: F401
from nnvm.formats.onnx.export.builder import Builder, Refusal, Value, code_of
from nnvm.formats.onnx.export.lowering import lowering
from nnvm.formats.onnx.export.table import has_ranks, is_open, translation_of
from nnvm.formats.signature import Inputs, Weights, declare, result_names
from nnvm.ir.dynamic_attributes import static_name
from nnvm.ir.naming import abbreviate
from nnvm.ir.shapes import partial_shape
from nnvm.ir.sources import constant, variable
from nnvm.ir.subgraph import Subgraph
from nnvm.symbolic.graph import Graph
from nnvm.symbolic.numpy_calls import deferred

OPSET, IR_VERSION = 18, 8
MOST_BYTES = 2**31 - 1  # of any protobuf message

_NEEDS_SIZES = "it needs fixed sizes, which inputs= can give"
_NEEDS_VALUES = "its sizes depend on the data"


def write(file: BinaryIO, graph: Graph, weights: Weights, inputs: Inputs | None) -> None:
    if written := Graph(graph.index).apply("ResolveMutation").attrs["written_inputs"]:
        raise InvalidValueError(
            f"the graph writes to {abbreviate(written, 5)}, which ONNX cannot; return the new "
            "values instead"
        )
    names, graph = result_names(graph), declare(graph, weights, inputs)
    _refuse_open_ranks(graph)
    _refuse_fixed_sizes(graph, inputs or {})
    builder = Builder([*names, *(node.name for node in graph.variables)])
    fed = {node: Value(builder, node.name, node.dtype) for node in graph.variables}
    walker = _Walker(builder, graph)
    results = walker.walk(graph.outputs, fed)
    walker.report()
    taken = [builder.describe(value, node.shape) for node, value in fed.items()]
    given = []
    for name, entry, (lowered, value) in zip(names, graph.outputs, results, strict=True):
        shape = lowered.shape if entry.shape is None else entry.shape
        if shape is None:
            raise ShapeError(f"the number of axes of '{name}' depends on values, unlike in ONNX")
        result = Value(builder, name, value.dtype)
        builder.add("Identity", [value], [result])
        given.append(builder.describe(result, shape))
    file.write(_model(builder, taken, given).SerializeToString())


def _refuse_open_ranks(graph: Graph) -> None:
    if unknown := [node.name for node in graph.variables if node.shape is None]:
        raise ShapeError(
            f"ONNX needs the shape of {abbreviate(unknown, 5)}; give one or an example array, as "
            f"in inputs={{'{unknown[0]}': ('batch', 3)}}"
        )


def _refuse_fixed_sizes(graph: Graph, inputs: Inputs) -> None:
    for node in graph.variables:
        wanted = inputs.get(node.name)
        if isinstance(wanted, tuple | list):
            pairs = zip(partial_shape(wanted) or (), node.shape, strict=True)
            if any(isinstance(name, str) and isinstance(size, int) for name, size in pairs):
                raise ShapeError(
                    f"the model fixes '{node.name}' at {format_shape(node.shape)}, so it cannot be "
                    f"saved for {format_shape(partial_shape(wanted))}"
                )


def _model(builder: Builder, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    helper = builder.helper
    model = helper.make_model(
        helper.make_graph(builder.nodes, "model", inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="nnvm",
        producer_version=metadata.version("nnvm"),
    )
    used = _names_read(model.graph)
    arrays = {name: array for name, array in builder.constants.items() if name in used}
    # Each array also takes its name, its shape and a few headers.
    sizes = [x.nbytes + len(name.encode()) + 10 * x.ndim + 32 for name, x in arrays.items()]
    if (size := model.ByteSize() + sum(sizes)) > MOST_BYTES:
        raise InvalidValueError(
            f"the model takes {size:,} bytes, and an .onnx file holds 2 GB; save it as .nnvm"
        )
    for name, array in arrays.items():
        model.graph.initializer.add(
            name=name,
            data_type=code_of(array.dtype),
            dims=array.shape,
            raw_data=encode_array(array),
        )
    return model


def _names_read(graph: Any) -> set[str]:
    names: set[str] = set()
    for node in graph.node:
        names.update(node.input, *(_names_read(x.g) for x in node.attribute if x.HasField("g")))
    return names


class _Walker:
    """It goes on past what it cannot write, so that one error lists it all."""

    def __init__(self, builder: Builder, graph: Graph) -> None:
        self._builder, self._library = builder, graph.attrs.get("function_library")
        is_fixed = all(node.type.is_static for node in graph.variables)
        self._why_open = _NEEDS_VALUES if is_fixed else _NEEDS_SIZES
        self._problems: dict[str, dict[str, None]] = defaultdict(dict)

    def walk(
        self, outputs: Sequence[Entry], fed: Mapping[Node, Value]
    ) -> list[tuple[Entry, Value]]:
        lower, originals = lowering(self._library), IndexedGraph(outputs).nodes
        ends = []  # what is made while a node is lowered comes from that node
        for node in originals:
            lower(node)
            ends.append(len(lower))
        index = IndexedGraph(map(lower, outputs))
        values: dict[Node, Sequence[Value]] = {node: [value] for node, value in fed.items()}
        for node in index.nodes:
            if node.op is not variable:
                origin = originals[bisect.bisect(ends, lower.number(node))]
                inputs = [values[x.node][x.index] for x in node.inputs]
                values[node] = self._write_or_note(node, inputs, origin)
        return [(x, values[x.node][x.index]) for x in index.outputs]

    def _write_or_note(self, node: Node, inputs: Sequence[Value], origin: Node) -> Sequence[Value]:
        self._builder.prefix = origin.name or origin.op.name.lstrip("_")
        try:
            return self._write(node, inputs)
        except Refusal as refusal:
            if origin.op.fusion != Fusion.SOURCE or not self._problems:
                name = node.attrs["function"] if node.op is deferred else static_name(node.op)
                name = name.lstrip("_").removeprefix("ufunc_")
                place = origin.name or str(origin.source or origin.op.name)
                self._problems[f"{name} ({refusal})"][place] = None
            return [self._builder.new_value(x.dtype or np.dtype(float)) for x in node.outputs]

    def _write(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        for entry in (*node.inputs, *node.outputs):
            if entry.dtype is not None:
                code_of(entry.dtype)
        if node.op is constant:
            return [self._builder.constant(node.attrs["value"].value, node.dtype, node.name)]
        translation = translation_of(node)
        if translation is None:
            may_decompose = node.op.fusion in (Fusion.COMPOSITE, Fusion.ELEMENTWISE)
            waits = may_decompose and is_open(node) and not node.op.kernel
            raise Refusal(
                self._why_open if waits or not has_ranks(node) else "it has no translation"
            )
        bodies = {key: self._caller(x) for key, x in node.attrs.items() if type(x) is Subgraph}
        operands: Sequence[Any] = inputs or [self._builder]
        found = translation.write(node, *operands, **bodies)
        results = found if isinstance(found, list) else [found]
        return [x.cast(y.dtype) for x, y in zip(results, node.outputs, strict=True)]

    def _caller(self, body: Subgraph) -> Any:
        def call(*arguments: Value) -> list[Value]:
            fed = dict(zip(body.inputs, arguments, strict=True))
            return [value for _, value in self.walk(body.outputs, fed)]

        return call

    def report(self) -> None:
        if self._problems:
            lines = [
                f"  {problem}: in {abbreviate(list(places), 5)}"
                for problem, places in self._problems.items()
            ]
            raise InvalidValueError("\n".join(["the model cannot be saved as ONNX:", *lines]))
