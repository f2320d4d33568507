"""The last walk through a function. It has the helper see each call, text, `is`, `try` and `with`.

Unlike the rewriting of blocks, this suits any function, a generator too.
"""

import ast
import copy
from collections.abc import Callable
from typing import Any

from nnvm.frontend.syntax import nodes
from nnvm.frontend.syntax.nodes import call, constant

_LEAVES = frozenset([ast.Name, ast.Constant, ast.Load, ast.Store, str, int, type(None)])


def rewrite_calls(node: Any) -> Any:
    """Returns the node that takes its place."""
    kind = type(node)
    if kind in _LEAVES or not isinstance(node, ast.AST) or issubclass(kind, ast.pattern):
        return node
    if isinstance(node, ast.JoinedStr):
        return _text(node)
    value = node.value if isinstance(node, ast.Expr) else None
    discarded: Any = value if isinstance(value, ast.Call) and _is_users(value) else None
    fields = vars(node)
    for name in node._fields:
        part = fields.get(name)
        if type(part) is list:
            part[:] = map(rewrite_calls, part)
        elif type(part) not in _LEAVES and name not in ("annotation", "returns"):
            fields[name] = rewrite_calls(part)
    if discarded is not None:
        discarded.func.args.append(constant(discarded, True))
    rewrite = _REWRITERS.get(kind)
    return node if rewrite is None else rewrite(node)


def _is_users(node: ast.Call) -> bool:
    callee = node.func
    if type(callee) is ast.Attribute and type(callee.value) is ast.Name:
        return callee.value.id != nodes.HELPER
    if type(callee) is ast.Name:
        return callee.id != "super" and not callee.id.startswith(nodes.HELPER)
    return type(callee) is not ast.Lambda


def _call(node: ast.Call) -> ast.expr:
    if _is_users(node):
        node.func = call(node.func, "callee", node.func)
    return node


def _text(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.JoinedStr):
        return call(node, "text", constant(node, "join"), *map(_text, node.values))
    if not isinstance(node, ast.FormattedValue):
        return node
    specification = _text(node.format_spec) if node.format_spec else constant(node, "")
    value, conversion = rewrite_calls(node.value), constant(node, node.conversion)
    return call(node, "text", constant(node, "field"), value, conversion, specification)


def _operation(node: ast.BinOp) -> ast.expr:
    is_template = isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
    if is_template and isinstance(node.op, ast.Mod):
        return call(node, "text", constant(node, "mod"), node.left, node.right)
    return node


def _comparison(node: ast.Compare) -> ast.expr:
    op, operands = node.ops[0], (node.left, *node.comparators)
    if len(node.ops) > 1 or not isinstance(op, ast.Is | ast.IsNot):
        return node
    if any(isinstance(x, ast.Constant) and x.value is None for x in operands):
        return node
    test = call(node, "is_", *operands)
    return call(node, "not_", test) if isinstance(op, ast.IsNot) else test


def _manager(item: ast.withitem) -> ast.withitem:
    item.context_expr = call(item.context_expr, "entering", item.context_expr)
    return item


def _try(node: ast.Try | ast.TryStar) -> ast.stmt:
    caught = [each.type or nodes.helper(node, "BaseException") for each in node.handlers]
    classes = nodes.thunk(nodes.at(node, ast.Tuple(copy.deepcopy(caught), ast.Load())))
    watch = ast.withitem(call(node, "catching", classes))
    node.body = [nodes.at(node, ast.With([watch], node.body))]
    for handler in node.handlers:
        first = handler.body[0]
        handler.body.insert(0, nodes.at(first, ast.Expr(call(first, "caught"))))
    return node


_REWRITERS: dict[type, Callable[[Any], ast.AST]] = {
    ast.Call: _call,
    ast.BinOp: _operation,
    ast.Compare: _comparison,
    ast.withitem: _manager,
    ast.Try: _try,
    ast.TryStar: _try,
}
