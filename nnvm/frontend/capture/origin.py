"""Tells the user's code from library code, and finds where it assigns a name."""

import functools
import os
import sys
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType

from nnvm.frontend.capture.tape import MISSING

# Only these and the standard library are taken as pure. Where a package is installed says nothing
# about who wrote it, so any other is followed like the user's own.
_LIBRARIES = frozenset(
    {"astropy", "h5py", "matplotlib", "mpmath", "nnvm", "numba", "numpy", "pandas", "pint"}
    | {"scipy", "sklearn", "sympy", "threadpoolctl", "xarray"}
    | {"_pytest"}  # which a failing `assert` calls, in a module of tests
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
        return package in _LIBRARIES
    # A user's signal.py or code.py may hide the standard module of that name.
    path = getattr(sys.modules.get(package), "__file__", None)
    return path is None or path.startswith(_STANDARD_LIBRARY)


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


def assignment_lines(codes: Iterable[CodeType], name: object) -> Iterator[str]:
    """Each "path:line" that assigns to a global, closure variable or attribute of this name."""
    import dis  # Slow to import, and needed only for an error message.

    for code in codes:
        opnames = ["STORE_GLOBAL", "STORE_ATTR"]
        if name in code.co_freevars:
            opnames += ["STORE_DEREF", "DELETE_DEREF"]
        for step in dis.get_instructions(code):
            if step.opname in opnames and step.argval == name and step.positions:
                yield f"{code.co_filename}:{step.positions.lineno}"
        yield from assignment_lines((c for c in code.co_consts if type(c) is CodeType), name)
