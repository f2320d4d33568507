"""Refuses the steps that a plan could not run in their place, or a second run not leave out."""

from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.errors import ForeignCodeError, TraceError
from nnvm.frontend.capture.purity import Manner
from nnvm.frontend.context import TraceContext
from nnvm.frontend.exports import Exports, InSlot
from nnvm.frontend.handlers import is_signal, traced_frames
from nnvm.frontend.known import owner_of
from nnvm.frontend.steps.foreign import Foreign, is_foreign, owner_of_method
from nnvm.frontend.steps.hazards import can_reach, is_value, reach_of
from nnvm.frontend.steps.kept import Container, Contents
from nnvm.frontend.steps.requests import Request
from nnvm.frontend.tracer import Tracer

# Each step is a stage of the plan. With more, the plain function is about as quick.
_MOST_STEPS = 200
REMEDY = (
    "write this step with the functions in docs/operators.md, give it a derivative with "
    "nnvm.register_op, or hold its arguments with nnvm.stop_gradient"
)


class Checks:
    """`called` has the names of the rewritten functions that were called by name.

    `kept` has the slots of the arrays and containers that foreign code has kept.
    """

    def __init__(self, trace: TraceContext[Tracer]) -> None:
        self.called: set[str] = set()
        self.kept: list[int] = []
        self.effect_count = 0
        self._has_stored_a_value = False
        self._kept_contents: list[Contents] = []
        trace.on_exit.append(self._kept_contents.clear)
        self._trace, self._count = trace, 0

    def check_place(self, request: Request, foreign: Sequence[Foreign]) -> None:
        trace, subject = self._trace, f"`{request.name}`"
        if trace.failure is not None:
            raise trace.failure
        self.check_kept()
        if request.mutates and not (foreign[0]._family.is_own and not foreign[0]._family.lent):
            request.manner, request.mutates = Manner.UNKNOWN, False
            request.problem = f"it changes a {type(foreign[0]._example).__name__}"
        has_effects = request.manner is not Manner.PURE or request.mutates
        self.effect_count += has_effects
        error = trace.handlers.passing_error()
        if error and has_effects and (trace.may_run_plain or is_signal(error)):
            raise error
        if request.manner is Manner.INSPECTING:
            raise TraceError(f"{subject} looks at the running frames, or ends them")
        if has_effects and (trace.bodies or not trace.runs_here):
            place = f"inside {trace.bodies[-1].name}" if trace.bodies else "in a graph"
            raise TraceError(
                f"{subject} cannot run {place}, as {request.cause}; move it outside, and keep what "
                "changes in the carry if there is one"
            )
        if trace.control.is_open:
            if not has_effects and any(x._family.is_changing for x in foreign):
                trace.control.refuse("it reads an object that a step in it changes")
            return
        self._count += 1
        if self._count > _MOST_STEPS and trace.may_run_plain:
            raise TraceError(
                f"more than {_MOST_STEPS} of its steps run in Python, as {subject} does"
            )

    def note_kept(self, request: Request, slot: int, container: Container | None) -> None:
        if container is None:
            raise TraceError(f"`{request.name}` runs in Python, and keeps a list or dict of yours")
        self._kept_contents.append(Contents(container))
        self.kept += [slot] if request.manner is Manner.UNKNOWN else []

    def check_kept(self) -> None:
        if any(each.have_changed() for each in self._kept_contents):
            raise TraceError("the function changes a list or dict that foreign code has kept")

    def route_of(self, request: Request) -> frozenset[str] | None:
        """The functions that lead to the step. None for one that a second run may repeat."""
        if not request.is_once:
            return None
        if not self._trace.may_run_plain:
            return frozenset()
        is_seen = request.is_explicit and not self._trace.is_differentiating
        if not is_seen or (route := self._route_to_here()) is None:
            raise TraceError(
                f"`{request.name}` has to run on each call, as {request.cause}, and is reached "
                "other than by plain calls in source that nnvm can read"
            )
        return route

    def _route_to_here(self) -> frozenset[str] | None:
        """A plain run can enter what was called by name, but no property, generator or callback."""
        route = set()
        for frame in traced_frames():
            name = frame.f_code.co_qualname
            while name and name not in self.called:
                name = name.rpartition(".<locals>.")[0]
            if not name:
                return None
            route.add(name)
        return frozenset(route)

    def check_allowed(self, request: Request) -> None:
        if self._trace.is_strict and not request.is_exempt:
            raise TraceError(
                f"`{request.name}` would run in Python, as {request.cause}; with strict=True, that "
                "is an error"
            )

    def check_operands(
        self, request: Request, foreign: Sequence[Foreign], exports: Exports
    ) -> None:
        trace, subject = self._trace, f"`{request.name}`"
        entries = [*exports.outputs, *exports.passed]
        self.check_derivatives(request, foreign, entries)
        if entries and (not trace.runs_here or any(map(trace.is_in_a_body, entries))):
            raise TraceError(
                f"{subject} cannot take traced values here, as {request.cause}; {REMEDY}"
            )
        self.check_allowed(request)
        self.check_objects(request, exports.objects)
        self.check_twins(request, exports.twins)

    def check_derivatives(
        self, request: Request, foreign: Sequence[Foreign], entries: Sequence[Entry]
    ) -> None:
        trace = self._trace
        if any(x._is_tainted for x in foreign) or trace.are_differentiated(entries):
            self._check_display(request)
        # In a loop, a later step of the round comes before it too.
        may_follow = self._has_stored_a_value or trace.control.is_open
        if may_follow and trace.is_differentiating and request.may_read_a_file:
            raise ForeignCodeError(
                f"`{request.name}` may read back a differentiated value that has been written to "
                f"a file; {REMEDY}"
            )

    def _check_display(self, request: Request) -> None:
        if not request.is_display:
            raise ForeignCodeError(
                f"a value that is being differentiated enters `{request.name}`, which runs in "
                f"Python, as {request.cause}; {REMEDY}"
            )
        self._has_stored_a_value |= request.writes_a_file

    def check_twins(self, request: Request, twins: Sequence[object]) -> None:
        """Traced code would not see what the step does to one."""
        changeable = [each for each in twins if not isinstance(each, np.ufunc)]
        if changeable and (request.manner is Manner.UNKNOWN or request.names_a_target):
            kind = changeable[0].__class__.__name__
            raise TraceError(f"`{request.name}` runs in Python, and may change a {kind}")

    def check_objects(self, request: Request, objects: Sequence[object]) -> None:
        is_shown = request.is_display and "file" not in request.kwargs
        if objects and (not is_shown or self._trace.has_waiting_writes()):
            kind = "function" if callable(objects[0]) else type(objects[0]).__name__
            raise TraceError(f"`{request.name}` runs in Python, and would get a {kind} of yours")

    def watched_by(self, request: Request, foreign: Sequence[Foreign]) -> list[int]:
        """The slots of the arrays, besides its operands, that the step may write to."""
        trace, subject = self._trace, f"`{request.name}`"
        is_unknown = request.manner is Manner.UNKNOWN
        written = {memory.slot for memory in trace.callers_memories if memory.version}
        if foreign and not request.is_display:
            self._check_containers_in_reach(subject, foreign)
        if not foreign or not (is_unknown or written) or request.is_display:
            return self.kept if is_unknown else []
        reach = reach_of(x._example for x in foreign)
        reached = [
            slot
            for slot in trace.array_slots
            if any(np.may_share_memory(trace.tape.value(slot), x) for x in reach.arrays)
        ]
        if written.intersection(reached):
            raise TraceError(f"{subject} can reach an array that the function has written to")
        self._guard_apart(foreign, [slot for slot in trace.array_slots if slot in written])
        if not is_unknown:
            return []
        if reach.has_user_code and (trace.may_run_plain or trace.has_waiting_writes()):
            raise TraceError(f"{subject} runs in Python, and can reach code of yours")
        if any(self._may_change_what_was_read(request, each) for each in foreign):
            raise TraceError(f"{subject} may change what the function has read")
        shared = [x for x in trace.array_slots if owner_of(trace.tape.value(x)) is not None]
        if written.intersection(shared):
            raise TraceError(f"{subject} may read an array that the function has written to")
        lent = [slot for each in foreign for slot in each._family.lent]
        return list(dict.fromkeys([*self.kept, *reached, *shared, *lent]))

    def _check_containers_in_reach(self, subject: str, foreign: Sequence[Foreign]) -> None:
        """The function's changes to the caller's lists and dicts wait for its end."""
        trace = self._trace
        changed = {id(holder.real) for holder in trace.capture.holders if any(holder.changes())}
        changed |= {id(trace.tape.value(slot)) for slot, _ in trace.arguments.changes()}
        if changed and changed & reach_of(x._example for x in foreign).addresses:
            raise TraceError(f"{subject} can reach an object that the function has changed")

    def _guard_apart(self, foreign: Sequence[Foreign], written: Sequence[int]) -> None:
        """On a later call, a table may have been built on an array that is written to."""
        tape = self._trace.tape
        for each in map(owner_of_method, foreign) if written else ():
            is_data = is_foreign(each) and is_value(each._example) and each.__class__ is not str
            if is_data and type(each._source) is InSlot:
                tape.expect(tape.call(can_reach, each._source.slot, *written))

    def _may_change_what_was_read(self, request: Request, operand: Foreign) -> bool:
        """A second run would repeat the read, but not the change."""
        if not operand._family.is_read:
            return False
        if not is_value(getattr(operand._example, "__self__", operand._example)):
            return True
        return self._trace.may_run_plain and request.problem.startswith("it changes")
