"""Writes to variables. Each reading of a variable names the version that it sees."""

import bisect
import graphlib
from collections import defaultdict

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.errors import PassError
from nnvm.ir.pass_registry import register
from nnvm.ir.variables import writers, written_entries
from nnvm.symbolic.graph import Graph


class _History:
    """The writes in a graph. A version that no node of the graph makes is the one before it."""

    def __init__(self, index: IndexedGraph) -> None:
        self.writes: dict[Node, dict[int, Entry]] = defaultdict(dict)
        made = [pair for node in writers(index) for pair in written_entries(node).items()]
        for target, value in sorted(made, key=lambda pair: pair[0].version):
            other = self.writes[target.node].setdefault(target.version, value)
            if other != value:
                raise PassError(
                    f"{other.node.label} and {value.node.label} write '{target.node.name}' in no "
                    "known order; give both the same Variable object"
                )
        self._versions = {node: list(writes) for node, writes in self.writes.items()}

    def around(self, entry: Entry, reader: Node | None) -> tuple[Entry | None, Entry | None]:
        """The writes just before and after a reading. A writer reads what it replaces."""
        versions = self._versions.get(entry.node, [])
        is_writer = reader is not None and entry in written_entries(reader)
        count = bisect.bisect_right(versions, entry.version - is_writer)
        writes = self.writes.get(entry.node, {})
        before = writes[versions[count - 1]] if count else None
        return before, writes[versions[count]] if count < len(versions) else None


@register("OrderMutation", change_graph=True)
def order_mutation(graph: Graph) -> Graph:
    """Adds the control dependencies that keep the readings and writes of a variable in order."""
    history = _History(graph.index)
    if not history.writes:
        return graph
    first = {node: dict.fromkeys(node.control_deps) for node in graph.index.nodes}
    for node in graph.index.nodes:
        for entry in node.inputs:
            before, after = history.around(entry, node)
            if before is not None:
                first[node][before.node] = None
            if after is not None and after.node is not node:
                first[after.node][node] = None

    order = {node: [*(entry.node for entry in node.inputs), *first[node]] for node in first}
    rewriter = Rewriter()
    try:
        for node in graphlib.TopologicalSorter(order).static_order():
            if len(first[node]) > len(set(node.control_deps)):
                ordered = rewriter(node).node.replace(control_deps=map(rewriter, first[node]))
                rewriter.replace(node, ordered)
    except graphlib.CycleError as error:
        labels = ", ".join(node.label for node in error.args[1][1:])
        raise PassError(
            f"no order suits {labels}: one needs both a write and the value that it replaces, so "
            "copy that value first"
        ) from None
    return graph.with_outputs(map(rewriter, graph.outputs))


@register("ResolveMutation", change_graph=True, provides=["written_inputs"])
def resolve_mutation(graph: Graph) -> Graph:
    """Turns writes into values. The last outputs are the new values of `written_inputs`."""
    history = _History(graph.index)
    graph.attrs["written_inputs"] = [node.name for node in history.writes]
    if not history.writes:
        return graph
    rewriter = Rewriter(keep_order=False)

    def value(entry: Entry, reader: Node | None = None) -> Entry:
        return history.around(entry, reader)[0] or entry.node.output(entry.index)

    operands = {node: tuple(value(x, node) for x in node.inputs) for node in graph.index.nodes}
    order = {node: [x.node for x in inputs] for node, inputs in operands.items()}
    try:
        for node in graphlib.TopologicalSorter(order).static_order():
            if operands[node] != node.inputs:
                resolved = node.with_inputs(tuple(map(rewriter, operands[node])))
                rewriter.replace(node, resolved.replace(control_deps=()))
    except graphlib.CycleError as error:
        raise error.args[1][0].blame(PassError("it reads what it is yet to write")) from None
    last = [node.at_version(max(writes)) for node, writes in history.writes.items()]
    return graph.with_outputs(rewriter(value(entry)) for entry in (*graph.outputs, *last))
