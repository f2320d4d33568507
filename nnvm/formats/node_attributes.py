"""The text of a node's attributes in graph JSON: each is JSON itself, or a bare word."""

import base64
import json
import math
from typing import Any

import numpy as np

from nnvm._core.graph.values import Literal, numeric_dtype
from nnvm.ir.dynamic_attributes import Hole, Slice
from nnvm.ir.regions.derived import Derived
from nnvm.ir.regions.statements import Region
from nnvm.ir.shapes import sizes


def spell_value(value: Any) -> str:
    data = _encode(value)
    if isinstance(data, str) and data.isidentifier() and data not in _JSON_WORDS:
        return data
    return json.dumps(data)


def read_value(text: str) -> Any:
    """The value for the attribute's converter. Bad text gives a TypeError or a ValueError."""
    if text.isidentifier() and text not in _JSON_WORDS:
        return text
    return _decode(json.loads(text))


_JSON_WORDS = ("true", "false", "null", "NaN", "Infinity")


def _encode(value: Any) -> Any:
    if isinstance(value, Literal):
        return _encode_constant(value.value)
    if isinstance(value, Slice):
        return {"slice": list(map(_encode, value))}
    if isinstance(value, tuple):
        return list(map(_encode, value))
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, Hole):
        return {"input": value.position}
    if value is ...:
        return {"ellipsis": True}
    if isinstance(value, float | complex):
        return _encode_constant(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Region | Derived):
        raise TypeError(
            "it is a compiled loop, as the gradient of a while_loop is; save the function and "
            "differentiate it after loading, or write the loop with nnvm.scan"
        )
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _encode_constant(value: Any) -> Any:
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    array = np.asarray(value)
    data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    fields = {"dtype": array.dtype.name, "shape": array.shape}
    key = "array" if isinstance(value, np.ndarray) else "number"
    return {key: fields | {"base64": base64.b64encode(data).decode()}}


def _decode(data: Any) -> Any:
    match data:
        case list():
            return tuple(map(_decode, data))
        case {"slice": [start, stop, step]}:
            return Slice(*map(_decode, (start, stop, step)))
        case {"input": int(position)}:
            return Hole(position)
        case {"ellipsis": True}:
            return ...
        case {"array": dict(fields)}:
            return _decode_array(**fields)
        case {"number": dict(fields)}:
            return _decode_array(**fields).item()
        case dict():
            raise ValueError(f"the keys {list(data)} have no meaning")
    return data


def _decode_array(dtype: str, shape: list[int], **data: str) -> Any:
    if list(data) != ["base64"]:
        raise ValueError("an array has a dtype, a shape and base64")
    stored = numeric_dtype(dtype).newbyteorder("<")
    return np.frombuffer(base64.b64decode(data["base64"], validate=True), stored).reshape(
        sizes(shape)
    )
