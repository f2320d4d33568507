"""Symbols, and a function for each registered operator: `sym.exp(x)`, `sym.sum(x, axis=0)`."""

from collections.abc import Callable
from typing import Any

from nnvm.ops import OPERATORS
from nnvm.ops.functions import FunctionLibrary
from nnvm.ops.network import catalogue  # noqa: F401
from nnvm.symbol.building import Variable, attr_scope, gradients, name_scope, symbol_function
from nnvm.symbol.functions import Function, call
from nnvm.symbolic.symbol import Group, Symbol

__all__ = [
    "Function",
    "FunctionLibrary",
    "Group",
    "Symbol",
    "Variable",
    "attr_scope",
    "call",
    "gradients",
    "name_scope",
]


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_") or name not in OPERATORS:
        raise AttributeError(f"module 'nnvm.symbol' has no attribute '{name}'")
    return symbol_function(OPERATORS[name])


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in OPERATORS if not name.startswith("_"))})
