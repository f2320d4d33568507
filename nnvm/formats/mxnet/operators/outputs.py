"""Softmax, and the losses that end a network. A loss gives its prediction, and needs no label."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from nnvm import symbol as sym
from nnvm.formats.mxnet.attributes import DType
from nnvm.formats.mxnet.operators.indexing import pick
from nnvm.formats.mxnet.translation import expect, translates
from nnvm.formats.translating import Array, dims_of, rank_of, size_of
from nnvm.ir.dims import multiply_dims
from nnvm.ir.shapes import normalize_axis

Normalization = Literal["batch", "null", "valid"]

_LEAST_CHANCE = 1e-8  # what MXNet raises a probability to before it takes the logarithm


def _cooled(data: Array, axis: int, temperature: float | None) -> Array:
    """The peak goes first, so that a low temperature makes nothing overflow."""
    if temperature is None or temperature == 1:
        return data
    return (data - np.max(sym.stop_gradient(data), axis, keepdims=True)) / temperature


def _register_softmax(name: str, function: Callable[..., Array]) -> None:
    @translates(name, inputs=lambda use_length, **_: 1 + bool(use_length))
    def softmax(
        data: Array,
        length: Array = None,
        *,
        axis: int = -1,
        temperature: float | None = None,
        dtype: DType | None = None,
        use_length: bool | None = False,
    ) -> Array:
        if dtype is not None:
            data = data.astype(np.promote_types(dtype, data.to_entry().dtype))
        data = -data if name == "softmin" else data
        if length is None:
            return function(_cooled(data, axis, temperature), axis=axis)
        axis = normalize_axis(axis, rank_of(data))
        places = np.arange(size_of(data, axis)).reshape(-1, *[1] * (rank_of(data) - 1 - axis))
        is_used = places < np.expand_dims(length.astype(np.int64), axis)
        cooled = _cooled(np.where(is_used, data, -np.inf), axis, temperature)
        return np.where(is_used, function(np.where(is_used, cooled, -np.inf), axis=axis), 0)


_register_softmax("softmax", sym.softmax)
_register_softmax("log_softmax", sym.log_softmax)
_register_softmax("softmin", sym.softmax)


@translates("SoftmaxActivation")
def softmax_activation(data: Array, *, mode: Literal["channel", "instance"] = "instance") -> Array:
    return sym.softmax(data, axis=1 if mode == "channel" else -1)


@translates("_softmax_of_samples", shape=lambda data: data.shape)
def _softmax_of_samples(data: Array) -> Array:
    return sym.softmax(data, axis=range(1, rank_of(data)))


@translates("softmax_cross_entropy")
def softmax_cross_entropy(data: Array, label: Array) -> Array:
    losses = -pick(sym.log_softmax(data), label)
    return np.minimum(losses, -math.log(_LEAST_CHANCE)).sum().reshape(1)


@translates("_label", shape=lambda *types, **_: ())
def _label(data: Array, label: Array, *, form: Literal["same", "rows", "positions"]) -> Array:
    """Lends a label the shape that MXNet would infer. Nothing reads its result."""
    if label.ndim is None:
        batch, *rest = dims_of(data)
        shapes = {"same": (batch, *rest) if rest != [1] else (batch,), "rows": (batch, *rest[:-1])}
        expect(label, shapes.get(form, (batch, multiply_dims(rest[1:]))), "label")
    return sym.size(label)


def _with_label(prediction: Array, data: Array, label: Array, form: str) -> Array:
    """As a control dependency, the label stays an input that may be given and need not be."""
    return prediction.with_control_deps(_label(data, label, form=form))


@translates("SoftmaxOutput", "Softmax")
def softmax_output(
    data: Array,
    label: Array,
    *,
    grad_scale: float = 1.0,
    ignore_label: float = -1.0,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: Normalization = "null",
    out_grad: bool = False,
    smooth_alpha: float = 0.0,
) -> Array:
    if multi_output:
        return _with_label(sym.softmax(data, axis=1), data, label, "positions")
    prediction = sym.softmax(data) if preserve_shape else _softmax_of_samples(data)
    return _with_label(prediction, data, label, "rows")


@translates("LinearRegressionOutput", "MAERegressionOutput")
def regression_output(data: Array, label: Array, *, grad_scale: float = 1.0) -> Array:
    return _with_label(data.copy(), data, label, "same")


@translates("LogisticRegressionOutput")
def logistic_output(data: Array, label: Array, *, grad_scale: float = 1.0) -> Array:
    return _with_label(sym.sigmoid(data), data, label, "same")


@translates("SVMOutput")
def svm_output(
    data: Array,
    label: Array,
    *,
    margin: float = 1.0,
    regularization_coefficient: float = 1.0,
    use_linear: bool = False,
) -> Array:
    return _with_label(data.copy(), data, label, "rows")


@translates("MakeLoss")
def make_loss(
    data: Array,
    *,
    grad_scale: float = 1.0,
    valid_thresh: float = 0.0,
    normalization: Normalization = "null",
) -> Array:
    return data
