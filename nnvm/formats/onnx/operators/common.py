"""Steps and shape rules that several families share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import as_entry
from nnvm.errors import InvalidValueError
from nnvm.formats.translating import Array, dims_of, rank_of
from nnvm.ir.dims import Dim
from nnvm.ir.operator import Operator
from nnvm.ir.shapes import Dims, normalize_axes, normalize_axis
from nnvm.ops.sizes import arange
from nnvm.symbolic.symbol import Symbol


def as_symbol(value: Any) -> Array:
    return Symbol(as_entry(value))


def call(operator: Operator, *inputs: Any, **attrs: Any) -> Array:
    """The first result of an operator, on the inputs that are present."""
    return Symbol(operator(*[x for x in inputs if x is not None], **attrs))


def counting(count: int) -> Array:
    """`np.arange` in the graph, so that a size from a file takes no memory before a call."""
    return call(arange, stop=count)


def chosen(name: str, value: Any, choices: Mapping[Any, Any]) -> Any:
    if value not in choices:
        listed = ", ".join(map(str, choices))
        raise InvalidValueError(f"{name}={value!r} is not supported, only {listed}")
    return choices[value]


def axis_of(x: Array, axis: int) -> int:
    return normalize_axis(axis, rank_of(x))


def axes_of(x: Array, axes: Sequence[int] | None) -> tuple[int, ...]:
    """Counted from the front, in their order. None stands for all."""
    return normalize_axes(axes, rank_of(x))


def along(x: Array, axis: int, item: Any) -> Array:
    """Indexes one axis."""
    return x[(*[slice(None)] * axis_of(x, axis), item)]


def on_axis(vector: Any, axis: int, rank: int) -> Any:
    """A vector that broadcasts along one axis of an array."""
    return vector[(slice(None), *[None] * (rank - 1 - normalize_axis(axis, rank)))]


def widened(x: Array) -> Array:
    """For steps that half precision would spoil."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def with_sizes(x: Array, sizes: Mapping[int, Dim]) -> Dims:
    changed = {axis_of(x, axis): size for axis, size in sizes.items()}
    return tuple(changed.get(axis, size) for axis, size in enumerate(dims_of(x)))


def same_shape(x: Array, *_: Any, **attrs: Any) -> Dims:
    return dims_of(x)


def same_rank(x: Array, *_: Any, **attrs: Any) -> Dims:
    return (None,) * rank_of(x)


def same_channels(x: Array, *_: Any, **attrs: Any) -> Dims:
    return (*dims_of(x)[:2], *[None] * (rank_of(x) - 2))
