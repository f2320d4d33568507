"""Activations. Their values and derivatives stay finite for every finite input."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm.ir.breaks import STEP, Break
from nnvm.ir.derivatives import Partial, Partials
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import check_broadcast, integers, normalize_axes, normalize_axis, optional
from nnvm.ops.elementwise import cast, elementwise, stop_gradient, where
from nnvm.ops.network.layer import (
    FLOATS,
    REALS,
    layer,
    layer_dtype,
    number,
    one_of,
    spread_along,
    type_of,
    widened,
)
from nnvm.ops.network.settings import check_weights
from nnvm.ops.reductions import max_, sum_
from nnvm.ops.special import erf
from nnvm.ops.ufuncs import absolute, equal, exp, expm1, greater, log1p, maximum, minimum


def _same_shape(data: TensorType, **_: Any) -> TensorType:
    return TensorType(data.shape, layer_dtype(data))


def _with_own_derivative(
    name: str,
    build: Callable[[Entry], Entry],
    partial: Partial,
    formula: Callable[[Any], Any],
    doc: str,
    kinds: str = FLOATS,
    breaks: Break | None = None,
) -> Operator:
    """For a function whose quickest form has a poor derivative. It is spelled out last of all."""

    def infer(data: TensorType) -> TensorType:
        return TensorType(data.shape, layer_dtype(data, kinds=kinds))

    def decompose(node: Node) -> Entry | None:
        (x,) = node.inputs
        operand = cast(x, np.dtype(np.float32) if node.dtype == np.float16 else node.dtype)
        return None if operand is x else cast(node.op(operand), node.dtype)

    def reference(data: Any) -> Any:
        dtype = infer(type_of(data)).dtype
        return np.asarray(formula(widened(data)), dtype)

    return elementwise(
        name,
        inputs=("data",),
        infer=infer,
        reference=reference,
        decompose=decompose,
        lower=lambda node: build(node.inputs[0]),
        derivative=Partials(partial),
        breaks=breaks,
        doc=doc,
    )


def _logistic(x: Any) -> Any:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


relu = _with_own_derivative(
    "relu",
    lambda x: maximum(x, 0),
    lambda g, x, y: where(equal(stop_gradient(y), 0), 0, g),
    lambda x: np.maximum(x, 0),
    "`maximum(x, 0)`, with the derivative 0 at 0.",
    REALS,
    STEP,
)
sigmoid: Operator = _with_own_derivative(
    "sigmoid",
    lambda x: 1 / (1 + exp(-x)),
    lambda g, x, y: g * (y * sigmoid(-x)),
    _logistic,
    "`1 / (1 + exp(-x))`.",
)
softplus = _with_own_derivative(
    "softplus",
    lambda x: maximum(x, 0) + log1p(exp(-absolute(x))),
    lambda g, x, y: g * sigmoid(x),
    lambda x: np.logaddexp(x, 0),
    "`log(1 + exp(x))`.",
)
softsign = _with_own_derivative(
    "softsign",
    lambda x: x / (1 + absolute(x)),
    lambda g, x, y: g / (1 + absolute(x)) / (1 + absolute(x)),
    lambda x: x / (1 + np.abs(x)),
    "`x / (1 + abs(x))`.",
)


def _activation(
    name: str, build: Callable[..., Entry], formula: Callable[..., Any], doc: str, **numbers: float
) -> Operator:
    attrs = {key: Attribute(number, default) for key, default in numbers.items()}
    return layer(name, infer=_same_shape, build=build, formula=formula, attrs=attrs, doc=doc)


def _leaky(data: Entry, slope: Entry | float) -> Entry:
    return where(greater(data, 0), data, data * slope)


def _clipped(x: Entry, low: float, high: float) -> Entry:
    return minimum(maximum(x, low), high)


leaky_relu = _activation(
    "leaky_relu",
    _leaky,
    lambda data, slope: np.where(data > 0, data, data * slope),
    "`x` where it is positive, and `slope * x` elsewhere.",
    slope=0.01,
)
elu = _activation(
    "elu",
    lambda data, alpha: where(greater(data, 0), data, alpha * expm1(data)),
    lambda data, alpha: np.where(data > 0, data, alpha * np.expm1(data)),
    "`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.",
    alpha=1.0,
)
selu = _activation(
    "selu",
    lambda data, alpha, scale: scale * elu(data, alpha=alpha),
    lambda data, alpha, scale: scale * elu.reference(data, alpha=alpha),
    "`scale * elu(x, alpha)`.",
    alpha=1.6732632423543772,
    scale=1.0507009873554805,
)
silu = _activation(
    "silu",
    lambda data: data * sigmoid(data),
    lambda data: data * _logistic(data),
    "`x * sigmoid(x)`.",
)
hard_sigmoid = _activation(
    "hard_sigmoid",
    lambda data, slope, offset: _clipped(data * slope + offset, 0, 1),
    lambda data, slope, offset: np.clip(data * slope + offset, 0, 1),
    "`clip(slope * x + offset, 0, 1)`.",
    slope=1 / 6,
    offset=0.5,
)
hard_swish = _activation(
    "hard_swish",
    lambda data: data * hard_sigmoid(data),
    lambda data: data * np.clip(data / 6 + 0.5, 0, 1),
    "`x * clip(x / 6 + 0.5, 0, 1)`.",
)

_GELU_LINEAR, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
_GELU_SATURATES_AT = 40  # and beyond it the cube could overflow


def _gelu(data: Entry, form: str) -> Entry:
    if form == "erf":
        return data * (0.5 + 0.5 * erf(data * math.sqrt(0.5)))
    x = _clipped(data, -_GELU_SATURATES_AT, _GELU_SATURATES_AT)
    return data * sigmoid(x * (2 * _GELU_LINEAR + 2 * _GELU_LINEAR * _GELU_CUBIC * (x * x)))


def _gelu_formula(data: Any, form: str) -> Any:
    if form == "erf":
        return data / 2 * (1 + erf.reference(data / math.sqrt(2)))
    return data / 2 * (1 + np.tanh(_GELU_LINEAR * (data + _GELU_CUBIC * data**3)))


gelu = layer(
    "gelu",
    attrs={"form": Attribute(one_of("erf", "tanh"), "erf")},
    infer=_same_shape,
    build=_gelu,
    formula=_gelu_formula,
    doc="`x` times the normal distribution function of `x`, exact or approximated with `tanh`.",
)


def _expected_slope(data: TensorType, slope: TensorType, axis: int | None) -> dict[str, TensorType]:
    if axis is None or data.shape is None:
        return {"slope": TensorType(None, data.dtype)}
    size = data.shape[normalize_axis(axis, len(data.shape))]
    return {"slope": TensorType((1,) if slope.shape == (1,) else (size,), data.dtype)}


def _infer_prelu(data: TensorType, slope: TensorType, axis: int | None) -> TensorType:
    check_weights(data, ["slope"], [slope], [_expected_slope(data, slope, axis)["slope"]])
    if axis is None and data.shape is not None:
        check_broadcast(slope.shape, data.shape)
    return TensorType(data.shape, layer_dtype(data, slope))


def _prelu(data: Entry, slope: Entry, axis: int | None) -> Entry:
    rank = len(data.shape)
    return _leaky(data, slope if axis is None else spread_along(slope, [axis % rank], rank))


def _prelu_formula(data: Any, slope: Any, axis: int | None) -> Any:
    if axis is not None:
        slope = slope.reshape(len(slope), *[1] * (data.ndim - 1 - axis % data.ndim))
    return np.where(data > 0, data, data * slope)


prelu = layer(
    "prelu",
    inputs=("data", "slope"),
    attrs={"axis": Attribute(optional(operator.index), 1)},
    infer=_infer_prelu,
    hints=_expected_slope,
    build=_prelu,
    formula=_prelu_formula,
    doc="A `leaky_relu` with a vector of slopes along `axis`. With `axis=None` they broadcast.",
)


def _infer_softmax(data: TensorType, axis: tuple[int, ...]) -> TensorType:
    if data.shape is not None:
        normalize_axes(axis, len(data.shape))
    return _same_shape(data)


def _below_peak(data: Entry, axis: tuple[int, ...]) -> Entry:
    if data.type.size == 0:
        return data
    return data - max_(stop_gradient(data), axis=axis, keepdims=True)


def _softmax(data: Entry, axis: tuple[int, ...]) -> Entry:
    powers = exp(_below_peak(data, axis))
    return powers * (1 / sum_(powers, axis=axis, keepdims=True))


def log_of_sum(lowered: Entry, axis: Any, keepdims: bool = True) -> Entry:
    """`log(sum(exp(lowered)))` where the largest terms are 1. Set apart, they round none away."""
    is_peak = cast(equal(lowered, 0), lowered.dtype)
    rest, peaks = (sum_(x, axis=axis, keepdims=keepdims) for x in (exp(lowered) - is_peak, is_peak))
    return log1p(rest + (peaks - 1))


def _log_softmax(data: Entry, axis: tuple[int, ...]) -> Entry:
    lowered = _below_peak(data, axis)
    return lowered - log_of_sum(lowered, axis)


def _log_softmax_formula(data: Any, axis: tuple[int, ...]) -> Any:
    lowered = data - data.max(axis, keepdims=True, initial=-np.inf)
    return lowered - np.logaddexp.reduce(lowered, axis, keepdims=True)


softmax = layer(
    "softmax",
    attrs={"axis": Attribute(integers, (-1,))},
    infer=_infer_softmax,
    build=_softmax,
    formula=lambda data, axis: np.exp(_log_softmax_formula(data, axis)),
    doc="`exp(x)`, scaled to sum to 1 over one or several axes.",
)
log_softmax = layer(
    "log_softmax",
    attrs=softmax.attrs,
    infer=_infer_softmax,
    build=_log_softmax,
    formula=_log_softmax_formula,
    doc="The logarithm of `softmax`, without its underflow.",
)
