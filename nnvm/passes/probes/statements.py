"""Writes the statements of a probe, which computes what is known and moves bits for the rest.

It runs both sides of an open branch, and an open loop until nothing changes. Their stores may or
may not happen in a call, so they add bits and take none away.
"""

import math
from collections.abc import Container
from dataclasses import replace

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.data_flow import Holder
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    Block,
    Buffer,
    Call,
    Check,
    Compound,
    For,
    If,
    Load,
    Statement,
    Store,
    View,
    While,
)
from nnvm.ops import ufuncs
from nnvm.ops.reductions import any_
from nnvm.ops.region import FALSE, FLAG, TRUE, whole
from nnvm.ops.views import broadcast_to
from nnvm.passes.derived_regions.activity import zeros_like
from nnvm.passes.derived_regions.procedures import contents_of, loaded
from nnvm.passes.probes.bit_sets import union
from nnvm.passes.probes.bounds import alias_inside, bounded_stop, view_inside
from nnvm.passes.probes.knowledge import Knowledge
from nnvm.passes.probes.places import Places
from nnvm.passes.probes.values import Values


class ProbeWriter:
    def __init__(self, knowledge: Knowledge, active: Container[Holder]) -> None:
        self._knowledge, self._active = knowledge, active
        self.values = Values(knowledge, active)
        self.places = Places(knowledge, self.values)
        # For each open statement around. That of a loop tells whether a round has added bits.
        self._flags: list[Buffer | None] = []

    def block(self, block: Block) -> Block:
        written: Block = []
        for statement in block:
            if not isinstance(statement, Compound):
                self._compute(statement, written)
                self._move_bits(statement, written)
            elif statement in self._knowledge.open:
                written += self._open(statement)
            else:
                written.append(self._decided(statement))
        return written

    # Branches and loops.

    def _decided(self, statement: Compound) -> Compound:
        known = self.values.known
        statement = statement.with_blocks(list(map(self.block, statement.blocks)), [])
        if not isinstance(statement, For):
            return replace(statement, condition=known(statement.condition))
        loop = replace(statement, start=known(statement.start), stop=known(statement.stop))
        return replace(loop, stop=bounded_stop(loop))

    def _open(self, statement: Compound) -> Block:
        has_grown = None if isinstance(statement, If) else Buffer(FLAG, ())
        self._flags.append(has_grown)
        body = [x for inner in statement.blocks for x in self.block(inner)]
        self._flags.pop()
        if has_grown is None:
            return body
        test: Block = []
        goes_on = contents_of(has_grown, test)
        loop = While(test, goes_on, [Store(whole(has_grown), FALSE), *body], [])
        return [Allocate(has_grown, TRUE), loop]

    # What is known.

    def _compute(self, statement: Statement, written: Block) -> None:
        knowledge, known = self._knowledge, self.values.known
        match statement:
            case Allocate(buffer, contents) if knowledge.knows_items(buffer) and not buffer.grows:
                written.append(Allocate(buffer, known(contents or zeros_like(buffer))))
            case Alias(buffer) if knowledge.knows_items(buffer):
                written.append(alias_inside(statement.rewritten(known)))
            case Load(result, view) if knowledge.knows(result) and _is_empty(view):
                written.append(Allocate(spare := Buffer(result.dtype, result.shape)))
                written.append(Load(result, whole(spare)))
            case Load(result, view) if knowledge.knows(result):
                written.append(Load(result, view_inside(view.rewritten(known), written)))
            case Store(view, value) if knowledge.knows_items(view.buffer) and not _is_empty(view):
                written.append(Store(view_inside(view.rewritten(known), written), known(value)))
            case Check() | Call(arrays=(), results=()) if knowledge.needs_errors:
                if not self._flags and knowledge.knows(*statement.operands()):
                    written.append(statement.rewritten(known))

    # Bits.

    def _move_bits(self, statement: Statement, written: Block) -> None:
        active, places, values = self._active, self.places, self.values
        match statement:
            case Allocate(buffer, contents) if buffer in active and not places.twin(buffer).grows:
                twin = places.twin(buffer)
                written.append(
                    Allocate(twin, values.bits(contents) if contents else zeros_like(twin))
                )
            case Alias(buffer, view) if buffer in active and not self._knowledge.is_blurred(buffer):
                base = view.rewritten(values.known)._replace(buffer=places.twin(view.buffer))
                written.append(alias_inside(Alias(places.twin(buffer), base)))
            case Load(result, view) if result in active and not _is_empty(view):
                values.define(result, places.read(view, written))
            case Store(view, value) if view.buffer in active and not _is_empty(view):
                self._store(view, values.bits(value), written)

    def _store(self, view: View, sets: Entry, written: Block) -> None:
        reach = self.places.reach(view, written)
        sets = self.places.fitted(sets, view, reach)
        flags = self._flags[self._knowledge.depth_of(view.buffer) :]
        if flags or not self.places.is_exact(view):
            before = loaded(reach, written)
            sets = union([before, sets])
            for flag in filter(None, flags):
                has_grown = any_(ufuncs.not_equal(sets, before))
                has_grown = ufuncs.logical_or(contents_of(flag, written), has_grown)
                written.append(Store(whole(flag), has_grown))
        written.append(Store(reach, broadcast_to(sets, shape=reach.shape)))


def _is_empty(view: View) -> bool:
    """Also if it does not fit its buffer, as then no call gets there."""
    pairs = zip(view.moves, view.buffer.shape, strict=True)
    return math.prod(view.shape) == 0 or any(
        size <= (abs(step) * (view.shape[axis] - 1) if axis >= 0 else 0)
        for (axis, step), size in pairs
    )
