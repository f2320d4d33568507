"""Rewrites the expressions that ask for a truth value or loop, and notes their names."""

import ast
from collections.abc import Callable, Iterable
from typing import TypeVar

from nnvm.frontend.syntax import nodes
from nnvm.frontend.syntax.nodes import call, constant, load, thunk

NodeT = TypeVar("NodeT", bound=ast.AST)

_LEAVES = (ast.Constant, ast.expr_context, ast.operator, ast.unaryop, ast.cmpop)
# These mean something else inside a lambda.
_BOUND_TO_SCOPE = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
_CONSUMERS = frozenset(["sum", "min", "max", "any", "all", "list", "tuple"])
_ADD, _ITEM = "_nnvm_add", "_nnvm_item"


class Expressions:
    """For one function. `read` and `written` grow with each visit, until the caller takes them.

    `captured` are the names that inner functions read, which may happen at any later time.
    `receiver` is the first parameter, which a bare `super()` needs.
    """

    def __init__(self, receiver: str | None = None) -> None:
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.captured: set[str] = set()
        self._receiver = receiver
        self._visitors: dict[type, Callable[..., ast.expr]] = {
            ast.BoolOp: self._connective,
            ast.IfExp: self._choice,
            ast.UnaryOp: self._unary,
            ast.Compare: self._comparison,
            ast.Subscript: self._subscript,
            ast.Call: self._call,
            ast.ListComp: self._list,
            ast.SetComp: self._other_comprehension,
            ast.DictComp: self._other_comprehension,
            ast.GeneratorExp: self._deferred,
            ast.Lambda: self._deferred,
        }

    def visit(self, node: ast.expr) -> ast.expr:
        if type(node) is ast.Name:
            (self.written if type(node.ctx) is ast.Store else self.read).add(node.id)
            return node
        visitor = self._visitors.get(type(node))
        return self.visit_parts(node) if visitor is None else visitor(node)

    def visit_parts(self, node: NodeT) -> NodeT:
        fields = vars(node)
        for name in node._fields:
            part = fields.get(name)
            if type(part) is list:
                part[:] = [self._visit_any(each) for each in part]
            elif part is not None:
                fields[name] = self._visit_any(part)
        return node

    def _visit_any(self, part: object) -> object:
        if isinstance(part, _LEAVES) or not isinstance(part, ast.AST):
            return part
        return self.visit(part) if isinstance(part, ast.expr) else self.visit_parts(part)

    def _can_defer(self, node: ast.expr) -> bool:
        return not any(isinstance(each, _BOUND_TO_SCOPE) for each in ast.walk(node))

    # Truth values.

    def test(self, node: ast.expr) -> ast.expr:
        """For a place where nothing but its truth matters."""
        if isinstance(node, ast.BoolOp) and self._can_defer(node):
            return self._chain(node, [call(x, "truth", self.test(x)) for x in node.values])
        return self.visit(node)

    def _connective(self, node: ast.BoolOp) -> ast.expr:
        if not self._can_defer(node):
            return self.visit_parts(node)
        return self._chain(node, [self.visit(value) for value in node.values])

    def _chain(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name, result = "and_" if isinstance(node.op, ast.And) else "or_", values.pop()
        for value in reversed(values):
            result = call(node, name, value, thunk(result))
        return result

    def _choice(self, node: ast.IfExp) -> ast.expr:
        if not self._can_defer(node):
            return self.visit_parts(node)
        condition = self.test(node.test)
        sides = thunk(self.visit(node.body)), thunk(self.visit(node.orelse))
        return call(node, "choose", condition, *sides)

    def _unary(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return call(node, "not_", self.test(node.operand))
        return self.visit_parts(node)

    def _comparison(self, node: ast.Compare) -> ast.expr:
        if len(node.ops) > 1 and not self._can_defer(node):
            return self.visit_parts(node)
        return _compare(node, node.ops, [self.visit(x) for x in (node.left, *node.comparators)])

    # Calls and items.

    def _subscript(self, node: ast.Subscript) -> ast.expr:
        """A list or a tuple cannot be indexed by a traced integer without help."""
        self.visit_parts(node)
        if isinstance(node.slice, ast.Tuple | ast.Slice | ast.Constant | ast.Starred):
            return node
        node.value = call(node.value, "indexed", node.value)
        return node

    def _call(self, node: ast.Call) -> ast.expr:
        name = node.func.id if isinstance(node.func, ast.Name) else None
        if name == "super" and not node.args and self._receiver:
            node.args = [load(node, "__class__"), load(node, self._receiver)]
        first = node.args[0] if node.args else None
        is_consumer = name in _CONSUMERS and not node.keywords
        if isinstance(first, ast.GeneratorExp) and is_consumer and self._is_simple(first):
            rest = [self.visit(x) for x in node.args[1:]]
            return call(node, "consume", self.visit(node.func), self._producer(first), *rest)
        return self.visit_parts(node)

    def iterable(self, node: ast.expr) -> ast.expr:
        """For what a loop runs over. The helper makes the calls in it, and so sees `range(n)`."""
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name | ast.Attribute):
            return self.visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in (*_CONSUMERS, "super"):
            return self.visit(node)
        function = self.visit(node.func)
        arguments = [function, *map(self.iterable, node.args)]
        keywords = [self.visit_parts(each) for each in node.keywords]
        return nodes.at(node, ast.Call(nodes.helper(node, "iterable"), arguments, keywords))

    # Comprehensions.

    def _is_simple(self, node: ast.ListComp | ast.GeneratorExp) -> bool:
        """A function made inside would see the last value of each variable."""
        late = (ast.Lambda, *_BOUND_TO_SCOPE)
        if any(isinstance(each, late) for each in ast.walk(node)):
            return False
        if isinstance(node.elt, ast.GeneratorExp):
            return False
        return all(not each.is_async and _is_plain_target(each.target) for each in node.generators)

    def _list(self, node: ast.ListComp) -> ast.expr:
        if not self._is_simple(node):
            return self._deferred(node)
        return call(node, "listed", self._producer(node))

    def _producer(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        """A function that hands each element to its argument."""
        return thunk(self._clauses(node, node.generators), _ADD)

    def _clauses(
        self, node: ast.ListComp | ast.GeneratorExp, rest: list[ast.comprehension]
    ) -> ast.expr:
        if not rest:
            return call(node.elt, load(node.elt, _ADD), self.visit(node.elt))
        clause = rest[0]
        items = self.iterable(clause.iter)
        outside, self.read = self.read, set()
        conditions = [self.test(each) for each in clause.ifs]
        inner = self._clauses(node, rest[1:])
        for condition in reversed(conditions):
            inner = call(condition, "if_", condition, thunk(inner))
        self.read = outside | (self.read - set(_names_in(clause.target)))
        return call(clause.iter, "each", items, _unpacking(clause.target, inner))

    def _other_comprehension(self, node: ast.expr) -> ast.expr:
        self.read.update(_names_in(node))
        self.written.update(x.target.id for x in ast.walk(node) if isinstance(x, ast.NamedExpr))
        return node

    def _deferred(self, node: ast.expr) -> ast.expr:
        """Code that runs later, in a scope of its own."""
        if not isinstance(node, ast.Lambda):
            own = {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and _is_target(x)}
            self.captured.update(set(_names_in(node)) - own)
            return self._other_comprehension(node)
        self.visit_parts(node.args)
        inner = Expressions()
        node.body = inner.visit(node.body)
        self.captured |= (inner.read | inner.captured) - set(parameter_names(node.args))
        return node


def parameter_names(arguments: ast.arguments) -> list[str]:
    named = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    return [each.arg for each in (*named, arguments.vararg, arguments.kwarg) if each]


def _is_target(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def _names_in(node: ast.AST) -> Iterable[str]:
    return (each.id for each in ast.walk(node) if isinstance(each, ast.Name))


def _is_plain_target(target: ast.expr) -> bool:
    if isinstance(target, ast.Tuple | ast.List):
        names = list(_names_in(target))
        return len(set(names)) == len(names) and all(map(_is_plain_target, target.elts))
    return isinstance(target, ast.Name)


def _unpacking(target: ast.expr, body: ast.expr) -> ast.expr:
    """A lambda that binds its one argument as an assignment to `target` would."""
    if isinstance(target, ast.Name):
        return thunk(body, target.id)
    assert isinstance(target, ast.Tuple | ast.List)
    names = [x.id if isinstance(x, ast.Name) else f"{_ITEM}{id(x)}" for x in target.elts]
    for name, part in zip(names, target.elts, strict=True):
        if not isinstance(part, ast.Name):
            body = call(part, _unpacking(part, body), load(part, name))
    count = constant(target, len(names))
    return thunk(call(target, "unpack", load(target, _ITEM), count, thunk(body, *names)), _ITEM)


def _compare(node: ast.Compare, ops: list[ast.cmpop], operands: list[ast.expr]) -> ast.expr:
    if len(ops) > 1:  # Each operand is evaluated once, and in its turn.
        names = [f"{_ITEM}{len(ops)}{side}" for side in "ab"]
        first = _compare(node, ops[:1], [load(node, name) for name in names])
        rest = _compare(node, ops[1:], [load(node, names[1]), *operands[2:]])
        return call(node, thunk(call(node, "and_", first, thunk(rest)), *names), *operands[:2])
    if isinstance(ops[0], ast.In | ast.NotIn):
        test = call(node, "is_in", *operands)
        return call(node, "not_", test) if isinstance(ops[0], ast.NotIn) else test
    return ast.copy_location(ast.Compare(operands[0], ops, operands[1:]), node)


def error_expression(node: ast.expr) -> ast.expr:
    """For what `raise` takes, once it has been visited. The error can wait for the values."""
    if not isinstance(node, ast.Call) or any(each.arg is None for each in node.keywords):
        return node
    arguments = [node.func, *node.args]
    return nodes.at(node, ast.Call(nodes.helper(node, "error"), arguments, node.keywords))
