"""Graphs that nodes hold as attributes, and graphs as flat lists for pickling."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.errors import InvalidValueError

MAX_SUBGRAPH_NESTING = 32


class Subgraph:
    """Outputs as a function of `inputs`, which are variables that no other graph uses."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Entry]) -> None:
        self.inputs, self.outputs = tuple(inputs), tuple(outputs)
        self.index = IndexedGraph(self.outputs)
        own = set(self.inputs)
        for node in self.index.variables:
            if node not in own:
                raise InvalidValueError(
                    f"the body uses '{node.name}', which is not among its inputs"
                )
        self.depth: int = 1 + max((body.depth for body in subgraphs_in(self.index)), default=0)
        if self.depth > MAX_SUBGRAPH_NESTING:
            raise InvalidValueError(f"subgraphs are nested more than {MAX_SUBGRAPH_NESTING} deep")

    @classmethod
    def closed_over(cls, variables: Sequence[Node], outputs: Sequence[Entry]) -> "Subgraph":
        """A copy of what leads from `variables` to `outputs`."""
        inputs = [node.replace() for node in variables]
        copy = Rewriter(None, dict(zip(variables, inputs, strict=True)))
        return cls(inputs, [copy(output) for output in outputs])

    def rewriter(self, arguments: Sequence[Any], rule: Callable[[Node], Any] | None) -> Rewriter:
        """What takes an entry of the body to the same entry computed from `arguments`."""
        return Rewriter(rule, dict(zip(self.inputs, arguments, strict=True)), keep_order=False)

    def __call__(self, *arguments: Any, rule: Callable[[Node], Any] | None = None) -> list[Entry]:
        return list(map(self.rewriter(arguments, rule), self.outputs))

    def __repr__(self) -> str:
        return f"<subgraph of {len(self.index.nodes)} nodes>"

    def __reduce__(self) -> tuple[object, ...]:
        return _restore_subgraph, (len(self.inputs), flatten([*self.inputs, *self.outputs]))


def as_subgraph(value: Any) -> Subgraph:
    """The converter of an attribute that holds a subgraph."""
    if not isinstance(value, Subgraph):
        raise TypeError("it is not a subgraph")
    return value


def subgraphs_in(index: IndexedGraph) -> list[Subgraph]:
    holders = {
        op for op in index.operators if any(a.convert is as_subgraph for a in op.attrs.values())
    }
    nodes = [node for node in index.nodes if node.op in holders] if holders else []
    return [value for node in nodes for value in node.attrs.values() if type(value) is Subgraph]


def _restore_subgraph(count: int, flat: "Flat") -> Subgraph:
    entries = unflatten(flat)
    return Subgraph([entry.node for entry in entries[:count]], entries[count:])


class Flat(NamedTuple):
    """Entries and all behind them. Pickling this does not recurse on the depth of the graph."""

    records: list[tuple[Any, ...]]
    edges: list[int]
    versions: dict[int, int]


def flatten(outputs: Sequence[Entry]) -> Flat:
    index = IndexedGraph(outputs)
    records: list[tuple[Any, ...]] = []
    for node in index.nodes:
        record = (node.op, node.attrs, node.name, len(node.inputs))
        if node.control_deps or node.user_attrs:
            first = [index.entry_id(each) for each in node.control_deps]
            records.append((*record, first, node.user_attrs))
        else:
            records.append(record)
    read = [*index.input_versions.tolist(), *(entry.version for entry in outputs)]
    versions = {position: version for position, version in enumerate(read) if version}
    return Flat(records, index.input_entries.tolist() + index.output_entries.tolist(), versions)


def unflatten(flat: Flat) -> list[Entry]:
    entries: list[Entry] = []

    def read(start: int, end: int) -> list[Entry]:
        found = [entries[edge] for edge in flat.edges[start:end]]
        if flat.versions:
            versions = [flat.versions.get(position, 0) for position in range(start, end)]
            found = [x.node.at_version(n) if n else x for x, n in zip(found, versions, strict=True)]
        return found

    position = 0
    for op, attrs, name, count, *extras in flat.records:
        node = Node(op, read(position, position + count), attrs, name)
        if extras:
            first = [entries[entry_id] for entry_id in extras[0]]
            node = node.replace(control_deps=first, user_attrs=extras[1])
        entries += node.outputs
        position += count
    return read(position, len(flat.edges))
