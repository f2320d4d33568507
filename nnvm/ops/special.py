"""The ufuncs of `scipy.special`. Each becomes an operator when it is first met."""

import math
import sys
from typing import Any, NoReturn

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType
from nnvm._support.extras import require
from nnvm.errors import DTypeError, GradientError
from nnvm.ir.derivatives import Partial, Partials
from nnvm.ir.operator import NodeRule, Operator, Traits
from nnvm.ir.registry import LAZY_OPERATORS, REGISTERING
from nnvm.ops.elementwise import cast_operands, elementwise, imag, real, where
from nnvm.ops.forms import exponentials
from nnvm.ops.forms.table import Forms
from nnvm.ops.ufunc_family import UFUNC_OPERATORS, adopt_ufunc, loop_dtypes, ufunc_operator
from nnvm.ops.ufuncs import (
    absolute,
    equal,
    exp,
    greater,
    less,
    log,
    log1p,
    logical_and,
    logical_not,
    sign,
    sin,
    square,
)

_PREFIX = "_ufunc_special."
_ROOT_2, _ROOT_PI = math.sqrt(2), math.sqrt(math.pi)

# From this radius on, so many terms of the asymptotic series of erfcx are exact to rounding.
_ASYMPTOTIC_RADIUS, _ASYMPTOTIC_TERMS = 12, 14


def _erf_partial(g: Entry, x: Entry, y: Entry) -> Entry:
    return g * (2 / _ROOT_PI * exp(-square(x)))


def _infer_erf(x: TensorType) -> TensorType:
    if x.dtype is None:
        return TensorType(x.shape, None)
    if not np.can_cast(x.dtype, np.float64):
        raise DTypeError(f"it takes real numbers of up to double precision, not {x.dtype}")
    return TensorType(x.shape, np.dtype(np.float32 if x.dtype == np.float32 else np.float64))


_ERF = Forms(floats=exponentials.erf)

erf = elementwise(
    "erf",
    infer=_infer_erf,
    reference=np.vectorize(math.erf, otypes=[float]),
    decompose=lambda node: cast_operands(node, [node.dtype]),
    derivative=Partials(_erf_partial),
    scalar=lambda node: _ERF.find([node.dtype]),
    cost=14,
    doc="The error function. `scipy.special.erf` maps to it.",
)


def _find_ufunc(name: str) -> np.ufunc | None:
    """SciPy's ufunc of this name, if SciPy is loaded. That behind `zeta(s, q)` is private."""
    module = sys.modules.get("scipy.special._ufuncs" if name == "_zeta" else "scipy.special")
    found = getattr(module, name, None)
    return found if isinstance(found, np.ufunc) else None


def is_scipy_ufunc(ufunc: np.ufunc) -> bool:
    return _find_ufunc(ufunc.__name__) is ufunc


def special(name: str, *operands: Any) -> Entry:
    """Applies SciPy's ufunc of this name."""
    ufunc = _find_ufunc(name)
    assert ufunc is not None
    result: Entry = operator_for_ufunc(ufunc)(*operands)
    return result


def operator_for_ufunc(ufunc: np.ufunc) -> Any:
    """What applies any ufunc to graph values. SciPy is never imported for this."""
    with REGISTERING:
        return UFUNC_OPERATORS.get(ufunc) or _register(ufunc)


def _register(ufunc: np.ufunc) -> Operator:
    name = ufunc.__name__
    if ufunc.signature is not None or not is_scipy_ufunc(ufunc):
        return adopt_ufunc(ufunc)
    return ufunc_operator(
        ufunc,
        *PARTIALS.get(name, ()),
        name=_PREFIX + name,
        decompose=_prefer(erf, ufunc) if name == "erf" else None,
        lower=(lambda node: 1 / (1 + exp(-node.inputs[0]))) if name == "expit" else None,
        traits=Traits(follows_settings=name != "expit"),  # whose loop in SciPy never runs
    )


def _prefer(tuned: Operator, ufunc: np.ufunc) -> NodeRule:
    """Sends the real loops of SciPy's `ufunc` to our own operator."""

    def decompose(node: Node) -> Entry | None:
        dtypes = loop_dtypes(ufunc, [x.type for x in node.inputs])
        return cast_operands(node, dtypes) or (
            tuned(*node.inputs) if node.dtype.char in "fd" else None
        )

    return decompose


def _register_by_name(name: str) -> None:
    if name.startswith(_PREFIX):
        require("scipy.special", f"the operator {name}")
        if ufunc := _find_ufunc(name.removeprefix(_PREFIX)):
            operator_for_ufunc(ufunc)


LAZY_OPERATORS.append(_register_by_name)


# Derivatives.


def _by_parameter(*_: Entry) -> NoReturn:
    raise GradientError(
        "this special function has a derivative by its last argument only; hold its order or "
        "shape parameter constant with nnvm.stop_gradient"
    )


def _negated(partial: Any) -> Partial:
    return lambda g, *values: partial(-g, *values)


def _erfcx_slope(x: Entry, y: Entry) -> Entry:
    """`2*x*y - 2/sqrt(pi)`, whose terms cancel for a large `x`."""
    is_far = logical_and(greater(absolute(x), _ASYMPTOTIC_RADIUS), logical_not(less(real(x), 0)))
    ratio = 0.5 * square(1 / x)
    series: Any = 1
    for term in range(_ASYMPTOTIC_TERMS, 1, -1):
        series = 1 - (2 * term - 1) * ratio * series
    return where(is_far, -ratio * series, x * y * _ROOT_PI - 1) * (2 / _ROOT_PI)


def _wofz_slope(z: Entry, w: Entry) -> Entry:
    return -1j * _erfcx_slope(-1j * z, w)


def _voigt_terms(x: Entry, sigma: Entry, gamma: Entry) -> tuple[Entry, Entry]:
    """The profile is the real part of a function of `x + 1j*gamma`. That point, and its slope."""
    point = x + 1j * gamma
    z = point / (sigma * _ROOT_2)
    return point, _wofz_slope(z, special("wofz", z)) / (2 * _ROOT_PI * square(sigma))


def _voigt_by_sigma(g: Entry, x: Entry, sigma: Entry, gamma: Entry, y: Entry) -> Entry:
    point, slope = _voigt_terms(x, sigma, gamma)
    return -g * ((y + real(point * slope)) / sigma)


def _erfinv_partial(g: Entry, x: Entry, y: Entry) -> Entry:
    return g * (_ROOT_PI / 2 * exp(square(y)))


def _normal_density(x: Entry) -> Entry:
    return exp(-0.5 * square(x)) / (_ROOT_2 * _ROOT_PI)


def _log_ndtr_partial(g: Entry, x: Entry, y: Entry) -> Entry:
    # In the left tail, the density and its integral both underflow.
    in_tail = _ROOT_2 / _ROOT_PI / special("erfcx", -x / _ROOT_2)
    return g * where(less(real(x), 0), in_tail, _normal_density(x) / special("ndtr", x))


def _psi_partial(g: Entry, x: Entry, y: Entry) -> Entry:
    if x.type.is_complex:
        raise GradientError("digamma has a derivative for real numbers only")
    return g * special("_zeta", 2, x)


def _betaln_slope(a: Entry, b: Entry) -> Entry:
    return special("psi", a) - special("psi", a + b)


def _ratio_or_zero(x: Entry, y: Entry) -> Entry:
    """`x / y`, but 0 at (0, 0), since `xlogy(0, y)` is 0 for every `y`."""
    return x / where(logical_and(equal(x, 0), equal(y, 0)), 1, y)


def _gamma_density(g: Entry, a: Entry, x: Entry, y: Entry) -> Entry:
    return g * exp(special("xlogy", a - 1, x) - x - special("gammaln", a))


def _student_density(g: Entry, df: Entry, x: Entry, y: Entry) -> Entry:
    logarithm = -special("betaln", df / 2, 0.5) - (df + 1) / 2 * log1p(square(x) / df)
    return g * where(equal(df, math.inf), _normal_density(x), exp(logarithm - log(df) / 2))


def _bessel(name: str, below: float, above: float) -> tuple[Partial, Partial]:
    """The slope is a weighted sum of the neighbouring orders, which holds at 0 too."""

    def by_argument(g: Entry, order: Entry, x: Entry, y: Entry) -> Entry:
        return g * (below * special(name, order - 1, x) + above * special(name, order + 1, x))

    return _by_parameter, by_argument


def _ive_partial(g: Entry, order: Entry, x: Entry, y: Entry) -> Entry:
    neighbours = special("ive", order - 1, x) + special("ive", order + 1, x)
    return g * (0.5 * neighbours) - real(g * y) * sign(real(x))


def _i1e_partial(g: Entry, x: Entry, y: Entry) -> Entry:
    return g * (0.5 * (special("i0e", x) + special("ive", 2, x)) - sign(x) * y)


# By the name of the ufunc, which is `psi` for `digamma`.
PARTIALS: dict[str, tuple[Partial, ...]] = {
    "erf": (_erf_partial,),
    "erfc": (_negated(_erf_partial),),
    "erfcx": (lambda g, x, y: g * _erfcx_slope(x, y),),
    "erfinv": (_erfinv_partial,),
    "erfcinv": (_negated(_erfinv_partial),),
    "wofz": (lambda g, z, w: g * _wofz_slope(z, w),),
    "voigt_profile": (
        lambda g, x, sigma, gamma, y: g * real(_voigt_terms(x, sigma, gamma)[1]),
        _voigt_by_sigma,
        lambda g, x, sigma, gamma, y: -g * imag(_voigt_terms(x, sigma, gamma)[1]),
    ),
    "ndtr": (lambda g, x, y: g * _normal_density(x),),
    "log_ndtr": (_log_ndtr_partial,),
    "ndtri": (lambda g, x, y: g / _normal_density(y),),
    "gamma": (lambda g, x, y: g * (y * special("psi", x)),),
    "gammaln": (lambda g, x, y: g * special("psi", x),),
    "loggamma": (lambda g, x, y: g * special("psi", x),),
    "psi": (_psi_partial,),
    "_zeta": (_by_parameter, lambda g, s, q, y: -g * (s * special("_zeta", s + 1, q))),
    "betaln": (
        lambda g, a, b, y: g * _betaln_slope(a, b),
        lambda g, a, b, y: g * _betaln_slope(b, a),
    ),
    "beta": (
        lambda g, a, b, y: g * (y * _betaln_slope(a, b)),
        lambda g, a, b, y: g * (y * _betaln_slope(b, a)),
    ),
    "gammainc": (_by_parameter, _gamma_density),
    "gammaincc": (_by_parameter, _negated(_gamma_density)),
    "stdtr": (_by_parameter, _student_density),
    "expit": (lambda g, x, y: g * (y * special("expit", -x)),),
    "log_expit": (lambda g, x, y: g * special("expit", -x),),
    "logit": (lambda g, x, y: g / (x * (1 - x)),),
    "xlogy": (lambda g, x, y, z: g * log(y), lambda g, x, y, z: g * _ratio_or_zero(x, y)),
    "xlog1py": (lambda g, x, y, z: g * log1p(y), lambda g, x, y, z: g * _ratio_or_zero(x, 1 + y)),
    "entr": (lambda g, x, y: -g * (log(x) + 1),),
    "rel_entr": (
        lambda g, x, y, z: g * (log(x / y) + 1),
        lambda g, x, y, z: -g * _ratio_or_zero(x, y),
    ),
    "kl_div": (
        lambda g, x, y, z: g * log(x / y),
        lambda g, x, y, z: g * (1 - _ratio_or_zero(x, y)),
    ),
    "expm1": (lambda g, x, y: g * exp(x),),
    "log1p": (lambda g, x, y: g / (1 + x),),
    "cosm1": (lambda g, x, y: -g * sin(x),),
    "exp1": (lambda g, x, y: -g * (exp(-x) / x),),
    "expi": (lambda g, x, y: g * (exp(x) / x),),
    "j0": (lambda g, x, y: -g * special("j1", x),),
    "j1": (lambda g, x, y: g * (0.5 * (special("j0", x) - special("jv", 2, x))),),
    "y0": (lambda g, x, y: -g * special("y1", x),),
    "y1": (lambda g, x, y: g * (special("y0", x) - y / x),),
    "i0": (lambda g, x, y: g * special("i1", x),),
    "i1": (lambda g, x, y: g * (0.5 * (special("i0", x) + special("iv", 2, x))),),
    "i0e": (lambda g, x, y: g * (special("i1e", x) - sign(x) * y),),
    "i1e": (_i1e_partial,),
    "k0": (lambda g, x, y: -g * special("k1", x),),
    "k1": (lambda g, x, y: -g * (special("k0", x) + y / x),),
    "jv": _bessel("jv", 0.5, -0.5),
    "yv": _bessel("yv", 0.5, -0.5),
    "iv": _bessel("iv", 0.5, 0.5),
    "kv": _bessel("kv", -0.5, -0.5),
    "ive": (_by_parameter, _ive_partial),
}
