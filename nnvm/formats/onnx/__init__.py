"""ONNX models. Only reading a file needs the onnx package; the graph that results does not."""

import importlib

from nnvm.ir.registry import LAZY_OPERATORS

PREFIX = "_onnx_"


def _register_operators(name: str) -> None:
    if name.startswith(PREFIX):
        importlib.import_module("nnvm.formats.onnx.operators")


LAZY_OPERATORS.append(_register_operators)
