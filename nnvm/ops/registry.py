"""Where NumPy's functions are looked up."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

NUMPY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
VIEW_FUNCTIONS: set[Callable[..., Any]] = set()


def implements(
    *functions: Callable[..., Any], view: bool = False
) -> Callable[[Function], Function]:
    """Registers the decorated function as what these NumPy functions do to entries.

    With `view`, NumPy's result shares the memory of its first argument.
    """

    def register(implementation: Function) -> Function:
        NUMPY_FUNCTIONS.update(dict.fromkeys(functions, implementation))
        VIEW_FUNCTIONS.update(functions if view else ())
        return implementation

    return register
