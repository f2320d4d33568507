"""Operators that read sizes or make arrays from them."""

import operator
from collections.abc import Callable
from types import EllipsisType
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm._core.graph.values import TensorType, numeric_dtype
from nnvm.errors import InvalidValueError, RangeError
from nnvm.ir import dims
from nnvm.ir.dims import Dim
from nnvm.ir.dtypes import DType
from nnvm.ir.dynamic_attributes import DynamicOperator
from nnvm.ir.operator import Attribute, Dynamic, Operator
from nnvm.ir.propagation import SizeRule
from nnvm.ir.shapes import Dims, sizes
from nnvm.ops import elementwise, views
from nnvm.ops.gather import LARGEST_LISTED, iota

_INT64 = np.dtype(np.int64)


def _measure(name: str, of_shape: Callable[[Dims], Any], is_vector: bool, doc: str) -> Operator:
    def infer(x: TensorType) -> TensorType:
        rank = None if x.shape is None else len(x.shape)
        return TensorType((rank,) if is_vector else (), _INT64)

    return Operator(
        name,
        infer=infer,
        reference=lambda x: np.array(of_shape(np.shape(x)), _INT64),
        decompose=lambda node: as_entry(np.array(of_shape(node.inputs[0].shape), _INT64)),
        on_sizes=SizeRule(from_types=lambda x: None if x.shape is None else of_shape(x.shape)),
        doc=doc,
    )


shape = _measure("shape", tuple, True, "The sizes of the axes, as a vector.")
size = _measure("size", dims.multiply_dims, False, "The number of elements.")
ndim = _measure("ndim", len, False, "The number of axes.")


def _filled(name: str, value: int) -> Operator:
    return DynamicOperator(
        name,
        inputs=(),
        attrs={
            "shape": Attribute(sizes, dynamic=Dynamic.SIZES),
            "dtype": Attribute(numeric_dtype, np.dtype(float)),
        },
        infer=lambda shape, dtype: TensorType(shape, dtype),
        reference=lambda shape, dtype: np.full(shape, value, dtype),
        decompose=lambda node: views.broadcast_to(np.array(value, node.dtype), shape=node.shape),
        doc=f"An array of {name}.",
    )


zeros, ones = _filled("zeros", 0), _filled("ones", 1)


def _as_stop(value: Any) -> int | EllipsisType:
    """An ellipsis marks a missing stop, because None is an unknown one."""
    return ... if value is None or value is ... else operator.index(value)


def _bounds(start: Any, stop: Any) -> tuple[Any, Any]:
    return (0, start) if stop is ... else (start, stop)


def _infer_arange(start: Dim, stop: Dim | EllipsisType, step: Dim, dtype: DType) -> TensorType:
    if step == 0:
        raise InvalidValueError("the step cannot be zero")
    if any(isinstance(bound, int) and not -(2**63) <= bound < 2**63 for bound in (start, stop)):
        raise RangeError("its bounds do not fit 64 bits")
    if not isinstance(step, int):
        return TensorType((None,), dtype)
    first, end = _bounds(start, stop)
    span = dims.subtract_dims(end, first) if step > 0 else dims.subtract_dims(first, end)
    count = dims.floor_divide_dims(dims.add_dims([span, abs(step) - 1]), abs(step))
    return TensorType((dims.larger_dim(count, 0),), dtype)


def _arange_array(start: int, stop: int | EllipsisType, step: int, dtype: DType) -> Any:
    first, end = _bounds(start, stop)
    count = len(range(first, end, step))
    return (np.arange(count) * (step if count > 1 else 0) + first).astype(dtype)


def _decompose_arange(node: Node) -> Entry:
    if node.type.size <= LARGEST_LISTED:
        return as_entry(arange.reference(**node.attrs))
    first, _ = _bounds(node.attrs["start"], node.attrs["stop"])
    return elementwise.cast(iota(node.type.size, 0, first, node.attrs["step"]), node.dtype)


arange: Operator = DynamicOperator(
    "arange",
    inputs=(),
    attrs={
        "start": Attribute(operator.index, 0, Dynamic.SIZES),
        "stop": Attribute(_as_stop, ..., Dynamic.SIZES),
        "step": Attribute(operator.index, 1, Dynamic.SIZES),
        "dtype": Attribute(numeric_dtype, _INT64),
    },
    infer=_infer_arange,
    reference=_arange_array,
    decompose=_decompose_arange,
    doc="The integers from `start` up to `stop`, or from 0 up to the only bound given.",
)
