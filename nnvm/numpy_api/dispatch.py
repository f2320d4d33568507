"""Answers NumPy's ufuncs and functions for objects that stand for an entry."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Annotated, Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike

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
from nnvm.ops.special import operator_for_ufunc
from nnvm.ops.ufunc_family import UFUNC_OPERATORS
from nnvm.ops.views import strong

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

Function = Callable[..., object]
Args = tuple[object, ...]
Kwargs = dict[str, object]
# What an operator takes as an input.
EntryLike = Entry | Handle | ArrayLike
# A function that applies operators to its arguments as they are, whatever is known of their types.
Builder = Callable[..., Entry]
# A function, its qualified name, or "ufunc." and the name of a method of all ufuncs.
FunctionKey = Function | str

BuilderT = TypeVar("BuilderT", bound=Builder)
FunctionT = TypeVar("FunctionT", bound=Function)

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

    def __call__(self, caller: "NumPyDispatch", args: Args, kwargs: Kwargs) -> Any:
        return caller._compose(self, args, kwargs)

    def bind(self, args: Args, kwargs: Kwargs) -> inspect.BoundArguments:
        try:
            return self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Unsupported(str(error)) from None

    def run(self, caller: "NumPyDispatch", args: Args, kwargs: Kwargs) -> Any:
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


class Implementation(NamedTuple):
    """What one of NumPy's or SciPy's functions does to symbols and tracers.

    If it has both parts, the composition gets the arguments that the builder does not take.
    """

    builder: Builder | None
    composition: Composition | None
    is_view: bool  # whether the library's result shares the memory of its first argument


# The dispatch table, which the modules of `nnvm.numpy_api` fill.
FUNCTIONS: dict[FunctionKey, Implementation] = {}


def implements(*functions: FunctionKey, view: bool = False) -> Callable[[BuilderT], BuilderT]:
    """Registers the decorated builder for these functions."""

    def register(builder: BuilderT) -> BuilderT:
        for function in functions:
            _register(function, Implementation(builder, None, view))
        return builder

    return register


def composes(
    *functions: FunctionKey,
    shape: ShapeRule | None = None,
    builder: Builder | None = None,
    view: bool = False,
) -> Callable[[FunctionT], FunctionT]:
    """Registers the decorated function as the composition for these functions.

    `shape` tells more than the rank of the results while some sizes are unknown. A `builder` takes
    the calls that fit its signature, and so the composition may use those.
    """

    def register(definition: FunctionT) -> FunctionT:
        for function in functions:
            composition = Composition(definition, _name_of(function), shape)
            _register(function, Implementation(builder, composition, view))
        return definition

    return register


def _name_of(key: FunctionKey) -> str:
    return key if isinstance(key, str) else qualified_name(key)


def _register(key: FunctionKey, implementation: Implementation) -> None:
    if FUNCTIONS.setdefault(key, implementation) is not implementation:
        raise InvalidValueError(f"{_name_of(key)} is already registered")


def implementation_of(function: FunctionKey) -> Implementation | None:
    return FUNCTIONS.get(function) or FUNCTIONS.get(_name_of(function))


def composition_for(function: FunctionKey) -> Composition | None:
    implementation = implementation_of(function)
    return implementation.composition if implementation else None


def compositions() -> Iterator[Composition]:
    return (each.composition for each in FUNCTIONS.values() if each.composition)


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

    def _must_run(self) -> Any:
        """This result, which has to be computed even if it is not used, as that may raise."""
        return self

    def _as_truth(self) -> Any:
        """This result, for a function that gives one of Python's truth values."""
        return self

    def _as_view_of(self, source: Any) -> Any:
        """This copy, for a function that gives a read-only view of `source`."""
        return self

    def _laid_out_like(self, model: Any, order: str) -> Any:
        """This new array, in the memory order that `model.copy(order)` would have."""
        return self

    def _compose(self, composition: Composition, args: Args, kwargs: Kwargs) -> Any:
        return composition.run(self, args, kwargs)

    def _build(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        return self._wrap(build_entry(function, args, kwargs))

    def _without_graph(self, problem: str, function: Function, args: Args, kwargs: Kwargs) -> Any:
        """Handles a call for which no nodes can be built."""
        self._refuse(f"{problem}; {REMEDY}")

    def _refuse(self, message: str) -> NoReturn:
        raise TraceError(message)

    __array_ufunc__ = ufunc_method(UFUNC_OPERATORS)

    def _call_ufunc(self, ufunc: np.ufunc, method: str, inputs: Args, kwargs: Kwargs) -> Any:
        if method == "__call__" and not kwargs:
            result = _builder_for_ufunc(ufunc)(*inputs)
            if ufunc.nout == 1:
                return self._wrap(result)
            return tuple(map(self._wrap, result.node.outputs))
        try:
            if (composition := composition_for(f"ufunc.{method}")) is None:
                raise Unsupported("any")
            return composition(self, (ufunc, *inputs), kwargs)
        except Unsupported as cause:
            name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
            problem = f"{name} is not supported with these arguments ({cause})"
        return self._without_graph(problem, getattr(ufunc, method), inputs, kwargs)

    def __array_function__(
        self, function: Function, types: Collection[type], args: Args, kwargs: Kwargs
    ) -> Any:
        return self._call_function(function, args, kwargs)

    def _call_function(self, function: Function, args: Args, kwargs: Kwargs) -> Any:
        if function in ASKS_FOR_TYPE_ONLY:
            return function(*map(_blank_array, args), **kwargs)
        problem = "is not supported"
        if implementation := implementation_of(function):
            builder, composition, _ = implementation
            if composition and len(args) > 2 and not _fits(composition.function, len(args)):
                args, kwargs = _by_name(function, args, kwargs)
            rest, out = _without_idle_options(function, composition, kwargs), kwargs.get("out")
            output: Any = rest.get("output")
            if isinstance(output, NumPyDispatch) and _has_dtype_of(output, args[0]):
                out = rest.pop("output")  # as `scipy.ndimage` calls it
            try:
                if composition is None or (builder and _fits(builder, len(args), *rest)):
                    result = self._build(function, args, rest)
                else:
                    result = composition(self, args, rest)
                return result if out is None else write_out(out, result)
            except Unsupported as cause:
                problem += f" with these arguments ({cause})"
        return self._without_graph(f"{qualified_name(function)} {problem}", function, args, kwargs)


def _without_idle_options(
    function: Function, composition: Composition | None, kwargs: Kwargs
) -> Kwargs:
    """Without `out`, and without those that the rule lacks but that ask for nothing."""
    known = composition.signature.parameters if composition and kwargs else ()
    return {
        name: value
        for name, value in kwargs.items()
        if name != "out" and (name in known or not _is_idle(function, name, value))
    }


def _has_dtype_of(array: Any, model: Any) -> bool:
    return bool(array.dtype == np.result_type(model))


def _by_name(function: Function, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
    """A rule may take by keyword only what the function takes by position too."""
    names = list(_defaults_of(function))[2 : len(args)]
    if len(names) < len(args) - 2 or not kwargs.keys().isdisjoint(names):
        return args, kwargs
    return args[:2], dict(zip(names, args[2:], strict=True)) | kwargs


def _is_idle(function: Function, name: str, value: object) -> bool:
    if name == "subok" or (name == "device" and value in (None, "cpu")):
        return True
    default = _defaults_of(function).get(name, inspect.Parameter.empty)
    return value is default or (type(value) in (int, str) and value == default)


@functools.cache
def _defaults_of(function: Function) -> dict[str, object]:
    try:
        return {name: x.default for name, x in inspect.signature(function).parameters.items()}
    except ValueError:  # Older NumPy gives none for its compiled functions.
        return {"like": None}


def _builder_for_ufunc(ufunc: np.ufunc) -> Builder:
    """Most are one operator. Some with core axes, such as `vecdot`, are in the table."""
    implementation = FUNCTIONS.get(ufunc)
    builder: Builder = (implementation and implementation.builder) or operator_for_ufunc(ufunc)
    return builder


@functools.cache
def _fits(function: Callable[..., Any], count: int, *keywords: str) -> bool:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def build_entry(function: Function, args: Args, kwargs: Kwargs) -> Entry:
    """Calls the builder of a NumPy function."""
    build = FUNCTIONS[function].builder
    assert build is not None
    try:
        return as_entry(build(*args, **kwargs))
    except TypeError:
        try:
            inspect.signature(build).bind(*args, **kwargs)
        except TypeError as error:
            raise Unsupported(str(error)) from None
        raise


def qualified_name(function: object) -> str:
    """Its name without the private modules on the way, such as `scipy.special.logsumexp`."""
    parts = str(getattr(function, "__module__", "numpy")).split(".")
    public = [part for part in parts if not part.startswith("_")]
    return ".".join([*public, getattr(function, "__name__", None) or repr(function)])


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
