"""Rewrites whole functions, once for each code object."""

import ast
import inspect
import sys
import weakref
from collections.abc import Mapping
from types import CodeType

from nnvm.frontend.syntax import nodes
from nnvm.frontend.syntax.calls import rewrite_calls
from nnvm.frontend.syntax.expressions import Expressions, parameter_names
from nnvm.frontend.syntax.source import compile_definition, find_definition
from nnvm.frontend.syntax.statements import Statements
from nnvm.frontend.syntax.survey import Survey, names_within
from nnvm.frontend.syntax.usage import Names

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
# These would see the variables of the inner functions, or miss those of the user's.
_INSPECTING = frozenset(["locals", "vars", "eval", "exec", "dir", "_getframe", "currentframe"])

# By the id of the code object, as equal ones may come from different files.
_REWRITTEN: dict[int, CodeType | None] = {}


def rewritten_code(code: CodeType, namespace: Mapping[str, object]) -> CodeType | None:
    """Code that may have one more free variable, `HELPER`, or None if it has no source."""
    if not sys.float_info.min / 2:  # Subnormal numbers are being flushed, those in the source too.
        return _rewrite(code, namespace)
    if id(code) not in _REWRITTEN:
        _REWRITTEN[id(code)] = _rewrite(code, namespace)
        weakref.finalize(code, _REWRITTEN.pop, id(code), None).atexit = False
    return _REWRITTEN[id(code)]


def _rewrite(code: CodeType, namespace: Mapping[str, object]) -> CodeType | None:
    try:
        definition = find_definition(code, namespace)
        if definition is None:
            return None
        if not code.co_flags & _SUSPENDS and _INSPECTING.isdisjoint(code.co_names):
            if isinstance(definition, ast.Lambda):
                definition.body = Expressions().visit(definition.body)
            else:
                _rewrite_function(definition, "__class__" in code.co_freevars)
        compiled = compile_definition(code, rewrite_calls(definition), [nodes.HELPER])
    except (RecursionError, SyntaxError):  # It is nested too deeply.
        return None
    if not set(compiled.co_freevars) <= {*code.co_freevars, nodes.HELPER}:
        return None
    return _renamed(compiled, code.co_name, code.co_qualname)


def _rewrite_function(definition: ast.FunctionDef, is_method: bool = False) -> Names:
    """Returns the names that it takes from outside."""
    _move_assignments_out_of_tests(definition)
    given = parameter_names(definition.args)
    expressions = Expressions(given[0] if is_method and given else None)
    survey = Survey(definition, expressions, _rewrite_inner)
    if survey.has_blocks:
        if survey.checked:
            _Checker(survey.checked).generic_visit(definition)
        definition.body = Statements(survey).function_body(definition.body)
    return Names(survey.free)


def _move_assignments_out_of_tests(definition: ast.FunctionDef) -> None:
    """`while (x := f()) > 0:` becomes a loop that starts with `if not ...: break`."""
    for loop in ast.walk(definition):
        if not isinstance(loop, ast.While) or loop.orelse:
            continue
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(loop.test)):
            fails = nodes.at(loop, ast.UnaryOp(ast.Not(), loop.test))
            leave: ast.stmt = nodes.at(loop, ast.Break())
            loop.body.insert(0, nodes.at(loop, ast.If(fails, [leave], [])))
            loop.test = nodes.constant(loop, True)


def _rewrite_inner(definition: ast.FunctionDef) -> Names:
    names = names_within(definition)
    yields = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(definition))
    return names if yields or names & _INSPECTING else _rewrite_function(definition)


class _Checker(ast.NodeTransformer):
    """Has the helper check each read of the variables that a loop or branch may leave unbound."""

    def __init__(self, names: Names) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self._names or not isinstance(node.ctx, ast.Load):
            return node
        return nodes.call(node, "bound", node, nodes.constant(node, node.id))

    def visit_match_case(self, node: ast.match_case) -> ast.match_case:
        node.body = [self.visit(each) for each in node.body]
        return node


def _renamed(code: CodeType, name: str, qualified_name: str) -> CodeType:
    """So that a traceback shows the user's function for each of its blocks."""

    def rename(inner: CodeType) -> CodeType:
        if inner.co_name.startswith(nodes.HELPER):
            return _renamed(inner, name, qualified_name)
        return _renamed(inner, inner.co_name, f"{qualified_name}.<locals>.{inner.co_name}")

    constants = tuple(rename(x) if type(x) is CodeType else x for x in code.co_consts)
    return code.replace(co_consts=constants, co_name=name, co_qualname=qualified_name)
