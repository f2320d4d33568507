"""Basic indexing, which is a view, and selection by a boolean mask, whose size is data."""

import math
import operator
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, Node, attribute_to
from nnvm._core.graph.values import TensorType, format_shape
from nnvm._core.graph.windows import keeps_order
from nnvm._core.kernels.kernel import Kernel
from nnvm._core.kernels.selection import COMPRESS, EXPAND, POSITIONS
from nnvm.errors import DTypeError, IndexingError, InvalidValueError, ShapeError
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.dependence import Links, ValueOf, numbered
from nnvm.ir.derivatives import Cotangent, Linear, Pullback
from nnvm.ir.dims import Dim, add_dims, floor_divide_dims, larger_dim, subtract_dims
from nnvm.ir.dynamic_attributes import DynamicOperator, Slice
from nnvm.ir.operator import Access, Attribute, Dynamic, Operator
from nnvm.ir.propagation import SizeRule
from nnvm.ir.registry import OPERATORS
from nnvm.ir.shapes import conflicts, merge_shapes, optional
from nnvm.ir.sources import constant
from nnvm.ops.gather import INDEX, flat, iota, take
from nnvm.ops.views import Window, broadcast_to, reshape, strided, strong, view

_FEWEST_GATHERED_ROWS = 3


Item = int | Slice | EllipsisType | None
Index = tuple[Item, ...]


def as_item(item: Any) -> Item:
    if item is None or item is Ellipsis:
        return item
    if not isinstance(item, slice | Slice):
        try:
            return operator.index(item)
        except TypeError:
            raise IndexingError(
                "an index is made of integers, slices, None, ... and arrays of integers or booleans"
            ) from None
    if item.step is not None and operator.index(item.step) == 0:
        raise InvalidValueError("the step of a slice cannot be zero")
    return Slice(*map(optional(operator.index), (item.start, item.stop, item.step)))


def as_index(key: Any) -> Index:
    return tuple(map(as_item, key if type(key) is tuple else (key,)))


def spell_out(index: Index, rank: int) -> Iterator[int | Slice | None]:
    """The index with a slice for every axis that it leaves out."""
    used = sum(item is not None and item is not Ellipsis for item in index)
    if used > rank:
        raise IndexingError(f"too many indices: the array has {rank} axes, and {used} were indexed")
    if index.count(Ellipsis) > 1:
        raise IndexingError("an index can have only one ellipsis")
    for item in index if Ellipsis in index else (*index, ...):
        if isinstance(item, EllipsisType):
            yield from [Slice()] * (rank - used)
        else:
            yield item


def _check_index(index: int, axis: int, size: Dim) -> None:
    if isinstance(size, int) and not -size <= index < size:
        raise IndexingError(f"index {index} is out of bounds for axis {axis} of size {size}")


def _infer_getitem(x: TensorType, index: Index) -> TensorType:
    if x.shape is None:
        return TensorType(None, x.dtype)
    shape: list[Dim] = []
    dims = enumerate(x.shape)
    for item in spell_out(index, len(x.shape)):
        if item is None:
            shape.append(1)
            continue
        axis, size = next(dims)
        if isinstance(item, int):
            _check_index(item, axis, size)
        else:
            shape.append(sliced_size(size, item))
    return TensorType(tuple(shape), x.dtype)


def sliced_size(size: Dim, item: Slice) -> Dim:
    if any(isinstance(bound, str) for bound in item):  # the graph computes it
        return None
    if isinstance(size, int):
        return len(range(size)[slice(*item)])
    start, stop, step = item.start, item.stop, item.step or 1
    if step < 0:  # mirrored, it is a slice that runs forwards
        start, stop, step = optional(operator.invert)(start), optional(operator.invert)(stop), -step
    if (start or 0) < 0 or (stop is not None and stop >= 0):
        return None
    length = larger_dim(subtract_dims(size, (start or 0) - (stop or 0)), 0)
    return floor_divide_dims(add_dims([length, step - 1]), step)


def index_window(shape: tuple[int, ...], index: Index) -> tuple[tuple[int, ...], Window]:
    """The shape of what a basic index selects, and its window on the array."""
    window: list[tuple[int, int, int]] = []
    result: list[int] = []
    for item in spell_out(index, len(shape)):
        if item is None:
            result.append(1)
        elif isinstance(item, int):
            _check_index(item, len(window), shape[len(window)])
            window.append((-1, item % shape[len(window)], 0))
        else:
            chosen = range(shape[len(window)])[slice(*item)]
            start, step = (chosen.start, chosen.step) if chosen else (0, 1)
            window.append((-1, start, 0) if len(chosen) == 1 else (len(result), start, step))
            result.append(len(chosen))
    return tuple(result), tuple(window)


def _decompose_getitem(node: Node) -> Entry:
    (x,) = node.inputs
    return strided(strong(x), *index_window(x.shape, node.attrs["index"]))


def _index_array(x: Any, index: Index) -> Any:
    return np.asarray(x)[tuple(slice(*item) if isinstance(item, Slice) else item for item in index)]


getitem = DynamicOperator(
    "getitem",
    attrs={"index": Attribute(as_index, dynamic=Dynamic.INDEX)},
    infer=_infer_getitem,
    reference=_index_array,
    on_sizes=SizeRule(moves=_index_array),
    decompose=_decompose_getitem,
    doc="Indexes with integers, slices, None and an ellipsis.",
)


def _infer_compress(x: TensorType, mask: TensorType, axis: int, size: int | None) -> TensorType:
    if mask.dtype is not None and mask.dtype.kind != "b":
        raise DTypeError(f"a mask is boolean, not {mask.dtype}")
    if size is not None and (size < 0 or 0 <= mask.size < size):
        raise ShapeError(f"a mask of shape {format_shape(mask.shape)} cannot select {size} items")
    if x.shape is None or mask.shape is None:
        return TensorType(None, x.dtype)
    end = axis + len(mask.shape)
    if not 0 <= axis <= end <= len(x.shape) or any(map(conflicts, x.shape[axis:end], mask.shape)):
        raise IndexingError(
            f"a mask of shape {format_shape(mask.shape)} does not match "
            f"{format_shape(x.shape)} from axis {axis}"
        )
    return TensorType((*x.shape[:axis], size, *x.shape[end:]), x.dtype)


def _measure_selection(node: Node, decomposer: Decomposer) -> Entry | None:
    if node.attrs["size"] is not None:
        return None
    mask = node.inputs[1]
    while mask.node.op.fusion == Fusion.RESHAPE:  # so that each use of a mask asks the same
        mask = mask.node.inputs[0]
    count = OPERATORS["sum"](mask)
    attribute_to(count, node.source)
    size = decomposer.value_of(count, node)
    return None if size is None else compress(*node.inputs, axis=node.attrs["axis"], size=size)


def _decompose_compress(node: Node) -> Entry | None:
    """The kernel selects along the middle one of three axes."""
    (x, mask), axis, size = node.inputs, node.attrs["axis"], node.attrs["size"]
    if size is None or (axis, len(x.shape), len(mask.shape)) == (1, 3, 1):
        return None
    blocks = (math.prod(x.shape[:axis]), mask.type.size, math.prod(node.shape[axis + 1 :]))
    rows = compress(reshape(x, shape=blocks), reshape(mask, shape=blocks[1]), axis=1, size=size)
    return reshape(rows, shape=node.shape)


def _lower_compress(node: Node) -> Entry | None:
    """The kernel reads the mask anew for each row. Here it is read once, for its positions."""
    (x, mask), (rows, size, width) = node.inputs, node.shape
    if size and rows == width == 1 and _is_counting(x):
        return reshape(_positions(mask, size=size), shape=node.shape)
    if rows < _FEWEST_GATHERED_ROWS or width != 1 or not 0 < 2 * size <= x.shape[1]:
        return None
    positions = reshape(_positions(mask, size=size), shape=(1, size, 1))
    return take(flat(x), iota(rows, 2, step=x.shape[1]) + positions)


def _is_counting(x: Entry) -> bool:
    """Whether the rows to choose from are their own numbers."""
    while x.node.op in (reshape, view) and x.node.inputs[0].type.size == x.type.size:
        if x.node.op is view and not keeps_order(
            x.node.attrs["window"], x.node.inputs[0].shape, x.shape
        ):
            return False
        x = x.node.inputs[0]
    if x.node.op is not constant or x.dtype != INDEX:
        return False
    numbers = np.ravel(x.node.attrs["value"].value)
    return bool(numbers[-1] == len(numbers) - 1 and (numbers == np.arange(len(numbers))).all())


def _infer_positions(mask: TensorType, size: int) -> TensorType:
    merge_shapes(mask.shape, (None,))
    if size < 1 or mask.dtype not in (None, np.dtype(bool)):
        raise ShapeError("it takes a mask, and finds at least one position")
    return TensorType((size,), INDEX)


_positions = Operator(
    "_positions",
    inputs=("mask",),
    attrs={"size": Attribute(operator.index)},
    infer=_infer_positions,
    fusion=Fusion.OPAQUE,
    reference=lambda mask, size: np.flatnonzero(mask)[:size],
    kernel=lambda node: POSITIONS.with_core((1, 1), (*node.inputs[0].shape, *node.shape)),
    doc="Where a vector of truth values is set, which is in `size` places.",
)


def _pull_compress(cotangent: Cotangent, node: Node, position: int) -> Cotangent:
    """Elements that were not selected add nothing, like the branch that `where` did not take."""
    selected = node.inputs[1]
    if cotangent.mask is None:
        used = reshape(selected, shape=(-1, 1))
    else:
        used = expand(broadcast_to(cotangent.mask, shape=node.shape), selected)
    return Cotangent(expand(cotangent.value, selected), used)


def _batch_selection(
    node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int
) -> Entry | None:
    if batched[1]:
        return None
    rows = reshape(inputs[0], shape=(size * node.shape[0], *node.inputs[0].shape[1:]))
    return reshape(node.with_inputs((rows, inputs[1])), shape=(size, *node.shape))


def _selection_kernel(kernel: Kernel, whole: Entry, packed: Entry) -> Kernel:
    return kernel.with_core(
        (3, 1, 3), (*whole.shape, packed.shape[1], whole.dtype.itemsize), whole.type.size
    )


def _links_of_selection(node: Node, position: int, value_of: ValueOf) -> Links | None:
    mask = value_of(node.inputs[1], True)
    if mask is None:
        return None
    rows, columns = numbered(node), numbered(node.inputs[0])
    return (rows, columns[:, mask]) if node.op is compress else (rows[:, mask], columns)


compress: Operator = Operator(
    "compress",
    inputs=("x", "mask"),
    attrs={"axis": Attribute(operator.index, 0), "size": Attribute(optional(operator.index), None)},
    infer=_infer_compress,
    fusion=Fusion.OPAQUE,
    reference=lambda x, mask, axis, size: x[(*[slice(None)] * axis, mask)],
    expand=_measure_selection,
    decompose=_decompose_compress,
    lower=_lower_compress,
    derivative=Pullback(_pull_compress),
    batch=_batch_selection,
    access=Access(dependence=_links_of_selection),
    kernel=lambda node: _selection_kernel(COMPRESS, node.inputs[0], node),
    doc="Selects by a boolean mask that covers the axes from `axis` on.",
)


def _expand_arrays(rows: NDArray[Any], mask: NDArray[np.bool]) -> NDArray[Any]:
    result = np.zeros((rows.shape[0], len(mask), rows.shape[2]), rows.dtype)
    result[:, mask] = rows
    return result


def _simplify_expand(node: Node) -> Entry | None:
    empty = node.inputs[0].type.size == 0
    return broadcast_to(np.zeros((), node.dtype), shape=node.shape) if empty else None


def _infer_expand(rows: TensorType, mask: TensorType) -> TensorType:
    if mask.dtype is not None and mask.dtype.kind != "b":
        raise DTypeError(f"a mask is boolean, not {mask.dtype}")
    before, _, after = merge_shapes(rows.shape, (None,) * 3) or (None,) * 3
    (length,) = merge_shapes(mask.shape, (None,)) or (None,)
    return TensorType((before, length, after), rows.dtype)


expand = Operator(
    "_expand",
    inputs=("rows", "mask"),
    infer=_infer_expand,
    fusion=Fusion.OPAQUE,
    reference=_expand_arrays,
    simplify=_simplify_expand,
    derivative=Linear(
        lambda g, node, _: compress(g, node.inputs[1], axis=1, size=node.inputs[0].shape[1])
    ),
    batch=_batch_selection,
    access=Access(dependence=_links_of_selection),
    kernel=lambda node: _selection_kernel(EXPAND, node, node.inputs[0]),
    doc="The reverse of a primitive `compress`: puts rows back among zeros.",
)
