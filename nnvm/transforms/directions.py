"""Derivatives in many directions at once, of which Jacobians are made."""

from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.autodiff.batching import batch_graph
from nnvm.autodiff.forward_mode import ForwardSweep
from nnvm.autodiff.reverse_mode import gradients
from nnvm.frontend.trace import Trace
from nnvm.ir.dtypes import DType
from nnvm.ir.sources import new_variable
from nnvm.ops.batch_axis import spread
from nnvm.ops.elementwise import cast
from nnvm.ops.views import broadcast_to, reshape


def needs_forward_mode(ys: Sequence[Entry]) -> bool:
    return any(y.type.is_complex for y in ys)


def push_batch(trace: Trace, ys: Sequence[Entry], x: Entry, directions: Entry) -> list[Entry]:
    """The tangents of `ys` for each row of `directions`."""
    direction = new_variable("direction", x.shape, x.dtype)
    _, tangents = ForwardSweep(ys, [x])([direction])
    filled = [t or zeros(y.shape, y) for y, t in zip(ys, tangents, strict=True)]
    return _batch(trace, filled, direction, directions)


def pull_batch(trace: Trace, y: Entry, xs: Sequence[Entry], directions: Entry) -> list[Entry]:
    direction = new_variable("direction", y.shape, y.dtype)
    return _batch(trace, gradients([y], xs, [direction]), direction, directions)


def _batch(trace: Trace, results: Sequence[Entry], direction: Entry, rows: Entry) -> list[Entry]:
    count, settled = rows.shape[0], list(map(trace.to_primitives, results))
    rows = reshape(cast(rows, direction.dtype), shape=(count, *direction.shape))
    found = batch_graph(settled, {direction: rows}, count)
    return [batch or spread(x, False, count) for x, batch in zip(settled, found, strict=True)]


def zeros(shape: tuple[int, ...], like: Entry) -> Entry:
    return broadcast_to(np.zeros((), like.dtype), shape=shape)


def block_dtype(y: Entry, x: Entry) -> DType:
    """That of the derivatives of `y` by `x`, whichever mode finds them."""
    return np.result_type(y.dtype, x.dtype) if y.type.is_inexact else x.dtype
