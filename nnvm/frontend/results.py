"""Turns what a traced function returned, and what it wrote, into the end of its last stage."""

import enum
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from nnvm._core.calls.trees import fold_tree, join
from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm.errors import TraceError
from nnvm.frontend.context import TraceContext
from nnvm.frontend.number import PYTHON_NUMBERS, TracedNumber
from nnvm.frontend.paths import Order, order_of
from nnvm.frontend.rule_guards import check_unchanged
from nnvm.frontend.scalar import ScalarTracer, TracedTruth
from nnvm.frontend.traced import Traced
from nnvm.frontend.tracer import Tracer
from nnvm.frontend.write_back import (
    any_overlap,
    changes_of,
    check_shared_target,
    check_target,
    write_window,
)
from nnvm.ops.views import strong, transpose

_UNCHANGING = (
    type(None),
    *PYTHON_NUMBERS,
    str,
    bytes,
    range,
    type,
    np.generic,
    np.dtype,
    enum.Enum,
)
_TO_PYTHON = operator.methodcaller("item")


class Deferred:
    """A result that `build(*arrays)` makes from traced arrays on each call."""

    def __init__(self, build: Any, *arrays: Any) -> None:
        self.build, self.arrays = build, arrays

    def __getattr__(self, name: str) -> Any:
        raise TraceError("a sparse Jacobian can only be returned; use it outside the function")


class Results:
    """`outputs` are the entries to compute. `record` then puts the rest on the tape.

    A result whose order in memory is known is computed as the transpose that is in C order.
    `in_c_order` has the positions of those outputs.
    """

    def __init__(self, trace: TraceContext[Tracer], result: Any) -> None:
        self._trace, self._result = trace, fold_tree(result, _as_result)
        self.outputs: list[Entry] = []
        self.in_c_order: list[int] = []
        self._orders: dict[int, Order] = {}
        self._written = [memory for memory in trace.callers_memories if memory.version]
        self._changes = [
            (memory, *change) for memory in self._written for change in changes_of(memory)
        ]
        self.outputs += [contents for _, _, contents in self._changes]
        self.outputs += [entry for _, entry in trace.deliveries]
        fold_tree(self._result, self._collect)
        self.outputs += [trace.effects] if trace.effects else []

    def check_targets(self) -> None:
        """On the tape before the program, which may write to the caller's arrays."""
        trace, tape = self._trace, self._trace.tape
        arrays, control = trace.array_slots, trace.control
        for memory in (*self._written, *control.direct_writes):
            assert memory.slot is not None
            others = [slot for slot in arrays if slot != memory.slot]
            check = check_shared_target if memory in control.direct_writes else check_target
            tape.call(check, tape.hold(arrays[memory.slot]), memory.slot, *others)
        if control.direct_writes:
            tape.expect(tape.call(any_overlap, *arrays))

    def donations(self) -> dict[Node, int]:
        """The arguments that loops update, with the outputs that hold their new contents."""
        trace = self._trace
        if not (trace.writes_back and trace.effects) or (trace.calls_python and trace.rule_guards):
            return {}
        arguments = {slot: node for node, slot in trace.stager.slots.items()}
        return {
            arguments[memory.slot]: position
            for position, (memory, step, _) in enumerate(self._changes)
            if step is None and memory.slot in arguments
        }

    def _collect(self, leaf: Any) -> None:
        if type(leaf) is Deferred:
            for array in leaf.arrays:
                self._collect(array)
        elif is_array(leaf) and self._callers_slot(leaf) is None:
            self._add_output(leaf)

    def _add_output(self, leaf: Any) -> Entry:
        """Returns the entry of the leaf itself."""
        entry = output = self._trace.to_primitives(strong(as_entry(leaf)))
        if len(entry.shape) > 1 and self._trace.runs_here and (order := self._order_of(leaf)):
            self.in_c_order.append(len(self.outputs))
            if order != tuple(sorted(order)):
                self._orders[len(self.outputs)] = order
                output = self._trace.to_primitives(transpose(entry, axes=order))
        self.outputs.append(output)
        return entry

    def _order_of(self, leaf: Any) -> Order | None:
        if type(leaf) is np.ndarray:
            return order_of(leaf.shape, leaf.strides)
        order: Order | None = leaf._order(self._trace.keeps_default_order)
        return order

    def _in_their_orders(self, first_output: int) -> Iterator[int]:
        """The slot of each output, turned back if it was transposed."""
        tape = self._trace.tape
        slots = list(range(first_output, first_output + len(self.outputs)))
        for position, order in self._orders.items():
            axes = tape.hold(tuple(map(order.index, range(len(order)))))
            slots[position] = tape.call(np.ndarray.transpose, slots[position], axes)
        return iter(slots)

    def _callers_slot(self, leaf: Any) -> int | None:
        """An argument that was written to is returned as itself, as in NumPy."""
        written = (*self._written, *self._trace.control.direct_writes)
        is_written = type(leaf) is Tracer and leaf._memory in written and not leaf._steps()
        return leaf._memory.slot if is_written else None

    def record(self, first_output: int) -> int:
        """Returns the slot of the result."""
        tape = self._trace.tape
        slots = self._in_their_orders(first_output)
        for guards in self._trace.rule_guards.values() if self._trace.calls_python else ():
            tape.call(check_unchanged, tape.hold(guards.tape))
        writes: list[Any] = [
            (memory.slot, tape.hold(step), next(slots)) for memory, step, _ in self._changes
        ]
        deliveries = [(deliver, next(slots)) for deliver, _ in self._trace.deliveries]
        result = fold_tree(self._result, lambda leaf: self._slot_of(leaf, slots), self._pack)
        for deliver, slot in deliveries if self._trace.writes_back else ():
            tape.call(deliver, slot)
        # Last, since a tape that fails is followed by a new trace, which must see the old values.
        for write in writes if self._trace.writes_back else ():
            tape.call(write_window, *write)
        return int(result)

    def _slot_of(self, leaf: Any, slots: Iterator[int]) -> int:
        trace, tape = self._trace, self._trace.tape
        if type(leaf) is Deferred:
            return tape.call(leaf.build, *[self._slot_of(array, slots) for array in leaf.arrays])
        if is_array(leaf):
            if (slot := self._callers_slot(leaf)) is not None:
                return slot
            if isinstance(leaf, ScalarTracer):
                is_python = leaf._type.weak or type(leaf) is TracedTruth
                return tape.call(_TO_PYTHON, next(slots)) if is_python else next(slots)
            return next(slots) if leaf.shape else tape.call(np.array, next(slots))
        if type(leaf) is TracedNumber and leaf._trace is trace:
            return leaf._slot
        real = trace.capture.unwrap(leaf)
        if isinstance(leaf, Traced) or not (
            trace.capture.knows(real) or isinstance(leaf, _UNCHANGING)
        ):
            raise TraceError(
                f"a compiled function cannot return a {type(leaf).__name__}; return arrays and "
                "numbers, in tuples, lists, dicts or dataclasses"
            )
        return trace.capture.tape.hold(real)

    def _pack(self, recipe: Any, *slots: int) -> int:
        kind, names = recipe
        tape = self._trace.tape
        return tape.call(join, tape.hold((self._trace.capture.unwrap(kind), names)), *slots)


def _as_result(leaf: Any) -> object:
    return leaf._as_result() if hasattr(type(leaf), "_as_result") else leaf


def is_array(leaf: Any) -> bool:
    return type(leaf) is np.ndarray or issubclass(type(leaf), Tracer)
