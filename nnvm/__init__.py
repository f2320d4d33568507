"""Values and derivatives of NumPy functions, on fused CPU kernels, with no wait."""

from typing import TYPE_CHECKING

from nnvm._support.collection import collection_paused
from nnvm._support.moved import install_finder

try:
    from nnvm import _core  # noqa: F401
except ModuleNotFoundError as error:
    if not str(error.name).startswith("nnvm._core."):
        raise
    raise ImportError(
        f"nnvm was imported from {__path__[0]}, where its extension modules are not built. If "
        "nnvm is installed, start Python outside the source checkout. To work in the checkout, "
        "run `python dev.py test` once and then use .venv/bin/python."
    ) from None

with collection_paused(lasting=True):
    from nnvm import errors, graph, numpy_api, passes, random  # noqa: F401
    from nnvm._api import lazy
    from nnvm._api.config import get_num_threads, set_num_threads, show_config
    from nnvm.errors import NNVMError
    from nnvm.frontend.nans import debug_nans
    from nnvm.transforms import (
        cond,
        grad,
        hessian,
        hvp,
        jacobian,
        jit,
        jvp,
        scan,
        stop_gradient,
        value_and_grad,
        vjp,
        vmap,
        while_loop,
    )

install_finder()

if TYPE_CHECKING:
    from nnvm import autograd, ndarray, nn, symbol, variables
    from nnvm._api.custom_ops import register_op
    from nnvm._api.refiner import ShapeRefiner
    from nnvm.model import compile, load

    __version__: str
else:

    def __getattr__(name: str) -> object:
        return globals().setdefault(name, lazy.load_attribute(name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "NNVMError",
    "ShapeRefiner",
    "autograd",
    "compile",
    "cond",
    "debug_nans",
    "errors",
    "get_num_threads",
    "grad",
    "graph",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "ndarray",
    "nn",
    "passes",
    "random",
    "register_op",
    "scan",
    "set_num_threads",
    "show_config",
    "stop_gradient",
    "symbol",
    "value_and_grad",
    "variables",
    "vjp",
    "vmap",
    "while_loop",
]
