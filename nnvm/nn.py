"""Network layers as functions of plain arrays, traced or eager arrays, and symbols alike."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.graph.node import Node
from nnvm._core.graph.values import Attrs
from nnvm.ir.naming import visible_outputs
from nnvm.ir.sources import new_variable
from nnvm.model import Model, compile
from nnvm.numpy_api.dispatch import NumPyDispatch
from nnvm.ops import OPERATORS, Operator
from nnvm.symbol.building import bind_values, symbol_function
from nnvm.symbolic.symbol import symbol_of

_MOST_SETTINGS_KEPT = 256


@functools.lru_cache(_MOST_SETTINGS_KEPT)
def _compiled(op: Operator, attrs: Attrs) -> Model:
    inputs = [new_variable(name, None, None) for name in op.input_names(attrs)]
    model = compile(symbol_of(visible_outputs(Node(op, inputs, attrs))))
    model._keeps_default_order = False  # The next layer is quickest with the channels last.
    return model


def _layer(name: str) -> Callable[..., Any]:
    op = OPERATORS[name]

    @functools.wraps(symbol_function(op), assigned=("__name__", "__qualname__", "__doc__"))
    def function(*args: Any, **keywords: Any) -> Any:
        if any(isinstance(x, NumPyDispatch) for x in (*args, *keywords.values())):
            return symbol_function(op)(*args, **keywords)
        inputs, settings = bind_values(op, args, keywords)
        attrs = op.parse_attrs(settings)
        arrays = [np.array(x) if isinstance(x, list | tuple) else x for x in inputs]
        return _compiled(op, attrs)(**dict(zip(op.input_names(attrs), arrays, strict=True)))

    return function


_dense = _layer("dense")


def dense(data: Any, weight: Any = None, bias: Any = None, **settings: Any) -> Any:
    """`data @ weight.T + bias`. A weight that is given tells the `units`."""
    if weight is not None and "units" not in settings and np.ndim(weight):
        settings["units"] = np.shape(weight)[0]
    return _dense(data, weight, bias, **settings)


convolution = _layer("convolution")
convolution_transpose = _layer("convolution_transpose")
embedding = _layer("embedding")

max_pool = _layer("max_pool")
average_pool = _layer("average_pool")
adaptive_max_pool = _layer("adaptive_max_pool")
adaptive_average_pool = _layer("adaptive_average_pool")
global_max_pool = _layer("global_max_pool")
global_average_pool = _layer("global_average_pool")
resize = _layer("resize")

batch_norm = _layer("batch_norm")
batch_norm_training = _layer("batch_norm_training")
layer_norm = _layer("layer_norm")
instance_norm = _layer("instance_norm")
group_norm = _layer("group_norm")
local_response_norm = _layer("local_response_norm")

relu = _layer("relu")
leaky_relu = _layer("leaky_relu")
prelu = _layer("prelu")
elu = _layer("elu")
selu = _layer("selu")
gelu = _layer("gelu")
sigmoid = _layer("sigmoid")
hard_sigmoid = _layer("hard_sigmoid")
silu = _layer("silu")
hard_swish = _layer("hard_swish")
softplus = _layer("softplus")
softsign = _layer("softsign")
softmax = _layer("softmax")
log_softmax = _layer("log_softmax")

rnn = _layer("rnn")
lstm = _layer("lstm")
gru = _layer("gru")

non_max_suppression = _layer("non_max_suppression")
roi_align = _layer("roi_align")
