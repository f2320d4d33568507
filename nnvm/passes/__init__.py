"""Passes from graph to graph. Importing this package registers the standard ones."""

from typing import Any

from nnvm.ir.pass_registry import Pass, get_pass, list_passes, register
from nnvm.ir.registry import get_operator
from nnvm.passes import (  # noqa: F401
    copies,
    execution,
    gradient,
    inference,
    memory,
    mutation,
    printing,
    simplification,
    splitting,
    verification,
)
from nnvm.passes.patterns import rewrite

__all__ = ["Pass", "get_op_attr", "get_pass", "list_passes", "register", "rewrite", "set_op_attr"]


def set_op_attr(operator: str, key: str, value: Any) -> None:
    """Gives an operator an attribute, which a pass can ask for in `op_attrs`."""
    get_operator(operator).set_attr(key, value)


def get_op_attr(operator: str, key: str, default: Any = None) -> Any:
    return get_operator(operator).get_attr(key, default)
