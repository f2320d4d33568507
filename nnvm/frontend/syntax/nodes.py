"""Short ways to make syntax nodes, each at the place of one of the user's."""

import ast
from collections.abc import Sequence
from typing import TypeVar

# The free variable through which rewritten code reaches `control.Constructs`.
HELPER = "_nnvm_"

NodeT = TypeVar("NodeT", ast.expr, ast.stmt, ast.arg)
Placed = ast.expr | ast.stmt

_LOAD, _STORE = ast.Load(), ast.Store()


def at(model: Placed, node: NodeT) -> NodeT:
    """On the first line of the model, which is then the line that errors name."""
    node.lineno = node.end_lineno = model.lineno
    node.col_offset = node.end_col_offset = model.col_offset
    return node


def load(model: Placed, name: str) -> ast.expr:
    return at(model, ast.Name(name, _LOAD))


def assign(model: Placed, names: Sequence[str], value: ast.expr) -> ast.stmt:
    return at(model, ast.Assign([at(model, ast.Name(name, _STORE)) for name in names], value))


def constant(model: Placed, value: object) -> ast.expr:
    return at(model, ast.Constant(value))  # type: ignore[arg-type]  # tuples compile too


def helper(model: Placed, name: str) -> ast.expr:
    return at(model, ast.Attribute(load(model, HELPER), name, _LOAD))


def call(model: Placed, function: str | ast.expr, *arguments: ast.expr) -> ast.expr:
    """A string names a method of the helper."""
    callee = helper(model, function) if isinstance(function, str) else function
    return at(model, ast.Call(callee, list(arguments), []))


def parameters(model: Placed, names: Sequence[str]) -> ast.arguments:
    return ast.arguments([], [at(model, ast.arg(name)) for name in names], None, [], [], None, [])


def thunk(body: ast.expr, *names: str) -> ast.expr:
    return at(body, ast.Lambda(parameters(body, names), body))


def function(model: Placed, name: str, names: Sequence[str], body: list[ast.stmt]) -> ast.stmt:
    definition = ast.FunctionDef(name, parameters(model, names), body, [])
    vars(definition)["type_params"] = []
    return at(model, definition)
