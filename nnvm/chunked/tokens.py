"""Names for graphs and values, which are the same in every process."""

import hashlib
from typing import Any

import numpy as np

from nnvm._core.graph.values import Literal
from nnvm._support.extras import require
from nnvm.ir.subgraph import Subgraph, flatten

_TOLD_BY_REPR = (type(None), type(...), bool, int, float, complex, str, bytes, np.dtype, range)


def token_of(*values: Any) -> str:
    digest = hashlib.sha256()
    _feed(digest, values)
    return digest.hexdigest()[:32]


def _feed(digest: Any, value: Any) -> None:
    if isinstance(value, _TOLD_BY_REPR):
        digest.update(f"{value!r},".encode())
    elif isinstance(value, tuple | list):
        digest.update(b"(")
        for item in value:
            _feed(digest, item)
        digest.update(b")")
    elif isinstance(value, np.ndarray):
        _feed(digest, (value.dtype.str, value.shape))
        digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
    elif isinstance(value, Literal):
        _feed(digest, ("literal", value.value))
    elif isinstance(value, Subgraph):
        flat = flatten([*value.inputs, *value.outputs])
        nodes = [
            (_identity(op), [*attrs.items()], count) for op, attrs, _, count, *_ in flat.records
        ]
        _feed(digest, ("graph", len(value.inputs), nodes, repr(flat.edges)))
    else:
        _feed(digest, require("dask.base", "a Dask argument").tokenize(value))


def _identity(op: Any) -> Any:
    """Two programs may each register a function of their own under one name."""
    return op.name if op.user_function is None else (op.name, op.user_function)
