"""The primitives that read and write a vector at computed positions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, Node, as_entry
from nnvm._core.graph.values import TensorType, format_shape
from nnvm._core.kernels.indexed import scatter_kernel, search_kernel
from nnvm._core.kernels.kernel import Kernel
from nnvm._core.loops.ir import Function
from nnvm.errors import DTypeError, GradientError, IndexingError, NNVMError, ShapeError
from nnvm.ir import work
from nnvm.ir.axes import Axes
from nnvm.ir.dependence import Links, ValueOf, links_where, numbered
from nnvm.ir.derivatives import Cotangent, Linear, Partials, Pullback
from nnvm.ir.dtypes import result_dtype
from nnvm.ir.operator import Access, Attribute, Operator, Traits
from nnvm.ir.shapes import merge_shapes
from nnvm.ops.batch_axis import align, spread
from nnvm.ops.elementwise import cast, cast_operands, elementwise
from nnvm.ops.forms.indexing import index_check, scatter_form, take_form
from nnvm.ops.ufunc_family import UFUNC_OPERATORS, find_form, find_kernel
from nnvm.ops.ufuncs import add, equal
from nnvm.ops.views import broadcast_to, reshape, strided

INDEX = np.dtype(np.int64)
# Longer runs of numbers are computed as they are needed, instead of being held as constants.
LARGEST_LISTED = 2**22


def _check_positions(positions: TensorType) -> None:
    if positions.dtype is not None and positions.dtype != INDEX:
        raise DTypeError(f"positions are int64, not {positions.dtype}")


def _infer_checked(index: TensorType, size: TensorType, axis: int) -> TensorType:
    _check_positions(index)
    _check_positions(size)
    merge_shapes(size.shape, ())
    return TensorType(index.shape, INDEX)


def _out_of_bounds(index: int, size: Any, axis: int) -> IndexingError:
    return IndexingError(f"index {index} is out of bounds for axis {axis} with size {size}")


def _check_array(index: Any, size: Any, axis: int) -> Any:
    for bad in np.extract((index < -size) | (index >= size), index)[:1]:
        raise _out_of_bounds(bad, size, axis)
    return np.where(index < 0, index + size, index)


def at_line_of(node: Node, make_error: Callable[[int], NNVMError]) -> Callable[[int], NNVMError]:
    """For a check or a kernel that reports: its errors quote the line that built `node`."""
    source = node.source

    def describe(value: int) -> NNVMError:
        error = make_error(value)
        error.location = source.quote() if source else error.location
        return error

    return describe


def _checking_form(node: Node) -> Function:
    size, axis = node.inputs[1].node.attrs.get("value"), node.attrs["axis"]
    return index_check(at_line_of(node, lambda index: _out_of_bounds(index, size, axis)))


checked_index = elementwise(
    "_checked_index",
    inputs=("index", "size"),
    attrs={"axis": Attribute(int, 0)},
    infer=_infer_checked,
    reference=_check_array,
    scalar=_checking_form,
    cost=4,
    doc="An index counted from the front. One that is out of range is an error.",
)


def positions_of(index: Entry, size: int, axis: int = 0) -> Entry:
    if index.dtype == np.uint64:  # a huge one must not wrap round to a valid negative one
        index = UFUNC_OPERATORS[np.minimum](index, np.iinfo(INDEX).max)
    return checked_index(cast(index, INDEX), INDEX.type(size), axis=axis)


def iota(size: int, trailing_axes: int = 0, start: int = 0, step: int = 1) -> Entry:
    shape = (size, *(1,) * trailing_axes)
    step = step if size > 1 else 0  # that of a slice may be too large for an integer
    if size <= LARGEST_LISTED:
        return as_entry(np.arange(size, dtype=INDEX).reshape(shape) * step + start)
    side = math.isqrt(size) + 1
    square = iota(side, 1, start, step * side) + iota(side, step=step)
    return strided(flat(square), shape, [(0, 0, 1)])


def flat(x: Entry) -> Entry:
    return reshape(x, shape=x.type.size)


# Reading.


def _infer_take(table: TensorType, positions: TensorType) -> TensorType:
    merge_shapes(table.shape, (None,))
    _check_positions(positions)
    if table.size == 0 and positions.size > 0:
        raise IndexingError("an array without elements has no valid index")
    return TensorType(positions.shape, table.dtype)


def _transpose_take(g: Entry, node: Node, position: int) -> Entry:
    table, positions = node.inputs
    zeros = broadcast_to(np.zeros((), g.dtype), shape=table.shape)
    return scatter(zeros, flat(positions), flat(g), mode="add")


def _batch_take(node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int) -> Entry:
    table, positions = inputs
    if batched[0]:
        rank = len(node.shape)
        positions = align(positions, batched[1], rank) + iota(size, rank) * table.shape[1]
    return take(flat(table), positions)


def _links_of_take(node: Node, position: int, value_of: ValueOf) -> Links | None:
    positions = value_of(node.inputs[1], True)
    return None if positions is None else (numbered(node), np.asarray(positions))


take: Operator = Operator(
    "_take",
    inputs=("table", "positions"),
    infer=_infer_take,
    fusion=Fusion.ELEMENTWISE,
    traits=Traits(reads_table=True),
    reference=np.take,
    derivative=Linear(_transpose_take),
    batch=_batch_take,
    access=Access(dependence=_links_of_take),
    scalar=lambda node: take_form(node.dtype),
    cost=6,
    doc="The items of a vector at positions that are known to be in range.",
)


def _infer_search(table: TensorType, keys: TensorType, side: str) -> TensorType:
    if table.shape is not None and len(table.shape) != 1:
        raise ShapeError(f"the sorted array is a vector, not of shape {format_shape(table.shape)}")
    return TensorType(keys.shape, INDEX)


def _decompose_search(node: Node) -> Entry | None:
    common = result_dtype(*(TensorType(x.shape, x.dtype) for x in node.inputs))
    assert common is not None
    wide = INDEX if np.can_cast(common, INDEX) else np.dtype(np.float64)
    if common == np.uint64 or not np.can_cast(common, wide):
        raise DTypeError(f"it searches among integers and floats that fit 64 bits, not {common}")
    if node.inputs[0].type.size == 0:
        return broadcast_to(INDEX.type(0), shape=node.shape)
    return cast_operands(node, [wide, wide])


def _search_side(side: Any) -> str:
    if side not in ("left", "right"):
        raise ValueError("it is 'left' or 'right'")
    return str(side)


searchsorted = Operator(
    "searchsorted",
    inputs=("a", "v"),
    attrs={"side": Attribute(_search_side, "left")},
    infer=_infer_search,
    fusion=Fusion.ELEMENTWISE,
    traits=Traits(reads_table=True),
    reference=np.searchsorted,
    decompose=_decompose_search,
    derivative=Partials(None, None),
    kernel=lambda node: search_kernel(
        node.inputs[0].dtype.kind == "f", node.attrs["side"] == "right", node.inputs[0].type.size
    ),
    cost=100,
    doc="Where each of `v` would go in the sorted vector `a`.",
)


# Writing.


def _scatter_mode(mode: Any) -> str:
    ufunc = getattr(np, mode, None) if isinstance(mode, str) else None
    if mode != "set" and not (isinstance(ufunc, np.ufunc) and (ufunc.nin, ufunc.nout) == (2, 1)):
        raise ValueError("it is 'set' or the name of a binary ufunc")
    if mode == "power":
        raise ValueError("power cannot be applied at positions")
    return str(mode)


def _infer_scatter(
    base: TensorType, positions: TensorType, values: TensorType, mode: str
) -> TensorType:
    merge_shapes(base.shape, (None,))
    merge_shapes(merge_shapes(positions.shape, values.shape), (None,))
    _check_positions(positions)
    if base.is_static and values.is_static and base.dtype != values.dtype:
        raise DTypeError(f"{values.dtype} values are written to {base.dtype}")
    if base.size == 0 and positions.size > 0:
        raise IndexingError("an array without elements has no valid index")
    return TensorType(base.shape, base.dtype)


def _scatter_arrays(base: Any, positions: Any, values: Any, mode: str) -> NDArray[Any]:
    result = np.array(base)
    if mode == "set":
        result[positions] = values
    else:
        getattr(np, mode).at(result, positions, values)
    return result


def _pull_scatter(given: Cotangent, node: Node, position: int) -> Cotangent:
    (base, positions, values), mode = node.inputs, node.attrs["mode"]
    mask = given.mask and broadcast_to(given.mask, shape=node.shape)
    if position:
        given = Cotangent(take(given.value, positions), mask and take(mask, positions))
    if mode in ("add", "subtract"):
        return Cotangent(-given.value, given.mask) if position and mode == "subtract" else given
    if mode == "set":
        order = iota(values.type.size)
        last = scatter(broadcast_to(INDEX.type(-1), shape=node.shape), positions, order, mode="set")
        return given.within(equal(take(last, positions), order) if position else equal(last, -1))
    if mode not in ("maximum", "minimum"):
        raise node.blame(GradientError(f"{mode}.at has no derivative; add, maximum and minimum do"))
    # Tied operands share the gradient.
    wins = equal(base, node), equal(values, take(node, positions))
    ties = scatter(cast(wins[0], node.dtype), positions, cast(wins[1], node.dtype), mode="add")
    share = given.value / (take(ties, positions) if position else ties)
    return Cotangent(share, given.mask).within(wins[bool(position)])


def _batch_scatter(
    node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int
) -> Entry:
    base, positions, values = (spread(x, b, size) for x, b in zip(inputs, batched, strict=True))
    positions += iota(size, 1) * node.shape[0]
    return reshape(
        scatter(flat(base), flat(positions), flat(values), **node.attrs), shape=base.shape
    )


def _find_combiner(node: Node) -> Function | Kernel | None:
    mode, dtype = node.attrs["mode"], node.dtype
    if mode == "set":
        return None
    ufunc = getattr(np, mode)
    return find_form(ufunc, (dtype, dtype)) or find_kernel(ufunc, (dtype,) * 3)


def _lower_scatter(node: Node) -> Entry | None:
    """Undoes the flattening of the operands, so that the work on them can join the scatter."""
    if isinstance(_find_combiner(node), Kernel):
        return None
    base, *operands = node.inputs
    sources = [x.node.inputs[0] if x.node.op is reshape else x for x in operands]
    shape = max((x.shape for x in sources), key=len)
    return _fused_scatter(base, *(reshape(x, shape=shape) for x in sources), **node.attrs)


def _describe_scatter(node: Node) -> work.Scatter:
    combine = _find_combiner(node)
    assert isinstance(combine, Kernel)
    return work.Scatter(scatter_kernel(combine, node.type.size, node.inputs[1].type.size))


def _fused_scatter_form(node: Node) -> Function:
    combine = _find_combiner(node)
    assert not isinstance(combine, Kernel)
    return scatter_form(node.dtype, combine)


def _infer_fused_scatter(
    base: TensorType, positions: TensorType, values: TensorType, mode: str
) -> TensorType:
    merge_shapes(positions.shape, values.shape)
    positions, values = (
        TensorType((x.size,), x.dtype) if x.is_static else x for x in (positions, values)
    )
    return _infer_scatter(base, positions, values, mode)


def _scatter_axes(node: Node) -> Axes | None:
    if node.attrs["mode"] != "add" or node.dtype == np.float16:
        return None
    return Axes(node.inputs[1].shape, [(None,), (0,), (0,)], [(None,)], add, counted_once=0)


def _links_of_scatter(node: Node, position: int, value_of: ValueOf) -> Links | None:
    positions, every = value_of(node.inputs[1], True), numbered(node)
    if positions is None:
        return None if position else (every, every)
    order = numbered(node.inputs[2])
    if node.attrs["mode"] != "set":
        return (positions, order) if position else (every, every)
    last = np.full(node.shape, -1)
    last[positions] = order
    return links_where(last >= 0, every, last) if position else links_where(last < 0, every, every)


scatter: Operator = Operator(
    "_scatter",
    inputs=("base", "positions", "values"),
    attrs={"mode": Attribute(_scatter_mode, "set")},
    infer=_infer_scatter,
    fusion=Fusion.OPAQUE,
    traits=Traits(overwrites=True),
    reference=_scatter_arrays,
    decompose=lambda node: node.inputs[0] if node.inputs[1].type.size == 0 else None,
    derivative=Pullback(_pull_scatter),
    batch=_batch_scatter,
    access=Access(axes=_scatter_axes, dependence=_links_of_scatter),
    lower=_lower_scatter,
    kernel=_describe_scatter,
    cost=8,
    doc="A vector with values applied in turn at positions that are known to be in range.",
)

_fused_scatter = Operator(
    "_fused_scatter",
    inputs=scatter.inputs,
    attrs=scatter.attrs,
    infer=_infer_fused_scatter,
    fusion=Fusion.OPAQUE,
    traits=Traits(overwrites=True, scatters=True),
    reference=_scatter_arrays,
    scalar=_fused_scatter_form,
    kernel=lambda node: work.Scatter(None),
    cost=scatter.cost,
    doc="As `_scatter`, with positions and values of any shape, which are taken in C order.",
)
