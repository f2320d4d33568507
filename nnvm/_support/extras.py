"""Optional packages, imported when a feature first needs them."""

import importlib
from types import ModuleType

from nnvm.errors import MissingPackageError


def require(package: str, purpose: str) -> ModuleType:
    """The module `package`. If it is absent, the error says that `purpose` needs it."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        package = package.partition(".")[0]
        if error.name != package:
            raise  # It is installed but broken, and installing it again may not help.
        raise MissingPackageError(
            f"{purpose} needs the {package} package; run `pip install {package}`"
        ) from None
