"""The passes that find shapes and dtypes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nnvm._core.graph.inference import declared_types, map_types
from nnvm._core.graph.node import Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.values import TensorType, numeric_dtype
from nnvm.errors import NNVMError, PassError
from nnvm.ir.environment import GraphEnvironment, Settings
from nnvm.ir.pass_registry import register
from nnvm.ir.registry import suggest
from nnvm.ir.shapes import merge_types, partial_shape
from nnvm.ir.structure_attrs import DERIVED_ATTRS
from nnvm.ir.variables import redeclared
from nnvm.ops.functions import fit_arguments
from nnvm.symbolic.graph import Graph
from nnvm.symbolic.shape import Shape

DERIVED_ATTRS.update(["shape_num_unknown_nodes", "dtype_num_unknown_nodes"])

# NNVM's numbers for dtypes, with -1 for one that is not known.
_DTYPE_FLAGS = {
    -1: None,
    0: "float32",
    1: "float64",
    2: "float16",
    3: "uint8",
    4: "int32",
    5: "int8",
    6: "int64",
    7: "bool",
    8: "int16",
    9: "uint16",
    10: "uint32",
    11: "uint64",
}


@register("InferShape", provides=["shape", "shape_num_unknown_nodes"])
def infer_shape(graph: Graph) -> Graph:
    """Finds the shape of every entry, from the declarations and from `shape_inputs`."""
    types = entry_types(graph)
    graph.attrs["shape"] = map_types(lambda known: Shape.of(known.shape), types)
    graph.attrs["shape_num_unknown_nodes"] = map_types(lambda x: x.size < 0, types).count(True)
    return graph


@register("InferType", provides=["dtype", "dtype_num_unknown_nodes"])
def infer_type(graph: Graph) -> Graph:
    """Finds the dtype of every entry, from the declarations and from `dtype_inputs`."""
    types = entry_types(graph)
    graph.attrs["dtype"] = map_types(lambda known: known.dtype, types)
    graph.attrs["dtype_num_unknown_nodes"] = map_types(lambda x: x.dtype is None, types).count(True)
    return graph


@register("DeclareInputs", change_graph=True)
def declare_inputs(graph: Graph) -> Graph:
    """Declares each variable with the shape and dtype that inference finds for it."""
    if all(node.type.is_static for node in graph.variables):
        return graph
    types = entry_types(graph)
    declared = {x: redeclared(x, types[graph.index.entry_id(x)]) for x in graph.variables}
    return graph.with_outputs(map(Rewriter(None, declared), graph.outputs))


def entry_types(graph: Graph) -> list[TensorType]:
    """All that is known of each entry, by entry id."""
    given = _given_types(graph)
    library = graph.attrs.get("function_library")
    if not given and library is None and all(node.type.is_static for node in graph.variables):
        return declared_types(graph.index)
    return GraphEnvironment(graph.index, given, Settings(library=library)).types


def _given_types(graph: Graph) -> dict[Node, TensorType]:
    shapes, dtypes = _by_variable(graph, "shape_inputs"), _by_variable(graph, "dtype_inputs")
    if not shapes and not dtypes:
        return {}
    given = []
    for node in graph.variables:
        try:
            known = TensorType(_as_shape(shapes.get(node)), _as_dtype(dtypes.get(node)))
            merge_types(node.type, known)
        except NNVMError as error:
            raise node.blame(error) from None
        except (TypeError, ValueError, SyntaxError) as error:  # NumPy parses dtypes as Python
            message = f"shape_inputs or dtype_inputs holds no shape or dtype for it: {error}"
            raise node.blame(PassError(message)) from None
        given.append(known)
    fitted = fit_arguments(graph.variables, given)
    # A name that no input gives a size to stays a name.
    pairs = zip(graph.variables, fitted, strict=True)
    return {node: merge_types(known, node.type) for node, known in pairs}


def _as_shape(value: Any) -> Any:
    if type(value) in (list, tuple):
        value = [None if size == -1 else size for size in value]
    return partial_shape(value)


def _as_dtype(value: Any) -> Any:
    if isinstance(value, int | np.integer) and value in _DTYPE_FLAGS:
        value = _DTYPE_FLAGS[int(value)]
    return None if value is None else numeric_dtype(value)


def _by_variable(graph: Graph, key: str) -> dict[Node, Any]:
    """An attribute that lists the inputs in their order, or maps their names."""
    values = graph.attrs.get(key, ())
    if not isinstance(values, Mapping | list | tuple | np.ndarray):
        raise PassError(f"{key} is a list in the order of the inputs, or a dict by their names")
    variables = {node.name: node for node in graph.variables} if len(values) else {}
    if not isinstance(values, Mapping):
        if len(values) > len(variables):
            listing = ", ".join(variables)
            raise PassError(f"{key} has {len(values)} items for the inputs ({listing})")
        return dict(zip(variables.values(), values, strict=False))
    for name in values.keys() - variables.keys():
        nearest = suggest(str(name), variables)
        raise PassError(f"{key} names '{name}', which is not an input{nearest}")
    return {variables[name]: value for name, value in values.items()}
