"""Where the floating-point values of a region can get to, in any number of rounds."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from nnvm._core.graph.gradient import depends
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    Block,
    Buffer,
    Call,
    Compound,
    Flow,
    Load,
    Statement,
    Store,
    View,
    walk,
)

# A buffer stands for all its items.
Holder = Entry | Buffer


def holder_of(flow: Entry | View | Buffer) -> Holder:
    return flow.buffer if isinstance(flow, View) else flow


class DataFlow:
    """A pointer and what it leads to take each other's values. `nodes` are all the operations."""

    def __init__(self, body: Block, results: Sequence[Entry | View]) -> None:
        self._onward: defaultdict[Holder, list[Holder]] = defaultdict(list)
        self._backward: defaultdict[Holder, list[Holder]] = defaultdict(list)
        for statement in walk(body):
            self._add(statement)
        entries = [x for x in (*self._onward, *results) if isinstance(x, Entry)]
        self.nodes: Sequence[Node] = IndexedGraph(entries).nodes if entries else ()
        for node in self.nodes:
            for position, x in enumerate(node.inputs):
                for port, output in enumerate(node.outputs):
                    if x.type.is_inexact and depends(node, position, port):
                        self._link(x, output)

    def _add(self, statement: Statement) -> None:
        match statement:
            case Load(result, view):
                self._link(view, result)
            case Store(view, value):
                self._link(value, view)
            case Allocate(buffer, contents):
                self._link(contents, buffer)
            case Alias(buffer, view):
                self._join(view, buffer)
            case Call(_, arguments, arrays, results):
                operands: list[Entry | View] = [*arguments, *arrays]
                for operand, given in itertools.product(operands, results):
                    self._link(operand, given)
        for join in statement.joins if isinstance(statement, Compound) else ():
            for target in filter(None, (join.result, join.current)):
                self._join(join.first, target)
                self._join(join.second, target)

    def _join(self, flow: Flow, target: Holder) -> None:
        self._link(flow, target)
        if isinstance(flow, View):
            self._link(target, flow)

    def _link(self, source: Flow | Buffer, target: Entry | View | Buffer) -> None:
        if source is None:
            return
        first, second = holder_of(source), holder_of(target)
        if first.dtype.kind in "fc" and second.dtype.kind in "fc":
            self._onward[first].append(second)
            self._backward[second].append(first)

    def reached_from(self, sources: Iterable[Holder]) -> set[Holder]:
        return _closure(sources, self._onward)

    def leading_to(self, targets: Iterable[Holder]) -> set[Holder]:
        return _closure(targets, self._backward)


def _closure(starts: Iterable[Holder], links: Mapping[Holder, list[Holder]]) -> set[Holder]:
    found = set(starts)
    pending = list(found)
    while pending:
        for holder in links.get(pending.pop(), ()):
            if holder not in found:
                found.add(holder)
                pending.append(holder)
    return found
