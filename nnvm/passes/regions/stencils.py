"""Rewrites a step of a stencil for a tile, and finds how far the tile's edges spoil its items.

A tile is treated as if it were the whole grid. That is right at the edges which it shares with the
grid, and wrong within a halo at the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Buffer,
    Compute,
    Load,
    Shape,
    Statement,
    Store,
    View,
)
from nnvm.ops.region import integer, new_value, whole, window_of
from nnvm.ops.views import Window, broadcast_to, strided
from nnvm.passes.regions.values import is_array_work, is_harmless, post_order

_MARGIN = 8  # items that a slice may leave out at each end
LONG = 64  # From this length on, an axis is cut into tiles.
_LOW_EDGE, _HIGH_EDGE = -1, -2


class NotAStencil(Exception):
    pass


class Span(NamedTuple):
    """How an array lies along a long axis of the grid: by one of its own axes, or at an edge.

    `low` and `high` count the spoilt items from its two ends.
    """

    axis: int
    low: int = 0
    high: int = 0


# None stands for the same number everywhere.
_Spans = tuple[Span, ...] | None


class _Look(NamedTuple):
    """Through a window, for a tile. `margins` are the items that it leaves out, or covers at an
    edge."""

    spans: tuple[Span, ...]
    window: Window
    shape: Shape
    margins: list[tuple[int, int]]


class TileStep:
    """`buffers` has the tile's own for each array of the grid's shape, and `scalars` what stands
    for each variable."""

    def __init__(
        self, grid: Shape, tile: Shape, buffers: dict[Buffer, Buffer], scalars: dict[Node, Entry]
    ) -> None:
        self._grid, self._tile, self.buffers = grid, tile, buffers
        self._long = [dim for dim, size in enumerate(grid) if size >= LONG]
        self._cuts = [grid[dim] - tile[dim] for dim in self._long]
        self._spoilt = {buffer: tuple(map(Span, self._long)) for buffer in buffers}
        self._values: dict[Node, tuple[Entry, _Spans]] = {x: (y, None) for x, y in scalars.items()}

    @property
    def halos(self) -> Shape:
        """For each axis of the grid, after one step."""
        halos = [0] * len(self._grid)
        for spans in self._spoilt.values():
            for dim, span in zip(self._long, spans, strict=True):
                halos[dim] = max(halos[dim], span.low, span.high)
        return tuple(halos)

    def block(self, block: Block) -> Block:
        return [x for statement in block for x in self._statement(statement)]

    def _statement(self, statement: Statement) -> Block:
        match statement:
            case Compute(value):
                return [Compute(self._value(value)[0])]
            case Allocate(buffer, contents) if buffer.shape == self._grid and contents:
                self.buffers[buffer] = Buffer(buffer.dtype, self._tile)
                self._spoilt[buffer] = tuple(map(Span, self._long))
                return [Allocate(self.buffers[buffer]), self._store(whole(buffer), contents)]
            case Store(view, value) if view.buffer in self.buffers:
                return [self._store(view, value)]
            case Load(result, view) if view.buffer in self.buffers:
                look = self._look(
                    self._spoilt[view.buffer], self._grid, _window_of(view), view.shape
                )
                loaded = new_value(result.dtype, look.shape)
                self._values[result] = loaded, look.spans
                return [Load(loaded, self._view(view.buffer, look), statement.source)]
            case Load(result, view) if not view.shape:
                own = view.rewritten(self._uniform)
                self._values[result] = (loaded := new_value(result.dtype)), None
                return [Load(loaded, own, statement.source)]
        raise NotAStencil

    def _view(self, buffer: Buffer, look: _Look) -> View:
        starts = tuple(integer(start) for _, start, _ in look.window)
        moves = tuple((axis, step) for axis, _, step in look.window)
        return View(self.buffers[buffer], starts, moves, look.shape)

    def _store(self, view: View, value: Entry) -> Store:
        spoilt = self._spoilt[view.buffer]
        look, piece, self._spoilt[view.buffer] = self._lay(
            spoilt, self._grid, _window_of(view), value
        )
        return Store(self._view(view.buffer, look), piece, value.node.source)

    # Values.

    def _uniform(self, entry: Entry) -> Entry:
        value, spans = self._value(entry)
        if spans is not None:
            raise NotAStencil
        return value

    def _value(self, entry: Entry) -> tuple[Entry, _Spans]:
        for node in post_order([entry], self._values):
            if node.num_outputs > 1:
                raise NotAStencil
            self._values[node] = self._node(node, [self._values[x.node] for x in node.inputs])
        return self._values[entry.node]

    def _node(self, node: Node, operands: list[tuple[Entry, _Spans]]) -> tuple[Entry, _Spans]:
        fusion, placed = node.op.fusion, [spans for _, spans in operands if spans is not None]
        if fusion == Fusion.ASSEMBLE:
            return self._assembled(node)
        if not node.inputs and not is_array_work(node):
            return node, None
        if fusion in (Fusion.VIEW, Fusion.RESHAPE) and not placed:
            return operands[0]
        if fusion == Fusion.VIEW:
            look = self._look(placed[0], node.inputs[0].shape, node.attrs["window"], node.shape)
            return strided(operands[0][0], look.shape, look.window), look.spans
        if fusion != Fusion.ELEMENTWISE or node.op.reads_table or not is_harmless(node):
            raise NotAStencil
        if any(
            spans and x.shape != node.shape
            for x, (_, spans) in zip(node.inputs, operands, strict=True)
        ):
            raise NotAStencil
        spans = tuple(map(_worst, zip(*placed, strict=True))) if placed else None
        return node.with_inputs(tuple(x for x, _ in operands)), spans

    def _assembled(self, node: Node) -> tuple[Entry, _Spans]:
        background, spans = self._values[node.inputs[0].node]
        if node.shape != self._grid or (spans and [x.axis for x in spans] != self._long):
            raise NotAStencil
        spans = spans or tuple(map(Span, self._long))
        pieces, windows = [], []
        for x, window in zip(node.inputs[1:], node.attrs["windows"], strict=True):
            look, piece, spans = self._lay(spans, node.shape, window, x)
            pieces.append(piece)
            windows.append(look.window)
        return node.op(background, *pieces, shape=self._tile, windows=windows), spans

    # Windows.

    def _lay(
        self, spans: tuple[Span, ...], shape: Shape, window: Window, value: Entry
    ) -> tuple[_Look, Entry, tuple[Span, ...]]:
        """Writes the value into an array. Also gives the tile's value, and the new spans."""
        look = self._look(spans, shape, window, value.shape)
        piece, own = self._value(value)
        if own is None:
            piece = broadcast_to(piece, shape=look.shape)
            own = tuple(Span(x.axis) for x in look.spans)
        written = []
        for old, place, new, (low, high) in zip(spans, look.spans, own, look.margins, strict=True):
            if place.axis != new.axis:
                raise NotAStencil
            written.append(_worst([old, Span(old.axis, low + new.low, high + new.high)]))
        return look, piece, tuple(written)

    def _look(self, spans: tuple[Span, ...], source: Shape, window: Window, shape: Shape) -> _Look:
        seen, margins, moves, sizes = [], [], list(window), list(shape)
        for span, cut in zip(spans, self._cuts, strict=True):
            if span.axis < 0:
                seen.append(span)
                margins.append((0, 0))
                continue
            axis, start, step = window[span.axis]
            size, count = source[span.axis], shape[axis] if axis >= 0 else 1
            first, last = sorted((start, start + step * (count - 1)))
            after = size - 1 - last
            if step == 1 and max(first, after) <= _MARGIN:
                sizes[axis] -= cut
                seen.append(Span(axis, max(span.low - first, 0), max(span.high - after, 0)))
                margins.append((first, after))
            elif last < _MARGIN:
                seen.append(Span(_LOW_EDGE))
                margins.append((last + 1, 0))
            elif size - first <= _MARGIN:
                moves[span.axis] = axis, start - cut, step
                seen.append(Span(_HIGH_EDGE))
                margins.append((0, size - first))
            else:
                raise NotAStencil
        axes = [span.axis for span in seen if span.axis >= 0]
        if sorted(axes) != [axis for axis, size in enumerate(shape) if size >= LONG - 2 * _MARGIN]:
            raise NotAStencil
        return _Look(tuple(seen), tuple(moves), tuple(sizes), margins)


def _worst(spans: Sequence[Span]) -> Span:
    axes, lows, highs = zip(*spans, strict=True)
    if len(set(axes)) > 1:
        raise NotAStencil
    return Span(axes[0], max(lows), max(highs))


def _window_of(view: View) -> Window:
    if (window := window_of(view)) is None:
        raise NotAStencil
    return window
