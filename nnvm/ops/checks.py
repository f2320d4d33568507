"""An operator that raises an error while a program runs, so that a check needs no stage."""

from typing import Any

import numpy as np

from nnvm._core.graph.node import Node
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.indexed import index_checker
from nnvm._core.kernels.kernel import Kernel
from nnvm.errors import DivisionError, DTypeError, InvalidValueError, NNVMError
from nnvm.ir.operator import Attribute
from nnvm.ir.shapes import merge_shapes
from nnvm.ops.elementwise import elementwise
from nnvm.ops.gather import INDEX


def failure(message: str, is_division: bool) -> NNVMError:
    return (DivisionError if is_division else InvalidValueError)(message)


def _infer(count: TensorType, limit: TensorType, **_: Any) -> TensorType:
    if any(x.dtype is not None and x.dtype != INDEX for x in (count, limit)):
        raise DTypeError("a count and its limit are int64")
    merge_shapes(limit.shape, ())
    return TensorType(count.shape, INDEX)


def _check_array(count: Any, limit: Any, **attrs: Any) -> Any:
    if np.any(count >= limit):
        raise failure(**attrs)
    return count


def _kernel(node: Node) -> Kernel:
    source, attrs = node.source, node.attrs

    def describe(count: int) -> Exception:
        error = failure(**attrs)
        error.location = source.quote() if source else error.location
        return error

    return index_checker(describe)


checked_count = elementwise(
    "_checked_count",
    inputs=("count", "limit"),
    attrs={"message": Attribute(str), "is_division": Attribute(bool, False)},
    infer=_infer,
    reference=_check_array,
    kernel=_kernel,
    cost=4,
    doc="A count that is not negative. One that reaches the limit is an error.",
)
