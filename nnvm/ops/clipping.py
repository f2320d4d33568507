"""np.clip, whose promotion is not that of a maximum followed by a minimum."""

from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm.errors import InvalidValueError
from nnvm.ir.dtypes import DType, result_dtype
from nnvm.ir.operator import Attribute, Operator, Traits
from nnvm.ir.shapes import broadcast_shapes
from nnvm.ir.sources import scalar_value
from nnvm.ops.elementwise import cast, copy
from nnvm.ops.ufuncs import maximum, minimum

_LIMITERS = {"min": maximum, "max": minimum}


def _infer_clip(x: TensorType, *bounds: TensorType, sides: tuple[str, ...]) -> TensorType:
    if len(sides) != len(bounds) or not _LIMITERS.keys() >= set(sides):
        raise InvalidValueError("each bound needs a side, which is 'min' or 'max'")
    shape = broadcast_shapes(x.shape, *(bound.shape for bound in bounds))
    return TensorType(shape, result_dtype(TensorType(x.shape, x.dtype), *bounds))


def _limits_nothing(bound: Entry, side: str, dtype: DType) -> bool:
    """Whether it is a Python int that no value of `dtype` passes. It need not fit the dtype."""
    value = scalar_value(bound)
    if not bound.type.weak or type(value) is not int or dtype.kind not in "iu":
        return False
    return value <= np.iinfo(dtype).min if side == "min" else value >= np.iinfo(dtype).max


def _decompose_clip(node: Node) -> Entry:
    x, *bounds = node.inputs
    result: Entry = copy(cast(x, node.dtype))
    # Between two scalars, NumPy keeps the sign of a zero. Of tied operands, the second is taken.
    keeps_ties = [bound.shape for bound in bounds] == [(), ()] and node.dtype.char in "fd"
    for side, bound in zip(node.attrs["sides"], bounds, strict=True):
        if not _limits_nothing(bound, side, x.dtype):
            limit = cast(bound, node.dtype)
            result = _LIMITERS[side](*((limit, result) if keeps_ties else (result, limit)))
    return result


def _clip_array(x: Any, *bounds: Any, sides: tuple[str, ...]) -> Any:
    given = dict(zip(sides, bounds, strict=True))
    return np.clip(x, given.get("min"), given.get("max"))


clip = Operator(
    "_clip",
    inputs=("x", "*bounds"),
    attrs={"sides": Attribute(tuple)},
    infer=_infer_clip,
    reference=_clip_array,
    decompose=_decompose_clip,
    traits=Traits(takes_any_integer=True),
)
