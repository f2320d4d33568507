"""MXNet's files. The translations of its operators are imported when the first is needed."""

import importlib

from nnvm.ir.registry import LAZY_OPERATORS

PREFIX = "_mxnet_"


def _register(name: str) -> None:
    if name.startswith(PREFIX):
        importlib.import_module("nnvm.formats.mxnet.operators").register(name.removeprefix(PREFIX))


LAZY_OPERATORS.append(_register)
