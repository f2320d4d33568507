"""The operators and methods of an ndarray, which symbols, tracers and eager arrays share."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np

from nnvm._core.graph.composition import forward_operator, reflected_operator, unary_operator
from nnvm._core.graph.node import Entry, Handle, Op, as_entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import ArgumentError, DTypeError, InvalidValueError, UnsupportedAttributeError
from nnvm.ir.registry import OPERATORS
from nnvm.numpy_api.dispatch import REMEDY, NumPyDispatch
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import astype, copy
from nnvm.ops.fancy_indexing import subscript

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]


def _forward(ufunc: np.ufunc) -> Callable[..., Any]:
    return forward_operator(OPERATORS[ufunc.__name__])


def _reflected(ufunc: np.ufunc) -> Callable[..., Any]:
    return reflected_operator(OPERATORS[ufunc.__name__])


def _unary(ufunc: np.ufunc) -> Callable[..., Any]:
    return unary_operator(OPERATORS[ufunc.__name__])


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


class FlatView(Handle):
    """What `.flat` gives: the elements in C order, to read and to assign to."""

    def __init__(self, array: Any) -> None:
        self.base = array

    def to_entry(self) -> Entry:
        return as_entry(self.base.ravel())

    def __len__(self) -> int:
        return len(self.base.ravel())

    def __iter__(self) -> Iterator[Any]:
        yield from self.base.ravel()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.base.ravel(), dtype)

    def __eq__(self, other: object) -> Any:
        return self.base.ravel() == other

    def __ne__(self, other: object) -> Any:
        return self.base.ravel() != other

    def __getitem__(self, key: Any) -> Any:
        return self.base.ravel()[key].copy()

    def __setitem__(self, key: Any, value: Any) -> None:
        positions = self.base._as_array(np.arange(len(self)))
        np.put(self.base, positions[key], value)


class ArrayInterface(NumPyDispatch):
    __slots__ = ()

    def _operate(self, op: Op, operands: tuple[Any, ...]) -> Any:
        """As `_apply`, for one of Python's operators."""
        return self._apply(op, operands)

    @property
    def _known_type(self) -> TensorType:
        return self.to_entry().type

    __add__, __radd__ = _forward(np.add), _reflected(np.add)
    __sub__, __rsub__ = _forward(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _forward(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _forward(np.divide), _reflected(np.divide)
    __floordiv__, __rfloordiv__ = _forward(np.floor_divide), _reflected(np.floor_divide)
    __mod__, __rmod__ = _forward(np.remainder), _reflected(np.remainder)
    __matmul__, __rmatmul__ = _forward(np.matmul), _reflected(np.matmul)
    __and__, __rand__ = _forward(np.bitwise_and), _reflected(np.bitwise_and)
    __or__, __ror__ = _forward(np.bitwise_or), _reflected(np.bitwise_or)
    __xor__, __rxor__ = _forward(np.bitwise_xor), _reflected(np.bitwise_xor)
    __lshift__, __rlshift__ = _forward(np.left_shift), _reflected(np.left_shift)
    __rshift__, __rrshift__ = _forward(np.right_shift), _reflected(np.right_shift)
    __lt__, __le__ = _forward(np.less), _forward(np.less_equal)
    __gt__, __ge__ = _forward(np.greater), _forward(np.greater_equal)
    __eq__, __ne__ = _forward(np.equal), _forward(np.not_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __rpow__ = _reflected(np.power)

    sum, prod, mean = _method(np.sum), _method(np.prod), _method(np.mean)
    max, min, any, all = _method(np.max), _method(np.min), _method(np.any), _method(np.all)
    var, std, trace = _method(np.var), _method(np.std), _method(np.trace)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    cumsum, cumprod, round = _method(np.cumsum), _method(np.cumprod), _method(np.round)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    take, repeat, nonzero = _method(np.take), _method(np.repeat), _method(np.nonzero)
    dot, diagonal = _method(np.dot), _method(np.diagonal)
    searchsorted, argpartition = _method(np.searchsorted), _method(np.argpartition)
    choose, put = _method(np.choose), _method(np.put)
    T, mT = property(np.transpose), property(np.matrix_transpose)
    real, imag = property(np.real), property(np.imag)

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is int and exponent == 2:  # NumPy takes this short cut too
            return self._operate(ufuncs.square, (self,))
        if type(exponent) in (int, float) and (type(exponent), exponent) in (
            (int, -1),
            (float, 0.5),
        ):
            return self._operate(ufuncs.root_or_reciprocal, (self, exponent))
        return self._operate(ufuncs.power, (self, exponent))

    def __divmod__(self, other: Any) -> Any:
        return np.divmod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return np.divmod(other, self)

    def __getitem__(self, key: Any) -> Any:
        return self._wrap(subscript(self, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._refuse(
            "a symbol cannot be changed; build the array with np.where, np.concatenate or "
            "np.stack, or write to a variable with sym.assign"
        )

    def __len__(self) -> int:
        shape = self._known_type.shape
        if not shape or not isinstance(shape[0], int):
            raise ArgumentError(f"{self._known_type} has no known length")
        return shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise UnsupportedAttributeError(f"the attribute .{name} is not supported; {REMEDY}")
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")

    @property
    def ndim(self) -> int | None:
        shape = self._known_type.shape
        return None if shape is None else len(shape)

    @property
    def size(self) -> int | None:
        known = self._known_type
        return math.prod(known.shape) if known.size >= 0 else None

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def clip(self, min: Any = None, max: Any = None, *args: Any, **kwargs: Any) -> Any:
        return np.clip(self, min, max, *args, **kwargs)  # NumPy 2.0 needs both, by position

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self, order: str = "C") -> Any:
        return self._wrap(copy(self))

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    @property
    def flat(self) -> "FlatView":
        return FlatView(self)

    def compress(self, condition: Any, axis: Any = None) -> Any:
        return np.compress(condition, self, axis)

    def partition(self, *args: Any, **kwargs: Any) -> None:
        self[...] = np.partition(self, *args, **kwargs)

    def conj(self) -> Any:
        return self._apply(OPERATORS["_conjugate_complex"], (self,))

    conjugate = conj

    def astype(
        self,
        dtype: Any,
        order: str | None = "K",
        casting: Casting = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Any:
        own = self._known_type.dtype
        if casting != "unsafe" and own is not None and not np.can_cast(own, dtype, casting):
            raise DTypeError(f"{own} cannot be cast to {np.dtype(dtype)} by the rule '{casting}'")
        order = checked_order(order or "K")
        if not copy and own == np.dtype(dtype):
            return self._in_order(order) if order in "CF" else self
        converted = self._with_dtype(dtype)
        return converted.copy(order) if order in "CF" else converted

    def _with_dtype(self, dtype: Any) -> Any:
        return self._wrap(astype(self, dtype=dtype))

    def _in_order(self, order: str) -> Any:
        """The array itself if it is contiguous in the order "C" or "F", and else such a copy."""
        if order == "F":
            return self.T._in_order("C").T
        return self.ravel().reshape(self.shape)  # `ravel` copies in just those cases


def checked_order(order: object) -> str:
    if not isinstance(order, str) or order.upper() not in ("C", "F", "A", "K"):
        raise InvalidValueError(f"the order is 'C', 'F', 'A' or 'K', not {order!r}")
    return order.upper()
