"""Operators for the partial derivatives that have no closed form. NumPy computes them.

Each is one mixed derivative of one function, and its own derivatives are those of the next orders.
Its name holds the orders, as `_ufunc_special.betainc.by_1_0` does, so a graph can be saved.
"""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnvm._core.graph.node import Entry, Fusion
from nnvm._core.graph.values import TensorType
from nnvm._core.kernels.callback import PythonCall
from nnvm.errors import GradientError
from nnvm.ir.derivatives import Partials
from nnvm.ir.operator import Operator, Traits
from nnvm.ir.registry import OPERATORS, REGISTERING
from nnvm.ir.shapes import broadcast_shapes
from nnvm.ops.elementwise import cast
from nnvm.ops.special.formulas import Operand, Slope, check_real, in_double
from nnvm.ops.special.operators import PREFIX

Orders = tuple[int, ...]
Floats = NDArray[np.float64]

_DOUBLE = np.dtype(np.float64)
_BLOCK = 1024  # elements at a time, as each takes a row of samples
_HIGHEST_ORDER = 8
_COST = 2000
_NAME = re.compile(re.escape(PREFIX) + r"(\w+)\.by((?:_[0-9])+)")


@dataclass(frozen=True)
class Derivatives:
    """The derivatives of a function by its first `count` arguments, to any orders."""

    name: str
    count: int
    # From the orders, the arguments and the helpers, all as vectors of one length.
    evaluate: Callable[..., Floats]
    # For each further argument, `(orders, *arguments)` to the slope by it of that derivative.
    by_others: Sequence[Slope] = ()
    # `(orders, *arguments)` to what the graph computes for `evaluate`, and how many those are.
    helpers: Callable[..., Sequence[Entry]] = lambda *_: ()
    count_helpers: Callable[[Orders], int] = lambda _: 0

    def __post_init__(self) -> None:
        _BY_NAME[self.name] = self

    def __call__(self, orders: Orders, *operands: Operand) -> Entry:
        arguments = list(map(in_double, operands))
        check_real(*arguments)
        if sum(orders) > _HIGHEST_ORDER:
            raise GradientError(f"{self.name} has these derivatives to order {_HIGHEST_ORDER} only")
        arguments = [cast(x, _DOUBLE) for x in arguments]
        return _operator(self, orders)(*arguments, *self.helpers(orders, *arguments))

    def by(self, position: int) -> Slope:
        """The first derivative by that argument."""
        return functools.partial(self, _raised((0,) * self.count, position))


_BY_NAME: dict[str, Derivatives] = {}


def register_by_name(name: str) -> None:
    """Makes the operator that a saved graph names, if it is one of these."""
    match = _NAME.fullmatch(name)
    if match and (function := _BY_NAME.get(match[1])):
        orders = tuple(map(int, match[2].split("_")[1:]))
        if len(orders) == function.count and 0 < sum(orders) <= _HIGHEST_ORDER:
            _operator(function, orders)


def _raised(orders: Orders, position: int) -> Orders:
    return tuple(order + (index == position) for index, order in enumerate(orders))


def _operator(function: Derivatives, orders: Orders) -> Operator:
    name = f"{PREFIX}{function.name}.by_{'_'.join(map(str, orders))}"
    with REGISTERING:
        return OPERATORS.get(name) or _register(name, function, orders)


def _register(name: str, function: Derivatives, orders: Orders) -> Operator:
    slopes: list[Slope] = [
        *(functools.partial(function, _raised(orders, n)) for n in range(function.count)),
        *(functools.partial(slope, orders) for slope in function.by_others),
    ]

    def partial(slope: Slope, g: Entry, *values: Entry) -> Entry:
        return g * slope(*values[: len(slopes)])

    # The slopes already account for how the helpers change.
    rules = [functools.partial(partial, slope) for slope in slopes]
    helpers = [None] * function.count_helpers(orders)
    run = functools.partial(_in_blocks, function, orders)
    return Operator(
        name,
        inputs=[f"x{n}" for n in range(len(rules) + len(helpers))],
        infer=lambda *types: TensorType(broadcast_shapes(*(x.shape for x in types)), _DOUBLE),
        reference=run,
        derivative=Partials(*rules, *helpers),
        fusion=Fusion.OPAQUE,
        traits=Traits(elementwise=True),
        kernel=lambda node: PythonCall(run, False),
        cost=_COST,
        doc=f"The derivative of `{function.name}` of the orders {orders}.",
    )


def _in_blocks(function: Derivatives, orders: Orders, *operands: ArrayLike) -> Floats:
    arrays = np.broadcast_arrays(*(np.asarray(x, _DOUBLE) for x in operands))
    result = np.empty(arrays[0].shape)
    with np.errstate(all="ignore"):
        for start in range(0, result.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            result.flat[block] = function.evaluate(orders, *(x.flat[block] for x in arrays))
    return result
