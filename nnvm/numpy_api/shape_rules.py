"""What families of compositions tell of their results' shapes while sizes are unknown."""

from typing import Any

import numpy as np

from nnvm._core.calls.trees import leaves_of
from nnvm._core.graph.values import TensorType
from nnvm.ir.dims import multiply_dims
from nnvm.ir.shapes import PartialShape, broadcast_shapes, integers, optional
from nnvm.numpy_api.dispatch import ShapeRule
from nnvm.ops.reductions import reduced_shape


def _shape_of(value: Any) -> PartialShape:
    if isinstance(value, TensorType):
        return value.shape
    return None if any(isinstance(x, TensorType) for x in leaves_of(value)) else np.shape(value)


def _first_shape(given: dict[str, Any]) -> PartialShape:
    return _shape_of(next(value for name, value in given.items() if name != "ufunc"))


def unchanged(given: dict[str, Any]) -> PartialShape:
    """That of the first array."""
    return _first_shape(given)


def along_axis(given: dict[str, Any]) -> PartialShape:
    """That of the first array, which is flattened if it is a scalar or there is no axis."""
    shape = _first_shape(given)
    if given["axis"] is not None and shape != ():
        return shape
    return (None if shape is None else multiply_dims(shape),)


def reduced(given: dict[str, Any]) -> PartialShape:
    """That of the first array, after `axis` and `keepdims`."""
    axes = optional(integers)(given["axis"])
    return reduced_shape(_first_shape(given), axes, given["keepdims"])


def broadcast_of(*names: str) -> ShapeRule:
    return lambda given: broadcast_shapes(*(_shape_of(given[name]) for name in names))


def scalar(given: dict[str, Any]) -> PartialShape:
    return ()
