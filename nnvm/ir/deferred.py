"""Compositions on symbols.

A composition reads shapes, dtypes and sometimes values. Where a symbol does not tell them yet, the
call becomes one node, and the composition runs when that node is decomposed.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.calls.trees import fold_tree, leaves_of
from nnvm._core.graph.node import Entry, Handle, Node, as_entry
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.values import TensorType
from nnvm.errors import (
    ERROR_WATCHER,
    ArgumentError,
    InvalidValueError,
    NNVMError,
    ShapeError,
    TraceError,
)
from nnvm.ir.call_arguments import freeze, thaw
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.dynamic_attributes import Hole
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.registry import suggest
from nnvm.ir.shapes import PartialShape, merge_shapes, relax_shapes
from nnvm.ir.sources import constant, new_variable
from nnvm.numpy_api.array_interface import ArrayInterface
from nnvm.numpy_api.dispatch import Composition, NumPyDispatch, Unsupported, compositions
from nnvm.ops.views import as_weak, strong

_RESULT = "*"
_DECLARE = "declare the shapes and dtypes of the variables"

# What is tried for the parts of a type that are unknown. NumPy's functions change the rank of
# their results only at the smallest sizes, and some need a long axis or one that splits evenly.
_TRIED_SIZES = (1, 2, 3, 840)
_TRIED_RANKS = (1, 2, 3)
_TRIED_DTYPES = (np.dtype(float), np.dtype(int))


class _NeedsValues(Exception):
    """The composition cannot go on before the graph runs."""


class _Run:
    """One run of a composition on entries with known types."""

    def __init__(self, decomposer: Decomposer, inputs: Sequence[Entry], reader: Any) -> None:
        self._decomposer, self._reader = decomposer, reader
        self._rewriter = Rewriter(decomposer.rule)
        self._rewriter.close(tuple(inputs))

    def wrap(self, entry: Entry) -> "_Value":
        if not entry.type.is_static:
            entry = self._rewriter(entry)
        if not entry.type.is_static:
            raise _NeedsValues
        value = _Value(entry)
        value._run = self
        return value

    def value_of(self, entry: Entry) -> Any:
        value = self._decomposer.value_of(entry, self._reader)
        if value is None:
            raise _NeedsValues
        return value

    def call(self, composition: Composition, args: Any, kwargs: Any) -> Any:
        try:
            return composition.run(self.wrap(as_entry(0)), args, kwargs)
        except AttributeError as error:
            # A file may hold None in the place of an array, or an array in that of a ufunc.
            if isinstance(error, NNVMError) or not isinstance(error.obj, _Value | None):
                raise
            raise ArgumentError(f"{composition.name} cannot take these arguments") from error


class _Value(ArrayInterface):
    """What a composition gets for a symbol. Its shape and dtype are always known."""

    __slots__ = ("_run",)
    _run: _Run

    def _wrap(self, entry: Entry) -> Any:
        return self._run.wrap(entry)

    def _as_array(self, value: Any) -> Any:
        return self._wrap(strong(as_entry(value)))

    def _as_operand(self, value: Any) -> Any:
        return value if isinstance(value, _Value) else super()._as_operand(value)

    @property
    def shape(self) -> Any:
        return self._entry.shape

    @property
    def dtype(self) -> Any:
        return self._entry.dtype

    @property
    def _is_known(self) -> bool:
        return self._entry.node.op is constant

    def _concrete(self) -> Any:
        if self._is_known:
            return self._entry.node.attrs["value"].value
        return self._run.value_of(self._entry)

    def __bool__(self) -> bool:
        return bool(self._concrete())

    def __int__(self) -> int:
        return int(self._concrete())

    def __index__(self) -> int:
        return operator.index(self._concrete())


def compose_symbols(caller: NumPyDispatch, composition: Composition, args: Any, kwargs: Any) -> Any:
    """The `_compose` of symbols."""
    inputs = [as_entry(x) for x in leaves_of((args, kwargs)) if isinstance(x, Handle)]
    if all(entry.type.is_static for entry in inputs):
        run = _Run(Decomposer(), inputs, None)
        try:
            given = _map_handles(lambda x: run.wrap(as_entry(x)), (args, kwargs))
            results = run.call(composition, *given)
            return _map_handles(lambda x: caller._wrap(as_entry(x)), results)
        except _NeedsValues:
            pass
    return _defer(caller, composition, args, kwargs)


def _map_handles(function: Callable[[Any], Any], tree: Any) -> Any:
    return fold_tree(tree, lambda leaf: function(leaf) if isinstance(leaf, Handle) else leaf)


def _defer(caller: NumPyDispatch, composition: Composition, args: Any, kwargs: Any) -> Any:
    inputs: list[Entry] = []

    def hole_for(symbol: Any) -> Hole:
        inputs.append(as_entry(symbol))
        return Hole(len(inputs) - 1)

    name = composition.name
    composition.bind(args, kwargs)
    try:
        arguments = freeze((tuple(args), kwargs), hole_for)
    except TypeError as error:
        raise ShapeError(f"{name} cannot wait for its inputs, as {error}; {_DECLARE}") from None
    trials = _try_out(name, arguments, tuple(entry.type for entry in inputs))
    layouts = {_outline(trial.results): trial.results for trial in trials} or {_outline(0): 0}
    if len(layouts) > 1:
        raise ShapeError(f"the number of results of {name} is not known; {_DECLARE}")
    outline, layout = layouts.popitem()
    outputs = iter(deferred(*inputs, function=name, arguments=arguments, results=outline).outputs)
    return fold_tree(layout, lambda _: caller._wrap(next(outputs)))


def _outline(results: Any) -> str:
    """How the results are nested."""
    return repr(fold_tree(results, lambda _: _RESULT))


def _composition_named(name: str) -> Composition:
    named = {composition.name: composition for composition in compositions()}
    if name not in named:
        raise InvalidValueError(f"'{name}' is not a function of arrays{suggest(name, named)}")
    return named[name]


def _fill(arguments: Any, items: Sequence[Any], convert: Callable[[Any], Any]) -> Any:
    def fill(hole: Hole) -> Any:
        if not 0 <= hole.position < len(items):
            raise InvalidValueError(f"the arguments name an input {hole.position}, which is absent")
        return convert(items[hole.position])

    return thaw(arguments, fill)


def _expand(node: Node, decomposer: Decomposer) -> list[Entry] | None:
    name, run = node.attrs["function"], _Run(decomposer, node.inputs, node)
    args, kwargs = _fill(node.attrs["arguments"], node.inputs, run.wrap)
    try:
        results = run.call(_composition_named(name), args, kwargs)
    except _NeedsValues:
        return None
    except Unsupported as cause:
        raise _refusal(name, cause) from None
    _check_outline(name, results, node.attrs["results"])
    return [strong(as_entry(result)) for result in leaves_of(results)]


def _refusal(name: str, cause: Unsupported) -> TraceError:
    return TraceError(f"{name} is not supported with these arguments ({cause})")


def _check_outline(name: str, results: Any, expected: str) -> None:
    if _outline(results) != expected:
        raise ShapeError(f"{name} has other results than the graph expects; {_DECLARE}")


# Inference. The composition is tried on variables whose types fill in what is unknown.


class _Guesser(Decomposer):
    """Answers each question for a value with one number."""

    def __init__(self, answer: int) -> None:
        super().__init__()
        self._answer, self.has_guessed = answer, False

    def value_of(self, entry: Entry, reader: Node) -> Any:
        value = super().value_of(entry, reader)
        self.has_guessed |= value is None
        return np.full(entry.shape, self._answer, entry.dtype)[()] if value is None else value


class _Trial(NamedTuple):
    results: Any  # their types, in the containers that the function gives
    is_exact: bool


def _completions(types: Sequence[TensorType]) -> Iterator[tuple[TensorType, ...]]:
    declared = [size for x in types for size in x.shape or () if isinstance(size, int)]
    for size, rank, dtype in itertools.product(
        (*_TRIED_SIZES, *declared), _TRIED_RANKS, _TRIED_DTYPES
    ):
        yield tuple(_completed(x, size, rank, dtype) for x in types)


def _completed(x: TensorType, size: int, rank: int, dtype: np.dtype[Any]) -> TensorType:
    # Trials make vectors as long as a whole array, so only one axis gets the long size.
    dims = (None,) * rank if x.shape is None else x.shape
    sizes = itertools.chain([size], itertools.repeat(2 if size == _TRIED_SIZES[-1] else size))
    shape = tuple(dim if isinstance(dim, int) else next(sizes) for dim in dims)
    return TensorType(shape, dtype if x.dtype is None else x.dtype, x.weak)


@functools.lru_cache(maxsize=32)
def _try_out(name: str, arguments: Any, types: tuple[TensorType, ...]) -> list[_Trial]:
    """The trials that pass. An error is raised only if it cannot be due to a guess."""
    trials, errors = [], []
    is_static = all(x.is_static for x in types)
    token = ERROR_WATCHER.set(None)
    try:
        for complete in dict.fromkeys(_completions(types)):
            for guesser in map(_Guesser, (0, 1)):
                try:
                    results = _result_types(name, arguments, complete, guesser)
                    trials.append(_Trial(results, is_static and not guesser.has_guessed))
                except (NNVMError, Unsupported, _NeedsValues) as error:
                    if is_static and not guesser.has_guessed and type(error) is not _NeedsValues:
                        raise
                    errors.append(error)
                if not guesser.has_guessed:
                    break
    finally:
        ERROR_WATCHER.reset(token)
    if not trials and all(isinstance(error, Unsupported | TraceError) for error in errors):
        raise errors[0]
    return trials


def _result_types(name: str, arguments: Any, types: Sequence[TensorType], guesser: _Guesser) -> Any:
    run = _Run(guesser, (), None)

    def stand_in(known: TensorType) -> _Value:
        node = new_variable("trial", known.shape, known.dtype)
        return run.wrap(as_weak(node) if known.weak else node)

    results = run.call(_composition_named(name), *_fill(arguments, types, stand_in))
    return fold_tree(results, lambda result: strong(as_entry(result)).type)


def _infer(*types: TensorType, function: str, arguments: Any, results: str) -> list[TensorType]:
    try:
        trials = _try_out(function, arguments, types)
        ruled = _shape_by_rule(_composition_named(function), arguments, types)
    except Unsupported as cause:
        raise _refusal(function, cause) from None
    if trials and trials[0].is_exact:
        _check_outline(function, trials[0].results, results)
        return list(leaves_of(trials[0].results))
    found = [leaves_of(each.results) for each in trials if _outline(each.results) == results]
    inferred = []
    for number in range(results.count(_RESULT)):
        shape, dtype = _in_common([each[number] for each in found], types)
        inferred.append(TensorType(merge_shapes(shape, ruled), dtype))
    return inferred


def _in_common(tried: Sequence[TensorType], inputs: Sequence[TensorType]) -> tuple[Any, Any]:
    """Trials tell a rank if those of the inputs are known, and a dtype if theirs are too."""
    if not tried:
        return None, None
    has_ranks = all(x.shape is not None for x in inputs)
    has_dtypes = all(x.dtype is not None for x in inputs)
    shape = functools.reduce(relax_shapes, [(None,) * len(x.shape) for x in tried], tried[0].shape)
    is_one_dtype = has_dtypes and len({x.dtype for x in tried}) == 1
    return shape if has_ranks else None, tried[0].dtype if is_one_dtype else None


def _shape_by_rule(
    composition: Composition, arguments: Any, types: Sequence[TensorType]
) -> PartialShape:
    if composition.shape_rule is None:
        return None
    bound = composition.bind(*_fill(arguments, types, lambda known: known))
    bound.apply_defaults()
    try:
        return composition.shape_rule(bound.arguments)
    except TypeError:  # the graph computes an axis
        return None


def _as_arguments(frozen: Any) -> Any:
    match thaw(frozen, lambda hole: hole):
        case (tuple(args), dict(kwargs)):
            return freeze((args, kwargs), lambda hole: hole)
    raise ValueError("they are a tuple and a dict")


def _as_outline(text: Any) -> str:
    if _RESULT not in str(text):
        raise ValueError("there is at least one")
    return str(text)


deferred = Operator(
    "_numpy",
    inputs=("*arrays",),
    attrs={
        "function": Attribute(lambda name: _composition_named(name).name),
        "arguments": Attribute(_as_arguments),
        "results": Attribute(_as_outline),
    },
    num_outputs=lambda results, **_: results.count(_RESULT),
    infer=_infer,
    expand=_expand,
    doc="A call of one of NumPy's functions that waits for shapes, dtypes or values.",
)
