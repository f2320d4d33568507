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
    Rule,
    Rules,
    Slope,
    flat_at_infinity,
    in_double,
    is_above,
    is_at,
    is_below,
    negated,
    partials,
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
from nnvm.ops.ufuncs import exp, floor, log, log1p, logical_or, minimum, sqrt, square

Slopes = Sequence[Slope]

# Fisher's expansion of Student's distribution, in powers of t**2, for 1/df and 1/df**2.
_FISHER_TAIL = ([1 / 4, 1 / 4], [-3 / 96, -5 / 96, -7 / 96, 3 / 96])
_FISHER_DENSITY = ([-1 / 4, -2 / 4, 1 / 4], [3 / 96, 12 / 96, 30 / 96, -28 / 96, 3 / 96])
_NEARLY_NORMAL = 1e5  # times 1 + t**4, the degrees of freedom from which that is exact enough
_NEAR_MIDDLE = 1e-4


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


def _variance_ratio_slope(position: int, top: Entry, bottom: Entry, f: Entry) -> Entry:
    """Of the F distribution, by either count of degrees of freedom or by the point."""
    total = top * f + bottom
    x, y = top * f / total, bottom / total
    arguments = top / 2, bottom / 2, x, y
    density = beta_density(*arguments)
    if position == 2:
        return flat_at_infinity(f, density * y * (top / total))
    if position == 0:
        slope = beta_by_a(*arguments) / 2 + x * y * density / top
    else:
        slope = beta_by_b(*arguments) / 2 - x * y * density / bottom
    return flat_at_infinity(f, zero_at_edge(f, density, slope))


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
    "gammaincinv": (_GAMMA, (0, None)),
    "gammainccinv": (_upper(_GAMMA), (0, None)),
    "chdtri": (_upper(_CHI_SQUARE), (0, None)),
    "chdtriv": (_CHI_SQUARE, (None, 1)),
    "gdtria": (_SCALED_GAMMA, (None, 1, 2)),
    "gdtrib": (_SCALED_GAMMA, (0, None, 2)),
    "gdtrix": (_SCALED_GAMMA, (0, 1, None)),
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
    "stdtr": partials(*_STUDENT),
    "betaincinv": partials(*_BETA_QUANTILE),
    "betainccinv": partials(
        *_beta_inverse("betainccinv", "betaincinv", _upper(_BETA_WITH_COMPLEMENT))
    ),
    "_beta_ppf": partials(*(_with_chance_first(_BETA_QUANTILE[n]) for n in (2, 0, 1))),
    # Quantiles of counts are step functions.
    **dict.fromkeys(("_binom_ppf", "_binom_isf", "_nbinom_ppf", "_nbinom_isf"), (None,) * 3),
}
