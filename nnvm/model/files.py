"""The files that hold a model, chosen by suffix. A new format is one more row of `FORMATS`."""

import os
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, NamedTuple

from nnvm.errors import FormatError, InvalidValueError
from nnvm.formats import archive
from nnvm.formats.files import FilePath, reading, replacing
from nnvm.formats.graph_json import read_document
from nnvm.formats.mxnet.checkpoint import find_parameters, is_mxnet
from nnvm.formats.signature import Inputs
from nnvm.ir.naming import abbreviate
from nnvm.model.given_params import arrays_by_spelling
from nnvm.symbolic.graph import Graph
from nnvm.symbolic.json_text import parse_json
from nnvm.variables import Variable, VariableSpace, packing
from nnvm.variables import load as load_variables
from nnvm.variables.values import Array

Contents = tuple[Graph, VariableSpace]


class Format(NamedTuple):
    """`read(path, max_bytes)` and, if it can be saved, `write(file, graph, variables, inputs)`.

    If a format's weights are in a file of their own, `read_with(path, given)` reads the graph
    alone, for the caller's weights.
    """

    read: Callable[[str, int | None], Contents]
    write: Callable[[BinaryIO, Graph, VariableSpace, Inputs | None], None] | None = None
    read_with: Callable[[str, Mapping[Any, Any]], Graph] | None = None


def read_model(
    path: FilePath, max_bytes: int | None = None, given: Mapping[Any, Any] | None = None
) -> Contents:
    read, _, read_with = FORMATS[_suffix_among(list(FORMATS), path)]
    with reading(os.fspath(path)):
        if read_with and given is not None:
            return read_with(os.fspath(path), given), VariableSpace()
        return read(os.fspath(path), max_bytes)


def write_model(
    path: FilePath, graph: Graph, variables: VariableSpace, inputs: Inputs | None = None
) -> None:
    writers = {suffix: each.write for suffix, each in FORMATS.items() if each.write}
    write = writers[_suffix_among(list(writers), path)]
    with replacing(path) as file:
        write(file, graph, variables, inputs)


def weights_of(graph: Graph, variables: VariableSpace) -> dict[str, Array]:
    """The arrays that a call need not give."""
    held = {node.name: variables[node.name] for node in graph.variables if node.name in variables}
    return {name: x.array for name, x in held.items() if x.has_array and not x.placeholder}


def _suffix_among(suffixes: list[str], path: FilePath) -> str:
    """The longest that fits."""
    fitting = [suffix for suffix in suffixes if os.fspath(path).lower().endswith(suffix)]
    if not fitting:
        raise InvalidValueError(f"{os.fspath(path)} must end in {' or '.join(suffixes)}")
    return max(fitting, key=len)


def _read_bytes(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _read_archive(path: str, max_bytes: int | None) -> Contents:
    graph, variables, arrays = archive.read(_read_bytes(path), max_bytes)
    with reading("variables.json"):
        return graph, packing.unpack(variables, arrays)


def _write_archive(
    file: BinaryIO, graph: Graph, variables: VariableSpace, inputs: Inputs | None
) -> None:
    if inputs:
        raise InvalidValueError("an .nnvm file keeps the inputs as they are; give shapes for .onnx")
    archive.write(file, archive.Archive(graph, *packing.pack(variables)))


def _read_onnx(path: str, max_bytes: int | None) -> Contents:
    from nnvm.formats.onnx.importer import import_model  # slow to import

    graph, weights = import_model(path, max_bytes)
    return graph, VariableSpace([Variable.owning(x, name) for name, x in weights.items()])


def _write_onnx(
    file: BinaryIO, graph: Graph, variables: VariableSpace, inputs: Inputs | None
) -> None:
    from nnvm.formats.onnx.export.writer import write  # slow to import

    write(file, graph, weights_of(graph, variables), inputs)


def _read_graph_json(path: str, max_bytes: int | None) -> Contents:
    document = parse_json(_read_bytes(path), "the graph")
    found = find_parameters(path) if is_mxnet(document) else None
    space = VariableSpace() if found is None else load_variables(found, max_bytes=max_bytes)
    graph = _graph_in(document, space)
    names = [node.name for node in graph.variables]
    # A checkpoint may hold more than a graph that was cut or edited reads.
    if len(space) and not arrays_by_spelling(space).keys() & names:
        raise FormatError(
            f"the parameters beside it ({abbreviate(list(map(str, space)), 3)}) name no variable "
            f"of the graph ({abbreviate(names, 3)}); choose those of save_checkpoint or export "
            "with params=, or none with params={}"
        )
    return graph, space


def _read_graph_json_with(path: str, given: Mapping[Any, Any]) -> Graph:
    space = given if isinstance(given, VariableSpace) else VariableSpace(given)
    return _graph_in(parse_json(_read_bytes(path), "the graph"), space)


def _graph_in(document: object, space: VariableSpace) -> Graph:
    if not is_mxnet(document):
        return read_document(document)
    from nnvm.formats.mxnet.importer import import_graph  # slow to import

    return import_graph(document, arrays_by_spelling(space))


FORMATS = {
    ".nnvm": Format(_read_archive, _write_archive),
    ".json": Format(_read_graph_json, read_with=_read_graph_json_with),
    ".onnx": Format(_read_onnx, _write_onnx),
}
