"""Tells the code that a trace follows, which is called the user's, from that of libraries."""

import functools
import os
import sys
from types import CellType, FunctionType

from nnvm.frontend.capture.tape import MISSING

# Any package is followed but for these and the standard library. nnvm has rules for the first
# three. The others hand their work to C or to machinery of their own, so their calls are steps.
_LIBRARIES = frozenset(
    {"nnvm", "numpy", "scipy"}
    | {"pandas", "xarray", "pint", "astropy.units", "astropy.constants", "astropy.io", "dask"}
    | {"h5py", "jax", "jaxlib", "matplotlib", "mpmath", "numba", "sympy", "torch", "tqdm"}
    | {"threadpoolctl", "_pytest"}
)
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_IMMUTABLE_TYPE = 1 << 8  # a flag of classes that are written in C


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def is_library(module_name: object) -> bool:
    package = package_of(module_name)
    if package.startswith("_cython_"):  # The class of every function that Cython compiles.
        return True
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES or ".".join(str(module_name).split(".")[:2]) in _LIBRARIES
    # A user's signal.py or code.py may hide the standard module of that name.
    path = getattr(sys.modules.get(package), "__file__", None)
    return path is None or path.startswith(_STANDARD_LIBRARY)


def is_installed(module_name: object) -> bool:
    """Whether it lies among the installed packages, and so is not the user's own script."""
    return is_installed_file(getattr(sys.modules.get(str(module_name)), "__file__", None) or "")


def is_installed_file(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


def is_user_function(value: object) -> bool:
    # Not __module__, which functools.wraps copies from another function.
    return type(value) is FunctionType and not is_library(dict.get(value.__globals__, "__name__"))


def cell_contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def wraps_user_function(function: object) -> bool:
    """Whether it is the user's, or a library's decorator around one that is."""
    while function is not None and not is_user_function(function):
        cells = function.__closure__ if type(function) is FunctionType else None
        if any(is_user_function(cell_contents(cell)) for cell in cells or ()):
            return True
        function = getattr(function, "__wrapped__", None)
    return function is not None


def is_user_wrapper(function: object) -> bool:
    """By its code, as `functools.wraps` gives any wrapper the names of what it wraps."""
    if isinstance(function, functools.partial):
        return True
    is_in_python = not type(function).__flags__ & _IMMUTABLE_TYPE
    return wraps_user_function(function) or (is_in_python and is_user_class(type(function)))


def is_user_class(cls: type) -> bool:
    if cls.__module__ in ("builtins", "types", "abc"):
        # Classes made by exec, make_dataclass or a bare metaclass call claim these modules.
        is_exported = getattr(sys.modules[cls.__module__], cls.__name__, None) is cls
        return not (cls.__flags__ & _IMMUTABLE_TYPE or is_exported)
    return not is_library(cls.__module__)


def is_compiled(cls: type) -> bool:
    """Whether its instances may have state that Python cannot see."""
    names = {name for base in cls.__mro__ for name in type.__getattribute__(base, "__dict__")}
    return bool(cls.__flags__ & _IMMUTABLE_TYPE) or names.isdisjoint(("__dict__", "__slots__"))
