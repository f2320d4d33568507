"""Graphs as JSON, in NNVM's layout. docs/formats.md describes it."""

import functools
import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.indexed_graph import IndexedGraph, read_entry, read_plain_nodes
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import Attrs
from nnvm._support.collection import collection_paused
from nnvm.errors import ArgumentError, FormatError, NNVMError
from nnvm.formats.node_attributes import read_value, spell_value
from nnvm.ir.environment import GRAPH_VERSION
from nnvm.ir.naming import node_names
from nnvm.ir.operator import Operator
from nnvm.ir.pass_registry import register
from nnvm.ir.registry import get_operator
from nnvm.ir.sources import variable
from nnvm.ir.structure_attrs import TRANSIENT_ATTRS, carried_over
from nnvm.ir.subgraph import MAX_SUBGRAPH_NESTING, Subgraph, as_subgraph
from nnvm.ir.variables import index_by_name, reserve_names
from nnvm.ops.functions import Definition, FunctionLibrary
from nnvm.passes.verification import check_node
from nnvm.symbolic.attribute_types import decode_attr, register_attr_type
from nnvm.symbolic.graph import Graph
from nnvm.symbolic.json_text import parse_json

VERSION_KEY = "nnvm_format_version"

_GRAPH_KEYS = {"nodes", "arg_nodes", "node_row_ptr", "heads", "attrs"}
_NODE_KEYS = {"op", "name", "inputs", "attrs", "control_deps", "subgraphs"}


@register("SaveJSON", provides=["json"])
@collection_paused()
def save_json(graph: Graph) -> Graph:
    """Writes the graph and its attributes to the attribute `json`."""
    for key in graph.attrs:
        if not isinstance(key, str) or key == VERSION_KEY:
            raise ArgumentError(f"an attribute cannot be saved under the key {key!r}; rename it")
    index = graph.index_with_attrs()
    attrs = {
        key: graph.encode_attr(key, index) for key in graph.attrs if key not in TRANSIENT_ATTRS
    }
    document = _write_graph(index, graph.outputs, index.variables)
    document["attrs"] = {VERSION_KEY: ["int", GRAPH_VERSION]} | attrs
    graph.attrs["json"] = json.dumps(document, check_circular=False)
    return graph


@register("LoadJSON", change_graph=True, graph_attrs=["json"])
def load_json_attr(graph: Graph) -> Graph:
    """Gives the graph that the attribute `json` describes."""
    loaded = load_json(graph.attrs["json"])
    graph.attrs.clear()
    return loaded


# Writing.


def _write_graph(
    index: IndexedGraph, outputs: Sequence[Entry], inputs: Sequence[Node]
) -> dict[str, Any]:
    owners = index.entry_nodes[index.input_entries]
    ports = index.input_entries - index.node_row_ptr[owners]
    edges = np.column_stack([owners, ports, index.input_versions]).tolist()
    spans = itertools.pairwise(index.input_ptr.tolist())
    spelled: dict[tuple[Operator, Attrs], dict[str, str]] = {}
    nodes = []
    for node, name, (start, end) in zip(index.nodes, node_names(index), spans, strict=True):
        record: dict[str, Any] = {"op": node.op.name, "name": name, "inputs": edges[start:end]}
        if node.attrs or node.user_attrs:
            _write_attrs(node, record, spelled)
        if node.control_deps:
            record["control_deps"] = list(map(index.node_id, node.control_deps))
        nodes.append(record)
    return {
        "nodes": nodes,
        "arg_nodes": list(map(index.node_id, inputs)),
        "node_row_ptr": index.node_row_ptr.tolist(),
        "heads": [(index.node_id(entry), entry.index, entry.version) for entry in outputs],
    }


def _write_attrs(
    node: Node, record: dict[str, Any], spelled: dict[tuple[Operator, Attrs], dict[str, str]]
) -> None:
    op, bodies = node.op, _subgraph_keys(node.op)
    if (op, node.attrs) not in spelled:
        try:
            spelled[op, node.attrs] = {
                key: spell_value(value)
                for key, value in node.attrs.items()
                if key not in bodies and not op.has_default(key, value)
            }
        except TypeError as error:
            raise node.blame(ArgumentError(f"an attribute cannot be saved: {error}")) from None
    marks = {f"__{key}__": value for key, value in node.user_attrs.items()}
    if attrs := spelled[op, node.attrs] | marks:
        record["attrs"] = attrs
    if bodies:
        record["subgraphs"] = [_write_subgraph(node.attrs[key]) for key in bodies]


def _write_subgraph(body: Subgraph) -> dict[str, Any]:
    """`arg_nodes` lists its inputs in their order, unused ones too."""
    return _write_graph(IndexedGraph([*body.outputs, *body.inputs]), body.outputs, body.inputs)


@functools.cache
def _subgraph_keys(op: Operator) -> list[str]:
    return [key for key, attribute in op.attrs.items() if attribute.convert is as_subgraph]


# Reading.


@collection_paused()
def load_json(text: str | bytes) -> Graph:
    """The graph that `Graph.json` wrote."""
    return read_document(parse_json(text, "the graph"))


def read_document(document: Any) -> Graph:
    attrs = field(document, "attrs", dict, {})
    _check_version(attrs)
    nodes, outputs, inputs = _read_graph(document, 0)
    reserve_names(node.name for node in nodes if node.op is variable)
    graph = Graph(index_by_name(outputs))
    for key, pair in attrs.items():
        if key != VERSION_KEY:
            graph.attr_types[key], graph.attrs[key] = decode_attr(
                key, pair, functools.partial(read_entry, nodes)
            )
    _check_standard_attrs(graph)
    # Lists by entry id or by input follow the file's order of nodes, which need not be ours.
    if graph.index.nodes != tuple(nodes[: len(graph.index.nodes)]):
        graph.attrs = carried_over(graph.attrs, inputs, graph.variables)
    return graph


def _check_standard_attrs(graph: Graph) -> None:
    """nnvm itself reads these, and counts on their types."""
    for key in graph.attrs.keys() & TRANSIENT_ATTRS:
        raise FormatError(f"the attribute '{key}' is never saved")
    if not isinstance(graph.attrs.get("function_library"), FunctionLibrary | None):
        raise FormatError("the attribute 'function_library' is not a library")
    assumptions = graph.attrs.get("assumptions") or []
    if not (isinstance(assumptions, list | str) and all(type(x) is str for x in assumptions)):
        raise FormatError("the attribute 'assumptions' is not a list of text")


def _check_version(attrs: dict[str, Any]) -> None:
    if "mxnet_version" in attrs and VERSION_KEY not in attrs:
        raise FormatError("MXNet wrote this graph; open its file with nnvm.load")
    match attrs.get(VERSION_KEY, ["int", GRAPH_VERSION]):
        case ["int", int(version)] if version > GRAPH_VERSION:
            raise FormatError(
                f"the graph has format version {version}, and this nnvm reads up to version "
                f"{GRAPH_VERSION}; upgrade nnvm"
            )
        case ["int", int(version)] if version > 0:
            return
    raise FormatError(f"'{VERSION_KEY}' is not a version")


def field(record: Any, key: str, kind: type, default: Any = None) -> Any:
    if type(record) is not dict:
        raise FormatError(f"{record!r:.40} is not a JSON object")
    value = record.get(key, default)
    if type(value) is not kind:
        raise FormatError(f"'{key}' is missing, or is not a {kind.__name__}")
    return value


def _read_graph(document: Any, depth: int) -> tuple[list[Node], list[Entry], list[Node]]:
    """The nodes, the outputs and the inputs."""
    records = field(document, "nodes", list)
    if depth > MAX_SUBGRAPH_NESTING:
        raise FormatError(f"subgraphs are nested more than {MAX_SUBGRAPH_NESTING} deep")
    for key in document.keys() - _GRAPH_KEYS:
        raise FormatError(f"a graph has no key '{key}'")
    nodes: list[Node] = []
    known: dict[tuple[str, int], Operator] = {}
    try:
        while len(nodes) < len(records):
            record = records[len(nodes)]
            node = _read_node(record, nodes, depth)
            nodes.append(node)
            # Nodes like this one, with no optional key, need no more checks and take the fast path.
            if len(record) == 3 and node.inputs and not node.op.mutates:
                known[node.op.name, len(node.inputs)] = node.op
            read_plain_nodes(records, nodes, known)
    except NNVMError as error:
        record = records[len(nodes)]
        name = f" ({record['name']!r:.80})" if type(record) is dict and "name" in record else ""
        raise FormatError(f"node {len(nodes)}{name}: {error.message}") from None
    try:
        outputs = [read_entry(nodes, item) for item in field(document, "heads", list)]
        inputs = [read_entry(nodes, [n, 0]).node for n in field(document, "arg_nodes", list)]
    except NNVMError as error:
        raise FormatError(f"heads or arg_nodes: {error.message}") from None
    if any(node.op is not variable for node in inputs) or len(set(inputs)) < len(inputs):
        raise FormatError("arg_nodes lists a node twice, or one that is not a variable")
    return nodes, outputs, inputs


def _read_node(record: Any, nodes: list[Node], depth: int) -> Node:
    op_name, name = field(record, "op", str), field(record, "name", str)
    inputs = [read_entry(nodes, item) for item in field(record, "inputs", list)]
    for key in record.keys() - _NODE_KEYS:
        raise FormatError(f"a node has no key '{key}'")
    op = get_operator(op_name)
    values, marks = _read_attrs(field(record, "attrs", dict, {}))
    bodies = field(record, "subgraphs", list, [])
    if len(bodies) != len(_subgraph_keys(op)):
        raise FormatError(f"{op.name} has {len(_subgraph_keys(op))} subgraphs, not {len(bodies)}")
    for key, body in zip(_subgraph_keys(op), bodies, strict=True):
        values[key] = _read_subgraph(body, depth + 1)
    try:
        node = Node(op, inputs, op.parse_attrs(values), name)
    except (SyntaxError, OverflowError) as error:  # NumPy parses some dtypes as Python
        raise FormatError(f"an attribute cannot be read: {error}") from None
    first = [read_entry(nodes, [n, 0]) for n in field(record, "control_deps", list, [])]
    if first or marks:
        node = node.replace(control_deps=first, user_attrs=marks)
    check_node(node)
    return node


def _read_attrs(attrs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The operator's attributes, and the user's."""
    values, marks = {}, {}
    for key in attrs:
        text = field(attrs, key, str)
        if len(key) >= 4 and key.startswith("__") and key.endswith("__"):
            marks[key[2:-2]] = text
            continue
        try:
            values[key] = read_value(text)
        except (TypeError, ValueError, OverflowError, SyntaxError, RecursionError) as error:
            raise FormatError(f"the attribute '{key}' cannot be read: {error}") from None
    return values, marks


def _read_subgraph(document: Any, depth: int = 1) -> Subgraph:
    _, outputs, inputs = _read_graph(document, depth)
    return Subgraph(inputs, outputs)


def _read_library(data: Any) -> FunctionLibrary:
    bodies = field({"value": data}, "value", dict)
    return FunctionLibrary(Definition(name, _read_subgraph(body)) for name, body in bodies.items())


register_attr_type(
    "function_library",
    FunctionLibrary,
    lambda library: {name: _write_subgraph(each.body) for name, each in library.items()},
    _read_library,
)
