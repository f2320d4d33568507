"""Steps in a region. The program calls Python with its values, and goes on from the result."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nnvm._core.calls.journal import Journal, journal_at
from nnvm._core.calls.steps import Outline, Step
from nnvm._core.calls.trees import join, leaves_of, split
from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.source import user_source
from nnvm.frontend.capture.approach import Surprise
from nnvm.frontend.capture.purity import Manner
from nnvm.frontend.capture.tape import is_plain
from nnvm.frontend.control.arrays import Arrays
from nnvm.frontend.control.kinds import Kind, Number, number_of, stand_in, with_kind
from nnvm.frontend.exports import Deferred, InSlot
from nnvm.frontend.steps.foreign import is_foreign
from nnvm.frontend.steps.requests import Request, Result, result_of
from nnvm.frontend.steps.stepper import Steps
from nnvm.frontend.tracer import Tracer
from nnvm.ir.regions.statements import Allocate, Buffer, Call, View
from nnvm.ops.region import new_value, whole

# From the journal and the program's values to a real object.
Reader = Callable[[Journal, tuple[Any, ...]], object]

_FIRST_GUESS: Result = ("number", float)


class Operands:
    """What a call of Python's needs from the program: `scalars`, and copies of arrays in `views`.

    The last scalar is the address of the call's journal, if that is used.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.scalars: list[Entry] = []
        self.views: list[View] = []
        self.contents: list[Entry] = []
        self.objects: list[object] = []
        self._arrays, self._trace = arrays, arrays.recorder.trace
        self._journal: list[Entry] = []

    def use_journal(self) -> None:
        if not self._journal:
            tape = self._trace.tape
            self._journal = [address_entry(self._arrays, tape.call(id, tape.journal_slot()))]

    def add(self, value: Any) -> Reader:
        if is_plain(value) or type(value) is type or isinstance(value, np.dtype):
            return lambda *_: value
        if (number := number_of(value)) is not None:
            return self._add_number(number)
        if issubclass(type(value), Tracer):
            return self._add_array(value)
        value = value._source if is_foreign(value) else value
        if type(value) is InSlot:
            return self._lend(value.slot)
        if type(value) is Deferred:
            return self._made_by(value.build, value.parts)
        capture = self._trace.capture
        if capture.is_stand_in(value) and value.__class__ not in (list, dict):
            self.objects.append(capture.real_behind(value))
            return self._lend(capture.tape.hold(capture.real_behind(value)))
        parts = split(value.copy() if capture.is_stand_in(value) else value)
        if parts is None or not is_plain(parts[0][1]):
            self._arrays.recorder.refuse(f"Python would get a {value.__class__.__name__} from it")
        (cls, names), children = parts
        return self._made_by(functools.partial(join, (capture.real_behind(cls), names)), children)

    def _add_number(self, number: Number) -> Reader:
        position = len(self.scalars)
        self.scalars.append(self._arrays.numbers.integers.exact(number).entry)
        if len(number.kinds) > 1:
            self.scalars.append(number.tag_entry)
            return lambda _, values: with_kind(values[position], int(values[position + 1]))
        (kind,) = number.kinds
        cls = type(kind.dtype.type().item()) if kind.is_python else kind.dtype.type
        return lambda _, values: cls(values[position])

    def _add_array(self, array: Tracer) -> Reader:
        contents, buffer = array.to_entry(), Buffer(array.dtype, array.shape)
        self._arrays.recorder.emit(Allocate(buffer, contents))
        self.views.insert(0, whole(buffer))
        self.contents.append(contents)
        position = -len(self.views)
        return lambda _, values: np.asarray(values[position])

    def _made_by(self, build: Callable[..., object], parts: Sequence[object]) -> Reader:
        readers = list(map(self.add, parts))
        return lambda journal, values: build(*[read(journal, values) for read in readers])

    def _lend(self, slot: int) -> Reader:
        tape = self._trace.tape
        if slot < 0:
            constant = tape.value(slot)
            return lambda *_: constant
        self.use_journal()
        tape.call(_lend, tape.journal_slot(), tape.hold(slot), slot)
        return lambda journal, *_: journal.lent[slot]

    def record(
        self,
        run: Callable[..., object],
        readers: Sequence[Reader],
        results: Sequence[Node | View] = (),
        has_effects: bool = True,
    ) -> None:
        """The program calls `run(journal, *objects)`, which gives a tuple of the results."""
        address = len(self.scalars) if self._journal else None

        def call(*values: Any) -> object:
            journal: Any = None if address is None else journal_at(values[address])
            return run(journal, *[read(journal, values) for read in readers])

        parts = (*self.scalars, *self._journal), tuple(self.views), tuple(results)
        self._arrays.recorder.emit(Call(call, *parts, user_source(), has_effects))


def address_entry(arrays: Arrays, slot: int) -> Entry:
    trace = arrays.recorder.trace
    return trace.stager.feed(trace.tape.call(np.int64, slot), f"address{slot}")


def _lend(journal: Journal, key: int, value: object) -> None:
    journal.lent[key] = value


def record_step(arrays: Arrays, steps: Steps, request: Request) -> object:
    recorder, trace = arrays.recorder, arrays.recorder.trace
    recorder.check_uncaught()
    expected = _expected_result(arrays, request)
    foreign = [x for x in (request.callee, *leaves_of(request.operands)) if is_foreign(x)]
    if request.mutates or request.is_managing or steps.checks.watched_by(request, foreign):
        recorder.refuse(f"`{request.name}` may change what the function holds")
    route, operands = steps.checks.route_of(request), Operands(arrays)
    operands.use_journal()
    callee = request.callee
    if not is_foreign(callee):
        callee = InSlot(trace.tape.hold(callee))
    readers = list(map(operands.add, (callee, *request.operands)))
    steps.checks.check_derivatives(request, foreign, [*operands.scalars, *operands.contents])
    steps.checks.check_allowed(request)
    steps.checks.check_objects(request, operands.objects)
    for each in foreign if request.manner is Manner.UNKNOWN else ():
        each._family.is_changing = True
    may_write = request.may_write and bool(operands.views)
    trace.may_be_surprised |= may_write or not request.is_discarded
    results = _targets_for(arrays, expected)
    step = steps.step_for(request, route)
    operands.record(functools.partial(_run, step, request.site, expected), readers, results)
    steps.report(request)
    return _stand_in_for(arrays, expected, iter(results))


def _expected_result(arrays: Arrays, request: Request) -> Result:
    """It is guessed at first, and learnt from the first call."""
    recorder, trace = arrays.recorder, arrays.recorder.trace
    results = trace.capture.approach.results
    if request.is_discarded or request.real is print:
        expected = results.get(request.site, ("constant", None))
    elif not trace.loop_depth or trace.control.shares_arguments:
        expected = None
    else:
        expected = results.setdefault(request.site, _FIRST_GUESS)
    if expected is None:
        recorder.refuse(f"it cannot hold what `{request.name}` gives or changes")
    return expected


def _run(
    step: Step, site: object, expected: Result, journal: Journal, *operands: object
) -> tuple[object, ...]:
    (outline, changed, kept), result, _, _ = step(journal, *operands)
    if outline[0] == "raised":
        raise result
    if changed or kept:
        raise Surprise(site, None)
    if outline != expected and (found := result_of(outline)) != expected:
        raise Surprise(site, found)
    if expected[0] == "tree":
        return tuple(leaf for leaf in leaves_of(result) if leaf is not None)
    return () if result is None else (result,)


def _targets_for(arrays: Arrays, expected: Outline) -> list[Node | View]:
    if expected[0] == "number":
        return [new_value(np.dtype(expected[1]))]
    if expected[0] == "array":
        buffer = Buffer(*expected[1:])
        arrays.recorder.emit(Allocate(buffer))
        return [whole(buffer)]
    parts = expected[2] if expected[0] == "tree" else ()
    return [target for part in parts for target in _targets_for(arrays, part)]


def _stand_in_for(arrays: Arrays, expected: Outline, targets: Iterator[Any]) -> object:
    if expected[0] == "number":
        kind = Kind(np.dtype(expected[1]), not issubclass(expected[1], np.generic))
        return stand_in(arrays.recorder.trace, Number(next(targets), (kind,)))
    if expected[0] == "array":
        return arrays.tracer_for(next(targets).buffer)
    if expected[0] == "tree":
        return join(expected[1], *[_stand_in_for(arrays, x, targets) for x in expected[2]])
    return None
