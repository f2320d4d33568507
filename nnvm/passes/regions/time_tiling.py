"""Takes several steps of a stencil on each tile of a large grid, while that tile is in the cache.

Tiles overlap by their halos, so they need nothing from each other and can go to any thread.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Buffer,
    Compound,
    For,
    If,
    Join,
    Load,
    Shape,
    Store,
    View,
)
from nnvm.ops import ufuncs
from nnvm.ops.region import ZERO, integer, new_index, new_value, whole
from nnvm.passes.regions.loop_body import LoopBody
from nnvm.passes.regions.stencils import LONG, NotAStencil, TileStep
from nnvm.passes.regions.transformer import Transformer

SMALLEST_BYTES = 24 << 20  # of the arrays that a step goes through
TILE_BYTES = 768 << 10
_STEP_COUNTS = (4, 6, 8, 12, 16, 24, 32, 48)
_FEWEST_STEPS, _MOST_ITEM_BYTES = 6, 128
# In steps on the cache: to copy the state in and out, and to take a step on the whole grid.
_COPYING, _UNTILED = 5.0, 2.6
_SHORTEST_CORE, _LONGEST_ROW = 24, 512


class _Tiling(NamedTuple):
    steps: int
    tile: Shape
    halos: Shape


class _Arrays(NamedTuple):
    """Those of the grid's shape. The loop `writes` some, `reads` others, and has pointers to some.

    Pointers that only change places lead to arrays that are among the first two kinds.
    """

    writes: list[Buffer]
    reads: list[Buffer]
    renewed: list[Join]
    swapped: list[Join]


def tile_in_time(body: Block, aliases: Aliases) -> Block:
    return _Tiler(aliases).changed(body)


class _Tiler(Transformer):
    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self._aliases = aliases

    def compound(self, statement: Compound, written: Block) -> None:
        loop = self.rebuilt(statement)
        try:
            written.append(self._tiled(loop) if isinstance(loop, For) else loop)
        except NotAStencil:
            written.append(loop)

    def _tiled(self, loop: For) -> If:
        shapes = [x.view.buffer.shape for x in loop.body if isinstance(x, Load) and x.view.shape]
        grid = max(shapes, key=math.prod, default=())
        is_large = (
            max(grid, default=0) >= LONG and _MOST_ITEM_BYTES * math.prod(grid) >= SMALLEST_BYTES
        )
        if loop.most_rounds < _FEWEST_STEPS or not is_large:
            raise NotAStencil
        arrays = self._sort_arrays(LoopBody(loop), grid)
        made = [x.buffer for x in loop.body if isinstance(x, Allocate)]
        buffers = [
            *arrays.writes,
            *arrays.reads,
            *made,
            *(_buffer(x.result) for x in arrays.renewed),
        ]
        item_bytes = sum(x.dtype.itemsize for x in buffers)
        if item_bytes * math.prod(grid) < SMALLEST_BYTES:
            raise NotAStencil
        own = [*arrays.writes, *arrays.reads, *(_buffer(x.current) for x in loop.joins)]
        trial = TileStep(grid, grid, {x: x for x in own}, {})
        trial.block(loop.body)
        tiling = _choose(
            grid, trial.halos, TILE_BYTES // item_bytes, loop.most_rounds, len(arrays.swapped)
        )

        tiled, ends = _TiledLoop(loop, arrays, grid, tiling).write()
        results = {join: _pointer_like(join.result) for join in loop.joins}
        plain = replace(loop, joins=[join._replace(result=results[join]) for join in loop.joins])
        joins = [Join(join.result, whole(ends[join]), whole(results[join])) for join in loop.joins]
        is_long = ufuncs.less_equal(loop.start + integer(_FEWEST_STEPS), loop.stop)
        self.has_changed = True
        return If(is_long, tiled, [plain], joins)

    def _sort_arrays(self, body: LoopBody, grid: Shape) -> _Arrays:
        joins, aliases = body.loop.joins, self._aliases
        currents = {_buffer(join.current): join for join in joins}
        firsts, seconds = ([_whole_grid(x[n], grid) for x in joins] for n in (1, 2))
        outer = [x for x in body.accesses if x not in body.defined]
        stored = [x for x in body.written if x in outer or x in currents]
        if len(set(seconds)) < len(seconds) or len(joins) > _FEWEST_STEPS // 2:
            raise NotAStencil
        if set(seconds) == set(currents):
            writes, renewed, swapped = [*firsts, *(x for x in stored if x in outer)], [], joins
        else:
            _check_renewed(dict(zip(currents, seconds, strict=True)), body)
            writes, renewed, swapped = stored, joins, []
        for n, buffer in enumerate(writes):
            rivals = [
                *writes[:n],
                *(x for x in outer if x is not buffer),
                *(firsts if renewed else ()),
            ]
            is_shared = any(map(aliases.is_shared, aliases.roots(buffer)))
            if is_shared or buffer in currents or buffer.shape != grid or not buffer.is_compact:
                raise NotAStencil
            if any(aliases.may_overlap(buffer, other) for other in rivals):
                raise NotAStencil
        loaded = {x.view.buffer for x in body.statements if isinstance(x, Load) and x.view.shape}
        reads = [x for x in outer if x in loaded and x not in writes and x.shape == grid]
        return _Arrays(writes, reads, renewed, swapped)


def _buffer(target: object) -> Buffer:
    if not isinstance(target, Buffer):
        raise NotAStencil
    return target


def _whole_grid(flow: object, grid: Shape) -> Buffer:
    if not isinstance(flow, View) or flow.buffer.shape != grid or not flow.buffer.is_compact:
        raise NotAStencil
    if flow.moves != whole(flow.buffer).moves or flow.shape != grid:
        raise NotAStencil
    return flow.buffer


def _check_renewed(following: dict[Buffer, Buffer], body: LoopBody) -> None:
    """After a few rounds, each pointer has to lead to an array that the loop has made."""
    for buffer in following:
        for _ in following:
            buffer = following.get(buffer, buffer)
        if buffer in following or buffer not in body.defined:
            raise NotAStencil


def _pointer_like(model: object, shape: Shape | None = None) -> Buffer:
    return Buffer(_buffer(model).dtype, shape or _buffer(model).shape)


def _choose(grid: Shape, halos: Shape, items: int, most_steps: int, swapped: int) -> _Tiling:
    """Swapped arrays have to be back in their places after each set of steps."""
    tile = _tile_for(grid, items)
    costs = {}
    for steps in _STEP_COUNTS:
        cores = [
            size if size == whole_size else size - 2 * steps * halo
            for size, whole_size, halo in zip(tile, grid, halos, strict=True)
        ]
        is_wide = all(x >= min(_SHORTEST_CORE, y) for x, y in zip(cores, tile, strict=True))
        if is_wide and steps % math.factorial(swapped) == 0:
            copying = _COPYING * math.ceil(min(most_steps, 96) / steps) / min(most_steps, 96)
            costs[steps] = (1 + copying) * math.prod(tile) / math.prod(cores)
    if not costs or min(costs.values()) > _UNTILED:
        raise NotAStencil
    steps = min(costs, key=costs.__getitem__)
    return _Tiling(steps, tile, tuple(steps * halo for halo in halos))


def _tile_for(grid: Shape, items: int) -> Shape:
    """Its rows are longer than its other sides, as they run in vectors."""
    tile = list(grid)
    long = [dim for dim, size in enumerate(grid) if size >= LONG]
    items //= math.prod(size for size in grid if size < LONG)
    while long:
        side, dim = items ** (1 / len(long)), long.pop()
        if long and dim == len(grid) - 1:
            side = min(1.5 * side, _LONGEST_ROW)
        tile[dim] = min(max(int(side) // 8 * 8, LONG), grid[dim])
        items //= tile[dim]
    return tuple(tile)


class _TiledLoop:
    """Each set of steps reads the state from one copy, and writes it to the next."""

    def __init__(self, loop: For, arrays: _Arrays, grid: Shape, tiling: _Tiling) -> None:
        self._loop, self._arrays, self._grid, self._tiling = loop, arrays, grid, tiling
        self._cores = tuple(
            size if size == whole_size else size - 2 * halo
            for size, whole_size, halo in zip(tiling.tile, grid, tiling.halos, strict=True)
        )

    def write(self) -> tuple[Block, dict[Join, Buffer]]:
        """Also gives the array that each of the loop's pointers leads to in the end."""
        loop, arrays, steps, number = self._loop, self._arrays, self._tiling.steps, new_index()
        firsts = [*arrays.writes, *(_whole_grid(x.first, self._grid) for x in arrays.renewed)]
        olds, news, ends = ([_pointer_like(x) for x in firsts] for _ in range(3))
        start = loop.start + number * integer(steps)
        tiles = self._tiles(olds, news, start, ufuncs.minimum(start + integer(steps), loop.stop))
        count = ufuncs.floor_divide(loop.stop - loop.start + integer(steps - 1), integer(steps))
        joins = list(map(Join, ends, map(whole, firsts), map(whole, news), olds))
        most = loop.most_rounds // steps + 1
        block: Block = [For(number, ZERO, count, [*map(Allocate, news), tiles], joins, most)]
        for buffer, end in zip(arrays.writes, ends, strict=False):
            block += _copy(whole(end), whole(buffer))
        results = dict(zip(arrays.renewed, ends[len(arrays.writes) :], strict=True))
        if arrays.swapped:
            pointers = {_buffer(x.current): _pointer_like(x.current) for x in arrays.swapped}
            joins = self._joins(arrays.swapped, [x.first for x in arrays.swapped], pointers)
            block.append(For(new_index(), loop.start, loop.stop, [], joins, loop.most_rounds))
            results = {
                old: _buffer(new.result) for old, new in zip(arrays.swapped, joins, strict=True)
            }
        return block, results

    def _joins(
        self, joins: list[Join], firsts: Sequence[Entry | View | None], own: dict[Buffer, Buffer]
    ) -> list[Join]:
        currents = [own[_buffer(join.current)] for join in joins]
        seconds = [whole(own[_whole_grid(join.second, self._grid)]) for join in joins]
        return list(map(Join, map(_pointer_like, currents), firsts, seconds, currents))

    def _tiles(self, olds: list[Buffer], news: list[Buffer], start: Entry, stop: Entry) -> For:
        loop, arrays, tile, number = self._loop, self._arrays, self._tiling.tile, new_index()
        corners, origins, count = self._positions(number)
        copies = [_pointer_like(x, tile) for x in (*olds, *arrays.reads)]
        body: Block = list(map(Allocate, copies))
        for source, copy in zip((*olds, *arrays.reads), copies, strict=True):
            body += _copy(_part(source, origins, tile), whole(copy))

        buffers = dict(zip(arrays.writes, copies, strict=False))
        buffers |= zip(arrays.reads, copies[len(olds) :], strict=True)
        buffers |= {_buffer(x.current): _pointer_like(x.current, tile) for x in loop.joins}
        counter: Node = new_index()
        step = TileStep(self._grid, tile, buffers, {loop.counter: counter})
        statements = step.block(loop.body)
        firsts = (
            copies[: len(loop.joins)] if arrays.swapped else copies[len(arrays.writes) : len(olds)]
        )
        joins = self._joins(loop.joins, list(map(whole, firsts)), step.buffers)
        body.append(For(counter, start, stop, statements, joins, self._tiling.steps))

        finals = copies[: len(arrays.writes)] + [_buffer(x.result) for x in joins if arrays.renewed]
        within = [corner - origin for corner, origin in zip(corners, origins, strict=True)]
        for final, new in zip(finals, news, strict=True):
            body += _copy(_part(final, within, self._cores), _part(new, corners, self._cores))
        return For(
            number,
            ZERO,
            integer(count),
            body,
            [],
            count,
            loop.source,
            tiled_steps=self._tiling.steps,
        )

    def _positions(self, number: Entry) -> tuple[list[Entry], list[Entry], int]:
        """Where a tile's core starts and where the tile does, and how many tiles there are.

        The last core along an axis overlaps the one before it, and writes the same values there.
        """
        corners: list[Entry] = []
        origins: list[Entry] = []
        count = 1
        sizes = zip(self._grid, self._tiling.tile, self._cores, self._tiling.halos, strict=True)
        for whole_size, size, core, halo in reversed(list(sizes)):
            along = math.ceil(whole_size / core)
            index = ufuncs.remainder(ufuncs.floor_divide(number, integer(count)), integer(along))
            corners.insert(0, ufuncs.minimum(index * integer(core), integer(whole_size - core)))
            before = ufuncs.maximum(corners[0] - integer(halo), ZERO)
            origins.insert(0, ufuncs.minimum(before, integer(whole_size - size)))
            count *= along
        return corners, origins, count


def _part(buffer: Buffer, starts: Sequence[Entry], shape: Shape) -> View:
    return View(buffer, tuple(starts), whole(buffer).moves, shape)


def _copy(source: View, target: View) -> Block:
    value = new_value(source.buffer.dtype, source.shape)
    return [Load(value, source), Store(target, value)]
