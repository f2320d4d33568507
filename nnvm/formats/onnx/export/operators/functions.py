"""Calls of NumPy's functions that wait for sizes. With fixed sizes they decompose instead."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.graph.node import Node
from nnvm.formats.onnx.export.builder import Value, vector
from nnvm.formats.onnx.export.operators.arithmetic import is_float
from nnvm.formats.onnx.export.operators.indexing import argsorted, first_true, picked
from nnvm.formats.onnx.export.operators.reductions import extreme, running
from nnvm.formats.onnx.export.table import has_sizes, writes
from nnvm.ir.dynamic_attributes import Hole
from nnvm.symbolic.call_arguments import thaw


def _along(node: Node, x: Value, axis: int | None) -> tuple[Value, int]:
    """Without an axis, NumPy works on the flat array."""
    rank = len(node.inputs[0].shape)
    return (x.reshape([-1]), 0) if axis is None or not rank else (x, axis % rank)


def _find(
    kind: str, node: Node, x: Value, axis: int | None = None, *, keepdims: bool = False
) -> Value:
    rows, dim = _along(node, x, axis)
    is_best = rows.equals(extreme(rows, kind, [dim]))
    found = first_true(is_best | rows.is_nan() if is_float(x) else is_best, dim)
    if axis is None or not node.shape:
        return found.reshape([1] * len(node.shape))
    return found if keepdims else found.without_axes([dim])


def _sort(
    gives_order: bool,
    node: Node,
    x: Value,
    axis: int | None = -1,
    kind: Any = None,
    *,
    stable: Any = None,
) -> Value:
    x, axis = _along(node, x, axis)
    axes = list(range(len(node.shape)))
    axes[axis], axes[-1] = axes[-1], axes[axis]
    rows = x.transpose(axes)
    order = argsorted(rows)
    return (order if gives_order else picked(rows, order)).transpose(axes)


def _cumsum(node: Node, x: Value, axis: int | None = None) -> Value:
    x, axis = _along(node, x.cast(node.dtype), axis)
    return running(x, "add", axis, len(node.shape))


def _tile(node: Node, x: Value, reps: Any) -> Value:
    counts, rank = np.ravel(reps).tolist(), len(node.shape)
    x = x.with_axes(range(rank - len(node.inputs[0].shape)))
    return x.moved("Tile", [1] * (rank - len(counts)) + counts) if rank else x


def _repeat(node: Node, x: Value, repeats: Any, axis: int | None = None) -> Value:
    x, axis = _along(node, x, axis)
    if np.size(repeats) != 1:
        return x.moved("Gather", np.arange(len(repeats)).repeat(repeats), axis=axis)
    count, before, after = int(np.ravel(repeats)[0]), x.shape(end=axis), x.shape(start=axis + 1)
    size = x.size_along(axis)
    spread = x.with_axes([axis + 1]).moved(
        "Expand", vector(x.builder, [before, size, count, after])
    )
    return spread.reshape(vector(x.builder, [before, size * count, after]))


# Each takes the node, and then those of NumPy's arguments that it handles.
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "numpy.argmax": functools.partial(_find, "ReduceMax"),
    "numpy.argmin": functools.partial(_find, "ReduceMin"),
    "numpy.argsort": functools.partial(_sort, True),
    "numpy.sort": functools.partial(_sort, False),
    "numpy.cumsum": _cumsum,
    "numpy.repeat": _repeat,
    "numpy.tile": _tile,
}


def _is_handled(node: Node) -> bool:
    function = _FUNCTIONS.get(node.attrs["function"])
    if function is None or has_sizes(node) or len(node.inputs) != 1 or node.shape is None:
        return False
    args, kwargs = thaw(node.attrs["arguments"], lambda hole: hole)
    try:
        return isinstance(inspect.signature(function).bind(node, *args, **kwargs).args[1], Hole)
    except TypeError:
        return False


@writes("_numpy", when=_is_handled)
def _call(node: Node, x: Value) -> Value:
    args, kwargs = thaw(node.attrs["arguments"], lambda hole: x)
    return _FUNCTIONS[node.attrs["function"]](node, *args, **kwargs)
