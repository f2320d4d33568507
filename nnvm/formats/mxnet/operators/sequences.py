"""Recurrent layers, and operators on sequences of several lengths."""

import itertools
import math
from typing import Any, Literal

import numpy as np

from nnvm import symbol as sym
from nnvm.errors import ShapeError
from nnvm.formats.mxnet.attributes import Count
from nnvm.formats.mxnet.translation import expect, translates
from nnvm.formats.translating import Array, dims_of, rank_of, size_of

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}
_MOST_LAYERS = 256


def _count_states(mode: str) -> int:
    return 2 if mode == "lstm" else 1


def _unpacked(parameters: Array, shapes: list[tuple[int, ...]]) -> list[Array]:
    edges = [0, *itertools.accumulate(map(math.prod, shapes))]
    expect(parameters, edges[-1:], "parameters")
    spans = zip(itertools.pairwise(edges), shapes, strict=True)
    return [parameters[start:end].reshape(shape) for (start, end), shape in spans]


def _first_state(state: Array, data: Array, count: int) -> Array:
    """Its batch may be one that a `_zeros` left open."""
    if rank_of(state) != 3 or size_of(state, 0) != count:
        raise ShapeError(f"a state has three axes, of which the first has the size {count}")
    if dims_of(state)[1] == dims_of(data)[1]:
        return state
    return np.broadcast_to(state, (count, sym.shape(data)[1], size_of(state, 2)))


@translates(
    "RNN",
    inputs=lambda mode, use_sequence_length, **_: 2 + _count_states(mode) + use_sequence_length,
    outputs=lambda mode, state_outputs, **_: 1 + state_outputs * _count_states(mode),
)
def rnn(
    data: Array,
    parameters: Array,
    *others: Array,
    state_size: int,
    num_layers: Count,
    mode: Literal["gru", "lstm", "rnn_relu", "rnn_tanh"],
    bidirectional: bool = False,
    p: float = 0.0,
    state_outputs: bool = False,
    projection_size: Literal["None"] = "None",
    lstm_state_clip_min: Literal["None"] = "None",
    lstm_state_clip_max: Literal["None"] = "None",
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
) -> list[Array]:
    if num_layers > _MOST_LAYERS:
        raise ShapeError(f"it has {num_layers:,} layers, and the limit is {_MOST_LAYERS}")
    directions, rows = 1 + bidirectional, _GATES[mode] * state_size
    count = num_layers * directions
    widths = [size_of(data, 2)] * directions + [directions * state_size] * (count - directions)
    matrices: list[tuple[int, ...]] = [(rows, n) for width in widths for n in (width, state_size)]
    parts = _unpacked(parameters, matrices + [(rows,)] * 2 * count)
    weights, biases = parts[: 2 * count], parts[2 * count :]

    states = others[: _count_states(mode)]
    for state in states:
        if state.size is None:
            expect(state, (count, dims_of(data)[1], state_size), "state")
    states = tuple(_first_state(state, data, count) for state in states)
    settings: dict[str, Any] = {"activations": mode[4:]} if mode.startswith("rnn_") else {}
    if use_sequence_length:
        settings["lengths"] = others[-1].astype(np.int64)

    finals = []
    for layer in range(num_layers):
        results = []
        for n in range(layer * directions, (layer + 1) * directions):
            own = *weights[2 * n : 2 * n + 2], *biases[2 * n : 2 * n + 2], *(x[n] for x in states)
            function = getattr(sym, mode.partition("_")[0])
            every, *last = function(data, *own, reverse=n % directions == 1, **settings)
            results.append(every)
            finals.append(last)
        data = np.concatenate(results, 2) if bidirectional else results[0]
    return [data, *map(np.stack, zip(*finals, strict=True))] if state_outputs else [data]


def _with_lengths(use_sequence_length: bool, **_: Any) -> int:
    return 1 + use_sequence_length


def _steps_and_lengths(data: Array, lengths: Array, axis: int) -> tuple[Array, Array]:
    """Each broadcasts with the first two axes of the data."""
    steps = np.expand_dims(np.arange(size_of(data, axis)), 1 - axis)
    return steps, np.expand_dims(lengths.astype(np.int64), axis)


@translates("SequenceMask", inputs=_with_lengths)
def sequence_mask(
    data: Array,
    sequence_length: Array = None,
    *,
    use_sequence_length: bool = False,
    value: float = 0.0,
    axis: Literal[0, 1] = 0,
) -> Array:
    if sequence_length is None:
        return data
    steps, lengths = _steps_and_lengths(data, sequence_length, axis)
    return np.where(np.expand_dims(steps < lengths, tuple(range(2, rank_of(data)))), data, value)


@translates("SequenceLast", inputs=_with_lengths)
def sequence_last(
    data: Array,
    sequence_length: Array = None,
    *,
    use_sequence_length: bool = False,
    axis: Literal[0, 1] = 0,
) -> Array:
    if sequence_length is None:
        return data[:, -1] if axis else data[-1]
    last, batch = sequence_length.astype(np.int64) - 1, np.arange(size_of(data, 1 - axis))
    return data[batch, last] if axis else data[last, batch]


@translates("SequenceReverse", inputs=_with_lengths)
def sequence_reverse(
    data: Array,
    sequence_length: Array = None,
    *,
    use_sequence_length: bool = False,
    axis: Literal[0] = 0,
) -> Array:
    if sequence_length is None:
        return data[::-1]
    steps, lengths = _steps_and_lengths(data, sequence_length, axis)
    return data[np.where(steps < lengths, lengths - 1 - steps, steps), np.arange(size_of(data, 1))]
