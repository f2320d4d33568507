"""Turns what a traced function returned, and what it wrote, into the end of its last stage."""

from functools import partial
from typing import Any

from nnvm._core.calls.targets import write_window
from nnvm._core.graph.node import Node
from nnvm.errors import TraceError
from nnvm.frontend.arguments import refill_argument
from nnvm.frontend.capture.approach import Restart
from nnvm.frontend.capture.holders import Change, Store
from nnvm.frontend.context import TraceContext
from nnvm.frontend.exports import Exports, InSlot, Recipe, is_array
from nnvm.frontend.memory import Memory
from nnvm.frontend.rule_guards import check_unchanged
from nnvm.frontend.tracer import Tracer
from nnvm.frontend.write_back import changes_of

_SHARED = "the function stores a view of an array that it also hands out or was given"


class Results(Exports):
    """`record` puts the making of the result on the tape, and then the writes."""

    def __init__(self, trace: TraceContext[Tracer], result: Any) -> None:
        super().__init__(trace)
        self._written = [memory for memory in trace.callers_memories if memory.version]
        self._changes = [
            (memory, step, self.add_entry(contents))
            for memory in self._written
            for step, contents in changes_of(memory)
        ]
        self._deliveries = [(deliver, self.add_entry(entry)) for deliver, entry in trace.deliveries]
        self._stored: set[Memory] = set()
        self._is_storing = True
        self._stores = list(map(self._add_store, _changes_to_store(trace)))
        self._is_storing = False
        self._result = self.add(result)
        self.outputs += [*trace.unused_checks(self.outputs), *trace.doubts.checks]
        self.outputs += [trace.effects] if trace.effects else []

    def _add_store(self, change: Change) -> tuple[Store, list[Recipe]]:
        hold, is_slot = self._trace.capture.tape.hold, type(change.real) is InSlot
        owner = self.add(change.real) if is_slot else partial(hold, change.real)
        return change.store, [owner, partial(hold, change.key), self.add(change.value)]

    def donations(self) -> dict[Node, int]:
        """The arguments that loops update, with the outputs that hold their new contents."""
        trace = self._trace
        if not (trace.writes_back and trace.effects) or (trace.calls_python and trace.rule_guards):
            return {}
        if trace.may_be_surprised:
            return {}
        arguments = {slot: node for node, slot in trace.stager.slots.items()}
        return {
            arguments[memory.slot]: position
            for position, (memory, step, _) in enumerate(self._changes)
            if step is None and memory.slot in arguments
        }

    @property
    def has_stores(self) -> bool:
        return bool(self._stores)

    def add(self, value: object) -> Recipe:
        """Each array of a result is one of its own, unless the function has stored it too."""
        if is_array(value) and not self._is_storing and id(value) not in self._recipes:
            return self._add(value)
        return super().add(value)

    def _is_up_to_date(self, memory: Memory) -> bool:
        """An argument that was written to is returned as itself, as in NumPy."""
        if memory in self._written or memory in self._trace.control.direct_writes:
            return True
        return not memory.version and self._is_storing

    def _as_output(self, array: Any) -> Recipe:
        memory = array._memory if type(array) is Tracer else None
        if memory is not None:
            if memory in self._stored or (self._is_storing and memory.slot is not None):
                raise TraceError(_SHARED)
            if self._is_storing:
                self._stored.add(memory)
        return super()._as_output(array)

    def _add_argument(self, container: object, slot: Recipe) -> Recipe:
        if self._is_storing or self._trace.arguments.has_changed(container):
            return self.add(InSlot(slot()))
        return self._add_new(container)

    def record(self, first_output: int) -> int:
        """Returns the slot of the result."""
        trace, tape = self._trace, self._tape
        self.bind(first_output)
        for guards in trace.rule_guards.values() if trace.calls_python else ():
            tape.call(check_unchanged, tape.hold(guards.tape))
        result = self._result()
        stores = [(store, [part() for part in parts]) for store, parts in self._stores]
        if not trace.writes_back:
            return result
        for deliver, contents in self._deliveries:
            tape.call(deliver, contents())
        # Last, since a tape that fails is followed by a new trace, which must see the old values.
        result, trace.is_committed = tape.in_values(result), True
        for memory, step, contents in self._changes:
            assert memory.slot is not None
            window, shape = (None, ()) if step is None else (step.window, step.shape)
            tape.call(write_window, memory.slot, tape.hold(window), tape.hold(shape), contents())
        for store, slots in stores:
            tape.call(store, *slots)
        return result


def _changes_to_store(trace: TraceContext[Tracer]) -> list[Change]:
    changes = trace.capture.changes()
    arguments = [
        Change(refill_argument, InSlot(slot), None, contents)
        for slot, contents in trace.arguments.changes()
    ]
    if (changes or arguments) and not trace.runs_python:
        subject = f"`{changes[0].key}`, which it has captured" if changes else "an argument"
        raise TraceError(
            f"the function changes {subject}; here it cannot, so return the new value instead"
        )
    variables = trace.capture.approach.variables
    if places := {change.place for change in changes} - variables - {None}:
        variables |= places
        trace.stop(Restart())
    return changes + arguments
