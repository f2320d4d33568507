"""Operators without inputs: variables and constants."""

from typing import Any

from nnvm._core.graph.node import ROLES, Entry, Fusion, Node
from nnvm._core.graph.values import Literal, TensorType, numeric_dtype
from nnvm.ir.dtypes import DType
from nnvm.ir.operator import Attribute, Operator, Traits
from nnvm.ir.registry import OPERATORS
from nnvm.ir.shapes import PartialShape, optional, partial_shape

variable = Operator(
    "null",
    inputs=(),
    attrs={
        "shape": Attribute(partial_shape, None),
        "dtype": Attribute(optional(numeric_dtype), None),
    },
    infer=lambda shape, dtype: TensorType(shape, dtype),
    fusion=Fusion.SOURCE,
    traits=Traits(pure=False),  # two that are declared alike still hold different data
    doc="An input of the graph.",
)

constant = Operator(
    "constant",
    inputs=(),
    attrs={"value": Attribute(lambda value: value if type(value) is Literal else Literal(value))},
    infer=lambda value: value.type,
    fusion=Fusion.SOURCE,
    doc="A fixed array or number.",
)
ROLES.literal = constant


def new_variable(name: str, shape: PartialShape, dtype: DType | None) -> Node:
    return Node(variable, (), variable.parse_attrs({"shape": shape, "dtype": dtype}), name)


def placeholder(known: TensorType) -> Entry:
    """A new variable of this type, to run a rule on."""
    node = new_variable("input", known.shape, known.dtype)
    return OPERATORS["_as_weak"](node) if known.weak else node


def scalar_value(entry: Entry) -> Any:
    """The Python number that a 0-d constant holds, or None for any other entry."""
    node = entry.node
    if node.op is not constant or node.shape != ():
        return None
    value = node.attrs["value"].value
    return value if node.type.weak else value.item()
