"""ONNX's numbers for the types of elements."""

import numpy as np

from nnvm.errors import DTypeError
from nnvm.ir.dtypes import DType

_NAMES = (
    *("undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string"),
    *("bool", "float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
    *("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4"),
    *("float4e2m1", "float8e8m0", "uint2", "int2"),
)

DTYPES = {code: np.dtype(_NAMES[code]) for code in (*range(1, 8), *range(9, 16))}
CODES = {dtype: code for code, dtype in DTYPES.items()}

BOOL, INT32, INT64, FLOAT32 = map(np.dtype, ("bool", "int32", "int64", "float32"))


def dtype_for(code: int) -> DType:
    if code not in DTYPES:
        name = _NAMES[code] if 0 <= code < len(_NAMES) else f"number {code}"
        raise DTypeError(
            f"the element type {name} is not supported; export the model with NumPy's number types"
        )
    return DTYPES[code]
