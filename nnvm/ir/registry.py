"""Where operators are looked up by name."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from nnvm._core.graph.node import OPS
from nnvm._support.concurrency import fork_safe_lock
from nnvm.errors import InvalidValueError

if TYPE_CHECKING:
    from nnvm.ir.operator import Operator

OPERATORS: dict[str, "Operator"] = OPS
REGISTERING = fork_safe_lock()  # held to look for an operator and make it if it is missing

# Each takes a name that is not registered, and registers the operator if it is one of its kind.
LAZY_OPERATORS: list[Callable[[str], object]] = []


def get_operator(name: str) -> "Operator":
    for register in LAZY_OPERATORS:
        if name not in OPERATORS:
            register(name)
    if name not in OPERATORS:
        raise InvalidValueError(f"no operator is named '{name}'{suggest(name, OPERATORS)}")
    return OPERATORS[name]


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of an error message: the nearest known name, if one is near."""
    import difflib

    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""
