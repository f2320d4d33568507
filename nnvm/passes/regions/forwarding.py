"""Gives loads the values that are at hand, and turns short branches into choices of values."""

from collections.abc import Iterable

from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm.ir.operator import NodeRule
from nnvm.ir.regions.accesses import written_in
from nnvm.ir.regions.affine import Affines
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Alias,
    Allocate,
    ArrayWork,
    Block,
    Buffer,
    Call,
    Compound,
    Compute,
    If,
    Load,
    Reserve,
    Statement,
    Store,
    View,
    walk,
)
from nnvm.ir.sources import scalar_value
from nnvm.ops.elementwise import where
from nnvm.ops.region import whole
from nnvm.passes.regions.transformer import Transformer
from nnvm.passes.regions.values import cost_of, is_array_work, is_harmless, nodes_of, post_order

# Of the two sides together. A branch that is predicted wrongly costs about as much.
_MOST_SPECULATED = 14
_MOST_AWAITED = 10  # the cost of a condition
_MOST_GROUPS = 32

# The varying parts of an item's indices, and their constant parts.
_Terms = tuple[frozenset[tuple[Entry, int]], ...]
_Known = dict[Buffer, dict[_Terms, dict[tuple[int, ...], Entry]]]


def forward_values(body: Block, aliases: Aliases, simplify: NodeRule) -> Block:
    has_draws = any(isinstance(x, Call) and not callable(x.function) for x in walk(body))
    return _Forwarder(aliases, simplify, has_draws).block(body)


class _Forwarder(Transformer):
    def __init__(self, aliases: Aliases, simplify: NodeRule, has_draws: bool) -> None:
        super().__init__(simplify)
        self._has_draws = has_draws
        self._aliases, self._affines = aliases, Affines()
        self._known: _Known = {}
        self._needed: set[Node] = set()  # by conditions and stores so far

    # Memory.

    def simple(self, statement: Statement, written: Block) -> None:
        if isinstance(statement, Load) and not statement.view.shape:
            terms, constants = self._key(statement.view)
            group = self._known.setdefault(statement.view.buffer, {}).setdefault(terms, {})
            if constants in group:
                return self.rewrite.replace(statement.result, group[constants])
            group[constants] = statement.result
        elif isinstance(statement, Store):
            self._store(statement.view, statement.value)
        elif isinstance(statement, Allocate):
            self._known.pop(statement.buffer, None)
            if statement.contents is not None and not statement.buffer.shape:
                written.append(Allocate(statement.buffer))
                return self.simple(Store(whole(statement.buffer), statement.contents), written)
        elif isinstance(statement, Reserve):
            self._forget([statement.buffer])
        elif isinstance(statement, ArrayWork | Call):
            self._forget(written_in([statement]))
        return written.append(statement)

    def _key(self, item: View) -> tuple[_Terms, tuple[int, ...]]:
        indices = [self._affines[start] for start in item.starts]
        return tuple([frozenset(x.terms.items()) for x in indices]), tuple(
            [x.constant for x in indices]
        )

    def _store(self, view: View, value: Entry) -> None:
        groups = self._known.pop(view.buffer, {})
        self._forget([view.buffer])
        if view.shape:
            return
        terms, constants = self._key(view)
        kept = {terms: groups.pop(terms, {})}
        kept[terms][constants] = value
        for others, group in groups.items() if len(groups) < _MOST_GROUPS else ():
            alike = [dim for dim, own in enumerate(terms) if own == others[dim]]
            apart = {
                x: y for x, y in group.items() if any(x[dim] != constants[dim] for dim in alike)
            }
            if apart:
                kept[others] = apart
        self._known[view.buffer] = kept

    def _forget(self, written: Iterable[Buffer]) -> None:
        for buffer in written:
            for other in [x for x in self._known if self._aliases.may_meet(x, buffer)]:
                del self._known[other]

    def _inside(self, block: Block) -> Block:
        outside = self._known
        self._known = _copied(outside)
        written = self.block(block)
        self._known = outside
        return written

    # Branches and loops.

    def compound(self, statement: Compound, written: Block) -> None:
        changed = written_in([statement])
        changed.update(x.buffer for x in walk([statement]) if isinstance(x, Reserve))
        if not isinstance(statement, If):
            self._forget(changed)
            outside, self._known = self._known, _copied(self._known)
            written.append(self.rebuilt(statement))
            self._known = outside
            return
        holds = scalar_value(self.rewrite(statement.condition))
        if holds is not None:
            return self._inline(statement, holds, written)
        branch = self.rebuilt(statement, list(map(self._inside, statement.blocks)))
        assert isinstance(branch, If)
        self._forget(changed)
        self._need([branch.condition])
        if not self._is_short(branch):
            written.append(branch)
            return
        written += branch.if_true + branch.if_false
        for result, first, second, _ in branch.joins:
            assert (
                isinstance(result, Node)
                and not isinstance(first, View)
                and not isinstance(second, View)
            )
            chosen = where(branch.condition, first, second) if first and second else first or second
            self._define(result, chosen)

    def _define(self, variable: Node, value: Entry | None) -> None:
        self.rewrite.replace(variable, self.rewrite(value or as_entry(variable.dtype.type(0))))

    def _inline(self, branch: If, holds: bool, written: Block) -> None:
        self.extend(branch.if_true if holds else branch.if_false, written)
        for join in branch.joins:
            flow = join.first if holds else join.second
            if isinstance(join.result, Node):
                assert not isinstance(flow, View)
                self._define(join.result, flow)
            elif isinstance(flow, View):
                written.append(Alias(join.result, flow.rewritten(self.rewrite)))
            else:
                written.append(Allocate(join.result))

    def _need(self, entries: Iterable[Entry]) -> None:
        for node in post_order(entries, self._needed):
            self._needed.add(node)

    def _is_short(self, branch: If) -> bool:
        statements = [x for x in branch.if_true + branch.if_false if not isinstance(x, Compute)]
        if not all(isinstance(x, Load) and x.is_safe and not x.view.shape for x in statements):
            return False
        flows = [flow for join in branch.joins for flow in (join.first, join.second)]
        if any(isinstance(join.result, Buffer) for join in branch.joins):
            return False
        # A chain of moves that are accepted or not has no lanes. A guess lets it run ahead.
        if self._has_draws and sum(map(cost_of, nodes_of([branch.condition]))) > _MOST_AWAITED:
            return False
        starts = [start for statement in statements for start in statement.operands()]
        first, second, indices = (
            self._new_nodes(x for x in side if isinstance(x, Entry))
            for side in (flows[::2], flows[1::2], starts)
        )
        extra = (first ^ second) | indices
        if any(node.inputs and (is_array_work(node) or not is_harmless(node)) for node in extra):
            return False
        return len(statements) + sum(map(cost_of, extra)) <= _MOST_SPECULATED

    def _new_nodes(self, entries: Iterable[Entry]) -> set[Node]:
        found: set[Node] = set()
        pending = [entry.node for entry in entries]
        while pending:
            node = pending.pop()
            if node not in found and node not in self._needed:
                found.add(node)
                pending += [x.node for x in node.inputs]
        return found


def _copied(known: _Known) -> _Known:
    return {
        buffer: {terms: group.copy() for terms, group in groups.items()}
        for buffer, groups in known.items()
    }
