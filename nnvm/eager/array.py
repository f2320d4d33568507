"""The eager array."""

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumPyArray

from nnvm._core.calls.storage import set_array_class, wrap
from nnvm._core.calls.trees import fold_tree
from nnvm._core.eager.operators import Operand, binary_methods, unary_method
from nnvm._core.eager.recording import Leaf, Operation
from nnvm._core.graph.node import Entry, Op
from nnvm._core.graph.values import TensorType, numeric_dtype, plain_array
from nnvm.eager import gradients, numpy_calls
from nnvm.eager.branches import note_branch
from nnvm.eager.conversions import as_list_item, check_conversion, would_drop_gradient
from nnvm.eager.invoking import invoke
from nnvm.eager.operations import operation, traced_operation
from nnvm.eager.writing import check_target, commit, data_of, is_recorded, note_write, old_contents
from nnvm.errors import ArgumentError, GradientError, ShapeError
from nnvm.ir.dynamic_attributes import Slice
from nnvm.numpy_api.array_interface import ArrayInterface
from nnvm.numpy_api.dispatch import write_out
from nnvm.ops import ufuncs
from nnvm.transforms.compiled import Args, Compiled, Kwargs

# These give NumPy's bits, so NumPy can do them in place, with no temporary.
_EXACT = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.true_divide,
}
_LARGEST_CONSTANT_EXPONENT = 16


@np.errstate(all="ignore")
def _call_quietly(ufunc: np.ufunc, *operands: Any) -> None:
    ufunc(*operands)


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda self, other: self._update(function, other)


def _converted(kind: Callable[[Any], Any]) -> Callable[..., Any]:
    def convert(self: "NDArray") -> Any:
        if kind in (float, complex):  # A truth value or an int has no gradient to lose.
            check_conversion(self)
        return kind(self._only_element())

    return convert


class NDArray(Operand, ArrayInterface):
    """An array on which each operation runs at once. `NDArray(a)` shares the memory of `a`."""

    __slots__ = ("__weakref__",)
    _is_eager = True

    def __init__(self, shared: NumPyArray[Any]) -> None:
        if not isinstance(shared, np.ndarray):
            raise ArgumentError(f"a {type(shared).__name__} has no memory to share; use nd.array")
        super().__init__(plain_array(shared))

    # Gradients.

    def attach_grad(self, grad_req: str = "write") -> None:
        """Makes it a variable, with no history and a `grad` of zeros.

        Each backward pass overwrites that ("write") or adds to it ("add"). "null" gives it none.
        """
        buffer = None if grad_req == "null" else wrap(np.zeros(self.shape, self.dtype.char))
        gradients.mark_variables([self], [buffer], grad_req)

    @property
    def grad(self) -> Any:
        return self._origin.grad if type(self._origin) is Leaf else None

    def backward(self, out_grad: Any = None, retain_graph: bool = False) -> None:
        """`autograd.backward` for this one head."""
        gradients.backward([self], [out_grad], retain_graph)

    def detach(self) -> "NDArray":
        """An array on the same memory, with no history."""
        detached: NDArray = self._alias(self._numbers)
        return detached

    # Operations.

    @staticmethod
    def _operation_for(op: Op) -> Operation:
        return operation(lambda trace, args, kwargs: trace.wrap(op(*args)))

    _as_operand = staticmethod(numpy_calls.as_operand)
    _call_ufunc = staticmethod(numpy_calls.call_ufunc)
    _call_function = staticmethod(numpy_calls.call_function)

    @staticmethod
    def _call_compiled(compiled: Compiled, args: Args, kwargs: Kwargs) -> Any:
        if compiled._eager is None:
            compiled._eager = operation(compiled._inline, compiled._keeps_default_order)
        return compiled._eager(*args, **kwargs)

    def _invoke(self, op: Op, inputs: Sequence[Any], attrs: Kwargs) -> Any:
        results = invoke(op, *inputs, **attrs)
        return tuple(results) if isinstance(results, list) else results

    def to_entry(self) -> Entry:
        self._numbers  # noqa: B018 - inside a compiled function, this tells the remedy
        raise ArgumentError("an eager array cannot be part of a symbol; pass x.asnumpy()")

    def __pow__(self, exponent: Any) -> Any:
        is_small = type(exponent) in (int, float) and abs(exponent) <= _LARGEST_CONSTANT_EXPONENT
        if is_small and exponent % 0.5 == 0:
            return _power(exponent)(self)
        return super().__pow__(exponent)

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        if is_recorded(self):
            return super().reshape(*shape, order=order)
        found = numpy_calls.run_numpy(self._numbers.reshape, *shape, order=order)
        return numpy_calls.as_part(numpy_calls.as_eager(found, [self]), self)

    def copy(self, order: Any = "C") -> Any:
        return np.copy(self, order) if is_recorded(self) else wrap(self._numbers.copy(order))

    def _with_dtype(self, dtype: Any) -> Any:
        return _CONVERT(self, numeric_dtype(dtype).char)

    def __getitem__(self, key: Any) -> Any:
        if (type(key) is slice or type(key) is int) and not is_recorded(self):
            part = numpy_calls.run_numpy(operator.getitem, self._numbers, key)
            part = self._alias(part) if type(part) is np.ndarray else wrap(part)
            return numpy_calls.as_part(part, self)
        if is_recorded((self, key)):
            return _GET(self, _frozen(key))
        found = numpy_calls.run_numpy(operator.getitem, self._numbers, _plain_key(key))
        return numpy_calls.as_part(numpy_calls.as_eager(found, [self]), self)

    # Writes.

    def __setitem__(self, key: Any, value: Any) -> None:
        records = is_recorded((key, value))
        check_target(self, records)
        if records:
            operand = numpy_calls.as_operand(value)
            commit([self], [_SET(old_contents(self), _frozen(key), operand)])
            return
        # Converted first, or else a bad item of a list would stop the write half way.
        plain = fold_tree(value, data_of)
        if isinstance(plain, list | tuple):
            plain = numpy_calls.run_numpy(np.array, plain, self.dtype)
        elif not isinstance(plain, int | float | complex):
            plain = plain_array(plain)
        self._protect_saved()
        numpy_calls.run_numpy(operator.setitem, self._numbers, _plain_key(key), plain)
        note_write(self)  # Only now is it certain that the index was accepted.

    def _update(self, function: Callable[[Any, Any], Any], other: Any) -> Any:
        check_target(self, is_recorded=False)
        if is_recorded(other):
            raise GradientError("an operation in place cannot be recorded; write `a = a + b`")
        operand = data_of(other)
        is_plain = type(operand) is float or (
            type(operand) is np.ndarray
            and (operand.shape, operand.dtype) == (self.shape, self.dtype)
        )
        if function in _EXACT and is_plain and self.dtype.kind == "f":
            data = note_write(self)
            _call_quietly(_EXACT[function], data, operand, data)
            return self
        return write_out(self, function(old_contents(self), other))

    # The commonest operators take a shorter path than those of `ArrayInterface`.
    __add__, __radd__ = binary_methods(ufuncs.add)
    __sub__, __rsub__ = binary_methods(ufuncs.subtract)
    __mul__, __rmul__ = binary_methods(ufuncs.multiply)
    __truediv__, __rtruediv__ = binary_methods(ufuncs.divide)
    __neg__ = unary_method(ufuncs.negative)

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __ipow__, __imatmul__ = _in_place(operator.pow), _in_place(operator.matmul)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)
    __ixor__ = _in_place(operator.xor)

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = np.sort(self, *args, **kwargs)

    # Values for Python and NumPy, which carry no history.

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NumPyArray[Any]:
        if would_drop_gradient(self):
            return as_list_item(self, sys._getframe(1))
        is_copied = copy or (dtype is not None and np.dtype(dtype) != self.dtype)
        return np.array(self._numbers if is_copied else self._exported(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        check_conversion(self)
        return self._exported().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._numbers.__dlpack_device__()

    def asnumpy(self) -> NumPyArray[Any]:
        """A copy, with no history. `np.asarray(x.detach())` shares the memory instead."""
        return self._numbers.copy()

    def _concrete(self) -> NumPyArray[Any]:
        if is_recorded(self):
            raise GradientError("an attribute has no derivative; make it an input, or .detach() it")
        return self.asnumpy()

    def _only_element(self) -> Any:
        if self._numbers.size != 1:
            raise ShapeError(
                f"an array of shape {self.shape} is not one number or truth value; use .any(), "
                ".all() or an index"
            )
        return self._numbers.item()

    _truth, __int__ = _converted(bool), _converted(int)
    __float__, __complex__ = _converted(float), _converted(complex)

    def __bool__(self) -> bool:
        outcome = bool(self._truth())
        note_branch(self, outcome)
        return outcome

    def __index__(self) -> int:
        return operator.index(self._numbers)

    def item(self, *index: Any) -> Any:
        return self._numbers.item(*index)

    def tolist(self) -> Any:
        return self._numbers.tolist()

    @property
    def _known_type(self) -> TensorType:
        return TensorType(self.shape, self.dtype)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._numbers.nbytes

    def __copy__(self, memo: Any = None) -> Any:
        return self.copy("K")

    __deepcopy__ = __copy__

    def __reduce__(self) -> tuple[Any, ...]:
        check_conversion(self)
        return NDArray, (self.asnumpy(),)

    def __format__(self, specification: str) -> str:
        return format(self._numbers, specification)

    def __str__(self) -> str:
        return str(self._numbers)

    def __repr__(self) -> str:
        text = np.array2string(self._numbers, separator=", ", prefix="NDArray(")
        return f"NDArray({text}, dtype={self.dtype})"


set_array_class(NDArray)


def _plain_key(key: Any) -> Any:
    return fold_tree(key, data_of)


def _frozen(key: Any) -> tuple[Any, ...]:
    """An index in the containers that a plan's key looks into."""
    items = key if isinstance(key, tuple) else (key,)
    return tuple(map(_frozen_item, items))


def _frozen_item(item: Any) -> Any:
    if isinstance(item, slice):
        return Slice(item.start, item.stop, item.step)
    return numpy_calls.as_operand(item) if isinstance(item, list) and item else item


def _thawed(key: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(slice(*item) if isinstance(item, Slice) else item for item in key)


def _assigned(x: Any, key: Any, value: Any) -> Any:
    result = x.copy()
    result[_thawed(key)] = value
    return result


@functools.lru_cache(maxsize=None, typed=True)
def _power(exponent: float) -> Operation:
    """A constant exponent lets passes choose a cheaper way than the general power."""
    return traced_operation(lambda x: x**exponent)


_GET = traced_operation(lambda x, key: x[_thawed(key)])
_SET = traced_operation(_assigned)
_CONVERT = traced_operation(lambda x, code: x.astype(code))
