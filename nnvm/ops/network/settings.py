"""Checks of the settings and the weights of layers."""

import operator
from collections.abc import Sequence
from typing import Any

from nnvm._core.graph.values import TensorType, format_shape
from nnvm.errors import ShapeError
from nnvm.ir.shapes import integers, merge_shapes


def positive(value: Any) -> int:
    if operator.index(value) < 1:
        raise ValueError(f"{value} is not positive")
    return operator.index(value)


def positives(value: Any) -> tuple[int, ...]:
    return tuple(map(positive, integers(value)))


def flag(value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{value!r} is neither True nor False")
    return bool(value)


def check_weights(
    data: TensorType,
    names: Sequence[str],
    weights: Sequence[TensorType],
    expected: Sequence[TensorType],
) -> None:
    for name, given, wanted in zip(names, weights, expected, strict=False):
        try:
            merge_shapes(given.shape, wanted.shape)
        except ShapeError:
            raise ShapeError(
                f"data of shape {format_shape(data.shape)} needs a {name} of shape "
                f"{format_shape(wanted.shape)}, not {format_shape(given.shape)}"
            ) from None
