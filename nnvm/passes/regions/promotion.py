"""Keeps in registers the items that a loop reads or writes in every round."""

from collections import defaultdict

from nnvm._core.graph.node import Entry, Node
from nnvm.ir.regions.accesses import are_apart, are_same, spans_of
from nnvm.ir.regions.affine import Affine, Affines
from nnvm.ir.regions.aliases import Aliases
from nnvm.ir.regions.statements import (
    Block,
    Buffer,
    Compound,
    For,
    If,
    Join,
    Load,
    Loop,
    Reserve,
    Statement,
    Store,
    View,
    While,
    walk,
)
from nnvm.ops import ufuncs
from nnvm.ops.region import entry_of, item, new_value
from nnvm.passes.regions.loop_body import LoopBody
from nnvm.passes.regions.transformer import Transformer

_MOST_ITEMS = 64  # of one buffer, that one loop carries
_Item = tuple[Buffer, tuple[Affine, ...]]


def promote_items(body: Block, aliases: Aliases) -> Block:
    return _Promoter(aliases).changed(body)


class _Promoter(Transformer):
    """`held` has the present value of each item that the loops around have taken out of memory."""

    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self._aliases, self._affines = aliases, Affines()
        self._items: dict[Statement, _Item] = {}
        self._held: dict[_Item, Entry] = {}

    def extend(self, block: Block, written: Block) -> None:
        for statement in block:
            if (key := self._items.get(statement)) is None:
                super().extend([statement], written)
            elif isinstance(statement, Load):
                self.rewrite.replace(statement.result, self._held[key])
            elif isinstance(statement, Store):
                self._held[key] = self.rewrite(statement.value)

    def compound(self, statement: Compound, written: Block) -> None:
        taken = {} if isinstance(statement, If) else self._take(LoopBody(statement))
        loads = {
            key: Load(
                new_value(key[0].dtype), access.view.rewritten(self.rewrite), access.source, True
            )
            for key, access in taken.items()
        }
        written += loads.values()
        self.has_changed |= bool(loads)
        self._held |= {key: load.result for key, load in loads.items()}
        stores = [x for x in walk([statement]) if isinstance(x, Store)] if self._held else []
        changed = {self._items[x]: x for x in stores if x in self._items}
        written.append(self._carrying(statement, list(changed)))
        for key, load in loads.items():
            value = self._held.pop(key)
            if key in changed:
                written.append(Store(load.view, value, changed[key].source, True))

    def _carrying(self, statement: Compound, changed: list[_Item]) -> Compound:
        held = self._held
        firsts = [held[key] for key in changed]
        results = [new_value(x.dtype) for x in firsts]
        if isinstance(statement, If):
            blocks = [self.block(statement.if_true)]
            taken = [held[key] for key in changed]
            held.update(zip(changed, firsts, strict=True))
            blocks.append(self.block(statement.if_false))
            joins = list(map(Join, results, taken, [held[key] for key in changed]))
        else:
            currents = [new_value(x.dtype) for x in firsts]
            held.update(zip(changed, currents, strict=True))
            blocks = list(map(self.block, statement.blocks))
            joins = list(map(Join, results, firsts, [held[key] for key in changed], currents))
        held.update(zip(changed, results, strict=True))
        rebuilt = self.rebuilt(statement, blocks)
        return rebuilt.with_blocks(blocks, rebuilt.joins + joins)

    def _take(self, body: LoopBody) -> dict[_Item, Load | Store]:
        """Returns an access to each item that leaves memory for the length of this loop."""
        taken: dict[_Item, Load | Store] = {}
        moved = [x.buffer for x in body.statements if isinstance(x, Reserve)]
        # A join would miss what the last test stores, in an inner loop too.
        tested = {x for y in walk([body.loop]) if isinstance(y, While) for x in walk(y.test)}
        for buffer, uses in body.accesses.items():
            is_written = buffer in body.written
            rivals = [*(body.accesses if is_written else body.written), *moved]
            if buffer in body.defined or any(
                x is not buffer and self._aliases.may_meet(x, buffer) for x in rivals
            ):
                continue
            groups: defaultdict[_Item, list[Load | Store]] = defaultdict(list)
            for statement, (view, _) in uses:
                is_free = statement not in self._items and body.are_invariant(view.starts)
                if isinstance(statement, Load | Store) and is_free and not view.shape:
                    groups[buffer, tuple(self._affines[x] for x in view.starts)].append(statement)
            if is_written and len(groups) > _MOST_ITEMS:
                continue
            for key, group in groups.items():
                if not any(x.is_safe for x in group) or any(
                    isinstance(x, Store) for x in tested.intersection(group)
                ):
                    continue
                is_stored = any(isinstance(x, Store) for x in group)
                others = [
                    access.view
                    for statement, access in uses
                    if is_written and (is_stored or access.is_write) and statement not in group
                ]
                if all(self._are_apart(group[0].view, other, body.loop) for other in others):
                    taken[key] = group[0]
                    self._items.update(dict.fromkeys(group, key))
        return taken

    def _are_apart(self, own: View, other: View, loop: Loop) -> bool:
        """In every round."""
        affines = self._affines
        if are_apart(own, other, affines) or not isinstance(loop, For):
            return are_apart(own, other, affines)
        ends = affines[loop.start], affines[loop.stop] - 1
        for start, (low, high) in zip(own.starts, spans_of(other, affines), strict=True):
            for gap in (low - affines[start], affines[start] - high):
                least = gap.substituted(loop.counter, ends[gap.terms.get(loop.counter, 0) < 0])
                if not least.terms and least.constant > 0:
                    return True
        return False


def carry_stores(body: Block, aliases: Aliases) -> Block:
    """A round that reads what the last one stored gets it from there, without the wait."""
    return _Carrier(aliases).block(body)


class _Carrier(Transformer):
    def __init__(self, aliases: Aliases) -> None:
        super().__init__()
        self._aliases, self._affines = aliases, Affines()

    def compound(self, statement: Compound, written: Block) -> None:
        if isinstance(statement, For) and not (statement.has_lanes or statement.has_threads):
            statement = self._carrying(statement, written)
        super().compound(statement, written)

    def _carrying(self, loop: For, written: Block) -> For:
        if not any(isinstance(x, Store) for x in loop.body):
            return loop
        body, joins, dropped = LoopBody(loop), list(loop.joins), set()
        for position, store in enumerate(loop.body):
            if not isinstance(store, Store) or not self._is_only_writer(store, body, loop.counter):
                continue
            behind = self._in_round(store.view, loop, Affine(-1, {loop.counter: 1}))
            for load in loop.body[:position]:
                if (
                    isinstance(load, Load)
                    and load.is_safe
                    and are_same(load.view, behind, self._affines)
                ):
                    current = new_value(load.result.dtype)
                    first = self._first_load(load, loop, written)
                    joins.append(Join(new_value(current.dtype), first, store.value, current))
                    self.rewrite.replace(load.result, current)
                    dropped.add(load)
        return loop.with_blocks([[x for x in loop.body if x not in dropped]], joins)

    def _is_only_writer(self, store: Store, body: LoopBody, counter: Node) -> bool:
        buffer = store.view.buffer
        atoms = {x for start in store.view.starts for x in self._affines[start].terms}
        if buffer in body.defined or not body.are_invariant(atoms - {counter}):
            return False
        if any(x is not buffer and self._aliases.may_meet(x, buffer) for x in body.written):
            return False
        return all(x is store or not access.is_write for x, access in body.accesses[buffer])

    def _in_round(self, view: View, loop: For, counter: Affine) -> View:
        indices = [self._affines[x].substituted(loop.counter, counter) for x in view.starts]
        return item(view.buffer, *map(entry_of, indices))

    def _first_load(self, load: Load, loop: For, written: Block) -> Node:
        view = self._in_round(load.view, loop, self._affines[loop.start])
        inner, result = new_value(load.result.dtype), new_value(load.result.dtype)
        is_entered = ufuncs.less(loop.start, loop.stop)
        guarded = If(is_entered, [Load(inner, view, load.source)], [], [Join(result, inner, None)])
        written.append(guarded.rewritten(self.rewrite))
        return result
