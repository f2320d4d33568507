"""The parts of the package that compiled functions do not need, which load on first use."""

import importlib

from nnvm._api.config import installed_version
from nnvm.formats import mxnet, onnx  # noqa: F401 - they register their operators on demand
from nnvm.ir.registry import LAZY_OPERATORS

MODULES = ("autograd", "eager", "model", "ndarray", "nn", "symbol", "variables")
HOMES = {
    "ShapeRefiner": "nnvm._api.refiner",
    "compile": "nnvm.model",
    "load": "nnvm.model",
    "register_op": "nnvm._api.custom_ops",
}


def load_attribute(name: str) -> object:
    if name in MODULES:
        return importlib.import_module(f"nnvm.{name}")
    if name in HOMES:
        return getattr(importlib.import_module(HOMES[name]), name)
    if name == "__version__":
        return installed_version()
    raise AttributeError(f"module 'nnvm' has no attribute '{name}'")


def _register_layers(name: str) -> None:
    importlib.import_module("nnvm.ops.network.catalogue")


LAZY_OPERATORS.insert(0, _register_layers)  # first, as others derive operators from them
