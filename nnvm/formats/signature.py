"""A model as a function of declared inputs alone, for exporting and describing it."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.values import Literal, TensorType, numeric_dtype
from nnvm.errors import ArgumentError, NNVMError
from nnvm.ir.dims import Dim, multiply_dims
from nnvm.ir.dtypes import DType
from nnvm.ir.environment import GraphEnvironment, Settings
from nnvm.ir.naming import abbreviate, output_names
from nnvm.ir.registry import suggest
from nnvm.ir.shapes import merge_types, partial_shape
from nnvm.ir.sources import constant
from nnvm.ir.variables import redeclared
from nnvm.ops.elementwise import copy
from nnvm.ops.functions import cast_arguments, fit_arguments
from nnvm.ops.network.convolution import convolution, convolution_transpose
from nnvm.ops.network.dense import dense
from nnvm.symbolic.graph import Graph

# By name, a shape or an example array.
Inputs = Mapping[str, Any]
Weights = Mapping[str, NDArray[np.generic]]
_Types = dict[Node, TensorType]

_RANKS_OF_IMAGES = (5, 4, 3)


def without_order(graph: Graph) -> Graph:
    """The graph without what only control dependencies lead to, such as MXNet's labels."""
    return graph.with_outputs(map(Rewriter(keep_order=False), graph.outputs))


def result_names(graph: Graph) -> list[str]:
    """Distinct names, none of them a variable's. A named copy is how a file names its result."""
    taken = {node.name for node in graph.variables}
    names = []
    for position, entry in enumerate(graph.outputs):
        name = entry.node.name
        if name is None:
            name = f"output{position}" if len(graph.outputs) > 1 else "output"
        elif entry.node.op is not copy:
            (name,) = output_names([entry])
        while name in taken:
            name += f"_{position}"
        taken.add(name)
        names.append(name)
    return names


def declare(
    graph: Graph, weights: Weights, inputs: Inputs | None = None, binds_weights: bool = True
) -> Graph:
    """The graph with named constants for weights, and all that is known of its other variables."""
    given = _given_types(graph, weights, {} if inputs is None else inputs)
    graph = without_order(graph)
    by_name = {node.name: known for node, known in given.items()}
    given = {node: by_name[node.name] for node in graph.variables}
    fitted = fit_arguments(graph.variables, list(given.values()))
    pairs = zip(graph.variables, fitted, strict=True)
    types = {node: merge_types(node.type, known) for node, known in pairs}
    types = _completed(graph, types, _usual_dtype(weights))

    def source(node: Node) -> Entry:
        if binds_weights and node.name in weights:
            return constant(value=Literal.sharing(weights[node.name])).replace(name=node.name)
        return redeclared(
            node, TensorType(types[node].shape, given[node].dtype or types[node].dtype)
        )

    values = cast_arguments(graph.variables, list(map(source, graph.variables)))
    replace = Rewriter(None, dict(zip(graph.variables, values, strict=True)))
    return graph.with_outputs(map(replace, graph.outputs))


def _given_types(graph: Graph, weights: Weights, inputs: Inputs) -> _Types:
    if not isinstance(inputs, Mapping):
        raise ArgumentError("inputs holds a shape or an example array under each input's name")
    fed = [node.name for node in graph.variables if node.name not in weights]
    for name in inputs:
        if name not in fed:
            raise ArgumentError(
                f"the model needs no input '{name}', only {abbreviate(fed, 20) or 'its weights'}"
                f"{suggest(str(name), fed)}"
            )
    known = {**weights, **inputs}
    return {node: _type_of(node.name, known.get(node.name)) for node in graph.variables}


def _type_of(name: str, example: Any) -> TensorType:
    if hasattr(example, "shape") and hasattr(example, "dtype"):
        dtype = None if example.dtype is None else numeric_dtype(example.dtype)
        return TensorType(partial_shape(example.shape), dtype)
    try:
        return TensorType(partial_shape(example))
    except TypeError:
        raise ArgumentError(f"'{name}' is given neither a shape nor an example array") from None


def _usual_dtype(weights: Weights) -> DType:
    floats = [x.dtype for x in weights.values() if x.dtype.kind == "f"]
    return np.result_type(*floats or [np.dtype(np.float32)])


def _infer(graph: Graph, types: _Types) -> GraphEnvironment:
    return GraphEnvironment(
        graph.index, types, Settings(library=graph.attrs.get("function_library"))
    )


def _completed(graph: Graph, types: _Types, dtype: DType) -> _Types:
    """Inputs are settled in order, as each may tell the types of weights that have no values."""
    found = _infer(graph, types)
    for node in graph.variables:
        known = found.type_of(node)
        if known.shape is None or known.dtype is None:
            types[node] = TensorType(known.shape, known.dtype or dtype)
            if known.shape is None:
                types[node] = _as_layers_expect(graph, types, node)
            found = _infer(graph, types)
    return {node: found.type_of(node) for node in graph.variables}


def _as_layers_expect(graph: Graph, types: _Types, node: Node) -> TensorType:
    """A batch of images for a convolution, or of vectors for a dense layer. Else as it was."""
    layer = _first_layer(graph.index, node)
    if layer is None:
        return types[node]
    is_taken = any("batch" in (known.shape or ()) for known in types.values())
    for rank in (2,) if layer.op is dense else _RANKS_OF_IMAGES:
        names = [f"{node.name}_{axis}" if axis or is_taken else "batch" for axis in range(rank)]
        with contextlib.suppress(NNVMError):
            found = _infer(graph, types | {node: TensorType(tuple(names), types[node].dtype)})
            sizes = _sizes_told_by(layer, [found.type_of(x).shape for x in layer.inputs], names[0])
            if sizes is not None:
                return TensorType(tuple(sizes.get(x) or x for x in names), types[node].dtype)
    return types[node]


def _first_layer(index: IndexedGraph, source: Node) -> Node | None:
    reached = {source}
    for node in index.nodes:
        if (
            node.op in (dense, convolution, convolution_transpose)
            and node.inputs[0].node in reached
        ):
            return node
        if any(x.node in reached for x in node.inputs):
            reached.add(node)
    return None


def _sizes_told_by(layer: Node, shapes: Sequence[Any], batch: str) -> dict[Dim, Dim] | None:
    """None unless the batch reaches the layer, as the input may be only a mask or a length."""
    data, weight = shapes[:2]
    if not data or data[0] != batch or weight is None:
        return None
    if layer.op is dense:
        return {data[-1]: weight[1]}
    if layer.op is convolution:
        return {data[1]: multiply_dims([weight[1], layer.attrs["groups"]])}
    return {data[1]: weight[0]}
