"""What is inside one loop: its variables, and its reads and writes."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.accesses import Access, accesses_of
from nnvm.ir.regions.statements import (
    Buffer,
    Compound,
    Loop,
    Statement,
    Target,
    entries_in,
    targets_of,
    walk,
)
from nnvm.passes.regions.values import is_harmless, nodes_of, own_entries, post_order


class LoopBody:
    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.statements = [x for block in loop.blocks for x in walk(block)]
        self.defined: set[Target] = {
            x for each in (loop, *self.statements) for x in targets_of(each)
        }
        self._is_invariant: dict[Node, bool] = {}

    @cached_property
    def accesses(self) -> dict[Buffer, list[tuple[Statement, Access]]]:
        found = defaultdict(list)
        for statement in self.statements:
            for access in accesses_of(statement):
                found[access.view.buffer].append((statement, access))
        return dict(found)

    @cached_property
    def written(self) -> list[Buffer]:
        return [
            x for x, uses in self.accesses.items() if any(access.is_write for _, access in uses)
        ]

    @cached_property
    def nodes(self) -> list[Node]:
        """All that a round reads, inputs first."""
        entries = [x for statement in self.statements for x in own_entries(statement)]
        seconds = [join.second for join in self.loop.joins if isinstance(join.second, Entry)]
        return nodes_of([*entries, *seconds, *self.loop.operands()])

    @cached_property
    def readers(self) -> dict[Node, list[Node]]:
        """The operations on each value, and the variables of the inner joins that it flows into."""
        found = defaultdict(list)
        for node in self.nodes:
            for x in node.inputs:
                found[x.node].append(node)
        for join in (
            x for each in self.statements if isinstance(each, Compound) for x in each.joins
        ):
            for x in (*entries_in(join.first), *entries_in(join.second)):
                found[x.node] += [y for y in (join.current, join.result) if isinstance(y, Node)]
        return dict(found)

    def are_invariant(self, entries: Iterable[Entry]) -> bool:
        """Whether they can be computed before the loop."""
        known, entries = self._is_invariant, list(entries)
        for node in post_order(entries, known):
            is_free = node not in self.defined and is_harmless(node)
            known[node] = is_free and all(known[x.node] for x in node.inputs)
        return all(known[entry.node] for entry in entries)
