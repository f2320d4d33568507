"""The addresses of a region's buffers."""

import contextlib
from collections.abc import Iterator, Sequence

from nnvm._core.loops.ir import Opcode
from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.call_site import Place
from nnvm._core.schedule.statements import LANE_COPIES, StatementWriter
from nnvm.ir.regions.accesses import accesses_of
from nnvm.ir.regions.affine import Affines
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import Allocate, Buffer, Compound, Loop, Reserve, Shape, View, walk
from nnvm.ops.region import wrapped
from nnvm.passes.lowering.region_values import RegionValues


class RegionMemory:
    """An array that outlives its block takes a slot that no loop still points to.

    `pointers` are those that the open loops carry. In a loop with lanes, `lane` tells which of the
    interleaved copies of an array is the round's own.
    """

    def __init__(self, writer: StatementWriter, values: RegionValues, aliases: Aliases) -> None:
        self._writer, self._values, self._aliases = writer, values, aliases
        self._affines = Affines()
        self.addresses: dict[Buffer, int] = {}
        self._strides: dict[Buffer, Shape] = {}
        self._slots: dict[Buffer, list[int]] = {}
        self.pointers: list[Buffer] = []
        self.lane: int | None = None

    def bind(self, buffer: Buffer, address: int, strides: Shape | None = None) -> None:
        self.addresses[buffer], self._strides[buffer] = address, strides or buffer.strides

    def address(self, view: View) -> int:
        factors: dict[int, int] = {}
        offset = 0
        for start, stride in zip(view.starts, self._strides_of(view.buffer), strict=True):
            index = self._affines[start]
            offset += index.constant * stride
            for atom, factor in index.terms.items():
                value = self._values.one(atom)
                factors[value] = factors.get(value, 0) + factor * stride
        terms = [(value, wrapped(factor)) for value, factor in factors.items() if factor]
        buffer = view.buffer
        start_of_buffer = self.addresses[buffer] if buffer in self.addresses else self.rows(buffer)
        return self._writer.address(start_of_buffer, terms, wrapped(offset))

    def _strides_of(self, buffer: Buffer) -> Shape:
        return self._strides.get(buffer, buffer.strides)

    def rows(self, buffer: Buffer, count: int | None = None) -> int:
        """Where one that grows is now, with room for `count` rows."""
        assert buffer.grows
        filler = None if buffer.filler is None else buffer.filler.tobytes()
        owner = self._writer.growing_memory(buffer, buffer.dtype, buffer.shape[1:], filler)
        return self._writer.rows(owner, count)

    @contextlib.contextmanager
    def pinning(self, loop: Loop) -> Iterator[None]:
        """Looks up once, ahead of the loop, the buffers that grow elsewhere."""
        inside = list(walk([loop]))
        moving = {x.buffer for x in inside if isinstance(x, Reserve)}
        used = dict.fromkeys(x.view.buffer for each in inside for x in accesses_of(each))
        pinned = [x for x in used if x.grows and x not in moving and x not in self.addresses]
        self.addresses.update({buffer: self.rows(buffer) for buffer in pinned})
        yield
        for buffer in pinned:
            del self.addresses[buffer]

    def place(self, view: View) -> Place:
        layout = ArrayLayout(
            view.buffer.dtype, view.shape, view.strides(self._strides_of(view.buffer))
        )
        return self._writer.place(self.address(view), layout)

    def placeholder(self, pointer: Buffer) -> int:
        """An address for a path on which it has no array. It may be read all the same, as when a
        region copies its results."""
        pairs = zip(pointer.shape, pointer.strides, strict=True)
        spans = [max(size - 1, 0) * stride for size, stride in pairs]
        start = self._writer.reserve(sum(map(abs, spans)) + pointer.dtype.itemsize)
        return self._writer.address(start, [], -sum(span for span in spans if span < 0))

    def reserve_slots(self, statement: Compound) -> None:
        """For the arrays that are made in it, and that its pointers may lead to."""
        results = [join.result for join in statement.joins if isinstance(join.result, Buffer)]
        if not results:
            return
        escaping = frozenset[Buffer]().union(*map(self._aliases.roots, results))
        for buffer, rivals in self._allocations(statement, []):
            if buffer in escaping and buffer not in self._slots:
                count = 1 + len(self._rivals(buffer, rivals))
                self._slots[buffer] = [
                    self._writer.reserve(_bytes_of(buffer)) for _ in range(count)
                ]

    def _allocations(
        self, statement: Compound, pointers: list[Buffer]
    ) -> Iterator[tuple[Buffer, list[Buffer]]]:
        pointers = pointers + [x.current for x in statement.joins if isinstance(x.current, Buffer)]
        for inner in (x for block in statement.blocks for x in block):
            if isinstance(inner, Allocate):
                yield inner.buffer, pointers
            elif isinstance(inner, Compound):
                yield from self._allocations(inner, pointers)

    def _rivals(self, buffer: Buffer, pointers: Sequence[Buffer]) -> list[Buffer]:
        return [x for x in pointers if buffer in self._aliases.roots(x)]

    def allocate(self, buffer: Buffer) -> None:
        writer, size = self._writer, _bytes_of(buffer)
        if self.lane is not None:
            start = writer.address(
                writer.reserve(size * LANE_COPIES), [(self.lane, buffer.dtype.itemsize)], 0
            )
            return self.bind(buffer, start, tuple(LANE_COPIES * x for x in buffer.strides))
        *others, chosen = self._slots.get(buffer) or [writer.reserve(size)]
        rivals = [self.addresses[x] for x in self._rivals(buffer, self.pointers)] if others else []
        for slot in reversed(others):
            is_taken = writer.is_within(rivals[0], slot, size)
            for pointer in rivals[1:]:
                is_taken = writer.apply(Opcode.OR, is_taken, writer.is_within(pointer, slot, size))
            chosen = writer.select(is_taken, chosen, slot)
        return self.bind(buffer, chosen)


def _bytes_of(buffer: Buffer) -> int:
    return max(buffer.size * buffer.dtype.itemsize, 1)
