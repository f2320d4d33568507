"""Arithmetic, logic, casts, activations and products."""

import functools
from typing import Any

import numpy as np

from nnvm.errors import InvalidValueError, ShapeError
from nnvm.formats.onnx.dtypes import BOOL, dtype_for
from nnvm.formats.onnx.operators.common import as_symbol, call, chosen, same_shape, widened
from nnvm.formats.onnx.translation import Rule, translates
from nnvm.formats.translating import Array, items_of, rank_of, sizes_in
from nnvm.ir.deferred import NotYet
from nnvm.ir.dims import is_never_negative
from nnvm.ir.shapes import check_broadcast
from nnvm.ops import special, ufuncs
from nnvm.ops.elementwise import full_like
from nnvm.ops.network import activations
from nnvm.ops.reductions import sum_

_SAME_DTYPE: dict[str, Rule] = {
    "Abs": np.absolute,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Add": np.add,
    "And": np.logical_and,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseNot": np.invert,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": special.erf,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "HardSwish": activations.hard_swish,
    "Log1p": np.log1p,
    "MatMul": np.matmul,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Relu": activations.relu,
    "Round": np.rint,
    "Sigmoid": activations.sigmoid,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": activations.softplus,
    "Softsign": activations.softsign,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tan": np.tan,
    "Tanh": np.tanh,
    "Xor": np.logical_xor,
}
_BOOLEAN: dict[str, Rule] = {
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}
_FOLDED: dict[str, Rule] = {"Max": np.maximum, "Min": np.minimum, "Sum": np.add}


def _plain(function: Rule) -> Rule:
    return lambda *inputs: function(*inputs)


def _folding(function: Rule) -> Rule:
    return lambda *inputs: functools.reduce(function, inputs)


for _name, _function in (_SAME_DTYPE | _BOOLEAN).items():
    translates(_name, dtype=BOOL if _name in _BOOLEAN else None)(_plain(_function))
for _name, _function in _FOLDED.items():
    translates(_name)(_folding(_function))

translates("Mean")(lambda *terms: functools.reduce(np.add, map(widened, terms)) / len(terms))
translates("Where", dtype=lambda condition, x, y: x.dtype)(_plain(np.where))
translates("Elu")(lambda x, *, alpha: activations.elu(x, alpha=alpha))
translates("LeakyRelu")(lambda x, *, alpha: activations.leaky_relu(x, slope=alpha))
translates("Selu")(lambda x, *, alpha, gamma: activations.selu(x, alpha=alpha, scale=gamma))


@translates("PRelu")
def _prelu(x: Array, slope: Array) -> Array:
    if x.dtype.kind == "f":
        return activations.prelu(x, slope, axis=None)
    return np.where(x < 0, x * slope, x)


@translates("HardSigmoid")
def _hard_sigmoid(x: Array, *, alpha: float, beta: float) -> Array:
    return activations.hard_sigmoid(x, slope=alpha, offset=beta)


@translates("Gelu")
def _gelu(x: Array, *, approximate: str) -> Array:
    form = chosen("approximate", approximate, {"none": "erf", "tanh": "tanh"})
    return activations.gelu(x, form=form)


# `saturate` and `round_mode` concern only the 8-bit floats, which are refused.
@translates("Cast", dtype=lambda x, to, **_: dtype_for(to))
def _cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    return x


@translates("CastLike", dtype=lambda x, like, **_: like.dtype)
def _cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return x


@translates("Log")
def _log(x: Array) -> Array:
    """A LogSoftmax that a tool has spelled out stays as precise as the operator."""
    total = x.to_entry().node
    if total.op is not sum_ or total.inputs[0].node.op is not ufuncs.exp:
        return np.log(x)
    exponents = widened(as_symbol(total.inputs[0].node.inputs[0]))
    axis, keepdims = total.attrs["axis"], total.attrs["keepdims"]
    precise = as_symbol(activations.log_of_sum(exponents.to_entry(), axis, keepdims))
    return np.where(x >= 1, precise, np.log(x))


def _holds_sizes(x: Array) -> bool:
    try:
        return all(map(is_never_negative, sizes_in(x)))
    except NotYet:
        return False


@translates("Div")
def _divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return a / b
    # Integers round towards zero. Where that is also down, named sizes can flow through.
    if a.dtype.kind == "u" or (_holds_sizes(a) and _holds_sizes(b)):
        return a // b
    return (a - np.fmod(a, b)) // b


@translates("Mod")
def _modulo(a: Array, b: Array, *, fmod: int) -> Array:
    return chosen("fmod", fmod, {0: np.remainder, 1: np.fmod})(a, b)


@translates("Pow")
def _power(x: Array, y: Array) -> Array:
    if y.dtype.kind == "f":
        return np.power(x, y)
    if x.dtype.kind == "f":
        return np.power(widened(x), y.astype(widened(x).dtype))
    # A negative power of an integer rounds to zero, unless that is 1 or -1.
    whole = np.power(x, np.where(y < 0, y % 2, y).astype(x.dtype))
    return np.where((y < 0) & (np.abs(x) != 1), 0, whole)


@translates("BitShift")
def _shift(x: Array, y: Array, *, direction: str) -> Array:
    return chosen("direction", direction, {"LEFT": np.left_shift, "RIGHT": np.right_shift})(x, y)


@translates("IsInf", dtype=BOOL)
def _is_infinite(x: Array, *, detect_negative: int, detect_positive: int) -> Array:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


@translates("Clip")
def _clip(x: Array, min: Array, max: Array) -> Array:
    bounds = [None if bound is None else bound.reshape(()) for bound in (min, max)]
    return x if min is None and max is None else np.clip(x, *bounds)


def _dropout_dtypes(x: Array, *_: Array, version: int, **attrs: Any) -> list[Any]:
    return [x.dtype, BOOL if version >= 10 else x.dtype]


@translates("Dropout", dtype=_dropout_dtypes, shape=same_shape)
def _dropout(
    x: Array, ratio: Array, training: Array, *, version: int, seed: int | None = None
) -> list[Array]:
    if training is not None and any(items_of(training)) and (ratio is None or any(items_of(ratio))):
        raise InvalidValueError(
            "it draws random numbers in training mode; export the model for inference"
        )
    return [x, call(full_like, x, True, dtype=BOOL)]


@translates("Gemm")
def _gemm(
    a: Array, b: Array, c: Array, *, alpha: float, beta: float, transA: int, transB: int
) -> Array:
    if rank_of(b) != 2:
        raise ShapeError("its input B is not a matrix")
    product = (a.mT if transA and rank_of(a) > 1 else a) @ (b.T if transB else b)
    product = product if alpha == 1 else product * alpha
    if c is None or beta == 0:
        return product
    if (dims := product.to_entry().shape) is not None:
        check_broadcast(c.to_entry().shape, dims)
    return product + (c if beta == 1 else c * beta)


@translates("Einsum")
def _einsum(*operands: Array, equation: str) -> Array:
    return np.einsum(equation, *operands)


translates("Det")(lambda x: np.linalg.det(widened(x)))
