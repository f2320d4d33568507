"""Gives the way back the values of the way forward: logged, loaded again, or computed again."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.regions.accesses import buffers_in
from nnvm.ir.regions.statements import Block, Buffer, Load, Store, View, rewrite_block
from nnvm.ops.region import new_value, window_of, within
from nnvm.passes.derived_regions.copying import substitution
from nnvm.passes.derived_regions.cuts import Price, cheapest_to_log
from nnvm.passes.derived_regions.logs import Log
from nnvm.passes.derived_regions.primal import Primal
from nnvm.passes.derived_regions.procedures import contents_of
from nnvm.passes.derived_regions.rounds import likely_rounds
from nnvm.passes.derived_regions.scopes import BEFORE_ALL, Scope, counter_of
from nnvm.passes.regions.tiny_arrays import MOST_ITEMS
from nnvm.passes.regions.values import all_entries, post_order, runs_anywhere

# Of logging eight bytes, in simple operations. Those on large arrays run in vectors.
_LOGGING_A_SCALAR, _LOGGING_IN_ARRAYS = 4, 10
_LIBRARY_CALL = 100


class Reload(NamedTuple):
    """Where the items of a load are on the way back, and the share of a log that this takes."""

    view: View
    share: float


class Recall:
    """For one scope. `logging` has the statements that follow each position on the way forward.

    The buffers of a scope that `is_kept` are still there when it is reversed.
    """

    def __init__(
        self, primal: Primal, scope: Scope, parent: "Recall | None", log: Log, is_kept: bool
    ) -> None:
        self._primal, self._scope, self.log, self.is_kept = primal, scope, log, is_kept
        self._path: tuple[Recall, ...] = (*(parent._path if parent else ()), self)
        self.logging: defaultdict[int, Block] = defaultdict(list)
        self._snapshots: dict[tuple[Buffer, int], View] = {}

    @property
    def is_repeated(self) -> bool:
        """Whether the way forward here is run again by a round of the way back."""
        return any(each.is_kept for each in self._path[1:])

    def anew(self, log: Log) -> "Recall":
        return Recall(self._primal, self._scope, self._path[-2], log, False)

    # Loading again.

    def reload_of(self, load: Load) -> Reload | None:
        """From its own buffer, or from a copy that this scope or one around it has logged."""
        primal, buffer = self._primal, load.view.buffer
        depth, is_final = primal.finality[load]
        path = primal.scopes.places[load][0].path
        if depth >= len(self._path):
            return None
        if is_final and self._path[depth].is_kept and self._stays_in_place(buffer):
            return Reload(load.view, 0)
        rounds = math.prod(likely_rounds(x.loop, primal) for x in path[depth + 1 :] if x.loop)
        read = rounds * math.prod(load.view.shape)
        if rounds <= 1 or buffer.size > 2 * read:
            return None
        position = primal.scopes.position_in(path[depth], load)
        snapshot = self._path[depth]._snapshot(buffer, position)
        readers = primal.load_counts[buffer]
        return Reload(within(snapshot, load.view), buffer.size / max(read * readers, 1))

    def _stays_in_place(self, buffer: Buffer) -> bool:
        primal, home = self._primal, self._primal.home_of(buffer)
        while alias := primal.aliases_by_buffer.get(buffer):
            buffer = alias.view.buffer
            if window_of(alias.view) is None or primal.home_of(buffer) is not home:
                return False
        return buffer not in primal.aliases.sources

    def _snapshot(self, buffer: Buffer, position: int) -> View:
        if (buffer, position) not in self._snapshots:
            self._snapshots[buffer, position] = self.log.new_place(buffer.dtype, buffer.shape)
        return self._snapshots[buffer, position]

    def take_snapshots(self, backward: Block) -> None:
        """Those that it reads."""
        used = buffers_in(backward)
        for (buffer, position), place in self._snapshots.items():
            if place.buffer in used:
                self.log.add(place)
                contents = contents_of(buffer, self.logging[position])
                self.logging[position].append(Store(place, contents))

    # Values.

    def provide(self, backward: Block, exits: Sequence[Entry]) -> tuple[Block, Rewriter]:
        """The block, with nothing of this scope in it, and what does the same to the `exits`."""
        market = _Market(self, self._primal, self._scope, [*all_entries(backward), *exits])
        spared = cheapest_to_log(market.prices, market.needed)
        variables: dict[Entry, Entry] = {}
        loads: Block = []
        for entry in market.used(spared):
            if entry in spared:
                view = self.log.new_place(entry.dtype, entry.shape)
                self.log.add(view)
                self.logging[market.ranks[entry.node]].append(Store(view, entry))
            elif entry in market.reloads:
                view = market.reloads[entry].view
            else:
                continue
            variables[entry] = variable = new_value(entry.dtype, entry.shape)
            loads.append(Load(variable, view, None, self._primal.is_safe(view)))
        rewrite = substitution(variables)
        backward = rewrite_block(loads + backward, rewrite)
        self.take_snapshots(backward)
        return backward, rewrite


class _Market:
    """`prices` has the values that a scope could log, inputs first, and `ranks` the position
    from which it knows each. `needed` are those that the way back reads itself."""

    def __init__(self, recall: Recall, primal: Primal, scope: Scope, entries: list[Entry]) -> None:
        self._recall, self._primal, self._scope = recall, primal, scope
        self.prices: dict[Entry, Price[Entry]] = {}
        self.reloads: dict[Entry, Reload] = {}
        self.ranks: dict[Node, int] = {}
        self._late: set[Node] = set()  # what only the way back computes
        self._seen: set[Node] = set()
        self._survey(entries)
        read = [x for node in self._late for x in node.inputs]
        self.needed = {x for x in (*entries, *read) if x in self.prices}

    def used(self, spared: set[Entry]) -> list[Entry]:
        found = set(self.needed)
        for entry in reversed(self.prices):
            if entry in found and entry not in spared:
                found.update(self.prices[entry].inputs)
        return [x for x in self.prices if x in found]

    def _survey(self, entries: Iterable[Entry]) -> None:
        for node in post_order(entries, self._seen):
            self._seen.add(node)
            if node.inputs:
                self._add_operation(node)
            elif "value" not in node.attrs:
                self._add_variable(node)

    def _add_variable(self, node: Node) -> None:
        primal, scope = self._primal, self._scope
        home = primal.scopes.homes.get(node)
        if home is None:
            self._late.add(node)
        if home is not scope or node in primal.inputs:
            return
        self.ranks[node] = primal.scopes.ranks[node]
        cost, inputs = math.inf, list[Entry]()
        if scope.loop and node is counter_of(scope.loop):
            cost = 0
        elif node in primal.loads and (reload := self._recall.reload_of(primal.loads[node])):
            self.reloads[node], starts = reload, primal.loads[node].view.starts
            self._survey(starts)
            cost = _cost_to_log(node) * (1 + 3 * reload.share) // 4
            inputs = [x for x in starts if x in self.prices]
        self.prices[node] = Price(_cost_to_log(node), cost, inputs)

    def _add_operation(self, node: Node) -> None:
        home, is_harmless = self._primal.scopes.homes.get(node), runs_anywhere(node)
        if home is not None and home.depth < self._scope.depth:
            return
        is_own = home is self._scope
        if not (is_own or is_harmless) or any(x.node in self._late for x in node.inputs):
            self._late.add(node)
            return
        inputs = [x for x in node.inputs if x in self.prices]
        if not (inputs or is_own):
            return
        # What may fail waits for the checks that guard it.
        ranks = (
            [self.ranks[x.node] for x in inputs] if is_harmless else [len(self._scope.statements)]
        )
        self.ranks[node] = max(ranks, default=BEFORE_ALL)
        # A new one has to be computed on either way.
        cost = _cost_to_compute(node) if is_own else 0
        for output in node.outputs:
            self.prices[output] = Price(_cost_to_log(output), cost, inputs)


def _cost_to_log(entry: Entry) -> int:
    size = entry.type.size
    each = _LOGGING_A_SCALAR if size <= MOST_ITEMS else _LOGGING_IN_ARRAYS
    return max(each * size * max(entry.type.itemsize, 4) // 8, 1)


def _cost_to_compute(node: Node) -> int:
    sizes = [x.type.size for x in (*node.inputs, *node.outputs)]
    if node.op.fusion in (Fusion.VIEW, Fusion.RESHAPE):
        return 0
    if node.op.fusion == Fusion.OPAQUE:
        return _LIBRARY_CALL * max(sizes)
    return max(node.op.cost, 1) * (node.type.size if node.op.reads_table else max(sizes))
