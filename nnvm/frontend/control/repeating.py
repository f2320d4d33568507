"""Lets a region under a transform run any number of times, as its derivatives and batches do.

So it may have no effects, and may not count on what another region has left in a list.
"""

from collections.abc import Sequence
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Node
from nnvm._core.runtime.growing import GrowingMemory
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control.signals import NeedsPython
from nnvm.frontend.tracer import Tracer
from nnvm.ir.regions.accesses import written_in
from nnvm.ir.regions.statements import (
    MOST_ROWS,
    Allocate,
    Block,
    Buffer,
    Call,
    Compound,
    Load,
    Region,
    Reserve,
    Store,
    View,
    walk,
)
from nnvm.ops.gather import INDEX
from nnvm.ops.region import ZERO, integer, new_index, new_value, row_of, whole

# A list that more regions have written to is left to Python, as each reader would run them all.
MOST_WRITERS = 16


class Piece(NamedTuple):
    """A region with the entries that it takes, without the token."""

    region: Region
    operands: Sequence[Entry]


class Turn(NamedTuple):
    """The tokens that a region takes and gives, and the number of its stage."""

    before: Entry
    after: Entry
    stage: int


class Draws:
    """Splits a region into one that has its effects and records their results, and one that
    takes those from the record."""

    def __init__(self, trace: TraceContext[Tracer], piece: Piece) -> None:
        self._trace, self._piece = trace, piece
        self._addresses: list[Node] = []
        self._operands: list[Entry] = []
        self._starts: Block = []
        self._lookups: Block = []
        self._bodies = self._split(piece.region.body)

    @property
    def recording(self) -> Piece:
        return self._piece_with([*self._starts, *self._bodies[0]], ())

    @property
    def replay(self) -> Piece:
        body = [*self._starts, *self._lookups, *self._bodies[1]]
        return self._piece_with(body, self._piece.region.results)

    def _piece_with(self, body: Block, results: Sequence[Entry | View]) -> Piece:
        region, operands = self._piece
        inputs = [*region.inputs, *self._addresses]
        made = Region(inputs, body, region.updated, results, (), region.blank)
        return Piece(made, [*operands, *self._operands])

    def _split(self, block: Block) -> tuple[Block, Block]:
        recording, replay = Block(), Block()
        for statement in block:
            if isinstance(statement, Compound):
                firsts, seconds = zip(*map(self._split, statement.blocks), strict=True)
                recording.append(statement.with_blocks(firsts, statement.joins))
                replay.append(statement.with_blocks(seconds, statement.joins))
                continue
            recording.append(statement)
            if isinstance(statement, Call) and statement.has_effects:
                for result in statement.results:
                    self._record(result, recording, replay)
            else:
                replay.append(statement)
        return recording, replay

    def _record(self, result: Node | View, recording: Block, replay: Block) -> None:
        value = new_value(result.buffer.dtype, result.shape) if isinstance(result, View) else result
        written, read = (Buffer(value.dtype, (MOST_ROWS, *value.shape)) for _ in range(2))
        address, count, position = self._new_record(value), Buffer(INDEX, ()), new_index()
        self._starts.append(Allocate(count, ZERO))
        self._lookups.append(Reserve(read, address, ZERO))
        following = position + integer(1)
        counting = [
            Load(position, whole(count), None, True),
            Store(whole(count), following, None, True),
        ]
        recording += [*counting, Reserve(written, address, following)]
        replay += [*counting, Load(value, row_of(read, position))]
        if isinstance(result, View):
            recording.append(Load(value, result))
            replay.append(Store(result, value))
        recording.append(Store(row_of(written, position), value))

    def _new_record(self, model: Entry) -> Node:
        trace, tape = self._trace, self._trace.tape
        if not trace.runs_python:
            raise NeedsPython("its derivative would outlast the record of its draws")
        slot = tape.call(GrowingMemory, tape.hold(model.dtype), tape.hold(model.shape))
        trace.records.append(slot)
        self._operands.append(trace.stager.feed(tape.call(GrowingMemory.address, slot), "record"))
        self._addresses.append(new_index())
        return self._addresses[-1]


class Histories:
    """For the memory of each list, the regions that give it its contents."""

    def __init__(self) -> None:
        self._pieces: list[Piece] = []
        self._turns: list[Turn] = []
        self._writers: dict[Buffer, set[int]] = {}

    def count(self, body: Block) -> int:
        return len(self._needed_by(body))

    def _needed_by(self, body: Block) -> set[int]:
        read = {x.view.buffer for x in walk(body) if isinstance(x, Load) and x.view.buffer.grows}
        return {number for buffer in read for number in self._writers.get(buffer, ())}

    def with_earlier(self, piece: Piece) -> Piece:
        """It runs those that it needs first. What they update follows what it updates itself."""
        own, operands = piece.region, list(piece.operands)
        inputs, updated, blank = list(own.inputs), list(own.updated), list(own.blank)
        body: Block = []
        for region, given in (self._pieces[n] for n in sorted(self._needed_by(own.body))):
            updated += [len(inputs) + position for position in region.updated]
            blank += [len(inputs) + position for position in region.blank]
            inputs += region.inputs
            operands += given
            body += region.body
        return Piece(
            Region(inputs, body + own.body, updated, own.results, own.shared, blank), operands
        )

    def token_for(self, piece: Piece, latest: Entry, stage: int) -> Entry:
        """It need not wait for a region that it runs itself, which may then not run at all."""
        turns = [self._turns[number] for number in self._needed_by(piece.region.body)]
        return next((x.before for x in turns if x.after is latest and x.stage == stage), latest)

    def note(self, piece: Piece, turn: Turn) -> None:
        written = [x for x in written_in(piece.region.body) if x.grows]
        writers = {len(self._pieces), *self._needed_by(piece.region.body)}
        for buffer in written:
            self._writers[buffer] = self._writers.get(buffer, set()) | writers
        if written:
            self._pieces.append(piece)
            self._turns.append(turn)
