"""Layers that bring data to zero mean and unit variance, and then scale and shift it."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import ShapeError
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import integers, normalize_axes
from nnvm.ops import reductions
from nnvm.ops.indexing import getitem
from nnvm.ops.network.layer import check_rank, layer, layer_dtype, number, spread_along
from nnvm.ops.network.settings import check_weights, positive
from nnvm.ops.network.sliding import channels_first, channels_last, reframed
from nnvm.ops.ufuncs import power, sqrt, square
from nnvm.ops.views import reshape, transpose

_WEIGHTS = ("gamma", "beta", "mean", "variance")
_EPSILON = Attribute(number, 1e-5)
_CHANNELS = Attribute(operator.index, 1)
_WITH_CHANNELS = "a batch and channels, and then any axes"


def _weight_axes(axis: int | Sequence[int], rank: int) -> tuple[int, ...]:
    return tuple(sorted(normalize_axes(integers(axis), rank)))


def _expected_weights(data: TensorType, axis: Any = 1, **_: Any) -> dict[str, TensorType]:
    shape: tuple[Any, ...] = (None,) * len(integers(axis))
    if data.shape is not None:
        shape = tuple(data.shape[each] for each in _weight_axes(axis, len(data.shape)))
    return dict.fromkeys(_WEIGHTS, TensorType(shape, data.dtype))


def _infer(data: TensorType, **given: Any) -> TensorType:
    weights = {key: given[key] for key in _WEIGHTS if given.get(key) is not None}
    expected = list(_expected_weights(data, **given).values())
    check_weights(data, list(weights), list(weights.values()), expected)
    return TensorType(data.shape, layer_dtype(data, *weights.values()))


def _standardized(x: Entry, axes: Sequence[int], epsilon: float) -> tuple[Entry, Entry, Entry]:
    """With its mean and variance. Two passes, so that a large mean costs no digits."""
    mean = reductions.mean(x, axis=axes, keepdims=True)
    centred = x - mean
    variance = reductions.mean(square(centred), axis=axes, keepdims=True)
    return centred * (1 / sqrt(variance + epsilon)), mean, variance


def _scaled(x: Entry, gamma: Entry | None, beta: Entry | None, axis: Any) -> Entry:
    rank = len(x.shape)
    axes = _weight_axes(axis, rank)
    if gamma is not None:
        x = x * spread_along(gamma, axes, rank)
    return x if beta is None else x + spread_along(beta, axes, rank)


def _other_axes(axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(each for each in range(rank) if each not in _weight_axes(axis, rank))


def _standardized_array(x: Any, axes: Sequence[int], epsilon: float) -> Any:
    mean = x.mean(tuple(axes), keepdims=True)
    return (x - mean) / np.sqrt(x.var(tuple(axes), keepdims=True) + epsilon)


def _scaled_array(x: Any, gamma: Any, beta: Any, axis: Any) -> Any:
    others = _other_axes(axis, x.ndim)
    x = x if gamma is None else x * np.expand_dims(gamma, others)
    return x if beta is None else x + np.expand_dims(beta, others)


def _normalization(name: str, **definition: Any) -> Operator:
    definition.setdefault("inputs", ("data", "gamma", "beta"))
    definition.setdefault("infer", _infer)
    switches = {"gamma": True, "beta": True}
    return layer(name, optional_inputs=switches, hints=_expected_weights, **definition)


def _batch_norm(
    data: Entry, gamma: Any, beta: Any, mean: Entry, variance: Entry, epsilon: float, axis: int
) -> Entry:
    scale = (1 if gamma is None else gamma) / sqrt(variance + epsilon)
    return _scaled(data, scale, (0 if beta is None else beta) - mean * scale, axis)


def _batch_norm_formula(
    data: Any, gamma: Any, beta: Any, mean: Any, variance: Any, epsilon: float, axis: int
) -> Any:
    scale = (1 if gamma is None else gamma) / np.sqrt(variance + epsilon)
    return _scaled_array(data, scale, (0 if beta is None else beta) - mean * scale, axis)


batch_norm = _normalization(
    "batch_norm",
    inputs=("data", *_WEIGHTS),
    attrs={"epsilon": _EPSILON, "axis": _CHANNELS},
    build=_batch_norm,
    formula=_batch_norm_formula,
    doc="`(data - mean) / sqrt(variance + epsilon) * gamma + beta`, with vectors along `axis`.",
)


def _infer_training(data: TensorType, **given: Any) -> list[TensorType]:
    result = _infer(data, **given)
    statistic = TensorType(_expected_weights(data, **given)["mean"].shape, result.dtype)
    return [result, statistic, statistic]


def _training(data: Entry, gamma: Any, beta: Any, epsilon: float, axis: int) -> list[Entry]:
    x, *statistics = _standardized(data, _other_axes(axis, len(data.shape)), epsilon)
    vectors = [reshape(each, shape=data.shape[axis]) for each in statistics]
    return [_scaled(x, gamma, beta, axis), *vectors]


def _training_formula(data: Any, gamma: Any, beta: Any, epsilon: float, axis: int) -> list[Any]:
    others = _other_axes(axis, data.ndim)
    result = _scaled_array(_standardized_array(data, others, epsilon), gamma, beta, axis)
    return [result, data.mean(others), data.var(others)]


batch_norm_training = _normalization(
    "batch_norm_training",
    attrs={"epsilon": _EPSILON, "axis": _CHANNELS},
    num_outputs=3,
    infer=_infer_training,
    build=_training,
    formula=_training_formula,
    doc="`batch_norm` with the batch's own mean and biased variance, which it also returns.",
)


def _layer_norm(data: Entry, gamma: Any, beta: Any, epsilon: float, axis: Any) -> Entry:
    return _scaled(_standardized(data, axis, epsilon)[0], gamma, beta, axis)


layer_norm = _normalization(
    "layer_norm",
    attrs={"epsilon": _EPSILON, "axis": Attribute(integers, (-1,))},
    build=_layer_norm,
    formula=lambda data, gamma, beta, epsilon, axis: _scaled_array(
        _standardized_array(data, axis, epsilon), gamma, beta, axis
    ),
    doc="Normalizes over one or several axes. The weights have the sizes of those axes.",
)


def _instance_norm(data: Entry, gamma: Any, beta: Any, epsilon: float) -> Entry:
    return _scaled(_standardized(data, range(2, len(data.shape)), epsilon)[0], gamma, beta, 1)


instance_norm = _normalization(
    "instance_norm",
    attrs={"epsilon": _EPSILON},
    build=_instance_norm,
    formula=lambda data, gamma, beta, epsilon: _scaled_array(
        _standardized_array(data, range(2, data.ndim), epsilon), gamma, beta, 1
    ),
    doc="Normalizes each channel of each sample over its positions.",
)


def _infer_groups(data: TensorType, groups: int, **given: Any) -> TensorType:
    result = _infer(data, **given)
    if data.shape and isinstance(data.shape[1], int) and data.shape[1] % groups:
        raise ShapeError(f"{data.shape[1]} channels do not divide into {groups} groups")
    return result


def _group_norm(data: Entry, gamma: Any, beta: Any, groups: int, epsilon: float) -> Entry:
    rank = len(data.shape)
    x = transpose(data, axes=channels_last(rank))
    apart = reshape(x, shape=(*x.shape[:-1], groups, x.shape[-1] // groups))
    joined = reshape(_standardized(apart, [*range(1, rank - 1), rank], epsilon)[0], shape=x.shape)
    return transpose(_scaled(joined, gamma, beta, -1), axes=channels_first(rank))


def _group_norm_formula(data: Any, gamma: Any, beta: Any, groups: int, epsilon: float) -> Any:
    apart = data.reshape(len(data), groups, math.prod(data.shape[1:]) // groups)
    joined = _standardized_array(apart, [2], epsilon).reshape(data.shape)
    return _scaled_array(joined, gamma, beta, 1)


group_norm = _normalization(
    "group_norm",
    attrs={"groups": Attribute(positive), "epsilon": _EPSILON},
    infer=_infer_groups,
    build=_group_norm,
    formula=_group_norm_formula,
    doc="Normalizes each group of channels of each sample. Each channel has its own weights.",
)


def _infer_response(data: TensorType, **_: Any) -> TensorType:
    check_rank(data, 2, math.inf, _WITH_CHANNELS)
    return TensorType(data.shape, layer_dtype(data))


def _response_norm(data: Entry, size: int, alpha: float, beta: float, bias: float) -> Entry:
    if data.type.size == 0:
        return data
    rank, channels = len(data.shape), data.shape[1]
    x = transpose(data, axes=channels_last(rank))
    margins = min((size - 1) // 2, channels - 1), min(size // 2, channels - 1)
    squares = reframed(square(x), [(0, 0)] * (rank - 2) + [margins])
    near = [getitem(squares, index=(..., slice(n, n + channels))) for n in range(sum(margins) + 1)]
    level = bias + alpha / size * functools.reduce(operator.add, near)
    # Nearly every network has this exponent, and two roots cost far less than a power.
    divisor = sqrt(level) * sqrt(sqrt(level)) if beta == 0.75 else power(level, beta)
    return transpose(x / divisor, axes=channels_first(rank))


def _response_formula(data: Any, size: int, alpha: float, beta: float, bias: float) -> Any:
    sums = np.empty_like(data)
    for channel in range(data.shape[1]):
        near = data[:, max(channel - (size - 1) // 2, 0) : channel + size // 2 + 1]
        sums[:, channel] = np.sum(near**2, axis=1)
    return data / (bias + alpha / size * sums) ** beta


local_response_norm = layer(
    "local_response_norm",
    attrs={
        "size": Attribute(positive),
        "alpha": Attribute(number, 1e-4),
        "beta": Attribute(number, 0.75),
        "bias": Attribute(number, 1.0),
    },
    infer=_infer_response,
    build=_response_norm,
    formula=_response_formula,
    doc="Divides by `(bias + alpha * m) ** beta`, where `m` is the mean square of `size` channels.",
)
