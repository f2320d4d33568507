"""Derivatives of the distribution functions that are incomplete gamma or beta functions.

Each distribution is a tuple of slopes. Those of its upper tail and its inverses follow from that.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.ops.elementwise import cast, where
from nnvm.ops.special.error_functions import normal_density
from nnvm.ops.special.formulas import (
    Operand,
    Rule,
    Rules,
    Slope,
    deviance,
    flat_at_infinity,
    in_double,
    is_above,
    is_at,
    is_below,
    negated,
    only_where,
    partials,
    passing_on,
    polynomial,
    refused,
    size_of,
    steep_zero,
)
from nnvm.ops.special.gamma import polygamma_gap
from nnvm.ops.special.incomplete import (
    beta_by_a,
    beta_by_b,
    beta_density,
    gamma_by_a,
    gamma_density,
    times_density,
    zero_at_edge,
)
from nnvm.ops.special.operators import special
from nnvm.ops.ufuncs import (
    exp,
    floor,
    log,
    log1p,
    logical_and,
    logical_not,
    logical_or,
    minimum,
    power,
    sqrt,
    square,
)

Slopes = Sequence[Slope]

# Fisher's expansion of Student's distribution, in powers of t**2, for 1/df and 1/df**2.
_FISHER_TAIL = ([1 / 4, 1 / 4], [-3 / 96, -5 / 96, -7 / 96, 3 / 96])
_FISHER_DENSITY = ([-1 / 4, -2 / 4, 1 / 4], [3 / 96, 12 / 96, 30 / 96, -28 / 96, 3 / 96])
_NEARLY_NORMAL = 1e5  # times 1 + t**4, the degrees of freedom from which that is exact enough
_NEAR_MIDDLE = 1e-4
_MOST_CANCELLATION = 1.2e6  # the ratio of the terms of a slope to their sum

# The Cornish-Fisher expansion of a gamma quantile: a + z * sqrt(a) + (z**2 - 1) / 3, and then for
# each power of 1 / sqrt(a) a polynomial in the normal quantile z and its divisor.
_CORNISH_FISHER = (
    ([0, -7, 0, 1], 36),
    ([16, 0, -7, 0, -3], 810),
    ([0, -433, 0, 256, 0, 9], 38880),
    ([1472, 0, -923, 0, -243, 0, 12], 204120),
    ([0, 289717, 0, 289517, 0, -4353, 0, -3753], 146966400),
)
_LARGE_SHAPE = 1e3  # times 1 + z**2, the shape from which that is exact enough


_differentiable_where = passing_on(
    "differentiable_where", lambda g, value, holds, y: only_where(holds, g), None
)


def _upper(slopes: Slopes) -> Slopes:
    return [negated(slope) for slope in slopes]


def _inverse_slope(
    slopes: Slopes, unknown: int, position: int | None, chance: Entry, arguments: Sequence[Entry]
) -> Entry:
    """How argument `unknown` moves with the one at `position`, or else with the `chance`."""
    if position is None:
        return 1 / slopes[unknown](*arguments)
    slope = -slopes[position](*arguments) / slopes[unknown](*arguments)
    # The ends of the support stay where they are.
    is_end = logical_or(is_at(chance, 0), is_at(chance, 1))
    return where(is_end, steep_zero(chance), slope)


def _inverse(name: str, slopes: Slopes, layout: Sequence[int | None]) -> Rule:
    """`layout` tells which argument of the distribution each input is. None is the probability."""
    (unknown,) = set(range(len(slopes))) - set(layout)

    def slope(position: int | None, *inputs: Entry) -> Entry:
        known = dict(zip(layout, inputs, strict=True)) | {unknown: special(name, *inputs)}
        arguments = [known[n] for n in range(len(slopes))]
        return _inverse_slope(slopes, unknown, position, known[None], arguments)

    return partials(*(functools.partial(slope, position) for position in layout))


def _gamma_inverse(name: str, side: int) -> Slopes:
    """`side` is 1 for the inverse of the lower tail, and -1 for that of the upper one."""

    def by_shape(a: Entry, chance: Entry) -> Entry:
        general = _inverse_slope(_GAMMA, 1, 0, chance, (a, special(name, a, chance)))
        # For a large shape that is nearly 1, and its own derivative cancels.
        z = side * special("ndtri", chance)
        expansion = 1 + z / 2 / sqrt(a)
        for k, (terms, divisor) in enumerate(_CORNISH_FISHER, 1):
            expansion -= k / 2 / divisor * polynomial(z, terms) * power(a, -k / 2 - 1)
        return where(is_above(a, _LARGE_SHAPE * (1 + square(z))), expansion, general)

    return by_shape, lambda a, chance: side / gamma_density(a, special(name, a, chance))


def _beta_inverse(name: str, mirrored: str, slopes: Slopes) -> Slopes:
    """The `mirrored` inverse gives `1 - x`, with the digits that `x` lacks near 1."""

    def slope(position: int | None, a: Entry, b: Entry, chance: Entry) -> Entry:
        arguments = a, b, special(name, a, b, chance), special(mirrored, b, a, chance)
        return _inverse_slope(slopes, 2, position, chance, arguments)

    return [functools.partial(slope, position) for position in (0, 1, None)]


def _with_chance_first(slope: Slope) -> Slope:
    return lambda chance, a, b: slope(a, b, chance)


def _with_complement(slope: Slope) -> Slope:
    return lambda a, b, x: slope(a, b, x, 1 - x)


def _variance_ratio_by_bottom(a: Entry, b: Entry, x: Entry, y: Entry) -> Entry:
    """The slope of `betainc(a, b, x)` by `b`, where `x` is `a * f / (a * f + b)` and `f` stays."""

    def general(a: Entry) -> Entry:
        return beta_by_b(a, b, x, y) - x * y * beta_density(a, b, x, y) / b

    # Near 0 those terms cancel if a is 1. So the first term of the power series is taken apart.
    score = (
        polygamma_gap(0, b + 1, a - 1) - (a - 1) / b + x * a / b - deviance(in_double(1.0), y, -x)
    )
    near = x * y * beta_density(a, b, x, y) / a * score + general(a + 1)
    return where(is_below((a + b) * x, 0.01 * y), near, general(a))


def _variance_ratio_density(a: Entry, b: Entry, f: Entry, factor: Operand, general: Entry) -> Entry:
    """Near 0 and with `a` near 1 it hardly changes with `b`, and no factor of this form does."""
    ratio = a * f / b
    near = a * special("rgamma", a) * power(ratio, a - 1) * special("poch", b + 1, a - 1)
    is_near = logical_and(is_above(minimum(f, b), 0), is_below((a + b) * ratio, 0.01))
    is_near = logical_and(is_near, is_below(size_of(a - 1), 0.1))
    return where(is_near, factor * near * exp(-(a + b) * log1p(ratio)), general)


def _variance_ratio_slope(position: int, top: Entry, bottom: Entry, f: Entry) -> Entry:
    """Of the F distribution, by either count of degrees of freedom or by the point."""
    # A derivative by a huge count is NaN, as it cancels unless the point is far in a tail.
    limit = _MOST_CANCELLATION * (1 + size_of(top * bottom * (f - 1) / (top * f + bottom)))
    holds = [logical_not(is_above(count, limit)) for count in (top, bottom)]
    top, bottom = map(_differentiable_where, (top, bottom), holds)
    total = top * f + bottom
    a, b, x, y = top / 2, bottom / 2, top * f / total, bottom / total
    density = beta_density(a, b, x, y)
    if position == 2:
        left = _variance_ratio_density(a, b, f, 1.0, density * y * (top / total))
        return flat_at_infinity(f, _variance_ratio_density(b, a, 1 / f, 1 / square(f), left))
    slope = (
        _variance_ratio_by_bottom(a, b, x, y)
        if position
        else -_variance_ratio_by_bottom(b, a, y, x)
    )
    return flat_at_infinity(f, zero_at_edge(f, density, only_where(holds[position], slope / 2)))


def _is_nearly_normal(df: Entry, t: Entry) -> Entry:
    return is_above(df, _NEARLY_NORMAL * (1 + square(square(t))))


def _student_density(df: Entry, t: Entry) -> Entry:
    logarithm = -special("betaln", df / 2, 0.5) - (df + 1) / 2 * log1p(square(t) / df)
    first, second = (polynomial(square(t), terms) for terms in _FISHER_DENSITY)
    expansion = normal_density(t) * (1 + (first + second / df) / df)
    density = where(_is_nearly_normal(df, t), expansion, exp(logarithm - log(df) / 2))
    return flat_at_infinity(t, density)


def _student_by_freedom(df: Entry, t: Entry) -> Entry:
    # The square of t has an F distribution.
    folded = _variance_ratio_slope(1, in_double(1.0), df, square(t))
    general = where(is_below(t, 0), -0.5, 0.5) * folded

    # That hides how smooth it is at 0, where Gauss's rule integrates the density's derivative.
    node = t / math.sqrt(3)
    ratio = square(node) / df
    score = polygamma_gap(0, df / 2, 0.5) - log1p(ratio) + (ratio - 1 / df) / (1 + ratio)
    middle = t * _student_density(df, node) * score / 2
    is_in_middle = is_below(size_of(t), _NEAR_MIDDLE * sqrt(minimum(df, 1)))

    # The terms of both cancel as the distribution nears the normal one.
    first, second = (polynomial(square(t), terms) for terms in _FISHER_TAIL)
    expansion = normal_density(t) * t * (first + 2 * second / df) / square(df)
    return where(_is_nearly_normal(df, t), expansion, where(is_in_middle, middle, general))


def _binomial_by_chance(k: Entry, n: Entry, p: Entry) -> Entry:
    return where(is_below(k, n), -beta_density(k + 1, n - k, p, 1 - p), 0)


def _whole(count: Entry) -> Entry:
    return floor(cast(count, np.dtype(np.float64)))


def _scaled_gamma_by_rate(rate: Entry, shape: Entry, x: Entry) -> Entry:
    return flat_at_infinity(x, times_density(x, gamma_density(shape, rate * x)))


_GAMMA: Slopes = (gamma_by_a, gamma_density)
_CHI_SQUARE: Slopes = (
    lambda df, x: gamma_by_a(df / 2, x / 2) / 2,
    lambda df, x: gamma_density(df / 2, x / 2) / 2,
)
_SCALED_GAMMA: Slopes = (
    _scaled_gamma_by_rate,
    lambda rate, shape, x: flat_at_infinity(x, gamma_by_a(shape, rate * x)),
    lambda rate, shape, x: flat_at_infinity(x, rate * gamma_density(shape, rate * x)),
)
_GAMMA_QUANTILE = _gamma_inverse("gammaincinv", 1)
_UPPER_GAMMA_QUANTILE = _gamma_inverse("gammainccinv", -1)
_POISSON: Slopes = (refused, lambda k, mean: -gamma_density(_whole(k) + 1, mean))
_BETA_WITH_COMPLEMENT: Slopes = (beta_by_a, beta_by_b, beta_density)
_BETA: Slopes = [_with_complement(slope) for slope in _BETA_WITH_COMPLEMENT]
_BETA_QUANTILE = _beta_inverse("betaincinv", "betainccinv", _BETA_WITH_COMPLEMENT)
_VARIANCE_RATIO: Slopes = [functools.partial(_variance_ratio_slope, n) for n in range(3)]
_STUDENT: Slopes = (_student_by_freedom, _student_density)
_BINOMIAL: Slopes = (refused, refused, lambda k, n, p: _binomial_by_chance(_whole(k), _whole(n), p))
_NEGATIVE_BINOMIAL: Slopes = (
    refused,
    refused,
    lambda k, n, p: beta_density(_whole(n), _whole(k) + 1, p, 1 - p),
)
# Those that `scipy.stats` calls do not round their counts.
_SMOOTH_BINOMIAL: Slopes = (refused, refused, _binomial_by_chance)
_SMOOTH_NEGATIVE_BINOMIAL: Slopes = (
    refused,
    lambda k, n, p: beta_by_a(n, k + 1, p, 1 - p),
    lambda k, n, p: beta_density(n, k + 1, p, 1 - p),
)


def _shape_slope(is_by_point: bool, a: Entry, chance: Entry) -> Entry:
    """How the shape of a gamma distribution moves with one of its quantiles, or that chance."""
    by_shape, by_chance = _GAMMA_QUANTILE
    return (1 if is_by_point else -by_chance(a, chance)) / by_shape(a, chance)


_TAILS = {
    ("gammainc", "gammaincc"): _GAMMA,
    ("chdtr", "chdtrc"): _CHI_SQUARE,
    ("gdtr", "gdtrc"): _SCALED_GAMMA,
    ("pdtr", "pdtrc"): _POISSON,
    ("betainc", "betaincc"): _BETA,
    ("fdtr", "fdtrc"): _VARIANCE_RATIO,
    ("bdtr", "bdtrc"): _BINOMIAL,
    ("nbdtr", "nbdtrc"): _NEGATIVE_BINOMIAL,
    ("_binom_cdf", "_binom_sf"): _SMOOTH_BINOMIAL,
    ("_nbinom_cdf", "_nbinom_sf"): _SMOOTH_NEGATIVE_BINOMIAL,
}
_INVERSES: dict[str, tuple[Slopes, Sequence[int | None]]] = {
    "gdtria": (_SCALED_GAMMA, (None, 1, 2)),
    "pdtri": (_POISSON, (0, None)),
    "btdtria": (_BETA, (None, 1, 2)),
    "btdtrib": (_BETA, (0, None, 2)),
    "fdtri": (_VARIANCE_RATIO, (0, 1, None)),
    "stdtrit": (_STUDENT, (0, None)),
    "bdtri": (_BINOMIAL, (0, 1, None)),
    "nbdtri": (_NEGATIVE_BINOMIAL, (0, 1, None)),
}

PARTIALS: Rules = {
    **{lower: partials(*slopes) for (lower, _), slopes in _TAILS.items()},
    **{upper: partials(*_upper(slopes)) for (_, upper), slopes in _TAILS.items()},
    **{name: _inverse(name, *definition) for name, definition in _INVERSES.items()},
    "gammaincinv": partials(*_GAMMA_QUANTILE),
    "gammainccinv": partials(*_UPPER_GAMMA_QUANTILE),
    "chdtri": partials(
        lambda df, chance: _UPPER_GAMMA_QUANTILE[0](df / 2, chance),
        lambda df, chance: 2 * _UPPER_GAMMA_QUANTILE[1](df / 2, chance),
    ),
    "gdtrix": partials(
        lambda rate, a, chance: -special("gammaincinv", a, chance) / square(rate),
        lambda rate, a, chance: _GAMMA_QUANTILE[0](a, chance) / rate,
        lambda rate, a, chance: _GAMMA_QUANTILE[1](a, chance) / rate,
    ),
    "chdtriv": partials(
        lambda p, x: 2 * _shape_slope(False, special("chdtriv", p, x) / 2, p),
        lambda p, x: _shape_slope(True, special("chdtriv", p, x) / 2, p),
    ),
    "gdtrib": partials(
        lambda rate, p, x: x * _shape_slope(True, special("gdtrib", rate, p, x), p),
        lambda rate, p, x: _shape_slope(False, special("gdtrib", rate, p, x), p),
        lambda rate, p, x: rate * _shape_slope(True, special("gdtrib", rate, p, x), p),
    ),
    "stdtr": partials(*_STUDENT),
    "betaincinv": partials(*_BETA_QUANTILE),
    "betainccinv": partials(
        *_beta_inverse("betainccinv", "betaincinv", _upper(_BETA_WITH_COMPLEMENT))
    ),
    "_beta_ppf": partials(*(_with_chance_first(_BETA_QUANTILE[n]) for n in (2, 0, 1))),
    # Quantiles of counts are step functions.
    **dict.fromkeys(("_binom_ppf", "_binom_isf", "_nbinom_ppf", "_nbinom_isf"), (None,) * 3),
}
