"""Runs rounds of a loop a second time, on the way back, and leaves the first run's memory alone."""

from collections.abc import Sequence
from dataclasses import replace

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.accesses import buffers_in, written_in
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Alias,
    Block,
    Buffer,
    Call,
    Check,
    Compound,
    Load,
    Loop,
    Statement,
    Store,
    View,
    targets_of,
    walk,
)
from nnvm.passes.derived_regions.primal import Primal
from nnvm.passes.derived_regions.recall import Recall
from nnvm.passes.hopes import Dasher
from nnvm.passes.regions.dead_code import drop_dead_code


class Rerun:
    """`state` are the buffers from outside the loop whose contents it would need as they were.

    Unless it `has_copies` of those, it is of use only if nothing needs what it loads from them.
    """

    def __init__(self, primal: Primal, outer: Recall, loop: Loop, has_copies: bool) -> None:
        self._has_copies = has_copies
        self._primal, self._scope = primal, primal.scopes.inside[loop][0]
        self._places: dict[Node, View] = {}
        self.state: dict[Buffer, None] = {}
        statements = [x for block in loop.blocks for x in walk(block)]
        for load in statements:
            if isinstance(load, Load) and self._is_outer(load.view.buffer):
                if reload := outer.reload_of(load):
                    self._places[load.result] = reload.view
                elif load not in primal.accumulations:
                    self.state[primal.base_of(load.view.buffer)] = None
        flows = [x for statement in statements for x in _flows(statement)]
        for flow in (*flows, *(join.second for join in loop.joins)):
            is_outer = isinstance(flow, View) and self._is_outer(flow.buffer)
            if isinstance(flow, View) and is_outer and flow.buffer not in primal.inputs:
                self.state[primal.base_of(flow.buffer)] = None

    def _is_outer(self, buffer: Buffer) -> bool:
        """A log or a shadow belongs to no scope."""
        home = self._primal.scopes.homes.get(buffer)
        return home is not None and home.depth < self._scope.depth

    def is_state_needed(self, block: Block) -> bool:
        return any(self._primal.base_of(x) in self.state for x in buffers_in(block))

    def aliases(self) -> Block:
        """Those of the state, which a copy of it needs too."""
        primal = self._primal
        return [
            alias
            for buffer, alias in primal.aliases_by_buffer.items()
            if primal.base_of(buffer) in self.state and self._is_in_sight(alias)
        ]

    def _is_in_sight(self, alias: Alias) -> bool:
        scope, position = self._primal.scopes.places[alias]
        path = self._scope.path
        return scope in path[:-1] and position < path[scope.depth + 1].position

    def block(self, block: Block) -> Block:
        """The user's code in it cannot fail, as it has run before."""
        return [x for statement in block if (x := self._statement(statement))]

    def _statement(self, statement: Statement) -> Statement | None:
        if isinstance(statement, Compound):
            return statement.with_blocks(list(map(self.block, statement.blocks)), statement.joins)
        if isinstance(statement, Load | Store) and self._is_outer(statement.view.buffer):
            if self._has_copies and self._primal.base_of(statement.view.buffer) in self.state:
                return statement
            if isinstance(statement, Store):
                return None
            view = self._places.get(statement.result, statement.view)
            return replace(statement, view=view, is_safe=self._primal.is_safe(view))
        if isinstance(statement, Check):
            return statement if isinstance(statement.describe, Dasher) else None
        return None if isinstance(statement, Call) else statement


def _flows(statement: Statement) -> Sequence[object]:
    if isinstance(statement, Compound):
        return [flow for join in statement.joins for flow in (join.first, join.second)]
    return [statement.view] if isinstance(statement, Alias) else []


def pruned(block: Block, exits: Sequence[Entry]) -> Block:
    """Without what changes neither the `exits` nor memory from outside."""
    defined = {x for statement in walk(block) for x in targets_of(statement)}
    aliases = Aliases([], block)
    written = {root for buffer in written_in(block) for root in aliases.roots(buffer)}
    return drop_dead_code(block, aliases, written - defined, exits)
