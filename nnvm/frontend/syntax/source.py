"""Finds the syntax tree of a code object, and makes sure that it is the one that was compiled."""

import __future__

import ast
import copy
import functools
import inspect
import linecache
import operator
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, ModuleType

from nnvm.frontend.syntax import nodes

Definition = ast.FunctionDef | ast.Lambda

_FUTURE_FLAGS = (
    functools.reduce(
        operator.or_,
        (getattr(__future__, name).compiler_flag for name in __future__.all_feature_names),
    )
    & ~inspect.CO_NESTED
)


def find_definition(code: CodeType, namespace: Mapping[str, object]) -> Definition | None:
    """None if there is no source, or if the file has changed since."""
    lines = linecache.getlines(
        code.co_filename, dict(namespace) if "__loader__" in namespace else None
    )
    if not lines:
        return None
    # The compiler calls `name.f()` in another way if the module has imported that name.
    names = {name for each in _codes_in(code) for name in each.co_names}
    modules = [name for name in names if type(namespace.get(name)) is ModuleType]
    for definition in _definitions(_parse_own_lines(code, lines), code):
        if _compiles_to(code, definition, modules) or _compiles_to(code, definition, ()):
            return definition
    module = parse("".join(lines), code.co_filename)
    imported = _imported_names(module)
    for definition in _definitions(module, code):
        if _compiles_to(code, definition, imported) or _compiles_to(code, definition, ()):
            return definition
    return None


def compile_definition(
    code: CodeType, definition: Definition, more_free: Iterable[str], imported: Iterable[str] = ()
) -> CodeType:
    """In a scope like that of `code`: with its free variables, and in a class of its name."""
    inner = _as_statement(definition)
    depth = 2
    if class_name := _class_around(code):
        inner = nodes.at(definition, ast.ClassDef(class_name, [], [], [inner], []))
        vars(inner)["type_params"] = []
        depth += 1
    body = [inner]
    defined = class_name or code.co_name
    if defined.isidentifier() and defined not in code.co_freevars:
        body.insert(0, nodes.at(definition, ast.Global([defined])))
    outer = nodes.function(definition, "outer", [*code.co_freevars, *more_free], body)
    aliases = [ast.copy_location(ast.alias(name), definition) for name in imported]
    imports = [nodes.at(definition, ast.Import(aliases))] if aliases else []
    with warnings.catch_warnings(action="ignore"):  # The user has seen them.
        compiled: CodeType = compile(
            ast.Module([*imports, outer], []),
            code.co_filename,
            "exec",
            code.co_flags & _FUTURE_FLAGS,
            dont_inherit=True,
        )
    for _ in range(depth):
        compiled = [each for each in compiled.co_consts if type(each) is CodeType][-1]
    return compiled


def _class_around(code: CodeType) -> str | None:
    """The innermost one, by which private names are spelt."""
    parts = code.co_qualname.split(".")
    for part, following in zip(parts[-2::-1], parts[::-1], strict=False):
        if part.isidentifier() and following != "<locals>":
            return part
    return None


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _codes_in(constant)


def parse(text: str, filename: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, filename).body
    except (SyntaxError, ValueError):
        return []


def _parse_own_lines(code: CodeType, lines: list[str]) -> list[ast.stmt]:
    """Parsing a whole file would take longer than planning the function."""
    first = code.co_firstlineno
    last = max((line or 0 for _, line, _, _ in code.co_positions()), default=0)
    while last < len(lines) and lines[last].lstrip().startswith((")", "]", "}")):
        last += 1
    text = "".join(lines[first - 1 : last])
    if text[:1].isspace():
        blocks = parse("\n" * (first - 2) + "if 1:\n" + text, code.co_filename)
        return [each for block in blocks if isinstance(block, ast.If) for each in block.body]
    return parse("\n" * (first - 1) + text, code.co_filename)


def _definitions(statements: list[ast.stmt], code: CodeType) -> Iterator[Definition]:
    line = code.co_firstlineno
    pending: list[ast.AST] = list(statements)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min([node.lineno, *(each.lineno for each in node.decorator_list)]) == line:
                yield node
                continue
        elif isinstance(node, ast.Lambda) and (node.lineno, code.co_name) == (line, "<lambda>"):
            yield node
        if getattr(node, "end_lineno", line) >= line:
            pending += ast.iter_child_nodes(node)


def _imported_names(statements: list[ast.stmt]) -> set[str]:
    names, pending = set(), list[ast.AST](statements)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.alias) and node.name != "*":
            names.add(node.asname or node.name.partition(".")[0])
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            pending += ast.iter_child_nodes(node)
    return names


def _compiles_to(code: CodeType, definition: Definition, imported: Iterable[str]) -> bool:
    try:
        compiled = compile_definition(code, definition, (), imported)
    except SyntaxError:
        return False
    if compiled.replace(co_flags=code.co_flags) == code:
        return True
    has_other_asserts = any(
        name.startswith("@py_") for each in _codes_in(code) for name in each.co_varnames
    )
    if not has_other_asserts:
        return False
    # pytest has put its own code in the place of each `assert`, and can do so again.
    module = ast.Module([copy.deepcopy(_as_statement(definition))], [])
    source = "".join(linecache.getlines(code.co_filename)).encode()
    try:
        sys.modules["_pytest.assertion.rewrite"].rewrite_asserts(module, source, code.co_filename)
    except (KeyError, AttributeError, TypeError):
        return False
    rewritten = module.body[-1]
    if not isinstance(rewritten, ast.FunctionDef):
        return False
    compiled = compile_definition(code, rewritten, (), [*imported, "@py_builtins", "@pytest_ar"])
    return compiled.replace(co_flags=code.co_flags) == code


def _as_statement(definition: Definition) -> ast.stmt:
    is_lambda = isinstance(definition, ast.Lambda)
    return nodes.at(definition, ast.Expr(definition)) if is_lambda else definition  # type: ignore[arg-type, return-value]
