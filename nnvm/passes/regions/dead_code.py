"""Drops the statements and joins that nothing depends on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.accesses import accesses_of
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    Block,
    Buffer,
    Call,
    Check,
    Compound,
    Compute,
    Flow,
    Join,
    Reserve,
    Statement,
    Target,
    View,
    While,
    targets_of,
)
from nnvm.ir.sources import scalar_value


def drop_dead_code(
    body: Block, aliases: Aliases, results: Iterable[Buffer], values: Sequence[Entry] = ()
) -> Block:
    """`results` and `values` are read after it."""
    marker = _Marker(aliases)
    marker.survey(body, None)
    marker.use(values)
    for buffer in results:
        marker.keep(buffer)
    marker.finish()
    return marker.swept(body)


def _is_seen(statement: Statement) -> bool:
    """Whether it may raise, change what lies outside the program, or never end."""
    if isinstance(statement, Check):
        return not scalar_value(statement.holds)
    if isinstance(statement, While):
        return statement.most_rounds is None
    if isinstance(statement, Reserve):
        return not statement.buffer.grows
    return isinstance(statement, Call)


class _Marker:
    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._parents: dict[Statement, Statement | None] = {}
        self._definers: dict[Target, Statement] = {}
        self._joins: dict[Target, Join] = {}
        self._writers: defaultdict[Buffer, list[Statement]] = defaultdict(list)
        self._live: set[Statement | Target] = set()
        self._read: set[Buffer] = set()
        self._pending: list[Statement | Target] = []
        self._lists: list[Buffer] = []

    def survey(self, block: Block, parent: Statement | None) -> None:
        for statement in block:
            self._parents[statement] = parent
            for target in targets_of(statement):
                self._definers[target] = statement
            if isinstance(statement, Compound):
                for join in statement.joins:
                    self._joins[join.result] = self._joins[join.current or join.result] = join
                for inner in statement.blocks:
                    self.survey(inner, statement)
            elif not isinstance(statement, Allocate):
                for view, is_write in accesses_of(statement):
                    for root in self._aliases.roots(view.buffer) if is_write else ():
                        self._writers[root].append(statement)
            if isinstance(statement, Reserve) and statement.buffer.grows:
                self._writers[statement.buffer].append(statement)
            elif isinstance(statement, Reserve):
                self._lists.append(statement.buffer)
            if _is_seen(statement):
                self._pending.append(statement)

    def keep(self, buffer: Buffer) -> None:
        self._pending.append(buffer)
        self.read(buffer)

    def read(self, buffer: Buffer) -> None:
        for root in self._aliases.roots(buffer) - self._read:
            self._read.add(root)
            self._pending += self._writers[root]

    def finish(self) -> None:
        for buffer in self._lists:
            self.read(buffer)
        pending, live = self._pending, self._live
        while pending:
            item = pending.pop()
            if item in live:
                continue
            live.add(item)
            if isinstance(item, Statement):
                self._mark_statement(item)
            elif isinstance(item, Node) and item.inputs:
                self.use(item.inputs)
            elif item in self._definers:
                pending.append(self._definers[item])
                if join := self._joins.get(item):
                    pending.append(join.result)
                    self._flow(join.first)
                    self._flow(join.second)

    def _mark_statement(self, statement: Statement) -> None:
        if parent := self._parents[statement]:
            self._pending.append(parent)
        self.use(statement.operands())
        if isinstance(statement, Alias):
            self._flow(statement.view)
        for view, is_write in accesses_of(statement):
            self._pending.append(view.buffer)
            if not is_write:
                self.read(view.buffer)

    def use(self, entries: Sequence[Entry]) -> None:
        self._pending += [entry.node for entry in entries]

    def _flow(self, flow: Flow) -> None:
        if isinstance(flow, View):
            self._pending.append(flow.buffer)
            self.use(flow.starts)
        elif flow is not None:
            self._pending.append(flow.node)

    def swept(self, block: Block) -> Block:
        kept: Block = []
        for statement in block:
            if (
                statement.value.node if isinstance(statement, Compute) else statement
            ) in self._live:
                if isinstance(statement, Compound):
                    joins = [join for join in statement.joins if join.result in self._live]
                    statement = statement.with_blocks(
                        list(map(self.swept, statement.blocks)), joins
                    )
                kept.append(statement)
        return kept
