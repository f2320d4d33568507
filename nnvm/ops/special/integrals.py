"""Derivatives of the exponential and trigonometric integrals, the dilogarithm and Lambert's W."""

import math

from nnvm._core.graph.node import Entry
from nnvm.ops.elementwise import where
from nnvm.ops.special.formulas import (
    Rules,
    flat_at_infinity,
    is_below,
    partials,
    refused,
    series_near_zero,
    size_of,
)
from nnvm.ops.special.operators import special
from nnvm.ops.ufuncs import cos, cosh, exp, log, maximum, sin, sinh, square

_SERIES_RADIUS = 0.1
_SINHC = [1 / math.factorial(2 * k + 1) for k in range(8)]  # sinh(x) / x, in powers of x**2
_SPENCE_SLOPE = [-1 / (k + 1) for k in range(18)]  # in powers of 1 - x


def _expn_slope(n: Entry, x: Entry) -> Entry:
    lowest = flat_at_infinity(x, exp(-x) / x * (1 + 1 / x))
    return -where(is_below(n, 1), lowest, special("expn", maximum(n - 1, 0), x))


def _sine_integral_slope(x: Entry) -> Entry:
    return series_near_zero(-square(x), _SERIES_RADIUS, _SINHC, flat_at_infinity(x, sin(x) / x))


def _lambertw_slope(z: Entry, branch: Entry, tolerance: Entry) -> Entry:
    w = special("_lambertw", z, branch, tolerance)
    # The first form holds at 0. The second does not magnify the error of a large w.
    slope = where(is_below(size_of(w), 1), exp(-w), w / z) / (1 + w)
    return flat_at_infinity(z, slope)


def _wrightomega_slope(z: Entry) -> Entry:
    w = special("wrightomega", z)
    return where(is_below(size_of(w), 1), w / (1 + w), 1 - 1 / (1 + w))


PARTIALS: Rules = {
    "exp1": (lambda g, x, y: -g * (exp(-x) / x),),
    "expi": (lambda g, x, y: g * (exp(x) / x),),
    "expn": partials(refused, _expn_slope),
    "sici": partials(_sine_integral_slope, lambda x: flat_at_infinity(x, cos(x) / x), outputs=2),
    "shichi": partials(
        lambda x: series_near_zero(square(x), _SERIES_RADIUS, _SINHC, sinh(x) / x),
        lambda x: cosh(x) / x,
        outputs=2,
    ),
    "spence": partials(
        lambda x: series_near_zero(1 - x, _SERIES_RADIUS, _SPENCE_SLOPE, log(x) / (1 - x))
    ),
    "_lambertw": partials(_lambertw_slope, None, None),
    "wrightomega": partials(_wrightomega_slope),
}
