"""NumPy's rules of promotion, on types that may be weak or unknown."""

from typing import Any

import numpy as np

from nnvm._core.graph.values import TensorType

DType = np.dtype[Any]

PYTHON_CLASSES = {"i": int, "f": float, "c": complex}


def result_dtype(*types: TensorType) -> DType | None:
    if any(each.dtype is None for each in types):
        return None
    # To NumPy, a Python value stands for a weak type.
    operands = {
        (each.weak, PYTHON_CLASSES[each.dtype.kind]() if each.weak else each.dtype, each.dtype.kind)
        for each in types
    }
    return np.result_type(*(operand for _, operand, _ in operands))
