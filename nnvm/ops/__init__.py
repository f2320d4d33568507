"""Operator definitions, a file per family. Importing this package fills the registry.

The layers of `network` join it with `nnvm.symbol`, or when one is asked for by name.
"""

from nnvm._core.graph.node import ROLES
from nnvm._core.graph.values import TensorType
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.registry import OPERATORS, get_operator
from nnvm.ops import (  # noqa: F401
    assembly,
    banded,
    checks,
    clipping,
    control,
    dropout,
    elementwise,
    fancy_indexing,
    fft,
    functions,
    indexing,
    linalg,
    linalg_factors,
    mutation,
    products,
    ranking,
    reductions,
    region,
    segments,
    sequences,
    signals,
    sizes,
    sparse,
    special,
    ufuncs,
    views,
)

__all__ = ["OPERATORS", "Attribute", "Operator", "TensorType", "get_operator"]

ROLES.plus, ROLES.minus, ROLES.negated = ufuncs.add, ufuncs.subtract, ufuncs.negative
ROLES.times, ROLES.divided_by = ufuncs.multiply, ufuncs.divide
ROLES.sequence, ROLES.identity = assembly.stack, elementwise.copy
ROLES.select, ROLES.conjunction = elementwise.where, ufuncs.logical_and
