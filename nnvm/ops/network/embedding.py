"""The layer that looks up rows of a table."""

from typing import Any

from nnvm._core.graph.values import TensorType
from nnvm.ir.operator import Attribute
from nnvm.ir.shapes import merge_shapes, optional
from nnvm.ops.fancy_indexing import ARRAY, gather
from nnvm.ops.network.layer import check_integers, layer
from nnvm.ops.network.settings import check_weights, positive


def _expected_weight(rows: int | None, units: int | None, **_: Any) -> dict[str, TensorType]:
    return {"weight": TensorType((rows, units))}


def _infer(data: TensorType, weight: TensorType, **attrs: Any) -> TensorType:
    check_integers("indices", data)
    expected = _expected_weight(**attrs)["weight"]
    check_weights(data, ["weight"], [weight], [expected])
    table = merge_shapes(weight.shape, expected.shape)
    assert table is not None
    return TensorType(None if data.shape is None else (*data.shape, table[1]), weight.dtype)


embedding = layer(
    "embedding",
    inputs=("data", "weight"),
    indices=("data", "weight"),  # no arithmetic is done, so the table is not converted either
    attrs={key: Attribute(optional(positive), None) for key in ("rows", "units")},
    infer=_infer,
    hints=_expected_weight,
    build=lambda data, weight, **_: gather(weight, data, index=[ARRAY]),
    formula=lambda data, weight, **_: weight[data],
    doc="`weight[data]`, for a weight of shape `(rows, units)`.",
)
