"""Recognises the tests that can only raise, in code that runs as it was written."""

import ast
import functools
import linecache

from nnvm._core.graph.source import Source
from nnvm.frontend.syntax.source import parse


def only_raises(source: Source | None) -> bool:
    if source is None:
        return False
    return source.line in _lines_of_checks("".join(linecache.getlines(source.filename)))


@functools.lru_cache(16)
def _lines_of_checks(text: str) -> frozenset[int]:
    nodes = [node for statement in parse(text, "<checks>") for node in ast.walk(statement)]
    spans = [
        x if isinstance(x, ast.Assert) else x.test
        for x in nodes
        if isinstance(x, ast.Assert | ast.If) and _raises(x)
    ]
    return frozenset(n for x in spans for n in range(x.lineno, (x.end_lineno or x.lineno) + 1))


def _raises(node: ast.Assert | ast.If) -> bool:
    if isinstance(node, ast.Assert):
        return True
    return any(isinstance(side[-1], ast.Raise) for side in (node.body, node.orelse) if side)
