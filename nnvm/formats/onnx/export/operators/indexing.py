"""Reading and writing at computed positions, and sorting."""

import math

import numpy as np

from nnvm._core.graph.node import Node
from nnvm.formats.onnx.dtypes import INT64
from nnvm.formats.onnx.export.builder import Value, checked, vector, where
from nnvm.formats.onnx.export.operators.arithmetic import filled, is_float, minimum, select
from nnvm.formats.onnx.export.operators.reductions import in_signed_order
from nnvm.formats.onnx.export.operators.shapes import arange, scattered
from nnvm.formats.onnx.export.table import writes
from nnvm.ir.dynamic_attributes import Slice
from nnvm.ops.fancy_indexing import ARRAY
from nnvm.ops.indexing import spell_out

_REDUCTIONS = {
    "add": "add",
    "subtract": "add",
    "multiply": "mul",
    "maximum": "max",
    "minimum": "min",
}

writes("_take")(lambda node, table, positions: table.moved("Gather", positions))
writes("_checked_integer")(lambda node, x, fails: checked(x, fails))


@writes("_checked_index")
def _checked_index(node: Node, index: Value, size: Value) -> Value:
    return checked(where(index < 0, index + size, index), (index < -size) | (index >= size))


def _is_along_one_axis(node: Node) -> bool:
    plain = all(item in (ARRAY, ..., Slice()) for item in node.attrs["index"])
    return plain and len(node.inputs) == 2


@writes("_gather", when=_is_along_one_axis)
def _gather(node: Node, x: Value, index: Value) -> Value:
    given, rank = node.inputs[1], len(node.inputs[0].shape)
    is_mask = index.dtype.kind == "b"
    width = len(given.shape) if is_mask else 1
    axis = list(spell_out(node.attrs["index"], rank + 1 - width)).index(ARRAY)  # type: ignore[arg-type]
    if is_mask:
        return _compressed(x, index, axis, width)
    if index.dtype == np.uint64:  # a huge one must not wrap round to a valid negative one
        index = minimum(index, np.iinfo(INT64).max)
    return x.moved("Gather", index.cast(INT64), axis=axis)


def _compressed(x: Value, mask: Value, axis: int, width: int) -> Value:
    count = x.builder.emit("Size", [mask], INT64)
    rows = x.reshape(vector(x.builder, [x.shape(end=axis), count, x.shape(start=axis + width)]))
    return rows.moved("Compress", mask.reshape([-1]), axis=axis)


@writes("compress")
def _compress(node: Node, x: Value, mask: Value) -> Value:
    return _compressed(x, mask, node.attrs["axis"], len(node.inputs[1].shape))


@writes("_scatter", when=lambda node: node.attrs["mode"] in ("set", *_REDUCTIONS))
def _scatter(node: Node, base: Value, positions: Value, values: Value) -> Value:
    mode = node.attrs["mode"]
    if mode == "set":  # ONNX does not say which of two writes to one place stays
        order = arange(base.builder, 0, positions.size_along(0))
        last = scattered(filled(base, -1, INT64), positions, order, "max")
        return select(last < 0, base, values.moved("Gather", last))
    if mode not in ("maximum", "minimum"):
        return scattered(
            base, positions, -values if mode == "subtract" else values, _REDUCTIONS[mode]
        )
    result = scattered(in_signed_order(base), positions, in_signed_order(values), _REDUCTIONS[mode])
    if not is_float(base):
        return in_signed_order(result)
    has_nan = scattered(base.is_nan(), positions, values.is_nan(), "max")
    return where(has_nan, math.nan, result)


def stable_order(keys: Value) -> Value:
    """TopK puts equal keys in the order of their positions."""
    keys = (
        in_signed_order(keys).cast(INT64) if keys.dtype == np.uint64 else keys.widened_for("TopK")
    )
    results = [keys.builder.new_value(dtype) for dtype in (keys.dtype, INT64)]
    keys.builder.add("TopK", [keys, keys.shape(start=-1)], results, largest=0)
    return results[1]


def picked(x: Value, order: Value) -> Value:
    return x.moved("GatherElements", order, axis=-1)


def first_true(flags: Value, axis: int) -> Value:
    """Its position along the axis, which is kept. Without one, 0."""
    return flags.builder.emit("ArgMax", [flags.cast(np.int32)], INT64, axis=axis)


def argsorted(x: Value) -> Value:
    if not is_float(x):
        return stable_order(x)
    order = stable_order(where(x.is_nan(), math.inf, x))
    return picked(order, stable_order(picked(x.is_nan(), order)))


writes("_argsort", "_argpartition")(lambda node, x: argsorted(x))
writes("_sort", "_partition")(lambda node, x: picked(x, argsorted(x)))


@writes("searchsorted", when=lambda node: node.inputs[0].type.size > 0)
def _searchsorted(node: Node, table: Value, keys: Value) -> Value:
    def precedes(x: Value, y: Value) -> Value:
        return (x < y) | (y.is_nan() & ~x.is_nan()) if is_float(x) else x < y

    size, count = node.inputs[0].type.size, table.builder.constant(0)
    for bit in reversed(range(size.bit_length())):
        tried = minimum(count + 2**bit, size)
        item = table.moved("Gather", tried - 1)
        is_before = precedes(item, keys) if node.attrs["side"] == "left" else ~precedes(keys, item)
        count = where(is_before, tried, count)
    return count
