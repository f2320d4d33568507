"""Operators that move elements to fixed places, or that read and take sizes."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm.formats.onnx.dtypes import INT64
from nnvm.formats.onnx.export.builder import Builder, Value, concatenate, vector, where
from nnvm.formats.onnx.export.table import is_open, writes
from nnvm.ir.dynamic_attributes import Hole, Slice
from nnvm.ir.shapes import lenient_axes, normalize_axes
from nnvm.ops.indexing import spell_out
from nnvm.ops.views import Window

_LAST, _BEFORE_FIRST = 2**63 - 1, -(2**63)


def _filled_in(value: Any, inputs: Sequence[Value]) -> Any:
    return inputs[value.position] if isinstance(value, Hole) else value


def _shape_of(node: Node, inputs: Sequence[Value]) -> Value:
    """The attribute `shape`, of which the graph may compute any part."""
    shape = node.attrs["shape"]
    items = shape if isinstance(shape, tuple) else [shape]
    return vector(inputs[0].builder, [_filled_in(x, inputs) for x in items])


@writes("reshape", "_dynamic_reshape")
def _reshape(node: Node, *inputs: Value) -> Value:
    return inputs[-1].reshape(node.shape if node.type.size >= 0 else _shape_of(node, inputs))


@writes(
    "broadcast_to",
    "_dynamic_broadcast_to",
    when=lambda node: len(node.inputs) > 1 or is_open(node),
)
def _broadcast(node: Node, *inputs: Value) -> Value:
    return inputs[-1].moved("Expand", _shape_of(node, inputs))


@writes("_dynamic_zeros", "_dynamic_ones")
def _filled(node: Node, *sizes: Value) -> Value:
    value = sizes[0].builder.constant(node.op.name.endswith("ones"), node.dtype)
    return value.moved("Expand", _shape_of(node, sizes))


def arange(builder: Builder, start: Any, stop: Any, step: Any = 1) -> Value:
    return builder.emit("Range", [start, stop, step], INT64)


@writes("_dynamic_arange")
def _arange(node: Node, *inputs: Value) -> Value:
    bounds = [x.cast(INT64) for x in inputs]
    start, stop, step = (_filled_in(node.attrs[key], bounds) for key in ("start", "stop", "step"))
    if stop is ...:
        start, stop = 0, start
    return arange(inputs[0].builder, start, stop, step)


writes("shape", when=is_open)(lambda node, x: x.shape())
writes("size", when=is_open)(lambda node, x: x.builder.emit("Size", [x], INT64))
writes("ndim")(lambda node, x: x.builder.constant(len(node.inputs[0].shape)))


@writes("full_like", when=is_open)
def _full_like(node: Node, x: Value, value: Value) -> Value:
    return value.cast(node.dtype).moved("Expand", x.shape())


@writes("transpose", when=is_open)
def _transpose(node: Node, x: Value) -> Value:
    axes, rank = node.attrs["axes"], len(node.shape)
    return x.transpose(reversed(range(rank)) if axes is None else normalize_axes(axes, rank))


writes("expand_dims", when=is_open)(lambda node, x: x.with_axes(node.attrs["axis"]))


@writes("squeeze", when=lambda node: is_open(node) and node.attrs["axis"] is not None)
def _squeeze(node: Node, x: Value) -> Value:
    return x.without_axes(lenient_axes(node.attrs["axis"], len(node.inputs[0].shape)))


@writes("concatenate")
def _concatenate(node: Node, *pieces: Value) -> Value:
    axis, arrays = node.attrs["axis"], [x.cast(node.dtype) for x in pieces]
    return concatenate([x.reshape([-1]) for x in arrays] if axis is None else arrays, axis or 0)


def _has_fixed_steps(node: Node) -> bool:
    return not any(isinstance(getattr(x, "step", None), Hole) for x in _index_of(node))


def _index_of(node: Node) -> tuple[Any, ...]:
    index = node.attrs["index"]
    return index if type(index) is tuple else (index,)


@writes("getitem", when=is_open)
@writes("_dynamic_getitem", when=_has_fixed_steps)
def _getitem(node: Node, *inputs: Value) -> Value:
    x, axis = inputs[-1], 0
    for item in spell_out(_index_of(node), len(node.inputs[-1].shape)):
        if item is None:
            x = x.with_axes([axis])
        elif not isinstance(item, Slice):
            index = _filled_in(item, inputs)
            x = x.moved(
                "Gather", index.cast(INT64) if isinstance(index, Value) else index, axis=axis
            )
            continue
        elif item != Slice():
            x = _sliced(x, axis, *(_filled_in(bound, inputs) for bound in item))
        axis += 1
    return x


def _sliced(x: Value, axis: int, start: Any, stop: Any, step: int | None) -> Value:
    step = step or 1
    first, last = (0, _LAST) if step > 0 else (-1, _BEFORE_FIRST)
    starts = vector(x.builder, [first if start is None else _clamped(start)])
    stops = vector(x.builder, [last if stop is None else _clamped(stop)])
    if step < 0 and (start, stop) != (None, None):
        # ONNX starts at the first element where Python, from before it, takes nothing.
        size = x.size_along(axis)
        stops = where(starts + size < 0, 0, where(stops > size, size, stops))
    return x.moved("Slice", starts, stops, [axis], [_clamped(step)])


def reversed_rows(x: Value) -> Value:
    return _sliced(x, 0, None, None, -1)


def _clamped(bound: Any) -> Any:
    return bound if isinstance(bound, Value) else max(min(bound, 2**62), -(2**62))


def _positions(
    builder: Builder, window: Window, shape: Sequence[int], grid: Sequence[int]
) -> Value:
    """Where each element of the grid is in a flat array of that shape."""
    first, steps = 0, [0] * len(grid)
    for dim, (axis, start, step) in enumerate(window):
        stride = math.prod(shape[dim + 1 :])
        first += start * stride
        if axis >= 0:
            steps[axis] += step * stride
    terms = [
        (arange(builder, 0, size) * step).with_axes(range(1, len(grid) - axis))
        for axis, (size, step) in enumerate(zip(grid, steps, strict=True))
    ]
    return functools.reduce(operator.add, terms, builder.constant(first))


@writes("_view")
def _view(node: Node, x: Value) -> Value:
    window, shape, grid = node.attrs["window"], node.inputs[0].shape, node.shape
    moving = [axis for axis, _, _ in window if axis >= 0]
    if len(set(moving)) < len(moving):  # a diagonal
        return x.reshape([-1]).moved("Gather", _positions(x.builder, window, shape, grid))
    sizes = [grid[axis] if axis >= 0 else 1 for axis, _, _ in window]
    cuts = []
    for dim, (_, start, step) in enumerate(window):
        if sizes[dim] != shape[dim] or step < 0:
            stop = start + sizes[dim] * (step or 1)
            cuts.append((start, stop if stop >= 0 else _BEFORE_FIRST, dim, step or 1))
    if cuts:
        x = x.moved("Slice", *zip(*cuts, strict=True))
    if moving != sorted(moving):
        # Axes of size 1 take the places that are left, so that most transposes need no reshape.
        spare = iter(axis for axis in range(len(grid) + len(shape)) if axis not in moving)
        places = [axis if axis >= 0 else next(spare) for axis, _, _ in window]
        order = sorted(range(len(shape)), key=places.__getitem__)
        x, sizes = x.transpose(order), [sizes[dim] for dim in order]
    unrepeated = [size if axis in moving else 1 for axis, size in enumerate(grid)]
    x = x if sizes == unrepeated else x.reshape(unrepeated)
    return x if tuple(unrepeated) == grid else x.moved("Expand", grid)


def _corner(window: Window, piece: Entry) -> list[int] | None:
    """Where a piece starts, if it lies as a plain block."""
    if len(window) != len(piece.shape):
        return None
    for dim, (axis, _, step) in enumerate(window):
        if (axis, step) != (dim, 1) and (axis >= 0 or piece.shape[dim] != 1):
            return None
    return [start for _, start, _ in window]


def _joining_axis(node: Node, corners: Sequence[Sequence[int]]) -> int | None:
    """The axis along which blocks follow each other, and fill the result."""
    for axis, size in enumerate(node.shape):
        ends = np.cumsum([0, *(piece.shape[axis] for piece in node.inputs[1:])]).tolist()
        is_full = sum(piece.type.size for piece in node.inputs[1:]) == node.type.size
        if is_full and ends == [*(corner[axis] for corner in corners), size]:
            return axis
    return None


def padded(x: Value, before: Sequence[int], after: Sequence[int], fill: Any) -> Value:
    if not any((*before, *after)):
        return x
    return x.moved("Pad", [*before, *after], x.like(fill).widened_for("Pad"))


@writes("_assemble")
def _assemble(node: Node, background: Value, *pieces: Value) -> Value:
    pairs = list(zip(node.attrs["windows"], node.inputs[1:], strict=True))
    corners = [corner for pair in pairs if (corner := _corner(*pair))]
    if pieces and len(corners) == len(pieces):
        if (axis := _joining_axis(node, corners)) is not None:
            return concatenate(pieces, axis)
        if len(pieces) == 1 and background.known is not None and node.inputs[0].shape == ():
            after = np.subtract(node.shape, corners[0]) - node.inputs[1].shape
            return padded(pieces[0], corners[0], after.tolist(), background)
    whole = background.moved("Expand", node.shape)
    if not pieces:
        return whole
    places = [_positions(whole.builder, window, node.shape, x.shape) for window, x in pairs]
    positions, values = (concatenate([x.reshape([-1]) for x in each]) for each in (places, pieces))
    return scattered(whole.reshape([-1]), positions, values).reshape(node.shape)


def scattered(base: Value, positions: Value, values: Value, reduction: str = "none") -> Value:
    kind = "ScatterElements"
    return base.moved(kind, positions, values.widened_for(kind), reduction=reduction)
