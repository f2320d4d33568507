"""Recurrent layers whose length or batch is open. With fixed sizes they decompose instead.

Each is a loop round the layer's own step, as onnxruntime's LSTM and GRU turn NaN into numbers.
"""

from collections.abc import Callable
from typing import Any

from nnvm._core.graph.node import Node
from nnvm.formats.onnx.dtypes import BOOL
from nnvm.formats.onnx.export.builder import Value, vector, where
from nnvm.formats.onnx.export.operators.arithmetic import UFUNCS, beyond_half
from nnvm.formats.onnx.export.operators.control import loop
from nnvm.formats.onnx.export.operators.shapes import reversed_rows
from nnvm.formats.onnx.export.table import is_open, writes
from nnvm.ir.operator import Operator
from nnvm.ops.indexing import getitem
from nnvm.ops.network.recurrent import Tools, gru_step, lstm_step, rnn_step
from nnvm.ops.products import matmul

_STEPS: dict[str, Callable[..., list[Value]]] = {
    "rnn": rnn_step,
    "gru": gru_step,
    "lstm": lstm_step,
}
_OPTIONAL_INPUTS = ("bias", "hidden_bias", "state", "cell", "peepholes", "lengths")


def _apply(op: Operator, x: Value, *others: Any, index: Any = None) -> Any:
    if op is getitem:
        return x.moved("Slice", [index[-1].start], [index[-1].stop], [-1])
    return x.apply("MatMul", *others) if op is matmul else UFUNCS[op.name](x, *others)


def _is_handled(node: Node) -> bool:
    has_units = isinstance(node.shape[-1], int)
    return is_open(node) and has_units and set(node.attrs["activations"]) <= set(UFUNCS)


@writes(*_STEPS, when=_is_handled)
def _recurrent(node: Node, *inputs: Value) -> list[Value]:
    attrs, builder, units = node.attrs, inputs[0].builder, node.shape[-1]
    names = [name for name in _OPTIONAL_INPUTS if attrs.get(f"use_{name}")]
    given = dict(zip(["data", "weight", "hidden_weight", *names], inputs, strict=True))
    lengths = given.pop("lengths", None)
    given = {name: beyond_half(x.cast(node.dtype)) for name, x in given.items()}

    constants = {"weight": given["hidden_weight"].transpose([1, 0])}
    if "peepholes" in given:
        constants["peepholes"] = given["peepholes"]
    if attrs.get("reset_after") and "hidden_bias" in given:
        constants["bias"] = given.pop("hidden_bias")
    fed = given["data"].apply("MatMul", given["weight"].transpose([1, 0]))
    for name in ("bias", "hidden_bias"):
        fed = fed + given[name] if name in given else fed
    steps, always = fed.size_along(0), builder.constant(True, BOOL)
    tools = Tools(_apply, {**attrs, "units": units})

    def step(number: Value, *old: Value) -> list[Value]:
        time = steps - 1 - number if attrs["reverse"] else number
        new = _STEPS[node.op.name](tools, fed.moved("Gather", time), *old, **constants)
        if lengths is None:
            return [always, *new, new[0]]
        is_running = (time < lengths.cast(time.dtype)).with_axes([1])
        kept = [where(is_running, *pair) for pair in zip(new, old, strict=True)]
        return [always, *kept, where(is_running, new[0], 0)]

    zeros = fed.like(0).moved("Expand", vector(builder, [fed.size_along(1), units]))
    states = [given.get(name, zeros) for name in ("state", "cell")[: node.num_outputs - 1]]
    *last, every = loop(steps, always, [(x, (None, units)) for x in states], step)
    every = every.reshape(vector(builder, [fed.shape(end=2), units]))
    return [reversed_rows(every) if attrs["reverse"] else every, *last]
