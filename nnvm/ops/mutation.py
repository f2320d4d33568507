"""The operator that writes to a variable."""

import numpy as np

from nnvm._core.graph.values import TensorType
from nnvm.ir.operator import Operator, Traits
from nnvm.ops.elementwise import full_like


def _hint_variable(variable: TensorType, value: TensorType) -> list[TensorType]:
    """A value may be broadcast to the variable, so it only tells a shape that is not declared."""
    return [TensorType(value.shape if variable.shape is None else None, value.dtype)]


assign = Operator(
    "assign",
    inputs=("variable", "value"),
    mutates={0: 0},
    infer=lambda variable, value: full_like.infer(variable, value, None),
    hint_inputs=_hint_variable,
    reference=np.full_like,
    decompose=lambda node: full_like(*node.inputs),
    traits=Traits(pure=False),
    doc="Writes to a variable, and gives its new value. What is composed later reads that value.",
)
