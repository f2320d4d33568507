"""Collects ONNX's nodes. A `Value` is one of their results, and has Python's operators."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnvm._support.extras import require
from nnvm.formats.onnx.dtypes import BOOL, CODES, INT64
from nnvm.ir.dtypes import DType
from nnvm.ir.shapes import PartialShape

# The dtypes for which onnxruntime has exact kernels, for operators that do not take them all.
_KERNEL_ROWS = {
    "f": "Acos Acosh Asin Asinh Atan Atanh Cosh Erf Sinh Tan",
    "fd": "Ceil Cos Einsum Exp Floor Gemm IsInf IsNaN Log Max Min Pow Reciprocal Round Sin Sqrt "
    "Tanh ReduceMean ReduceProd ReduceSum Relu",
    "fdil": "Add Sub Mul Neg Abs Sign CumSum MatMul Pad ReduceMax ReduceMin ScatterElements TopK "
    "Where",
    "fdilL": "Div Mod Equal Greater GreaterOrEqual Less LessOrEqual",
}
_KERNELS = {
    kind: [np.dtype({"l": "int64", "L": "uint64"}.get(char, char)) for char in chars]
    for chars, kinds in _KERNEL_ROWS.items()
    for kind in kinds.split()
}
# These give the same bits whether integers are signed or not.
_IGNORE_SIGNS = {"Add", "Sub", "Mul", "Neg", "CumSum", "MatMul", "Pad", "ScatterElements", "Where"}
_TESTS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsInf", "IsNaN"}
_LARGEST_SHARED_BYTES = 256


class Refusal(Exception):
    """Tells why a node cannot be exported."""


def _kernel_dtype(kind: str, dtype: DType) -> DType:
    """A dtype in which the operator runs, and which loses nothing of `dtype`."""
    for wider in _KERNELS.get(kind, [dtype]):
        if np.can_cast(dtype, wider) and (dtype.kind == "f") == (wider.kind == "f"):
            return wider
    if dtype == np.uint64 and kind in _IGNORE_SIGNS:
        return INT64
    raise Refusal(f"onnxruntime has no {kind} for {dtype}")


def code_of(dtype: DType) -> int:
    if dtype not in CODES or dtype.kind == "c":
        raise Refusal(f"onnxruntime does not compute in {dtype}")
    return int(CODES[dtype])


class Builder:
    """Constants belong to the outermost graph, where the bodies of loops and branches see them."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.helper = require("onnx.helper", "saving an ONNX model")
        self.nodes: list[Any] = []
        self.constants: dict[str, NDArray[Any]] = {}
        self.prefix = "value"
        self._taken, self._numbers = set(reserved), itertools.count()
        self._shared: dict[object, Value] = {}

    def new_value(self, dtype: DType, wanted: str | None = None) -> "Value":
        while wanted is None or wanted in self._taken:
            wanted = f"{self.prefix}:{next(self._numbers)}"
        self._taken.add(wanted)
        return Value(self, wanted, dtype)

    def constant(self, items: Any, dtype: DTypeLike = INT64, name: str | None = None) -> "Value":
        array = np.asarray(items, dtype)
        is_shared = name is None and array.nbytes <= _LARGEST_SHARED_BYTES
        key = (array.dtype, array.shape, array.tobytes()) if is_shared else object()
        if key not in self._shared:
            self._shared[key] = value = self.new_value(array.dtype, name)
            self.constants[value.name] = array
        return self._shared[key]

    def add(
        self, kind: str, inputs: Sequence["Value | None"], outputs: Sequence["Value"], **attrs: Any
    ) -> None:
        names = ["" if x is None else x.name for x in inputs]
        self.nodes.append(self.helper.make_node(kind, names, [x.name for x in outputs], **attrs))

    def emit(self, kind: str, inputs: Sequence[Any], dtype: DType, **attrs: Any) -> "Value":
        """One node as it is given. Inputs that are not values are constants of int64."""
        values = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        result = self.new_value(dtype)
        self.add(kind, values, [result], **attrs)
        return result

    def describe(self, value: "Value", shape: PartialShape = None) -> Any:
        return self.helper.make_tensor_value_info(value.name, code_of(value.dtype), shape)

    @contextlib.contextmanager
    def inner_graph(self) -> Iterator[None]:
        outer, self.nodes = self.nodes, []
        try:
            yield
        finally:
            self.nodes = outer

    def body(
        self, inputs: Sequence[tuple["Value", PartialShape]], outputs: Sequence["Value"]
    ) -> Any:
        """The nodes of the inner graph. Each of its outputs must have a node of its own."""
        results = [self.describe(x.moved("Identity")) for x in outputs]
        taken = [self.describe(*each) for each in inputs]
        return self.helper.make_graph(self.nodes, "body", taken, results)


def _binary(kind: str, is_swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        return self.like(other).apply(kind, self) if is_swapped else self.apply(kind, other)

    return method


class Value:
    """The operands of an operator have one dtype, and Python's numbers take it."""

    def __init__(self, builder: Builder, name: str, dtype: DType) -> None:
        self.builder, self.name, self.dtype = builder, name, dtype

    def like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self.builder.constant(other, self.dtype)

    @property
    def known(self) -> NDArray[Any] | None:
        return self.builder.constants.get(self.name)

    def cast(self, dtype: DTypeLike) -> "Value":
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        return self.builder.emit("Cast", [self], dtype, to=code_of(dtype))

    def widened_for(self, kind: str) -> "Value":
        return self.cast(_kernel_dtype(kind, self.dtype))

    def apply(self, kind: str, *others: Any, **attrs: Any) -> "Value":
        """An operator on operands of this dtype, in a wider one if it has to be."""
        operands = [self.like(x).widened_for(kind) for x in (self, *others)]
        if kind in _TESTS:
            return self.builder.emit(kind, operands, BOOL, **attrs)
        return self.builder.emit(kind, operands, operands[0].dtype, **attrs).cast(self.dtype)

    def moved(self, kind: str, *indices: Any, **attrs: Any) -> "Value":
        """As `apply`, for an operator whose other inputs are axes, sizes or indices."""
        x = self.widened_for(kind)
        return self.builder.emit(kind, [x, *indices], x.dtype, **attrs).cast(self.dtype)

    def shape(self, **bounds: int) -> "Value":
        return self.builder.emit("Shape", [self], INT64, **bounds)

    def size_along(self, axis: int) -> "Value":
        return self.shape().moved("Gather", axis)

    def reshape(self, shape: Any) -> "Value":
        return self.moved("Reshape", shape, allowzero=1)

    def transpose(self, order: Iterable[int]) -> "Value":
        order = list(order)
        return self if order == sorted(order) else self.moved("Transpose", perm=order)

    def with_axes(self, axes: Iterable[int]) -> "Value":
        axes = list(axes)
        return self.moved("Unsqueeze", axes) if axes else self

    def without_axes(self, axes: Iterable[int]) -> "Value":
        axes = list(axes)
        return self.moved("Squeeze", axes) if axes else self

    def equals(self, other: Any) -> "Value":
        return self.apply("Equal", other)

    def is_nan(self) -> "Value":
        return self.apply("IsNaN")

    def is_inf(self) -> "Value":
        return self.apply("IsInf")

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __abs__(self) -> "Value":
        return self if self.dtype.kind in "bu" else self.apply("Abs")

    def __invert__(self) -> "Value":
        return self.apply("Not" if self.dtype == BOOL else "BitwiseNot")

    def __and__(self, other: Any) -> "Value":
        return self.apply("And" if self.dtype == BOOL else "BitwiseAnd", other)

    def __or__(self, other: Any) -> "Value":
        return self.apply("Or" if self.dtype == BOOL else "BitwiseOr", other)

    def __xor__(self, other: Any) -> "Value":
        return self.apply("Xor" if self.dtype == BOOL else "BitwiseXor", other)

    def __truediv__(self, other: Any) -> "Value":
        # onnxruntime would turn (1 / x) * y into y / x, which rounds and overflows otherwise.
        if self.known is not None and self.known.shape == () and self.known == 1:
            return self.like(other).apply("Reciprocal")
        return self.apply("Div", other)

    def __rtruediv__(self, other: Any) -> "Value":
        return self.like(other) / self

    __add__, __radd__ = _binary("Add"), _binary("Add", True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", True)
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")


def where(condition: Value, x: Any, y: Any) -> Value:
    """`x` or `y` is a value. onnxruntime drops the sign of a zero in `x`, but not in `y`."""
    model: Value = x if isinstance(x, Value) else y
    x, y = (model.like(each).widened_for("Where") for each in (x, y))
    return model.builder.emit("Where", [condition, x, y], x.dtype).cast(model.dtype)


def concatenate(pieces: Sequence[Value], axis: int = 0) -> Value:
    return pieces[0].apply("Concat", *pieces[1:], axis=axis) if len(pieces) > 1 else pieces[0]


def vector(builder: Builder, items: Sequence[int | Value]) -> Value:
    """Sizes, of which some are computed. Such a one may itself be a vector."""
    if not any(isinstance(x, Value) for x in items):
        return builder.constant(items)
    listed = functools.partial(_as_vector, builder)
    return concatenate(list(map(listed, items)))


def _as_vector(builder: Builder, item: int | Value) -> Value:
    return (
        item.cast(INT64).moved("Reshape", [-1])
        if isinstance(item, Value)
        else builder.constant([item])
    )


def checked(x: Value, is_wrong: Value) -> Value:
    """Integers that cannot be computed where `is_wrong`. ONNX has no other way to fail."""
    return x + x.like([0]).moved("Gather", is_wrong.cast(INT64))
