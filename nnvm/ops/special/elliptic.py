"""Derivatives of the elliptic integrals and functions.

All are written with Carlson's forms, which unlike Legendre's do not cancel where `m` is near 0.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.ops.checks import checked_integer
from nnvm.ops.elementwise import stop_gradient, where
from nnvm.ops.special.formulas import (
    Operand,
    Rules,
    is_above,
    is_below,
    output_of,
    partials,
    passing_on,
    times_unless_zero,
)
from nnvm.ops.special.numerical import Derivatives, Floats, Orders
from nnvm.ops.special.operators import special
from nnvm.ops.ufuncs import arctan, cos, cosh, logical_and, rint, sin, sqrt, square

# The trapezoidal rule in log(t): its step, and how far it goes past the outermost arguments.
_STEP, _MARGIN_BELOW, _MARGIN_ABOVE = 0.4, 64, 16


def _evaluate_carlson(
    factor: float, degree: int, exponents: Sequence[float], orders: Orders, *arguments: Floats
) -> Floats:
    """A derivative of the integral over t > 0 of `factor * t**degree / prod((t + x)**exponent)`."""
    factor *= math.prod(
        (-1) ** order * math.gamma(exponent + order) / math.gamma(exponent)
        for exponent, order in zip(exponents, orders, strict=True)
    )
    powers = np.add(exponents, orders)
    logarithms = np.log(arguments)
    is_finite = np.isfinite(logarithms)
    lowest = np.min(logarithms, axis=0, where=is_finite, initial=np.inf)
    span = np.max(logarithms - lowest, where=is_finite, initial=0)
    nodes = lowest[:, None] + np.arange(-_MARGIN_BELOW, span + _MARGIN_ABOVE, _STEP)
    integrand = (degree + 1) * nodes
    for exponent, logarithm in zip(powers, logarithms, strict=True):
        integrand -= exponent * np.logaddexp(nodes, logarithm[:, None])
    diverges = powers @ np.equal(arguments, 0) >= degree + 1
    return factor * np.where(diverges, np.inf, _STEP * np.sum(np.exp(integrand), axis=-1))


_RD = Derivatives("elliprd", 3, functools.partial(_evaluate_carlson, 1.5, 0, (0.5, 0.5, 1.5)))
_RJ = Derivatives("elliprj", 4, functools.partial(_evaluate_carlson, 1.5, 0, (0.5, 0.5, 0.5, 1)))
# This integral gives the second and higher derivatives only.
_RG = Derivatives("elliprg", 3, functools.partial(_evaluate_carlson, -0.25, 1, (0.5, 0.5, 0.5)))
_rg_slope = passing_on(
    "elliprg_slope",
    None,
    *(
        lambda g, _, x, y, z, slope, orders=orders: g * _RG(orders, x, y, z)
        for orders in ((1, 0, 1), (0, 1, 1), (0, 0, 2))
    ),
)


def _rf_by_last(x: Operand, y: Operand, z: Operand) -> Entry:
    return special("elliprd", x, y, z) / -6


def _rg_by_last(x: Entry, y: Entry, z: Entry) -> Entry:
    term = times_unless_zero(z, special("elliprd", x, y, z))
    return _rg_slope(special("elliprf", x, y, z) / 4 - term / 12, x, y, z)


def _first_kind_slope(m: Entry) -> Entry:
    return -_rf_by_last(0.0, 1.0, 1 - m)


def _second_kind_slope(m: Entry) -> Entry:
    return _rf_by_last(0.0, 1 - m, 1.0)


def _delta_squared(phi: Entry, m: Entry) -> Entry:
    """`1 - m * sin(phi)**2`, also where that is small."""
    sine_squared = square(sin(phi))
    return where(is_below(m, 0.5), 1 - m * sine_squared, square(cos(phi)) + (1 - m) * sine_squared)


def _by_parameter(is_first_kind: bool, phi: Entry, m: Entry, *functions: Entry) -> Entry:
    """Of an incomplete integral. The `functions` are the sine, the cosine and delta squared."""
    sine, cosine, delta_squared = functions
    # The tangent tells on which side of a right angle it is, where a quotient might round across.
    quarters = 2 * rint((phi - arctan(sine / cosine)) / math.pi)
    cube = where(is_below(cosine, 0), -sine, sine) * square(sine)
    if is_first_kind:
        part = cube * _rf_by_last(square(cosine), 1.0, delta_squared)
        return times_unless_zero(quarters, _first_kind_slope(m)) - part
    part = cube * _rf_by_last(square(cosine), delta_squared, 1.0)
    return times_unless_zero(quarters, _second_kind_slope(m)) + part


def _incomplete_by_parameter(is_first_kind: bool, phi: Entry, m: Entry) -> Entry:
    return _by_parameter(is_first_kind, phi, m, sin(phi), cos(phi), _delta_squared(phi, m))


def _checked_near_one(value: Entry, fails: Entry) -> Entry:
    """An error, since a NaN would be replaced by a limit from points that are too far away."""
    message = "this derivative of ellipj cannot be computed for so large a u with m so near 1"
    return value * checked_integer(np.int64(1), fails, error="InvalidValueError", message=message)


_jacobi_input = passing_on("ellipj_input", lambda g, _, fails, y: _checked_near_one(g, fails), None)


def _jacobi_slope(port: int, is_by_parameter: bool, u: Entry, m: Entry) -> Entry:
    """The results are sn, cn, dn and the amplitude, which inverts the first kind of integral."""
    # Second derivatives with m in them cancel where dn is small.
    cancels = is_below(output_of("ellipj", 2, u, m), 1e-2)
    u, m = _jacobi_input(u, cancels) if is_by_parameter else u, _jacobi_input(m, cancels)
    sn, cn, dn, amplitude = (output_of("ellipj", n, u, m) for n in range(4))
    # From 1 - 1e-10 on, SciPy's values are an expansion that holds for a small u only.
    is_rough = logical_and(is_above(m, 1 - 1.01e-10), is_above((1 - m) * square(cosh(u)), 1e-7))
    sn, dn = _checked_near_one(sn, is_rough), _checked_near_one(dn, is_rough)
    turn = -dn * _by_parameter(True, amplitude, m, sn, cn, square(dn)) if is_by_parameter else dn
    if port != 2:
        return {0: cn * turn, 1: -sn * turn, 3: turn}[port]
    if is_by_parameter:
        return -sn * (m * cn * turn + sn / 2) / dn
    return -m * sn * cn


def _agm_by_first(a: Entry, b: Entry) -> Entry:
    # The slope is the same for any multiple of both, and this one keeps their squares in range.
    scale = stop_gradient(special("agm", a, b))
    mean, a, b = special("agm", a, b) / scale, a / scale, b / scale
    return -4 / math.pi * square(mean) * a * _rf_by_last(0.0, square(b), square(a))


PARTIALS: Rules = {
    "ellipk": partials(_first_kind_slope),
    "ellipkm1": partials(lambda p: _rf_by_last(0.0, 1.0, p)),
    "ellipe": partials(_second_kind_slope),
    "ellipkinc": partials(
        lambda phi, m: 1 / sqrt(_delta_squared(phi, m)),
        functools.partial(_incomplete_by_parameter, True),
    ),
    "ellipeinc": partials(
        lambda phi, m: sqrt(_delta_squared(phi, m)),
        functools.partial(_incomplete_by_parameter, False),
    ),
    "ellipj": partials(
        *(functools.partial(_jacobi_slope, n, by) for n in range(4) for by in (False, True)),
        outputs=4,
    ),
    "elliprc": partials(lambda x, y: _rf_by_last(y, y, x), lambda x, y: 2 * _rf_by_last(x, y, y)),
    "elliprf": partials(
        lambda x, y, z: _rf_by_last(y, z, x), lambda x, y, z: _rf_by_last(x, z, y), _rf_by_last
    ),
    "elliprg": partials(
        lambda x, y, z: _rg_by_last(y, z, x), lambda x, y, z: _rg_by_last(x, z, y), _rg_by_last
    ),
    "elliprd": partials(*map(_RD.by, range(3))),
    "elliprj": partials(*map(_RJ.by, range(4))),
    "agm": partials(_agm_by_first, lambda a, b: _agm_by_first(b, a)),
}
