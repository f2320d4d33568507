"""Derivatives of the Airy, Struve, Kelvin and parabolic cylinder functions."""

import cmath
import functools
import math

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.ops.elementwise import imag, real, where
from nnvm.ops.special.bessel import BY_ORDER, BY_POINT, order_radius
from nnvm.ops.special.debye import DEBYE_FROM, debye_slope
from nnvm.ops.special.formulas import (
    ROOT_PI,
    Rule,
    Rules,
    Slope,
    check_real,
    is_above,
    is_below,
    output_of,
    partials,
    refused,
    size_of,
)
from nnvm.ops.special.interpolation import derivative_of
from nnvm.ops.special.numerical import Derivatives, Floats, Orders
from nnvm.ops.special.operators import special
from nnvm.ops.ufuncs import log, logical_and, power, sqrt, square

_STRUVE_RADIUS, _STRUVE_TERMS = 0.2, 7  # of its power series
_STEP = 0.3  # of the trapezoidal rule in logit(t)
_LOGITS = np.arange(-42, 90, _STEP)


def _airy_slope(name: str, port: int, x: Entry) -> Entry:
    """The results are Ai, Ai', Bi and Bi', and both functions solve y'' = x * y."""
    return x * output_of(name, port - 1, x) if port % 2 else output_of(name, port + 1, x)


def _scaled_airy_slope(port: int, x: Entry) -> Entry:
    check_real(x)
    is_ai, is_derivative = port < 2, port % 2
    value, root = output_of("airye", port, x), sqrt(x)
    # Bi is not scaled on the left.
    growth = root if is_ai else where(is_below(x, 0), 0, -root)
    near = _airy_slope("airye", port, x) + growth * value

    # Far out those terms cancel. There each result is a power of x times a scaled Bessel function.
    phase = 2 / 3 * x * root
    order, exponent = (2 / 3, 1.0) if is_derivative else (1 / 3, 0.5)
    factor = ((-1) ** is_derivative / math.pi if is_ai else 2) / math.sqrt(3)
    by_phase = debye_slope("kve" if is_ai else "ive", False, order, phase)
    far = exponent * value / x + factor * power(x, exponent + 0.5) * by_phase
    return where(is_above(phase, DEBYE_FROM), far, near)


def _struve_series_slope(sign: int, order: Entry, x: Entry) -> Entry:
    terms: list[Entry] = [
        sign**k / math.gamma(k + 1.5) * (k + (order + 1) / 2) * special("rgamma", order + (k + 1.5))
        for k in range(_STRUVE_TERMS)
    ]
    total = terms.pop()
    for term in reversed(terms):
        total = total * square(x / 2) + term
    return power(x / 2, order) * total


def _evaluate_struve_integral(orders: Orders, order: Floats, x: Floats) -> Floats:
    """The derivative (0, 1) is the integral of `exp(-x*t) * (1 - t**2)**(order - 1/2)` to 1."""
    t, rest = 1 / (1 + np.exp(-_LOGITS)), 1 / (1 + np.exp(_LOGITS))
    logarithm = np.log(rest * (1 + t))
    weights = _STEP * t * rest * logarithm ** orders[0] * (-t) ** (orders[1] - 1)
    result: Floats = np.sum(weights * np.exp(np.outer(order - 0.5, logarithm) - np.outer(x, t)), 1)
    return result


_STRUVE_INTEGRAL = Derivatives("modstruve_integral", 2, _evaluate_struve_integral)


def _split_far_out(is_by_order: bool, general: Slope, order: Entry, x: Entry) -> Entry:
    """`modstruve` is `iv` less an integral (DLMF 11.5.4). At order 0, `iv` is huge but flat."""
    factor = 2 / ROOT_PI * power(x / 2, order) * special("rgamma", order + 0.5)
    score = log(x / 2) - special("psi", order + 0.5) if is_by_order else order / x
    change = _STRUVE_INTEGRAL((1, 1) if is_by_order else (0, 2), order, x)
    far = (BY_ORDER if is_by_order else BY_POINT)["iv"](order, x)
    far -= factor * (score * _STRUVE_INTEGRAL((0, 1), order, x) + change)
    is_far = logical_and(is_above(x, 4), is_below(size_of(order), 0.1))
    return where(is_far, far, general(order, x))


def _struve(name: str, sign: int) -> Rule:
    """`sign` is the ratio of the signs of successive terms of the power series."""

    def evaluate(orders: Orders, order: Floats, x: Floats) -> Floats:
        radius = np.minimum(order_radius(order, x), 1 / np.log(np.e + np.abs(x)))
        return np.where(
            (x == 0) & (order > -1), 0, derivative_of(name, orders[0], radius, order, x)
        )

    def by_order(count: int, order: Entry, x: Entry) -> Entry:
        return derivatives((count,), order, x) if count else special(name, order, x)

    def by_point(orders: Orders, order: Entry, x: Entry) -> Entry:
        (count,) = orders
        weighted = order * by_order(count, order, x)
        if count:
            weighted += count * by_order(count - 1, order, x)
        return by_order(count, order - 1, x) - weighted / x

    def slope(order: Entry, x: Entry) -> Entry:
        near = _struve_series_slope(sign, order, x)
        return where(is_below(size_of(x), _STRUVE_RADIUS), near, by_point((0,), order, x))

    derivatives = Derivatives(name, 1, evaluate, [by_point])
    if name == "struve":
        return partials(derivatives.by(0), slope)
    return partials(
        functools.partial(_split_far_out, True, derivatives.by(0)),
        functools.partial(_split_far_out, False, slope),
    )


def _kelvin_curvature(x: Entry) -> Entry:
    """The second derivative of `ber + 1j * bei`, which is J0 along a diagonal."""
    z = x * cmath.rect(1, 0.75 * math.pi)
    # Near 0, the complex routine drops the small imaginary part.
    near = special("ber", x) + 1j * special("bei", x)
    return 0.5j * (
        where(is_below(size_of(x), 1), near, special("jv", 0.0, z)) - special("jv", 2.0, z)
    )


def _weber_curvature(order: Entry, x: Entry) -> Entry:
    return (square(x) / 4 - order - 0.5) * output_of("pbdv", 0, order, x)


PARTIALS: Rules = {
    "airy": partials(*(functools.partial(_airy_slope, "airy", n) for n in range(4)), outputs=4),
    "airye": partials(*(functools.partial(_scaled_airy_slope, n) for n in range(4)), outputs=4),
    "struve": _struve("struve", -1),
    "modstruve": _struve("modstruve", 1),
    **{
        name: partials(functools.partial(special, f"{name}p"))
        for name in ("ber", "bei", "ker", "kei")
    },
    "berp": partials(lambda x: real(_kelvin_curvature(x))),
    "beip": partials(lambda x: imag(_kelvin_curvature(x))),
    "kerp": partials(lambda x: -special("kei", x) - special("kerp", x) / x),
    "keip": partials(lambda x: special("ker", x) - special("keip", x) / x),
    "pbdv": partials(
        refused, functools.partial(output_of, "pbdv", 1), refused, _weber_curvature, outputs=2
    ),
}
