"""Decides which arrays pass between tasks, and groups them into stages.

An entry's level counts the reductions across chunks that lead to it. Each level has two phases:
one task for its small results, then its work on blocks. Anything that is not stored is computed
again by each stage that needs it, fused with the rest.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Fusion, Node, Op
from nnvm.ir.axes import Labels
from nnvm.passes.splitting.fragments import Cutter, Fragment
from nnvm.passes.splitting.geometry import (
    Box,
    Chunks,
    Cuts,
    Scale,
    chunks_of,
    cuts_of,
    longest_segment,
    segments,
    volume,
    whole_box,
)
from nnvm.passes.splitting.parts import Rule, refuse, rule_for

# An array is stored once computing it again would reach back over so many levels.
_MOST_LEVELS_REPEATED = 2


class Product(NamedTuple):
    """An entry that a stage computes block by block, on a grid with these sizes and cuts.

    `labels` tie the entry's dimensions to the grid. Along its other axes, `combine` joins blocks.
    """

    entry: Entry
    phase: int
    grid: tuple[tuple[int, Cuts], ...]
    labels: Labels
    combine: Op | None

    @property
    def cuts(self) -> tuple[Cuts, ...]:
        return tuple(() if axis is None else self.grid[axis][1] for axis in self.labels)

    @property
    def chunks(self) -> Chunks:
        return chunks_of(self.cuts, self.entry.shape)

    @property
    def cut_axes(self) -> list[int]:
        """The axes of the grid that are those of the stage, in the stage's order."""
        axes = [axis for axis, (_, cuts) in enumerate(self.grid) if cuts]
        return sorted(axes, key=self.grid.__getitem__)

    @property
    def stage_axes(self) -> Labels:
        """For each dimension of the entry that is cut, the axis of the stage that it follows."""
        axes = self.cut_axes
        return tuple(axes.index(axis) if axis in axes else None for axis in self.labels)


class Stage(NamedTuple):
    """`counts` of blocks along each axis, and by block, the fragment that gives all `products`."""

    counts: tuple[int, ...]
    products: tuple[Product, ...]
    fragments: dict[tuple[int, ...], Fragment]


class Split(NamedTuple):
    """Stages in order. A fragment reads inputs, constants and entries that are `stored`."""

    stages: list[Stage]
    stored: dict[Entry, Product]
    outputs: list[Product]


def split_into_stages(index: IndexedGraph, chunks: Mapping[Node, Chunks], scale: Scale) -> Split:
    splitter = _Splitter(index, chunks, scale)
    outputs = [splitter.output(entry) for entry in index.outputs]
    return Split(splitter.stages(outputs), splitter.stored, outputs)


class _Splitter:
    def __init__(self, index: IndexedGraph, chunks: Mapping[Node, Chunks], scale: Scale) -> None:
        self.stored: dict[Entry, Product] = {}
        self._index = index
        self._rules: dict[Node, Rule] = {}
        self._cuts: dict[Entry, Sequence[Cuts]] = {}
        self._level: dict[Node, int] = {}
        self._oldest: dict[Node, int] = {}  # the lowest level of what is computed with it
        self._scale = scale
        for node in index.nodes:
            if node.op.fusion == Fusion.SOURCE:
                self._cuts[node] = (
                    cuts_of(chunks[node]) if node in chunks else [()] * len(node.shape)
                )
                self._level[node] = 0
            else:
                self._visit(node)

    # Forwards: how each entry is cut, and which are stored.

    def _visit(self, node: Node) -> None:
        rule = self._rules[node] = rule_for(node)
        axes, level = rule.axes, max((self._level[x.node] for x in node.inputs), default=0)
        cuts: Sequence[Cuts] = rule.cuts([self._cuts[x] for x in node.inputs])
        is_costly = node.op.fusion in (Fusion.REDUCE, Fusion.OPAQUE)
        if is_costly:
            cuts = self._scale.grid(axes.grid, cuts)
        for y, labels in zip(node.outputs, axes.outputs, strict=True):
            self._cuts[y] = [() if axis is None else cuts[axis] for axis in labels]

        self._level[node] = level
        self._oldest[node] = min((self._oldest_behind(x, level) for x in node.inputs), default=0)
        if any(along and axis not in axes.outputs[0] for axis, along in enumerate(cuts)):
            if axes.combine is None:
                raise refuse(node, "its results cannot be combined across chunks")
            grid = tuple(zip(axes.grid, cuts, strict=True))
            self.stored[node] = Product(node, 2 * level + 1, grid, axes.outputs[0], axes.combine)
            self._level[node] += 1
        elif is_costly and not any(cuts):
            self.stored.update({y: self._mapped(y, self._cuts[y]) for y in node.outputs})

    def _oldest_behind(self, x: Entry, level: int) -> int:
        """Stores `x` if it is old, or a loop of reductions would redo all its earlier steps."""
        while x.node.op.fusion == Fusion.VIEW:
            x = x.node.inputs[0]
        if x in self.stored or x.node not in self._rules:
            return level
        own, oldest = self._level[x.node], self._oldest[x.node]
        is_old = own < level and own - oldest >= _MOST_LEVELS_REPEATED
        if is_old and x.node.num_outputs == 1 and x.type.size <= self._scale.largest_input:
            self.stored[x] = self._mapped(x, self._scale.grid(x.shape, self._cuts[x]))
            self._cuts[x] = self.stored[x].cuts
            return level
        return oldest

    def _mapped(self, x: Entry, cuts: Sequence[Cuts]) -> Product:
        grid = tuple(zip(x.shape, cuts, strict=True))
        return Product(x, 2 * self._level[x.node] + any(cuts), grid, tuple(range(len(grid))), None)

    def output(self, x: Entry) -> Product:
        if x in self.stored:
            return self.stored[x]
        cuts = self._cuts[x] if any(self._cuts[x]) else self._scale.like_input(x.shape)
        return self._mapped(x, self._scale.grid(x.shape, cuts))

    # Backwards: the stages that the outputs need.

    def stages(self, outputs: Sequence[Product]) -> list[Stage]:
        by_phase: dict[int, dict[Product, None]] = defaultdict(dict)
        for product in outputs:
            by_phase[product.phase][product] = None
        stages = []
        for phase in range(max(by_phase, default=0), -1, -1):
            by_grid: dict[object, list[Product]] = defaultdict(list)
            for product in by_phase[phase]:
                by_grid[tuple(product.grid[axis] for axis in product.cut_axes)].append(product)
            for products in by_grid.values():
                stages.append(self._stage(products))
                reads = (read for each in stages[-1].fragments.values() for read in each.reads)
                for x in dict.fromkeys(x for x, _ in reads if x in self.stored):
                    by_phase[self.stored[x].phase][self.stored[x]] = None
        return stages[::-1]

    def _rules_behind(self, products: Sequence[Product]) -> dict[Node, Rule]:
        phase, found = products[0].phase, set()
        pending = [product.entry for product in products]
        while pending:
            x = pending.pop()
            is_read = x in self.stored and self.stored[x].phase < phase
            if not is_read and x.node in self._rules and x.node not in found:
                found.add(x.node)
                pending += x.node.inputs
        return {node: self._rules[node] for node in sorted(found, key=self._index.node_id)}

    def _stage(self, products: Sequence[Product]) -> Stage:
        def check(x: Entry, boxes: list[Box]) -> None:
            elements = sum(map(volume, boxes))
            if self._scale.is_too_much(elements) and any(self._cuts[x]):
                block = math.prod(map(longest_segment, self._cuts[x], x.shape))
                if self._scale.is_too_much(elements, block):
                    raise refuse(products[0].entry.node, _GATHERS.format(elements, x.type))

        cutter = Cutter(self._rules_behind(products), self._scale, check)
        cut_axes = [product.cut_axes for product in products]
        along = [segments(cuts, size) for size, cuts in (products[0].grid[n] for n in cut_axes[0])]
        counts, fragments = tuple(map(len, along)), {}
        for block in itertools.product(*map(range, counts)):
            wanted, partial = [], {}
            for product, axes in zip(products, cut_axes, strict=True):
                x, work = product.entry, list(whole_box(tuple(size for size, _ in product.grid)))
                for axis, ranges, number in zip(axes, along, block, strict=True):
                    work[axis] = ranges[number]
                box = tuple(work)
                if product.combine:
                    partial[x.node], box = box, self._rules[x.node].yielded(x, box)
                wanted.append((x, box))
            fragments[block] = cutter.cut(wanted, partial)
        return Stage(counts, tuple(products), fragments)


_GATHERS = (
    "one task would gather {:,} elements of a {} from its chunks; work on the whole array instead "
    "of on slices of it, or do this step in Dask"
)
