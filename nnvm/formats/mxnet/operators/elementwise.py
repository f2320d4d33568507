"""Arithmetic, comparisons and activations. Each result is cast to the dtype of the first input."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from nnvm import symbol as sym
from nnvm._core.graph.values import TensorType
from nnvm.formats.mxnet.attributes import Count, DType
from nnvm.formats.mxnet.translation import dtype_of, translates
from nnvm.formats.translating import Array, rank_of, size_of
from nnvm.ops.elementwise import convert_number


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _round_half_down(x: Array) -> Array:
    return np.where(x - np.floor(x) <= np.ceil(x) - x, np.floor(x), np.ceil(x))


def _unchanged(x: Array) -> Array:
    return x


_AS_IN_NUMPY = (
    "arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh degrees exp expm1 floor log "
    "log10 log1p log2 logical_not negative ones_like radians sin sinh sqrt square tan tanh "
    "trunc zeros_like"
)
_UNARY: dict[str, Callable[[Array], Array]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    "abs": np.abs,
    "fix": np.trunc,
    "sign": lambda x: np.where(x == x, np.sign(x), 0),
    "round": _round_half_away,
    "rint": _round_half_down,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "erf": sym.erf,
    "relu _npx_relu": sym.relu,
    "sigmoid _npx_sigmoid": sym.sigmoid,
    "softsign": sym.softsign,
    "_copy identity _CrossDeviceCopy make_loss": _unchanged,
    "BlockGrad stop_gradient": sym.stop_gradient,
    "_contrib_div_sqrt_dim": lambda x: x / math.sqrt(size_of(x, -1)),
}


def _register_unary(names: str, function: Callable[[Array], Array]) -> None:
    translates(*names.split())(lambda data: function(data))


def divide(x: Array, y: Array) -> Array:
    if dtype_of(x if isinstance(x, sym.Symbol) else y).kind == "f":
        return x / y
    return (x - np.fmod(x, y)) // y  # towards zero


def _power(x: Array, y: Array) -> Array:
    """As C's `powf` for integers, and with its root of minus infinity."""
    if dtype_of(x if isinstance(x, sym.Symbol) else y).kind != "f":
        return np.power(x.astype(np.float32), y.astype(np.float32))
    if not isinstance(y, sym.Symbol) and y == 0.5:
        return np.where(x == -np.inf, np.inf, np.sqrt(x))
    return np.power(x, y)


def _modulo(x: Array, y: Array) -> Array:
    return np.where(np.equal(y, 0), 0, np.remainder(x, y))


# The names for two arrays, those for an array and a scalar, and those for the other order.
_BINARY: dict[Callable[..., Array], tuple[str, ...]] = {
    np.add: (
        "elemwise_add _Plus _plus _add _grad_add broadcast_add broadcast_plus",
        "_plus_scalar _PlusScalar",
    ),
    np.subtract: (
        "elemwise_sub _Minus _minus _sub broadcast_sub broadcast_minus",
        "_minus_scalar _MinusScalar",
        "_rminus_scalar _RMinusScalar",
    ),
    np.multiply: ("elemwise_mul _Mul _mul broadcast_mul", "_mul_scalar _MulScalar"),
    divide: (
        "elemwise_div _Div _div broadcast_div",
        "_div_scalar _DivScalar",
        "_rdiv_scalar _RDivScalar",
    ),
    _modulo: ("_mod _Mod broadcast_mod", "_mod_scalar _ModScalar", "_rmod_scalar _RModScalar"),
    _power: (
        "_power _Power broadcast_power",
        "_power_scalar _PowerScalar",
        "_rpower_scalar _RPowerScalar",
    ),
}
for _name, _old in {
    "maximum": "Maximum",
    "minimum": "Minimum",
    "hypot": "Hypot",
    "equal": "Equal",
    "not_equal": "Not_Equal",
    "greater": "Greater",
    "greater_equal": "Greater_Equal",
    "lesser": "Lesser",
    "lesser_equal": "Lesser_Equal",
    "logical_and": "Logical_And",
    "logical_or": "Logical_Or",
    "logical_xor": "Logical_Xor",
}.items():
    _BINARY[getattr(np, _name.replace("lesser", "less"))] = (
        f"_{_name} _{_old} broadcast_{_name}",
        f"_{_name}_scalar _{_old.replace('_', '')}Scalar",
    )


def _register_binary(function: Callable[..., Array], of_arrays: str, *with_scalar: str) -> None:
    translates(*of_arrays.split())(lambda lhs, rhs: function(lhs, rhs))
    for names, order in zip(with_scalar, (1, -1), strict=False):
        translates(*names.split(), dtype=_dtype_with_scalar)(_with_scalar(function, order))


def _dtype_with_scalar(data: TensorType, is_int: bool, **_: Any) -> Any:
    is_promoted = not is_int and data.dtype is not None and data.dtype.kind != "f"
    return np.dtype(np.float64) if is_promoted else data.dtype


def _with_scalar(function: Callable[..., Array], order: int) -> Callable[..., Array]:
    def apply(data: Array, *, scalar: float = 1.0, is_int: bool = True) -> Array:
        dtype = _dtype_with_scalar(data.to_entry().type, is_int)
        operands = data.astype(dtype, copy=False), convert_number(scalar, dtype)
        return function(*operands[::order])

    return apply


for _names, _function in _UNARY.items():
    _register_unary(_names, _function)
for _function, _all_names in _BINARY.items():
    _register_binary(_function, *_all_names)


@translates("add_n", "ElementWiseSum")
def add_n(*terms: Array, num_args: Count) -> Array:
    return functools.reduce(np.add, terms)


@translates("Cast", "cast")
def cast(data: Array, *, dtype: DType) -> Array:
    return data


def _cast_if_float(data: TensorType, dtype: Any) -> Any:
    return np.dtype(dtype) if data.dtype is not None and data.dtype.kind == "f" else data.dtype


@translates("amp_cast", dtype=_cast_if_float)
def amp_cast(data: Array, *, dtype: Literal["float16", "float32", "float64"]) -> Array:
    return data


@translates("clip")
def clip(data: Array, *, a_min: float, a_max: float) -> Array:
    low, high = (float(np.float32(bound)) for bound in (a_min, a_max))  # as MXNet stores them
    return np.where(data > high, high, np.where(data < low, low, data))


@translates("where", dtype=lambda condition, x, y: x.dtype)
def where(condition: Array, x: Array, y: Array) -> Array:
    if rank_of(condition) == 1:  # it picks rows
        condition = np.expand_dims(condition, tuple(range(1, rank_of(x))))
    return np.where(condition != 0, x, y)


@translates("smooth_l1")
def smooth_l1(data: Array, *, scalar: float = 1.0) -> Array:
    bend = 1 / scalar**2 if scalar else math.inf
    return np.where(abs(data) > bend, abs(data) - bend / 2, data * data * (scalar**2 / 2))


@translates("hard_sigmoid")
def hard_sigmoid(data: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return sym.hard_sigmoid(data, slope=alpha, offset=beta)


@translates("Activation")
def activation(
    data: Array, *, act_type: Literal["relu", "sigmoid", "softrelu", "softsign", "tanh"]
) -> Array:
    return getattr(sym, "softplus" if act_type == "softrelu" else act_type)(data)


@translates("LeakyReLU", inputs=lambda act_type, **_: 1 + (act_type == "prelu"))
def leaky_relu(
    data: Array,
    gamma: Array = None,
    *,
    act_type: Literal["elu", "gelu", "leaky", "prelu", "rrelu", "selu"] = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
) -> Array:
    match act_type:
        case "leaky":
            return sym.leaky_relu(data, slope=slope)
        case "rrelu":
            return sym.leaky_relu(data, slope=(lower_bound + upper_bound) / 2)
        case "elu":
            return sym.elu(data, alpha=slope)
        case "prelu":
            return sym.prelu(data, gamma)
    return getattr(sym, act_type)(data)
