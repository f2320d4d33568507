"""The statements that read and write parts of a buffer, as `_take` and `_scatter` do to values."""

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.statements import Allocate, Block, Buffer, For, Load, Store, View
from nnvm.ir.sources import constant
from nnvm.ops import ufuncs
from nnvm.ops.region import ZERO, integer, item, new_index, new_value, shifted, whole
from nnvm.ops.views import reshape, view

_COMBINE = {"add": ufuncs.add, "subtract": ufuncs.subtract}


def load(part: View, block: Block) -> Entry:
    block.append(Load(value := new_value(part.buffer.dtype, part.shape), part))
    return value


def allocate(contents: Entry, block: Block) -> Buffer:
    block.append(Allocate(buffer := Buffer(contents.dtype, contents.shape), contents))
    return buffer


def gather(table: Buffer, positions: Entry, block: Block) -> Entry:
    if part := _even_part(table, positions):
        return _in_shape(load(part, block), positions.shape)
    counter, body, count = new_index(), Block(), positions.type.size
    position = load(item(allocate(_in_shape(positions, (count,)), block), counter), body)
    found = Buffer(table.dtype, (count,))
    body.append(Store(item(found, counter), load(item(table, position), body)))
    block += [Allocate(found), For(counter, ZERO, integer(count), body, [], count)]
    return _in_shape(load(whole(found), block), positions.shape)


def apply_at(table: Buffer, positions: Entry, values: Entry, mode: str, block: Block) -> None:
    if part := _even_part(table, positions):
        _apply(part, _in_shape(values, part.shape), mode, block)
        return
    counter, body, count = new_index(), Block(), positions.type.size
    position, value = (load(item(allocate(x, block), counter), body) for x in (positions, values))
    _apply(item(table, position), value, mode, body)
    block.append(For(counter, ZERO, integer(count), body, [], count))


def _apply(part: View, value: Entry, mode: str, block: Block) -> None:
    if mode != "set":
        value = _COMBINE[mode](load(part, block), value)
    block.append(Store(part, value))


def _even_part(table: Buffer, positions: Entry) -> View | None:
    """One item, or those at even steps from a computed one, as in a row or a column."""
    if positions.type.size == 1:
        return item(table, _in_shape(positions, ()))
    node = positions.node
    while node.op is reshape:
        node = node.inputs[0].node
    if node.op is not ufuncs.add:
        return None
    start, offsets = sorted(node.inputs, key=lambda x: x.type.size)
    if start.type.size != 1 or offsets.node.op is not constant:
        return None
    numbers = np.ravel(offsets.node.attrs["value"].value)
    steps = np.unique(np.diff(numbers)).tolist()
    if len(steps) != 1 or not steps[0]:
        return None
    first = shifted(_in_shape(start, ()), int(numbers[0]))
    return View(table, (first,), ((0, steps[0]),), numbers.shape)


def _in_shape(x: Entry, shape: tuple[int, ...]) -> Entry:
    """A scalar is taken from under its view, so that it needs no work on arrays."""
    if not shape and x.node.op is view and not x.node.inputs[0].shape:
        return x.node.inputs[0]
    return x if x.shape == shape else reshape(x, shape=shape)
