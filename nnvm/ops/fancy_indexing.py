"""Indexing and assignment with arrays of integers or booleans in the index.

An index is kept as a template, in which ARRAY marks the place of each array. It comes down to flat
positions, which fuse with the work around them.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry, Handle, Node, as_entry
from nnvm._core.graph.values import TensorType, format_shape
from nnvm.errors import DTypeError, IndexingError, ShapeError
from nnvm.ir.dims import Dim
from nnvm.ir.dtypes import result_dtype
from nnvm.ir.dynamic_attributes import Slice
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import Dims, broadcast_shapes, check_broadcast, conflicts
from nnvm.ops.elementwise import cast, where
from nnvm.ops.gather import INDEX, flat, iota, positions_of, scatter, take
from nnvm.ops.indexing import as_item, compress, getitem, sliced_size
from nnvm.ops.views import broadcast_to, reshape, strong

ARRAY = "array"
Template = tuple[Any, ...]


def split_key(key: Any) -> tuple[Template, list[Entry]]:
    """The template of an index, and its arrays."""
    template, arrays = [], []
    for item in key if isinstance(key, tuple) else (key,):
        if _is_array(item):
            is_empty_list = isinstance(item, list | tuple | range) and not len(item)
            arrays.append(as_entry(np.zeros(0, INDEX) if is_empty_list else item))
            item = ARRAY
        elif isinstance(item, str):
            as_item(item)
        template.append(item)
    return tuple(template), arrays


def _is_array(item: Any) -> bool:
    kind = type(item)
    if kind is np.ndarray:
        return bool(item.ndim > 0 or item.dtype.kind == "b")
    return issubclass(kind, Handle | Entry | list | tuple | range | bool | np.bool)


def _as_template(items: Sequence[Any]) -> Template:
    return tuple(item if item == ARRAY else as_item(item) for item in items)


class _Part(NamedTuple):
    """An item of an index, which starts at `dim` of the array and covers `width` dimensions."""

    item: Any
    dim: int
    width: int
    array: int | None = None  # its number among the arrays


def _parts(template: Template, arrays: Sequence[Any], rank: int) -> list[_Part]:
    if template.count(ARRAY) != len(arrays) or template.count(...) > 1:
        raise IndexingError("an index has at most one ellipsis, and an input for each array")
    widths = [len(x.shape) if x.dtype.kind == "b" else 1 for x in arrays]
    used = sum(widths) + sum(item not in (None, ..., ARRAY) for item in template)
    if used > rank:
        raise IndexingError(f"too many indices: the array has {rank} axes, and {used} were indexed")
    parts, dim, numbers = [], 0, iter(range(len(arrays)))
    for item in template if ... in template else (*template, ...):
        number = next(numbers) if item == ARRAY else None
        count = rank - used if item is ... else widths[number] if number is not None else 1
        parts.append(_Part(item, dim, 0 if item is None else count, number))
        dim += parts[-1].width
    return parts


def _is_advanced(part: _Part) -> bool:
    """Beside an array, an integer counts as one too."""
    return part.item == ARRAY or isinstance(part.item, int)


def _arrange(parts: Sequence[_Part], shape: Dims) -> tuple[list[tuple[int | None, Slice]], int]:
    """The dimension and slice behind each plain axis of the result, and where the others go."""
    advanced = [number for number, part in enumerate(parts) if _is_advanced(part)]
    are_together = advanced[-1] - advanced[0] < len(advanced)
    axes: list[tuple[int | None, Slice]] = []
    place = 0
    for number, part in enumerate(parts):
        if number == advanced[0] and are_together:
            place = len(axes)
        if part.item is None:
            axes.append((None, Slice()))
        elif not _is_advanced(part):
            item = Slice() if part.item is ... else part.item
            axes += [(dim, item) for dim in range(part.dim, part.dim + part.width)]
    return axes, place


def _selected_shape(x: TensorType, arrays: Sequence[TensorType], index: Template) -> Dims | None:
    array: TensorType | None
    for array in arrays:
        if array.dtype is not None and array.dtype.kind not in "biu":
            raise IndexingError(
                f"an array in an index holds integers or booleans, not {array.dtype}"
            )
    if x.shape is None or any(array.shape is None or array.dtype is None for array in arrays):
        return None
    parts = _parts(index, arrays, len(x.shape))
    shapes: list[Dims] = []
    for part in parts:
        array = None if part.array is None else arrays[part.array]
        if array is not None and array.dtype.kind == "b":
            if any(map(conflicts, x.shape[part.dim :], array.shape)):
                raise IndexingError(
                    f"a mask of shape {format_shape(array.shape)} does not match "
                    f"{format_shape(x.shape)} from axis {part.dim}"
                )
            shapes.append((None,))
        elif array is not None:
            shapes.append(array.shape)
    try:
        common = broadcast_shapes(*shapes) or ()
    except ShapeError as error:
        raise IndexingError(f"in an index, {error.message}") from None
    axes, place = _arrange(parts, x.shape)
    plain: list[Dim] = [1 if dim is None else sliced_size(x.shape[dim], item) for dim, item in axes]
    return (*plain[:place], *common, *plain[place:])


def _masks_as_integers(shape: Dims, arrays: Sequence[Entry], index: Template) -> Any:
    """An equal index with no masks, as `(shape, template, arrays)`. A mask's axes become one."""
    merged = list(shape)
    template: list[Any] = []
    converted: list[Entry] = []
    parts = _parts(index, arrays, len(shape))
    for part in reversed(parts[: len(index)]):
        array = None if part.array is None else arrays[part.array]
        if array is not None and array.dtype.kind == "b":
            merged[part.dim : part.dim + part.width] = [array.type.size]
            array = compress(iota(array.type.size), flat(array))
        template.insert(0, part.item)
        converted[:0] = [] if array is None else [array]
    return tuple(merged), tuple(template), converted


def _flat_positions(shape: tuple[int, ...], arrays: Sequence[Entry], index: Template) -> Entry:
    parts = _parts(index, arrays, len(shape))
    strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    axes, place = _arrange(parts, shape)
    common_rank = max(len(array.shape) for array in arrays)
    terms: list[Entry] = []
    for part in filter(_is_advanced, parts):
        given = as_entry(part.item) if part.array is None else arrays[part.array]
        padded = reshape(given, shape=(*given.shape, *(1,) * (len(axes) - place)))
        terms.append(positions_of(padded, shape[part.dim], part.dim) * strides[part.dim])
    for number, (dim, item) in enumerate(axes):
        after = len(axes) - 1 - number + common_rank * (number < place)
        if dim is None:
            terms.append(iota(1, after))
            continue
        steps = range(shape[dim])[slice(*item)]
        terms.append(iota(len(steps), after, steps.start * strides[dim], steps.step * strides[dim]))
    return functools.reduce(operator.add, sorted(terms, key=lambda term: term.type.size))


def _lone_mask_axis(arrays: Sequence[Any], index: Template, rank: int) -> int | None:
    """Where the mask starts, if it is all that the index selects by."""
    if len(arrays) != 1 or arrays[0].dtype.kind != "b":
        return None
    if any(item not in (ARRAY, ..., Slice()) for item in index):
        return None
    return next(part.dim for part in _parts(index, arrays, rank) if part.item == ARRAY)


def _fill(index: Template, arrays: Sequence[Any]) -> tuple[Any, ...]:
    given = iter(arrays)
    items = [next(given) if item == ARRAY else item for item in index]
    return tuple(slice(*item) if isinstance(item, Slice) else item for item in items)


def _decompose_index(node: Node) -> Entry:
    (x, *arrays), index = node.inputs, node.attrs["index"]
    if (axis := _lone_mask_axis(arrays, index, len(x.shape))) is not None:
        return compress(strong(x), arrays[0], axis=axis)
    if any(array.dtype.kind == "b" for array in arrays):
        shape, index, arrays = _masks_as_integers(x.shape, arrays, index)
        return gather(reshape(x, shape=shape), *arrays, index=index)
    return take(flat(x), _flat_positions(x.shape, arrays, index))


def _infer_index(x: TensorType, *arrays: TensorType, index: Template) -> TensorType:
    if not arrays:
        raise IndexingError("the index has no array")
    return TensorType(_selected_shape(x, arrays, index), x.dtype)


gather: Operator = Operator(
    "_gather",
    inputs=("x", "*arrays"),
    attrs={"index": Attribute(_as_template)},
    infer=_infer_index,
    reference=lambda x, *arrays, index: np.asarray(x)[_fill(index, arrays)],
    decompose=_decompose_index,
    doc="Indexes with arrays.",
)


def subscript(x: Any, key: Any) -> Entry:
    """What `x[key]` builds."""
    template, arrays = split_key(key)
    bounds = [b for s in template if isinstance(s, slice) for b in (s.start, s.stop, s.step)]
    has_computed_bound = any(isinstance(bound, Handle | Entry) for bound in bounds)
    if arrays and not has_computed_bound:
        return gather(x, *arrays, index=template)
    return getitem(x, index=key)


def fit_value(value: Entry, shape: Dims) -> Entry:
    """`value` without the leading axes of size 1 that an assignment to `shape` may ignore."""
    extra = len(value.shape) - len(shape)
    if extra > 0 and set(value.shape[:extra]) == {1}:
        value = reshape(value, shape=value.shape[extra:])
    check_broadcast(value.shape, shape)
    return value


def _infer_update(
    x: TensorType, value: TensorType, *arrays: TensorType, index: Template, mode: str
) -> TensorType:
    _infer_index(x, *arrays, index=index)
    return TensorType(x.shape, x.dtype)


def _decompose_update(node: Node) -> Entry:
    (x, value, *arrays), index, mode = node.inputs, node.attrs["index"], node.attrs["mode"]
    selected = _selected_shape(x.type, [array.type for array in arrays], index)
    common = result_dtype(x.type, value.type)
    assert selected is not None and common is not None
    if mode != "set" and not np.can_cast(common, x.dtype, "same_kind"):
        raise DTypeError(f"{mode}.at cannot apply {value.dtype} to {x.dtype}; convert with .astype")
    value = fit_value(cast(value, x.dtype), selected)

    axis = _lone_mask_axis(arrays, index, len(x.shape))
    if axis is not None and mode == "set":
        mask, after = arrays[0], len(selected) - axis - 1
        padded = (1,) * (len(selected) - len(value.shape)) + value.shape
        if padded[axis] == 1:  # the same for every selected place, so their count does not matter
            spread = (*padded[:axis], *(1,) * len(mask.shape), *padded[axis + 1 :])
            chosen = reshape(mask, shape=(*mask.shape, *(1,) * after))
            return where(chosen, reshape(value, shape=spread), x)
    if any(array.dtype.kind == "b" for array in arrays):
        shape, index, arrays = _masks_as_integers(x.shape, arrays, index)
        updated = update(reshape(x, shape=shape), value, *arrays, index=index, mode=mode)
        return reshape(updated, shape=x.shape)
    positions = flat(_flat_positions(x.shape, arrays, index))
    values = flat(broadcast_to(value, shape=selected))
    return reshape(scatter(flat(x), positions, values, mode=mode), shape=x.shape)


def _update_array(x: Any, value: Any, *arrays: Any, index: Template, mode: str) -> Any:
    result = np.array(x)
    if mode == "set":
        result[_fill(index, arrays)] = value
    else:
        getattr(np, mode).at(result, _fill(index, arrays), value)
    return result


update: Operator = Operator(
    "_update",
    inputs=("x", "value", "*arrays"),
    attrs={"index": Attribute(_as_template), "mode": scatter.attrs["mode"]},
    infer=_infer_update,
    reference=_update_array,
    decompose=_decompose_update,
    doc="A copy of x after `x[index] = value`, or after `ufunc.at`.",
)
