"""What NumPy's functions do to eager arrays."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.calls.storage import Storage, wrap
from nnvm._core.calls.trees import fold_tree, leaves_of
from nnvm._core.eager.recording import RECORDING, Operation
from nnvm._core.graph.node import holds_handles
from nnvm._core.graph.values import NUMERIC_KINDS, plain_array
from nnvm.eager.branches import note_branch
from nnvm.eager.operations import operation
from nnvm.eager.writing import check_target, commit, data_of, is_recorded, note_write, old_contents
from nnvm.errors import GradientError, ShapeError, TraceError, as_our_error
from nnvm.frontend.trace import Trace
from nnvm.frontend.traced import targets_of
from nnvm.numpy_api.dispatch import ASKS_FOR_TYPE_ONLY, REMEDY, implementation_of, qualified_name
from nnvm.transforms.compiled import Args, Kwargs

Function = Callable[..., Any]

_ARRAYS = (Storage, np.ndarray)
# These give one of Python's truth values, which has no history.
_TESTS_OF_ITEMS: dict[Function, Function] = {
    np.allclose: np.isclose,
    np.array_equal: lambda a1, a2, equal_nan=False: np.equal(a1, a2),
}


def as_operand(value: Any) -> Any:
    """A list of numbers becomes one array, so that a plan does not take each on its own."""
    if not isinstance(value, list | tuple | range) or holds_handles(value):
        return value
    try:
        return plain_array(np.array(value))
    except ValueError as error:
        raise ShapeError(str(error)) from None


def call_function(function: Function, args: Args, kwargs: Kwargs) -> Any:
    if _gives_views(function) and not is_recorded((args, kwargs)):
        operands = _arrays_in((args, kwargs))
        given, named = fold_tree((args, kwargs), data_of)
        found = run_numpy(function, *given, **named)
        return fold_tree(found, lambda x: _as_view(as_eager(x, operands), operands))
    planned = _planned(function)
    if planned is None:
        return call_numpy(function, args, kwargs)
    result = _call_planned(planned, function, args, kwargs)
    if result is True and function in _TESTS_OF_ITEMS and is_recorded((args, kwargs)):
        note_branch(_TESTS_OF_ITEMS[function](*args, **kwargs), True)
    return result


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Args, kwargs: Kwargs) -> Any:
    if method != "at":  # whose second argument is an index
        inputs = tuple(map(as_operand, inputs))
    return _call_planned(_operation_for(ufunc, method), getattr(ufunc, method), inputs, kwargs)


def _arrays_in(tree: Any) -> list[Any]:
    return [leaf for leaf in leaves_of(tree) if isinstance(leaf, _ARRAYS)]


def _gives_views(function: Function) -> bool:
    implementation = implementation_of(function)
    return implementation is not None and implementation.is_view


@functools.lru_cache(1024)
def _planned(function: Function) -> Operation | None:
    return _operation_for(function) if implementation_of(function) else None


@functools.cache
def _operation_for(function: Function, method: str | None = None) -> Operation:
    def inline(trace: Trace, args: Args, kwargs: Kwargs) -> Any:
        viewed = trace.capture.view(function)
        call = viewed if method is None else getattr(viewed, method)
        targets = _targets(function if method is None else getattr(function, method), args, kwargs)
        if not targets:
            return call(*args, **kwargs)
        copies = {id(target): target.copy() for target in targets}
        args, kwargs = fold_tree((args, kwargs), lambda leaf: copies.get(id(leaf), leaf))
        return call(*args, **kwargs), [copies[id(target)] for target in targets]

    return operation(inline, keeps_default_order=True)


def _targets(function: Function, args: Args, kwargs: Kwargs) -> list[Any]:
    out, first = targets_of(function, args, kwargs)
    if out is None and not first:
        return []
    return [leaf for leaf in leaves_of((out, first)) if leaf is not None]


def _call_planned(planned: Operation, function: Function, args: Args, kwargs: Kwargs) -> Any:
    """A function that writes does so to copies, which then go to the targets."""
    targets = _targets(function, args, kwargs)
    try:
        if not targets:
            return planned(*args, **kwargs)
        written = set(map(id, targets))
        records = is_recorded([x for x in leaves_of((args, kwargs)) if id(x) not in written])
        for target in targets:
            check_target(target, records)
        given, named = fold_tree(
            (args, kwargs), lambda x: old_contents(x) if id(x) in written else x
        )
        result, contents = planned(*given, **named)
    except TraceError:
        if is_recorded((args, kwargs)):
            raise
        return call_numpy(function, args, kwargs)
    commit(targets, contents)
    if result is None:
        return None
    outs = kwargs["out"] if isinstance(kwargs["out"], tuple) else (kwargs["out"],)
    results = result if isinstance(result, tuple) else (result,)
    chosen = [new if out is None else out for out, new in zip(outs, results, strict=True)]
    return tuple(chosen) if isinstance(result, tuple) else chosen[0]


def call_numpy(function: Function, args: Args, kwargs: Kwargs) -> Any:
    """Leaves the work to NumPy, which has every function."""
    if function in ASKS_FOR_TYPE_ONLY:
        return function(*map(data_of, args), **{key: data_of(x) for key, x in kwargs.items()})
    operands = _arrays_in((args, kwargs))
    records, targets = is_recorded(operands), _targets(function, args, kwargs)
    if records and targets:
        raise _no_derivative(function)
    for target in targets:
        check_target(target, is_recorded=False)
    for target in targets:
        note_write(target)
    for operand in operands:  # NumPy may write in other ways too, as with overwrite_input.
        if isinstance(operand, Storage):
            operand._protect_saved()
    given, named = fold_tree((args, kwargs), data_of)

    def adopt(value: Any) -> Any:
        is_array = isinstance(value, np.ndarray | np.generic)
        if records and (value.dtype.kind in "fc" if is_array else type(value) in (float, complex)):
            raise _no_derivative(function)
        for target in targets:
            if data_of(target) is value:
                return target
        return as_eager(value, operands)

    return fold_tree(run_numpy(function, *given, **named), adopt)


def run_numpy(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except (ValueError, IndexError, OverflowError) as error:
        if type(error) not in (ValueError, IndexError, OverflowError):
            raise  # A caller may be waiting for this very class.
        raise as_our_error(error) from None


def as_eager(value: Any, operands: list[Any]) -> Any:
    """A result of NumPy's as an eager array, which may be a view of one of the operands."""
    is_array = type(value) is np.ndarray or isinstance(value, np.generic)
    if not is_array or value.dtype.kind not in NUMERIC_KINDS:
        return value
    for operand in operands:
        if np.may_share_memory(value, data_of(operand)):
            return operand._alias(value) if isinstance(operand, Storage) else value
    return wrap(value)


def as_part(part: Any, whole: Storage) -> Any:
    """A slice, element or view. Unless `pause` asks for it, it must not pass for a constant."""
    if RECORDING.get() is not False and isinstance(part, Storage):
        part._take_from(whole)
    return part


def _as_view(result: Any, operands: list[Any]) -> Any:
    """Of the operand whose memory it shares, or else of the first, as for a reshape that copies."""
    eager = [x for x in operands if isinstance(x, Storage)]
    if not (eager and isinstance(result, Storage)):
        return result
    shared = (x for x in eager if np.may_share_memory(result._numbers, x._numbers))
    return as_part(result, next(shared, eager[0]))


def _no_derivative(function: Function) -> GradientError:
    return GradientError(f"{qualified_name(function)} cannot be recorded; {REMEDY}")
