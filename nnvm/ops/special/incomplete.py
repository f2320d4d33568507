"""The slopes of the regularised incomplete gamma and beta functions.

The beta function takes `y = 1 - x` as well, since its callers know that to more digits than a
subtraction would give.
"""

import functools
from collections.abc import Callable

from nnvm._core.graph.node import Entry
from nnvm.ops.elementwise import stop_gradient, where
from nnvm.ops.special.formulas import (
    LOG_ROOT_2PI,
    deviance,
    flat_at_infinity,
    is_above,
    is_at,
    is_below,
    log_ratio,
    only_where,
    steep_zero,
    stirling_error,
)
from nnvm.ops.special.gamma import polygamma, polygamma_gap, psi_less_log
from nnvm.ops.special.numerical import Derivatives, Orders
from nnvm.ops.special.operators import special
from nnvm.ops.special.tail_integrals import (
    beta_by_shapes,
    gamma_by_shape,
    orders_up_to,
    relative_derivative,
)
from nnvm.ops.ufuncs import exp, log, log1p, logical_and, logical_not, minimum, power

# Nearer to the edge, a density is written with a power, whose derivatives hold at the edge too.
# Elsewhere it is written with Stirling's formula, in which large shapes do not cancel.
_NEAR_EDGE = 1e-3


def _if_valid(density: Entry, point: Entry, shape: Entry) -> Entry:
    return only_where(logical_and(logical_not(is_below(point, 0)), is_above(shape, 0)), density)


def gamma_density(a: Entry, x: Entry) -> Entry:
    near = power(x, a - 1) * exp(-x - special("gammaln", a))
    logarithm = log(a) / 2 - deviance(a, x, x - a) - stirling_error(a)
    far = flat_at_infinity(x, exp(logarithm - log(x) - LOG_ROOT_2PI))
    return _if_valid(where(is_below(x, _NEAR_EDGE), near, far), x, a)


def beta_density(a: Entry, b: Entry, x: Entry, y: Entry) -> Entry:
    total, is_left = a + b, is_below(x, y)
    gap, own, other = where(is_left, x, y), where(is_left, a, b), where(is_left, b, a)
    scale = stop_gradient(total + 1)  # which keeps both factors in range
    logarithm = (other - 1) * log1p(-gap) - (own - 1) * log(scale) - special("betaln", a, b)
    near = power(scale * gap, own - 1) * exp(logarithm)

    excess = b * x - a * y
    logarithm = -deviance(a, total * x, excess) - deviance(b, total * y, -excess)
    logarithm += stirling_error(total) - stirling_error(a) - stirling_error(b)
    far = exp(logarithm + log(a * (b / total)) / 2 - LOG_ROOT_2PI) / (x * y)
    return _if_valid(where(is_below(scale * gap, _NEAR_EDGE), near, far), gap, minimum(a, b))


def zero_at_edge(gap: Entry, density: Entry, slope: Entry) -> Entry:
    """A slope by a shape is 0 at an edge, also where the density does not vanish to make it so."""
    is_limit = logical_and(is_at(gap, 0), is_above(density, 0))
    return where(is_limit, steep_zero(gap), slope)


def times_density(gap: Entry, density: Entry) -> Entry:
    return zero_at_edge(gap, density, gap * density)


def _unless_void(logarithm: Entry, x: Entry, density: Entry) -> Entry:
    """Zero where the density is, since their product tends to 0 though the logarithm diverges."""
    return where(is_at(density, 0), steep_zero(minimum(x, 1)), logarithm)


def _gamma_log_derivative(orders: Orders, a: Entry, x: Entry) -> Entry:
    (order,) = orders
    if order > 1:
        return -polygamma(order - 1, a)
    return _unless_void(log_ratio(x, a, x - a), x, gamma_density(a, x)) - psi_less_log(a)


def _beta_log_derivative(orders: Orders, a: Entry, b: Entry, x: Entry, y: Entry) -> Entry:
    by_a, by_b = orders
    if by_a and by_b:
        return polygamma(by_a + by_b - 1, a + b)
    own, other, point, rest = (a, b, x, y) if by_a else (b, a, y, x)
    gap = polygamma_gap(by_a + by_b - 1, own, other)
    if by_a + by_b > 1:
        return gap
    small = _unless_void(log(point), point, beta_density(a, b, x, y))
    return where(is_below(point, rest), small, log1p(-rest)) + gap


def _log_derivatives(
    formula: Callable[..., Entry], orders: Orders, *arguments: Entry
) -> dict[Orders, Entry]:
    """Those of the density's logarithm by the shapes."""
    return {index: formula(index, *arguments) for index in orders_up_to(orders)}


def _gamma_by_point(orders: Orders, a: Entry, x: Entry) -> Entry:
    of_logarithm = _log_derivatives(_gamma_log_derivative, orders, a, x)
    return gamma_density(a, x) * relative_derivative(orders, of_logarithm)


def _beta_by_point(is_by_x: bool, orders: Orders, a: Entry, b: Entry, x: Entry, y: Entry) -> Entry:
    """`x` and `y` move together. The smaller carries the derivative, as it has more digits."""
    of_logarithm = _log_derivatives(_beta_log_derivative, orders, a, b, x, y)
    slope = beta_density(a, b, x, y) * relative_derivative(orders, of_logarithm)
    is_left = is_below(x, y)
    return where(is_left, slope, 0) if is_by_x else where(is_left, 0, -slope)


def _away_from_mean(offset: Entry) -> Entry:
    return where(is_below(offset, 0), -1.0, 1.0)


def _gamma_helpers(orders: Orders, a: Entry, x: Entry) -> list[Entry]:
    return [
        flat_at_infinity(x, times_density(x, gamma_density(a, x))),
        _away_from_mean(log(x) - polygamma(0, a)),
        *_log_derivatives(_gamma_log_derivative, orders, a, x).values(),
    ]


def _beta_helpers(orders: Orders, a: Entry, b: Entry, x: Entry, y: Entry) -> list[Entry]:
    return [
        times_density(x * y, beta_density(a, b, x, y)),
        _away_from_mean(log(x) - log(y) - polygamma(0, a) + polygamma(0, b)),
        *_log_derivatives(_beta_log_derivative, orders, a, b, x, y).values(),
    ]


def _count_helpers(orders: Orders) -> int:
    return 2 + len(orders_up_to(orders))


_GAMMA = Derivatives(
    "gammainc", 1, gamma_by_shape, [_gamma_by_point], _gamma_helpers, _count_helpers
)
_BETA = Derivatives(
    "betainc",
    2,
    beta_by_shapes,
    [functools.partial(_beta_by_point, True), functools.partial(_beta_by_point, False)],
    _beta_helpers,
    _count_helpers,
)
gamma_by_a, beta_by_a, beta_by_b = _GAMMA.by(0), _BETA.by(0), _BETA.by(1)
