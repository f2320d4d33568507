"""Takes out of a loop the carried values that need no order: last values, counts and exact sums."""

import numpy as np

from nnvm._core.graph.node import Entry, Node, Op, as_entry
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.dtypes import DType
from nnvm.ir.regions.affine import Affines
from nnvm.ir.regions.statements import Block, Compound, For, Join, entries_in, rewrite_block
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import where
from nnvm.ops.gather import INDEX
from nnvm.ops.reductions import identity_of
from nnvm.ops.region import ZERO, entry_of, integer, new_value
from nnvm.ops.ufunc_family import UFUNC_OPERATORS
from nnvm.passes.regions.loop_body import LoopBody
from nnvm.passes.regions.transformer import Transformer

_EXACT = {
    ufuncs.add: "iu",
    ufuncs.multiply: "iu",
    ufuncs.minimum: "iu",
    ufuncs.maximum: "iu",
    UFUNC_OPERATORS[np.bitwise_and]: "iub",
    UFUNC_OPERATORS[np.bitwise_or]: "iub",
    UFUNC_OPERATORS[np.bitwise_xor]: "iub",
    ufuncs.logical_and: "b",
    ufuncs.logical_or: "b",
}


def solve_recurrences(body: Block) -> Block:
    return _Solver().changed(body)


class _Solver(Transformer):
    """Gives each value that is linear in the counter a formula."""

    def __init__(self) -> None:
        super().__init__()
        self._affines = Affines()

    def compound(self, statement: Compound, written: Block) -> None:
        if not isinstance(statement, For) or not statement.joins:
            return super().compound(statement, written)
        body = LoopBody(statement)
        joins = [join for join in statement.joins if not self._solve(join, statement, body)]
        self.has_changed |= len(joins) < len(statement.joins)
        return super().compound(statement.with_blocks(statement.blocks, joins), written)

    def _solve(self, join: Join, loop: For, body: LoopBody) -> bool:
        result, first, second, current = join
        if not (
            isinstance(result, Node) and isinstance(current, Node) and isinstance(second, Entry)
        ):
            return False
        first = first if isinstance(first, Entry) else as_entry(result.dtype.type(0))
        if result.dtype == INDEX:
            step = self._affines[second] - self._affines[current]
            if body.are_invariant(step.terms):
                rounds = ufuncs.maximum(loop.stop - loop.start, ZERO)
                for variable, count in ((current, loop.counter - loop.start), (result, rounds)):
                    self.rewrite.replace(variable, self.rewrite(first + entry_of(step) * count))
                return True
        if current in body.nodes:
            return False
        last = Rewriter(None, {loop.counter: loop.stop - integer(1)})(second)
        if not body.are_invariant([last]):
            return False
        self.rewrite.replace(
            result, self.rewrite(where(ufuncs.less(loop.start, loop.stop), last, first))
        )
        return True


def reduction_of(join: Join, body: LoopBody) -> Op | None:
    """The operation, if the loop only combines terms into the value, and in any order."""
    assert isinstance(body.loop, For)
    if not isinstance(join.current, Node) or not isinstance(join.second, Entry):
        return None
    inner = [x for each in body.statements if isinstance(each, Compound) for x in each.joins]
    totals = _reached(join.current, body)
    ops = {node.op for node in totals if node.inputs and node.op is not where}
    ops = {ufuncs.add if op is ufuncs.subtract else op for op in ops}
    if len(ops) != 1 or join.second not in totals:
        return None
    (op,) = ops
    is_regrouped = body.loop.any_order and op is ufuncs.add and join.current.dtype.char in "fd"
    if not (is_regrouped or join.current.dtype.kind in _EXACT.get(op, "")):
        return None
    escapes = [x for each in body.statements for x in each.operands()]
    escapes += [
        x for other in body.loop.joins if other is not join for x in entries_in(other.second)
    ]
    is_whole = all(x.first in totals and x.second in totals for x in inner if x.result in totals)
    is_linear = all(_takes_once(node, totals) for node in totals if node.inputs)
    return op if is_whole and is_linear and totals.isdisjoint(escapes) else None


def _reached(start: Node, body: LoopBody) -> set[Node]:
    """Empty as soon as it comes to an operation that no reduction has."""
    reached, pending = {start}, [start]
    while pending:
        for node in body.readers.get(pending.pop(), ()):
            if node.inputs and node.op not in (*_EXACT, ufuncs.subtract, where):
                return set()
            if node.op is ufuncs.multiply and node.dtype.kind not in _EXACT[ufuncs.multiply]:
                return set()
            if node not in reached:
                reached.add(node)
                pending.append(node)
    return reached


def _takes_once(node: Node, totals: set[Node]) -> bool:
    taken = [x in totals for x in node.inputs]
    if node.op is where:
        return taken == [False, True, True]
    return taken == [True, False] or (taken == [False, True] and node.op is not ufuncs.subtract)


def with_terms(loop: For, reductions: dict[Join, Op]) -> tuple[For, dict[Node, Entry]]:
    """Each round finds its own term, and each total starts from nothing.

    Also returns what the results of the loop then stand for.
    """
    identities = {join: _identity(op, join.result.dtype) for join, op in reductions.items()}
    rewrite = Rewriter(None, {join.current: identity for join, identity in identities.items()})
    joins = []
    results: dict[Node, Entry] = {}
    for join in loop.joins:
        if op := reductions.get(join):
            assert isinstance(join.second, Entry) and isinstance(join.result, Node)
            current, total = new_value(join.result.dtype), new_value(join.result.dtype)
            results[join.result] = op(join.first or identities[join], total)
            join = Join(total, identities[join], op(current, rewrite(join.second)), current)
        joins.append(join if op else join.rewritten(rewrite))
    return loop.with_blocks([rewrite_block(loop.body, rewrite)], joins), results


def _identity(op: Op, dtype: DType) -> Entry:
    """A sum of -0.0 has to stay that, as it marks a cotangent that went unused."""
    is_sum = op is ufuncs.add and dtype.kind == "f"
    return as_entry(dtype.type(-0.0) if is_sum else identity_of(op.reference, dtype))
