"""The importers' operators that wait for sizes, which ONNX can read as it runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Node
from nnvm.formats.onnx import PREFIX
from nnvm.formats.onnx.export.builder import Value, vector
from nnvm.formats.onnx.export.operators.reductions import extreme
from nnvm.formats.onnx.export.table import is_open, writes
from nnvm.ir.dims import Dim
from nnvm.ir.sources import constant

# These mean in our opset what they did in the file, given these attributes.
_AS_THEY_CAME = {
    "Expand": (),
    "Flatten": ("axis",),
    "GatherElements": ("axis",),
    "Reshape": ("allowzero",),
    "Slice": (),
    "Tile": (),
    "Trilu": ("upper",),
}
_COORDINATES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
_RESIZE_SETTINGS = (
    *("mode", "coordinate_transformation_mode", "nearest_mode"),
    *("axes", "keep_aspect_ratio_policy"),
)


def _with_gaps(node: Node, others: Sequence[Value]) -> list[Value | None]:
    """The inputs after the first, with None for each that the file left out."""
    inputs: list[Value | None] = list(others)
    for position in node.attrs["absent"]:
        inputs.insert(position - 1, None)
    return inputs


def _settings(node: Node, keys: Sequence[str]) -> dict[str, Any]:
    return {key: node.attrs[key] for key in keys if node.attrs[key] is not None}


def _waits(node: Node) -> bool:
    return is_open(node) or any(x.node.op is not constant for x in node.inputs[1:])


@writes(*(PREFIX + kind for kind in _AS_THEY_CAME), when=_waits)
def _as_it_came(node: Node, x: Value, *others: Value) -> Value:
    kind = node.op.name.removeprefix(PREFIX)
    return x.moved(kind, *_with_gaps(node, others), **_settings(node, _AS_THEY_CAME[kind]))


def _is_plain_resize(node: Node) -> bool:
    attrs = node.attrs
    is_usual = attrs["mode"] != "cubic" and attrs["coordinate_transformation_mode"] in _COORDINATES
    return is_open(node) and node.dtype == np.float32 and is_usual and not attrs["antialias"]


@writes(PREFIX + "Resize", when=_is_plain_resize)
def _resize(node: Node, x: Value, *others: Value) -> Value:
    _, *targets = _with_gaps(node, others)
    # Opset 11 leaves out the scales by making them empty.
    targets = [None if y and y.known is not None and not y.known.size else y for y in targets]
    return x.moved("Resize", None, *targets, **_settings(node, _RESIZE_SETTINGS))


def _is_plain_pad(node: Node) -> bool:
    is_as_wide = node.dtype in (np.float32, np.float64)
    return is_open(node) and is_as_wide and node.attrs["mode"] in ("constant", "edge", "reflect")


@writes(PREFIX + "Pad", when=_is_plain_pad)
def _pad(node: Node, x: Value, *others: Value) -> Value:
    return x.moved("Pad", *_with_gaps(node, others), mode=node.attrs["mode"])


@writes(PREFIX + "Split", when=is_open)
def _split(node: Node, x: Value, *lengths: Value) -> list[Value]:
    parts = [x.builder.new_value(x.dtype) for _ in node.outputs]
    count = {} if lengths else {"num_outputs": len(parts)}
    x.builder.add("Split", [x, *lengths], parts, axis=node.attrs["axis"], **count)
    return parts


def _reduces_fixed_axes(node: Node) -> bool:
    has_axes = len(node.inputs) == 2 and node.inputs[1].node.op is constant
    return is_open(node) and has_axes and node.inputs[1].type.size > 0 and node.dtype.kind == "f"


@writes(PREFIX + "ReduceMax", PREFIX + "ReduceMin", when=_reduces_fixed_axes)
def _extreme(node: Node, x: Value, axes: Value) -> Value:
    dims = np.ravel(node.inputs[1].node.attrs["value"].value).tolist()
    return extreme(x, node.op.name.removeprefix(PREFIX), dims, node.attrs["keepdims"])


writes(PREFIX + "Declared")(lambda node, x: x)


def _is_at_hand(node: Node, size: Dim) -> bool:
    return isinstance(size, int) or (size is not None and size in node.inputs[0].shape)


def _lacks_one_size_at_most(node: Node) -> bool:
    return node.shape is not None and sum(not _is_at_hand(node, x) for x in node.shape) <= 1


@writes("_mxnet_Reshape", when=_lacks_one_size_at_most)
def _reshape(node: Node, x: Value) -> Value:
    def find(size: Dim) -> int | Value:
        if not _is_at_hand(node, size):
            return -1
        return size if isinstance(size, int) else x.size_along(node.inputs[0].shape.index(size))

    return x.reshape(vector(x.builder, list(map(find, node.shape))))


@writes("_mxnet_Flatten", when=lambda node: bool(node.inputs[0].shape))
def _flatten(node: Node, x: Value) -> Value:
    return x.moved("Flatten", axis=1)
