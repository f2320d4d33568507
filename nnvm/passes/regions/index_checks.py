"""Tests the indices of an inner loop once, at its ends, where tracing could not prove them inside.

If they are, a copy of the loop runs that neither checks them nor counts any from the end.
"""

import functools
from dataclasses import replace

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.regions.affine import Affine, Affines
from nnvm.ir.regions.statements import (
    Block,
    Check,
    Compound,
    For,
    If,
    Join,
    Load,
    Store,
)
from nnvm.ops import ufuncs
from nnvm.ops.region import ZERO, entry_of, new_value
from nnvm.passes.regions.loop_body import LoopBody
from nnvm.passes.regions.transformer import Transformer

_MOST_STATEMENTS = 200


def hoist_index_checks(body: Block) -> Block:
    return _Hoister().changed(body)


class _Hoister(Transformer):
    def __init__(self) -> None:
        super().__init__()
        self._affines = Affines()

    def compound(self, statement: Compound, written: Block) -> None:
        loop = self.rebuilt(statement)
        written.append(self._with_copy(loop) if isinstance(loop, For) else loop)

    def _with_copy(self, loop: For) -> For | If:
        body = LoopBody(loop)
        is_plain = all(isinstance(x, Load | Store | Check | If) for x in body.statements)
        is_scalar = all(isinstance(x, Node) for x in body.defined)
        if not (is_plain and is_scalar) or len(body.statements) > _MOST_STATEMENTS:
            return loop
        checks = [x for x in loop.body if isinstance(x, Check) and self._is_linear(x, loop, body)]
        if not checks:
            return loop
        tests = [test for check in checks for test in self._tests(check, loop)]
        quick = _without_checks(loop, checks, body)
        results = [new_value(join.result.dtype) for join in loop.joins]
        plain = replace(
            loop, joins=[x._replace(result=y) for x, y in zip(loop.joins, results, strict=True)]
        )
        joins = [
            Join(join.result, _variable(first.result), second)
            for join, first, second in zip(loop.joins, quick.joins, results, strict=True)
        ]
        self.has_changed = True
        return If(
            functools.reduce(ufuncs.logical_and, tests),
            [quick],
            [replace(plain, is_rare=True)],
            joins,
        )

    def _is_linear(self, check: Check, loop: For, body: LoopBody) -> bool:
        if check.index is None:
            return False
        terms = self._affines[check.reported].terms
        step = abs(terms.get(loop.counter, 0))
        others = [check.index.size, *(x for x in terms if x is not loop.counter)]
        return (step <= 1 or step * loop.most_rounds < 2**62) and body.are_invariant(others)

    def _tests(self, check: Check, loop: For) -> list[Entry]:
        assert check.index is not None
        index = self._affines[check.reported]
        ends: list[Affine] = [self._affines[loop.start], self._affines[loop.stop] - 1]
        low, high = (entry_of(index.substituted(loop.counter, end)) for end in ends)
        if index.terms.get(loop.counter, 0) < 0:
            low, high = high, low
        return [
            ufuncs.less_equal(ZERO, low),
            ufuncs.less_equal(low, high),
            ufuncs.less(high, check.index.size),
        ]


def _variable(target: object) -> Node:
    assert isinstance(target, Node)
    return target


def _without_checks(loop: For, checks: list[Check], body: LoopBody) -> For:
    """With variables of its own."""
    own = {x: new_value(x.dtype) for x in map(_variable, body.defined)}
    rewrite = Rewriter(None, own)
    for check in checks:
        assert check.index is not None
        rewrite.override(check.index.position, rewrite(check.reported))

    def joins_of(statement: Compound) -> list[Join]:
        return [
            join._replace(
                result=own[_variable(join.result)],
                current=join.current and own[_variable(join.current)],
            )
            for join in statement.joins
        ]

    def renamed(block: Block) -> Block:
        copy: Block = []
        for x in block:
            if isinstance(x, If):
                x = x.with_blocks(list(map(renamed, x.blocks)), joins_of(x))
            copy.append(replace(x, result=own[x.result]) if isinstance(x, Load) else x)
        return copy

    kept = renamed([x for x in loop.body if x not in checks])
    return replace(loop, counter=own[loop.counter], body=kept, joins=joins_of(loop)).rewritten(
        rewrite
    )
