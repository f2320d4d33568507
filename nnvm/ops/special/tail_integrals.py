"""The derivatives of the incomplete gamma and beta functions by their shapes, by quadrature.

Such a derivative is the integral of the density's derivative over the lower tail. The integral over
both tails is 0, so it is taken over the one that leads away from the mean, where nothing cancels.
The variable is `log(x)` or `logit(x)`, in which the density is smooth and log-concave.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.ops.special.numerical import Floats, Orders

Term = TypeVar("Term", Entry, Floats)

_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_MOST_PANELS = 200
_NEGLIGIBLE = -48  # the logarithm of the density, relative to the start
# One panel spans at most this change of that logarithm, and so many standard deviations.
_LARGEST_DROP, _MOST_DEVIATIONS = 16, 3
_SAFE_WIDTH = 2  # or more, where the density is a plain exponential
_EXPM1_REST = [1 / math.factorial(k) for k in range(2, 10)]  # (expm1(z) - z) / z**2


def orders_up_to(orders: Orders) -> list[Orders]:
    """All that are nowhere higher, but for zeros."""
    return list(itertools.product(*(range(order + 1) for order in orders)))[1:]


def relative_derivative(orders: Orders, of_logarithm: Mapping[Orders, Term]) -> Term:
    """A derivative of a function over that function, from the derivatives of its logarithm."""
    found: dict[Orders, Term] = {}
    for target in orders_up_to(orders):
        # Leibniz's rule for the lower derivatives of f' = f * log(f)'.
        first = next(n for n, order in enumerate(target) if order)
        others = tuple(order - (n == first) for n, order in enumerate(target))
        total = of_logarithm[target]
        for part in orders_up_to(others):
            rest = tuple(order - taken for order, taken in zip(target, part, strict=True))
            ways = math.prod(map(math.comb, others, part))
            total = total + ways * found[part] * of_logarithm[rest]
        found[target] = total
    return found[orders]


class _Moved(NamedTuple):
    """What changes when the variable moves away from the start."""

    log_density: Floats
    scores: tuple[Floats, ...]  # the first derivatives of that by each shape


class _Bearings(NamedTuple):
    """What decides the width of a panel that starts at some place."""

    slope: Floats
    curvature: Floats
    log_bend: Floats  # very negative where all is nearly linear in the variable


def _move_gamma(step: Floats, a: Floats, x: Floats) -> _Moved:
    series = step**2 * np.polynomial.polynomial.polyval(step, _EXPM1_REST)
    near = (a - x) * step - x * series
    return _Moved(np.where(np.abs(step) < 0.03, near, a * step - x * np.expm1(step)), (step,))


def _gamma_bearings(step: Floats, a: Floats, x: Floats) -> _Bearings:
    log_point = np.log(x) + step
    point = np.exp(log_point)
    return _Bearings(a - point, point, log_point)


def _move_beta(step: Floats, a: Floats, b: Floats, x: Floats, y: Floats) -> _Moved:
    # The larger of x and y changes less, so the other's change follows from it without cancelling.
    is_left, smaller = x < y, np.minimum(x, y)
    inward = np.where(is_left, step, -step)
    log_larger = -np.log1p(smaller * np.expm1(inward))
    if np.isinf(log_larger).any():
        overflowed = -np.logaddexp(np.log(smaller) + inward, np.log1p(-smaller))
        log_larger = np.where(np.isinf(log_larger), overflowed, log_larger)
    log_smaller = inward + log_larger
    log_x = np.where(is_left, log_smaller, log_larger)
    log_y = np.where(is_left, log_larger, log_smaller)
    return _Moved(a * log_x + b * log_y, (log_x, log_y))


def _beta_bearings(step: Floats, a: Floats, b: Floats, x: Floats, y: Floats) -> _Bearings:
    logit = np.log(x) - np.log(y) + step
    x, y = 1 / (1 + np.exp(-logit)), 1 / (1 + np.exp(logit))
    return _Bearings(a * y - b * x, (a + b) * x * y, np.log1p(a + b) - np.abs(logit))


def _panel_width(bearings: _Bearings) -> Floats:
    by_slope = _LARGEST_DROP / np.abs(bearings.slope)
    by_curvature = _MOST_DEVIATIONS / np.sqrt(bearings.curvature)
    by_bend = np.maximum(_SAFE_WIDTH, -bearings.log_bend / 2)
    width: Floats = np.minimum(np.minimum(by_slope, by_curvature), by_bend)
    return width


def _integrate(
    move: Callable[..., _Moved],
    bearings: Callable[..., _Bearings],
    orders: Orders,
    arguments: tuple[Floats, ...],
    helpers: tuple[Floats, ...],
) -> Floats:
    """The helpers are the density at the start, the direction, and the derivatives of its log."""
    density, direction, *derivatives = helpers
    total, reached = np.zeros_like(density), np.zeros_like(density)
    pending = np.flatnonzero(density > 0)
    for _ in range(_MOST_PANELS):
        if not pending.size:
            break
        own = [x[pending] for x in arguments]
        width = direction[pending] * _panel_width(bearings(reached[pending], *own))
        steps = reached[pending, None] + width[:, None] * ((_ROOTS + 1) / 2)
        moved = move(steps, *(x[:, None] for x in own))
        of_logarithm = {}
        for index, values in zip(orders_up_to(orders), derivatives, strict=True):
            change = moved.scores[index.index(1)] if sum(index) == 1 else 0
            of_logarithm[index] = values[pending, None] + change
        integrand = np.exp(moved.log_density) * relative_derivative(orders, of_logarithm)
        total[pending] -= width / 2 * np.sum(integrand * _WEIGHTS, axis=-1)
        reached[pending] += width
        pending = pending[moved.log_density[:, -1] > _NEGLIGIBLE]
    total[pending] = np.nan
    return density * total


def gamma_by_shape(orders: Orders, a: Floats, x: Floats, *helpers: Floats) -> Floats:
    return _integrate(_move_gamma, _gamma_bearings, orders, (a, x), helpers)


def beta_by_shapes(orders: Orders, *values: Floats) -> Floats:
    """Takes `a`, `b`, `x`, `1 - x` and the helpers."""
    return _integrate(_move_beta, _beta_bearings, orders, values[:4], values[4:])
