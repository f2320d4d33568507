"""A trace whose graph stands without a tape, so that it can be inspected, saved and compiled."""

from typing import Any

import numpy as np

from nnvm._core.calls.trees import leaves_of
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.rewrite import run_after
from nnvm._core.graph.source import user_source
from nnvm.autodiff.derivative_note import Note
from nnvm.errors import TraceError
from nnvm.frontend.number import PYTHON_NUMBERS
from nnvm.frontend.stages import Outcome
from nnvm.frontend.trace import CAPTURED, Trace
from nnvm.frontend.tracer import Tracer
from nnvm.ops.mutation import assign
from nnvm.ops.views import as_weak, strong
from nnvm.symbolic.graph import Graph


class StandaloneTrace(Trace):
    """Python numbers become variables, and captured arrays constants."""

    runs_here = False

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._decisions: list[tuple[Entry, str]] = []

    def argument(self, slot: int, name: str) -> Any:
        if type(self.tape.values[slot]) in PYTHON_NUMBERS:
            return self.wrap(as_weak(self.stager.feed(slot, name)))
        return super().argument(slot, name)

    def captured_array(self, slot: int, writable: bool = False) -> Any:
        tracer = self.wrap(as_entry(self.tape.value(slot)), is_array=True)
        tracer._own_memory().write_refusal = None if writable else CAPTURED
        return tracer

    def array_in(self, slot: int, description: str | None) -> Tracer:
        return self.known_array(self.tape.value(slot).copy("K"))

    def number_in(self, slot: int, is_data: bool = False) -> Any:
        return self.tape.value(slot)

    def decide(self, entry: Entry, outcome: Outcome) -> Any:
        self._decisions.append((entry, str(entry.node.source or user_source())))
        return super().decide(entry, outcome)

    def for_a_later_call(self, note: Note) -> list[Entry]:
        return note.attached() if note.results and not self.transform_depth else list(note.results)

    def finish(self, result: Any) -> Graph:
        """`assumptions` lists the lines at which the graph was fixed by its inputs' values."""
        if self.capture.changes() or any(self.arguments.changes()):
            raise TraceError("the function changes an object from outside it, which a graph cannot")
        kinds = (Tracer, np.ndarray, np.generic, *PYTHON_NUMBERS)
        outputs = [strong(as_entry(x)) for x in leaves_of(result) if isinstance(x, kinds)]
        arguments = {slot: node for node, slot in self.stager.slots.items()}
        writes = tuple(
            assign(arguments[memory.slot].at_version(1), memory.read(()))
            for memory in self.callers_memories
            if memory.version and memory.slot is not None
        )
        if outputs and writes:
            outputs[0] = run_after(outputs[0], writes)
        graph = Graph(outputs or writes)
        # An array counts even if it does nothing but decide. A Python number is then a setting.
        arrays = [
            x for slot, x in arguments.items() if isinstance(self.tape.values[slot], np.ndarray)
        ]
        variables = {*graph.variables, *arrays}
        lines = [
            line
            for entry, line in self._decisions
            if not variables.isdisjoint(IndexedGraph([entry]).nodes)
        ]
        if lines:
            graph.attrs["assumptions"] = list(dict.fromkeys(lines))
        return graph
