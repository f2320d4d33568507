"""The blocks of a region as a tree, with the one block to which each value belongs."""

from collections import defaultdict
from collections.abc import Iterable

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm.ir.regions.statements import (
    Block,
    Compound,
    For,
    If,
    Loop,
    Statement,
    Target,
    While,
    entries_in,
    targets_of,
)
from nnvm.ops.region import ZERO
from nnvm.passes.regions.values import nodes_of, runs_anywhere

BEFORE_ALL = -1


class Scope:
    """A side of a branch, a round of a loop with its test, or the whole body.

    `position` is that of its owner in the parent. `nodes` has, for each position, the values
    that can be computed as soon as the statement there has run.
    """

    def __init__(
        self, statements: Block, parent: "Scope | None", owner: Compound | None, position: int
    ) -> None:
        self.statements, self.parent, self.position = statements, parent, position
        self.loop: Loop | None = None if isinstance(owner, If) else owner
        self.path: tuple[Scope, ...] = (*(parent.path if parent else ()), self)
        self.depth: int = len(self.path) - 1
        self.nodes: defaultdict[int, list[Node]] = defaultdict(list)

    def shared_with(self, other: "Scope") -> "Scope":
        depth = min(self.depth, other.depth)
        while self.path[depth] is not other.path[depth]:
            depth -= 1
        return self.path[depth]


def counter_of(loop: Loop) -> Node:
    counter = loop.counter if isinstance(loop, For) else loop.joins[-1].current
    assert isinstance(counter, Node)
    return counter


def bounds_of(loop: Loop) -> tuple[Entry, Entry]:
    """Those of a `while` are known only after it."""
    if isinstance(loop, For):
        return loop.start, loop.stop
    count = loop.joins[-2].result
    assert isinstance(count, Node)
    return ZERO, count


class Scopes:
    """A value belongs to the innermost scope that holds all its uses, but leaves the loops that
    do not change it. `ranks` has the position there after which it is known."""

    def __init__(self, inputs: Iterable[Target], body: Block) -> None:
        self.root = Scope(body, None, None, 0)
        self.homes: dict[Target, Scope] = dict.fromkeys(inputs, self.root)
        self.ranks: dict[Target, int] = dict.fromkeys(self.homes, BEFORE_ALL)
        self.places: dict[Statement, tuple[Scope, int]] = {}
        self.inside: dict[Compound, list[Scope]] = {}
        self._uses: dict[Node, Scope] = {}
        self._survey(self.root)
        self._place(nodes_of(self._uses))

    def define(self, target: Target, scope: Scope, rank: int) -> None:
        self.homes[target], self.ranks[target] = scope, rank

    def position_in(self, scope: Scope, statement: Statement) -> int:
        """Of the statement, or of the one in `scope` that holds it."""
        own, position = self.places[statement]
        return position if own is scope else own.path[scope.depth + 1].position

    def _use(self, entries: Iterable[Entry], scope: Scope) -> None:
        for entry in entries:
            self._uses[entry.node] = scope.shared_with(self._uses.get(entry.node, scope))

    def _survey(self, scope: Scope) -> None:
        for position, statement in enumerate(scope.statements):
            self.places[statement] = scope, position
            for target in targets_of(statement):
                self.define(target, scope, position)
            if not isinstance(statement, While):
                self._use(statement.operands(), scope)
            if isinstance(statement, Compound):
                self._survey_compound(statement, scope, position)

    def _survey_compound(self, statement: Compound, scope: Scope, position: int) -> None:
        blocks = statement.blocks
        if isinstance(statement, While):
            blocks = (statement.test + statement.body,)
        inner = self.inside[statement] = [Scope(x, scope, statement, position) for x in blocks]
        if not isinstance(statement, If):
            for target in (counter_of(statement), *(join.current for join in statement.joins)):
                assert target is not None
                self.define(target, inner[0], BEFORE_ALL)
        if isinstance(statement, While):
            self._use([statement.condition], inner[0])
        for join in statement.joins:
            self._use(entries_in(join.first), inner[0] if isinstance(statement, If) else scope)
            self._use(entries_in(join.second), inner[-1])
        for each in inner:
            self._survey(each)

    def _place(self, nodes: list[Node]) -> None:
        for node in reversed(nodes):
            self._use(node.inputs, self._uses[node])
        for node in nodes:
            if not node.inputs:
                self.homes.setdefault(node, self.root)
                self.ranks.setdefault(node, BEFORE_ALL)
                continue
            home = self._uses[node]
            if runs_anywhere(node) and not _repeats(node):
                floor = max(self.homes[x.node].depth for x in node.inputs)
                loop = next((x for x in home.path[floor + 1 :] if x.loop), None)
                home = loop.parent if loop and loop.parent else home
            ranks = [self.ranks[x.node] for x in node.inputs if self.homes[x.node] is home]
            self.define(node, home, max(ranks, default=BEFORE_ALL))
            home.nodes[self.ranks[node]].append(node)


def _repeats(node: Node) -> bool:
    return node.op.fusion == Fusion.VIEW and node.type.size > node.inputs[0].type.size
