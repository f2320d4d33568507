"""Plans functions of eager arrays, with and without what a recording needs."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from nnvm._core.calls.dispatch import Stage
from nnvm._core.calls.storage import wrap
from nnvm._core.eager.recording import Operation, Role, pack
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, as_entry
from nnvm.eager.steps import Derivation, RecordedStep
from nnvm.errors import TraceError
from nnvm.frontend.exports import Recipe
from nnvm.frontend.results import Results
from nnvm.frontend.stages import Outcome
from nnvm.frontend.trace import Trace
from nnvm.frontend.tracer import Tracer
from nnvm.ops.views import strong
from nnvm.transforms.compiled import Args, Compiled, Kwargs

Inline = Callable[[Trace, Args, Kwargs], Any]

# One operator serves a whole program, so it meets more shapes than a compiled function does.
_MOST_PLANS = 2048


def operation(inline: Inline, keeps_default_order: bool = False) -> Operation:
    """What runs `inline(trace, args, kwargs)` on eager arrays. Its arrays come back as such.

    With `keeps_default_order` they are in C order wherever NumPy's would be.
    """
    kinds = (_EagerTrace, _RecordedTrace)
    return Operation(*(_Planner(inline, kind, keeps_default_order) for kind in kinds))


def traced_operation(function: Callable[..., Any]) -> Operation:
    """The same for a function of tracers that captures nothing that may change."""
    return operation(lambda trace, args, kwargs: function(*args, **kwargs))


class _Planner(Compiled):
    def __init__(
        self, inline: Inline, kind: type["_EagerTrace"], keeps_default_order: bool
    ) -> None:
        super().__init__("an eager operation", _MOST_PLANS)
        self._function, self._trace_class = inline, kind
        self._keeps_default_order = keeps_default_order

    def _inline(self, trace: Any, args: Args, kwargs: Kwargs) -> Any:
        with trace.differentiating(trace.varying_arguments()):
            return self._function(trace, args, kwargs)


class _EagerResults(Results):
    """`ports` are the arrays among the results, and `port_slots` hold them as eager arrays."""

    def __init__(self, trace: Trace, result: Any) -> None:
        self.ports: list[Entry] = []
        self.port_slots: list[int] = []
        super().__init__(trace, result)

    def _add(self, value: Any) -> Recipe:
        if not _becomes_array(value):
            return super()._add(value)
        self.ports.append(entry := self._trace.to_primitives(strong(as_entry(value))))
        output = self._add_output(value, entry)

        def record() -> int:
            self.port_slots.append(self._tape.call(wrap, output()))
            return self.port_slots[-1]

        return record

    def add(self, value: object) -> Recipe:
        """Each is an array of its own, a NumPy scalar too."""
        return self._add(value) if _becomes_array(value) else super().add(value)


def _becomes_array(leaf: Any) -> bool:
    return issubclass(type(leaf), Tracer | np.ndarray | np.number | np.bool)


class _EagerTrace(Trace):
    def __init__(self, values: list[Any], *others: Any) -> None:
        self.leaf_count = len(values)
        super().__init__(values, *others)

    def varying_arguments(self) -> list[Entry]:
        return []

    def finish(self, result: Any) -> Any:
        results = self._results(result)
        return self.stager.finish(results.outputs, results.record, results.in_c_order)

    def _results(self, result: Any) -> _EagerResults:
        for memory in self.callers_memories:
            if memory.version and memory.slot is not None and memory.slot < self.leaf_count:
                raise TraceError(
                    "a function that is called on eager arrays cannot write to its arguments; "
                    "return the new value"
                )
        return _EagerResults(self, result)


class _RecordedTrace(_EagerTrace):
    """Its plan also hands over what the backward pass will read."""

    def __init__(
        self, values: list[Any], roots: dict[Hashable, Stage], key: Any, *others: Any
    ) -> None:
        super().__init__(values, roots, key, *others)
        self._roles: bytes = key[1]
        self._decided: list[Entry] = []

    def varying_arguments(self) -> list[Entry]:
        return [
            node
            for node, slot in self.stager.slots.items()
            if slot < self.leaf_count and self._roles[slot] == Role.VARYING
        ]

    def decide(self, entry: Entry, outcome: Outcome) -> Any:
        self._decided.append(entry)
        return super().decide(entry, outcome)

    def finish(self, result: Any) -> Any:
        results, tape = self._results(result), self.tape
        derivation = Derivation(results.ports, self.varying_arguments(), self.doubts.decisions)
        hidden = derivation.ports[len(results.ports) :]
        slots = {node: self.stager.slot_of(node) for node in derivation.index.variables}
        leaves = {node: slot for node, slot in slots.items() if slot < self.leaf_count}
        others = [node for node in slots if node not in leaves]
        decided = {self.stager.slots.get(node) for node in IndexedGraph(self._decided).variables}
        is_fixed = any(role and slot in decided for slot, role in enumerate(self._roles))
        step = RecordedStep(derivation, self._roles, leaves, others, is_fixed, operation)
        step.rule_guards = [guards.tape for guards in self.rule_guards.values()]
        self.stager.footprint.add_graph(derivation.index)
        written = {memory.slot for memory in self.callers_memories if memory.version}

        def build_outcome(first_output: int) -> int:
            first_hidden = first_output + len(results.outputs)
            wrapped = [tape.call(wrap, first_hidden + n) for n in range(len(hidden))]
            # A model's state is about to be overwritten.
            read = [
                tape.call(np.copy, slots[n]) if slots[n] in written else slots[n] for n in others
            ]
            slot = results.record(first_output)
            return tape.call(pack, tape.hold(step), slot, *results.port_slots, *wrapped, *read)

        return self.stager.finish([*results.outputs, *hidden], build_outcome, results.in_c_order)
