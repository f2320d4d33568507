"""Answers NumPy's ufuncs and functions for objects that stand for an entry."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NoReturn

import numpy as np

from nnvm._core.calls.trees import fold_tree
from nnvm._core.graph.composition import ufunc_method
from nnvm._core.graph.node import Entry, Handle, Op, as_entry
from nnvm._support.concurrency import cached_property
from nnvm.errors import (
    ArgumentError,
    AxisError,
    DTypeError,
    IndexingError,
    InvalidValueError,
    NNVMError,
    RangeError,
    ShapeError,
    TraceError,
)
from nnvm.ir.shapes import PartialShape
from nnvm.ops.registry import NUMPY_FUNCTIONS, Function
from nnvm.ops.special import operator_for_ufunc
from nnvm.ops.views import strong

# What NumPy's functions do to symbols and tracers, written with other NumPy functions on them.
# `nnvm.numpy_api` fills it. A key is a function, its qualified name, or a method of all ufuncs.
COMPOSITIONS: dict[Any, "Composition"] = {}

ASKS_FOR_TYPE_ONLY: frozenset[Callable[..., Any]] = frozenset(
    [np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj, np.can_cast]
)
REMEDY = (
    "rewrite it with the functions in docs/operators.md, wrap it with nnvm.register_op, or do this "
    "step outside"
)


# These annotations tell what a composition's parameter gets, whatever the caller gave.
Array = Annotated[Any, "array"]  # a symbol or tracer, or else None
Arrays = Annotated[Sequence[Any], "arrays"]
Operand = Annotated[Any, "operand"]  # as `Array`, but a Python number stays weak
Fixed = Annotated[Any, "fixed"]  # plain values, since they decide a shape or the steps to take
Out = Annotated[Any, "out"]  # nothing that it needs: the result is written there afterwards

# From a call's arguments by name, with a `TensorType` for each symbol, to the shape of its results.
ShapeRule = Callable[[dict[str, Any]], PartialShape]

_OUR_ERRORS: dict[type, type[NNVMError]] = {
    ValueError: InvalidValueError,
    TypeError: ArgumentError,
    IndexError: IndexingError,
    OverflowError: RangeError,
    np.exceptions.AxisError: AxisError,
}


class Unsupported(Exception):
    """A composition raises this for arguments that it does not cover, with what they are."""


class Composition:
    """A function written with other NumPy functions. It may count on known shapes and dtypes."""

    def __init__(self, function: Callable[..., Any], name: str, shape: ShapeRule | None) -> None:
        self.function, self.name, self.shape_rule = function, name, shape

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def __call__(self, caller: "NumPyDispatch", args: Sequence[Any], kwargs: Any) -> Any:
        return caller._compose(self, args, kwargs)

    def bind(self, args: Sequence[Any], kwargs: Any) -> inspect.BoundArguments:
        try:
            return self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Unsupported(str(error)) from None

    def run(self, caller: "NumPyDispatch", args: Sequence[Any], kwargs: Any) -> Any:
        bound, out = self.bind(args, kwargs), None
        for name, value in bound.arguments.items():
            parameter = self.signature.parameters[name]
            bound.arguments[name] = _convert(caller, parameter, value)
            if parameter.annotation is Out:
                out = value
        try:
            with np.errstate(all="ignore"):
                result = self.function(*bound.args, **bound.kwargs)
        except Exception as error:
            # NumPy itself checks the arguments that are plain. Its private classes may go.
            kind = next(each for each in type(error).__mro__ if not _is_numpys_own(each))
            if kind not in _OUR_ERRORS:
                raise
            raise _OUR_ERRORS[kind](f"{self.name}: {error}") from error
        result = fold_tree(result, lambda x: caller._as_array(x) if type(x) is np.ndarray else x)
        return result if out is None else write_out(out, result)


def _is_numpys_own(kind: type) -> bool:
    return kind.__module__.startswith("numpy._")


def _convert(caller: "NumPyDispatch", parameter: inspect.Parameter, value: Any) -> Any:
    def convert(item: Any) -> Any:
        if item is None:
            return None
        return caller._as_operand(item) if kind is Operand else caller._as_array(item)

    kind = parameter.annotation
    if kind is Fixed:
        return fixed(value)
    if kind is not Array and kind is not Arrays and kind is not Operand:
        return value
    is_many = kind is Arrays or parameter.kind is parameter.VAR_POSITIONAL
    return tuple(map(convert, value)) if is_many else convert(value)


def fixed(tree: Any) -> Any:
    """The same containers with plain values. The plan that follows holds for these only."""
    return fold_tree(tree, lambda x: x._concrete() if isinstance(x, NumPyDispatch) else x)


def composes(*functions: Any, shape: ShapeRule | None = None) -> Callable[[Function], Function]:
    """Registers the decorated function as what these functions do to symbols and tracers.

    If one is also written on entries, this gets the arguments that the other does not take.
    `shape` tells more than the rank of the results while some sizes are unknown.
    """

    def register(implementation: Function) -> Function:
        for function in functions:
            name = function if isinstance(function, str) else qualified_name(function)
            COMPOSITIONS[function] = Composition(implementation, name, shape)
        return implementation

    return register


class NumPyDispatch(Handle):
    """The base of symbols, tracers and eager arrays."""

    __slots__ = ()
    _is_eager = False  # An eager array has no entry. It runs operators by `_invoke` instead.

    def _invoke(self, op: Op, inputs: Sequence[Any], attrs: dict[str, Any]) -> Any:
        """For an eager array: the visible output of the operator, or a tuple of them."""
        raise NotImplementedError

    def _wrap(self, entry: Entry) -> Any:
        """The user's object for a freshly built entry."""
        raise NotImplementedError

    def _apply(self, op: Op, operands: tuple[Any, ...]) -> Any:
        return self._wrap(op(*operands))

    def _as_array(self, value: Any) -> Any:
        """`np.asarray`, for a value that meets this object. It is of this object's kind."""
        return value if isinstance(value, NumPyDispatch) else self._wrap(strong(as_entry(value)))

    def _as_operand(self, value: Any) -> Any:
        """As `_as_array`, but a Python number stays one."""
        is_weak = isinstance(value, int | float | complex) and not isinstance(value, np.generic)
        return value if is_weak else self._as_array(value)

    @property
    def _is_known(self) -> bool:
        """Whether constants alone decide the value, so that NumPy can compute with it now."""
        return False

    def _concrete(self) -> Any:
        """The value itself."""
        return np.asarray(self)

    def _is_in_try(self) -> bool:
        """Whether an error must be raised now, since the function being traced may catch it."""
        return False

    def _as_truth(self) -> Any:
        """This result, for a function that gives one of Python's truth values."""
        return self

    def _as_view_of(self, source: Any) -> Any:
        """This copy, for a function that gives a read-only view of `source`."""
        return self

    def _laid_out_like(self, model: Any, order: str) -> Any:
        """This new array, in the memory order that `model.copy(order)` would have."""
        return self

    def _compose(self, composition: Composition, args: Any, kwargs: Any) -> Any:
        return composition.run(self, args, kwargs)

    def _build(self, function: Any, args: Any, kwargs: Any) -> Any:
        return self._wrap(build_entry(function, args, kwargs))

    def _without_graph(self, problem: str, function: Any, args: Any, kwargs: Any) -> Any:
        """Handles a call for which no nodes can be built."""
        self._refuse(f"{problem}; {REMEDY}")

    def _refuse(self, message: str) -> NoReturn:
        raise TraceError(message)

    __array_ufunc__ = ufunc_method(NUMPY_FUNCTIONS)

    def _call_ufunc(self, ufunc: np.ufunc, method: str, inputs: Any, kwargs: Any) -> Any:
        if method == "__call__" and not kwargs:
            result = (NUMPY_FUNCTIONS.get(ufunc) or operator_for_ufunc(ufunc))(*inputs)
            return self._wrap(result) if ufunc.nout == 1 else tuple(map(self._wrap, result.outputs))
        try:
            if f"ufunc.{method}" not in COMPOSITIONS:
                raise Unsupported("any")
            return COMPOSITIONS[f"ufunc.{method}"](self, (ufunc, *inputs), kwargs)
        except Unsupported as cause:
            name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
            problem = f"{name} is not supported with these arguments ({cause})"
        return self._without_graph(problem, getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._call_function(function, args, kwargs)

    def _call_function(self, function: Any, args: Any, kwargs: Any) -> Any:
        if function in ASKS_FOR_TYPE_ONLY:
            return function(*map(_blank_array, args), **kwargs)
        problem = f"{qualified_name(function)} is not supported"
        try:
            if function in NUMPY_FUNCTIONS or composition_for(function):
                rest = {key: value for key, value in kwargs.items() if key != "out"}
                result = self._build_or_compose(function, args, rest)
                out = kwargs.get("out")
                return result if out is None else write_out(out, result)
        except Unsupported as cause:
            problem += f" with these arguments ({cause})"
        return self._without_graph(problem, function, args, kwargs)

    def _build_or_compose(self, function: Any, args: Any, kwargs: Any) -> Any:
        composition = composition_for(function)
        if composition is None or _is_taken_on_entries(function, args, kwargs):
            return self._build(function, args, kwargs)
        return composition(self, args, kwargs)


def _is_taken_on_entries(function: Any, args: Any, kwargs: Any) -> bool:
    return function in NUMPY_FUNCTIONS and _fits(NUMPY_FUNCTIONS[function], len(args), *kwargs)


@functools.cache
def _fits(function: Callable[..., Any], count: int, *keywords: str) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def build_entry(function: Any, args: Any, kwargs: Any) -> Entry:
    """Calls the implementation of a NumPy function that is written on entries."""
    build = NUMPY_FUNCTIONS[function]
    try:
        return as_entry(build(*args, **kwargs))
    except TypeError:
        try:
            inspect.signature(build).bind(*args, **kwargs)
        except TypeError as error:
            raise Unsupported(str(error)) from None
        raise


def qualified_name(function: Any) -> str:
    """Its name without the private modules on the way, such as `scipy.special.logsumexp`."""
    parts = str(getattr(function, "__module__", "numpy")).split(".")
    public = [part for part in parts if not part.startswith("_")]
    return ".".join([*public, getattr(function, "__name__", repr(function))])


def composition_for(function: Any) -> Composition | None:
    return COMPOSITIONS.get(function) or COMPOSITIONS.get(qualified_name(function))


def write_out(out: Any, result: Any, casting: Any = "same_kind") -> Any:
    """What the argument `out` does."""
    if not isinstance(out, NumPyDispatch):
        result._refuse(
            "a traced result cannot be written to a plain array, as `out=` and `+=` ask; create "
            "that array with NumPy inside the function, or write `a = a + ...`"
        )
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise DTypeError(f"a {result.dtype} result cannot be written to a {out.dtype} array")
    if result.ndim > out.ndim:
        raise ShapeError(f"a result of shape {result.shape} cannot be written to {out.shape}")
    out[...] = result
    return out


def _blank_array(value: Any) -> Any:
    """Something that NumPy takes for the same shape and dtype, and that holds no data."""
    if not isinstance(value, Handle | list | tuple):
        return value
    known = as_entry(value).type
    if not known.is_static:
        raise ShapeError(f"only {known} is known here; declare the variables' shapes and dtypes")
    zero = np.zeros((), known.dtype)
    return zero.item() if known.weak else np.broadcast_to(zero, known.shape)
