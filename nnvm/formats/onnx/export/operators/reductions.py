"""Reductions, running totals and matrix products."""

import math
from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.node import Node
from nnvm.formats.onnx.dtypes import BOOL, INT64
from nnvm.formats.onnx.export.builder import Value, where
from nnvm.formats.onnx.export.operators.arithmetic import UFUNCS, beyond_half, is_float, select
from nnvm.formats.onnx.export.operators.control import loop
from nnvm.formats.onnx.export.operators.shapes import padded
from nnvm.formats.onnx.export.table import writes
from nnvm.ir.shapes import lenient_axes

_END = 2**63 - 1
_LONGEST_PLAIN_SUM = 4096


def in_signed_order(x: Value) -> Value:
    """For uint64, bits that have the same order as int64. Twice gives `x` again."""
    return x ^ 2**63 if x.dtype == np.uint64 else x


def _accumulated(x: Value, name: str, axis: int, rank: int) -> Value:
    """Running results, one step at a time. An empty array would crash onnxruntime's Scan."""
    rows = x.transpose([axis, *range(axis), *range(axis + 1, rank)])
    always = x.builder.constant(True, BOOL)

    def step(number: Value, total: Value) -> list[Value]:
        item = rows.moved("Gather", number)
        combined = UFUNCS[name](beyond_half(total), beyond_half(item)).cast(x.dtype)
        following = select(number.equals(0), item, combined)
        return [always, following, following]

    start = x.like(0).moved("Expand", rows.shape(start=1))
    _, totals = loop(rows.size_along(0), always, [(start, (None,) * (rank - 1))], step)
    return totals.reshape(rows.shape()).transpose([*range(1, axis + 1), 0, *range(axis + 1, rank)])


def running(x: Value, name: str, axis: int, rank: int) -> Value:
    if name == "add" and x.dtype != np.float16:
        return x.moved("CumSum", axis)
    return _accumulated(x, name, axis, rank)


@writes("_accumulate")
def _accumulate(node: Node, x: Value) -> Value:
    return running(x, node.attrs["ufunc"], len(node.shape) - 1, len(node.shape))


def _of_integers(x: Value, name: str, axes: Sequence[int], rank: int) -> Value:
    """onnxruntime adds and multiplies integers as floats, but not in running totals."""
    for axis in axes:
        before = [int(dim == axis) for dim in range(rank)]
        x = padded(x, before, [0] * rank, name == "prod")
        x = running(x, "multiply" if name == "prod" else "add", axis, rank)
        x = x.moved("Slice", [-1], [_END], [axis])
    return x


def extreme(x: Value, kind: str, axes: Sequence[int], keepdims: bool = True) -> Value:
    """ReduceMax and ReduceMin pass over a NaN."""
    if x.dtype == np.uint64:
        signed = in_signed_order(x).cast(INT64)
        return in_signed_order(extreme(signed, kind, axes, keepdims).cast(x.dtype))
    result = x.moved(kind, axes, keepdims=keepdims)
    if not is_float(x):
        return result
    has_nan = x.is_nan().cast(np.float32).moved("ReduceMax", axes, keepdims=keepdims) > 0
    return where(has_nan, math.nan, result)


def _reduced(x: Value, name: str, axes: Sequence[int], rank: int) -> Value:
    if not axes:
        return x
    if name in ("max", "min"):
        return extreme(x, f"Reduce{name.title()}", axes)
    if name in ("any", "all"):
        found = (x.cast(bool) ^ (name == "all")).cast(np.float32).moved("ReduceSum", axes)
        return found.cast(bool) ^ (name == "all")
    if not is_float(x):
        return _of_integers(x, name, axes, rank)
    if name == "prod":
        return x.moved("ReduceProd", axes)
    # onnxruntime may add one term after another, which in float32 loses digits fast.
    return x.cast(float).moved("ReduceSum", axes)


def _axes_of(node: Node) -> tuple[int, ...]:
    return lenient_axes(node.attrs["axis"], len(node.inputs[0].shape))


@writes("sum", "prod", "max", "min", "any", "all")
def _reduce(node: Node, x: Value) -> Value:
    axes = _axes_of(node)
    result = _reduced(x.cast(node.dtype), node.op.name, axes, len(node.inputs[0].shape))
    return result if node.attrs["keepdims"] else result.without_axes(axes)


@writes("mean", when=lambda node: node.dtype.kind == "f")
def _mean(node: Node, x: Value) -> Value:
    axes, shape = _axes_of(node), node.inputs[0].shape
    sizes = [shape[axis] for axis in axes]
    if not axes:
        return x
    if all(isinstance(size, int) for size in sizes) and 0 < math.prod(sizes) <= _LONGEST_PLAIN_SUM:
        return x.cast(node.dtype).moved("ReduceMean", axes, keepdims=node.attrs["keepdims"])
    count = x.shape().moved("Gather", axes).cast(float).moved("ReduceProd", keepdims=0)
    return x.cast(float).moved("ReduceSum", axes, keepdims=node.attrs["keepdims"]) / count


@writes("matmul")
def _matmul(node: Node, a: Value, b: Value) -> Value:
    return a.cast(node.dtype).apply("MatMul", b.cast(node.dtype))
