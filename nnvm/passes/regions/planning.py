"""Chooses the loops that get lanes and threads, and says why the others do not."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from nnvm._core.graph.node import Entry, Fusion
from nnvm._core.graph.source import Source
from nnvm.ir.regions.affine import Affines
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    ArrayWork,
    Block,
    Buffer,
    Call,
    Compound,
    For,
    Join,
    Reserve,
    Shape,
    Statement,
    While,
    walk,
)
from nnvm.passes.regions.costs import Costs
from nnvm.passes.regions.dependence import Conflict, Dependence
from nnvm.passes.regions.distribution import Split
from nnvm.passes.regions.loop_body import LoopBody
from nnvm.passes.regions.recurrences import reduction_of, with_terms
from nnvm.passes.regions.transformer import Transformer
from nnvm.passes.regions.values import has_form, nodes_of
from nnvm.passes.regions.wavefronts import along_antidiagonals

_SHARED_WORK = 100_000  # from which threads pay
_LARGEST_PRIVATE = 2**16  # bytes of an array that each lane has a copy of
_LARGEST_IN_THREAD = 2**26  # bytes of the logs that each thread has a copy of
_SKEWED_ROUND, _FEWEST_SKEWED = 40, 24
_LANES_GAIN = 0.8
# A strip of rounds for lanes fits the first cache. One for threads repays their start.
_SHORT_STRIP, _LONGEST_STRIP, _STRIP_WORK = 512, 2**16, 4_000_000
_PASSING_COST, _THREADED_ROUND, _FEWEST_ROUNDS = 3, 25, 16


class Planner(Transformer):
    """Plans inner loops first. A loop around them takes their lanes away if it makes more of them.

    `obstacles` has what keeps each of the user's loops from either.
    """

    def __init__(
        self, aliases: Aliases, strides: Mapping[Buffer, Shape], vector_bytes: int
    ) -> None:
        super().__init__()
        self._aliases, self._affines = aliases, Affines()
        self.costs = Costs(self._affines, strides, vector_bytes)
        self._around: list[For] = []
        self._obstacles: dict[str, str] = {}

    def plan(self, body: Block) -> Block:
        return self._split_loops(self.block(body), False)

    def compound(self, statement: Compound, written: Block) -> None:
        if not isinstance(statement, For):
            if isinstance(statement, While):
                self._note(statement, "only the end of a round tells whether another follows")
            return super().compound(statement, written)
        self._around.append(statement)
        loop = self.rebuilt(statement)
        self._around.pop()
        assert isinstance(loop, For)
        written.append(self._plan(loop))
        return None

    def _plan(self, loop: For) -> For:
        body = LoopBody(loop)
        if loop.is_rare:
            return loop
        if loop.tiled_steps or loop.is_chunked:
            return self._spread(body)
        conflicts = list(Dependence(body, self._around, self._aliases, self._affines).conflicts())
        serial = [x for x in body.statements if isinstance(x, Call | Reserve)]
        joins = [] if conflicts else loop.joins
        reductions = {join: op for join in joins if (op := reduction_of(join, body))}
        carried = [join for join in loop.joins if join not in reductions]
        if reductions:
            loop, results = with_terms(loop, reductions)
            for result, value in results.items():
                self.rewrite.replace(result, value)
        if obstacle := _describe(serial, conflicts, carried):
            self._note(loop, obstacle)
            return self._skewed(loop) or loop
        return self._spread(LoopBody(loop) if reductions else body)

    def _skewed(self, rows: For) -> For | None:
        """If the table is large, and its items cost more than their scattered loads."""
        columns = rows.body[-1] if rows.body else None
        if not isinstance(columns, For) or self.costs.of_round(columns) < _SKEWED_ROUND:
            return None
        counts = [self.costs.constant_rounds(x) or 0 for x in (rows, columns)]
        if min(counts) < _FEWEST_SKEWED or self._obstacle_to_lanes(LoopBody(rows)):
            return None
        if skewed := along_antidiagonals(rows, self._aliases, self._affines):
            self._obstacles[str(columns.source)] = ""
        return skewed

    def _work(self, loop: For) -> float:
        """The most that is likely."""
        return self._round(loop) * (self.costs.constant_rounds(loop) or loop.most_rounds)

    def _round(self, loop: For) -> float:
        return self.costs.with_lanes(loop) if loop.has_lanes else self.costs.of_round(loop)

    def _spread(self, body: LoopBody) -> For:
        """For a loop whose rounds are independent."""
        loop = body.loop
        assert isinstance(loop, For)
        if obstacle := self._obstacle_to_lanes(body):
            self._note(loop, obstacle)
        elif not loop.is_chunked and self.costs.with_lanes(
            loop
        ) < _LANES_GAIN * self.costs.of_round(loop):
            loop = replace(loop, body=_changed(loop.body, _without_lanes), has_lanes=True)
        has_enough = loop.most_rounds >= 2 and self._work(loop) >= _SHARED_WORK / 4
        if has_enough and not loop.joins and all(map(_runs_in_thread, body.statements)):
            is_few = loop.most_rounds < 8 and any(_takes_threads(x) for x in body.statements)
            is_few &= not loop.is_chunked
            if not is_few and _private_bytes(body) <= _LARGEST_IN_THREAD:
                loop = replace(loop, body=_changed(loop.body, _without_threads), has_threads=True)
        return loop

    def _obstacle_to_lanes(self, body: LoopBody) -> str | None:
        for statement in body.statements:
            if isinstance(statement, ArrayWork):
                return f"its work on whole arrays{_at(statement.source)} has lanes of its own"
            joins = statement.joins if isinstance(statement, Compound) else []
            if isinstance(statement, Alias) or any(isinstance(x.result, Buffer) for x in joins):
                return "it chooses between arrays, or reshapes one"
            if isinstance(statement, Allocate):
                buffer = statement.buffer
                if buffer.size * buffer.dtype.itemsize > _LARGEST_PRIVATE:
                    return "each round makes a large array"
        for node in body.nodes:
            if node.inputs and not has_form(node):
                return f"`{node.op.name}` is a call to a library{_at(node.source)}"
        return None

    # Loops that are independent in part. The outer ones come first, as they offer the most.

    def _split_loops(self, block: Block, is_in_thread: bool) -> Block:
        return [self._split_loop(x, is_in_thread) if isinstance(x, Compound) else x for x in block]

    def _split_loop(self, statement: Compound, is_in_thread: bool) -> Compound:
        if not isinstance(statement, For):
            blocks = [self._split_loops(x, is_in_thread) for x in statement.blocks]
            return statement.with_blocks(blocks, statement.joins)
        if self._may_gain(statement, is_in_thread) and (
            strips := self._split(statement, is_in_thread)
        ):
            return strips
        if statement.has_lanes:
            return statement
        self._around.append(statement)
        body = self._split_loops(statement.body, is_in_thread or statement.has_threads)
        self._around.pop()
        return replace(statement, body=body)

    def _may_gain(self, loop: For, is_in_thread: bool) -> bool:
        if loop.has_lanes:  # A total keeps it from threads.
            is_heavy = self._round(loop) > _THREADED_ROUND and self._work(loop) >= _SHARED_WORK
            return bool(loop.joins) and is_heavy and not is_in_thread
        # The rows of a sparse matrix, say, may all be short.
        is_irregular = is_in_thread and loop.most_rounds > _LONGEST_STRIP
        return (
            not (loop.has_threads or loop.is_rare or is_irregular)
            and self.costs.rounds(loop) >= _FEWEST_ROUNDS
        )

    def _split(self, loop: For, is_in_thread: bool) -> For | None:
        body = LoopBody(loop)
        if any(isinstance(x.result, Buffer) for x in loop.joins):
            return None
        # A check that moved ahead would fail before the effects of earlier rounds.
        if any(
            isinstance(x, Call) and x.has_effects and callable(x.function) for x in body.statements
        ):
            return None
        conflicts = Dependence(body, self._around, self._aliases, self._affines).conflicts()
        ordered = {x for conflict in conflicts for x in conflict}
        ordered.update(x for x in body.statements if isinstance(x, Call | Reserve))
        split = Split(body, ordered, self._aliases)
        if not split.is_possible:
            return None
        front = split.loops(_SHORT_STRIP)[1]
        spread = self._spread(LoopBody(front))
        planned = self._round(spread)
        is_threaded = planned >= _THREADED_ROUND / 4 and planned * loop.most_rounds >= _SHARED_WORK
        is_threaded &= not is_in_thread and all(map(_runs_in_thread, walk(front.body)))
        before = planned if loop.has_lanes else self.costs.of_round(front)
        if before - planned / (1 + is_threaded) < _PASSING_COST * len(split.passed) + 4:
            return None
        strip = min(int(_STRIP_WORK / planned) // 512 * 512 + 512, _LONGEST_STRIP)
        strips, front = split.loops(min(strip if is_threaded else _SHORT_STRIP, loop.most_rounds))
        planned_front = replace(front, has_lanes=spread.has_lanes, has_threads=is_threaded)
        if spread.has_lanes:
            planned_front.body = _changed(planned_front.body, _without_lanes)
        if is_threaded:
            planned_front.body = _changed(planned_front.body, _without_threads)
        return replace(strips, body=[planned_front if x is front else x for x in strips.body])

    # Notes.

    def _note(self, loop: For | While, obstacle: str) -> None:
        self._obstacles.setdefault(str(loop.source), obstacle)

    def notes(self, body: Block) -> list[str]:
        """One for each of the user's loops, as they have been planned."""
        loops: dict[str, list[For | While]] = {}
        for statement in walk(body):
            if isinstance(statement, For | While) and statement.source and not _is_rare(statement):
                loops.setdefault(str(statement.source), []).append(statement)
        return [f"loop at {place}: {self._describe_plan(place, x)}" for place, x in loops.items()]

    def _describe_plan(self, place: str, loops: list[For | While]) -> str:
        counted = [x for x in loops if isinstance(x, For)]
        if steps := max((x.tiled_steps for x in counted), default=0):
            return f"lanes and threads, on tiles that each take {steps} rounds at a time"
        gains = ["lanes"] if any(x.has_lanes for x in counted) else []
        gains += ["threads"] if any(x.has_threads for x in counted) else []
        obstacle, gained = self._obstacles.get(place), " and ".join(gains)
        if not gains:
            return f"no lanes or threads, as {obstacle or 'they would gain nothing here'}"
        if obstacle and len(loops) > 1:
            return f"{gained} for a part of each round; the rest runs in order, as {obstacle}"
        return f"{gained}; no lanes, as {obstacle}" if obstacle else gained


def _is_rare(loop: For | While) -> bool:
    return isinstance(loop, For) and loop.is_rare


def _changed(block: Block, change: Callable[[For], For]) -> Block:
    changed: Block = []
    for statement in block:
        if isinstance(statement, Compound):
            statement = statement.with_blocks(
                [_changed(x, change) for x in statement.blocks], statement.joins
            )
        changed.append(change(statement) if isinstance(statement, For) else statement)
    return changed


def _without_lanes(loop: For) -> For:
    """For one in a loop that has them, where no task can be started either."""
    return replace(loop, has_lanes=False, has_threads=False)


def _without_threads(loop: For) -> For:
    return replace(loop, has_threads=False)


def _runs_in_thread(statement: Statement) -> bool:
    """Tasks cannot be started from one."""
    if not isinstance(statement, ArrayWork):
        return True
    return all(
        x.op.fusion != Fusion.OPAQUE for x in nodes_of(entry for entry, _ in statement.outputs)
    )


def _private_bytes(body: LoopBody) -> int:
    buffers = [x.buffer for x in body.statements if isinstance(x, Allocate)]
    return sum(x.size * x.dtype.itemsize for x in buffers if x.is_log)


def _takes_threads(statement: Statement) -> bool:
    return isinstance(statement, ArrayWork) or (
        isinstance(statement, For) and statement.has_threads
    )


def _at(source: Source | None) -> str:
    return "" if source is None else f" (line {source.line})"


def _describe(
    serial: list[Call | Reserve], conflicts: list[Conflict], carried: list[Join]
) -> str | None:
    if serial:
        action = "appends to a list"
        if isinstance(serial[0], Call):
            action = "calls Python" if callable(serial[0].function) else "draws random numbers"
        return f"it {action}{_at(serial[0].source)}"
    if conflicts:
        writer, other = next((x for x in conflicts if x.writer is not x.other), conflicts[0])
        sources = [getattr(x, "source", None) for x in (writer, other)]
        return f"what one round writes{_at(sources[0])} another may use{_at(sources[1])}"
    if carried:
        sources = [x.second.node.source for x in carried if isinstance(x.second, Entry)]
        noun = "a value" if sources else "an array"
        return (
            f"each round needs {noun} from the one before{_at(next(filter(None, sources), None))}"
        )
    return None
