"""Finds gradients again from the whole recording, where a pass over its steps has left a doubt.

One step cannot tell whether a tie matters, nor move the variables to look.
"""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.calls.storage import Origin, Storage, wrap
from nnvm._core.eager.recording import RECORDING, Leaf, Record
from nnvm._core.eager.sweep import Sweep, holds_nan
from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm._core.graph.source import Source
from nnvm.autodiff.graph_ties import find_sites
from nnvm.eager.branches import branches_at_ties
from nnvm.eager.operations import operation
from nnvm.eager.steps import RecordedStep
from nnvm.frontend.trace import Trace
from nnvm.ops.elementwise import cast
from nnvm.passes.limits.guarding import Decision
from nnvm.transforms.compiled import Args, Kwargs
from nnvm.transforms.derivatives import Linearized

_MOST_RECORDINGS = 16


class _Array(NamedTuple):
    number: int  # among the arguments


class _Port(NamedTuple):
    record: int
    port: int


class _Number(NamedTuple):
    """It is a constant of the graph, so that zeros and tolerances can be recognised."""

    value: np.generic
    text: str  # which tells the types and the two zeros apart


_Operand = _Array | _Port | _Number | None


class _Call(NamedTuple):
    step: RecordedStep
    leaves: tuple[_Operand, ...]
    saved: tuple[_Operand, ...]


@dataclasses.dataclass(frozen=True)
class _Line:
    text: str
    source: Source | None = dataclasses.field(compare=False)


class _Outline:
    """A recording without its values. `arrays` has those, each with its leaf if it has one."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.arrays: list[tuple[Any, Leaf | None]] = []
        self._numbers = {record: number for number, record in enumerate(records)}
        self._versions: dict[Leaf, list[_Array]] = {}
        self.calls = tuple(map(self._call, records))

    def _call(self, record: Record) -> _Call:
        step = record.step
        leaves = tuple(map(self.operand, record.sources, record.ports, record.leaf_values))
        pairs = zip(step.saved_places, record.saved_values, strict=True)
        saved = tuple(self._value(x) if step.is_given(place) else None for place, x in pairs)
        return _Call(step, leaves, saved)

    def operand(self, origin: Origin | None, port: int, value: Any) -> _Operand:
        if not isinstance(origin, Leaf):
            return _Port(self._numbers[origin], port) if isinstance(origin, Record) else None
        # A variable may have been written to between two uses.
        for array in self._versions.setdefault(origin, []):
            if np.array_equal(self.arrays[array.number][0], value, equal_nan=True):
                return array
        self._versions[origin].append(self._array(value, origin))
        return self._versions[origin][-1]

    def _value(self, value: Any) -> _Operand:
        if np.ndim(value):
            return self._array(value, None)
        return _Number(np.ravel(value)[0], repr(value))

    def _array(self, value: Any, leaf: Leaf | None) -> _Array:
        self.arrays.append((value, leaf))
        return _Array(len(self.arrays) - 1)

    def arrays_of(self, leaves: Sequence[Leaf]) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(x.number for x in self._versions.get(leaf, ())) for leaf in leaves)


class _Replay:
    """The gradients for each group of arrays. It finds out whether any tie `is_watched`.

    The `ends` are the heads, and then the test of the branch at each of the `lines`.
    """

    def __init__(
        self,
        calls: Sequence[_Call],
        ends: Sequence[_Operand],
        lines: Sequence[_Line],
        groups: Sequence[Sequence[int]],
    ) -> None:
        self._calls, self._ends, self._lines, self._groups = calls, ends, lines, groups
        self.is_watched = True
        self.run = operation(self._gradients)

    def _gradients(self, trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        arrays, seeds = list(args[0]), args[1]
        moved = [number for group in self._groups for number in group]

        def function(marked: Args) -> Any:
            for number, array in zip(moved, marked[0], strict=True):
                arrays[number] = array
            return list(map(trace.wrap, self._replay(trace, list(map(as_entry, arrays)))))

        call = Linearized(trace, function, ([arrays[number] for number in moved],), [0])
        self.is_watched = bool(trace.doubts.decisions or find_sites(call.ys, call.xs))
        fitted = [
            trace.to_primitives(cast(as_entry(x), y.dtype))
            for x, y in zip(seeds, call.ys, strict=True)
        ]
        found = iter(map(trace.wrap, call.pull_back(call.ys, fitted, is_for_later=True)))
        return [
            functools.reduce(operator.add, [next(found) for _ in group]) for group in self._groups
        ]

    def _replay(self, trace: Trace, arrays: Sequence[Entry]) -> list[Entry]:
        ports: list[list[Entry]] = []

        def entry(operand: _Operand) -> Entry | None:
            if isinstance(operand, _Port):
                return ports[operand.record][operand.port]
            if isinstance(operand, _Array):
                return arrays[operand.number]
            return operand and as_entry(operand.value)

        for step, leaves, saved in self._calls:
            given = list(map(entry, leaves))

            def leaf(place: int, like: Node, given: list[Entry | None] = given) -> Entry | None:
                return given[place]

            ports.append(list(map(trace.to_primitives, step.replay(list(map(entry, saved)), leaf))))
            trace.doubts.decisions += step.decisions_among(ports[-1])
        ends = list(filter(None, map(entry, self._ends)))
        count = len(ends) - len(self._lines)
        trace.doubts.decisions += map(Decision, ends[count:], (x.source for x in self._lines))
        return ends[:count]


_replay_for = functools.lru_cache(_MOST_RECORDINGS)(_Replay)


def mended(
    sweep: Sweep,
    heads: Sequence[Storage],
    seeds: Sequence[Any],
    leaves: Sequence[Leaf],
    found: list[Any],
) -> list[Any]:
    """The gradients that a pass has `found` for the leaves, or better ones."""
    has_nan, branches = any(map(holds_nan, found)), branches_at_ties()
    if not (has_nan or branches or sweep.has_met_tie()) or not _can_replay(sweep):
        return found
    branches = [x for x in branches if _can_replay(Sweep([x.test]))]
    arrays = [*heads, *(x.test for x in branches)]
    outline = _Outline(Sweep(arrays).records)
    ends = tuple(outline.operand(x._origin, x._port, x._numbers) for x in arrays)
    sources = tuple(_Line(str(x.source), x.source) for x in branches)
    replay = _replay_for(outline.calls, ends, sources, outline.arrays_of(leaves))
    if not (has_nan or replay.is_watched):
        return found
    return list(replay.run([_argument(*array) for array in outline.arrays], list(seeds)))


def _can_replay(sweep: Sweep) -> bool:
    return all(record.step.is_repeatable and not record.is_released for record in sweep.records)


def _argument(value: Any, leaf: Leaf | None) -> Any:
    """With its history, if the gradients are being recorded."""
    if leaf is None or not RECORDING.get():
        return np.asarray(value)
    array = wrap(np.array(value))
    array._set_origin(leaf, 0)
    return array
