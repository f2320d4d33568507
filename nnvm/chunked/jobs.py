"""Lays the stages of a split out as tasks, in a form that serves every call."""

import bisect
import functools
import itertools
import math
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from nnvm._core.graph.node import Entry, Node
from nnvm.chunked import worker
from nnvm.chunked.worker import Block, Operand, Slices
from nnvm.ir.axes import Labels
from nnvm.passes.splitting.fragments import Fragment
from nnvm.passes.splitting.geometry import Box, Chunks, overlap, shape_of, volume, whole_box
from nnvm.passes.splitting.stages import Product, Split, Stage

FAN_IN = 16
# An array of up to so many elements is cheaper to send whole than to cut.
SMALL_ARRAY = 2**13

Index = tuple[int, ...]


class Ref(NamedTuple):
    """A block of a Dask argument, or the result of a task in the family of that name."""

    family: Node | str
    block: Index


class Data(NamedTuple):
    """A box of a constant, or of an argument that is in memory."""

    source: Node
    box: Box


class Job(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Ref | Data, ...]


class Place(NamedTuple):
    """Where the blocks of an array are.

    `dims` are the dimensions whose block numbers make up a task's index, and `item` is the array's
    position in that task's result.
    """

    family: Node | str
    dims: tuple[int, ...]
    item: int | None
    edges: tuple[Index, ...]

    def ref(self, block: Index) -> Ref:
        return Ref(self.family, tuple(block[dim] for dim in self.dims))

    def blocks_in(self, box: Box) -> Iterator[tuple[Ref, Box]]:
        """The blocks that share elements with the box, and the box of each."""
        along = []
        for edges, wanted in zip(self.edges, box, strict=True):
            first, end = bisect.bisect(edges, wanted.start), bisect.bisect_left(edges, wanted.stop)
            spans = {n: range(edges[n], edges[n + 1]) for n in range(first - 1, end)}
            along.append([(n, span) for n, span in spans.items() if span])
        for pairs in itertools.product(*along):
            yield self.ref(tuple(n for n, _ in pairs)), tuple(span for _, span in pairs)


def _edges(chunks: Chunks) -> tuple[Index, ...]:
    return tuple((0, *itertools.accumulate(sizes)) for sizes in chunks)


def _slices(box: Box, outer: Box) -> Slices:
    pairs = zip(box, outer, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)


class Jobs:
    """`jobs` are the tasks, and `places` tell which of them hold each product."""

    def __init__(self, split: Split, chunks: Mapping[Node, Chunks]) -> None:
        self.jobs: dict[Ref, Job] = {}
        self.places: dict[Product, Place] = {}
        self._stored = split.stored
        self._inputs: dict[Entry, Place] = {
            x: Place(x, tuple(range(len(sizes))), None, _edges(sizes))
            for x, sizes in chunks.items()
        }
        self._pickled = functools.cache(pickle.dumps)
        self._halos: dict[tuple[Ref, int | None, Box], Ref] = {}
        for number, stage in enumerate(split.stages):
            family = f"stage{number}"
            for block, fragment in stage.fragments.items():
                self.jobs[Ref(family, block)] = self._fragment_job(fragment)
            self._finish(stage, family)

    # The inputs of a fragment.

    def _fragment_job(self, fragment: Fragment) -> Job:
        positions: dict[Ref | Data, int] = {}
        operands = []
        for x, box in fragment.reads:
            parts = tuple(
                (positions.setdefault(argument, len(positions)), block, _slices(part, box))
                for argument, block, part in (self._parts(x, box) if volume(box) else ())
            )
            operands.append(Operand(shape_of(box), x.dtype, parts))
        run = functools.partial(worker.run_fragment, self._pickled(fragment.graph), operands)
        return Job(run, tuple(positions))

    def _parts(self, x: Entry, box: Box) -> Iterator[tuple[Ref | Data, Block, Box]]:
        place = self.places[self._stored[x]] if x in self._stored else self._inputs.get(x)
        if place is None:
            sent = whole_box(x.shape) if x.type.size <= SMALL_ARRAY else box
            yield Data(x.node, sent), Block(None, shape_of(sent), x.dtype, _slices(box, sent)), box
            return
        cut = [dim for dim, edges in enumerate(place.edges) if len(edges) > 2]
        if not cut and x.type.size > SMALL_ARRAY:
            cut = list(range(len(box)))
        for ref, held in place.blocks_in(box):
            part = tuple(map(overlap, box, held))
            block = Block(place.item, shape_of(held), x.dtype, _slices(part, held))
            if math.prod(len(part[dim]) / len(held[dim]) for dim in cut) < 1 / 4:
                whole = Block(None, shape_of(part), x.dtype, ())
                yield self._halo(ref, block, part), whole, part
            else:
                yield ref, block, part

    def _halo(self, ref: Ref, block: Block, part: Box) -> Ref:
        """A small part is cut out where its block is, by a task of its own."""
        key = ref, block.item, part
        if key not in self._halos:
            halo = self._halos[key] = Ref("halo", (len(self._halos),))
            self.jobs[halo] = Job(functools.partial(worker.cut_out, block), (ref,))
        return self._halos[key]

    # The results of a stage.

    def _finish(self, stage: Stage, family: str) -> None:
        """Products that are combined along the same axes go through one tree together."""
        groups: dict[Index, list[int]] = defaultdict(list)
        for position, product in enumerate(stage.products):
            kept = sorted(axis for axis in product.stage_axes if axis is not None)
            groups[tuple(kept)].append(position)
        for number, (axes, positions) in enumerate(groups.items()):
            products = [stage.products[position] for position in positions]
            refs = [Ref(family, block) for block in stage.fragments]
            holder = family
            if len(groups) > 1:
                holder = f"{family}part{number}"
                select = functools.partial(worker.select, positions)
                self.jobs.update({Ref(holder, ref.block): Job(select, (ref,)) for ref in refs})
                refs = [Ref(holder, ref.block) for ref in refs]
            if len(axes) < len(stage.counts):
                holder = f"{family}total{number}"
                self._combine(refs, axes, products, holder)
            for item, product in enumerate(products):
                dims = _dims_along(product.stage_axes, axes)
                self.places[product] = Place(holder, dims, item, _edges(product.chunks))

    def _combine(self, refs: list[Ref], kept: Index, products: list[Product], family: str) -> None:
        ufuncs = [product.combine.reference for product in products if product.combine]
        combine = functools.partial(worker.combine, ufuncs)
        trees: dict[Index, list[Ref]] = defaultdict(list)
        for ref in refs:
            trees[tuple(ref.block[axis] for axis in kept)].append(ref)
        for block, partials in trees.items():
            depth = 0
            while len(partials) > FAN_IN:
                batches = [partials[n : n + FAN_IN] for n in range(0, len(partials), FAN_IN)]
                partials = [Ref(f"{family}tree", (*block, depth, n)) for n in range(len(batches))]
                for ref, batch in zip(partials, batches, strict=True):
                    self.jobs[ref] = Job(combine, tuple(batch))
                depth += 1
            self.jobs[Ref(family, block)] = Job(combine, tuple(partials))


def _dims_along(stage_axes: Labels, axes: Index) -> Index:
    return tuple(map(stage_axes.index, axes))
