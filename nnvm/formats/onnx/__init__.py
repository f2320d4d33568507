"""ONNX models. Only reading a file needs the onnx package; the graph that results does not."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from nnvm.ir.registry import LAZY_OPERATORS
from nnvm.symbolic.graph import Graph

if TYPE_CHECKING:
    from nnvm.variables import VariableSpace

PREFIX = "_onnx_"


def read_onnx(path: str, max_bytes: int | None = None) -> tuple[Graph, VariableSpace]:
    from nnvm.formats.onnx.importer import import_model

    return import_model(path, max_bytes)


def _register_operators(name: str) -> None:
    if name.startswith(PREFIX):
        importlib.import_module("nnvm.formats.onnx.operators")


LAZY_OPERATORS.append(_register_operators)
