"""The translations of MXNet's operators, a file for each family. Importing this fills the table."""

from nnvm.formats.mxnet import PREFIX
from nnvm.formats.mxnet.operators import (  # noqa: F401
    detection,
    elementwise,
    indexing,
    layers,
    outputs,
    reductions,
    resampling,
    sequences,
    shapes,
)
from nnvm.formats.mxnet.translation import TRANSLATIONS
from nnvm.ir.registry import REGISTERING
from nnvm.ops import OPERATORS


def register(name: str) -> None:
    """Makes the operator that stands for a translation while it waits for shapes."""
    translation = TRANSLATIONS.get(name)
    with REGISTERING:
        if translation and PREFIX + translation.name not in OPERATORS:
            translation.register()
