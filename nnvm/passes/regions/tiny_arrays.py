"""Spells out the work on tiny arrays item by item, so that they can stay in registers."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, Node, as_entry, attribute_to
from nnvm.ir.regions.accesses import written_in
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Buffer,
    Compound,
    Compute,
    Flow,
    If,
    Join,
    Load,
    Shape,
    Statement,
    Store,
    View,
)
from nnvm.ir.sources import constant
from nnvm.ops import ufuncs
from nnvm.ops.region import integer, item_at, new_value, whole
from nnvm.ops.views import window_index
from nnvm.passes.regions import tiny_matrices
from nnvm.passes.regions.transformer import Transformer
from nnvm.passes.regions.values import has_form

MOST_ITEMS = 36
# Beyond this many items, a costly function is faster in vectors.
_MOST_COSTLY_ITEMS, _COSTLY = 8, 8
Items = list[Entry]


def spell_out_tiny_arrays(body: Block, aliases: Aliases) -> Block:
    speller = _Speller(body, aliases)
    spelt = speller.block(body)
    del speller.rewrite  # Its rule refers back to the speller, and that cycle would keep constants.
    return spelt


def _is_tiny(shape: Shape) -> bool:
    return math.prod(shape) <= MOST_ITEMS


def _positions(shape: Shape) -> NDArray[np.intp]:
    return np.arange(math.prod(shape)).reshape(shape)


class _Speller(Transformer):
    """The whole arrays stay beside their items, for what cannot be spelt out."""

    def __init__(self, body: Block, aliases: Aliases) -> None:
        super().__init__(self._spell)
        self._aliases, self._written = aliases, written_in(body)
        self._items: dict[Entry, Items] = {}
        self._failures: dict[Node, Block] = {}  # the checks that go with the items of a node

    # Values.

    def _spell(self, node: Node) -> Entry | None:
        if node.num_outputs > 1 or not (node.shape or any(x.shape for x in node.inputs)):
            return None
        if not _is_tiny(node.shape) or any(x.shape and x not in self._items for x in node.inputs):
            return None
        items = self._items_of(node, [self._items.get(x, [x]) for x in node.inputs])
        if items is None:
            return None
        for entry in items:
            attribute_to(entry, node.source)
        if not node.shape:
            return items[0]
        self._items[node] = items
        return None

    def _items_of(self, node: Node, operands: list[Items]) -> Items | None:
        op, fusion = node.op, node.op.fusion
        if op is constant:
            return list(map(as_entry, np.asarray(node.attrs["value"].value, node.dtype).flat))
        if fusion == Fusion.RESHAPE:
            return operands[0]
        if fusion == Fusion.VIEW:
            chosen = _positions(node.inputs[0].shape)[
                window_index(node.attrs["window"], node.shape)
            ]
            return _picked(operands[0], np.broadcast_to(chosen, node.shape))
        if fusion == Fusion.ELEMENTWISE:
            return _elementwise(node, operands)
        if fusion == Fusion.REDUCE:
            return _reduced(node, operands[0])
        if fusion == Fusion.ASSEMBLE:
            return _assembled(node, operands)
        return tiny_matrices.items_of(node, operands, self._failures.setdefault(node, []))

    # Statements.

    def simple(self, statement: Statement, written: Block) -> None:
        for checks in self._failures.values():
            written += checks
        self._failures.clear()
        if isinstance(statement, Load) and statement.view.shape and _is_tiny(statement.view.shape):
            self._items[statement.result] = _load(statement.view, written, statement)
        elif isinstance(statement, Store) and statement.value in self._items:
            return _store(statement.view, self._items[statement.value], written, statement)
        elif isinstance(statement, Allocate) and statement.contents is not None:
            if (items := self._items.get(statement.contents)) is not None:
                return _allocate(statement.buffer, items, written)
        elif isinstance(statement, Compute) and not statement.value.node.inputs:
            return None
        return written.append(statement)

    def compound(self, statement: Compound, written: Block) -> None:
        """A tiny array that is never written to is a value, and needs no pointer."""
        before: Block = []
        after: Block = []
        starts: Block = []
        ends: list[Block] = [[] for _ in statement.blocks]
        joins = []
        for join in statement.joins:
            buffer = join.result
            if not (isinstance(buffer, Buffer) and self._is_value(buffer)):
                joins.append(join)
                continue
            results, currents = (self._new_items(buffer) for _ in range(2))
            firsts = _flow_items(
                join.first, buffer, ends[0] if isinstance(statement, If) else before
            )
            seconds = _flow_items(join.second, buffer, ends[-1])
            _allocate(buffer, results, after)
            if isinstance(join.current, Buffer):
                _allocate(join.current, currents, starts)
                joins += map(Join, results, firsts, seconds, currents)
            else:
                joins += map(Join, results, firsts, seconds)
        blocks = [inner + end for inner, end in zip(statement.blocks, ends, strict=True)]
        blocks[0] = starts + blocks[0]
        self.extend(before, written)
        super().compound(statement.with_blocks(blocks, joins), written)
        written += after

    def _is_value(self, pointer: Buffer) -> bool:
        is_written = any(self._aliases.may_meet(pointer, other) for other in self._written)
        return _is_tiny(pointer.shape) and not is_written and pointer.is_compact

    def _new_items(self, buffer: Buffer) -> list[Node]:
        return [new_value(buffer.dtype) for _ in range(buffer.size)]


def _flow_items(flow: Flow, buffer: Buffer, block: Block) -> Sequence[Entry | None]:
    return _load(flow, block) if isinstance(flow, View) else [None] * buffer.size


def _item_views(view: View) -> list[View]:
    return [item_at(view, [integer(n) for n in index]) for index in np.ndindex(view.shape)]


def _load(view: View, block: Block, model: Load | None = None) -> Items:
    source, is_safe = (model.source, model.is_safe) if model else (None, False)
    loads = [Load(new_value(view.buffer.dtype), x, source, is_safe) for x in _item_views(view)]
    block += loads
    return [load.result for load in loads]


def _store(view: View, items: Sequence[Entry], block: Block, model: Store | None = None) -> None:
    source, is_safe = (model.source, model.is_safe) if model else (None, True)
    block += [Store(x, y, source, is_safe) for x, y in zip(_item_views(view), items, strict=False)]


def _allocate(buffer: Buffer, items: Sequence[Entry], block: Block) -> None:
    block.append(Allocate(buffer))
    _store(whole(buffer), items, block)


def _picked(items: Items, positions: NDArray[np.intp]) -> Items:
    return [items[position] for position in positions.ravel().tolist()]


def _elementwise(node: Node, operands: list[Items]) -> Items | None:
    if node.op.reads_table or (node.op.cost >= _COSTLY and node.type.size > _MOST_COSTLY_ITEMS):
        return None
    if node.type.size > _MOST_COSTLY_ITEMS and not has_form(node):
        return None
    columns = [
        items
        if x.shape == node.shape
        else _picked(items, np.broadcast_to(_positions(x.shape), node.shape))
        for x, items in zip(node.inputs, operands, strict=True)
    ]
    return list(map(node.with_inputs, zip(*columns, strict=True))) if columns else None


def _reduced(node: Node, items: Items) -> Items | None:
    (x,), combine = node.inputs, node.op.access.combine
    if combine is None or x.dtype != node.dtype:
        return None
    axes = node.attrs["axis"]
    rows = np.moveaxis(_positions(x.shape), axes, range(-len(axes), 0)).reshape(node.type.size, -1)
    if combine is ufuncs.add and x.dtype.kind in "fc":
        return [tiny_matrices.sum_as_numpy(_picked(items, row)) for row in rows]
    return [functools.reduce(combine, _picked(items, row)) for row in rows]


def _assembled(node: Node, operands: list[Items]) -> Items:
    background, *pieces = operands
    items = list(background) if node.inputs[0].shape else background * node.type.size
    for x, piece, window in zip(node.inputs[1:], pieces, node.attrs["windows"], strict=True):
        places = np.broadcast_to(_positions(node.shape)[window_index(window, x.shape)], x.shape)
        for place, entry in zip(places.ravel().tolist(), piece, strict=True):
            items[place] = entry
    return items
