"""Cuts out of a graph what one block of a stage needs, halos included."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm.ir.sources import constant, variable
from nnvm.ir.subgraph import Subgraph
from nnvm.passes.splitting.geometry import Box, Scale, add_box, contains, shape_of, whole_box
from nnvm.passes.splitting.parts import Read, Rule, Steps, Value, refuse

# A constant of up to so many elements is part of the graph. A larger one is fed to it.
_LARGEST_INLINED = 256


class Fragment(NamedTuple):
    """A graph, and for each of its inputs the box of an array that it stands for."""

    graph: Subgraph
    reads: tuple[Read, ...]


class Cutter:
    """Makes the fragments of one stage. Blocks that do the same work share a graph.

    `rules` are those of the nodes that the stage computes, in order. It reads any other entry.
    `check` hears of the boxes that one block reads of an entry.
    """

    def __init__(
        self, rules: Mapping[Node, Rule], scale: Scale, check: Callable[[Entry, list[Box]], None]
    ) -> None:
        self._rules, self._scale, self._check = rules, scale, check
        self._graphs: dict[object, Subgraph] = {}

    def cut(self, wanted: Sequence[Read], partial: Mapping[Node, Box]) -> Fragment:
        """`partial` gives the share of the work for nodes that are finished across blocks."""
        work, given = self._demand(wanted, partial)
        steps = Steps()
        held: dict[Entry, list[tuple[Box, Value]]] = defaultdict(list)

        def find(x: Entry, box: Box) -> Value:
            outer, value = next(each for each in held[x] if contains(each[0], box))
            return steps.crop(value, outer, box)

        reads = []
        for x, boxes in given.items():
            self._check(x, boxes)
            for box in boxes:
                if _is_inlined(x, box):
                    value = steps.add(constant, **x.node.attrs)
                else:
                    value = steps.add(variable, shape=shape_of(box), dtype=x.dtype)
                    reads.append((x, box))
                held[x].append((box, value))
        for rule, box, operands in reversed(work):
            step, first = rule.write(steps, box, [find(*read) for read in operands])
            for y in rule.node.outputs:
                held[y].append((rule.yielded(y, box), (step, first + y.index)))

        results = tuple(find(*read) for read in wanted)
        key = tuple(steps), results
        if key not in self._graphs:
            self._graphs[key] = _build(steps, results)
        return Fragment(self._graphs[key], tuple(reads))

    def _demand(
        self, wanted: Sequence[Read], partial: Mapping[Node, Box]
    ) -> tuple[list[tuple[Rule, Box, list[Read]]], dict[Entry, list[Box]]]:
        """The parts of nodes to compute, last first, and the boxes of other entries to read."""
        parts: dict[Node, list[Box]] = defaultdict(list, {n: [box] for n, box in partial.items()})
        given: dict[Entry, list[Box]] = defaultdict(list)

        def ask(x: Entry, box: Box) -> None:
            if rule := self._rules.get(x.node):
                add_box(parts[x.node], rule.work_for(x.index, box))
            else:
                add_box(given[x], box)

        for x, box in wanted:
            if x.node not in partial:
                ask(x, box)
        work = []
        for node, rule in reversed(list(self._rules.items())):
            for box in parts[node]:
                operands = rule.reads(box)
                if node.op.reads_table or node.op.fusion in (Fusion.OPAQUE, Fusion.RESHAPE):
                    self._refuse_whole_arrays(node, operands)
                work.append((rule, box, operands))
                for read in operands:
                    ask(*read)
        return work, given

    def _refuse_whole_arrays(self, node: Node, operands: Sequence[Read]) -> None:
        """An array that no chunk went into, as `zeros_like` makes, has no cuts to warn of this."""
        for x, box in operands:
            if box == whole_box(x.shape) and self._scale.is_too_large(x.shape):
                raise refuse(node, f"it needs all of a {x.type} at once; do this step in Dask")


def _is_inlined(x: Entry, box: Box) -> bool:
    return x.node.op is constant and x.type.size <= _LARGEST_INLINED and box == whole_box(x.shape)


def _build(steps: Steps, results: Sequence[Value]) -> Subgraph:
    nodes: list[Node] = []
    for op, attrs, inputs in steps:
        name = f"in{len(nodes)}" if op is variable else None
        nodes.append(Node(op, [nodes[step].output(index) for step, index in inputs], attrs, name))
    variables = [node for node in nodes if node.op is variable]
    return Subgraph(variables, [nodes[step].output(index) for step, index in results])
