"""Derivatives of hypergeometric functions and orthogonal polynomials, by their points."""

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.ops.elementwise import cast, where
from nnvm.ops.special.formulas import (
    Operand,
    Rule,
    Rules,
    Slope,
    is_at,
    is_below,
    is_whole,
    partials,
    refused,
    size_of,
    times_unless_zero,
)
from nnvm.ops.special.operators import special
from nnvm.ops.ufuncs import absolute, maximum, power, rint

_GRID = 2.0**-45


def _by_point(parameters: int, slope: Slope) -> Rule:
    return partials(*[refused] * parameters, slope)


def _lowered(name: str, n: Entry, *rest: Operand) -> Entry:
    """That polynomial of one degree less, which is 0 if there is none."""
    x = rest[-1]
    if not n.type.is_inexact or (isinstance(x, Entry) and x.type.is_complex):
        result = special(name, n - 1, *rest)
    else:
        # For a degree that is a float, SciPy sums a series that cancels. Else it recurs stably.
        is_exact = is_whole(n)
        degree = cast(where(is_exact, n - 1, 0), np.dtype("long"))
        series = special(name, where(is_exact, 0, n - 1), *rest)
        result = where(is_exact, special(name, degree, *rest), series)
    return where(is_at(n, 0), 0, result)


def _gegenbauer_slope(n: Entry, alpha: Operand, x: Entry) -> Entry:
    return 2 * alpha * _lowered("eval_gegenbauer", n, alpha + 1, x)


def _legendre_degree(n: Entry) -> Entry:
    """The degrees n and -n - 1 give the same function."""
    return maximum(n, -n - 1)


def _legendre_slope(n: Entry, x: Entry) -> Entry:
    return _gegenbauer_slope(_legendre_degree(n), 0.5, x)


def _chebyt_slope(n: Entry, x: Entry) -> Entry:
    return absolute(n) * _lowered("eval_chebyu", absolute(n), x)


def _chebyu_slope(n: Entry, x: Entry) -> Entry:
    """The degrees n and -n - 2 give opposite functions."""
    slope = _gegenbauer_slope(maximum(n, -n - 2), 1.0, x)
    return where(is_at(n, -1), 0, where(is_below(n, -1), -slope, slope))


def _jacobi_slope(n: Entry, alpha: Entry, beta: Entry, x: Entry) -> Entry:
    return (n + alpha + beta + 1) / 2 * _lowered("eval_jacobi", n, alpha + 1, beta + 1, x)


def _shifted_jacobi_slope(n: Entry, p: Entry, q: Entry, x: Entry) -> Entry:
    return 2 * _jacobi_slope(n, p - q, q - 1, 2 * x - 1) / special("binom", 2 * n + p - 1, n)


def _laguerre_slope(n: Entry, alpha: Operand, x: Entry) -> Entry:
    return -_lowered("eval_genlaguerre", n, alpha + 1, x)


def _hermite_slope(name: str, n: Entry, x: Entry) -> Entry:
    return n * special(name, maximum(n - 1, 0), x)


def _shifted(slope: Slope) -> Rule:
    return _by_point(1, lambda n, x: 2 * slope(n, 2 * x - 1))


def _lpmv_slope(m: Entry, degree: Entry, x: Entry) -> Entry:
    """The function is a power of `1 - x**2` times a Gegenbauer function, at the ends too."""
    order, degree = absolute(m), _legendre_degree(degree)
    excess, alpha, width = degree - order, order + 0.5, (1 - x) * (1 + x)
    inner = _lowered("eval_gegenbauer", excess + 1, alpha, x)
    inner = where(is_at(excess, -1), 0, inner)
    slope = power(width, order / 2) * _gegenbauer_slope(excess, alpha, x)
    slope -= times_unless_zero(order, x * power(width, order / 2 - 1) * inner)
    odd_product = special("poch", 0.5, order) * power(2.0, order)
    factor = where(is_below(m, 0), 1 / special("poch", excess + 1, 2 * order), power(-1.0, order))
    return odd_product * factor * slope


def _hyp1f1_slope(a: Entry, b: Entry, x: Entry) -> Entry:
    raised = where(is_at(a, -1), 1, special("hyp1f1", a + 1, b + 1, x))  # whatever b is
    return times_unless_zero(a, raised / b)


def _on_grid(x: Entry) -> Entry:
    return rint(x / _GRID) * _GRID


def _snapped(x: Entry, origin: Operand) -> Entry:
    """`x`, or a whole number away from `origin` if it is that but for rounding."""
    exact = origin + rint(x - origin)
    return where(is_below(size_of(x - exact), 4 * _GRID), exact, x)


def _hyp2f1_slope(a: Entry, b: Entry, c: Entry, x: Entry) -> Entry:
    # SciPy loses every digit where b - a or c - a - b just misses a whole number. Adding 1 may
    # round them off one, so the parameters move to a grid on which their sums are exact.
    first = _on_grid(a + 1)
    second = _snapped(_on_grid(b + 1), first)
    third = _snapped(_on_grid(c + 1), first + second)
    return times_unless_zero(a * b, special("hyp2f1", first, second, third, x) / c)


PARTIALS: Rules = {
    "hyp0f1": _by_point(1, lambda b, x: special("hyp0f1", b + 1, x) / b),
    "hyp1f1": _by_point(2, _hyp1f1_slope),
    "hyp2f1": _by_point(3, _hyp2f1_slope),
    "hyperu": _by_point(
        2, lambda a, b, x: times_unless_zero(-a, special("hyperu", a + 1, b + 1, x))
    ),
    "eval_legendre": _by_point(1, _legendre_slope),
    "eval_sh_legendre": _shifted(_legendre_slope),
    "eval_chebyt": _by_point(1, _chebyt_slope),
    "eval_sh_chebyt": _shifted(_chebyt_slope),
    "eval_chebyc": _by_point(1, lambda n, x: _chebyt_slope(n, x / 2)),
    "eval_chebyu": _by_point(1, _chebyu_slope),
    "eval_sh_chebyu": _shifted(_chebyu_slope),
    "eval_chebys": _by_point(1, lambda n, x: _chebyu_slope(n, x / 2) / 2),
    "eval_gegenbauer": _by_point(2, _gegenbauer_slope),
    "eval_jacobi": _by_point(3, _jacobi_slope),
    "eval_sh_jacobi": _by_point(3, _shifted_jacobi_slope),
    "eval_laguerre": _by_point(1, lambda n, x: _laguerre_slope(n, 0.0, x)),
    "eval_genlaguerre": _by_point(2, _laguerre_slope),
    "eval_hermite": _by_point(1, lambda n, x: 2 * _hermite_slope("eval_hermite", n, x)),
    "eval_hermitenorm": _by_point(1, lambda n, x: _hermite_slope("eval_hermitenorm", n, x)),
    "lpmv": _by_point(2, _lpmv_slope),
}
