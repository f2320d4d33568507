"""Opens and closes the regions of a trace, and makes the attempts at each construct."""

import enum
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry
from nnvm._core.graph.source import user_source
from nnvm._support.float_errors import asked_modes
from nnvm.errors import AliasingError, NNVMError
from nnvm.frontend.capture.approach import Restart
from nnvm.frontend.capture.origin import is_installed_file
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control import exits
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.closing import Closing
from nnvm.frontend.control.exits import Exit, Outcome
from nnvm.frontend.control.kinds import Number, number_of, stand_in
from nnvm.frontend.control.lists import GrowingList, Swaps
from nnvm.frontend.control.numbers import Numbers, truth_of
from nnvm.frontend.control.recorder import Recorder
from nnvm.frontend.control.repeating import Histories
from nnvm.frontend.control.signals import NeedsMemory, NotCompilable, Raised
from nnvm.frontend.control.state import State
from nnvm.frontend.control.tracing import Side, Site, Tracing
from nnvm.frontend.fallbacks import Fallback
from nnvm.frontend.handlers import traced_frames
from nnvm.frontend.number import TracedNumber
from nnvm.frontend.scalar import TracedTruth
from nnvm.frontend.tracer import Tracer
from nnvm.ir.regions.statements import Buffer, Statement, Target
from nnvm.ops.region import whole

T = TypeVar("T")
# It may raise to have a loop unrolled. It gets the statement, and the region if that ends there.
Review = Callable[[Statement, Closing | None], None]

NO_SITE = Site()
_DEEPEST_RECURSION = 3


class Mode(enum.Enum):
    """A trace starts again in the next mode if it cannot keep track of aliases."""

    APART = enum.auto()  # Each outermost loop or branch is a region.
    WHOLE = enum.auto()  # The function is one region, in which arrays are pointers throughout.
    SHARED = enum.auto()  # The same, and the caller's arrays overlap.
    PYTHON = enum.auto()  # There are no regions.


class Regions:
    """`arrays` belongs to the region that is open, if one is.

    `depth` counts the transforms around the latest region. In the mode `WHOLE`, the function that
    is one region is the one at `whole_depth`.
    """

    def __init__(self, trace: TraceContext[Tracer]) -> None:
        self.trace, self.mode = trace, Mode.PYTHON
        self.arrays: Arrays | None = None
        self.count = 0  # of the regions in the graph
        self.depth = self.whole_depth = 0
        self.histories = Histories()
        self.is_folding = False  # whether constants are being computed in Python
        self._states: list[tuple[Hashable, State]] = []
        self._failed: dict[Hashable, NotCompilable] = {}

    @property
    def is_recording(self) -> bool:
        return self.arrays is not None and self.trace.transform_depth == self.arrays.recorder.depth

    @property
    def is_suspended(self) -> bool:
        """A transform works on a graph, which may hold whole regions but no part of one."""
        return self.arrays is not None and not self.is_recording

    @property
    def can_compile(self) -> bool:
        is_barred = self.is_folding or not all(body.takes_regions for body in self.trace.bodies)
        return self.mode is not Mode.PYTHON and not is_barred

    def is_inside(self, entry: Entry) -> bool:
        """Whether it has no value until the open region runs."""
        slots = self.trace.stager.slots
        return self.arrays is not None and any(
            x not in slots for x in IndexedGraph([entry]).variables
        )

    def attempt(
        self,
        key: Hashable,
        roots: Sequence[object],
        site: Site,
        action: Callable[[Tracing], T],
        review: Review | None = None,
    ) -> T:
        """Raises `NotCompilable`, with nothing changed, if the construct has to run in Python."""
        trace, is_outermost = self.trace, not self.is_recording
        enclosing, serial = self.arrays, trace.block_serial
        if failure := self._failed.get((key, is_outermost)):
            raise failure
        if is_outermost:
            self._open()
        assert self.arrays is not None
        self.arrays.materialize_all()
        recorder, swaps, earlier = self.arrays.recorder, Swaps(self.arrays), trace.failure
        try:
            return self._until_lists_settle(key, roots, site, action, review, swaps)
        except (NotCompilable, Exception) as error:
            if isinstance(error, AliasingError) and self.mode is Mode.APART and self.count:
                raise
            failure = _as_failure(error)
        except (Raised, NeedsMemory) as signal:
            if not is_outermost:
                raise
            failure = NotCompilable("it raises" if type(signal) is Raised else "it changes a list")
        finally:
            if is_outermost:
                self.arrays, trace.block_serial = enclosing, serial
                if enclosing is not None:
                    enclosing.recorder.inner = None
        swaps.undo()
        if isinstance(trace.failure, Restart):
            raise trace.failure
        recorder.failure, trace.failure = None, earlier
        raise failure.with_traceback(None)

    def give_up(self, key: Hashable, failure: NotCompilable) -> None:
        """The construct has run in Python, and will do so each time that the trace meets it."""
        self._failed[key, not self.is_recording] = failure.with_traceback(None)

    def report(
        self, key: Hashable, subject: str, failure: NotCompilable, is_slow: bool = False
    ) -> None:
        source = user_source()
        # Such a branch only selects a plan, and is not the user's to change.
        frame = next(traced_frames(), None)
        is_theirs = frame is not None and is_installed_file(frame.f_code.co_filename)
        is_exempt = is_theirs and subject == "the branch"
        fallback = Fallback(
            subject, source, failure.cause, failure.source, is_slow, None, is_exempt
        )
        if is_slow or key not in self.trace.fallbacks:
            self.trace.fallbacks[key] = fallback

    def _open(self) -> None:
        if asked_modes():
            raise NotCompilable("floating-point errors are set to raise")
        trace, recorder, enclosing = self.trace, Recorder(self.trace), self.arrays
        if enclosing is None:
            self.depth, trace.region_serial = recorder.depth, trace.count
        else:
            enclosing.materialize_all()
            enclosing.recorder.inner = recorder
        self.arrays = Arrays(recorder, Numbers(recorder, self._choose_number), enclosing)
        trace.block_serial = trace.count

    def _until_lists_settle(
        self,
        key: Hashable,
        roots: Sequence[object],
        site: Site,
        action: Callable[[Tracing], T],
        review: Review | None,
        swaps: Swaps,
    ) -> T:
        assert self.arrays is not None
        if sum(key == other for other, _ in self._states) >= _DEEPEST_RECURSION:
            raise NotCompilable("it is recursive")
        scope = self.arrays.recorder.scopes[-1]
        scope.entered[key] += 1
        place, is_outermost = (
            (scope.place, key, scope.entered[key]),
            len(self.arrays.recorder.scopes) == 1,
        )

        def bind(targets: list[Target]) -> list[Entry | Tracer]:
            return self._bind(targets, review, is_outermost)

        while True:
            state = State(roots, self.trace.capture)
            self._states.append((key, state))
            try:
                return action(Tracing(self.arrays, state, site, place, bind))
            except NeedsMemory as need:
                *outer, _ = self._states
                for _, each in self._states:
                    each.find_holders()
                if any(each.holds(need.items) for _, each in outer) or not state.holds(need.items):
                    state.release()
                    raise
                swaps.wanted = need.take()
            finally:
                self._states.pop()
            self.arrays.recorder.hints.clear()
            swaps.make(state)

    def _bind(
        self, targets: list[Target], review: Review | None, is_outermost: bool
    ) -> list[Entry | Tracer]:
        assert self.arrays is not None
        recorder = self.arrays.recorder
        statements = recorder.scopes[-1].statements
        results = [whole(x) if isinstance(x, Buffer) else x for x in targets]
        closing = Closing(self.arrays, results, self.histories) if is_outermost else None
        if review is not None:
            statement = statements.pop()
            review(statement, closing)
            statements.append(statement)
        if closing is None:
            return [self.arrays.tracer_for(x) if isinstance(x, Buffer) else x for x in targets]
        self.count += 1
        return closing.finish()

    # Branches.

    def truth(self, value: object) -> Entry | bool:
        """A plain one, unless a branch on it can be compiled."""
        value = value.length if type(value) is GrowingList else value
        is_setting = type(value) is TracedNumber and self.arrays is None
        if not self.trace.is_traced(value) or is_setting or not self.can_compile:
            return bool(value)
        if (number := number_of(value)) is not None:
            return truth_of(self.arrays.numbers.integers.exact(number) if self.arrays else number)
        if type(value) is not Tracer or value._is_known or value.size != 1:
            return bool(value)
        return self.truth(value.reshape(())[()])

    def decide(self, condition: Entry) -> bool:
        return bool(TracedTruth(self.trace, condition))

    def branch(
        self,
        condition: Entry,
        if_true: Side | None,
        if_false: Side | None,
        site: Site,
        key: Hashable,
    ) -> Outcome:
        def trace_sides(tracing: Tracing) -> Outcome | bool:
            """A truth value tells which side is left to run, as the other raises."""
            paths = []
            for holds, side in ((True, if_true), (False, if_false)):
                paths.append(tracing.side(condition, holds, side))
                if not paths[-1].codes:
                    if is_outermost:
                        raise Raised
                    tracing.raise_if(condition, holds, paths[-1])
                    return not holds
            return tracing.merge(condition, *paths)

        is_outermost, raises = not self.is_recording, False
        try:
            outcome = self.attempt(key, (if_true, if_false), site, trace_sides)
        except NotCompilable as failure:
            if self.is_inside(condition):
                raise
            self.give_up(key, failure)
            if not (raises := failure.cause == "it raises"):
                self.report(key, "the branch", failure)
            outcome = None
        else:
            if not isinstance(outcome, bool):
                return outcome
        with self.trace.doubts.checking(raises):
            holds = self.decide(condition) if outcome is None else outcome
        side = if_true if holds else if_false
        return side() if side else None

    def choose(
        self, condition: Entry, if_true: Callable[[], T], if_false: Callable[[], T], key: Hashable
    ) -> T:
        def giving(compute: Callable[[], T]) -> Side:
            return lambda: Exit.sure(exits.RETURN, compute())

        outcome = self.branch(condition, giving(if_true), giving(if_false), NO_SITE, key)
        assert outcome is not None
        return outcome.value  # type: ignore[return-value]

    def _choose_number(
        self, condition: Entry, if_true: Callable[[], Number], if_false: Callable[[], Number]
    ) -> Number:
        trace = self.trace
        sides = (lambda: stand_in(trace, if_true()), lambda: stand_in(trace, if_false()))
        number = number_of(self.choose(condition, *sides, key=object()))
        assert number is not None
        return number

    def enclose(self, compute: Callable[[], T], *roots: object) -> T:
        """Runs it in a region of its own."""
        return self.attempt(object(), roots, NO_SITE, lambda tracing: tracing.enclose(compute))


def _as_failure(error: BaseException) -> NotCompilable:
    """An error may be due to the stand-ins, or lie on a path that is never taken."""
    if isinstance(error, NotCompilable):
        return error
    text = error.message if isinstance(error, NNVMError) else str(error)
    failure = NotCompilable(f"tracing it raises {type(error).__name__}: {text}")
    failure.source = None
    return failure
