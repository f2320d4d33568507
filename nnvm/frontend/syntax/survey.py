"""The first walk through a function: it rewrites expressions, and notes each statement's usage."""

import ast
import functools
import sys
from collections.abc import Callable

from nnvm.frontend.syntax import nodes
from nnvm.frontend.syntax.expressions import Expressions, error_expression, parameter_names
from nnvm.frontend.syntax.nodes import at, call, load
from nnvm.frontend.syntax.usage import NO_NAMES, End, Names, Usage

_ITEM = "_nnvm_item"
_ENDS = {ast.Break: End.BREAK, ast.Continue: End.CONTINUE, ast.Return: End.RETURN}


class Survey:
    """`checked` are the variables that may be read before they are assigned.

    `verbatim` has what stands for the statements that need no more rewriting. `on_function` gets
    each inner function, and gives the names that it reads from outside.
    """

    def __init__(
        self,
        definition: ast.FunctionDef,
        expressions: Expressions,
        on_function: Callable[[ast.FunctionDef], Names],
    ) -> None:
        self.usages: dict[ast.stmt, Usage] = {}
        self.tests: dict[ast.While, Usage] = {}
        self.reads_in: dict[ast.stmt, Names] = {}
        self.verbatim: dict[ast.stmt, ast.stmt] = {}
        self.declarations: list[ast.stmt] = []
        self.globals, self.has_blocks = NO_NAMES, False
        self._expressions, self._on_function = expressions, on_function
        self._read: set[str] = set()
        self._nonlocals = NO_NAMES

        usage = self._block(definition.body)
        given = Names(parameter_names(definition.args))
        self.captured = Names(expressions.captured) | self._nonlocals | self.globals
        self.own_names = usage.assigned - given - self.globals - self._nonlocals
        self.checked = (usage.exposed & self.own_names) - self.captured
        self.free = (self._read | self.captured) - self.own_names - given

    def of_block(self, body: list[ast.stmt]) -> Usage:
        usages = [self.usages[statement] for statement in body]
        return functools.reduce(Usage.then, usages) if usages else Usage()

    def _block(self, body: list[ast.stmt]) -> Usage:
        body[:] = map(_simplified, body)
        for statement in body:
            self.usages[statement] = self._statement(statement)
        return self.of_block(body)

    def _taken(self, is_sure: bool = True) -> Usage:
        """The usage of the expressions that were visited since the last call."""
        expressions = self._expressions
        read, written = Names(expressions.read), Names(expressions.written)
        self._read |= read
        expressions.read.clear()
        expressions.written.clear()
        return Usage(read, written, written, {End.NEXT: written if is_sure else NO_NAMES})

    def _statement(self, node: ast.stmt) -> Usage:
        expressions = self._expressions
        if isinstance(node, ast.If):
            self.has_blocks = True
            node.test = expressions.test(node.test)
            test = self._taken(is_sure=False)
            return test.then(self._block(node.body).either(self._block(node.orelse)))
        if isinstance(node, ast.For | ast.While):
            return self._loop(node)
        if isinstance(node, ast.With | ast.Try | ast.TryStar | ast.Match):
            return self._guarded(node)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return self._definition(node)
        if isinstance(node, ast.Global | ast.Nonlocal):
            self._declare(node)
            return Usage()
        if isinstance(node, ast.Import | ast.ImportFrom):
            expressions.written.update(x.asname or x.name.partition(".")[0] for x in node.names)
            return self._taken()
        return self._simple(node)

    def _simple(self, node: ast.stmt) -> Usage:
        expressions = self._expressions
        if isinstance(node, ast.Assign):
            node.value = expressions.visit(node.value)
            value = self._taken(is_sure=False)
            node.targets = [expressions.visit(target) for target in node.targets]
            return value.then(self._taken())
        expressions.visit_parts(node)
        usage = self._taken(is_sure=False)
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            usage.exposed |= {node.target.id}
            usage.rebound -= {node.target.id}
        elif isinstance(node, ast.Delete):
            deleted = Names(
                x.id for x in ast.walk(node) if isinstance(x, ast.Name) and _is_deleted(x)
            )
            usage.assigned, usage.rebound = usage.assigned | deleted, usage.rebound | deleted
            expressions.captured |= deleted  # Nothing is assumed of them.
        elif isinstance(node, ast.Raise):
            usage.ends = {}
            if node.exc is not None:
                node.exc = call(node, "raised", error_expression(node.exc))
        elif type(node) in _ENDS:
            usage.ends = {_ENDS[type(node)]: NO_NAMES}
        return usage

    def _loop(self, node: ast.For | ast.While) -> Usage:
        self.has_blocks = True
        if isinstance(node, ast.For):
            node.iter = self._expressions.iterable(node.iter)
            head = self._taken(is_sure=False)
            node.body.insert(0, at(node, ast.Assign([node.target], load(node, _ITEM))))
            return head.then(self._block(node.body).repeated(self._block(node.orelse)))
        is_endless = isinstance(node.test, ast.Constant) and bool(node.test.value)
        node.test = self._expressions.test(node.test)
        head = self.tests[node] = self._taken(is_sure=False)
        body, orelse = self._block(node.body), self._block(node.orelse)
        return head.then(body.repeated(None if is_endless else orelse))

    def _guarded(self, node: ast.With | ast.Try | ast.TryStar | ast.Match) -> Usage:
        expressions, outside = self._expressions, self._read
        self._read = set()
        if isinstance(node, ast.With):
            for item in node.items:
                expressions.visit_parts(item)
            usage = self._taken().then(self._block(node.body).unsure())
        elif isinstance(node, ast.Match):
            node.subject = expressions.visit(node.subject)
            usage = self._taken(is_sure=False)
            for case in node.cases:
                for part in ast.walk(case.pattern):
                    self._note_pattern(part)
                case.guard = case.guard and expressions.visit(case.guard)
                usage = usage.then(self._taken().then(self._block(case.body)).unsure())
        else:
            usage = self._block(node.body).unsure()
            for handler in node.handlers:
                handler.type = handler.type and expressions.visit(handler.type)
                if handler.name:
                    expressions.written.add(handler.name)
                    expressions.captured.add(handler.name)
                usage = usage.then(self._taken().then(self._block(handler.body)).unsure())
            for block in (node.orelse, node.finalbody):
                usage = usage.then(self._block(block).unsure())
        self.reads_in[node] = Names(self._read)
        self._read |= outside
        return usage

    def _note_pattern(self, part: ast.AST) -> None:
        if isinstance(part, ast.Name):
            self._expressions.read.add(part.id)
        elif name := getattr(part, "name", None) or getattr(part, "rest", None):
            self._expressions.written.add(name)

    def _definition(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> Usage:
        expressions = self._expressions
        if isinstance(node, ast.FunctionDef):
            node.decorator_list = [expressions.visit(each) for each in node.decorator_list]
            expressions.visit_parts(node.args)
            expressions.captured |= self._on_function(node)
        else:
            expressions.captured |= names_within(node)
        expressions.written.add(node.name)
        return self._taken()

    def _declare(self, node: ast.Global | ast.Nonlocal) -> None:
        if isinstance(node, ast.Global):
            self.globals |= Names(node.names)
        else:
            self._nonlocals |= Names(node.names)
        self.declarations.append(node)
        self.verbatim[node] = at(node, ast.Pass())


def names_within(node: ast.AST) -> Names:
    return Names(each.id for each in ast.walk(node) if isinstance(each, ast.Name))


def _is_deleted(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del)


def _simplified(node: ast.stmt) -> ast.stmt:
    """Without the statements that are short for others. Python ignores local annotations."""
    if isinstance(node, ast.AnnAssign):
        return at(node, ast.Assign([node.target], node.value) if node.value else ast.Pass())
    if not isinstance(node, ast.Assert):
        return node
    if sys.flags.optimize:
        return at(node, ast.Pass())
    error = call(node, nodes.helper(node, "AssertionError"), *([node.msg] if node.msg else []))
    return at(node, ast.If(node.test, [at(node, ast.Pass())], [at(node, ast.Raise(error))]))
