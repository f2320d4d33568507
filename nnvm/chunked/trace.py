"""A trace on Dask arrays, whose last stage builds tasks instead of running a program."""

import math
import operator
from typing import Any

from nnvm._core.calls.dispatch import DEBUG_NANS
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm._core.graph.values import numeric_dtype, plain_array
from nnvm._support.lazy_arrays import is_chunked
from nnvm.autodiff.derivative_note import Note
from nnvm.chunked.creation import LazyCreation
from nnvm.chunked.launching import Launcher
from nnvm.chunked.ties import with_nan_at_ties
from nnvm.errors import SplitError, TraceError
from nnvm.frontend.exports import Deferred, Recipe, is_array
from nnvm.frontend.memory import Memory
from nnvm.frontend.results import Results
from nnvm.frontend.stages import Outcome
from nnvm.frontend.trace import Trace
from nnvm.frontend.tracer import Tracer
from nnvm.ir.sources import new_variable
from nnvm.ops.views import strong
from nnvm.passes.splitting.geometry import Chunks, Scale
from nnvm.symbolic.graph import Graph

_NO_WRITES = (
    "a call on Dask arrays is lazy, so it cannot write to its arguments or variables; work on a "
    ".copy() and return that"
)
_NO_DECISIONS = (
    "a value from a Dask array is not known until it is computed, so it cannot decide an `if`, a "
    "size or a plain number; write np.where(condition, a, b), or compute the value first and pass "
    "it as an argument"
)
_TOO_LARGE = (
    "this needs the values of an array as large as the Dask data; make that array with Dask, and "
    "pass it as an argument"
)


class ChunkedTrace(Trace):
    substitutes_class = LazyCreation
    runs_here = False

    def __init__(self, *args: Any) -> None:
        if DEBUG_NANS.get():
            raise SplitError(
                "debug_nans cannot follow a lazy call; call the function on chunks in memory, such "
                "as x.blocks[0].compute()"
            )
        super().__init__(*args)
        self._chunked: dict[Node, Chunks] = {}

    def argument(self, slot: int, name: str) -> Any:
        array = self.tape.values[slot]
        if not is_chunked(array):
            return super().argument(slot, name)
        if any(map(math.isnan, array.shape)):
            raise SplitError(
                "the sizes of a Dask array's chunks are unknown; call .compute_chunk_sizes() on it"
            )
        plain_array(array._meta)  # refuses chunks that are masked or have units
        chunks = tuple(tuple(map(int, sizes)) for sizes in array.chunks)
        node = new_variable(name, tuple(map(sum, chunks)), numeric_dtype(array.dtype))
        self.stager.slots[node], self._chunked[node] = slot, chunks
        self._data.add(node)
        tracer = Tracer(self, node)
        tracer._own_memory().write_refusal = _NO_WRITES
        return tracer

    def check_write(self, memory: Memory) -> None:
        if memory in self.callers_memories:
            raise TraceError(_NO_WRITES)
        super().check_write(memory)

    def decide(self, entry: Entry, outcome: Outcome) -> Any:
        index = IndexedGraph([entry])
        if not self._chunked.keys().isdisjoint(index.variables):
            raise TraceError(_NO_DECISIONS)
        scale = Scale(self._chunked.values(), [x.shape for x in index.sources])
        if any(scale.is_too_large(x.shape) for x in index.entries):
            raise TraceError(_TOO_LARGE)
        return super().decide(entry, outcome)

    def for_a_later_call(self, note: Note) -> list[Entry]:
        return with_nan_at_ties(note)

    def _held_entries(self) -> dict[Any, Entry]:
        """Nothing is kept for later stages, since it may be of the size of the data."""
        return {}

    def finish(self, result: Any) -> Any:
        if self.deliveries:
            raise TraceError(_NO_WRITES)
        results = _LazyResults(self, result)
        return self.stager.finish((), lambda _: results.record(self._launch(results.outputs)))

    def _launch(self, outputs: list[Entry]) -> int:
        """Records the making of the Dask arrays, and returns the slot of the first."""
        graph, tape = Graph(outputs), self.tape
        by_name = {node.name: self.stager.slot_of(node) for node in graph.variables}
        with self.stager.planning():
            launcher = Launcher(graph, {node.name: sizes for node, sizes in self._chunked.items()})
        self.stager.footprint.add_graph(graph.index)
        self.stager.footprint.add_steps(launcher.task_count)
        arrays = tape.call(launcher, *(by_name[node.name] for node in launcher.variables))
        for number in range(len(outputs)):
            tape.call(operator.itemgetter(number), arrays)
        return arrays + 1


class _LazyResults(Results):
    """Scalars stay Dask arrays too."""

    def _add(self, value: Any) -> Recipe:
        if type(value) is Deferred:
            raise SplitError(
                "a sparse Jacobian, or the function that vjp returns, cannot be lazy; pass "
                "sparse=False, or call vjp and its function inside one compiled function"
            )
        if not is_array(value):
            return super()._add(value)
        return self.add_entry(self._trace.to_primitives(strong(as_entry(value))))
