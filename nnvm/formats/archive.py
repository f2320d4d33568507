"""The .nnvm archive: a graph and packed variables in one zip file. docs/formats.md describes it."""

import json
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

from numpy.typing import NDArray

from nnvm.errors import FormatError
from nnvm.formats import npz
from nnvm.formats.files import Budget, decode_text, reading
from nnvm.formats.graph_json import load_json
from nnvm.symbolic.graph import Graph
from nnvm.symbolic.json_text import parse_json

VERSION = 1

_MANIFEST, _GRAPH, _VARIABLES = "manifest.json", "graph.json", "variables.json"
_ARRAYS = "arrays/"


class Archive(NamedTuple):
    """`variables` is JSON that refers to `arrays` by their keys."""

    graph: Graph
    variables: Any
    arrays: Mapping[str, NDArray[Any]]


def write(file: BinaryIO, archive: Archive) -> None:
    texts = {
        _MANIFEST: json.dumps({"format": "nnvm", "version": VERSION}),
        _GRAPH: archive.graph.json(),
        _VARIABLES: json.dumps(archive.variables),
    }
    npz.write(file, {_ARRAYS + key: array for key, array in archive.arrays.items()}, texts)


def read(data: bytes, max_bytes: int | None = None) -> Archive:
    members = npz.read_members(data, Budget(len(data), max_bytes))
    with reading(_MANIFEST):
        _check_manifest(parse_json(_take_text(members, _MANIFEST), "the text"))
    with reading(_GRAPH):
        graph = load_json(_take_text(members, _GRAPH))
    with reading(_VARIABLES):
        variables = parse_json(_take_text(members, _VARIABLES), "the text")
    for name in members:
        if not name.startswith(_ARRAYS):
            raise FormatError(f"member {name!r}: an archive has no such member")
    arrays = npz.read_arrays(members)
    return Archive(graph, variables, {key.removeprefix(_ARRAYS): x for key, x in arrays.items()})


def _take_text(members: dict[str, bytes], name: str) -> str:
    if name not in members:
        raise FormatError("the member is missing, so this is not a whole nnvm archive")
    return decode_text(members.pop(name))


def _check_manifest(manifest: Any) -> None:
    if type(manifest) is not dict or manifest.get("format") != "nnvm":
        raise FormatError("format: it is not 'nnvm'")
    version = manifest.get("version")
    if type(version) is not int or version < 1:
        raise FormatError(f"version: {version!r:.40} is not one")
    if version > VERSION:
        raise FormatError(
            f"version: it is {version}, and this nnvm reads up to version {VERSION}; upgrade nnvm"
        )
