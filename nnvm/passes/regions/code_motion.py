"""Finds the values that are computed ahead of a branch or loop, and not where they are used."""

from collections import defaultdict

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.statements import Block, Compound, If, Statement, While, entries_in, targets_of
from nnvm.passes.regions.values import is_harmless, post_order

# The branches and loops around a place, each with the number of its block.
_Path = tuple[tuple[Compound, int], ...]


def values_ahead(body: Block) -> dict[Compound, list[Node]]:
    """A value leaves each loop that it can, and each branch outside which it is used too."""
    motion = _Motion()
    motion.block(body, ())
    ahead = defaultdict(list)
    for node, (first_use, depth) in motion.homes.items():
        if depth < len(first_use):
            ahead[first_use[depth][0]].append(node)
    return ahead


class _Motion:
    """`floors` has the least depth at which each value exists, and `homes` where it is first used
    and how deep it stays."""

    def __init__(self) -> None:
        self._floors: dict[Node, int] = {}
        self._fixed: set[Node] = set()
        self.homes: dict[Node, tuple[_Path, int]] = {}

    def block(self, block: Block, path: _Path) -> None:
        for statement in block:
            if isinstance(statement, Compound):
                self._compound(statement, path)
                continue
            self._use(list(statement.operands()), path)
            self._define(statement, len(path))

    def _define(self, statement: Statement, depth: int) -> None:
        self._floors.update({x: depth for x in targets_of(statement) if isinstance(x, Node)})

    def _compound(self, statement: Compound, path: _Path) -> None:
        firsts = [x for join in statement.joins for x in entries_in(join.first)]
        seconds = [x for join in statement.joins for x in entries_in(join.second)]
        last: _Path = (*path, (statement, 1))
        if not isinstance(statement, While):
            self._use(list(statement.operands()), path)
        if isinstance(statement, If):
            self.block(statement.if_true, (*path, (statement, 0)))
            self._use(firsts, (*path, (statement, 0)))
        else:
            self._use(firsts, path)
            self._define(statement, len(last))
        if isinstance(statement, While):
            self.block(statement.test, last)
            self._use([statement.condition], last)
        self.block(statement.blocks[-1], last)
        self._use(seconds, last)
        if isinstance(statement, While) and statement.longest:
            self._floors[statement.longest] = len(path)
        self._floors.update(
            {x.result: len(path) for x in statement.joins if isinstance(x.result, Node)}
        )

    def _use(self, entries: list[Entry], path: _Path) -> None:
        floors = self._floors
        for node in post_order(entries, floors):
            floors[node] = max([floors[x.node] for x in node.inputs], default=0)
            if not is_harmless(node) or any(x.node in self._fixed for x in node.inputs):
                self._fixed.add(node)
        pending, seen = [(entry.node, len(path)) for entry in entries], set()
        while pending:
            node, depth = pending.pop()
            if not node.inputs or node in seen:
                continue
            if node in self._fixed:
                seen.add(node)
            elif (home := self.homes.get(node)) is None:
                loops = (n for n in range(floors[node], depth) if not isinstance(path[n][0], If))
                depth = next(loops, depth)
                self.homes[node] = path, depth
            else:
                first_use, earlier = home
                depth = min(depth, _shared_depth(first_use[:earlier], path))
                if depth == earlier:
                    continue
                self.homes[node] = first_use, depth
            pending += [(x.node, depth) for x in node.inputs]


def _shared_depth(a: _Path, b: _Path) -> int:
    depth = min(len(a), len(b))
    while a[:depth] != b[:depth]:
        depth -= 1
    return depth
