"""Derivatives of the Bessel functions, by their point and by their order."""

import functools
from collections.abc import Callable

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm._support.extras import require
from nnvm.ops.elementwise import imag, real, where
from nnvm.ops.special.debye import DEBYE_FROM, debye_slope
from nnvm.ops.special.formulas import (
    GAUSS_POINTS,
    Operand,
    Rule,
    Rules,
    Slope,
    in_double,
    integral_from_zero,
    is_above,
    is_below,
    is_whole,
    only_where,
    partial_of,
    partials,
    passing_on,
    refused,
    size_of,
)
from nnvm.ops.special.interpolation import derivative_of
from nnvm.ops.special.numerical import Derivatives, Floats, Orders
from nnvm.ops.special.operators import special
from nnvm.ops.ufuncs import absolute, exp, logical_and, logical_not, maximum, remainder, sign, trunc

Function = Callable[[Operand, Entry], Entry]  # of the order and the point

# A slope is a weighted sum of the orders below and above, which holds at 0 too.
_NEIGHBOURS = {"j": (0.5, -0.5), "y": (0.5, -0.5), "i": (0.5, 0.5), "k": (-0.5, -0.5)}

_SMOOTH_FROM = 20  # From this point on, I and K change ever more slowly with their order.
_NEAR_ORDER_ZERO = 1e-3


def _from_neighbours(kind: str, function: Function, order: Operand, x: Entry) -> Entry:
    below, above = _NEIGHBOURS[kind]
    return below * function(order - 1, x) + above * function(order + 1, x)


def _by_point(name: str, function: Function, order: Operand, x: Entry) -> Entry:
    """The slope of the `function`, which is SciPy's of this name or its derivative by the order."""
    slope = _from_neighbours(name[0], function, order, x)
    if name == "ive":
        return slope - sign(x) * function(order, x)
    return slope + function(order, x) if name == "kve" else slope


def order_radius(order: Floats, x: Floats) -> Floats:
    """How far the order can move before a cylinder function changes by a factor of a few."""
    radius: Floats = 1 / np.maximum(1.5, np.arcsinh((np.abs(order) + 1) / np.abs(x)))
    return radius


def _interpolate(name: str, count: int, order: Floats, x: Floats) -> Floats:
    radius = order_radius(order, x)
    if name[0] in "ik":
        wide = np.minimum(np.sqrt(x), x / (np.abs(order) + 1)) / 2
        radius = np.where(x > _SMOOTH_FROM, np.maximum(radius, wide), radius)
    return derivative_of(name, count, radius, order, x)


def _slope_at_order_zero(name: str, x: Floats) -> Floats | float:
    if name[0] == "k":
        return 0.0
    slope: Floats = -require("scipy.special", f"the derivative of {name}").k0(x)
    return slope * np.exp(-x) if name == "ive" else slope


def _evaluate_by_order(name: str, orders: Orders, order: Floats, x: Floats) -> Floats:
    (count,) = orders
    if name[0] == "k":  # It is even in its order.
        result = _interpolate(name, count, np.abs(order), x) * np.where(order < 0, -1, 1) ** count
    else:
        result = _interpolate(name, count, order, x)

    near = np.abs(order) < _NEAR_ORDER_ZERO * order_radius(order, x)
    if name[0] in "ik" and count == 1 and near.any():
        # The slope at order 0 is known, and would drown in the noise of the values.
        start, step = _slope_at_order_zero(name, x[near]), order[near]
        left, right = (_interpolate(name, 2, step * point, x[near]) for point in GAUSS_POINTS)
        result[near] = start + step * (left + right) / 2

    is_void = (x == 0) & (order > 0) if name[0] in "ji" else (x == np.inf) & (name[0] == "k")
    return np.where(is_void, 0, result)


def _mixed_at_order_zero(name: str, x: Entry) -> Operand:
    """The derivative by the order and the point (DLMF 10.15.3, 10.38.4)."""
    if name[0] == "k":
        return 0.0
    if name == "ive":
        return exp(-x) * (special("k0", x) + special("k1", x))
    partner, factor = {"jv": ("y1", -np.pi / 2), "yv": ("j1", np.pi / 2), "iv": ("k1", 1)}[name]
    return factor * special(partner, x)


def _one_sided_near_zero(name: str, order: Entry, x: Entry, general: Entry) -> Entry:
    """Near 0, J and I magnify the rounding of `order - 1` if that is almost a negative integer."""
    if name[0] not in "ji":
        return general
    own, above = order / x - int(name == "ive"), 2 * _NEIGHBOURS[name[0]][1]
    slope = own * special(name, order, x) + above * special(name, order + 1, x)
    is_near = logical_and(is_above(x, 0), is_below(maximum(x, order), 0.5))
    return where(logical_and(is_near, logical_not(is_whole(order))), slope, general)


def _order_rules(name: str) -> tuple[Slope, Slope]:
    """The slope by the order, and that by the point without Debye's expansion."""

    def by_point(orders: Orders, order: Entry, x: Entry) -> Entry:
        slope = _by_point(name, functools.partial(derivatives, orders), order, x)
        if orders != (1,):
            return slope
        # Near order 0 the two neighbours cancel, so the slope is integrated from there.
        change = integral_from_zero(lambda t: by_point((2,), t, x), order)
        is_near = logical_and(is_below(size_of(order), _NEAR_ORDER_ZERO / 10), is_above(x, 0))
        return where(is_near, _mixed_at_order_zero(name, x) + change, slope)

    def point_slope(order: Operand, x: Entry) -> Entry:
        slope = _by_point(name, functools.partial(special, name), order, x)
        if x.type.is_complex:
            return slope
        return _one_sided_near_zero(name, in_double(order), x, with_mixed(slope, order, x))

    derivatives = Derivatives(name, 1, functools.partial(_evaluate_by_order, name), [by_point])
    with_mixed = passing_on(
        f"{name}_slope",
        None,
        lambda g, _, order, x, slope: g * by_point((1,), order, x),
        lambda g, _, order, x, slope: g * _by_point(name, point_slope, order, x),
    )
    return derivatives.by(0), point_slope


BY_ORDER: dict[str, Slope] = {}
BY_POINT: dict[str, Slope] = {}
for _name in ("jv", "yv", "iv", "kv", "ive", "kve"):
    BY_ORDER[_name], BY_POINT[_name] = _order_rules(_name)


def _is_far(order: Entry, x: Entry) -> Entry:
    """Debye's expansion of I leaves out a term that counts for very negative orders."""
    return is_above(x, maximum(DEBYE_FROM, -2.0 * order))


def _scaled_by_order(name: str, order: Entry, x: Entry) -> Entry:
    near = BY_ORDER[name](order, x)
    return where(_is_far(order, x), debye_slope(name, True, order, x), near)


def _scaled_by_point(name: str, order: Entry, x: Entry) -> Entry:
    near = BY_POINT[name](order, x)
    if x.type.is_complex:
        return near
    if name == "kve":
        return where(is_above(x, DEBYE_FROM), debye_slope(name, False, order, x), near)
    # On the left it is real for whole orders only, and then even or odd.
    mirror = only_where(is_whole(order), 2 * remainder(order, 2) - 1.0)
    far = where(is_below(x, 0), mirror, 1) * debye_slope(name, False, order, absolute(x))
    return where(_is_far(order, size_of(x)), far, near)


def _ive_partial(g: Entry, order: Entry, x: Entry, y: Entry) -> Entry:
    if not x.type.is_complex:
        return partial_of(functools.partial(_scaled_by_point, "ive"), 2)(g, order, x, y)
    # The scale, exp(-abs(x.real)), is not analytic.
    slope = _from_neighbours("i", functools.partial(special, "ive"), order, x)
    return g * slope - real(g * y) * sign(real(x))


def _scaled_by_imaginary_part(name: str) -> Rule:
    """`jve` and `yve`, which for real numbers are not scaled at all."""

    def by_point(g: Entry, order: Entry, x: Entry, y: Entry) -> Entry:
        scaled = g * _from_neighbours(name[0], functools.partial(special, name), order, x)
        return scaled + 1j * (real(g * y) * sign(imag(x))) if x.type.is_complex else scaled

    return partial_of(BY_ORDER[name[:2]], 2), by_point


def _of_whole_order(name: str) -> Rule:
    def slope(n: Entry, x: Entry) -> Entry:
        return _from_neighbours(name[0], functools.partial(special, name), trunc(n * 1.0), x)

    return partials(refused, slope)


def _fixed_order(name: str, order: float) -> Rule:
    return partials(lambda x: _scaled_by_point(name, in_double(order), x))


def _i0e_slope(x: Entry) -> Entry:
    """SciPy's `i0e` and `i1e` are several times as fast as its `ive`."""
    far = sign(x) * debye_slope("ive", False, 0.0, absolute(x))
    near = special("i1e", x) - sign(x) * special("i0e", x)
    return where(is_above(size_of(x), DEBYE_FROM), far, near)


def _hankel(name: str) -> Rule:
    return partials(
        refused, functools.partial(_from_neighbours, "j", functools.partial(special, name))
    )


def _spherical_slope(kind: str, function: Slope, n: Entry, x: Entry) -> Entry:
    below, above = _NEIGHBOURS[kind]
    total = below * n * function(maximum(n - 1, 0), x) + above * (n + 1) * function(n + 1, x)
    return total / (n + 0.5)


def _spherical(kind: str) -> Rules:
    """The ufuncs behind `spherical_jn` and its kin, for the values and for the derivatives."""
    name = f"_spherical_{kind}n"
    first = functools.partial(_spherical_slope, kind, functools.partial(special, name))
    second = functools.partial(_spherical_slope, kind, first)
    return {name: partials(None, first), f"{name}_d": partials(None, second)}


PARTIALS: Rules = {
    "j0": (lambda g, x, y: -g * special("j1", x),),
    "j1": (lambda g, x, y: g * (0.5 * (special("j0", x) - special("jv", 2, x))),),
    "y0": (lambda g, x, y: -g * special("y1", x),),
    "y1": (lambda g, x, y: g * (special("y0", x) - y / x),),
    "i0": (lambda g, x, y: g * special("i1", x),),
    "i1": (lambda g, x, y: g * (0.5 * (special("i0", x) + special("iv", 2, x))),),
    "k0": (lambda g, x, y: -g * special("k1", x),),
    "k1": (lambda g, x, y: -g * (special("k0", x) + y / x),),
    "i0e": partials(_i0e_slope),
    "i1e": _fixed_order("ive", 1.0),
    "k0e": _fixed_order("kve", 0.0),
    "k1e": _fixed_order("kve", 1.0),
    **{name: partials(BY_ORDER[name], BY_POINT[name]) for name in ("jv", "yv", "iv", "kv")},
    "jve": _scaled_by_imaginary_part("jve"),
    "yve": _scaled_by_imaginary_part("yve"),
    "ive": (partial_of(functools.partial(_scaled_by_order, "ive"), 2), _ive_partial),
    "kve": partials(
        functools.partial(_scaled_by_order, "kve"), functools.partial(_scaled_by_point, "kve")
    ),
    "yn": _of_whole_order("yv"),
    "kn": _of_whole_order("kv"),
    "hankel1": _hankel("hankel1"),
    "hankel2": _hankel("hankel2"),
    **{name: rule for kind in _NEIGHBOURS for name, rule in _spherical(kind).items()},
}
