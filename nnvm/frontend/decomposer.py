"""Takes the nodes of a trace to primitives, with the help of values that only a trace has."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from nnvm._core.calls.tape import bits_of
from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm.autodiff.derivative_note import Note
from nnvm.errors import TraceError
from nnvm.frontend.context import TraceContext
from nnvm.frontend.tracer import Tracer
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.dtypes import DType
from nnvm.ir.operator import Replacement
from nnvm.ops import special_errors
from nnvm.ops.elementwise import astype, convert_number
from nnvm.ops.functions import FunctionLibrary


class TracingDecomposer(Decomposer):
    """It can run the graph so far, to learn a value that a shape depends on."""

    must_finish = True

    def __init__(self, trace: TraceContext[Tracer], library: FunctionLibrary | None) -> None:
        super().__init__(library)
        self._trace = trace
        self._values: dict[Hashable, Any] = {}

    def decompose(self, node: Node) -> Any:
        if node.op is astype and node.inputs[0] in self._trace.integer_slots:
            return self._convert_integer(node.inputs[0], node.dtype)
        if node.op.traits.takes_any_integer and (fitted := self._fit_integers(node)):
            return fitted
        if node.op.infer is None:
            raise node.blame(TraceError("it cannot run without a shape rule; see register_op"))
        replacement = super().decompose(node)
        if replacement is None and node.op.traits.follows_settings and self._trace.runs_here:
            return self._follow_error_actions(node)
        return replacement

    def _follow_error_actions(self, node: Node) -> Replacement:
        callers, actions = self._trace.depend_on_error_actions(), special_errors.actions_reader()()
        if special_errors.are_default(actions) and special_errors.are_default(callers):
            return None
        return special_errors.reporting(node.op, actions)(*node.inputs).outputs

    def guard_derivative(self, note: Node) -> Replacement:
        return self._trace.doubts.settle(Note.of(note)) if self._trace.runs_here else None

    def value_of(self, entry: Entry, reader: Node | None) -> Any:
        """A second selection by one mask asks the same again, and needs no second stage."""
        node = entry.node
        is_repeatable = node.op.pure and node.inputs
        question = (node.op, node.attrs, node.inputs, entry.index) if is_repeatable else entry
        if question not in self._values:
            self._values[question] = self._decide(entry, reader)
        return self._values[question]

    def _decide(self, entry: Entry, reader: Node | None) -> Any:
        # Held, so that the next stage need not compute them again.
        operands = [Tracer(self._trace, x) for x in reader.inputs] if reader else []
        value = self._trace.decide(entry, bits_of)
        del operands
        return value

    def _convert_integer(self, integer: Entry, dtype: DType) -> Entry:
        """A Python int is converted in Python, which knows whether it fits."""
        trace = self._trace
        slot = trace.tape.call(convert_number, trace.integer_slots[integer], trace.tape.hold(dtype))
        return trace.stager.feed(slot, f"number{slot}")

    def _fit_integers(self, node: Node) -> Node | None:
        """For an operator to which all the ints beyond one end of its dtype are alike."""
        slots, dtypes = self._trace.integer_slots, [x.dtype for x in node.inputs if not x.type.weak]
        if not dtypes or slots.keys().isdisjoint(node.inputs):
            return None
        dtype = np.result_type(*dtypes)
        if dtype.kind not in "iu" or any(x.dtype.kind not in "iu" for x in node.inputs):
            return None
        if node.dtype not in (dtype, np.bool):  # an int that is clipped counts as an array
            return None
        return node.with_inputs(
            tuple(self._fit(x, dtype) if x in slots else x for x in node.inputs)
        )

    def _fit(self, integer: Entry, dtype: DType) -> Entry:
        trace, limits = self._trace, np.iinfo(dtype)
        tape, slot = trace.tape, trace.integer_slots[integer]
        side = tape.call(_side_of_range, slot, tape.hold(limits.min), tape.hold(limits.max))
        if trace.branch(side, int):
            return as_entry(tape.value(slot))
        return self._convert_integer(integer, dtype)


def _side_of_range(number: int, low: int, high: int) -> int:
    return (number > high) - (number < low)
