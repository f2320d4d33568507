"""Rewrites just the calls of a function, for a plain run that leaves some of them out."""

import ast
from collections.abc import Mapping
from types import CodeType

from nnvm.frontend.syntax import nodes
from nnvm.frontend.syntax.source import compile_definition, find_definition


def replaying_code(code: CodeType, namespace: Mapping[str, object]) -> CodeType:
    """For code that a trace has been able to rewrite."""
    definition = find_definition(code, namespace)
    assert definition is not None
    for node in ast.walk(definition):
        if isinstance(node, ast.withitem):
            node.context_expr = nodes.call(node.context_expr, "entering", node.context_expr)
        elif isinstance(node, ast.Call) and not _is_left_alone(node.func):
            node.func = nodes.call(node.func, "callee", node.func)
    return compile_definition(code, definition, [nodes.HELPER])


def _is_left_alone(callee: ast.expr) -> bool:
    name = callee.value if isinstance(callee, ast.Attribute) else callee
    return isinstance(name, ast.Name) and name.id == (
        nodes.HELPER if name is not callee else "super"
    )
