"""The fully connected layer."""

from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm.errors import ShapeError
from nnvm.ir.dtypes import result_dtype
from nnvm.ir.operator import Attribute, Operator
from nnvm.ops.network.settings import check_weights, flag, positive
from nnvm.ops.products import matmul
from nnvm.ops.views import transpose

_DENSE_INPUTS = ("data", "weight", "bias")


def _dense_weights(data: TensorType, *_: TensorType, units: int, use_bias: bool) -> list[Any]:
    if data.shape == ():
        raise ShapeError("the data needs an axis of features")
    features = None if data.shape is None else data.shape[-1]
    return [None, TensorType((units, features), data.dtype), TensorType((units,), data.dtype)]


def _infer_dense(data: TensorType, *weights: TensorType, units: int, use_bias: bool) -> TensorType:
    expected = _dense_weights(data, units=units, use_bias=use_bias)[1:]
    check_weights(data, ("weight", "bias"), weights, expected)
    shape = None if data.shape is None else (*data.shape[:-1], units)
    # Promotion is not associative, so it goes in the order of the formula.
    product = TensorType(shape, result_dtype(data, weights[0]))
    return TensorType(shape, result_dtype(product, *weights[1:]))


def _dense_reference(data: Any, weight: Any, *bias: Any, units: int, use_bias: bool) -> Any:
    types = [TensorType(np.shape(x)) for x in (data, weight, *bias)]
    _infer_dense(*types, units=units, use_bias=use_bias)  # NumPy would broadcast a wrong bias
    product = np.matmul(data, np.transpose(weight))
    return product + bias[0] if use_bias else product


def _decompose_dense(node: Node) -> Entry:
    data, weight, *bias = node.inputs
    product = matmul(data, transpose(weight))
    return product + bias[0] if bias else product


dense = Operator(
    "dense",
    inputs=_DENSE_INPUTS,
    attrs={"units": Attribute(positive), "use_bias": Attribute(flag, True)},
    used_inputs=lambda units, use_bias: _DENSE_INPUTS if use_bias else _DENSE_INPUTS[:-1],
    infer=_infer_dense,
    hint_inputs=_dense_weights,
    reference=_dense_reference,
    decompose=_decompose_dense,
    doc="`data @ weight.T + bias`, along the last axis. The weight has the shape `(units, in)`.",
)
