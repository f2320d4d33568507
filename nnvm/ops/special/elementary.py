"""Derivatives of SciPy's elementary functions: transforms, entropies, losses and degrees."""

import math

from nnvm._core.graph.node import Entry
from nnvm.ops.elementwise import where
from nnvm.ops.special.formulas import (
    Rules,
    is_above,
    is_at,
    is_below,
    log_ratio,
    only_where,
    partials,
    polynomial,
    series_near_zero,
    size_of,
    steep_zero,
)
from nnvm.ops.special.operators import special
from nnvm.ops.ufuncs import (
    equal,
    exp,
    hypot,
    log,
    log1p,
    logical_and,
    logical_not,
    maximum,
    minimum,
    power,
    sin,
    sqrt,
    square,
)

_DEGREE = math.pi / 180

# Taylor series of the slopes of expm1(z) / z and log1p(z) / z.
_SERIES_RADIUS = 0.1
_EXPREL_SLOPE = [(k + 1) / math.factorial(k + 2) for k in range(12)]
_LOGREL_SLOPE = [(-1) ** (k + 1) * (k + 1) / (k + 2) for k in range(18)]


def _ratio_or_zero(x: Entry, y: Entry) -> Entry:
    """`x / y`, but 0 at (0, 0), since `xlogy(0, y)` is 0 for every `y`."""
    return x / where(logical_and(equal(x, 0), equal(y, 0)), 1, y)


def _if_not_negative(slope: Entry, x: Entry) -> Entry:
    return only_where(logical_not(is_below(x, 0)), slope)


def _kl_div_by_model(x: Entry, y: Entry) -> Entry:
    # The first form keeps its digits where x is near y, and the second those of its derivative.
    is_close = is_below(size_of(y - x), y / 2)
    slope = where(is_close, (y - x) / y, 1 - _ratio_or_zero(x, y))
    return _if_not_negative(slope, minimum(x, y))


def _rise(z: Entry) -> Entry:
    """`z * exp(z) - expm1(z)`, which is `z**2` times the slope of `exprel`."""
    return where(is_at(z, -math.inf), 1, exp(z) * (z - 1) + 1)


def _exprel_slope(x: Entry) -> Entry:
    return series_near_zero(x, _SERIES_RADIUS, _EXPREL_SLOPE, _rise(x) / x / x)


def _boxcox_by_exponent(base: Entry, logarithm: Entry, exponent: Entry) -> Entry:
    z = exponent * logarithm
    near = square(logarithm) * polynomial(z, _EXPREL_SLOPE)
    rise = where(logical_and(is_at(base, 0), is_above(exponent, 0)), 1 + steep_zero(base), _rise(z))
    return where(is_below(size_of(z), _SERIES_RADIUS), near, rise / square(exponent))


def _inv_boxcox_by_point(y: Entry, exponent: Entry) -> Entry:
    base = 1 + exponent * y
    # Only the power is defined where the base is 0.
    steep = power(base, 1 / exponent - 1)
    return where(is_below(base, 0.5), steep, special("inv_boxcox", y, exponent) / base)


def _inv_boxcox_by_exponent(y: Entry, exponent: Entry) -> Entry:
    z = exponent * y
    slope = series_near_zero(z, _SERIES_RADIUS, _LOGREL_SLOPE, (z / (1 + z) - log1p(z)) / z / z)
    return special("inv_boxcox", y, exponent) * square(y) * slope


def _huber_by_width(delta: Entry, r: Entry) -> Entry:
    return _if_not_negative(maximum(maximum(r, -r) - delta, 0), delta)


def _huber_by_residual(delta: Entry, r: Entry) -> Entry:
    return _if_not_negative(minimum(maximum(r, -delta), delta), delta)


def _pseudo_huber_by_width(delta: Entry, r: Entry) -> Entry:
    radius = hypot(delta, r)
    excess = r * (r / (radius + delta))
    return _if_not_negative(excess * (excess / radius), delta)


def _pseudo_huber_by_residual(delta: Entry, r: Entry) -> Entry:
    # Each form divides by the larger of the two, or its derivative would cancel.
    inner = r / sqrt(1 + square(r / delta))
    outer = where(is_below(r, 0), -delta, delta) / sqrt(1 + square(delta / r))
    return _if_not_negative(where(is_below(size_of(r), delta), inner, outer), delta)


def _powm1_by_exponent(x: Entry, y: Entry) -> Entry:
    is_void = logical_and(is_at(x, 0), is_above(y, 0))
    return where(is_void, steep_zero(x), power(x, y) * log(x))


PARTIALS: Rules = {
    "expit": (lambda g, x, y: g * (y * special("expit", -x)),),
    "log_expit": (lambda g, x, y: g * special("expit", -x),),
    "logit": (lambda g, x, y: g / (x * (1 - x)),),
    "xlogy": (lambda g, x, y, z: g * log(y), lambda g, x, y, z: g * _ratio_or_zero(x, y)),
    "xlog1py": (lambda g, x, y, z: g * log1p(y), lambda g, x, y, z: g * _ratio_or_zero(x, 1 + y)),
    "entr": (lambda g, x, y: -g * (log(x) + 1),),
    "rel_entr": partials(
        lambda x, y: _if_not_negative(log_ratio(x, y, x - y) + 1, minimum(x, y)),
        lambda x, y: _if_not_negative(-_ratio_or_zero(x, y), minimum(x, y)),
    ),
    "kl_div": partials(
        lambda x, y: _if_not_negative(log_ratio(x, y, x - y), minimum(x, y)), _kl_div_by_model
    ),
    "huber": partials(_huber_by_width, _huber_by_residual),
    "pseudo_huber": partials(_pseudo_huber_by_width, _pseudo_huber_by_residual),
    "boxcox": partials(
        lambda x, exponent: _if_not_negative(power(x, exponent - 1), x),
        lambda x, exponent: _boxcox_by_exponent(x, log(x), exponent),
    ),
    "boxcox1p": partials(
        lambda x, exponent: where(
            is_below(x, -0.5),
            _if_not_negative(power(1 + x, exponent - 1), 1 + x),
            exp((exponent - 1) * log1p(x)),
        ),
        lambda x, exponent: _boxcox_by_exponent(1 + x, log1p(x), exponent),
    ),
    "inv_boxcox": partials(_inv_boxcox_by_point, _inv_boxcox_by_exponent),
    "inv_boxcox1p": partials(_inv_boxcox_by_point, _inv_boxcox_by_exponent),
    "exprel": partials(_exprel_slope),
    "expm1": (lambda g, x, y: g * exp(x),),
    "log1p": (lambda g, x, y: g / (1 + x),),
    "cosm1": (lambda g, x, y: -g * sin(x),),
    "powm1": partials(lambda x, y: y * power(x, y - 1), _powm1_by_exponent),
    "cbrt": (lambda g, x, y: g / (3 * square(y)),),
    "exp2": (lambda g, x, y: g * (y * math.log(2)),),
    "exp10": (lambda g, x, y: g * (y * math.log(10)),),
    "round": (None,),
    "sindg": partials(lambda x: _DEGREE * special("cosdg", x)),
    "cosdg": partials(lambda x: -_DEGREE * special("sindg", x)),
    "tandg": partials(lambda x: _DEGREE / square(special("cosdg", x))),
    "cotdg": partials(lambda x: -_DEGREE / square(special("sindg", x))),
    "radian": (
        lambda g, *_: g * _DEGREE,
        lambda g, *_: g * (_DEGREE / 60),
        lambda g, *_: g * (_DEGREE / 3600),
    ),
}
