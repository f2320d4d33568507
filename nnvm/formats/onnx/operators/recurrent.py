"""RNN, GRU and LSTM. ONNX stacks the directions, and orders the gates otherwise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm.errors import ShapeError
from nnvm.formats.onnx.operators.common import chosen
from nnvm.formats.onnx.translation import Rule, translates
from nnvm.formats.translating import Array, size_of
from nnvm.ir.operator import Operator
from nnvm.ops.network import recurrent
from nnvm.symbolic.symbol import Symbol

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_ACTIVATIONS = {name: name.lower() for name in ("Sigmoid", "Tanh", "Relu", "Softsign", "Softplus")}
_PEEPHOLE_ORDER = (0, 2, 1)


def _reordered(x: Array, order: Sequence[int]) -> Array:
    size = size_of(x, 0) // len(order)
    if size * len(order) != size_of(x, 0):
        raise ShapeError(f"{size_of(x, 0)} rows of weights do not make {len(order)} gates")
    return np.concatenate([x[gate * size : (gate + 1) * size] for gate in order])


def _weights(way: int, gates: Sequence[int], w: Array, r: Array, bias: Array) -> list[Array]:
    biases = [None, None] if bias is None else list(bias[way].reshape(2, -1))
    return [x if x is None else _reordered(x, gates) for x in (w[way], r[way], *biases)]


def _recurrent(layer: Operator, gates: Sequence[int]) -> Rule:
    """`gates` has ONNX's number for each of ours."""
    usual = layer.attrs["activations"].default

    def translate(
        x: Array,
        w: Array,
        r: Array,
        bias: Array,
        lengths: Array,
        state: Array,
        cell: Array,
        peepholes: Array,
        *,
        direction: str,
        hidden_size: int | None = None,
        activations: Sequence[str] = (),
        clip: float | None = None,
        layout: int = 0,
        linear_before_reset: int | None = None,
    ) -> list[Array]:
        ways = chosen("direction", direction, _DIRECTIONS)
        if size_of(w, 0) != len(ways):
            raise ShapeError(f"it runs {direction}, and has weights for {size_of(w, 0)} directions")
        if layout:
            x, state, cell = (y if y is None else y.transpose(1, 0, 2) for y in (x, state, cell))
        names = [chosen("activation", name, _ACTIVATIONS) for name in activations] or usual * 2
        attrs: dict[str, Any] = {"units": hidden_size, "clip": clip}
        if linear_before_reset is not None:
            attrs["reset_after"] = bool(linear_before_reset)
        runs = []
        for way, reverse in enumerate(ways):
            starts = [y if y is None else y[way] for y in (state, cell)]
            holes = peepholes if peepholes is None else _reordered(peepholes[way], _PEEPHOLE_ORDER)
            inputs = [x, *_weights(way, gates, w, r, bias), *starts, holes]
            given = dict(zip(layer.inputs[:-1], inputs, strict=False), lengths=lengths)
            attrs |= {f"use_{key}": given[key] is not None for key in layer.inputs[3:]}
            attrs["activations"] = names[way * len(usual) :][: len(usual)]
            node = layer(*[y for y in given.values() if y is not None], reverse=reverse, **attrs)
            runs.append(map(Symbol, node.outputs))
        every, *last = (np.stack(each, -3) for each in zip(*runs, strict=True))
        if layout:
            return [every.transpose(2, 0, 1, 3), *(y.transpose(1, 0, 2) for y in last)]
        return [every, *last]

    return translate


translates("RNN")(_recurrent(recurrent.rnn, (0,)))
translates("GRU")(_recurrent(recurrent.gru, (1, 0, 2)))
translates("LSTM")(_recurrent(recurrent.lstm, (0, 2, 3, 1)))
