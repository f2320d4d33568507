"""Compositions on symbols.

A composition reads shapes, dtypes and sometimes values. Where a symbol does not tell them yet, the
call becomes a deferred node.
"""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from nnvm._core.calls.trees import fold_tree, leaves_of
from nnvm._core.graph.node import Entry, Handle, as_entry
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.values import TensorType
from nnvm.errors import (
    ArgumentError,
    InvalidValueError,
    NNVMError,
    ShapeError,
    TraceError,
)
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.deferred import Deferred, NotYet, Request
from nnvm.ir.dynamic_attributes import Hole
from nnvm.ir.operator import Attribute
from nnvm.ir.registry import suggest
from nnvm.ir.shapes import PartialShape, merge_shapes
from nnvm.ir.sources import constant
from nnvm.numpy_api.array_interface import ArrayInterface
from nnvm.numpy_api.dispatch import Composition, NumPyDispatch, Unsupported, compositions
from nnvm.ops.views import strong
from nnvm.symbolic.call_arguments import freeze, thaw
from nnvm.symbolic.sampling import common_type, run_on_samples

_RESULT = "*"
_DECLARE = "declare the shapes and dtypes of the variables"


class _Run:
    """One run of a composition on entries with known types."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._rewriter = Rewriter(request.decomposer.rule)
        self._rewriter.close(tuple(request.inputs))

    def wrap(self, entry: Entry) -> "_Value":
        if not entry.type.is_static:
            entry = self._rewriter(entry)
        if not entry.type.is_static:
            raise NotYet
        value = _Value(entry)
        value._run = self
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
        return self._run.request.value_of(self._entry)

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
        run = _Run(Request(inputs, {}, Decomposer()))
        try:
            given = _map_handles(lambda x: run.wrap(as_entry(x)), (args, kwargs))
            results = run.call(composition, *given)
            return _map_handles(lambda x: caller._wrap(as_entry(x)), results)
        except NotYet:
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
    samples = _sample(name, arguments, tuple(entry.type for entry in inputs))
    layouts = {_outline(results): results for results in samples} or {_outline(0): 0}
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


def _compose(request: Request) -> Any:
    """The results, in the containers that the function gives."""
    run = _Run(request)
    args, kwargs = _fill(request.attrs["arguments"], request.inputs, run.wrap)
    results = run.call(_composition_named(request.attrs["function"]), args, kwargs)
    return fold_tree(results, lambda result: strong(as_entry(result)))


def _build(request: Request) -> list[Entry]:
    name = request.attrs["function"]
    try:
        results = _compose(request)
    except Unsupported as cause:
        raise _refusal(name, cause) from None
    if _outline(results) != request.attrs["results"]:
        raise ShapeError(f"{name} has other results than the graph expects; {_DECLARE}")
    return list(leaves_of(results))


def _refusal(name: str, cause: Unsupported) -> TraceError:
    return TraceError(f"{name} is not supported with these arguments ({cause})")


@functools.lru_cache(maxsize=32)
def _sample(name: str, arguments: Hashable, types: tuple[TensorType, ...]) -> list[Any]:
    """The types of the results, in their containers, for each sample that the function accepts."""

    def result_types(inputs: Sequence[Entry], decomposer: Decomposer) -> Any:
        request = Request(inputs, {"function": name, "arguments": arguments}, decomposer)
        return fold_tree(_compose(request), lambda result: result.type)

    return run_on_samples(result_types, types)


def _partial_types(request: Request) -> list[TensorType]:
    name, arguments, outline = (request.attrs[key] for key in ("function", "arguments", "results"))
    try:
        samples = _sample(name, arguments, request.types)
        ruled = _shape_by_rule(_composition_named(name), arguments, request.types)
    except Unsupported as cause:
        raise _refusal(name, cause) from None
    found = [leaves_of(results) for results in samples if _outline(results) == outline]
    inferred = []
    for number in range(outline.count(_RESULT)):
        common = common_type([each[number] for each in found], request.types)
        inferred.append(TensorType(merge_shapes(common.shape, ruled), common.dtype))
    return inferred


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


deferred = Deferred(
    "_numpy",
    _build,
    inputs=("*arrays",),
    attrs={
        "function": Attribute(lambda name: _composition_named(name).name),
        "arguments": Attribute(_as_arguments),
        "results": Attribute(_as_outline),
    },
    num_outputs=lambda results, **_: results.count(_RESULT),
    partial_types=_partial_types,
    doc="A call of one of NumPy's functions that waits for shapes, dtypes or values.",
)
