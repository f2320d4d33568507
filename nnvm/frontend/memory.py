"""The contents of one of NumPy's buffers, which its views read and write, as entries."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, as_entry, attribute_to
from nnvm._core.graph.values import TensorType
from nnvm.errors import AliasingError, TraceError
from nnvm.frontend.paths import Path, Shape, Step, Strided
from nnvm.ops.pieces import assemble
from nnvm.ops.views import broadcast_to

_MOST_LOGGED_WRITES, _MOST_PATCHES = 16, 8
_SMALLEST_COMPACTED = 64
MAY_ALIAS = (
    "NumPy may or may not share memory between this array and another that was written to, "
    "depending on their layout; call .copy() on the result of reshape, ravel, .real, .imag or "
    "sliding_window_view"
)
ONLY_A_COPY = "it writes to an array that is read-only on some path, or that a list holds too"

View = TypeVar("View", contravariant=True)


class Loan(Protocol[View]):
    """Ties a part of one memory to a copy that stands for it. See `loans.lend`."""

    def check_read(self, view: View) -> None: ...

    def note_write(self, view: View) -> None: ...


class Memory:
    """Writes to rows or elements wait in a table, so a loop over them builds no arrays in between.

    known: the real array, for as long as no traced value has been written to it.
    strides: NumPy's. None if they have not been asked for, and () if they cannot be known.
    slot: that of the real array that it starts as. Writes to the caller's go there in the end.
    whole: gives the tracer that stands for that very array.
    uniform: `known` as a number and a few patches, until NumPy gets at it.
    is_blank: whether it is still as `np.empty` gave it.
    write_refusal: why it may not be written to. read_refusal: why it may no longer be read.
    serial: how many tracers the trace had made before it.
    """

    def __init__(
        self,
        to_primitives: Callable[[Entry], Entry],
        known_type: TensorType,
        entry: Entry | None,
        serial: int,
    ) -> None:
        self.type, self.serial, self.version = known_type, serial, 0
        self.known: NDArray[Any] | None = None
        self.uniform: Entry | None = None
        self.is_blank = self.is_callers = False
        self.root: NDArray[Any] | None = None
        self.strides: Shape | None = None
        self.slot: int | None = None
        self.whole: Callable[[], object] = lambda: None
        self.write_refusal: str | None = None
        self.read_refusal: str | None = None
        self.log: list[tuple[Strided, Entry]] | None = []
        self.maybe_shared: weakref.WeakSet[Memory] | None = None
        self.loans: list[Loan[Any]] = []
        self._to_primitives, self._entry = to_primitives, entry
        self._pattern: Any = None
        self._waiting: dict[tuple[int, ...], tuple[Strided, Entry]] = {}

    def start_tracing(self, contents: Entry) -> None:
        self._entry, self.known = contents, None
        self.version += 1

    def known_entry(self) -> Entry:
        assert self.known is not None
        return self._to_primitives(self.uniform or constant_for(self.known, None))

    def patch(self, formula: Entry, step: Step | None) -> None:
        """After a number has been written to a part of `known`, which `formula` gave before."""
        depth, inner = 0, formula
        while inner.node.op is assemble:
            depth, inner = depth + 1, inner.node.inputs[0]
        if (
            isinstance(step, Strided)
            and self.known is not None
            and depth < _MOST_PATCHES
            and all(step.shape)
        ):
            number = self.known[tuple(start for _, start, _ in step.window)]
            piece = broadcast_to(number, shape=step.shape)
            self.uniform = assemble(formula, piece, shape=self.type.shape, windows=[step.window])

    def replace(self, contents: Entry) -> None:
        self.start_tracing(contents)
        self._waiting, self.log, self.is_blank = {}, None, False

    def note_write(self) -> None:
        """Raises if it may not be written to. What may share its memory can no longer be read."""
        if self.write_refusal:
            error = AliasingError if self.write_refusal is ONLY_A_COPY else TraceError
            raise error(self.write_refusal)
        for other in self.maybe_shared or ():
            if other is not self:
                other.read_refusal = MAY_ALIAS
                if other.slot is not None or other.write_refusal:
                    raise AliasingError(MAY_ALIAS)

    def may_share_with(self, other: "Memory") -> None:
        """For two that NumPy may or may not keep in one buffer."""
        group = self.maybe_shared = self.maybe_shared or weakref.WeakSet([self])
        group.add(other)
        other.maybe_shared = group

    def held_entries(self) -> Iterator[Entry]:
        if self._entry is not None:
            yield self._entry
        yield from (piece for _, piece in self._waiting.values())

    def read(self, path: Path) -> Entry:
        entry = self._read_waiting(path[0]) if self._waiting and path else None
        if entry is None:
            entry = self._whole()
        else:
            path = path[1:]
        for step in path:
            entry = self._to_primitives(step.read(entry))
        return entry

    def write(self, path: Path, piece: Entry) -> None:
        """`piece` has the shape and dtype of the view."""
        for depth in range(len(path) - 1, 0, -1):
            piece = self._to_primitives(path[depth].write(self.read(path[:depth]), piece))
        self.version += 1
        self.is_blank = False
        if path and isinstance(path[0], Strided):
            self._wait(path[0], piece)
            return
        self._entry = self._to_primitives(path[0].write(self._whole(), piece)) if path else piece
        self._waiting, self.log = {}, None

    def _wait(self, step: Strided, piece: Entry) -> None:
        # Windows that differ only in their fixed indices cannot overlap.
        pattern = (step.shape, *(each if each[0] >= 0 else None for each in step.window))
        if pattern != self._pattern:
            self._whole()
            self._pattern = pattern
        self._waiting[tuple(start for axis, start, _ in step.window if axis < 0)] = step, piece
        if self.log is not None:
            self.log = [*self.log, (step, piece)] if len(self.log) < _MOST_LOGGED_WRITES else None

    def _read_waiting(self, step: Any) -> Entry | None:
        if not isinstance(step, Strided):
            return None
        keyed = [
            each for each, kind in zip(step.window, self._pattern[1:], strict=True) if not kind
        ]
        if any(axis >= 0 for axis, _, _ in keyed):
            return None
        written = self._waiting.get(tuple(start for _, start, _ in keyed))
        if written is None:
            assert self._entry is not None
            return self._to_primitives(step.read(self._entry))
        return written[1] if written[0] == step else None

    def _whole(self) -> Entry:
        assert self._entry is not None
        if self._waiting:
            steps, pieces = zip(*self._waiting.values(), strict=True)
            windows = [step.window for step in steps]
            joined = assemble(self._entry, *pieces, shape=self.type.shape, windows=windows)
            attribute_to(joined, pieces[0].node.source)
            self._entry, self._waiting = self._to_primitives(joined), {}
        return self._entry


def constant_for(array: NDArray[Any], earlier: Entry | None) -> Entry:
    """The array's present values. `earlier` serves again if it still holds them."""
    if array.size >= _SMALLEST_COMPACTED and array.itemsize in (1, 2, 4, 8):
        bits = array.view(f"u{array.itemsize}")
        # An axis along which nothing changes is stored once, as for zeros or a mesh.
        for axis in range(array.ndim):
            first, last = bits.take([0], axis), bits.take([-1], axis)
            if (first == last).all() and (bits == first).all():
                bits = first
        if bits.shape != array.shape:
            return broadcast_to(bits.view(array.dtype), shape=array.shape)
        held = earlier and earlier.node.attrs.get("value")
        if earlier and held and np.array_equal(held.value.view(bits.dtype), bits):
            return earlier
    return as_entry(array)
