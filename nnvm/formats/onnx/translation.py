"""How one of ONNX's operators becomes ours.

A translation is a function of symbols, with None for an absent input and the attributes as its
keyword-only parameters. It may also ask for the operator's `version` and the number of `outputs`.
It runs when the file is loaded. If it needs a rank, a size or a value that is not known yet, it
becomes a deferred node instead.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nnvm._core.graph.node import Entry, as_entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import ArgumentError
from nnvm.formats.onnx import PREFIX
from nnvm.formats.translating import answering, blaming_attributes
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.deferred import Deferred, NotYet, Request
from nnvm.ir.operator import REQUIRED, Attribute, Traits
from nnvm.ir.shapes import integers
from nnvm.ops.elementwise import astype, cast
from nnvm.ops.functions import MAX_OUTPUTS
from nnvm.symbolic.symbol import Symbol

Rule = Callable[..., Any]

TRANSLATIONS: dict[str, "Translation"] = {}


def _as_setting(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_as_setting, value))
    if not (value is None or isinstance(value, int | float | str)):
        raise TypeError("it is a number, text or a list of those")
    return value


def _count_outputs(outputs: Any, **_: Any) -> int:
    if type(outputs) is not int or not 0 < outputs <= MAX_OUTPUTS:
        raise ArgumentError(f"a node has from 1 to {MAX_OUTPUTS:,} outputs")
    return outputs


def _listed(found: Any, count: int) -> list[Any]:
    """A rule gives a list with an item for each result, or one item for them all."""
    return found[:count] if isinstance(found, list) else [found] * count


class Translation:
    """The rules take what the function takes, or `**` for the attributes that they do not need.

    dtype: that of the results, or a rule for it. By default, it is the first input's.
    shape: a rule for that of the results, while the function cannot run.
    """

    def __init__(
        self, name: str, function: Rule, dtype: Any = None, shape: Rule | None = None
    ) -> None:
        self.name, self._function, self._dtype, self._shape = name, function, dtype, shape
        self.input_names: list[str] = []
        self.defaults: dict[str, Any] = {}
        for key, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.KEYWORD_ONLY:
                is_required = parameter.default is parameter.empty
                self.defaults[key] = REQUIRED if is_required else parameter.default
            elif parameter.kind is not parameter.VAR_POSITIONAL:
                self.input_names.append(key)
        attrs = {key: Attribute(_as_setting, default) for key, default in self.defaults.items()}
        self._deferred = Deferred(
            PREFIX + name,
            self._build,
            inputs=("*inputs",),
            attrs=attrs | {"outputs": Attribute(_as_setting, 1), "absent": Attribute(integers, ())},
            num_outputs=_count_outputs,
            traits=Traits(reads_context=True),
            partial_types=self._partial_types,
        )

    def __call__(self, *inputs: Any, **attrs: Any) -> Any:
        """For one translation to use another, which has one result."""
        entries = [None if x is None else as_entry(x) for x in inputs]
        return Symbol(self.apply(entries, attrs)[0])

    def apply(
        self, inputs: Sequence[Entry | None], attrs: Mapping[str, Any], outputs: int = 1
    ) -> Sequence[Entry]:
        present = [x for x in inputs if x is not None]
        absent = tuple(position for position, x in enumerate(inputs) if x is None)
        attrs = {**self.defaults, **attrs, "outputs": outputs, "absent": absent}
        try:
            return self._build(Request(present, attrs, Decomposer()))
        except NotYet:
            return self._deferred(*present, **attrs).outputs

    def _call(self, rule: Rule, request: Request) -> Any:
        inputs, attrs = request.inputs, request.attrs
        symbols: list[Symbol | None] = list(map(Symbol, inputs))
        for position in attrs["absent"]:
            if not 0 <= position <= len(symbols):
                raise ArgumentError(f"it has no input {position} that could be absent")
            symbols.insert(position, None)
        symbols += [None] * (len(self.input_names) - len(symbols))
        with answering(request), blaming_attributes(inputs):
            try:
                return rule(*symbols, **{key: attrs[key] for key in self.defaults})
            except AttributeError as error:
                # Only the standard tells which inputs are optional, and our own files lack it.
                if error.obj is None and any(x is None for x in symbols):
                    raise ArgumentError("an input that it needs is absent") from error
                raise

    def _dtypes(self, request: Request) -> list[Any]:
        dtype = self._dtype
        if dtype is None or callable(dtype):
            dtype = self._call(dtype or (lambda x, *_, **attrs: x.dtype), request)
        return _listed(dtype, request.attrs["outputs"])

    def _build(self, request: Request) -> list[Entry]:
        attrs = request.attrs
        dtypes, found = self._dtypes(request), self._call(self._function, request)
        results = list(map(as_entry, found if isinstance(found, list) else [found]))
        if len(results) < attrs["outputs"]:
            raise ArgumentError(f"it gives {len(results)} outputs here, not {attrs['outputs']}")
        return [
            astype(x, dtype=dtype) if x.dtype is None else cast(x, dtype)
            for x, dtype in zip(results, dtypes, strict=False)
        ]

    def _partial_types(self, request: Request) -> list[TensorType]:
        count = request.attrs["outputs"]
        if any(x.dtype is None for x in request.inputs):
            return [TensorType()] * count
        try:
            shapes = self._shape and self._call(self._shape, request)
        except NotYet:
            shapes = None
        return list(map(TensorType, _listed(shapes, count), self._dtypes(request)))


def step(name: str, **rules: Any) -> Callable[[Rule], Translation]:
    """Makes a translation of the decorated function, for other translations to use."""
    return lambda function: Translation(name, function, **rules)


def translates(name: str, **rules: Any) -> Callable[[Rule], Translation]:
    """Registers the decorated function for one of ONNX's operators."""
    return lambda function: TRANSLATIONS.setdefault(name, Translation(name, function, **rules))
