"""How one of MXNet's operators becomes ours.

A translation is a function of symbols, with the attributes as its keyword-only parameters. It runs
when the file is loaded. If it asks for a rank or a size that is not known yet, it becomes a
deferred node instead.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nnvm._core.graph.node import Entry
from nnvm._core.graph.values import TensorType, format_shape
from nnvm.errors import ArgumentError, ShapeError
from nnvm.formats.mxnet import PREFIX
from nnvm.formats.mxnet.attributes import Parser, parser_for
from nnvm.formats.translating import Array, blaming_attributes, shape_of
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.deferred import Deferred, NotYet, Request
from nnvm.ir.dims import Dim
from nnvm.ir.operator import REQUIRED, Attribute
from nnvm.ir.registry import get_operator
from nnvm.ir.shapes import merge_shapes
from nnvm.ops.elementwise import cast
from nnvm.symbolic.symbol import Symbol

Rule = Callable[..., Any]

TRANSLATIONS: dict[str, "Translation"] = {}


def dtype_of(x: Array) -> Any:
    return x.to_entry().dtype


def is_sized(x: Array) -> bool:
    return bool(x.to_entry().type.size >= 0)


def expect(x: Array, shape: Sequence[Dim], role: str) -> None:
    """Checks the shape of an input, or lends it to a variable that lacks one."""
    if not is_sized(x):
        raise NotYet(x.to_entry(), tuple(shape))
    try:
        merge_shapes(shape_of(x), tuple(shape))
    except ShapeError:
        found, wanted = format_shape(shape_of(x)), format_shape(shape)
        raise ShapeError(f"its {role} must have the shape {wanted}, not {found}") from None


def _usual_dtype(*inputs: TensorType, dtype: Any = None, **_: Any) -> Any:
    return inputs[0].dtype if dtype is None else dtype


class Translation:
    """The rules take the attributes by name, and `dtype` and `shape` first the input types.

    inputs: how many of the function's inputs a node has, if not all.
    outputs: how many results there are, if not one.
    dtype: that of the results, or a list. By default, the attribute `dtype` or the first input's.
    shape: that of the results while the function cannot run.
    """

    def __init__(
        self,
        name: str,
        function: Rule,
        inputs: Rule | None = None,
        outputs: Rule | None = None,
        dtype: Rule = _usual_dtype,
        shape: Rule | None = None,
    ) -> None:
        self.name, self._function = name, function
        self._inputs, self._outputs, self._dtype, self._shape = inputs, outputs, dtype, shape
        self.input_names: list[str] = []
        self.parsers: dict[str, Parser] = {}
        self.defaults: dict[str, Any] = {}
        self.is_variadic = False
        for key, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.KEYWORD_ONLY:
                self.parsers[key] = parser_for(parameter.annotation)
                is_required = parameter.default is parameter.empty
                self.defaults[key] = REQUIRED if is_required else parameter.default
            elif parameter.kind is parameter.VAR_POSITIONAL:
                self.is_variadic = True
            else:
                self.input_names.append(key)

    def count_inputs(self, attrs: Mapping[str, Any]) -> int:
        if self._inputs:
            return int(self._inputs(**attrs))
        return int(attrs["num_args"]) if self.is_variadic else len(self.input_names)

    def count_outputs(self, **attrs: Any) -> int:
        return int(self._outputs(**attrs)) if self._outputs else 1

    def __call__(self, *inputs: Array, **attrs: Any) -> Array:
        """For one translation to use another, which has one result."""
        (result,) = self.apply([x.to_entry() for x in inputs], self.defaults | attrs)
        return Symbol(result)

    def apply(self, inputs: Sequence[Entry], attrs: Mapping[str, Any]) -> Sequence[Entry]:
        """The results, which are all the outputs of one node."""
        try:
            results = self._build(Request(inputs, attrs, Decomposer()))
            if len(results) == 1:
                return results
        except NotYet:
            pass
        return get_operator(PREFIX + self.name)(*inputs, **attrs).outputs

    def _build(self, request: Request) -> list[Entry]:
        inputs, attrs = request.inputs, request.attrs
        dtypes = self._dtypes(request.types, attrs)
        with blaming_attributes(inputs):
            found = self._function(*map(Symbol, inputs), **attrs)
            results = zip(found if isinstance(found, list) else [found], dtypes, strict=True)
            return [cast(x.to_entry(), dtype) for x, dtype in results]

    def _dtypes(self, types: Sequence[TensorType], attrs: Mapping[str, Any]) -> list[Any]:
        if len(types) != (count := self.count_inputs(attrs)):
            raise ArgumentError(f"with its attributes it takes {count} inputs, not {len(types)}")
        found = self._dtype(*types, **attrs)
        return found if isinstance(found, list) else [found] * self.count_outputs(**attrs)

    def _partial_types(self, request: Request) -> list[TensorType]:
        types, attrs = request.types, request.attrs
        dtypes = self._dtypes(types, attrs)
        has_ranks = all(known.shape is not None for known in types)
        shape = self._shape(*types, **attrs) if self._shape and has_ranks else None
        return [TensorType(shape, dtype) for dtype in dtypes]

    def register(self) -> None:
        attrs = {
            key: Attribute(
                functools.partial(_parse_again, parse, self.defaults[key]), self.defaults[key]
            )
            for key, parse in self.parsers.items()
        }
        Deferred(
            PREFIX + self.name,
            self._build,
            inputs=("*inputs",),
            attrs=attrs,
            num_outputs=self.count_outputs,
            partial_types=self._partial_types,
            lends_shapes=True,
        )


def _parse_again(parse: Parser, default: Any, value: Any) -> Any:
    """A value prints as MXNet spells it, so one parser also checks what our own files hold."""
    return default if value is default else parse(str(value))


def translates(*names: str, **rules: Rule) -> Callable[[Rule], Translation]:
    """Registers the decorated function for an operator's name and its aliases."""

    def register(function: Rule) -> Translation:
        translation = Translation(names[0], function, **rules)
        TRANSLATIONS.update(dict.fromkeys(names, translation))
        return translation

    return register
