"""Keeps the modules importable that the pickles and the docs of earlier releases name."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each former module, and the one that has its names now. Pickles last, so no row may be removed.
MOVED = {
    "nnvm.config": "nnvm._api.config",
    "nnvm.custom_ops": "nnvm._api.custom_ops",
    "nnvm.ir.attribute_types": "nnvm.symbolic.attribute_types",
    "nnvm.ir.dispatch": "nnvm.numpy_api.dispatch",
    "nnvm.ir.graph": "nnvm.symbolic.graph",
    "nnvm.ir.shape": "nnvm.symbolic.shape",
    "nnvm.ir.symbol": "nnvm.symbolic.symbol",
    "nnvm.ops.axes": "nnvm.ir.axes",
    "nnvm.ops.derivatives": "nnvm.ir.derivatives",
    "nnvm.ops.environment": "nnvm.ir.environment",
    "nnvm.ops.fed_attributes": "nnvm.ir.dynamic_attributes",
    "nnvm.ops.propagation": "nnvm.ir.propagation",
    "nnvm.ops.registry": "nnvm.ops",
    "nnvm.ops.subgraph": "nnvm.ir.subgraph",
    "nnvm.refiner": "nnvm._api.refiner",
    "nnvm.tracing": "nnvm.frontend",
    "nnvm.tracing.compiled": "nnvm.transforms.compiled",
    "nnvm.tracing.explain": "nnvm.frontend.explain",
    "nnvm.tracing.nans": "nnvm.frontend.nans",
    "nnvm.tracing.pickling": "nnvm.transforms.pickling",
}


class MovedModules:
    """Finds and loads a former module, with the names of the present one."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in MOVED:
            return None
        is_package = any(other.startswith(f"{name}.") for other in MOVED)
        # The abstract class of loaders takes long to import.
        return ModuleSpec(name, cls, is_package=is_package)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        home = importlib.import_module(MOVED[module.__name__])
        vars(module).update(
            (name, value) for name, value in vars(home).items() if not name.startswith("__")
        )


def install_finder() -> None:
    """It goes last, so it is asked only for modules that do not exist."""
    sys.meta_path.append(MovedModules)
