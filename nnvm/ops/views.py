"""Operators that give another look at the same elements: transposes, broadcasts and reshapes.

All but a true reshape come down to `view`, which a fused loop reads as strides on a load.
"""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnvm._core.graph.node import Entry, Fusion, Node, as_entry
from nnvm._core.graph.values import TensorType, format_shape
from nnvm._core.graph.windows import (
    broadcast_window,
    compose_windows,
    identity_window,
    is_permutation,
)
from nnvm.errors import ShapeError
from nnvm.ir.derivatives import Linear, Partials
from nnvm.ir.dims import Dim, floor_divide_dims, multiply_dims
from nnvm.ir.dynamic_attributes import DynamicOperator
from nnvm.ir.operator import Attribute, Dynamic, Operator
from nnvm.ir.propagation import SizeRule
from nnvm.ir.registry import OPERATORS
from nnvm.ir.shapes import (
    Dims,
    check_broadcast,
    conflicts,
    integers,
    lenient_axes,
    normalize_axes,
    optional,
    sizes,
)

Window = tuple[tuple[int, int, int], ...]
FIXED = (-1, 0, 0)

_MOST_PIECES_SEARCHED = 64


def as_window(value: Iterable[Iterable[int]]) -> Window:
    window = tuple((int(axis), int(start), int(step)) for axis, start, step in value)
    if any(axis < -1 for axis, _, _ in window):
        raise ValueError("an axis of a window is -1 at least")
    return window


def check_window(window: Window, indexed: Sequence[int], grid: Sequence[int]) -> None:
    """Refuses a window that leaves the array, since no later step checks an index."""
    axes = [axis for axis, _, _ in window if axis >= 0]
    fits = len(window) == len(indexed)
    fits = fits and all(axis < len(grid) and grid[axis] != 1 for axis in axes)
    if fits and 0 not in grid:
        for (axis, start, step), size in zip(window, indexed, strict=True):
            last = start if axis < 0 else start + step * (grid[axis] - 1)
            fits = fits and 0 <= start < size and 0 <= last < size and (axis < 0) == (step == 0)
    if not fits:
        raise ShapeError(f"the window {window} does not fit an array of {format_shape(indexed)}")


def window_index(window: Window, grid: Sequence[int]) -> tuple[NDArray[np.intp], ...]:
    """The window as a NumPy index."""
    positions = np.indices(grid, sparse=True)
    origin = np.zeros(grid, np.intp)
    return tuple(
        origin + start + (step * positions[axis] if axis >= 0 else 0)
        for axis, start, step in window
    )


def _infer_view(x: TensorType, shape: tuple[int, ...], window: Window) -> TensorType:
    if x.size >= 0:
        check_window(window, x.shape, shape)
    return TensorType(shape, x.dtype)


def _simplify_view(node: Node) -> Entry | None:
    (x,), window = node.inputs, node.attrs["window"]
    if x.node.op is view:
        return strided(
            x.node.inputs[0], node.shape, compose_windows(window, x.node.attrs["window"])
        )
    if x.shape == node.shape and window == identity_window(x.shape):
        return x
    # A piece that was just written is read back without the array around it.
    windows = x.node.attrs.get("windows", ()) if x.node.op.fusion == Fusion.ASSEMBLE else ()
    if len(windows) <= _MOST_PIECES_SEARCHED and window in windows:
        piece = x.node.inputs[1 + windows.index(window)]
        return piece if piece.shape == node.shape else None
    return None


def _transpose_view(g: Entry, node: Node, position: int) -> Entry:
    (x,), window = node.inputs, node.attrs["window"]
    if repeated := broadcast_axes(node):
        g = OPERATORS["sum"](g, axis=repeated, dtype=g.dtype, keepdims=True)
    if not is_permutation(window, x.shape, node.shape):
        zero = np.zeros((), g.dtype)
        return OPERATORS["_assemble"](zero, g, shape=x.shape, windows=(window,))
    inverse = {axis: (dim, 0, 1) for dim, (axis, _, _) in enumerate(window)}
    return strided(g, x.shape, [inverse.get(axis, FIXED) for axis in range(len(node.shape))])


def _view_array(x: ArrayLike, shape: tuple[int, ...], window: Window) -> NDArray[np.generic]:
    return np.broadcast_to(np.asarray(x)[window_index(window, shape)], shape)


view = Operator(
    "_view",
    attrs={"shape": Attribute(sizes), "window": Attribute(as_window)},
    infer=_infer_view,
    fusion=Fusion.VIEW,
    reference=_view_array,
    on_sizes=SizeRule(moves=_view_array),
    simplify=_simplify_view,
    derivative=Linear(_transpose_view),
    cost=0,
)

as_weak = Operator(
    "_as_weak",
    attrs={"window": Attribute(as_window, ())},
    infer=lambda x, window: TensorType((), x.dtype, weak=True),
    fusion=Fusion.VIEW,
    simplify=lambda node: node.inputs[0],  # its users have their casts by then
    derivative=Partials(lambda g, x, y: g),
    cost=0,
)


def canonical_window(shape: Sequence[int], window: Iterable[tuple[int, int, int]]) -> Window:
    """The window with the grid's axes of size 1 written in the one way that is allowed."""
    return tuple(
        (-1, start, 0) if axis < 0 or shape[axis] == 1 else (axis, start, step)
        for axis, start, step in window
    )


def strided(x: Entry, shape: Sequence[int], window: Iterable[tuple[int, int, int]]) -> Node:
    """`x` seen through `window`."""
    return view(x, shape=shape, window=canonical_window(shape, window))


def is_constant(x: Entry) -> bool:
    """Whether `x` is a constant or a view of one."""
    while x.node.op is view:
        x = x.node.inputs[0]
    return x.node.op is OPERATORS["constant"]


def broadcast_axes(node: Node) -> tuple[int, ...]:
    """The axes along which a view repeats its operand."""
    moving = {axis for axis, _, _ in node.attrs["window"]}
    return tuple(axis for axis, size in enumerate(node.shape) if size != 1 and axis not in moving)


def _infer_broadcast(x: TensorType, shape: Dims) -> TensorType:
    check_broadcast(x.shape, shape)
    return TensorType(shape, x.dtype)


def _decompose_broadcast(node: Node) -> Entry:
    (x,) = node.inputs
    if x.type == node.type:
        return x
    return strided(strong(x), node.shape, broadcast_window(x.shape, len(node.shape)))


broadcast_to = DynamicOperator(
    "broadcast_to",
    attrs={"shape": Attribute(sizes, dynamic=Dynamic.SIZES)},
    infer=_infer_broadcast,
    reference=np.broadcast_to,
    on_sizes=SizeRule(moves=np.broadcast_to),
    decompose=_decompose_broadcast,
    doc="Repeats an array along new or unit axes.",
)


def strong(x: Entry) -> Entry:
    """`x` as an array, if it is a Python number."""
    return OPERATORS["astype"](x, dtype=x.dtype) if x.type.weak else x


def _permutation(axes: tuple[int, ...] | None, rank: int) -> tuple[int, ...]:
    if axes is None:
        return tuple(reversed(range(rank)))
    if len(axes) != rank:
        raise ShapeError(f"axes {axes} do not match an array of dimension {rank}")
    return normalize_axes(axes, rank)


def _infer_transpose(x: TensorType, axes: tuple[int, ...] | None) -> TensorType:
    if x.shape is None:
        return TensorType(None if axes is None else (None,) * len(axes), x.dtype)
    return TensorType(tuple(x.shape[dim] for dim in _permutation(axes, len(x.shape))), x.dtype)


def _decompose_transpose(node: Node) -> Entry:
    order = _permutation(node.attrs["axes"], len(node.shape))
    window = [(order.index(dim), 0, 1) for dim in range(len(order))]
    return strided(strong(node.inputs[0]), node.shape, window)


transpose = Operator(
    "transpose",
    attrs={"axes": Attribute(optional(integers), None)},
    infer=_infer_transpose,
    reference=np.transpose,
    on_sizes=SizeRule(moves=np.transpose),
    decompose=_decompose_transpose,
    doc="Permutes the axes, or reverses them.",
)


def _infer_reshape(x: TensorType, shape: Dims) -> TensorType:
    total = None if x.shape is None else multiply_dims(x.shape)
    given = [size for size in shape if size != -1]
    if len(given) < len(shape) - 1 or any(isinstance(size, int) and size < 0 for size in given):
        raise ShapeError(f"a new shape holds sizes and at most one -1, unlike {shape}")
    missing = floor_divide_dims(total, multiply_dims(given))
    result = tuple(missing if size == -1 else size for size in shape)
    if conflicts(total, multiply_dims(result)) or (-1 in shape and 0 in given):
        raise ShapeError(
            f"cannot reshape {format_shape(x.shape)} into {format_shape(shape)}; the sizes must "
            "have one product"
        )
    return TensorType(result, x.dtype)


def _decompose_reshape(node: Node) -> Entry | None:
    (x,) = node.inputs
    if x.type == node.type:
        return x
    moving = [axis for axis, size in enumerate(node.shape) if size != 1]
    if [size for size in x.shape if size != 1] != [node.shape[axis] for axis in moving]:
        return None
    axes = iter(moving)
    window = [FIXED if size == 1 else (next(axes), 0, 1) for size in x.shape]
    return strided(strong(x), node.shape, window)


def _simplify_reshape(node: Node) -> Entry | None:
    source = node.inputs[0].node
    if source.op is reshape:
        return node.with_inputs(source.inputs)
    if source.op is view and all(axis < 0 for axis, _, _ in source.attrs["window"]):
        return strided(source.inputs[0], node.shape, source.attrs["window"])
    return None


def _reshape_array(x: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.generic]:
    return np.reshape(x, shape)


reshape: Operator = DynamicOperator(
    "reshape",
    attrs={"shape": Attribute(integers, dynamic=Dynamic.NEW_SHAPE)},
    infer=_infer_reshape,
    fusion=Fusion.RESHAPE,
    reference=_reshape_array,
    on_sizes=SizeRule(moves=_reshape_array),
    decompose=_decompose_reshape,
    simplify=_simplify_reshape,
    derivative=Linear(lambda g, node, position: reshape(g, shape=node.inputs[0].shape)),
    doc="The same elements, in C order, in another shape.",
)


def _reshape_to_inferred(node: Node) -> Entry:
    return reshape(node.inputs[0], shape=node.shape)


def _infer_expand_dims(x: TensorType, axis: tuple[int, ...]) -> TensorType:
    if x.shape is None:
        return TensorType(None, x.dtype)
    shape: list[Dim] = list(x.shape)
    for position in sorted(normalize_axes(axis, len(shape) + len(axis))):
        shape.insert(position, 1)
    return TensorType(tuple(shape), x.dtype)


expand_dims = Operator(
    "expand_dims",
    attrs={"axis": Attribute(integers)},
    infer=_infer_expand_dims,
    reference=np.expand_dims,
    on_sizes=SizeRule(moves=np.expand_dims),
    decompose=_reshape_to_inferred,
    doc="Inserts axes of size 1.",
)


def _infer_squeeze(x: TensorType, axis: tuple[int, ...] | None) -> TensorType:
    if x.shape is None or (axis is None and x.size < 0):
        return TensorType(None, x.dtype)
    if axis is None:
        return TensorType(tuple(size for size in x.shape if size != 1), x.dtype)
    dropped = lenient_axes(axis, len(x.shape))
    for dim in dropped:
        if conflicts(x.shape[dim], 1):
            raise ShapeError(f"axis {dim} has size {x.shape[dim]}; name only axes of size 1")
    return TensorType(
        tuple(size for dim, size in enumerate(x.shape) if dim not in dropped), x.dtype
    )


squeeze = Operator(
    "squeeze",
    attrs={"axis": Attribute(optional(integers), None)},
    infer=_infer_squeeze,
    reference=np.squeeze,
    on_sizes=SizeRule(moves=np.squeeze),
    decompose=_reshape_to_inferred,
    doc="Removes axes of size 1.",
)


def _infer_diagonal(x: TensorType, offset: int, axis1: int, axis2: int) -> TensorType:
    if x.shape is None:
        return TensorType(None, x.dtype)
    axes = normalize_axes((axis1, axis2), len(x.shape))
    rows, columns = (x.shape[axis] for axis in axes)
    length = rows if rows == columns and not offset else None
    if isinstance(rows, int) and isinstance(columns, int):
        length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    rest = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return TensorType((*rest, length), x.dtype)


def _decompose_diagonal(node: Node) -> Entry:
    (x,), offset, last = node.inputs, node.attrs["offset"], len(node.shape) - 1
    first, second = normalize_axes((node.attrs["axis1"], node.attrs["axis2"]), len(x.shape))
    starts = {first: max(-offset, 0), second: max(offset, 0)}
    others = iter(range(last))
    window = [
        (last, starts[dim], 1) if dim in starts else (next(others), 0, 1)
        for dim in range(len(x.shape))
    ]
    return strided(x, node.shape, window)


diagonal = Operator(
    "diagonal",
    attrs={
        "offset": Attribute(operator.index, 0),
        "axis1": Attribute(operator.index, 0),
        "axis2": Attribute(operator.index, 1),
    },
    infer=_infer_diagonal,
    reference=np.diagonal,
    decompose=_decompose_diagonal,
    doc="The diagonal of two axes, as a new last axis.",
)


def rank_of(x: Any) -> int:
    shape = as_entry(x).shape
    if shape is None:
        raise ShapeError("this needs the number of axes; declare the shape of the variable")
    return len(shape)


def moveaxis(a: object, source: int | Sequence[int], destination: int | Sequence[int]) -> Entry:
    rank = rank_of(a)
    sources, targets = (normalize_axes(integers(axes), rank) for axes in (source, destination))
    if len(sources) != len(targets):
        raise ShapeError("moveaxis needs as many destinations as sources")
    order = [axis for axis in range(rank) if axis not in sources]
    for target, axis in sorted(zip(targets, sources, strict=True)):
        order.insert(target, axis)
    return transpose(a, axes=order)


def at_least(x: Any, rank: int) -> Entry:
    return expand_dims(x, axis=range(max(rank - rank_of(x), 0)))
