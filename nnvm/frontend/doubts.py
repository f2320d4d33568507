"""Guards the derivatives of a trace against ties and NaN. docs/kinks.md describes the method.

A first plan only hopes that there are none, and checks. Once one is met, the function is traced
again, with what it takes to evaluate the derivatives nearby.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnvm._core.graph.gradient import find_varying
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Op, as_entry
from nnvm._core.graph.source import user_source
from nnvm.autodiff.derivative_note import Note
from nnvm.autodiff.graph_ties import find_sites
from nnvm.autodiff.reverse_mode import gradients
from nnvm.autodiff.strong_zeros import strong_zeros
from nnvm.autodiff.ties import either
from nnvm.frontend.capture.approach import Restart
from nnvm.frontend.stages import Outcome, whole_part
from nnvm.frontend.syntax.checks import only_raises
from nnvm.ir.regions.statements import Region
from nnvm.ir.registry import OPERATORS
from nnvm.ir.sources import scalar_value
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import where
from nnvm.ops.reductions import any_
from nnvm.ops.region import ZERO
from nnvm.passes.hopes import Hope, unless_tied
from nnvm.passes.limits.guarding import Decision, Subject, find_doubt, moved_by, with_limits
from nnvm.passes.regions.ties import may_have_ties, with_ties_watched

if TYPE_CHECKING:
    from nnvm.frontend.context import ArrayT, TraceContext

# For each derivative, where the value that it is of is finite. It is built only if needed.
Existence = Callable[[], Sequence[Entry]]


class Doubts:
    """`checks` have to be computed by the end of their stage."""

    def __init__(self, trace: "TraceContext[ArrayT]") -> None:
        self._trace = trace
        self.checks: list[Entry] = []
        self.decisions: list[Decision] = []
        self._latest: dict[tuple[str, Op], tuple[Entry, ArrayLike]] = {}  # of each test
        self._origins: dict[Entry, Sequence[Entry]] = {}  # the values that a derivative is of
        self._has_hoped = self._is_for_later = self._is_constraint = False

    @property
    def _is_hopeful(self) -> bool:
        trace = self._trace
        is_dashed = Hope.NO_TIES in trace.capture.approach.abandoned
        return not (is_dashed or trace.calls_python or self._is_for_later)

    def _hope(self) -> None:
        self._has_hoped = self._trace.may_be_surprised = True

    def give_up_hope(self) -> None:
        """For a stage that could not run a second time."""
        if self._has_hoped:
            self._trace.capture.approach.abandoned.add(Hope.NO_TIES)
            self._trace.stop(Restart())

    # While the function runs.

    def note_decision(self, entry: Entry, outcome: Outcome, value: ArrayLike) -> None:
        if self._is_constraint or not self._trace.is_differentiating:
            return
        if outcome is whole_part and entry.type.is_inexact:
            entry = self._trace.to_primitives(ufuncs.trunc(entry))
        elif entry.type.is_inexact:
            return
        decision = Decision(entry, user_source())
        if not (entry.dtype == bool and self._ends_loop(decision, value)):
            self.decisions.append(decision)

    def _ends_loop(self, decision: Decision, value: ArrayLike) -> bool:
        """An iteration ends within its tolerance, which is no coincidence."""
        entry = decision.entry
        # All the tests inside a call of SciPy have one line of the user's.
        test = str(decision.source), entry.node.op
        earlier, before = self._latest.get(test, (entry, value))
        self._latest[test] = entry, value
        return not np.array_equal(value, before) and _length(entry) > _length(earlier)

    @contextlib.contextmanager
    def checking(self, is_constraint: bool) -> Iterator[None]:
        """A branch whose other side raises says where the function is defined, and no more."""
        self._is_constraint = is_constraint
        try:
            yield
        finally:
            self._is_constraint = False

    def watched(self, region: Region, operands: Sequence[Entry]) -> Region:
        if not (self._trace.is_differentiating and may_have_ties(region)):
            return region
        index = IndexedGraph(operands)
        varying = find_varying(index, self._trace.marks_behind(operands))

        def varies(entry: Entry) -> bool:
            return bool(varying[index.entry_id(entry)])

        watched = with_ties_watched(region, operands, varies, self._is_hopeful)
        if watched is not region and self._is_hopeful:
            self._hope()
        return watched

    # Afterwards.

    @contextlib.contextmanager
    def deriving(self, is_for_later: bool = False) -> Iterator[None]:
        """Derivatives are built in here. What `is_for_later` cannot be traced again."""
        self._is_for_later = is_for_later
        try:
            with strong_zeros(self._trace.runs_here and not self._is_hopeful):
                yield
        finally:
            self._is_for_later = False

    def _values_beneath(self, ys: Sequence[Entry]) -> list[Entry]:
        index = IndexedGraph(ys) if self._origins else ()
        inner = [y for x, values in self._origins.items() if x.node in index for y in values]
        return list(dict.fromkeys(inner or ys))

    def unguarded(self, results: Sequence[Entry], ys: Sequence[Entry]) -> list[Entry]:
        """For derivatives that are only differentiated again, by the same arguments."""
        primitives, values = list(map(self._trace.to_primitives, results)), self._values_beneath(ys)
        self._origins.update(dict.fromkeys(primitives, values))
        return primitives

    def guarded(self, note: Note, exist: Existence, decisions: Sequence[Decision]) -> list[Entry]:
        trace = self._trace
        results = list(map(trace.to_primitives, note.results))
        if not (trace.runs_here and results):
            return trace.for_a_later_call(note._replace(results=results))
        values, decisions = self._values_beneath(note.ys), _moving(decisions, note.xs)
        sites = find_sites([*note.ys, *values, *(x.entry for x in decisions)], note.xs)
        if self._is_hopeful:
            results = self._checked(results, find_doubt(results, sites))
        else:
            subject = Subject(note.xs, values, decisions, sites)
            results = with_limits(results, exist(), subject, self._feed)
        return self.unguarded(results, note.ys)

    def _feed(self, array: NDArray[np.int64]) -> Entry:
        tape = self._trace.tape
        return self._trace.stager.feed(tape.in_values(tape.hold(array)), "harmless")

    def _checked(self, results: list[Entry], doubt: Entry) -> list[Entry]:
        trace = self._trace
        if scalar_value(doubt) is not None:
            return results
        self._hope()
        check = trace.to_primitives(unless_tied(ZERO, doubt))
        if not (trace.bodies or trace.control.is_open):
            self.checks.append(check)
            return results
        # Nothing leaves a body but what its results need.
        return [where(ufuncs.equal(check, 0), x, x.dtype.type(0)) for x in results]

    def settle(self, note: Note) -> list[Entry]:
        """For the derivatives that a symbol holds."""
        with self.deriving():
            if note.seeds and not self._is_hopeful:
                note = note._replace(results=gradients(note.ys, note.xs, note.seeds))
            return self.guarded(note, lambda: are_finite_where_used(note), ())


def are_finite_where_used(note: Note) -> list[Entry]:
    """One flag for all the results. Without seeds, all of the values count."""
    faults = [ufuncs.logical_not(OPERATORS["isfinite"](y)) for y in note.ys]
    if note.seeds:
        used = [ufuncs.not_equal(OPERATORS["stop_gradient"](x), 0) for x in note.seeds]
        faults = list(map(ufuncs.logical_and, faults, used))
    return [ufuncs.logical_not(either(map(any_, faults)) or as_entry(False))] * len(note.results)


def _length(entry: Entry) -> int:
    return len(IndexedGraph([entry]).nodes)


def _moving(decisions: Sequence[Decision], xs: Sequence[Entry]) -> list[Decision]:
    if not decisions:
        return []
    moves = moved_by(IndexedGraph([x.entry for x in decisions]), xs)
    return [x for x in decisions if x.entry.node in moves and not only_raises(x.source)]
