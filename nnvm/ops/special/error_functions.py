"""Derivatives of the error function and its kin, and of the normal distribution."""

import math

from nnvm._core.graph.node import Entry
from nnvm.ops.elementwise import imag, real, where
from nnvm.ops.special.formulas import (
    ROOT_2,
    ROOT_PI,
    Rules,
    flat_at_infinity,
    is_above,
    is_below,
    partials,
    polynomial,
    size_of,
)
from nnvm.ops.special.operators import erf_partial, special
from nnvm.ops.ufuncs import cos, exp, logical_and, logical_not, sin, square

# From this radius on, so many terms of the asymptotic series of erfcx are exact to rounding.
_ASYMPTOTIC_RADIUS, _ASYMPTOTIC_TERMS = 12, 14
_VOIGT = [2.0 * k * math.prod(range(1, 2 * k, 2)) for k in range(1, _ASYMPTOTIC_TERMS)]


def _asymptotic_slope(ratio: Entry) -> Entry:
    """`sqrt(pi) * x * erfcx(x) - 1`, where `ratio` is `1 / (2 * x**2)`."""
    series = 1 - (2 * _ASYMPTOTIC_TERMS - 1) * ratio
    for term in range(_ASYMPTOTIC_TERMS - 1, 1, -1):
        series = 1 - (2 * term - 1) * ratio * series
    return -ratio * series


def _is_far(x: Entry) -> Entry:
    return is_above(size_of(x), _ASYMPTOTIC_RADIUS)


def _erfcx_slope(x: Entry, y: Entry) -> Entry:
    """`2*x*y - 2/sqrt(pi)`, whose terms cancel for a large `x`."""
    is_far = logical_and(_is_far(x), logical_not(is_below(real(x), 0)))
    far = _asymptotic_slope(0.5 * square(1 / x))
    return where(is_far, far, x * y * ROOT_PI - 1) * (2 / ROOT_PI)


def _wofz_slope(z: Entry, w: Entry) -> Entry:
    return -1j * _erfcx_slope(-1j * z, w)


def _dawsn_slope(x: Entry) -> Entry:
    plain = 1 - 2 * x * special("dawsn", x)
    if x.type.is_complex:
        return plain
    return where(_is_far(x), -_asymptotic_slope(-0.5 * square(1 / x)), plain)


def _voigt_terms(x: Entry, sigma: Entry, gamma: Entry) -> tuple[Entry, Entry]:
    """The profile is the real part of a function of `x + 1j*gamma`. That point, and its slope."""
    point = x + 1j * gamma
    z = point / (sigma * ROOT_2)
    return point, _wofz_slope(z, special("wofz", z)) / (2 * ROOT_PI * square(sigma))


def _voigt_by_sigma(g: Entry, x: Entry, sigma: Entry, gamma: Entry, y: Entry) -> Entry:
    point, slope = _voigt_terms(x, sigma, gamma)
    # Far out those terms cancel, and the profile is a series in (sigma / point)**2.
    far = real(
        1j / math.pi * sigma / point / square(point) * polynomial(square(sigma / point), _VOIGT)
    )
    return g * where(_is_far(point / (sigma * ROOT_2)), far, -(y + real(point * slope)) / sigma)


def _erfinv_partial(g: Entry, x: Entry, y: Entry) -> Entry:
    return g * (ROOT_PI / 2 * exp(square(y)))


def normal_density(x: Entry) -> Entry:
    return exp(-0.5 * square(x)) / (ROOT_2 * ROOT_PI)


def _log_ndtr_slope(x: Entry) -> Entry:
    # In the left tail, the density and its integral both underflow.
    in_tail = ROOT_2 / ROOT_PI / special("erfcx", -x / ROOT_2)
    return where(is_below(real(x), 0), in_tail, normal_density(x) / special("ndtr", x))


def _owens_t_by_height(h: Entry, a: Entry) -> Entry:
    return flat_at_infinity(h, -0.5 * normal_density(h) * special("erf", a * h / ROOT_2))


def _owens_t_by_slant(h: Entry, a: Entry) -> Entry:
    spread = 1 + square(a)
    slope = exp(-0.5 * square(h) * spread) / (2 * math.pi * spread)
    return flat_at_infinity(a, flat_at_infinity(h, slope))


PARTIALS: Rules = {
    "erf": (erf_partial,),
    "erfc": (lambda g, x, y: erf_partial(-g, x, y),),
    "erfcx": partials(lambda x: _erfcx_slope(x, special("erfcx", x))),
    "erfi": partials(lambda x: 2 / ROOT_PI * exp(square(x))),
    "erfinv": (_erfinv_partial,),
    "erfcinv": (lambda g, x, y: _erfinv_partial(-g, x, y),),
    "dawsn": partials(_dawsn_slope),
    "fresnel": partials(
        lambda x: sin(math.pi / 2 * square(x)), lambda x: cos(math.pi / 2 * square(x)), outputs=2
    ),
    "wofz": (lambda g, z, w: g * _wofz_slope(z, w),),
    "voigt_profile": (
        lambda g, x, sigma, gamma, y: g * real(_voigt_terms(x, sigma, gamma)[1]),
        _voigt_by_sigma,
        lambda g, x, sigma, gamma, y: -g * imag(_voigt_terms(x, sigma, gamma)[1]),
    ),
    "ndtr": (lambda g, x, y: g * normal_density(x),),
    "log_ndtr": (lambda g, x, y: g * _log_ndtr_slope(x),),
    "ndtri": (lambda g, x, y: g / normal_density(y),),
    "ndtri_exp": partials(lambda x: 1 / _log_ndtr_slope(special("ndtri_exp", x))),
    "owens_t": partials(_owens_t_by_height, _owens_t_by_slant),
}
