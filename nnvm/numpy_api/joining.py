"""Joining and splitting arrays, and views of them."""

import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nnvm._core.calls.trees import leaves_of
from nnvm._core.graph.node import Entry
from nnvm.errors import ArgumentError, AxisError, DTypeError, InvalidValueError, ShapeError
from nnvm.ir.shapes import normalize_axes
from nnvm.numpy_api.dispatch import Array, Arrays, EntryLike, Fixed, Out, composes, implements
from nnvm.numpy_api.shape_rules import unchanged
from nnvm.numpy_api.steps import along, axis_of, check_rounds, first_array, on_axis, promoted
from nnvm.numpy_api.views import reshape
from nnvm.ops import assembly
from nnvm.ops.views import at_least, rank_of


def _in_dtype(arrays: Any, dtype: Any, casting: Any) -> list[Any]:
    dtype = np.result_type(*(x.dtype for x in arrays)) if dtype is None else np.dtype(dtype)
    for x in arrays:
        if not np.can_cast(x.dtype, dtype, casting):
            raise DTypeError(f"{x.dtype} cannot become {dtype} by the rule {casting!r}")
    return [x.astype(dtype) for x in arrays]


def _along_an_axis(join: Callable[..., Any]) -> Callable[..., Any]:
    def composition(
        arrays: Arrays,
        axis: Fixed = 0,
        out: Out = None,
        *,
        dtype: Any = None,
        casting: Any = "same_kind",
    ) -> Any:
        return join(_in_dtype(arrays, dtype, casting), axis)

    return composition


def _in_one_way(join: Callable[..., Any]) -> Callable[..., Any]:
    def composition(tup: Arrays, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
        return join(_in_dtype(tup, dtype, casting))

    return composition


def _build_concatenate(arrays: Iterable[EntryLike], axis: int | None = 0) -> Entry:
    return assembly.concatenate(*arrays, axis=axis)


def _build_stack(arrays: Iterable[EntryLike], axis: int = 0) -> Entry:
    return assembly.stack(*arrays, axis=axis)


def _build_hstack(tup: Iterable[EntryLike]) -> Entry:
    arrays = [at_least(x, 1) for x in tup]
    return _build_concatenate(arrays, 0 if rank_of(arrays[0]) == 1 else 1)


def _build_vstack(tup: Iterable[EntryLike]) -> Entry:
    return _build_concatenate([at_least(x, 2) for x in tup])


composes(np.concatenate, builder=_build_concatenate)(_along_an_axis(np.concatenate))
composes(np.stack, builder=_build_stack)(_along_an_axis(np.stack))
composes(np.hstack, builder=_build_hstack)(_in_one_way(np.hstack))
composes(np.vstack, builder=_build_vstack)(_in_one_way(np.vstack))


@implements(np.column_stack)
def column_stack(tup: Iterable[EntryLike]) -> Entry:
    return _build_concatenate([x if rank_of(x) > 1 else reshape(x, (-1, 1)) for x in tup], 1)


@composes(np.dstack)
def dstack(tup: Arrays) -> Any:
    return np.concatenate([np.atleast_3d(x) for x in tup], 2)


@composes(np.append)
def append(arr: Array, values: Array, axis: Fixed = None) -> Any:
    return np.concatenate([arr, values], axis)


def _listed_in_brackets(items: Any) -> list[Any]:
    like = first_array(items)
    if any(isinstance(item, str) for item in items):
        like._refuse("np.r_ and np.c_ take no directive here; use np.concatenate")
    return promoted(like, [np.r_[x] if isinstance(x, slice) else x for x in items])


@composes("numpy.r_")
def r_(*items: Any) -> Any:
    return np.concatenate([np.atleast_1d(x) for x in _listed_in_brackets(items)])


@composes("numpy.c_")
def c_(*items: Any) -> Any:
    arrays = _listed_in_brackets(items)
    return np.concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in arrays], -1)


@composes(np.block)
def block(arrays: Any) -> Any:
    like, depth = first_array(arrays), _depth(arrays)
    rank = max(depth, *map(np.ndim, leaves_of(arrays)))

    def join(item: Any, levels: int) -> Any:
        if levels:
            return np.concatenate([join(part, levels - 1) for part in item], -levels)
        return like._as_array(item)[(*[None] * (rank - np.ndim(item)), ...)]

    return np.copy(join(arrays, depth))


def _depth(item: Any) -> int:
    if type(item) is tuple:
        raise ArgumentError("blocks are arranged in lists, not in tuples")
    if type(item) is not list:
        return 0
    depths = set(map(_depth, item))
    if len(depths) != 1:
        raise ShapeError("the lists of blocks must be nested equally deep, and none be empty")
    return depths.pop() + 1


@composes(np.array_split, view=True)
def array_split(ary: Array, indices_or_sections: Fixed, axis: Fixed = 0) -> Any:
    axis, cuts = axis_of(ary, axis), indices_or_sections
    if np.ndim(cuts) == 0:
        if int(cuts) <= 0:
            raise InvalidValueError("there is at least one section")
        check_rounds(int(cuts), ary.shape[axis], "sections")
        size, longer = divmod(ary.shape[axis], int(cuts))
        cuts = [number * size + min(number, longer) for number in range(1, int(cuts))]
    return [along(ary, axis, *ends) for ends in itertools.pairwise([0, *cuts, None])]


@composes(np.split, view=True)
def split(ary: Array, indices_or_sections: Fixed, axis: Fixed = 0) -> Any:
    parts = array_split(ary, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections:
        raise ShapeError(
            f"{ary.shape[axis]} does not split into {len(parts)} equal parts; use np.array_split"
        )
    return parts


def _check_rank(x: Any, rank: int) -> None:
    if x.ndim < rank:
        raise ShapeError(f"this needs {rank} or more axes, and the array has {x.ndim}")


def _split_along(axis: int, least_rank: int) -> Callable[..., Any]:
    def composition(ary: Array, indices_or_sections: Fixed) -> Any:
        _check_rank(ary, least_rank)
        return split(ary, indices_or_sections, min(axis, ary.ndim - 1))

    return composition


composes(np.vsplit, view=True)(_split_along(0, least_rank=2))
composes(np.hsplit, view=True)(_split_along(1, least_rank=1))
composes(np.dsplit, view=True)(_split_along(2, least_rank=3))


@composes("numpy.unstack", view=True)  # by name, as NumPy 2.0 lacks it
def unstack(x: Array, /, *, axis: Fixed = 0) -> Any:
    return tuple(np.moveaxis(x, axis, 0))


def _for_each(function: Callable[[Any], Any]) -> Callable[..., Any]:
    def composition(*arys: Array) -> Any:
        return function(arys[0]) if len(arys) == 1 else tuple(map(function, arys))

    return composition


composes(np.atleast_1d, builder=lambda a: at_least(a, 1), view=True)(_for_each(np.atleast_1d))
composes(np.atleast_2d, builder=lambda a: at_least(a, 2), view=True)(_for_each(np.atleast_2d))
composes(np.atleast_3d, view=True)(
    _for_each(lambda x: x if x.ndim > 2 else np.atleast_2d(x)[:, :, None])
)


@composes(np.broadcast_arrays, view=True)
def broadcast_arrays(*args: Array) -> Any:
    shape = np.broadcast_shapes(*(x.shape for x in args))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in args)


@composes(np.meshgrid)
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise InvalidValueError(f"the indexing is 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    grids = [on_axis(x.reshape(x.size), axis, len(xi)) for x, axis in zip(xi, axes, strict=True)]
    spread = grids if sparse else broadcast_arrays(*grids)
    return tuple(grid.copy() if copy else grid for grid in spread)


@composes(np.fliplr, shape=unchanged, view=True)
def fliplr(m: Array) -> Any:
    _check_rank(m, 2)
    return m[:, ::-1]


@composes(np.flipud, shape=unchanged, view=True)
def flipud(m: Array) -> Any:
    _check_rank(m, 1)
    return m[::-1]


@composes(np.rot90, view=True)
def rot90(m: Array, k: Fixed = 1, axes: Fixed = (0, 1)) -> Any:
    first, second = normalize_axes(tuple(axes), m.ndim)
    turns = operator.index(k) % 4
    flipped = np.flip(m, [(), (second,), (first, second), (first,)][turns])
    return np.swapaxes(flipped, first, second) if turns % 2 else flipped


@composes(np.rollaxis, view=True)
def rollaxis(a: Array, axis: Fixed, start: Fixed = 0) -> Any:
    axis = axis_of(a, axis)
    if not -a.ndim <= start <= a.ndim:
        raise AxisError(f"start {start} is out of bounds for an array of dimension {a.ndim}")
    start += a.ndim * (start < 0)
    return np.moveaxis(a, axis, start - (axis < start))
