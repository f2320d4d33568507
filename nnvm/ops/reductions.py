"""Reductions over any axes.

A primitive reduction keeps its dimensions, names only axes longer than 1, and has the dtype of its
operand. Every other form decomposes into one.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, Node, as_entry
from nnvm._core.graph.values import TensorType, numeric_dtype
from nnvm._core.kernels.callback import PythonCall
from nnvm._core.loops.ir import Function
from nnvm.errors import ShapeError
from nnvm.ir.derivatives import Cotangent, Pullback
from nnvm.ir.dims import Dim, add_dims, multiply_dims
from nnvm.ir.dtypes import DType
from nnvm.ir.dynamic_attributes import DynamicOperator
from nnvm.ir.operator import Access, Attribute, Dynamic, Operator
from nnvm.ir.propagation import SizeRule
from nnvm.ir.registry import OPERATORS
from nnvm.ir.shapes import PartialShape, integers, lenient_axes, normalize_axes, optional
from nnvm.ops.assembly import concatenate
from nnvm.ops.elementwise import astype, cast, full_like, stop_gradient
from nnvm.ops.indexing import getitem
from nnvm.ops.kinks import at_kink
from nnvm.ops.ufunc_family import find_form
from nnvm.ops.ufuncs import equal, logical_or, not_equal
from nnvm.ops.views import broadcast_to, reshape, transpose

Axes = tuple[int, ...]
_FEWEST_NARROW = 256

_ATTRS = {
    "axis": Attribute(optional(integers), None, Dynamic.AXIS),
    "dtype": Attribute(optional(numeric_dtype), None),
    "keepdims": Attribute(bool, False),
}


class Reducer(NamedTuple):
    """The forms of a reduction's steps.

    Only a sum of floats has `subtract` and `is_finite`, with which it keeps its rounding errors.
    """

    identity: np.generic
    combine: Function
    subtract: Function | None = None
    is_finite: Function | None = None


@functools.cache
def _reducer(ufunc: np.ufunc, dtype: DType) -> Reducer | None:
    pair, identity = (dtype, dtype), identity_of(ufunc, dtype)
    combine = find_form(ufunc, pair)
    if combine is None:
        return None
    if ufunc is not np.add or dtype.kind not in "fc":
        return Reducer(identity, combine)
    return Reducer(identity, combine, find_form(np.subtract, pair), find_form(np.isfinite, [dtype]))


def identity_of(ufunc: np.ufunc, dtype: DType) -> Any:
    if ufunc.identity is not None:
        return dtype.type(ufunc.identity)
    if dtype.kind in "iu":
        ends: tuple[Any, Any] = (np.iinfo(dtype).min, np.iinfo(dtype).max)
    else:
        top = complex(math.inf, math.inf) if dtype.kind == "c" else math.inf
        ends = (False, True) if dtype.kind == "b" else (-top, top)
    return dtype.type(ends[ufunc is np.minimum])


def reduced_shape(shape: PartialShape, axis: Axes | None, keepdims: bool) -> PartialShape:
    if shape is None:
        return () if axis is None and not keepdims else None
    axes = lenient_axes(axis, len(shape))
    if keepdims:
        return tuple(1 if dim in axes else size for dim, size in enumerate(shape))
    return tuple(size for dim, size in enumerate(shape) if dim not in axes)


def _sum_in_int32(node: Node) -> Entry | None:
    """Small integers in memory are summed twice as fast in 32 bits, if their total must fit."""
    widened = node.inputs[0].node
    if widened.op is not astype or node.dtype.kind not in "iu" or node.dtype.itemsize < 8:
        return None
    (x,), count = widened.inputs, widened.type.size // node.type.size
    if (
        x.dtype.kind not in "biu"
        or x.node.op.fusion == Fusion.ELEMENTWISE
        or count < _FEWEST_NARROW
    ):
        return None
    if count * (1 if x.dtype.kind == "b" else 2 ** (8 * x.dtype.itemsize)) >= 2**31:
        return None
    narrow = np.dtype(np.int32)
    return cast(node.op(cast(x, narrow), **(node.attrs | {"dtype": narrow})), node.dtype)


def _reduce_array(x: NDArray[np.generic], ufunc: str, axis: Axes) -> NDArray[np.generic]:
    return np.asarray(getattr(np, ufunc).reduce(x, axis, keepdims=True))


_reduce_in_numpy = Operator(
    "_reduce_in_numpy",
    attrs={"ufunc": Attribute(str), "axis": Attribute(integers)},
    infer=lambda x, ufunc, axis: TensorType(reduced_shape(x.shape, axis, True), x.dtype),
    fusion=Fusion.OPAQUE,
    reference=_reduce_array,
    kernel=lambda node: PythonCall(functools.partial(_reduce_array, **node.attrs), False),
    doc="A reduction whose step has no form, as for long double or complex extremes.",
)


def _reduction(
    name: str,
    ufunc: np.ufunc,
    partial: Callable[[Entry, Node], Cotangent] | None = None,
    on_sizes: SizeRule | None = None,
) -> Operator:
    """`partial(g, node)` is the operand's cotangent, given the result's repeated over it."""

    def infer(x: TensorType, axis: Axes | None, dtype: DType | None, keepdims: bool) -> TensorType:
        sizes = [x.shape[dim] for dim in lenient_axes(axis, len(x.shape))] if x.shape else []
        if ufunc.identity is None and 0 in sizes:
            raise ShapeError("an axis without elements has no extreme value; test .size first")
        if dtype is None and x.dtype is not None:
            dtype = ufunc.reduce(np.zeros(1, x.dtype)).dtype
        return TensorType(reduced_shape(x.shape, axis, keepdims), dtype)

    def decompose(node: Node) -> Entry | None:
        (x,) = node.inputs
        axes = lenient_axes(node.attrs["axis"], len(x.shape))
        axes = tuple(sorted(dim for dim in axes if x.shape[dim] != 1))
        working = np.dtype(np.float32) if node.dtype == np.float16 else node.dtype
        if x.type.size == 0:
            return broadcast_to(identity_of(ufunc, node.dtype), shape=node.shape)
        operand = cast(cast(x, node.dtype), working)
        if not axes:
            total = operand + working.type(0) if ufunc is np.add else operand  # -0.0 sums to 0.0
        else:
            total = operator(operand, axis=axes, dtype=working, keepdims=True)
            if operand is x and total.attrs == node.attrs:
                return None
        return reshape(cast(total, node.dtype), shape=node.shape)

    def lower(node: Node) -> Entry | None:
        if _reducer(ufunc, node.dtype) is None:
            return _reduce_in_numpy(*node.inputs, ufunc=ufunc.__name__, axis=node.attrs["axis"])
        return _sum_in_int32(node) if ufunc is np.add else None

    def pull(cotangent: Cotangent, node: Node, position: int) -> Cotangent:
        assert partial is not None
        g = broadcast_to(cotangent.value, shape=node.inputs[0].shape)
        return partial(g, node).within(cotangent.mask)

    operator: Operator = DynamicOperator(
        name,
        attrs=_ATTRS,
        infer=infer,
        fusion=Fusion.REDUCE,
        reference=lambda x, **attrs: ufunc.reduce(x, **attrs),
        decompose=decompose,
        lower=lower,
        derivative=Pullback(pull) if partial else None,
        kernel=lambda node: _reducer(ufunc, node.dtype),
        on_sizes=on_sizes,
        access=Access(combine=OPERATORS[ufunc.__name__]),
        cost=2,
        doc=f"Reduces with `{ufunc.__name__}` over the given axes, or over all.",
    )
    return operator


def _share_among_extremes(g: Entry, node: Node) -> Cotangent:
    (x,) = node.inputs
    held = stop_gradient(x)
    chosen = logical_or(equal(held, stop_gradient(node)), not_equal(held, held))
    ties = sum_(chosen, axis=node.attrs["axis"], dtype=x.dtype, keepdims=True)
    return Cotangent(at_kink(g / ties, node, not_equal(ties, 1)), chosen)


def _times_other_factors(g: Entry, node: Node) -> Cotangent:
    (x,), axes = node.inputs, node.attrs["axis"]
    order = [*axes, *(dim for dim in range(len(x.shape)) if dim not in axes)]
    moved = transpose(x, axes=order)
    others = _products_of_others(reshape(moved, shape=(-1, node.type.size)))
    return Cotangent(g * transpose(reshape(others, shape=moved.shape), axes=np.argsort(order)))


def _products_of_others(x: Entry) -> Entry:
    """For each row, the product of all other rows. No division, so zeros need no special case."""
    count = x.shape[0]
    if count == 1:
        return full_like(x, 1)
    if count % 2:
        padded = concatenate(x, full_like(getitem(x, index=slice(1)), 1))
        return getitem(_products_of_others(padded), index=slice(count))
    front, back = getitem(x, index=slice(count // 2)), getitem(x, index=slice(count // 2, None))
    rest = _products_of_others(front * back)
    return concatenate(rest * back, rest * front)


def _reduce_sizes(combine: Callable[[Iterable[Dim]], Dim]) -> SizeRule:
    def reduce(
        x: NDArray[np.object_], axis: Axes | None, dtype: DType | None, keepdims: bool
    ) -> object:
        if x.ndim != 1 or axis == ():
            return None
        return np.full((1,) if keepdims else (), combine(x.tolist()), object)

    return SizeRule(computes=reduce)


sum_ = _reduction("sum", np.add, lambda g, node: Cotangent(g), _reduce_sizes(add_dims))
prod = _reduction("prod", np.multiply, _times_other_factors, _reduce_sizes(multiply_dims))
max_ = _reduction("max", np.maximum, _share_among_extremes)
min_ = _reduction("min", np.minimum, _share_among_extremes)
any_ = _reduction("any", np.logical_or)
all_ = _reduction("all", np.logical_and)


def _infer_mean(
    x: TensorType, axis: Axes | None, dtype: DType | None, keepdims: bool
) -> TensorType:
    if x.shape is not None:
        normalize_axes(axis, len(x.shape))  # unlike a sum, a mean refuses axis 0 of a scalar
    if dtype is None and x.dtype is not None:
        dtype = x.dtype if x.dtype.kind in "fc" else np.dtype(np.float64)
    return TensorType(reduced_shape(x.shape, axis, keepdims), dtype)


def _decompose_mean(node: Node) -> Entry:
    (x,), axis = node.inputs, node.attrs["axis"]
    working = np.dtype(np.float32) if node.dtype == np.float16 else node.dtype
    total = sum_(x, axis=axis, dtype=working, keepdims=node.attrs["keepdims"])
    count = math.prod(x.shape[dim] for dim in lenient_axes(axis, len(x.shape)))
    return cast(total / as_entry(count), node.dtype)


mean = DynamicOperator(
    "mean",
    attrs=_ATTRS,
    infer=_infer_mean,
    reference=np.mean,
    decompose=_decompose_mean,
    doc="The average over the given axes, or over all.",
)
