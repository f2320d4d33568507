"""Spares the copies that rolls, pads, joins and the gradients of stencils would make.

Such an array is one large piece with a thin border. Elementwise work on several of them is done
once for the core, where each is a view of its large piece, and once for each slab of the border.
"""

import functools
from collections import defaultdict
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node, as_entry, attribute_to
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.pass_registry import register
from nnvm.ops import boxes
from nnvm.ops.boxes import Box
from nnvm.ops.pieces import assemble
from nnvm.ops.views import broadcast_to, view
from nnvm.symbolic.graph import Graph

# Below this many elements for each axis, the loops of the border cost more than the copies.
_SMALLEST_BY_RANK = {1: 768, 2: 16384, 3: 65536, 4: 262144}
_MOST_PIECES, _MOST_NESTED, _SMALLEST_CORE = 16, 8, 0.75


@register("SplitAtSeams", change_graph=True)
def split_at_seams(graph: Graph) -> Graph:
    """Reads the large pieces of rolled, padded and joined arrays where they are."""
    if assemble not in graph.index.operators:
        return graph
    layouts = {node: found for node in graph.index.nodes if (found := _boxes_of(node))}
    if not layouts:
        return graph
    seams = _Seams(graph, layouts)
    if not seams.cores:
        return graph
    for node in graph.index.nodes:
        if node in seams.cores:
            seams.split(node)
    return graph.with_outputs(map(seams.whole, graph.outputs)).apply("SimplifyToRun")


def _boxes_of(node: Node) -> list[Box] | None:
    """Where the pieces of a large assembly lie, if they are few and upright."""
    if node.op is not assemble or node.type.size < _SMALLEST_BY_RANK.get(len(node.shape), np.inf):
        return None
    pairs = zip(node.attrs["windows"], node.inputs[1:], strict=True)
    found: list[Any] = [boxes.upright_box_of(window, piece.shape) for window, piece in pairs]
    return found if all(found) and len(found) <= _MOST_PIECES else None


def _is_plain_elementwise(node: Node) -> bool:
    is_plain = node.num_outputs == 1 and not node.op.reads_table
    return node.op.fusion == Fusion.ELEMENTWISE and is_plain


def _is_mostly(box: Box, node: Entry) -> bool:
    return boxes.volume(box) >= _SMALLEST_CORE * node.type.size


class _Region:
    """Connected elementwise nodes, and the assemblies or slices of those that they read."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.sources: set[Entry] = set()


class _Seams:
    """`cores` has the core of each elementwise node that is computed box by box.

    `whole` rewrites an entry, once the nodes before it have been split.
    """

    def __init__(self, graph: Graph, layouts: dict[Node, list[Box]]) -> None:
        self._nodes, self._outputs = graph.index.nodes, set(graph.outputs)
        self._readers: dict[Entry, list[Node]] = defaultdict(list)
        for node in self._nodes:
            for x in node.inputs:
                self._readers[x].append(node)
        self._layouts = self._never_needed_whole(layouts)
        self._source_cores: dict[Entry, Box] = {}
        self.cores: dict[Entry, Box] = {}
        for region in self._find_regions():
            core = functools.reduce(
                boxes.overlap, map(self._source_cores.__getitem__, region.sources)
            )
            if _is_mostly(core, region.nodes[0]) and self._saves_copies(region):
                self.cores.update(dict.fromkeys(region.nodes, core))
        self.whole = Rewriter()
        self._parts: dict[tuple[Entry, Box], Entry] = {}

    def _never_needed_whole(self, layouts: dict[Node, list[Box]]) -> dict[Entry, list[Box]]:
        """The assemblies, and slices of them, that only such nodes or elementwise work read."""
        depths: dict[Entry, int] = {}
        found: dict[Entry, list[Box]] = {}
        for node in reversed(self._nodes):
            layout: Any = layouts.get(node)
            if node.op is view and node.inputs[0] in layouts:
                layout = [boxes.upright_box_of(node.attrs["window"], node.shape)]
            if not layout or not layout[0] or node in self._outputs:
                continue
            readers = self._readers[node]
            others = [
                r for r in readers if not (_is_plain_elementwise(r) and r.shape == node.shape)
            ]
            if all(r in found and (r.op is view or r.inputs[0] is not node) for r in others):
                depths[node] = 1 + max((depths[reader] for reader in others), default=0)
                if depths[node] <= _MOST_NESTED:
                    found[node] = layout
        return {
            x: layout
            for x, layout in found.items()
            if x.node.op is assemble or x.node.inputs[0] in found
        }

    def _core_of_source(self, node: Node) -> Box:
        if node.op is view:
            (seen,) = self._layouts[node]
            return boxes.shifted(boxes.overlap(seen, self._source_cores[node.inputs[0]]), seen, -1)
        pairs = zip(self._layouts[node], node.inputs[1:], strict=True)
        box, piece = max(pairs, key=lambda pair: pair[1].type.size)
        return boxes.shifted(self._source_cores.get(piece, boxes.whole(piece.shape)), box, 1)

    def _find_regions(self) -> list[_Region]:
        regions: dict[Entry, _Region] = {}
        for node in self._nodes:
            if node in self._layouts:
                self._source_cores[node] = self._core_of_source(node)
            if not _is_plain_elementwise(node):
                continue
            operands = [x for x in node.inputs if x.shape == node.shape]
            sources = [x for x in operands if x in self._layouts]
            joined = sorted(
                {regions[x] for x in operands if x in regions}, key=lambda r: -len(r.nodes)
            )
            if not sources and not joined:
                continue
            region = regions[node] = joined[0] if joined else _Region()
            for other in joined[1:]:
                regions.update(dict.fromkeys(other.nodes, region))
                region.nodes += other.nodes
                region.sources |= other.sources
            region.nodes.append(node)
            region.sources.update(sources)
        return list(dict.fromkeys(regions.values()))

    def _saves_copies(self, region: _Region) -> bool:
        """What leaves the region has to be stored, but an output or a stencil's input would be."""
        inside, copies = set(region.nodes), 0
        for node in region.nodes:
            outside = [reader for reader in self._readers[node] if reader not in inside]
            is_stored = node in self._outputs or sum(r.op is view for r in outside) > 1
            copies += bool(outside) and not is_stored
        assemblies = {x.node.inputs[0] if x.node.op is view else x for x in region.sources}
        return copies < len(assemblies)

    def split(self, node: Node) -> None:
        core = self.cores[node]
        parts: dict[Box, Entry] = {}
        for box in (core, *boxes.slabs_around(core, node.shape)):
            operands = tuple(self._operand(x, node, box) for x in node.inputs)
            parts[box] = self._parts[node, box] = node.with_inputs(operands)
        reads_parts = [r in self.cores and r.shape == node.shape for r in self._readers[node]]
        if node in self._outputs or not all(reads_parts):
            joined = _joined(as_entry(np.zeros((), node.dtype)), parts, node.shape)
            attribute_to(joined, node.source)
            self.whole.replace(node, joined)

    def _operand(self, x: Entry, reader: Node, box: Box) -> Entry:
        if x.shape == reader.shape and x in self.cores:
            return self._parts[x, box]
        if x.shape == reader.shape and x in self._layouts:
            return self._part_of_source(x.node, box)
        return boxes.part_of(self.whole(x), box)

    def _part_of_source(self, node: Node, box: Box) -> Entry:
        def part(x: Entry, inner: Box) -> Entry:
            if x in self._layouts:
                return self._part_of_source(x.node, inner)
            return boxes.part_of(self.whole(x), inner)

        if node.op is view:
            return part(node.inputs[0], boxes.shifted(box, self._layouts[node][0], 1))
        parts = {}
        for piece, place in zip(node.inputs[1:], self._layouts[node], strict=True):
            common = boxes.overlap(box, place)
            if boxes.volume(common):
                parts[boxes.shifted(common, box, -1)] = part(
                    piece, boxes.shifted(common, place, -1)
                )
        return _joined(boxes.part_of(self.whole(node.inputs[0]), box), parts, boxes.shape_of(box))


def _joined(background: Entry, parts: dict[Box, Entry], shape: tuple[int, ...]) -> Entry:
    if not parts:
        return broadcast_to(background, shape=shape)
    if boxes.whole(shape) in parts:
        return parts[boxes.whole(shape)]
    return assemble(background, *parts.values(), shape=shape, windows=map(boxes.window_of, parts))
