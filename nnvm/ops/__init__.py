"""Operator definitions, a file per family. Importing this package fills the registry.

The layers of `network` join it with `nnvm.symbol`, or when one is asked for by name.
"""

from nnvm._core.graph.values import TensorType
from nnvm.ops import (  # noqa: F401
    assembly,
    banded,
    checks,
    clipping,
    dropout,
    elementwise,
    fancy_indexing,
    fed_attributes,
    fft,
    functions,
    indexing,
    linalg,
    linalg_factors,
    mutation,
    products,
    ranking,
    reductions,
    segments,
    sequences,
    signals,
    sizes,
    sources,
    sparse,
    special,
    ufuncs,
    views,
)
from nnvm.ops.registry import OPERATORS, Attribute, Operator, get_operator

__all__ = ["OPERATORS", "Attribute", "Operator", "TensorType", "get_operator"]
