"""Builds our graph and its variables from an ONNX model."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import MAX_RANK
from nnvm.errors import FormatError
from nnvm.formats.files import reading
from nnvm.formats.onnx.dtypes import dtype_for
from nnvm.formats.onnx.model_file import ModelFile, Proto
from nnvm.formats.onnx.operators.shapes import declared
from nnvm.formats.onnx.scope import Scope, Source, literal
from nnvm.formats.onnx.standard import opsets_of
from nnvm.formats.onnx.structures import Value
from nnvm.ir.dims import Dim
from nnvm.ir.shapes import PartialShape
from nnvm.ir.sources import new_variable
from nnvm.ir.variables import index_by_name, reserve_names
from nnvm.ops.elementwise import copy
from nnvm.symbolic.graph import Graph

# Before this version, every initializer had to be listed as an input too.
_OVERRIDABLE_FROM = 4
_TAKE_FLOAT_SETTINGS = ("Resize", "Upsample", "Range", "OneHot", "NonMaxSuppression", "Dropout")


def import_model(path: str, max_bytes: int | None) -> tuple[Graph, dict[str, NDArray[np.generic]]]:
    file = ModelFile(path, max_bytes)
    source, graph, sizes = Source(file), file.model.graph, _NamedSizes()
    source.refuse_unsupported()
    fed = [_declare(each, sizes) for each in graph.input if each.name not in file.weights]
    values: dict[str, Value] = {node.name: node for node in fed}
    settings = _settings_among(file)
    for name, array in file.weights.items():
        values[name] = (
            literal(array) if name in settings else _variable(name, array.shape, array.dtype)
        )

    names = [each.name for each in graph.output]
    if not names:
        raise FormatError("the graph has no outputs")
    results = Scope(source, opsets_of(file.model), values).run(graph.node, names)
    outputs = [_output(each, x, sizes) for each, x in zip(graph.output, results, strict=True)]
    index = index_by_name(outputs)
    reached = set(index.variables)
    if unused := [node for node in fed if node not in reached]:
        # So that a caller may still give them.
        index = index_by_name([outputs[0].replace(control_deps=unused), *outputs[1:]])
    used = {node.name for node in index.variables}
    reserve_names(used)
    return Graph(index), {name: x for name, x in file.weights.items() if name in used}


def _settings_among(file: ModelFile) -> Collection[str]:
    """The initializers that are sizes, axes or scales and no weights. They become constants."""
    graph = file.model.graph
    overridable = {each.name for each in graph.input if file.model.ir_version >= _OVERRIDABLE_FROM}
    floats = {name for x in graph.node if x.op_type in _TAKE_FLOAT_SETTINGS for name in x.input[1:]}

    def is_setting(name: str, array: NDArray[Any]) -> bool:
        is_short = array.ndim <= 1 and array.size <= MAX_RANK
        return is_short and (array.dtype.name in ("int64", "int32", "bool") or name in floats)

    return {name for name, x in file.weights.items() if is_setting(name, x)} - overridable


class _NamedSizes:
    """ONNX's names are no formulas, so any that could be read as one gets another spelling."""

    def __init__(self) -> None:
        self.spellings: dict[str, str] = {}

    def _spell(self, text: str) -> str:
        if text not in self.spellings:
            name = re.sub(r"\W+|^(?=\d)", "_", text, flags=re.ASCII)
            while name in self.spellings.values():
                name += "_"
            self.spellings[text] = name
        return self.spellings[text]

    def _dim(self, dim: Proto, may_be_new: bool) -> Dim:
        if dim.HasField("dim_value"):
            return dim.dim_value if dim.dim_value >= 0 else None
        text = str(dim.dim_param)
        if text in ("", "?", "None", "-1") or not (may_be_new or text in self.spellings):
            return None
        return self._spell(text)

    def shape(self, tensor_type: Proto, may_be_new: bool = True) -> PartialShape:
        if not tensor_type.HasField("shape"):
            return None
        return tuple(self._dim(dim, may_be_new) for dim in tensor_type.shape.dim)


def _variable(name: Any, shape: PartialShape, dtype: Any) -> Node:
    if not isinstance(name, str) or not name:
        raise FormatError(f"{name!r} is not a name")
    return new_variable(name, shape, dtype)


def _declare(declaration: Proto, sizes: _NamedSizes) -> Node:
    with reading(f"the input '{declaration.name}'"):
        if not declaration.type.HasField("tensor_type"):
            raise FormatError("it is not a tensor, and a model takes only arrays")
        known = declaration.type.tensor_type
        return _variable(declaration.name, sizes.shape(known), dtype_for(known.elem_type))


def _output(declaration: Proto, value: Value, sizes: _NamedSizes) -> Node:
    with reading(f"the output '{declaration.name}'"):
        if not isinstance(value, Entry):
            raise FormatError("it is not a tensor, and a model gives only arrays")
        known = declaration.type.tensor_type
        if known.elem_type and dtype_for(known.elem_type) != value.dtype:
            raise FormatError(f"it is {value.dtype}, and declared as {dtype_for(known.elem_type)}")
        names = [x if isinstance(x, str) else None for x in sizes.shape(known, False) or ()]
        if any(names):
            value = declared(value, names=names).to_entry()
        return copy(value).replace(name=str(declaration.name))
