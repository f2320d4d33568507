"""Operators that join arrays, or add up many."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType, format_shape
from nnvm._core.graph.windows import identity_window
from nnvm.errors import ShapeError
from nnvm.ir.dims import add_dims, multiply_dims
from nnvm.ir.dtypes import DType, result_dtype
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.propagation import SizeRule
from nnvm.ir.shapes import PartialShape, broadcast_shapes, merge_shapes, normalize_axis, optional
from nnvm.ir.sources import scalar_value
from nnvm.ops.elementwise import cast
from nnvm.ops.pieces import assemble
from nnvm.ops.views import (
    Window,
    expand_dims,
    reshape,
)


def _concatenated_shape(shapes: Sequence[PartialShape], axis: int) -> PartialShape:
    known = [shape for shape in shapes if shape is not None]
    if not known:
        return None
    if () in known:
        raise ShapeError("scalars cannot be concatenated; use np.stack")
    axis = normalize_axis(axis, len(known[0]))
    rest: PartialShape = None
    for shape in known:
        try:
            rest = merge_shapes(rest, tuple(None if d == axis else n for d, n in enumerate(shape)))
        except ShapeError:
            raise ShapeError(
                f"shapes {format_shape(known[0])} and {format_shape(shape)} must be equal in all "
                f"but axis {axis}"
            ) from None
    assert rest is not None
    length = add_dims([None if shape is None else shape[axis] for shape in shapes])
    return (*rest[:axis], length, *rest[axis + 1 :])


def _common_dtype(types: Sequence[TensorType]) -> DType | None:
    if not types:
        raise ShapeError("at least one array is needed")
    return result_dtype(*types)


def _infer_concatenate(*arrays: TensorType, axis: int | None) -> TensorType:
    dtype = _common_dtype(arrays)
    if axis is None:
        sizes = [None if x.shape is None else multiply_dims(x.shape) for x in arrays]
        return TensorType((add_dims(sizes),), dtype)
    return TensorType(_concatenated_shape([x.shape for x in arrays], axis), dtype)


def _decompose_concatenate(node: Node) -> Entry:
    pieces = [cast(piece, node.dtype) for piece in node.inputs]
    if node.attrs["axis"] is None:
        return concatenate(*[reshape(piece, shape=-1) for piece in pieces])
    axis = normalize_axis(node.attrs["axis"], len(node.shape))
    windows, start = [], 0
    for piece in pieces:
        window = list(identity_window(piece.shape))
        window[axis] = (window[axis][0], start, window[axis][2])
        windows.append(window)
        start += piece.shape[axis]
    return assemble(np.zeros((), node.dtype), *pieces, shape=node.shape, windows=windows)


def _concatenate_arrays(*arrays: ArrayLike, axis: int | None) -> NDArray[np.generic]:
    return np.concatenate(arrays, axis)


concatenate = Operator(
    "concatenate",
    inputs=("*arrays",),
    attrs={"axis": Attribute(optional(operator.index), 0)},
    infer=_infer_concatenate,
    reference=_concatenate_arrays,
    on_sizes=SizeRule(moves=_concatenate_arrays),
    decompose=_decompose_concatenate,
    doc="Joins arrays along an axis that they have, or flattened if `axis` is None.",
)


def _infer_stack(*arrays: TensorType, axis: int) -> TensorType:
    dtype = _common_dtype([TensorType(x.shape, x.dtype) for x in arrays])  # no number stays weak
    shape = functools.reduce(merge_shapes, [x.shape for x in arrays])
    if shape is None:
        return TensorType(None, dtype)
    axis = normalize_axis(axis, len(shape) + 1)
    return TensorType((*shape[:axis], len(arrays), *shape[axis:]), dtype)


def _decompose_stack(node: Node) -> Entry:
    axis = node.attrs["axis"]
    return concatenate(*[expand_dims(x, axis=axis) for x in node.inputs], axis=axis)


def _stack_arrays(*arrays: ArrayLike, axis: int) -> NDArray[np.generic]:
    return np.stack(arrays, axis)


stack = Operator(
    "stack",
    inputs=("*arrays",),
    attrs={"axis": Attribute(operator.index, 0)},
    infer=_infer_stack,
    reference=_stack_arrays,
    on_sizes=SizeRule(moves=_stack_arrays),
    decompose=_decompose_stack,
    doc="Joins arrays of one shape along a new axis.",
)


def _decompose_add_n(node: Node) -> Entry:
    """Pieces laid over zeros share arrays where they can, so `n` slices cost `n`, not `n * n`."""
    terms: list[Entry] = []
    layers: dict[object, dict[Window, Entry]] = {}
    for term in node.inputs:
        source = term.node
        if (
            source.op is not assemble
            or term.type != node.type
            or scalar_value(source.inputs[0]) != 0
        ):
            terms.append(cast(term, node.dtype))
            continue
        for piece, window in zip(source.inputs[1:], source.attrs["windows"], strict=True):
            # Windows that differ only in their fixed indices cannot overlap.
            pattern = (piece.shape, *(entry if entry[0] >= 0 else None for entry in window))
            layer = layers.setdefault(pattern, {})
            layer[window] = layer[window] + piece if window in layer else piece
    zero = np.zeros((), node.dtype)
    for layer in layers.values():
        terms.append(assemble(zero, *layer.values(), shape=node.shape, windows=layer))
    return functools.reduce(operator.add, terms or node.inputs[:1])


def _add_arrays(*terms: Any) -> Any:
    dtype = np.result_type(*terms)
    return functools.reduce(np.add, [np.asarray(term, dtype) for term in terms])


add_n = Operator(
    "add_n",
    inputs=("*terms",),
    infer=lambda *terms: TensorType(
        broadcast_shapes(*(x.shape for x in terms)), _common_dtype(terms)
    ),
    reference=_add_arrays,
    decompose=_decompose_add_n,
    doc="The sum of any number of arrays, in any order and in their common dtype.",
)
