"""The slopes of `ive` and `kve` for a large point and any order, from Debye's expansion.

There the slope of the function all but cancels that of its scale, so recurrences lose digits.
"""

import functools
import math

import numpy as np
from numpy.polynomial import Polynomial

from nnvm._core.graph.node import Entry
from nnvm.ops.special.formulas import Operand, flat_at_infinity, polynomial
from nnvm.ops.special.numerical import Floats
from nnvm.ops.ufuncs import arcsinh, exp, hypot, sqrt, square

DEBYE_FROM, _TERMS = 200, 5  # From that point on, so many terms give ten digits of two derivatives.


@functools.cache
def _coefficients() -> list[Floats]:
    """Term k of the series is a polynomial in `(order / radius)**2`, over `radius**k`."""
    p, u = Polynomial([0, 1]), Polynomial([1])
    rows = []
    for k in range(1, _TERMS):
        u = p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8  # DLMF 10.41.9
        rows.append(np.asarray(u.coef[k::2], np.float64))
    return rows


def debye_slope(name: str, is_by_order: bool, order: Operand, x: Entry) -> Entry:
    sign = 1 if name == "ive" else -1
    radius = hypot(order, x)
    share = square(order / radius)

    # The series, and its part in the slope through the radius, or through that and the order.
    series: Operand = 0.0
    change: Operand = 0.0
    for k, row in reversed(list(enumerate(_coefficients(), 1))):
        degrees = 2 * np.arange(len(row))
        weighted = -(k + degrees + 0.5) * row
        if is_by_order:
            weighted[:-1] += (degrees * row)[1:]
        series = sign * (series + polynomial(share, row.tolist())) / radius
        change = sign * (change + polynomial(share, weighted.tolist())) / radius

    excess, angle = order * (order / (radius + x)), arcsinh(order / x)
    factor = math.sqrt(1 / (2 * math.pi) if name == "ive" else math.pi / 2)
    size = factor * exp(sign * (excess - order * angle)) / sqrt(radius)
    growth, lever = (-angle, order) if is_by_order else (excess / x, x)
    slope = size * (sign * growth * (1 + series) + lever / radius / radius * (change - 0.5))
    return flat_at_infinity(x, slope)
