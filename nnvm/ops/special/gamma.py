"""Derivatives of the gamma function, of its ratios, and of the zeta functions."""

import functools
import math
from collections.abc import Callable

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.errors import GradientError
from nnvm.ops.elementwise import where
from nnvm.ops.special.formulas import (
    STIRLING_FROM,
    Operand,
    Rules,
    flat_at_infinity,
    integral_from_zero,
    is_above,
    is_below,
    is_whole,
    log_ratio,
    partials,
    polynomial,
    size_of,
    steep_zero,
)
from nnvm.ops.special.interpolation import derivative_of
from nnvm.ops.special.numerical import Derivatives, Floats, Orders
from nnvm.ops.special.operators import special
from nnvm.ops.ufuncs import (
    cos,
    exp,
    log,
    logical_and,
    logical_not,
    logical_or,
    minimum,
    remainder,
    rint,
    sin,
)

_SHORT_STEP = 1e-3  # relative to the start. Below it, two Gauss points integrate exactly.
_NEAR_POLE = 1e-2


def polygamma(n: int, x: Entry) -> Entry:
    if n == 0:
        return special("psi", x)
    return (-1.0) ** (n + 1) * math.factorial(n) * special("_zeta", n + 1, x)


def psi_less_log(x: Entry) -> Entry:
    """`psi(x) - log(x)`, whose terms cancel for a large `x`."""
    series = polynomial(1 / (x * x), [-1 / 12, 1 / 120, -1 / 252, 1 / 240, -1 / 132]) / x
    return where(is_below(x, STIRLING_FROM), polygamma(0, x) - log(x), (series - 0.5) / x)


def polygamma_gap(n: int, x: Entry, step: Operand) -> Entry:
    """`polygamma(n, x + step) - polygamma(n, x)`, with its digits for a short step too."""
    end = x + step
    gap = polygamma(n, end) - polygamma(n, x)
    if n == 0:
        large = log_ratio(end, x, step) + (psi_less_log(end) - psi_less_log(x))
        gap = where(is_above(minimum(x, end), STIRLING_FROM), large, gap)
    is_short = logical_and(is_above(x, 0), is_below(size_of(step / x), _SHORT_STEP))
    return where(is_short, integral_from_zero(lambda t: polygamma(n + 1, x + t), step), gap)


def _psi_partial(g: Entry, x: Entry, y: Entry) -> Entry:
    if x.type.is_complex:
        raise GradientError("digamma has a derivative for real numbers only")
    return g * polygamma(1, x)


def _sin_cos_pi(x: Entry) -> tuple[Entry, Entry]:
    """Of `pi * x`. The sine is exactly 0 at whole numbers."""
    whole = rint(x)
    sign = 1 - 2 * remainder(whole, 2)
    return sign * sin(math.pi * (x - whole)), sign * cos(math.pi * (x - whole))


def _is_near_pole(x: Entry) -> Entry:
    return logical_and(is_below(x, 0.5), is_below(size_of(x - rint(x)), _NEAR_POLE))


def _reflected_slope(x: Entry, size: Callable[[Entry], Entry]) -> Entry:
    """That of `c * rgamma(x)` at and near its zeros, where `size(z)` is `c * gamma(z)`."""
    x = where(is_below(x, 0.5), x, 0)  # or SciPy could report a pole where this goes unused
    sine, cosine = _sin_cos_pi(x)
    return size(1 - x) * (cosine - special("psi", 1 - x) * sine / math.pi)


def _rgamma_slope(x: Entry) -> Entry:
    plain = -special("rgamma", x) * special("psi", x)
    if x.type.is_complex:
        return plain
    reflected = _reflected_slope(x, functools.partial(special, "gamma"))
    return where(_is_near_pole(x), reflected, flat_at_infinity(x, plain))


def _psi_gap(x: Entry, step: Entry) -> Entry:
    """On the left it is reflected, since a whole step makes the poles at its two ends cancel."""
    end = x + step
    poles = math.pi * _sin_cos_pi(step)[0] / _sin_cos_pi(x)[0] / _sin_cos_pi(end)[0]
    poles = where(logical_and(is_whole(x), is_whole(step)), steep_zero(step), poles)
    is_left = logical_and(is_below(x, 0), is_below(end, 0.5))
    gap = polygamma_gap(0, where(is_left, 1 - x, x), where(is_left, -step, step))
    return where(is_left, gap + poles, gap)


def _is_near_zero(below: Entry, above: Entry) -> Entry:
    """Whether `gamma(above) / gamma(below)` is near 0, with a pole in the denominator only."""
    only_below = logical_and(is_whole(below), logical_not(is_whole(above)))
    is_finite = logical_or(logical_not(_is_near_pole(above)), only_below)
    return logical_and(_is_near_pole(below), is_finite)


def _poch_by_start(z: Entry, m: Entry) -> Entry:
    value, end = special("poch", z, m), z + m
    reflected = _reflected_slope(z, lambda w: exp(special("gammaln", w) + special("gammaln", end)))
    at_zero = special("gammasgn", end) * reflected + value * special("psi", end)
    return where(_is_near_zero(z, end), at_zero, value * _psi_gap(z, m))


def _binom_near_zero(n: Entry, own: Entry) -> Entry:
    """The slope of `gamma(n + 1) / (gamma(own) * gamma(n + 2 - own))` through `gamma(own)`."""
    return _reflected_slope(own, lambda z: special("beta", z, n + 1))


def _binom_by_total(n: Entry, k: Entry) -> Entry:
    value, rest = special("binom", n, k), n - k + 1
    at_zero = _binom_near_zero(n, rest) + value * special("psi", n + 1)
    return where(_is_near_zero(rest, n + 1), at_zero, value * _psi_gap(rest, k))


def _binom_by_choice(n: Entry, k: Entry) -> Entry:
    value, chosen, rest = special("binom", n, k), k + 1, n - k + 1
    too_many = -_binom_near_zero(n, rest) - value * special("psi", chosen)
    too_few = _binom_near_zero(n, chosen) + value * special("psi", rest)
    plain = value * polygamma_gap(0, chosen, n - 2 * k)
    return where(_is_near_pole(rest), too_many, where(_is_near_pole(chosen), too_few, plain))


def _betaln_slope(a: Entry, b: Entry) -> Entry:
    return -polygamma_gap(0, a, b)


def _zeta_radius(s: Floats, growth: Floats | float) -> Floats:
    """It keeps well clear of the pole at 1."""
    return np.minimum(np.abs(s - 1) / 6, 1 / growth)


def _evaluate_hurwitz(orders: Orders, s: Floats, q: Floats) -> Floats:
    # The first term may dwarf the others and hardly change, so it is differentiated apart.
    (order,) = orders
    rest = derivative_of("zeta", order, _zeta_radius(s, 1 + np.log1p(q)), s, q + 1)
    result: Floats = (-np.log(q)) ** order * q**-s + rest
    return result


def _hurwitz_by_offset(orders: Orders, s: Entry, q: Entry) -> Entry:
    (order,) = orders
    lower = _HURWITZ((order - 1,), s + 1, q) if order > 1 else special("_zeta", s + 1, q)
    return -s * _HURWITZ(orders, s + 1, q) - order * lower


def _evaluate_riemann(orders: Orders, s: Floats) -> Floats:
    slope = derivative_of("zetac", orders[0], _zeta_radius(s, 1.0), s)
    return np.where(s == np.inf, 0, slope)


_HURWITZ: Derivatives = Derivatives("hurwitz_zeta", 1, _evaluate_hurwitz, [_hurwitz_by_offset])
_RIEMANN = Derivatives("zeta", 1, _evaluate_riemann)


PARTIALS: Rules = {
    "gamma": (lambda g, x, y: g * (y * special("psi", x)),),
    "gammaln": (lambda g, x, y: g * special("psi", x),),
    "loggamma": (lambda g, x, y: g * special("psi", x),),
    "gammasgn": (None,),
    "psi": (_psi_partial,),  # also `digamma`
    "rgamma": partials(_rgamma_slope),
    "poch": partials(_poch_by_start, lambda z, m: special("poch", z, m) * special("psi", z + m)),
    "binom": partials(_binom_by_total, _binom_by_choice),
    "betaln": partials(_betaln_slope, lambda a, b: _betaln_slope(b, a)),
    "beta": partials(
        lambda a, b: special("beta", a, b) * _betaln_slope(a, b),
        lambda a, b: special("beta", a, b) * _betaln_slope(b, a),
    ),
    "_zeta": partials(_HURWITZ.by(0), lambda s, q: -s * special("_zeta", s + 1, q)),
    "_riemann_zeta": partials(_RIEMANN.by(0)),
    "zetac": partials(_RIEMANN.by(0)),
}
