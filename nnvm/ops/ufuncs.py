"""NumPy's ufuncs, each with its partial derivatives: `(g, *inputs, *outputs)` to `g` times one."""

import math
import operator
from collections.abc import Callable

import numpy as np

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm.ir import dims
from nnvm.ir.breaks import KINK, POINT, STEP, Break, Kind, Sides, at_zero_of
from nnvm.ir.dependence import Links, ValueOf, is_nonzero, links_where, numbered
from nnvm.ir.derivatives import Cotangent, Partial
from nnvm.ir.operator import Access, NodeRule, Operator, Traits
from nnvm.ir.registry import OPERATORS
from nnvm.ir.sources import scalar_value
from nnvm.ops.elementwise import cast, real, stop_gradient, where
from nnvm.ops.forms import arithmetic, exponentials, logarithms, trigonometry
from nnvm.ops.forms.table import Forms
from nnvm.ops.kinks import at_kink
from nnvm.ops.squares import is_sum_of_squares
from nnvm.ops.ufunc_family import ufunc_operator as ufunc
from nnvm.ops.views import broadcast_to

_LN2, _LN10 = math.log(2), math.log(10)

# Each multiplication can add 1 ULP, and the contract allows small integer powers 4.
_LARGEST_MULTIPLIED_POWER = 5
_DEEPEST_REPAIR = 4
_ROUNDED_ZERO = 1e-13  # Over a length below this, the terms of a second derivative may cancel.
_MAGNITUDE = Traits(is_magnitude=True)


def _unchanged(g: Entry, *_: Entry) -> Entry:
    return g


def conjugated(x: Entry) -> Entry:
    return conjugate(x) if x.type.is_complex else x


def _turn_sign(g: Entry, x: Entry, y: Entry) -> Entry | None:
    """The sign of a complex number turns with it. That of a real one is flat."""
    return (g - real(g * y) * conjugate(y)) / absolute(x) if x.type.is_complex else None


def _slope_of_absolute(x: Entry) -> Entry:
    if x.type.is_complex:
        return conjugate(sign(x))
    held = stop_gradient(x)
    return at_kink(sign(held), x, equal(held, 0))


def _over_length(x: Entry, length: Entry, operand: Entry) -> Entry:
    """`x / length`. Where the operand makes that zero there is a kink, whose sides cancel."""
    held = stop_gradient(length)
    direction = where(equal(held, 0), 0, x / length)
    return at_kink(direction, operand, less_equal(held, _ROUNDED_ZERO))


def _pull_root(g: Entry, x: Entry, y: Entry) -> Entry:
    return _over_length(g * 0.5, y, x) if is_sum_of_squares(x) else g / (2 * y)


def _guarded_magnitude(node: Node) -> Sides | None:
    x, y = node.inputs
    return (x, y) if x.node.op.traits.is_magnitude or y.node.op.traits.is_magnitude else None


def _divisor_behind(node: Node) -> Sides | None:
    """A test for NaN may be there to repair `0 / 0`."""
    pending = [(node.inputs[0].node, 0)]
    for source, depth in pending:
        if source.op is divide and scalar_value(source.inputs[1]) is None:
            return source.inputs[1], None
        if source.op.is_elementwise and depth < _DEEPEST_REPAIR:
            pending += [(x.node, depth + 1) for x in source.inputs]
    return None


def _distance_from_one(node: Node) -> Sides:
    """Less its rounding. A clip that mends that would hide the infinite slope there."""
    rounding = 8 * float(np.finfo(node.dtype).eps)
    return maximum(absolute(absolute(node.inputs[0]) - 1) - rounding, 0), None


def _hyperbolic_radius(x: Entry) -> Entry:
    return sqrt(1 + 1j * x) * sqrt(1 - 1j * x) if x.type.is_complex else hypot(x, 1)


def _scaled(factor: float) -> Partial:
    return lambda g, *_: g * factor


def _simplify_multiply(node: Node) -> Entry | None:
    if node.dtype.kind != "c":  # a complex product with 1 turns an infinite part into NaN
        for factor, other in (node.inputs, node.inputs[::-1]):
            if scalar_value(factor) == 1:
                return other
    return None


def _links_of_product(node: Node, position: int, value_of: ValueOf) -> Links:
    factor = is_nonzero(node.inputs[1 - position], value_of)
    return links_where(factor, numbered(node), numbered(node.inputs[position]))


def _simplify_divide(node: Node) -> Entry | None:
    x, y = node.inputs
    divisor = scalar_value(y)
    # The reciprocal of a moderate power of two is exact in every float type.
    if type(divisor) is float and 2**-14 <= abs(divisor) <= 2**14:
        return x * (1 / divisor) if abs(math.frexp(divisor)[0]) == 0.5 else None
    return None


def _simplify_power(node: Node) -> Entry | None:
    x, y = node.inputs
    exponent = scalar_value(y)
    if node.dtype.char not in "fd" and not (node.dtype.kind in "iu" and exponent in (1, 2, 3)):
        return None
    if exponent == 0.5:
        return sqrt(x)  # as in NumPy, though C's pow differs at -0.0 and -inf
    if exponent in (-1, -2):
        return power(1 / x, -exponent)
    if exponent == 0:
        return broadcast_to(cast(as_entry(1), node.dtype), shape=node.shape)
    if exponent not in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        return None
    if exponent == 1:
        return x
    return power(x, exponent - 1) * x if exponent % 2 else square(power(x, exponent // 2))


def _power_by_base(g: Entry, x: Entry, y: Entry, z: Entry) -> Entry | None:
    exponent = scalar_value(y)
    if exponent is not None:
        return None if exponent == 0 else g * (y * power(x, exponent - 1))
    # x**0 is flat at 0 too, where the formula would give 0 * inf.
    flat = logical_and(equal(x, 0), equal(y, 0))
    return g * (y * power(where(flat, 1, x), y - 1))


def _power_by_exponent(g: Entry, x: Entry, y: Entry, z: Entry) -> Entry:
    return g * (z * log(where(logical_and(equal(x, 0), greater(y, 0)), 1, x)))


def _extremum(
    function: np.ufunc,
    is_chosen: Callable[[Entry, Entry, Entry], Entry],
    on_sizes: Callable[[dims.Dim, dims.Dim], dims.Dim] | None = None,
    forms: Forms | None = None,
) -> Operator:
    """The operand that lost adds nothing to a gradient, and tied operands share it."""

    def partial(g: Entry, x: Entry, y: Entry, z: Entry) -> Cotangent:
        held = list(map(stop_gradient, (x, y, z)))
        is_tied = equal(*held[:2])
        return Cotangent(at_kink(where(is_tied, g * 0.5, g), x - y, is_tied), is_chosen(*held))

    partials = partial, lambda g, x, y, z: partial(g, y, x, z)
    return ufunc(function, *partials, breaks=KINK, on_sizes=on_sizes, forms=forms, cost=2)


def _decided_by(decisive: bool) -> NodeRule:
    def simplify(node: Node) -> Entry | None:
        for flag, other in (node.inputs, node.inputs[::-1]):
            if type(holds := scalar_value(flag)) is bool and other.dtype == node.dtype:
                return broadcast_to(flag, shape=node.shape) if holds is decisive else other
        return None

    return simplify


def _comparison(function: np.ufunc, forms: Forms, breaks: Break = STEP) -> Operator:
    traits = Traits(takes_any_integer=True)
    return ufunc(
        function, decompose=_widen_integer, breaks=breaks, traits=traits, forms=forms, cost=1
    )


def _widen_integer(node: Node) -> Entry | None:
    """A Python int is compared by its value, even one that the array's dtype cannot hold."""
    if any(x.dtype.kind not in "iu" for x in node.inputs):
        return None
    for position, number in enumerate(node.inputs):
        if not number.type.weak:
            continue
        value, limits = scalar_value(number), np.iinfo(node.inputs[1 - position].dtype)
        operands = list(node.inputs)
        if value is None:
            operands[position] = cast(number, np.dtype(np.int64))
        elif not limits.min <= value <= limits.max:
            operands[position] = as_entry(math.inf if value > 0 else -math.inf)
        else:
            continue
        return node.with_inputs(tuple(operands))
    return None


# Arithmetic

add = ufunc(
    np.add,
    _unchanged,
    _unchanged,
    breaks=Break(Kind.GUARD, _guarded_magnitude),
    on_sizes=lambda x, y: dims.add_dims([x, y]),
    traits=Traits(commutative=True),
    cost=1,
    forms=arithmetic.ADD,
)
subtract = ufunc(
    np.subtract,
    _unchanged,
    lambda g, x, y, z: -g,
    on_sizes=dims.subtract_dims,
    cost=1,
    forms=arithmetic.SUBTRACT,
)
multiply = ufunc(
    np.multiply,
    lambda g, x, y, z: g * y,
    lambda g, x, y, z: g * x,
    on_constant=_simplify_multiply,
    on_sizes=lambda x, y: dims.multiply_dims([x, y]),
    traits=Traits(commutative=True),
    access=Access(dependence=_links_of_product),
    cost=1,
    forms=arithmetic.MULTIPLY,
)
divide = ufunc(
    np.divide,
    lambda g, x, y, z: g / y,
    lambda g, x, y, z: -(g / y * z),
    on_constant=_simplify_divide,
    cost=7,
    forms=arithmetic.DIVIDE,
)
negative = ufunc(
    np.negative,
    lambda g, x, y: -g,
    on_sizes=lambda x: dims.subtract_dims(0, x),
    cost=1,
    forms=arithmetic.NEGATIVE,
)
positive = ufunc(np.positive, _unchanged, cost=1, forms=arithmetic.POSITIVE)
conjugate: Operator = ufunc(
    np.conjugate, lambda g, x, y: conjugated(g), cost=1, forms=arithmetic.CONJUGATE
)
absolute, fabs = (
    ufunc(
        function,
        lambda g, x, y: g * _slope_of_absolute(x),
        breaks=KINK,
        traits=_MAGNITUDE,
        cost=1,
        forms=arithmetic.ABSOLUTE,
    )
    for function in (np.absolute, np.fabs)
)
square = ufunc(
    np.square,
    lambda g, x, y: g * (2 * x),
    on_sizes=lambda x: dims.multiply_dims([x, x]),
    cost=1,
    forms=arithmetic.SQUARE,
)
reciprocal = ufunc(np.reciprocal, lambda g, x, y: -(g * y * y), cost=7, forms=arithmetic.RECIPROCAL)
sqrt = ufunc(np.sqrt, _pull_root, traits=_MAGNITUDE, cost=9, forms=arithmetic.SQRT)
cbrt = ufunc(np.cbrt, lambda g, x, y: g / (3 * square(y)))
hypot = ufunc(
    np.hypot,
    lambda g, x, y, z: g * _over_length(x, z, x),
    lambda g, x, y, z: g * _over_length(y, z, y),
    traits=_MAGNITUDE,
    cost=10,
    forms=Forms(floats=trigonometry.hypot),
)
power = ufunc(
    np.power,
    _power_by_base,
    _power_by_exponent,
    on_constant=_simplify_power,
    cost=24,
    forms=Forms(floats=logarithms.power),
)
float_power = ufunc(np.float_power, _power_by_base, _power_by_exponent)
copysign = ufunc(
    np.copysign,
    lambda g, x, y, z: g * (_slope_of_absolute(x) * sign(stop_gradient(z))),
    None,
    breaks=at_zero_of(1, Kind.POINT),
    forms=arithmetic.COPYSIGN,
)
ldexp: Operator = ufunc(np.ldexp, lambda g, x, n, y: ldexp(g, n), None)
frexp = ufunc(np.frexp, lambda g, x, fraction, n: ldexp(g, -n), None)
nextafter = ufunc(np.nextafter, _unchanged, None)
spacing = ufunc(np.spacing, None)


def _decompose_root_or_reciprocal(node: Node) -> Entry:
    x, y = node.inputs
    if x.dtype.kind not in "fc":
        return power(x, y)
    return sqrt(x) if scalar_value(y) == 0.5 else reciprocal(x)


# NumPy's `**` calls other ufuncs for these two exponents, and their special values differ.
root_or_reciprocal = Operator(
    "_root_or_reciprocal",
    inputs=("x", "y"),
    infer=power.infer,
    reference=operator.pow,
    decompose=_decompose_root_or_reciprocal,
)

# Rounding and remainders

sign: Operator = ufunc(np.sign, _turn_sign, breaks=POINT, cost=8, forms=arithmetic.SIGN)
floor = ufunc(np.floor, None, cost=3, forms=arithmetic.FLOOR)
# At a whole number it stays with the side below, where `floor` and its kin take the one above.
ceil = ufunc(
    np.ceil,
    None,
    breaks=Break(Kind.POINT, lambda node: (node.inputs[0], node)),
    cost=3,
    forms=arithmetic.CEIL,
)
trunc = ufunc(np.trunc, None, cost=3, forms=arithmetic.TRUNC)
rint = ufunc(np.rint, None, cost=3, forms=arithmetic.RINT)
heaviside = ufunc(
    np.heaviside,
    None,
    lambda g, x, y, z: Cotangent(g, equal(x, 0)),
    breaks=at_zero_of(0, Kind.POINT),
)


def _by_power_of_two(name: str, operand_for: Callable[[int], int]) -> NodeRule:
    """A division of integers that is a shift or a mask."""

    def lower(node: Node) -> Entry | None:
        x, divisor = node.inputs[0], scalar_value(node.inputs[1])
        if node.dtype.kind not in "iu" or not divisor or divisor < 0 or divisor.bit_count() > 1:
            return None
        operand = broadcast_to(node.dtype.type(operand_for(divisor)), shape=node.shape)
        return OPERATORS[name](x, operand)

    return lower


floor_divide = ufunc(
    np.floor_divide,
    None,
    None,
    on_sizes=dims.numpy_quotient,
    lower=_by_power_of_two("right_shift", lambda divisor: divisor.bit_length() - 1),
    forms=arithmetic.FLOOR_DIVIDE,
)


remainder = ufunc(
    np.remainder,
    _unchanged,
    lambda g, x, y, z: -(g * floor_divide(x, y)),
    on_sizes=dims.numpy_remainder,
    lower=_by_power_of_two("bitwise_and", lambda divisor: divisor - 1),
    forms=arithmetic.REMAINDER,
)
fmod = ufunc(np.fmod, _unchanged, lambda g, x, y, z: -(g * rint((x - z) / y)))
modf = ufunc(np.modf, _unchanged, None)
ufunc(np.divmod, None, None, _unchanged, lambda g, x, y, quotient, rest: -(g * quotient))

# Exponentials and logarithms

exp = ufunc(
    np.exp,
    lambda g, x, y: g * y,
    cost=7,
    forms=Forms(floats=exponentials.exp, complexes=trigonometry.complex_exp),
)
exp2 = ufunc(np.exp2, lambda g, x, y: g * (y * _LN2), cost=7, forms=Forms(floats=exponentials.exp2))
expm1 = ufunc(np.expm1, lambda g, x, y: g * exp(x), cost=9, forms=Forms(floats=exponentials.expm1))
log = ufunc(np.log, lambda g, x, y: g / x, cost=9, forms=Forms(floats=logarithms.log))
log2 = ufunc(np.log2, lambda g, x, y: g / (x * _LN2), cost=12, forms=Forms(floats=logarithms.log2))
log10 = ufunc(
    np.log10, lambda g, x, y: g / (x * _LN10), cost=12, forms=Forms(floats=logarithms.log10)
)
log1p = ufunc(np.log1p, lambda g, x, y: g / (1 + x), cost=11, forms=Forms(floats=logarithms.log1p))
logaddexp = ufunc(
    np.logaddexp,
    lambda g, x, y, z: g * _share(exp, x, y),
    lambda g, x, y, z: g * _share(exp, y, x),
    cost=20,
    forms=Forms(floats=logarithms.logaddexp),
)
logaddexp2 = ufunc(
    np.logaddexp2,
    lambda g, x, y, z: g * _share(exp2, x, y),
    lambda g, x, y, z: g * _share(exp2, y, x),
)


def _share(exponential: Operator, x: Entry, y: Entry) -> Entry:
    """`e**x / (e**x + e**y)`, in a form whose own derivatives do not overflow."""
    held = stop_gradient(x), stop_gradient(y)
    leads = greater_equal(*held)
    are_one_infinity = logical_and(equal(*held), not_equal(held[0] - held[1], 0))
    ratio = exponential(where(are_one_infinity, 0, where(leads, y - x, x - y)))
    return where(leads, 1, ratio) / (1 + ratio)


# Trigonometric and hyperbolic functions

sin = ufunc(np.sin, lambda g, x, y: g * cos(x), cost=9, forms=Forms(floats=trigonometry.sin))
cos: Operator = ufunc(
    np.cos, lambda g, x, y: -(g * sin(x)), cost=9, forms=Forms(floats=trigonometry.cos)
)
tan = ufunc(
    np.tan, lambda g, x, y: g * (1 + square(y)), cost=14, forms=Forms(floats=trigonometry.tan)
)
_ENDS_AT_ONE = Break(Kind.POINT, _distance_from_one)
arcsin = ufunc(
    np.arcsin,
    lambda g, x, y: g / sqrt((1 - x) * (1 + x)),
    breaks=_ENDS_AT_ONE,
    cost=16,
    forms=Forms(floats=trigonometry.arcsin),
)
arccos = ufunc(
    np.arccos,
    lambda g, x, y: -(g / sqrt((1 - x) * (1 + x))),
    breaks=_ENDS_AT_ONE,
    cost=16,
    forms=Forms(floats=trigonometry.arccos),
)
arctan = ufunc(
    np.arctan, lambda g, x, y: g / (1 + square(x)), cost=14, forms=Forms(floats=trigonometry.arctan)
)
arctan2 = ufunc(
    np.arctan2,
    lambda g, y, x, z: g * _over_squared_norm(x, y),
    lambda g, y, x, z: -(g * _over_squared_norm(y, x)),
    breaks=Break(Kind.POINT, lambda node: (add(*map(absolute, node.inputs)), None)),
    cost=16,
    forms=Forms(floats=trigonometry.arctan2),
)
sinh = ufunc(np.sinh, lambda g, x, y: g * cosh(x), cost=12, forms=Forms(floats=exponentials.sinh))
cosh: Operator = ufunc(
    np.cosh, lambda g, x, y: g * sinh(x), cost=10, forms=Forms(floats=exponentials.cosh)
)
tanh = ufunc(
    np.tanh, lambda g, x, y: g * _squared_sech(x), cost=12, forms=Forms(floats=exponentials.tanh)
)
arcsinh = ufunc(np.arcsinh, lambda g, x, y: g / _hyperbolic_radius(x))
arccosh = ufunc(np.arccosh, lambda g, x, y: g / (sqrt(x - 1) * sqrt(x + 1)), breaks=_ENDS_AT_ONE)
arctanh = ufunc(np.arctanh, lambda g, x, y: g / ((1 - x) * (1 + x)))
ufunc(np.deg2rad, _scaled(math.pi / 180))
ufunc(np.radians, _scaled(math.pi / 180))
ufunc(np.rad2deg, _scaled(180 / math.pi))
ufunc(np.degrees, _scaled(180 / math.pi))


def _over_squared_norm(x: Entry, y: Entry) -> Entry:
    """`x / (x*x + y*y)`, scaled so that the squares neither overflow nor vanish."""
    largest = maximum(absolute(stop_gradient(x)), absolute(stop_gradient(y)))
    scale = 1 / largest
    return where(equal(largest, 0), 0, x * scale / (square(x * scale) + square(y * scale)) * scale)


def _squared_sech(x: Entry) -> Entry:
    """`1 - tanh(x)**2`, which as written would lose all its digits in the tails."""
    decay = exp(where(less(stop_gradient(x), 0), 2 * x, -2 * x))
    return 4 * decay / square(1 + decay)


# Comparisons, logic and integers

less = _comparison(np.less, forms=arithmetic.LESS)
less_equal = _comparison(np.less_equal, forms=arithmetic.LESS_EQUAL)
greater = _comparison(np.greater, forms=arithmetic.GREATER)
greater_equal = _comparison(np.greater_equal, forms=arithmetic.GREATER_EQUAL)
equal: Operator = _comparison(np.equal, forms=arithmetic.EQUAL, breaks=POINT)
not_equal = _comparison(np.not_equal, forms=arithmetic.NOT_EQUAL, breaks=POINT)
maximum = _extremum(
    np.maximum, lambda x, y, z: logical_not(less(x, y)), dims.larger_dim, forms=arithmetic.MAXIMUM
)
minimum = _extremum(
    np.minimum,
    lambda x, y, z: logical_not(greater(x, y)),
    dims.smaller_dim,
    forms=arithmetic.MINIMUM,
)
fmax = _extremum(np.fmax, lambda x, y, z: equal(x, z))
fmin = _extremum(np.fmin, lambda x, y, z: equal(x, z))
logical_and = ufunc(
    np.logical_and, on_constant=_decided_by(False), cost=1, forms=arithmetic.LOGICAL_AND
)
logical_or = ufunc(
    np.logical_or, on_constant=_decided_by(True), cost=1, forms=arithmetic.LOGICAL_OR
)
logical_not: Operator = ufunc(np.logical_not, cost=1, forms=arithmetic.LOGICAL_NOT)
for _function, _forms in {
    np.logical_xor: arithmetic.LOGICAL_XOR,
    np.isinf: arithmetic.ISINF,
    np.invert: arithmetic.INVERT,
    np.bitwise_count: None,
    np.bitwise_and: arithmetic.BITWISE_AND,
    np.bitwise_or: arithmetic.BITWISE_OR,
    np.bitwise_xor: arithmetic.BITWISE_XOR,
    np.left_shift: arithmetic.LEFT_SHIFT,
    np.right_shift: arithmetic.RIGHT_SHIFT,
}.items():
    ufunc(_function, forms=_forms, cost=2)
ufunc(np.signbit, breaks=STEP, forms=arithmetic.SIGNBIT, cost=2)
for _function, _forms in {np.isnan: arithmetic.ISNAN, np.isfinite: arithmetic.ISFINITE}.items():
    ufunc(_function, breaks=Break(Kind.POINT, _divisor_behind), forms=_forms, cost=2)
ufunc(np.gcd)
ufunc(np.lcm)
