"""What traced code gets in the place of the functions that escape NumPy's dispatch.

`np.zeros`, `np.array([a, b])`, `math.sin(x)` and `float(x)` never ask their arguments what to do.
The function's view of its globals hands it these instead, so nothing is patched for anyone else.
"""

import cmath
import functools
import inspect
import itertools
import math
import warnings
from collections.abc import Callable, Mapping
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from nnvm._core.calls.trees import fold_tree
from nnvm._core.graph.node import as_entry
from nnvm.frontend.callees import Callees
from nnvm.frontend.capture.modules import ModuleView
from nnvm.frontend.capture.origin import is_library, is_user_wrapper, package_of
from nnvm.frontend.capture.purity import Manner, is_lapack_routine, may_be_folded, public_name
from nnvm.frontend.context import TraceContext
from nnvm.frontend.control.lists import GrowingList
from nnvm.frontend.control.varying import VaryingArray
from nnvm.frontend.equivalents import find_equivalent
from nnvm.frontend.known import call_concretely
from nnvm.frontend.libraries import Libraries
from nnvm.frontend.library_objects import composed_method, construct
from nnvm.frontend.math_functions import call_math, convert_to_python
from nnvm.frontend.number import PYTHON_NUMBERS
from nnvm.frontend.scalar import ScalarTracer
from nnvm.frontend.sparse_matrix import SparseMatrix, adopt_sparse, find_sparse, is_sparse_class
from nnvm.frontend.steps.filters import CatchWarnings, add_filter
from nnvm.frontend.steps.foreign import is_foreign
from nnvm.frontend.steps.stepper import Steps
from nnvm.frontend.strides import as_strided, share_memory
from nnvm.frontend.traced import are_known, targets_of, traced_in
from nnvm.frontend.tracer import Tracer
from nnvm.numpy_api.array_interface import FlatView
from nnvm.numpy_api.dispatch import (
    ASKS_FOR_TYPE_ONLY,
    FUNCTIONS,
    composition_for,
    implementation_of,
    qualified_name,
)
from nnvm.ops.elementwise import cast
from nnvm.ops.special import is_scipy_ufunc
from nnvm.ops.views import broadcast_to

_ASKS_ABOUT_THE_OBJECT = (np.isscalar, np.iterable)
_UNINITIALISED: dict[Any, Any] = {np.empty: np.zeros, np.empty_like: np.zeros_like}
_ABOUT_MEMORY: dict[Any, Callable[..., object]] = {
    np.lib.stride_tricks.as_strided: as_strided,
    **{
        each: functools.partial(share_memory, each)
        for each in (np.may_share_memory, np.shares_memory)
    },
}
_MOST_UNROLLED = 16
_UNIFORM = (np.full, np.zeros, np.ones, np.zeros_like, np.ones_like, *_UNINITIALISED)


class Substitutes:
    def __init__(self, trace: TraceContext[Tracer], steps: Steps) -> None:
        self._trace, self._steps = trace, steps
        self._libraries = Libraries(trace, steps)
        self._callees = Callees(steps, self._libraries, self._for_class)
        self.without_rule, self.is_helper = self._libraries.without_rule, self._libraries.is_helper
        self.foreign = steps.stand_in

    def callee(self, function: Any, is_discarded: bool = False) -> Any:
        if type(function) is LibraryFunction:
            return function
        return self._callees.resolve(function, is_discarded)

    def count_effects(self) -> int:
        trace = self._trace
        stores = sum(len(list(holder.changes())) for holder in trace.capture.holders)
        writes = sum(memory.version for memory in trace.callers_memories)
        return self._steps.checks.effect_count + stores + writes

    def call_on_foreign(self, function: Any, args: Any, kwargs: Any) -> Any:
        """For one of NumPy's or SciPy's. Text among its arguments is a setting."""
        steps = self._steps
        args, kwargs = fold_tree((args, kwargs), steps.settle_text)
        if steps.takes_foreign(args, kwargs):
            return steps.call(function, args, kwargs)
        return LibraryFunction(self._trace, function)(*args, **kwargs)

    def find(self, value: Any) -> Any:
        if value is np.r_ or value is np.c_:
            return _Joiner(self._trace, value)
        if value is warnings.catch_warnings:
            return functools.partial(CatchWarnings, self._steps)
        if value is warnings.simplefilter or value is warnings.filterwarnings:
            return functools.partial(add_filter, self._steps, value)
        if not callable(value) or isinstance(value, type):
            return find_sparse(self._trace, value)
        if value is np.fromiter:
            return functools.partial(_from_iterable, self._trace)
        if value is max or value is min:
            return functools.partial(_extreme, self._trace, value)
        if value is sum:
            return functools.partial(_sum, self._trace)
        if value is len:
            return _length
        if any(getattr(value, "__self__", None) is module for module in (math, cmath)):
            return functools.partial(call_math, value)
        if equivalent := find_equivalent(self._trace, value):
            return equivalent
        is_ufunc = isinstance(value, np.ufunc) and not value.__name__.endswith("(vectorized)")
        if is_ufunc or is_lapack_routine(value) or _is_library_function(value):
            return LibraryFunction(self._trace, value)
        return None

    def _for_class(self, cls: type) -> Any:
        if cls in (float, complex):
            return functools.partial(convert_to_python, cls)
        if cls is int:
            return functools.partial(_convert, self._trace, int)
        if cls is bool:
            return functools.partial(_convert, self._trace, bool)
        if cls is np.ndarray:
            return functools.partial(_new_array, self._trace)
        if cls is map:
            return self._map
        if cls is np.ndenumerate:
            return _enumerate_elements
        if issubclass(cls, np.number | np.bool):
            return functools.partial(_convert_to_numpy, self._trace, cls)
        if cls is np.datetime64:
            return self._make_date
        if package_of(cls.__module__) not in ("numpy", "scipy") or not may_be_folded(cls):
            return None
        if composition_for(cls):
            return functools.partial(construct, self._trace, cls)
        if type(cls.__init__) is FunctionType and not is_sparse_class(cls):
            return functools.partial(self._libraries.construct, cls)
        return None

    def _make_date(self, *args: object) -> object:
        if args and args[0].__class__ is str and args[0] in ("now", "today"):
            return self._steps.call(
                np.datetime64, args, {}, manner=Manner.OUTSIDE, is_explicit=True
            )
        return np.datetime64(*args)  # type: ignore[call-overload]

    def rewritten(
        self, code: CodeType, namespace: Mapping[str, object]
    ) -> tuple[CodeType, dict[str, CellType]]:
        return self._trace.control.rewritten(code, namespace)

    def methods_for(self, cls: type) -> dict[str, Any]:
        """The methods that let a library's class take traced arguments."""
        prefix = f"{qualified_name(cls)}."
        return {
            name.removeprefix(prefix): composed_method(cls, composition)
            for name, (_, composition, _) in FUNCTIONS.items()
            if isinstance(name, str) and name.startswith(prefix) and composition
        }

    def _map(self, function: Any, *iterables: Any, **kwargs: Any) -> Any:
        """In `map(float, values)` the class is called too."""
        is_class = type(function) is type
        return map(self.callee(function) if is_class else function, *iterables, **kwargs)

    def adopt(self, value: Any, given: list[tuple[Any, Any]]) -> Any:
        """What traced code gets for a result of a library's function that is not an array.

        `given` pairs the real arrays that the function got with what stood for them.
        """
        if isinstance(value, ModuleType) or inspect.isroutine(value):
            return self._trace.capture.view(value)
        return adopt_sparse(self._trace, value, given)

    def release(self, value: Any) -> Any:
        """What a library's function gets for an argument that is not an array."""
        if type(value) in (LibraryFunction, ModuleView):
            return self._trace.capture.real_behind(value)
        return value._concrete() if type(value) is SparseMatrix else value


def _is_library_function(value: Any) -> bool:
    is_function = inspect.isroutine(value) or type(value) is type(np.sum)
    is_method = not isinstance(getattr(value, "__self__", None), ModuleType | None)
    if not is_function or is_method or not is_library(getattr(value, "__module__", None)):
        return False
    if package_of(value.__module__) not in ("numpy", "scipy") or is_user_wrapper(value):
        return False
    return may_be_folded(value) or implementation_of(value) is not None


def _without_flat_views(args: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(x.base.ravel() if type(x) is FlatView else x for x in args)


class LibraryFunction:
    """A function or ufunc of NumPy's or SciPy's, which looks into lists and gives tracers."""

    def __init__(self, trace: TraceContext[Tracer], real: Any) -> None:
        self._trace, self._real = trace, real

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._real, name)
        if name in ("reduce", "accumulate", "outer", "at", "reduceat"):
            return functools.partial(self._call_method, name)
        return value

    def __eq__(self, other: object) -> bool:
        return self._real is getattr(other, "_real", other)

    def __hash__(self) -> int:
        return hash(self._real)

    def __repr__(self) -> str:
        return repr(self._real)

    def _call_method(self, method: str, *args: Any, **kwargs: Any) -> Any:
        function, args = getattr(self._real, method), _without_flat_views(args)
        if self._trace.steps.takes_foreign(args, kwargs):
            return self._trace.steps.call(function, args, kwargs)
        if is_scipy_ufunc(self._real) and are_known((args, kwargs)):
            self._trace.depend_on_error_actions()  # It runs now, and never again for this plan.
        if not traced_in((args, kwargs)):
            return call_concretely(self._trace, function, args, kwargs)
        count = self._real.nin if method == "__call__" else 2 if method == "outer" else 1
        # NumPy sorts the arguments out once the operands are in plain sight.
        operands = [
            self._trace.as_array(x) if isinstance(x, list | tuple) else x for x in args[:count]
        ]
        return function(*operands, *args[count:], **kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        substitutes = self._trace.substitutes
        if not isinstance(self._real, np.ufunc) and substitutes.is_helper(self._real):
            return substitutes.without_rule(self._problem, self._real, args, kwargs)
        if self._trace.steps.takes_foreign(args, kwargs):
            return substitutes.call_on_foreign(self._real, args, kwargs)
        if (result := self._trace.control.call_function(self._real, args, kwargs)) is not None:
            return result
        result = self._call(_UNINITIALISED.get(self._real, self._real), args, kwargs)
        is_uniform = self._real in _UNIFORM and (self._real is not np.full or _fills_evenly(args))
        if is_uniform and type(result) is Tracer and result.size:
            _note_uniform(result, self._real in _UNINITIALISED)
        return result

    def _call(self, real: Any, args: Any, kwargs: Any) -> Any:
        args = _without_flat_views(args)
        if isinstance(real, np.ufunc):
            return self._call_method("__call__", *args, **kwargs)
        traced = traced_in((args, kwargs))
        if not traced:
            return call_concretely(self._trace, real, args, kwargs)
        if real in _ABOUT_MEMORY and args and not are_known(traced):
            arrays = args[:2] if "share" in real.__name__ else args[:1]
            if all(type(x) is Tracer for x in arrays):
                return _ABOUT_MEMORY[real](*args, **kwargs)
        if real in _ASKS_ABOUT_THE_OBJECT:
            return real(*args, **kwargs)
        if real in ASKS_FOR_TYPE_ONLY or implementation_of(real):
            first = next((leaf for leaf in traced if not leaf._is_known), traced[0])
            return first._call_function(real, args, kwargs)
        if are_known(traced):
            traced[0]._check_known_writes(targets_of(real, args, kwargs))
            return call_concretely(self._trace, real, args, kwargs)
        return self._trace.substitutes.without_rule(self._problem, real, args, kwargs)

    @property
    def _problem(self) -> str:
        name_of = public_name if is_lapack_routine(self._real) else qualified_name
        return f"{name_of(self._real)} is not supported"


def _fills_evenly(args: Any) -> bool:
    return len(args) > 1 and type(args[1]) in PYTHON_NUMBERS


def _note_uniform(array: Tracer, is_blank: bool) -> None:
    """Then no pass over a large array has to find out that it holds one value."""
    if array._is_known or is_blank:
        memory = array._own_memory()
        memory.is_blank = is_blank
        if memory.known is not None:
            memory.uniform = broadcast_to(memory.known.flat[0], shape=array.shape)


class _Joiner:
    """`np.r_` or `np.c_`."""

    def __init__(self, trace: TraceContext[Tracer], real: Any) -> None:
        self._trace, self._real = trace, real

    def __getitem__(self, key: Any) -> Any:
        if are_known(key):
            return call_concretely(self._trace, self._real.__getitem__, (key,), {})
        composition = composition_for("numpy.r_" if self._real is np.r_ else "numpy.c_")
        assert composition is not None
        return composition(traced_in(key)[0], key if isinstance(key, tuple) else (key,), {})


def _from_iterable(trace: TraceContext[Tracer], iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iter if count < 0 else itertools.islice(iter, count))
    if are_known(items) or len(items) < count or any(map(np.ndim, items)):
        return call_concretely(trace, np.fromiter, (items, dtype, count), {})
    return trace.as_array([trace.as_array(item).astype(dtype) for item in items])


def _enumerate_elements(arr: Any) -> Any:
    if are_known(arr):
        return np.ndenumerate(arr)
    array = traced_in(arr)[0]._as_array(arr)
    return ((index, array[index]) for index in np.ndindex(array.shape))


def _length(value: Any, /) -> Any:
    if type(value) is VaryingArray:
        return value.shape[0]
    if is_foreign(value) and not callable(value):
        return value._steps.read(len, value)
    if hasattr(type(value), "_traced_length"):
        return value._traced_length()
    return value.length if type(value) is GrowingList else len(value)


def _is_long_vector(trace: TraceContext[Tracer], value: Any) -> bool:
    if type(value) is Tracer:
        is_long = value.ndim == 1 and len(value) > _MOST_UNROLLED and not value._is_known
        return is_long and trace.control.can_compile
    return type(value) in (VaryingArray, GrowingList) and trace.control.can_compile


def _sum(trace: TraceContext[Tracer], /, *args: Any, **kwargs: Any) -> Any:
    if args and not kwargs and _is_long_vector(trace, args[0]):
        return trace.control.consume(sum, *args)
    return sum(*args, **kwargs)


def _new_array(
    trace: TraceContext[Tracer], shape: Any, dtype: Any = float, *args: Any, **kwargs: Any
) -> Any:
    """`np.ndarray(shape)` is another way to write `np.empty`."""
    if args or kwargs:
        return np.ndarray(shape, dtype, *args, **kwargs)
    return LibraryFunction(trace, np.empty)(shape, dtype)


def _extreme(
    trace: TraceContext[Tracer], choose: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """`max` or `min` of traced numbers, without a plan for each outcome."""
    if len(args) == 1 and not kwargs and _is_long_vector(trace, args[0]):
        return trace.control.consume(choose, args[0])
    items = tuple(args[0]) if len(args) == 1 else args
    if trace.needs_exact_kinds:
        return choose(items, **kwargs)
    is_traced = not kwargs and any(map(trace.is_traced, items))
    if is_traced and (result := trace.control.extreme(choose is max, items)) is not None:
        return result
    traced = [x for x in items if isinstance(x, ScalarTracer)]
    are_numbers = all(isinstance(x, int | float | np.integer | np.floating) for x in items)
    if kwargs or not traced or not are_numbers:
        return choose(items, **kwargs)
    # Python returns an operand as it is, so they must all do as well in one dtype.
    dtype = traced[0].dtype
    if any(x.dtype != dtype for x in traced) or np.result_type(*items) != dtype:
        return choose(items)
    python_kind = float if dtype.kind == "f" else int
    if dtype != python_kind and any(isinstance(x, python_kind) for x in items):
        return choose(items)
    beats = np.greater if choose is max else np.less
    best = functools.reduce(lambda best, x: np.where(beats(x, best), x, best), items)
    is_weak = all(x._type.weak for x in traced)
    return best.item() if is_weak else best[()]


def _convert(trace: TraceContext[Tracer], cls: type, /, *args: Any, **kwargs: Any) -> Any:
    """To an int or a bool."""
    if len(args) == 1 and not kwargs and trace.is_traced(args[0]):
        if cls is int and isinstance(args[0], ScalarTracer):
            return args[0].truncated()
        if (result := trace.control.convert(cls, args)) is not None:
            return result
    return cls(*args, **kwargs)


def _convert_to_numpy(trace: TraceContext[Tracer], cls: Any, *args: Any) -> Any:
    if are_known(args) or len(args) != 1:
        return call_concretely(trace, cls, args, {})
    if (result := trace.control.convert(cls, args)) is not None:
        return result
    return trace.wrap(cast(as_entry(args[0]), np.dtype(cls)))
