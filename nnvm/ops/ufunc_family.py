"""Makes an operator of any ufunc: NumPy gives its dtypes and, where it has no form, its loop."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import NUMERIC_KINDS, TensorType
from nnvm._core.kernels.kernel import Kernel, borrowed_kernel
from nnvm._core.loops.ir import Function
from nnvm.errors import DTypeError, TraceError
from nnvm.ir.derivatives import Partial, Partials
from nnvm.ir.dims import Dim
from nnvm.ir.dtypes import PYTHON_CLASSES, DType
from nnvm.ir.operator import NodeRule, Operator
from nnvm.ir.propagation import SizeRule
from nnvm.ir.registry import OPERATORS
from nnvm.ir.shapes import broadcast_shapes
from nnvm.ops.elementwise import cast_operands, elementwise
from nnvm.ops.forms.table import Forms

BORROWED_COST = 30
_FORMS: dict[np.ufunc, Forms | None] = {}

# The operator that a ufunc is. Foreign ufuncs join when they are first met.
UFUNC_OPERATORS: dict[np.ufunc, Operator] = {}


def ufunc_operator(
    ufunc: np.ufunc,
    *partials: Partial | None,
    name: str | None = None,
    forms: Forms | None = None,
    cost: int = BORROWED_COST,
    decompose: NodeRule | None = None,
    on_sizes: Callable[..., Dim] | None = None,
    **definition: Any,
) -> Operator:
    """Registers `ufunc`. With no `partials` it cannot be differentiated.

    `on_sizes` is the same function of named sizes. `definition` goes to `elementwise`.
    """
    name, _FORMS[ufunc] = name or ufunc.__name__, forms

    def infer(*operands: TensorType) -> tuple[TensorType, ...]:
        shape = broadcast_shapes(*(operand.shape for operand in operands))
        if any(operand.dtype is None for operand in operands):
            return (TensorType(shape, None),) * ufunc.nout
        return tuple(
            TensorType(shape, dtype) for dtype in loop_dtypes(ufunc, operands)[ufunc.nin :]
        )

    def spell_out_casts(node: Node) -> Entry | Sequence[Entry] | None:
        special = decompose and decompose(node)
        return special or cast_operands(node, loop_dtypes(ufunc, [x.type for x in node.inputs]))

    def kernel(node: Node) -> Kernel:
        return find_kernel(ufunc, tuple(x.dtype for x in node.inputs + node.outputs))

    operator = elementwise(
        name,
        inputs=("x", "y")[: ufunc.nin] if ufunc.nin <= 2 else [f"x{i}" for i in range(ufunc.nin)],
        num_outputs=ufunc.nout,
        infer=infer,
        reference=ufunc,
        decompose=spell_out_casts,
        on_sizes=on_sizes and SizeRule(computes=np.frompyfunc(on_sizes, ufunc.nin, 1)),
        derivative=Partials(*partials) if partials else None,
        scalar=forms and (lambda node: forms.find([x.dtype for x in node.inputs])),
        kernel=kernel,
        cost=cost,
        doc=f"The ufunc `{ufunc.__name__}`.",
        **definition,
    )
    UFUNC_OPERATORS[ufunc] = operator
    return operator


def adopt_ufunc(ufunc: np.ufunc) -> Operator:
    """An operator for a ufunc that we have not met before, such as one of SciPy's."""
    if ufunc.signature is not None:
        raise TraceError(f"{ufunc.__name__} is not supported; compute it outside the function")
    name = f"_ufunc_{ufunc.__name__}"
    while name in OPERATORS:
        name += "_"
    return ufunc_operator(ufunc, name=name)


def loop_dtypes(ufunc: np.ufunc, operands: Sequence[TensorType]) -> tuple[DType, ...]:
    """The dtypes of the inputs and outputs of the loop that NumPy would run."""
    return _resolve(
        ufunc, *[PYTHON_CLASSES[x.dtype.kind] if x.weak else x.dtype.char for x in operands]
    )


@functools.cache
def _resolve(ufunc: np.ufunc, *operands: Any) -> tuple[DType, ...]:
    given = [np.dtype(operand) if isinstance(operand, str) else operand for operand in operands]
    if not any(isinstance(operand, str) for operand in operands):
        given = [np.dtype(operand) for operand in operands]
    try:
        dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    except TypeError as error:
        raise DTypeError(f"{error}; convert the operands with .astype") from None
    if any(dtype.kind not in NUMERIC_KINDS for dtype in dtypes):
        raise DTypeError(f"{ufunc.__name__} does not give numbers")
    return dtypes


@functools.cache
def find_kernel(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> Kernel:
    # NumPy's loop for a power of integers raises on a negative exponent.
    return borrowed_kernel(ufunc, dtypes, ufunc is np.power and dtypes[0].kind == "i")


def find_form(ufunc: np.ufunc, operands: Sequence[DType]) -> Function | None:
    forms = _FORMS.get(ufunc)
    return forms.find(operands) if forms else None
