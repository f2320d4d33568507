"""A graph: outputs, and the attributes that passes read and write."""

import copy
import functools
import json
from collections.abc import Iterable, Mapping, Sized
from typing import Any

from nnvm._core.graph.indexed_graph import IndexedGraph, read_entry
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.errors import NNVMError, PassError
from nnvm.ir.naming import abbreviate
from nnvm.ir.operator import NodeRule
from nnvm.ir.pass_registry import as_names, get_pass
from nnvm.ir.structure_attrs import BY_INPUT_ATTRS, TRANSIENT_ATTRS, carried_over
from nnvm.ir.subgraph import Flat, flatten
from nnvm.symbolic.attribute_types import decode_attr, encode_attr, entries_in
from nnvm.symbolic.json_text import parse_json
from nnvm.symbolic.symbol import Group, Symbol, restore_entries, symbol_of

_MOST_NODES_SHOWN = 500


class Graph:
    """Outputs that never change, and attributes. A pass gives a new graph."""

    def __init__(
        self, outputs: Iterable[Entry] | IndexedGraph, attrs: Mapping[str, Any] | None = None
    ) -> None:
        self._index = outputs if isinstance(outputs, IndexedGraph) else None
        self._outputs = outputs.outputs if isinstance(outputs, IndexedGraph) else tuple(outputs)
        self.attrs = dict(attrs or {})
        self.attr_types: dict[str, str] = {}  # those that were given in JSON

    @property
    def outputs(self) -> tuple[Entry, ...]:
        return self._outputs

    @property
    def index(self) -> IndexedGraph:
        if self._index is None:
            self._index = IndexedGraph(self._outputs)
        return self._index

    @property
    def variables(self) -> tuple[Node, ...]:
        return self.index.variables

    @property
    def symbol(self) -> Symbol | Group:
        return symbol_of(self._outputs)

    def with_outputs(self, outputs: Iterable[Any]) -> "Graph":
        """A graph with these outputs and a copy of the attributes that still hold."""
        entries = self._outputs if outputs is self._outputs else Group(outputs).entries
        is_same = entries == self._outputs and self._index is not None
        graph = Graph(self.index if is_same else entries)
        for key, value in self.attrs.items():
            graph.attrs[key] = copy.copy(value) if type(value) in (list, dict) else value
        graph.attr_types.update(self.attr_types)
        if entries != self._outputs:
            # Listing the inputs takes an index, which most graphs between two passes never need.
            has_inputs = any(key in self.attrs for key in BY_INPUT_ATTRS)
            old, new = (self.variables, graph.variables) if has_inputs else ((), ())
            graph.attrs = carried_over(graph.attrs, old, new)
        return graph

    def rewritten(self, rule: NodeRule) -> "Graph":
        """The graph after `rule(node)`, which gives a replacement or None, has had its way."""
        return self.with_outputs(map(Rewriter(rule), self._outputs))

    def apply(self, passes: str | Iterable[str]) -> "Graph":
        """The result of one pass, or of several in turn."""
        steps = [get_pass(name) for name in as_names(passes)]
        graph = self if steps else copy.copy(self)
        for step in steps:
            graph = step.run(graph)
        return graph

    def get_list_attr(self, key: str, count: int) -> Any:
        """An attribute that must have `count` items: one for each entry, or for each node."""
        values = self.attrs.get(key)
        if isinstance(values, str) or not isinstance(values, Sized) or len(values) != count:
            raise PassError(f"the graph attribute '{key}' must be a list of {count} items")
        return values

    def get_json_attr(self, key: str) -> str | None:
        """The attribute as the text `[type_name, value]`, or None if there is none."""
        if key not in self.attrs:
            return None
        return json.dumps(self.encode_attr(key, self.index_with_attrs()))

    def set_json_attr(self, key: str, text: str) -> None:
        """Sets an attribute from the text `[type_name, value]`."""
        find = functools.partial(read_entry, self.index_with_attrs().nodes)
        pair = parse_json(text, f"the attribute '{key}'")
        self.attr_types[key], self.attrs[key] = decode_attr(key, pair, find)

    def encode_attr(self, key: str, index: IndexedGraph) -> list[Any]:
        return encode_attr(key, self.attrs[key], self.attr_types.get(key), index)

    def index_with_attrs(self) -> IndexedGraph:
        """The index, followed by any nodes that only attributes name."""
        named = [entry for value in self.attrs.values() for entry in entries_in(value) or ()]
        outside = [entry for entry in named if entry.node not in self.index]
        return IndexedGraph([*self._outputs, *outside]) if outside else self.index

    def json(self) -> str:
        """The graph and its attributes, in NNVM's layout."""
        return str(self.apply("SaveJSON").attrs["json"])

    def ir(
        self,
        join_entry_attrs: Iterable[str] | None = None,
        join_node_attrs: Iterable[str] | None = None,
    ) -> str:
        """The graph as text, with the named per-entry and per-node attributes on each line."""
        graph = copy.copy(self)
        for key, names in (
            ("join_entry_attrs", join_entry_attrs),
            ("join_node_attrs", join_node_attrs),
        ):
            if names is not None:
                graph.attrs[key] = list(as_names(names))
        return str(graph.apply("PrintGraphIR").attrs["graphir"])

    def draw(self, fused: bool = False) -> Any:
        """A `graphviz.Digraph` with shapes. `fused` shows the graph that runs, in its groups."""
        return self.apply(["Fuse", "Draw"] if fused else "Draw").attrs["drawing"]

    def _repr_svg_(self) -> str | None:
        """What Jupyter shows. It falls back on the text where there can be no picture."""
        import subprocess  # slow to import

        if len(self.index.nodes) > _MOST_NODES_SHOWN:
            return None
        try:
            return str(self.draw().pipe(format="svg", encoding="utf-8"))
        except (NNVMError, RuntimeError, subprocess.CalledProcessError):
            return None  # shapes do not fit, or graphviz or its program is missing or fails

    def __copy__(self) -> "Graph":
        return self.with_outputs(self._outputs)

    def __repr__(self) -> str:
        inputs = abbreviate([node.name for node in self.variables], 8)
        return f"<Graph of {len(self.index.nodes)} nodes, from ({inputs})>"

    def __reduce__(self) -> tuple[object, ...]:
        # Attributes that name entries are flattened with the outputs, to keep sharing their nodes.
        attrs = {key: value for key, value in self.attrs.items() if key not in TRANSIENT_ATTRS}
        groups = {key: found for key, value in attrs.items() if (found := entries_in(value))}
        flat = flatten([*(entry for found in groups.values() for entry in found), *self._outputs])
        sizes = {key: len(found) for key, found in groups.items()}
        return _restore_graph, (flat, sizes, attrs | sizes, self.attr_types)


def _restore_graph(
    flat: Flat, sizes: dict[str, int], attrs: dict[str, Any], attr_types: dict[str, str]
) -> Graph:
    entries = restore_entries(flat)
    for key, size in sizes.items():
        attrs[key], entries = Group.of(entries[:size]), entries[size:]
    graph = Graph(entries, attrs)
    graph.attr_types = attr_types
    return graph
