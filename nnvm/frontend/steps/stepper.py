"""Runs a call in Python at its place in the plan, and goes on from its result."""

import contextlib
import functools
import operator
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._core.calls.steps import Step, mutables_in
from nnvm._core.calls.trees import fold_tree, leaves_of
from nnvm._core.graph.node import as_entry
from nnvm._core.graph.source import user_source
from nnvm._support.context import ACTIVE_TRACE
from nnvm.errors import ERROR_WATCHER, ForeignCodeError, TraceError
from nnvm.frontend.capture.approach import LATE_TEXT, LAZY_TEXT, Restart
from nnvm.frontend.capture.purity import Manner
from nnvm.frontend.capture.tape import is_plain
from nnvm.frontend.context import TraceContext
from nnvm.frontend.exports import Deferred, Exports, InSlot, Recipe
from nnvm.frontend.fallbacks import Fallback
from nnvm.frontend.steps.callers import caller_for
from nnvm.frontend.steps.checks import REMEDY, Checks
from nnvm.frontend.steps.foreign import Family, Foreign, is_foreign, owner_of_method, stand_in_for
from nnvm.frontend.steps.hazards import is_value
from nnvm.frontend.steps.imports import Imports
from nnvm.frontend.steps.kept import Container
from nnvm.frontend.steps.labelled import Labels
from nnvm.frontend.steps.managers import enter, leave
from nnvm.frontend.steps.requests import Request, Result, request_for, result_of
from nnvm.frontend.traced import are_known
from nnvm.frontend.tracer import Tracer

_KEY, _RESULT, _CHANGES = map(operator.itemgetter, range(3))
_SETTING_PRINT_OPTIONS = (np.printoptions, np.set_printoptions)
_KEPT = "the function writes to an array that foreign code has kept"


class _Operands(Exports):
    """A captured list or dict goes as it is, unless it would miss a write that is waiting.

    `containers` has the traced list or dict behind the slot of each that is made anew, or None
    where that is a copy of one of the caller's.
    """

    def __init__(self, trace: TraceContext[Tracer]) -> None:
        super().__init__(trace)
        self.containers: dict[int, Container | None] = {}

    def _noting(self, recipe: Recipe, container: Container | None) -> Recipe:
        def record() -> int:
            self.containers[slot := recipe()] = container
            return slot

        return record

    def _add_new(self, value: Any) -> Recipe:
        recipe = super()._add_new(value)
        return self._noting(recipe, value) if type(value) in (list, dict) else recipe

    def _add_argument(self, container: object, slot: Recipe) -> Recipe:
        recipe = super()._add_argument(container, slot)
        return self._noting(recipe, None) if self._trace.may_run_plain else recipe

    def _add_captured(self, stand_in: Any, real: object) -> Recipe:
        if type(real) is set:
            self.twins.append(real)
        if type(real) not in (list, dict, set):
            return super()._add_captured(stand_in, real)
        if self._trace.has_waiting_writes():
            return self._noting(self.add(stand_in.copy()), None)
        return functools.partial(self._trace.capture.tape.hold, real)


class Steps:
    """`filters` has those of each `warnings.catch_warnings` that is open."""

    def __init__(self, trace: TraceContext[Tracer]) -> None:
        self.trace = trace
        self.checks = Checks(trace)
        self.filters: list[list[Callable[[], object]]] = []
        self.has_lazy_text = self.has_refused = self.has_foreign = False
        self._families: dict[int, Family] = {}
        self._labels = Labels(self)
        self.reported = 0

    def stand_in(self, slot: int) -> Foreign:
        """For a captured object or an argument."""
        example = self.trace.tape.value(slot)
        self.has_foreign |= not callable(example)
        family = self._families.setdefault(id(example), Family())
        return stand_in_for(self, example, InSlot(slot), family)

    def takes_foreign(self, args: Sequence[object], kwargs: dict[str, object]) -> bool:
        """Whether a call has to be a step for the sake of its arguments."""
        if not self.has_foreign:
            return False
        return any(is_foreign(x) and not callable(x) for x in leaves_of((args, kwargs)))

    # What stand-ins ask for.

    def call(
        self, callee: Any, args: Sequence[object], kwargs: dict[str, object], **traits: Any
    ) -> Any:
        request = request_for(callee, tuple(args), kwargs)
        vars(request).update(traits)
        return self.run(request)

    def read(self, function: Callable[..., object], *args: object) -> Any:
        return self.run(Request(function, args, is_read=True, is_exempt=True))

    def operate(self, function: Callable[..., object], *args: object) -> Any:
        is_exempt = not any(map(self.trace.is_traced, args)) and not any(
            hasattr(type(x), "__array__") for x in args
        )
        return self.run(Request(function, args, is_exempt=is_exempt))

    def change(self, function: Callable[..., object], *args: object) -> Any:
        return self.run(Request(function, args, mutates=True))

    def enter(self, manager: Foreign, is_explicit: bool = False) -> Any:
        journal = InSlot(self.trace.tape.journal_slot())
        if manager._family.is_own:
            raise TraceError(f"the function enters a {type(manager._example).__name__}")
        return self.run(Request(enter, (journal, manager), {}, Manner.OUTSIDE, is_explicit))

    def leave(
        self, manager: Foreign, error: BaseException | None, is_explicit: bool = False
    ) -> Any:
        journal = InSlot(self.trace.tape.journal_slot())
        request = Request(leave, (journal, manager, error), {}, Manner.OUTSIDE, is_explicit)
        request.is_exempt = True
        return self.run(request)

    def settle(self, value: Any, may_be_tainted: bool = False) -> Any:
        """The real number or text. What follows is planned for that alone."""
        if not is_foreign(value):
            return value._concrete() if self.trace.is_traced(value) else value
        if value._is_tainted and not may_be_tainted:
            raise ForeignCodeError(f"text that shows a differentiated value is read; {REMEDY}")
        if not is_value(value._example) or type(value._example).__hash__ is None:
            raise TraceError(f"the function needs a {type(value._example).__name__} as a key")
        (slot,) = self._export([value], _Operands(self.trace))
        return self.trace.branch(self.trace.tape.in_values(slot), _itself)

    def settle_text(self, value: object, is_message: bool = False) -> object:
        """Only the message of an error may show a differentiated value."""
        is_text = is_foreign(value) and value.__class__ is str
        return self.settle(value, is_message) if is_text else value

    def text(self, function: Callable[..., object], parts: Sequence[object]) -> Any:
        """Text is put together when a step needs it, from the values that its parts have now."""
        trace, leaves = self.trace, leaves_of(parts)
        foreign = list(filter(is_foreign, leaves))
        abandoned = trace.capture.approach.abandoned
        is_tainted = any(x._is_tainted for x in foreign) or trace.are_differentiated(
            [as_entry(x) for x in leaves if trace.is_traced(x)]
        )
        is_urgent = LATE_TEXT in abandoned and any(type(x) is Tracer for x in leaves)
        if is_urgent and not is_tainted:
            return self.run(Request(function, tuple(parts), is_exempt=True))
        if not foreign and are_known(leaves):
            return function(*parts)
        if LAZY_TEXT in abandoned and not trace.control.is_open:
            return function(
                *fold_tree(parts, lambda x: self.settle(x) if x.__class__ is str else x)
            )
        if all(is_plain(x) or trace.is_traced(x) or x.__class__ is str for x in leaves):
            self.has_lazy_text = self.has_foreign = True
            frozen = fold_tree(parts, lambda x: x.copy() if type(x) is Tracer else x)
            return stand_in_for(self, "", Deferred(function, *frozen), Family(), is_tainted)
        if not foreign or is_tainted:
            return function(*parts)
        return self.run(Request(function, tuple(parts), is_exempt=True))

    # One step.

    def run(self, request: Request) -> Any:
        trace = self.trace
        trace.check_open()
        try:
            return self._run(request)
        except TraceError:
            self.has_refused = True
            raise

    def _run(self, request: Request) -> Any:
        trace, self.has_foreign = self.trace, True
        if (fused := self._labels.answer(request)) is not None:
            return fused
        abandoned = trace.capture.approach.abandoned
        if LATE_TEXT not in abandoned and any(request.real is x for x in _SETTING_PRINT_OPTIONS):
            abandoned.add(LATE_TEXT)
            trace.stop(Restart())
        foreign = [x for x in (request.callee, *leaves_of(request.operands)) if is_foreign(x)]
        self.checks.check_place(request, foreign)
        if trace.control.is_open and self._belongs_in_region(request):
            return trace.control.record_step(self, request)
        route = self.checks.route_of(request)
        exports = _Operands(trace)
        values = [request.callee, *request.operands]
        if not is_foreign(request.callee):
            values[0] = InSlot(trace.tape.hold(request.callee))
        recipes = list(map(exports.add, values))
        self.checks.check_operands(request, foreign, exports)
        watched = self.checks.watched_by(request, foreign)
        exports.bind(trace.flush(exports.outputs, exports.in_c_order, request.is_once))
        slots = [recipe() for recipe in recipes]
        for each in filter(self._labels.is_fused, map(owner_of_method, foreign)):
            self._labels.forget(each, exports.add(each)())
        step = self.step_for(request, route, len(watched))
        has_journal = route is not None or request.manner is Manner.DRAW
        journal = trace.tape.journal_slot() if has_journal else trace.tape.hold(None)
        outcome = self._run_now(request, step, [journal, *slots, *watched])
        with contextlib.closing(exports):
            return self._go_on(request, foreign, outcome, exports, [*slots[1:], *watched])

    def _belongs_in_region(self, request: Request) -> bool:
        """One that does not can run ahead of it."""
        if request.manner is not Manner.PURE or request.mutates:
            return True
        pending = [request.callee, *leaves_of(request.operands)]
        for value in pending:
            if is_foreign(value) and type(value._source) is Deferred:
                pending += leaves_of(value._source.parts)
            elif self.trace.is_traced(value) and self.trace.control.is_inside(value):
                return True
        return False

    def _export(self, values: Sequence[object], exports: Exports) -> list[int]:
        recipes = list(map(exports.add, values))
        exports.bind(self.trace.flush(exports.outputs, exports.in_c_order, False))
        return [recipe() for recipe in recipes]

    def step_for(
        self, request: Request, route: frozenset[str] | None, watch_count: int = 0
    ) -> Step:
        caller = caller_for(request, self.filters, self.trace.float_checks.has_own_settings)
        is_harmless = request.manner is Manner.OUTSIDE or request.is_read
        return Step(
            caller,
            tuple(request.kwargs),
            route=route,
            draws=request.manner is Manner.DRAW,
            is_read=request.is_read,
            is_discarded=request.is_discarded,
            may_write=request.may_write,
            may_keep=not is_harmless,
            watch_count=watch_count,
        )

    def _run_now(self, request: Request, step: Step, slots: Sequence[int]) -> int:
        """As on a later call, where no trace is running."""
        tokens, start = (ACTIVE_TRACE.set(None), ERROR_WATCHER.set(None)), time.perf_counter()
        try:
            outcome = self.trace.tape.step(step, *slots)
        finally:
            ACTIVE_TRACE.reset(tokens[0])
            ERROR_WATCHER.reset(tokens[1])
        self.report(request, time.perf_counter() - start)
        return outcome

    def report(self, request: Request, seconds: float | None = None) -> None:
        if request.is_exempt and request.manner is not Manner.DRAW:
            return
        trace, source = self.trace, user_source()
        key = (str(source), request.name)
        earlier = trace.fallbacks.get(key)
        if seconds is not None and earlier is not None:
            seconds += earlier.seconds or 0
        is_slow = trace.loop_depth > 0 and not request.is_exempt
        is_slow |= earlier is not None and earlier.is_slow
        self.reported += not request.is_exempt
        trace.fallbacks[key] = Fallback(
            f"`{request.name}`", source, request.cause, None, is_slow, seconds, request.is_exempt
        )

    # What follows it.

    def _go_on(
        self,
        request: Request,
        foreign: Sequence[Foreign],
        outcome: int,
        exports: _Operands,
        slots: Sequence[int],
    ) -> Any:
        trace, tape = self.trace, self.trace.tape
        outline, changed, kept = trace.branch(outcome, _KEY)
        if not kept:
            trace.stager.spent += exports.output_slots
        by_id = {id(tape.value(slot)): (slot, x) for slot, x in exports.sources.items()}
        mutables = mutables_in(tuple(map(tape.value, slots)))
        pairs = [by_id.get(id(each), (None, None)) for each in mutables]
        for number, position in enumerate(changed):
            self._take_write(request, pairs[position][1], position in kept, outcome, number)
        for slot, array in (pairs[position] for position in kept):
            if array is not None and slot is not None:
                array._own_memory().write_refusal = _KEPT
                self.checks.kept += [slot] if request.manner is Manner.UNKNOWN else []
        addresses = {id(mutables[position]) for position in kept}
        for slot, container in exports.containers.items():
            if id(tape.value(slot)) in addresses:
                self.checks.note_kept(request, slot, container)
        if request.manner is Manner.PURE and not request.mutates:
            for each in foreign:
                each._family.is_read = True
        if outline[0] == "raised":
            raise tape.value(outcome)[1]
        self._learn(request, None if changed or kept else result_of(outline))
        if outline[0] == "constant":
            return trace.capture.view(outline[1])
        family = foreign[0]._family if foreign and not request.is_once else Family()
        is_own = not (request.is_once or kept) and request.gives_own_object(foreign)
        imports = Imports(
            self, [array for _, array in pairs], family, lambda: Family(True) if is_own else family
        )
        return imports.value(tape.call(_RESULT, outcome), outline)

    def _learn(self, request: Request, found: Result | None) -> None:
        """A loop may have come to run in Python because of a wrong guess at this result."""
        approach = self.trace.capture.approach
        if self.trace.loop_depth and approach.results.get(request.site) not in (None, found):
            approach.learn(request.site, found)
            self.trace.stop(Restart())

    def _take_write(
        self, request: Request, array: Tracer | None, is_kept: bool, outcome: int, number: int
    ) -> None:
        trace, tape = self.trace, self.trace.tape
        if array is None or is_kept:
            raise TraceError(
                f"`{request.name}` runs in Python, and changes what the function holds"
            )
        contents = tape.call(_contents_left, outcome, tape.hold(number))
        tape.expect_layout(contents)
        array[...] = trace.array_in(contents, None)


def _contents_left(outcome: Any, number: int) -> object:
    return _CHANGES(outcome)[number][1]


def _itself(value: Any) -> Any:
    return value
