"""The numbers in a tree of arguments or results, taken out and put back."""

import enum
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nnvm._core.calls.dispatch import is_dynamic
from nnvm._core.calls.trees import fold_tree
from nnvm._core.graph.values import plain_array
from nnvm.errors import ArgumentError, GradientError
from nnvm.frontend.steps.foreign import is_foreign
from nnvm.numpy_api.dispatch import NumPyDispatch
from nnvm.transforms.compiled import Compiled

CONTAINERS = "keep arrays and floats in tuples, lists, dicts or dataclasses"
_SETTINGS = (type(None), bool, str, bytes, range, type, enum.Enum, np.dtype, np.ufunc, Compiled)


def is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, NumPyDispatch) or (is_dynamic(leaf) and not is_foreign(leaf))


def map_numbers(tree: Any, function: Callable[[Any], Any]) -> Any:
    """`tree` with `function` applied to its numbers, none of which may be hidden in an object."""

    def visit(leaf: Any) -> Any:
        if is_foreign(leaf) and hasattr(leaf, "__array__"):
            plain_array(leaf._example)  # which tells how to take its numbers out
        if is_numeric(leaf):
            return function(leaf)
        if leaf.__class__ in (list, dict):  # the stand-in for a captured one
            return map_numbers(leaf.copy(), function)
        if isinstance(leaf, _SETTINGS) or inspect.isroutine(leaf):
            return leaf
        raise GradientError(f"a transform cannot look into a {type(leaf).__name__}; {CONTAINERS}")

    return fold_tree(tree, visit)


def numbers_in(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_numbers(tree, found.append)
    return found


def with_numbers(tree: Any, numbers: Iterable[Any]) -> Any:
    given = iter(numbers)
    return map_numbers(tree, lambda _: next(given))


def numbers_like(tree: Any, model: Any, problem: str) -> list[Any]:
    """The numbers of `tree` in the order of those of `model`, whose structure it must have."""
    paths, wanted = _by_path(tree), _by_path(model)
    if paths.keys() != wanted.keys():
        differing = ", ".join(sorted(path or "the top" for path in paths.keys() ^ wanted.keys()))
        raise ArgumentError(f"{problem}: the structures differ at {differing}")
    return [paths[path] for path in wanted]


def _by_path(tree: Any) -> dict[str, Any]:
    def join(recipe: Any, *children: dict[str, Any]) -> dict[str, Any]:
        pairs = zip(recipe[1] or range(len(children)), children, strict=True)
        return {f"[{key!r}]{path}": x for key, child in pairs for path, x in child.items()}

    plain = map_numbers(tree, lambda leaf: leaf)
    return dict(fold_tree(plain, lambda leaf: {"": leaf} if is_numeric(leaf) else {}, join))
