"""Estimates of the time that blocks take, in units of about one simple operation."""

import math
from collections.abc import Mapping

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.affine import Affines
from nnvm.ir.regions.statements import (
    ArrayWork,
    Block,
    Buffer,
    Compound,
    For,
    If,
    Load,
    Loop,
    Shape,
    Store,
    View,
    While,
    entries_in,
    targets_of,
)
from nnvm.passes.regions.values import cost_of, nodes_of, own_entries, post_order

# What is assumed of loops whose counts the data decide.
_WHILE_ROUNDS, _UNKNOWN_ROUNDS = 16, 64
# For one round's share of a vector access that is not contiguous.
_STRIDED, _GATHERED = 1.2, 5.0
_DIVERGENCE = 1.6
_LATENCY = 2.0  # by how much a chain through the rounds of a loop slows it, unless others overlap


class Costs:
    def __init__(
        self, affines: Affines, strides: Mapping[Buffer, Shape], vector_bytes: int
    ) -> None:
        self._affines, self._strides, self._vector_bytes = affines, strides, vector_bytes
        self._totals: dict[tuple[Loop, bool, int], float] = {}

    def constant_rounds(self, loop: Loop) -> int | None:
        if isinstance(loop, While):
            return None
        count = self._affines[loop.stop] - self._affines[loop.start]
        return None if count.terms else max(count.constant, 0)

    def most_rounds(self, loop: For) -> int:
        """An index that moves with the counter leaves its array sooner or later."""
        limits = [
            2 * size
            for x in loop.body
            if isinstance(x, Load | Store)
            for start, size in zip(x.view.starts, x.view.buffer.shape, strict=True)
            if self._affines[start].terms.keys() == {loop.counter}
        ]
        return min([self.constant_rounds(loop) or loop.most_rounds, *limits])

    def rounds(self, loop: Loop) -> int:
        if isinstance(loop, While):
            return _WHILE_ROUNDS
        count = self.constant_rounds(loop)
        if count is not None:
            return count
        return loop.most_rounds // 2 + 1 if loop.most_rounds < 2**14 else _UNKNOWN_ROUNDS

    def of_round(self, loop: Loop, nested: bool = True) -> float:
        """Without `nested`, the loops in it count for nothing."""
        return self._total(loop, nested, 1)

    def with_lanes(self, loop: For) -> float:
        """Of one round, if the loop has lanes."""
        width = self._vector_bytes // 8
        count = max(self.rounds(loop), 1)
        used = count / (math.ceil(count / width) * width)
        return self._total(loop, True, width) / used

    def _total(self, loop: Loop, nested: bool, width: int) -> float:
        key = (loop, nested, width)
        if key not in self._totals:
            self._totals[key] = _Walk(self, loop, nested, width).total
        return self._totals[key]

    def step_of(self, view: View, counter: Node, varying: Mapping[Node, bool]) -> int | None:
        """In bytes, from one round to the next. None if there is no such constant."""
        step = 0
        strides = self._strides.get(view.buffer, view.buffer.strides)
        for start, stride in zip(view.starts, strides, strict=True):
            for atom, factor in self._affines[start].terms.items():
                if atom is counter:
                    step += factor * stride
                elif varying.get(atom.node):
                    return None
        return step


class _Walk:
    """With a `width`, so many rounds run side by side. `varying` tells what differs among them."""

    def __init__(self, costs: Costs, loop: Loop, nested: bool, width: int = 1) -> None:
        self._costs, self._loop, self._nested, self._width = costs, loop, nested, width
        self._varying: dict[Node, bool] = {x: True for x in targets_of(loop) if isinstance(x, Node)}
        self._inside: set[Node] = set(self._varying)
        self._private: set[Buffer] = set()
        self.total = 1 + self._round(loop)

    def _round(self, loop: Loop) -> float:
        seconds = [x for join in loop.joins for x in entries_in(join.second)]
        tests = list(loop.operands()) if isinstance(loop, While) else []
        return sum(map(self._block, loop.blocks)) + self._entries(tests + seconds)

    def _entries(self, entries: list[Entry]) -> float:
        total = 0.0
        for node in post_order(entries, self._varying):
            self._varying[node] = any(self._varying[x.node] for x in node.inputs)
            if any(x.node in self._inside for x in node.inputs):
                self._inside.add(node)
                total += cost_of(node) / self._width
        return total

    def _varies(self, entries: list[Entry]) -> bool:
        return any(self._varying[x.node] for x in entries)

    def _define(self, targets: list[Node | Buffer | None], varies: bool) -> None:
        for target in targets:
            if isinstance(target, Node):
                self._varying[target] = varies
                self._inside.add(target)
            elif target is not None:
                self._private.add(target)

    def _block(self, block: Block) -> float:
        total = 0.0
        for statement in block:
            if isinstance(statement, Compound):
                total += self._compound(statement)
                continue
            operands = list(statement.operands())
            total += self._entries(operands)
            varies = self._varies(operands)
            if isinstance(statement, Load | Store):
                total += self._access(statement.view)
                varies |= statement.view.buffer in self._private
            elif isinstance(statement, ArrayWork):
                total += work_of(statement)
            self._define(list(targets_of(statement)), varies)
        return total

    def _access(self, view: View) -> float:
        if self._width == 1 or not isinstance(self._loop, For):
            return 1
        step = self._costs.step_of(view, self._loop.counter, self._varying)
        if step is None:
            return _GATHERED
        return 1 / self._width if step in (0, view.buffer.dtype.itemsize) else _STRIDED

    def _compound(self, statement: Compound) -> float:
        head = [] if isinstance(statement, While) else list(statement.operands())
        total = self._entries(head)
        diverges = self._width > 1 and (isinstance(statement, While) or self._varies(head))
        self._define(list(targets_of(statement)), True)
        if isinstance(statement, For) and statement.is_rare:
            return total
        if isinstance(statement, If):
            sides = sum(map(self._block, statement.blocks)) + self._entries(own_entries(statement))
            return total + 1 + (sides if diverges else 0.75 * sides)
        if isinstance(statement, For):
            self._varying[statement.counter] = diverges
        inner = self._round(statement) + 1 / self._width
        if diverges:
            inner *= _DIVERGENCE
        if self._width == 1 and statement.joins and not getattr(statement, "has_lanes", False):
            inner *= _LATENCY
        if self._width == 1 and isinstance(statement, For) and statement.has_lanes:
            inner = self._costs.with_lanes(statement)
        return total + (self._costs.rounds(statement) * inner if self._nested else 0)


def work_of(work: ArrayWork) -> float:
    nodes = nodes_of(entry for entry, _ in work.outputs)
    sizes = [max(x.type.size for x in (*node.inputs, *node.outputs)) for node in nodes]
    return (
        10 + sum(size * max(node.op.cost, 1) for size, node in zip(sizes, nodes, strict=True)) / 4
    )
