"""Builds our graph from the records of MXNet's."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm import symbol as sym
from nnvm._core.graph.node import Entry, Node
from nnvm.errors import FormatError
from nnvm.formats.files import reading
from nnvm.formats.mxnet import operators  # noqa: F401
from nnvm.formats.mxnet.attributes import FLOAT32, parse_dtype, parse_integers
from nnvm.formats.mxnet.symbol_json import (
    VARIABLE,
    Document,
    Link,
    Record,
    read_document,
    split_hidden_key,
)
from nnvm.formats.mxnet.translation import TRANSLATIONS, Translation
from nnvm.formats.translating import list_problems
from nnvm.ir.operator import REQUIRED
from nnvm.ir.shapes import PartialShape
from nnvm.ir.sources import new_variable
from nnvm.ir.variables import index_by_name, reserve_names
from nnvm.ops.elementwise import copy
from nnvm.ops.functions import CASTING
from nnvm.symbolic.graph import Graph

Weights = Mapping[Any, NDArray[Any]]

_TUNING_KEYS = ("workspace", "ctx", "cudnn_", "cublas_")
_PARAMETER_MARKS = {"init", "lr_mult", "wd_mult"}
_FILLED = ("_zeros", "_ones", "_full")
_ALL_INPUTS_LISTED_FROM, _INITIALIZERS_SAVED_FROM = 900, 904
_INITIALIZERS = {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'}


class _Call(NamedTuple):
    translation: Translation
    attrs: dict[str, Any]


def import_graph(parsed_json: Any, weights: Weights) -> Graph:
    """`weights` tell the shapes and dtypes of the variables that they name."""
    document = read_document(parsed_json)
    calls = _parse_calls(document)
    for number, call in calls.items():
        _upgrade_inputs(document, document.records[number], call)
    variables = _Variables(document, weights)
    outputs: dict[int, Sequence[Entry]] = {}
    # The variables that an upgrade added have negative ids.
    for number, record in sorted(document.records.items()):
        with reading(f"{record.op} '{record.name}'" if number in calls else f"'{record.name}'"):
            if number in calls:
                inputs = [_entry(outputs, link) for link in record.inputs]
                outputs[number] = _translate(record, calls[number], inputs)
            else:
                outputs[number] = [variables.declare(number)]
    with reading("heads"):
        graph = Graph(index_by_name([_entry(outputs, link) for link in document.heads]))
    reserve_names(node.name for node in graph.variables)
    return graph


def _entry(outputs: Mapping[int, Sequence[Entry]], link: Link) -> Entry:
    if link.output >= len(outputs[link.node]):
        raise FormatError(f"node {link.node} has no visible output {link.output}")
    return outputs[link.node][link.output]


def _translate(record: Record, call: _Call, inputs: Sequence[Entry]) -> Sequence[Entry]:
    """The last node that it makes takes the record's name."""
    with sym.name_scope(record.name or record.op):
        results = call.translation.apply(inputs, call.attrs)
    node: Node = results[0].node
    if results[0] in inputs or len(node.outputs) != len(results):
        node = copy(results[0])
    return node.replace(name=record.name or record.op, user_attrs=record.marks).outputs


# Attributes.


def _parse_calls(document: Document) -> dict[int, _Call]:
    """Refuses all that cannot be run in one error."""
    facts = {"np_shape": document.np_shape, "has_open_sizes": _has_open_sizes(document)}
    calls, problems = {}, defaultdict(list)
    for number, record in document.records.items():
        if record.op in TRANSLATIONS:
            calls[number], found = _parse_call(record, facts)
            for problem in found:
                problems[f"{record.op} {problem}"].append(record.name)
        elif record.op != VARIABLE:
            problems[f"the operator {record.op} is not supported"].append(record.name)
    if problems:
        raise FormatError(_describe(problems))
    return calls


def _parse_call(record: Record, facts: Mapping[str, Any]) -> tuple[_Call, list[str]]:
    translation, problems = TRANSLATIONS[record.op], []
    attrs = dict(translation.defaults)
    if "num_args" in attrs and translation.is_variadic:
        attrs["num_args"] = len(record.inputs) or REQUIRED
    for key, text in record.settings.items():
        if key in attrs and key not in facts:
            try:
                attrs[key] = translation.parsers[key](text)
            except ValueError as error:
                problems.append(f"has {key}={text:.60}, but {error}")
        elif attrs and not _is_harmless(key, record):  # MXNet ignores all if it knows none
            problems.append(f"has the unknown attribute {key:.60}")
    missing = [key for key in attrs if attrs[key] is REQUIRED and key not in record.settings]
    problems += [f"lacks the attribute {key}" for key in missing]
    return _Call(translation, attrs | {key: facts[key] for key in facts if key in attrs}), problems


def _is_harmless(key: str, record: Record) -> bool:
    return key.startswith(_TUNING_KEYS) or key in record.user_keys or bool(split_hidden_key(key))


def _describe(problems: Mapping[str, Sequence[str]]) -> str:
    lines = [list_problems(problems)]
    if any("quantize" in problem for problem in problems):
        lines.append(
            "It is a quantized (int8) model; load the float32 model that it was made from."
        )
    return "\n".join(lines)


def _shape_in(text: str, np_shape: bool) -> PartialShape:
    try:
        sizes = None if text == "None" else parse_integers(text.replace("None", "-1"))
    except ValueError:
        raise FormatError(f"{text:.60} is not a shape") from None
    if sizes is None or not (sizes or np_shape):
        return None
    return tuple(size if size > (-1 if np_shape else 0) else None for size in sizes)


def _has_open_sizes(document: Document) -> bool:
    for record in document.records.values():
        if record.op in _FILLED:
            with reading(f"{record.op} '{record.name}'"):
                shape = _shape_in(record.settings.get("shape", "None"), document.np_shape)
            if shape is None or None in shape:
                return True
    return False


# Variables.


def _upgrade_inputs(document: Document, record: Record, call: _Call) -> None:
    """Adds the variables that an old file leaves out, and hands them their marks."""
    records, names = document.records, call.translation.input_names
    if document.version < _ALL_INPUTS_LISTED_FROM:
        for name in names[len(record.inputs) : call.translation.count_inputs(call.attrs)]:
            record.inputs.append(Link(number := -len(records), 0))
            records[number] = Record(
                VARIABLE, f"{record.name}_{name}", [], {}, dict(record.marks), set()
            )
    inputs = {name: records[link.node] for name, link in zip(names, record.inputs, strict=False)}
    variables = {name: each for name, each in inputs.items() if each.op == VARIABLE}
    for key, text in record.settings.items():
        if (target := split_hidden_key(key)) and target[0] in variables:
            variables[target[0]].marks[target[1]] = text
    if document.version < _INITIALIZERS_SAVED_FROM:
        for name in variables.keys() & _INITIALIZERS.keys():
            variables[name].marks.setdefault("init", _INITIALIZERS[name])


class _Variables:
    def __init__(self, document: Document, weights: Weights) -> None:
        self._document, self._weights = document, weights
        records = document.records.values()
        self._first_inputs = {link.node for record in records for link in record.inputs[:1]}
        floats = {x.dtype for x in weights.values() if x.dtype.kind == "f"}
        self._usual_dtype = np.dtype(np.float64) if floats == {np.dtype(np.float64)} else FLOAT32

    def declare(self, number: int) -> Node:
        record = self._document.records[number]
        if (array := self._weights.get(record.name)) is not None:
            node = new_variable(record.name, array.shape, array.dtype)
        else:
            node = new_variable(record.name, self._shape(number), self._dtype(record))
        return node.replace(user_attrs=record.marks | {CASTING: "same_kind"})

    def _dtype(self, record: Record) -> np.dtype[Any]:
        text = record.marks.get("dtype", "-1")
        try:
            return self._usual_dtype if text == "-1" else parse_dtype(text)
        except ValueError as error:
            raise FormatError(f"it has __dtype__={text:.60}, but {error}") from None

    def _shape(self, number: int) -> PartialShape:
        """The shape that the data was saved with binds nobody, unlike that of a weight."""
        record = self._document.records[number]
        shape = _shape_in(record.marks.get("shape", "None"), self._document.np_shape)
        is_fed = number in self._first_inputs or "data" in record.name or "label" in record.name
        is_weight = record.marks.keys() & _PARAMETER_MARKS or not (is_fed or self._weights)
        return shape if is_weight else None
