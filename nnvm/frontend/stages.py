"""Cuts a trace into stages wherever a value decides what follows, and plans and runs each one.

The traced graph stays whole, so gradients reach across stages. A stage only remembers the arrays
that the function still holds, which later stages then read instead of computing them again.
"""

import contextlib
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.calls.dispatch import DEBUG_NANS, Stage
from nnvm._core.calls.tape import Tape
from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.source import Source, user_source
from nnvm._core.runtime.program import ArrayLayout
from nnvm._support.collection import collection_paused
from nnvm.errors import ForeignValueError, InvalidValueError, RangeError
from nnvm.frontend.footprint import Footprint
from nnvm.frontend.nans import blame_nan, has_nan
from nnvm.frontend.recording import Recording
from nnvm.ir.sources import new_variable
from nnvm.ops.region_rules import RoutineOperator
from nnvm.passes.execution import PLANNING
from nnvm.passes.hopes import Hope
from nnvm.symbolic.graph import Graph

Outcome = Callable[[Any], Hashable]


def whole_part(value: Any) -> int | str:
    """The outcome of `int`. An outcome cannot raise, so NaN and the infinities get a name."""
    number = np.asarray(value).item()
    try:
        return int(number)
    except (ValueError, OverflowError, TypeError):
        return repr(number)


class Notes(NamedTuple):
    """What a later trace needs in order to pass through a stage without planning it again.

    If it `may_rerun`, the plain function can take over after an error of its program. If it
    `is_repeatable`, it can do so at least where an int has outgrown 64 bits.
    """

    progress: Hashable
    kept: tuple[Hashable, ...]
    source: Source | None
    may_rerun: bool = True
    is_repeatable: bool = False

    def lets_python_try(self, error: BaseException) -> bool:
        return self.may_rerun or (self.is_repeatable and isinstance(error, RangeError))


class Link(NamedTuple):
    """A stage, and its place in the tree of plans."""

    branches: dict[Hashable, Stage]
    key: Hashable
    stage: Stage


class Stager:
    """`path` lists the stages so far. A list in `graphs` gets their graphs and arguments.

    `footprint` is what the stages that it has planned keep in memory.
    """

    def __init__(self, tape: Recording, roots: dict[Hashable, Stage], key: Hashable) -> None:
        self.path: list[Link] = []
        self.footprint = Footprint()
        self.is_planning = False  # Then it is too late to add to the stage's tape.
        self.graphs: list[tuple[Graph, list[Any]]] | None = None
        self.may_rerun, self.is_repeatable = True, False
        self.hopes: frozenset[Hope] = frozenset()
        self.failed_run: Notes | None = None  # of the stage whose program has raised
        self._layouts: dict[Node, ArrayLayout] = {}
        self.slots: dict[Node, int] = {}
        self.spent: list[int] = []  # the slots that the next program's stage may empty
        self._tape = tape
        self._branches, self._key = roots, key
        self._first_slot = len(tape.values)
        self._remembered: dict[Entry, Node] = {}

    def feed(self, slot: int, name: str) -> Node:
        """A variable for the array or number in `slot`."""
        layout = ArrayLayout.of(self._tape.values[slot])
        node = new_variable(name, layout.shape, layout.dtype)
        self.slots[node], self._layouts[node] = slot, layout
        return node

    def branch(self, slot: int, outcome: Outcome, progress: Hashable) -> Any:
        """Ends a stage at a value that is already in a slot."""
        tape, progress = self._tape.cut(), (progress, slot, outcome)
        stage = self._reusable(tape, progress) or Stage(
            tape, None, (), slot, Notes(progress, (), user_source()), outcome=outcome
        )
        return self._follow(stage)

    def decide(
        self, entry: Entry, outcome: Outcome, progress: Hashable, held: Mapping[Any, Entry]
    ) -> Any:
        """Ends a stage by computing `entry`. `held` has the live arrays, by serial number."""
        if entry in self.slots:
            return self.branch(self.slots[entry.node], outcome, progress)
        return self._follow(self._compute([entry], (), outcome, progress, held))

    def flush(
        self,
        outputs: Sequence[Entry],
        in_c_order: Sequence[int],
        progress: Hashable,
        held: Mapping[Any, Entry],
    ) -> int:
        """Ends a stage by computing the outputs and all that is held. Returns their first slot."""
        if not outputs and not any(self._is_to_keep(_owner(array)) for array in held.values()):
            return len(self._tape.values)
        stage = self._compute(outputs, in_c_order, _nothing, progress, held)
        self._follow(stage)
        return stage.slot

    def _compute(
        self,
        outputs: Sequence[Entry],
        in_c_order: Sequence[int],
        outcome: Outcome,
        progress: Hashable,
        held: Mapping[Any, Entry],
    ) -> Stage:
        owners = {serial: _owner(array) for serial, array in held.items()}
        tape, progress = self._tape.cut(), (progress, *(x.type for x in outputs), outcome)
        stage = self._reusable(tape, progress) or self._plan_decision(
            tape, outputs, in_c_order, outcome, progress, owners
        )
        self.failed_run, self.spent = stage.notes, []
        stage.compute(self._tape.values)
        self.failed_run = None
        self._remembered = {
            array: node
            for array, node in self._remembered.items()
            if self.slots[node] not in stage.released
        }
        for slot, serial in enumerate(stage.notes.kept, stage.slot + len(outputs)):
            if serial in owners:
                self._remembered[owners[serial]] = self.feed(slot, f"kept{slot}")
        return stage

    def finish(
        self,
        outputs: Sequence[Entry],
        build_result: Callable[[int], int],
        in_c_order: Sequence[int] = (),
        donated: Mapping[Node, int] | None = None,
    ) -> Any:
        """Plans and runs the last stage. `build_result` gets the slot of the first output.

        Each `donated` argument has the position of the output that may be computed in its memory.
        """
        tape, values = self._tape.cut(), self._tape.values
        program, inputs = self._plan(outputs, in_c_order, donated)
        first_output = len(values)
        notes = self.failed_run = Notes(None, (), None, self.may_rerun, self.is_repeatable)
        if program is not None:
            values += program.run([values[slot] for slot in inputs])
        self.failed_run = None
        if DEBUG_NANS.get() and any(map(has_nan, values[first_output:])):
            blame_nan(outputs, {node: values[slot] for node, slot in self.slots.items()})
        slot = self._tape.in_values(build_result(first_output))
        stage = Stage(tape, program, inputs, slot, notes, epilogue=self._tape.cut())
        self.path.append(Link(self._branches, self._key, stage))
        return values[slot]

    def _plan_decision(
        self,
        tape: Tape,
        outputs: Sequence[Entry],
        in_c_order: Sequence[int],
        outcome: Outcome,
        progress: Hashable,
        owners: Mapping[Any, Entry],
    ) -> Stage:
        kept = {array: serial for serial, array in owners.items() if self._is_to_keep(array)}
        program, inputs = self._plan([*outputs, *kept], in_c_order)
        alive = set(owners.values())
        released = [self.slots[n] for array, n in self._remembered.items() if array not in alive]
        released += self.spent
        notes = Notes(
            progress, tuple(kept.values()), user_source(), self.may_rerun, self.is_repeatable
        )
        slot = len(self._tape.values)
        return Stage(tape, program, inputs, slot, notes, outcome=outcome, released=tuple(released))

    def _is_to_keep(self, array: Entry) -> bool:
        return (
            bool(array.node.inputs) and _can_be_kept(array.node) and array not in self._remembered
        )

    def _plan(
        self,
        outputs: Iterable[Entry],
        in_c_order: Sequence[int] = (),
        donated: Mapping[Node, int] | None = None,
    ) -> tuple[Any, tuple[int, ...]]:
        if self._remembered:
            outputs = self._from_remembered(list(outputs))
        graph = Graph(outputs)
        if not graph.outputs:
            return None, ()
        graph.attrs["input_layouts"] = MappingProxyType(self._layouts)
        graph.attrs["outputs_in_c_order"] = tuple(in_c_order)
        graph.attrs["hopes"] = self.hopes
        if donated:
            graph.attrs["donated"] = MappingProxyType(donated)
        with collection_paused(), self.planning():
            graph = graph.apply(PLANNING)
            self.footprint.add_graph(graph.index)
            program, inputs = graph.attrs["program"], graph.attrs["program_inputs"]
            kept = None if self.graphs is None else graph
            del graph
        slots = tuple(map(self.slot_of, inputs))
        if self.graphs is not None and kept is not None:
            self.graphs.append((kept, [self._tape.values[slot] for slot in slots]))
        return program, slots

    def _from_remembered(self, outputs: Sequence[Entry]) -> list[Entry]:
        """A region that runs again for another output must not repeat the effects before it."""
        remembered = self._remembered
        rewrite = Rewriter(None, {x: y for x, y in remembered.items() if x.node.num_outputs == 1})
        regions = {x.node for x in remembered if x.node.num_outputs > 1}
        needed = _nodes_behind(outputs, remembered) if regions else []
        for node in regions.difference(needed):
            rewrite.replace(node, [remembered.get(x, x) for x in node.outputs])
        for node in filter(regions.__contains__, needed):
            rewrite.replace(node, [remembered.get(x) or rewrite(x) for x in node.outputs])
        return list(map(rewrite, outputs))

    @contextlib.contextmanager
    def planning(self) -> Iterator[None]:
        self.is_planning = True
        try:
            yield
        except InvalidValueError:  # a setting, which no other way of running would get round
            self.failed_run = Notes(None, (), None, may_rerun=False)
            raise
        finally:
            self.is_planning = False

    def slot_of(self, node: Node) -> int:
        if node not in self.slots:
            raise ForeignValueError(
                f"'{node.name}' belongs to a symbol, to another call or to the inside of a "
                "loop; pass it as an argument, or return it from there"
            )
        return self.slots[node]

    def _reusable(self, tape: Tape, progress: Hashable) -> Stage | None:
        """The stage that an earlier trace left here, if its guards hold and it got as far."""
        stage = self._branches.get(self._key)
        if stage is None or stage.notes.progress != progress or len(stage.tape) != len(tape):
            return None
        return stage if stage.tape.agrees(self._tape.values, self._first_slot) else None

    def _follow(self, stage: Stage) -> Any:
        """Goes on to the branch that the stage's value selects, and returns that value."""
        value = self._tape.values[stage.slot]
        key = stage.outcome(value)
        self.footprint.add_data(key)
        self.path.append(Link(self._branches, self._key, stage))
        self._branches, self._key = stage.branches, key
        self._first_slot = len(self._tape.values)
        return value


def _nothing(value: object) -> None:
    return None


def _nodes_behind(outputs: Sequence[Entry], known: Container[Entry]) -> list[Node]:
    """Those that have to run, inputs first."""
    order, seen = [], set()
    pending = [(x.node, False) for x in outputs if x not in known]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((x.node, False) for x in node.inputs if x not in known)]
    return order


def _can_be_kept(node: Node) -> bool:
    return node.num_outputs == 1 or isinstance(node.op, RoutineOperator)


def _owner(entry: Entry) -> Entry:
    """The computed array behind a view, which is all that needs keeping."""
    while entry.node.op.fusion in (Fusion.VIEW, Fusion.RESHAPE):
        entry = entry.node.inputs[0]
    return entry
