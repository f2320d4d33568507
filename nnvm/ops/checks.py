"""Operators that raise an error while a program runs, so that a check needs no stage."""

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm._core.loops.ir import Function
from nnvm.errors import DivisionError, DTypeError, InvalidValueError, NNVMError, RangeError
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import broadcast_shapes, merge_shapes
from nnvm.ir.sources import scalar_value
from nnvm.ops.elementwise import elementwise
from nnvm.ops.forms.indexing import integer_check
from nnvm.ops.gather import INDEX, at_line_of
from nnvm.ops.ufuncs import greater_equal

_ERRORS = {kind.__name__: kind for kind in (DivisionError, InvalidValueError, RangeError)}


def _infer(x: TensorType, fails: TensorType, *, error: str, message: str) -> TensorType:
    if error not in _ERRORS:
        raise InvalidValueError(f"the error is one of {', '.join(_ERRORS)}, not {error!r}")
    if x.dtype not in (None, INDEX) or fails.dtype not in (None, np.dtype(bool)):
        raise DTypeError("it takes an int64 and a truth value")
    return TensorType(broadcast_shapes(x.shape, fails.shape), INDEX)


def _check_array(
    x: NDArray[np.int64], fails: NDArray[np.bool], *, error: str, message: str
) -> NDArray[np.int64]:
    if np.any(fails):
        raise _ERRORS[error](message)
    return np.broadcast_arrays(x, fails)[0]


def _drop_if_passed(node: Node) -> Entry | None:
    x, fails = node.inputs
    return x if scalar_value(fails) == 0 and x.type == node.type else None


def _form(node: Node) -> Function:
    kind, message = _ERRORS[node.attrs["error"]], node.attrs["message"]
    return integer_check(at_line_of(node, lambda _: kind(message)))


checked_integer = elementwise(
    "_checked_integer",
    inputs=("x", "fails"),
    attrs={"error": Attribute(str), "message": Attribute(str)},
    infer=_infer,
    reference=_check_array,
    on_constant=_drop_if_passed,
    scalar=_form,
    cost=2,
    doc="Passes on an integer, or raises the error where `fails` holds.",
)


def error_class(is_division: bool) -> type[NNVMError]:
    return DivisionError if is_division else InvalidValueError


def _infer_count(count: TensorType, limit: TensorType, **_: object) -> TensorType:
    if any(x.dtype is not None and x.dtype != INDEX for x in (count, limit)):
        raise DTypeError("a count and its limit are int64")
    merge_shapes(limit.shape, ())
    return TensorType(count.shape, INDEX)


def _decompose_count(node: Node) -> Entry:
    count, limit = node.inputs
    error, message = error_class(node.attrs["is_division"]).__name__, node.attrs["message"]
    return checked_integer(count, greater_equal(count, limit), error=error, message=message)


checked_count = Operator(
    "_checked_count",
    inputs=("count", "limit"),
    attrs={"message": Attribute(str), "is_division": Attribute(bool, False)},
    infer=_infer_count,
    decompose=_decompose_count,
    doc="A count that is not negative. One that reaches the limit is an error.",
)
