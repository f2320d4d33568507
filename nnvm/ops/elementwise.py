"""What all elementwise operators share, and those that are not ufuncs: casts, copies and where."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Fusion, Node, as_entry
from nnvm._core.graph.rules import NearSources
from nnvm._core.graph.values import TensorType, numeric_dtype
from nnvm._core.kernels.callback import PythonCall
from nnvm._core.loops.forms import Value, part_types
from nnvm._core.loops.ir import Function
from nnvm.errors import RangeError
from nnvm.ir.breaks import Break, Kind
from nnvm.ir.dependence import Links, ValueOf, links_where, numbered
from nnvm.ir.derivatives import Cotangent, Partials
from nnvm.ir.dtypes import DType, result_dtype
from nnvm.ir.operator import Access, Attribute, NodeRule, Operator, Replacement
from nnvm.ir.propagation import SizeRule
from nnvm.ir.registry import OPERATORS
from nnvm.ir.shapes import broadcast_shapes, check_broadcast, optional
from nnvm.ir.sources import constant, scalar_value
from nnvm.ops.forms.casts import cast_form
from nnvm.ops.forms.table import form_of, is_long_double
from nnvm.ops.views import broadcast_axes, broadcast_to, strided, view


def elementwise(name: str, *, on_constant: NodeRule | None = None, **definition: Any) -> Operator:
    """An operator whose kernel maps operands to results one element at a time.

    `on_constant` simplifies a node that has a constant among its operands.
    """

    def simplify(node: Node) -> Replacement:
        return _sink_broadcasts(node) or (on_constant and on_constant(node))

    definition.setdefault("simplify", NearSources(simplify))
    return Operator(name, fusion=Fusion.ELEMENTWISE, **definition)


def _sink_broadcasts(node: Node) -> list[Entry] | None:
    """Computes on the operands of broadcasts, and repeats the result if that is still needed."""
    for operand in node.inputs:
        if operand.node.op is view and broadcast_axes(operand.node):
            smaller = node.with_inputs(tuple(map(_without_repeats, node.inputs)))
            return [broadcast_to(result, shape=node.shape) for result in smaller.outputs]
    return None


def _without_repeats(x: Entry) -> Entry:
    if x.node.op is not view:
        return x
    repeated = broadcast_axes(x.node)
    shape = [1 if axis in repeated else size for axis, size in enumerate(x.shape)]
    while shape[:1] == [1]:
        del shape[0]
    dropped = len(x.shape) - len(shape)
    window = [(axis - dropped, start, step) for axis, start, step in x.node.attrs["window"]]
    return strided(x.node.inputs[0], shape, window)


def cast(x: Entry, dtype: DType) -> Entry:
    """`x` as an array of `dtype`, with no new node if it is one."""
    if x.type.weak:
        return _convert_number(x, dtype) or astype(x, dtype=dtype)
    return x if x.dtype == dtype else astype(x, dtype=dtype)


def cast_operands(node: Node, dtypes: Sequence[DType]) -> Node | None:
    """The node with its promotions spelled out, or None if it has none."""
    operands = tuple(map(cast, node.inputs, dtypes))
    return None if operands == node.inputs else node.with_inputs(operands)


def convert_number(value: complex, dtype: DType) -> Any:
    if dtype.kind not in "bc":
        value = value.real
    try:
        if dtype.char in "dD" or (type(value) is int and dtype.kind in "iu"):
            return dtype.type(value)  # It cannot warn, and `errstate` is slow.
        with np.errstate(all="ignore"):
            # Only an int has to fit. A float converts as an array does, even if it is NaN.
            return dtype.type(value if type(value) is int else np.array(value))
    except OverflowError as error:
        raise RangeError(f"{error}; give the array a wider dtype with .astype") from None


def _convert_number(x: Entry, dtype: DType) -> Entry | None:
    if x.node.op is constant and x.type.weak:
        return as_entry(convert_number(x.node.attrs["value"].value, dtype))
    return None


def _simplify_astype(node: Node) -> Replacement:
    return node.inputs[0] if node.inputs[0].type == node.type else _sink_broadcasts(node)


def _cast_form(node: Node) -> Function:
    return cast_form(node.inputs[0].dtype, node.dtype)


def _lower_astype(node: Node) -> Entry | None:
    (x,) = node.inputs
    needs_numpy = x.dtype != node.dtype and (is_long_double(x.dtype) or is_long_double(node.dtype))
    return _convert_in_numpy(x, dtype=node.dtype) if needs_numpy else None


def _convert_array(x: NDArray[np.generic], dtype: DType) -> NDArray[np.generic]:
    return np.asarray(x if dtype.kind in "bc" else np.real(x)).astype(dtype)


_convert_in_numpy = Operator(
    "_convert_in_numpy",
    attrs={"dtype": Attribute(numeric_dtype)},
    infer=lambda x, dtype: TensorType(x.shape, dtype),
    fusion=Fusion.OPAQUE,
    reference=_convert_array,
    kernel=lambda node: PythonCall(functools.partial(_convert_array, dtype=node.dtype), False),
    doc="Converts to or from long double, which has no type in the loop IR.",
)

astype: Operator = elementwise(
    "astype",
    attrs={"dtype": Attribute(numeric_dtype)},
    infer=lambda x, dtype: TensorType(x.shape, dtype),
    reference=_convert_array,
    on_sizes=SizeRule(moves=lambda x, dtype: x),
    decompose=lambda node: _convert_number(node.inputs[0], node.dtype),
    simplify=_simplify_astype,
    lower=_lower_astype,
    derivative=Partials(lambda g, x, y: g),  # the sweeps convert it
    breaks=Break(Kind.POINT, lambda node: (node.inputs[0], None) if node.dtype == bool else None),
    scalar=_cast_form,
    doc="Converts to another dtype.",
)


def _infer_copy(x: TensorType) -> TensorType:
    return TensorType(x.shape, x.dtype)


copy = elementwise(
    "copy",
    infer=_infer_copy,
    reference=np.copy,
    on_sizes=SizeRule(moves=np.copy),
    decompose=lambda node: cast_operands(node, [node.dtype]),
    simplify=lambda node: node.inputs[0],
    derivative=Partials(lambda g, x, y: g),
    scalar=_cast_form,
    doc="The same values. It costs nothing unless memory is needed for them.",
)


def _infer_part(x: TensorType) -> TensorType:
    return TensorType(x.shape, None if x.dtype is None else np.empty(0, x.dtype).real.dtype)


def _decompose_real(node: Node) -> Entry | None:
    return None if node.inputs[0].dtype.kind == "c" else cast(node.inputs[0], node.dtype)


def _decompose_imag(node: Node) -> Entry | None:
    return None if node.inputs[0].dtype.kind == "c" else full_like(node.inputs[0], 0)


@functools.cache
def _part_form(dtype: DType, is_imaginary: bool) -> Function:
    half = len(part_types(dtype)) // 2
    return form_of(lambda *parts: parts[half:] if is_imaginary else parts[:half], [dtype])


real = elementwise(
    "real",
    infer=_infer_part,
    reference=np.real,
    decompose=_decompose_real,
    derivative=Partials(lambda g, x, y: g),
    scalar=lambda node: _part_form(node.inputs[0].dtype, False),
    doc="The real part.",
)

imag = elementwise(
    "imag",
    infer=_infer_part,
    reference=np.imag,
    decompose=_decompose_imag,
    derivative=Partials(lambda g, x, y: g * -1j),
    scalar=lambda node: _part_form(node.inputs[0].dtype, True),
    doc="The imaginary part.",
)


def _infer_where(condition: TensorType, x: TensorType, y: TensorType) -> TensorType:
    return TensorType(broadcast_shapes(condition.shape, x.shape, y.shape), result_dtype(x, y))


def _links_of_choice(node: Node, position: int, value_of: ValueOf) -> Links:
    condition = value_of(node.inputs[0], False)
    is_taken = True if condition is None else np.asarray(condition) == (position == 1)
    return links_where(is_taken, numbered(node), numbered(node.inputs[position]))


def _choose_by_constant(node: Node) -> Entry | None:
    holds = scalar_value(node.inputs[0])
    return None if holds is None else broadcast_to(node.inputs[2 - bool(holds)], shape=node.shape)


@functools.cache
def _where_form(dtype: DType) -> Function:
    def choose(condition: Value, *parts: Value) -> list[Value]:
        half = len(parts) // 2
        return list(map(condition.select, parts[:half], parts[half:]))

    return form_of(choose, [np.dtype(bool), dtype, dtype])


where = elementwise(
    "where",
    inputs=("condition", "x", "y"),
    infer=_infer_where,
    reference=np.where,
    on_constant=_choose_by_constant,
    decompose=lambda node: cast_operands(node, [np.dtype(bool), node.dtype, node.dtype]),
    derivative=Partials(
        None,
        lambda g, condition, x, y, z: Cotangent(g, condition),
        lambda g, condition, x, y, z: Cotangent(g, OPERATORS["logical_not"](condition)),
    ),
    scalar=lambda node: _where_form(node.dtype),
    access=Access(dependence=_links_of_choice),
    cost=2,
    doc="Takes x where the condition holds and y elsewhere. The other adds nothing to a gradient.",
)


def _infer_full_like(x: TensorType, value: TensorType, dtype: DType | None) -> TensorType:
    if x.shape is not None:
        check_broadcast(value.shape, x.shape)
    return TensorType(x.shape, x.dtype if dtype is None else dtype)


full_like = Operator(
    "full_like",
    inputs=("x", "value"),
    attrs={"dtype": Attribute(optional(numeric_dtype), None)},
    infer=_infer_full_like,
    reference=np.full_like,
    decompose=lambda node: broadcast_to(cast(node.inputs[1], node.dtype), shape=node.shape),
    doc="An array with the shape of x that holds one value.",
)

stop_gradient = elementwise(
    "stop_gradient",
    infer=_infer_copy,
    reference=np.copy,
    decompose=copy.decompose,
    lower=lambda node: node.inputs[0],
    derivative=Partials(None),
    scalar=_cast_form,
    doc="The same values, taken as constant by every derivative.",
)
