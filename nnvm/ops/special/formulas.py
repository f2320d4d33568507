"""What the derivatives of special functions are written with.

A slope is a partial derivative as a function of the inputs. It gets differentiated in its turn, so
where it chooses between formulas, each must have the right derivatives in its own region.
"""

import math
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import GradientError
from nnvm.ir.derivatives import Partial, Partials
from nnvm.ir.operator import Operator
from nnvm.ir.shapes import broadcast_shapes
from nnvm.ops.elementwise import cast, elementwise, stop_gradient, where
from nnvm.ops.special.operators import PREFIX, special
from nnvm.ops.ufuncs import (
    absolute,
    equal,
    greater,
    less,
    log,
    log1p,
    logical_and,
    rint,
    sqrt,
)
from nnvm.ops.views import broadcast_to

Slope = Callable[..., Entry]
Operand = Entry | float
Rule = tuple[Partial | None, ...]
Rules = dict[str, Rule]  # by the name of the ufunc

ROOT_2, ROOT_PI = math.sqrt(2), math.sqrt(math.pi)
LOG_ROOT_2PI = math.log(2 * math.pi) / 2
STIRLING_FROM = 30
GAUSS_POINTS = (0.5 - 0.5 / math.sqrt(3), 0.5 + 0.5 / math.sqrt(3))  # on the unit interval
_LOG1P_REST = [(-1) ** (k + 1) / (k + 2) for k in range(12)]  # (log1p(z) - z) / z**2


def in_double(x: Operand) -> Entry:
    """Integers stay as they are, since some orders must be integers."""
    x = as_entry(x)
    return cast(x, np.promote_types(x.dtype, np.float64) if x.type.is_inexact else x.dtype)


def partials(*slopes: Slope | None, outputs: int = 1) -> Rule:
    """The rules for these slopes: one for each input, output by output, and None for zero.

    Terms cancel in most formulas, so they are computed in double precision.
    """
    count = len(slopes) // outputs
    return tuple(slope and partial_of(slope, count) for slope in slopes)


def partial_of(slope: Slope, count: int) -> Callable[..., Entry]:
    """The rule for one slope of a function of `count` inputs."""

    def partial(g: Entry, *values: Entry) -> Entry:
        return g * cast(slope(*map(in_double, values[:count])), values[count].dtype)

    return partial


def refused(*_: Entry) -> NoReturn:
    raise GradientError(
        "this special function has no derivative by this order, count or parameter; hold it "
        "constant with nnvm.stop_gradient"
    )


def passing_on(name: str, *rules: Partial | None) -> Operator:
    """An operator that returns its first input, and has these rules, one for each input."""
    return elementwise(
        PREFIX + name,
        inputs=[f"x{n}" for n in range(len(rules))],
        infer=lambda *types: TensorType(
            broadcast_shapes(*(x.shape for x in types)), types[0].dtype
        ),
        reference=lambda *arrays: np.broadcast_arrays(*arrays)[0].copy(),
        lower=lambda node: broadcast_to(node.inputs[0], shape=node.shape),
        derivative=Partials(*rules),
        doc="Returns its first input, and replaces the derivatives of that.",
    )


fixed_order = passing_on("fixed_order", refused)


def check_real(*operands: Entry) -> None:
    if any(x.type.is_complex for x in operands):
        raise GradientError("this special function has this derivative for real numbers only")


def negated(slope: Slope) -> Slope:
    return lambda *inputs: -slope(*inputs)


def output_of(name: str, port: int, *operands: Operand) -> Entry:
    """One of the results of a ufunc that has several."""
    return special(name, *operands).node.output(port)


# These tests only choose between formulas, so they look at values that are held constant.


def is_below(x: Entry, bound: Operand) -> Entry:
    return less(stop_gradient(x), _held(bound))


def is_above(x: Entry, bound: Operand) -> Entry:
    return greater(stop_gradient(x), _held(bound))


def is_at(x: Entry, value: Operand) -> Entry:
    return equal(stop_gradient(x), _held(value))


def is_whole(x: Entry) -> Entry:
    return is_at(x, rint(x))


def size_of(x: Entry) -> Entry:
    return absolute(stop_gradient(x))


def _held(x: Operand) -> Operand:
    return stop_gradient(x) if isinstance(x, Entry) else x


def flat_at_infinity(x: Entry, slope: Entry) -> Entry:
    """For a function that levels off, where its formula may give NaN."""
    return where(is_at(size_of(x), math.inf), 0, slope)


def steep_zero(x: Entry) -> Entry:
    """Zero, with an infinite derivative by `x`: for a limit whose own derivative is not known."""
    return sqrt(x - stop_gradient(x))


def only_where(holds: Entry, slope: Entry) -> Entry:
    """NaN elsewhere. It is a product, so that higher derivatives are NaN too."""
    return slope * where(holds, np.float32(1), np.float32(np.nan))


def times_unless_zero(factor: Entry, term: Entry) -> Entry:
    """For a `factor` without a derivative, and a `term` that need not exist where that is 0."""
    return where(is_at(factor, 0), 0, factor * term)


def polynomial(x: Entry, coefficients: Sequence[float]) -> Entry:
    """The coefficients start with the constant."""
    total = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def series_near_zero(
    x: Entry, radius: float, coefficients: Sequence[float], formula: Entry
) -> Entry:
    """Mends a `formula` that cancels near 0 with its Taylor series."""
    return where(is_below(size_of(x), radius), polynomial(x, coefficients), formula)


def integral_from_zero(function: Callable[[Entry], Entry], end: Operand) -> Entry:
    """By Gauss's rule with two points, so for a short interval only."""
    left, right = (function(in_double(end * point)) for point in GAUSS_POINTS)
    return end * (left + right) / 2


def log_ratio(x: Entry, y: Entry, difference: Operand) -> Entry:
    """`log(x / y)`, with all its digits if `difference` is an accurate `x - y`."""
    is_close = logical_and(is_above(x, y / 2), is_below(x, y * 2))
    return where(is_close, log1p(difference / y), log(x) - log(y))


def deviance(count: Entry, mean: Entry, excess: Entry) -> Entry:
    """`count * log(count / mean) + excess`, where `excess` is an accurate `mean - count`."""
    z = excess / count
    near, far = -excess * z * polynomial(z, _LOG1P_REST), count * log_ratio(mean, count, excess)
    return where(is_below(size_of(z), 0.05), near, excess - far)


def stirling_error(n: Entry) -> Entry:
    """log(n!) less Stirling's formula."""
    direct = special("gammaln", n + 1) - (n + 0.5) * log(n) + n - LOG_ROOT_2PI
    series = polynomial(1 / (n * n), [1 / 12, -1 / 360, 1 / 1260, -1 / 1680]) / n
    return where(is_below(n, STIRLING_FROM), direct, series)
