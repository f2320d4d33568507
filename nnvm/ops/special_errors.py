"""Special functions while `scipy.special.errstate` asks for errors or warnings.

The setting belongs to one thread, and SciPy's loops take any floating-point flag for their own. So
such a call leaves the fused loop, and SciPy runs it on whole arrays.
"""

import functools
import sys
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Fusion
from nnvm._core.kernels.callback import PythonCall
from nnvm.ir.operator import Operator
from nnvm.ir.registry import OPERATORS, REGISTERING
from nnvm.ops.elementwise import elementwise

Actions = Mapping[str, str]


def actions_reader() -> Callable[[], Actions]:
    """SciPy's `geterr`. Before that is imported, nobody has asked for anything."""
    reader: Callable[[], Actions] = getattr(sys.modules.get("scipy.special"), "geterr", dict)
    return reader


def actions_key(actions: Actions) -> tuple[str, ...]:
    return tuple(actions.values())


def are_default(actions: Actions) -> bool:
    return all(action == "ignore" for kind, action in actions.items() if kind != "memory")


def reporting(op: Operator, actions: Actions) -> Operator:
    """An operator with the values and derivatives of a SciPy ufunc's, under these actions."""
    name = f"{op.name}.{''.join(action[0] for action in actions.values())}"
    with REGISTERING:
        return OPERATORS.get(name) or _register(name, op, actions)


def _register(name: str, op: Operator, actions: Actions) -> Operator:
    shared = {"inputs": op.inputs, "num_outputs": op.num_outputs, "infer": op.infer}
    assert isinstance(op.reference, np.ufunc)
    run = functools.partial(_call_ufunc, op.reference, actions)
    call = Operator(
        f"{name}.call",
        fusion=Fusion.OPAQUE,
        kernel=lambda node: PythonCall(run, False),
        cost=op.cost,
        **shared,
    )
    return elementwise(
        name, derivative=op.derivative, lower=lambda node: call(*node.inputs).outputs, **shared
    )


def _call_ufunc(ufunc: np.ufunc, actions: Actions, *operands: NDArray[np.generic]) -> object:
    with sys.modules["scipy.special"].errstate(**actions):
        return ufunc(*operands)
