"""Has a region that is being differentiated report the ties that `autodiff.ties` watches."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nnvm._core.graph.gradient import find_varying
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm.autodiff.graph_ties import Site, has_bodies, sites_in_bodies, total_count
from nnvm.autodiff.ties import Ties, either, has_collapsed
from nnvm.ir.regions.data_flow import DataFlow
from nnvm.ir.regions.statements import (
    Allocate,
    Block,
    Buffer,
    Check,
    Compound,
    Compute,
    If,
    Join,
    Load,
    Region,
    Statement,
    Store,
    Target,
    While,
    entries_in,
    walk,
)
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import where
from nnvm.ops.gather import INDEX
from nnvm.ops.reductions import any_
from nnvm.ops.region import ZERO, integer, new_index, new_value, whole, window_of
from nnvm.ops.views import strided
from nnvm.passes.hopes import Hope, check_of
from nnvm.passes.regions.values import nodes_of, own_entries, post_order

_MOST_OUTER_NODES = 64
_Places = dict[Entry, Entry | tuple[object, ...]]


class _Residual(NamedTuple):
    """Of a solver that may end early at a special point, as conjugate gradients do."""

    size: Entry
    bound: Entry
    latest: Buffer
    spared: Entry  # of as many rounds as there are unknowns


def may_have_ties(region: Region) -> bool:
    nodes = nodes_of(_deciding_entries(region))
    return any(has_bodies(x.op) or (x.op.breaks and x.inputs[0].type.is_inexact) for x in nodes)


def with_ties_watched(
    region: Region, operands: Sequence[Entry], varies_outside: Callable[[Entry], bool], hopes: bool
) -> Region:
    """The same one if it has none. If it `hopes`, a tie raises. Otherwise they are counted."""
    watcher = _Watcher(region, operands, varies_outside, hopes)
    ends = [x for result in region.results for x in entries_in(result)]
    body = watcher.block(region.body, ends, set())
    if not watcher.has_found:
        return region
    results = list(region.results)
    if not hopes:
        body = [
            Allocate(watcher.count, ZERO),
            *body,
            Load(total := new_index(), whole(watcher.count)),
        ]
        results.append(total)
    others = region.shared, region.blank, region.logs
    return Region(region.inputs, body, region.updated, results, *others, counts_ties=not hopes)


def _deciding_entries(region: Region) -> list[Entry]:
    """A comparison that can only raise is a constraint, and no branch."""
    statements = [x for x in walk(region.body) if not isinstance(x, Check | Compute)]
    results = [x for result in region.results for x in entries_in(result)]
    return [*(x for statement in statements for x in own_entries(statement)), *results]


def _most_unknowns(loop: While) -> int:
    """The size of the largest array that it carries or writes to."""
    written = [x.view.buffer for x in walk(loop.body) if isinstance(x, Store)]
    arrays = [*written, *(join.current for join in loop.joins)]
    return max((math.prod(x.shape) for x in arrays if x is not None), default=1)


def _nearest_nodes(entries: Sequence[Entry]) -> list[Node]:
    found = list(dict.fromkeys(x.node for x in entries))
    for node in found:
        if len(found) < len(entries) + _MOST_OUTER_NODES:
            found += [x.node for x in node.inputs if x.node not in found]
    return found


class _Watcher:
    def __init__(
        self,
        region: Region,
        operands: Sequence[Entry],
        varies_outside: Callable[[Entry], bool],
        hopes: bool,
    ) -> None:
        self.count, self.has_found, self._hopes = Buffer(INDEX, ()), False, hopes
        given = dict(zip(region.inputs, operands, strict=True))
        active = DataFlow(region.body, []).reached_from(
            x for x in given if varies_outside(given[x])
        )
        self._index = index = IndexedGraph(_deciding_entries(region))
        self._variables = [x for x in index.variables if x in active]
        varying = find_varying(index, self._variables)

        def varies(entry: Entry) -> bool:
            return (
                bool(varying[index.entry_id(entry)])
                if entry.node in index
                else varies_outside(entry)
            )

        self._varies = varies
        scalars: dict[Entry, Entry] = {x: y for x, y in given.items() if isinstance(x, Entry)}
        self._sources = defaultdict[Entry, list[Entry]](list, {x: [y] for x, y in scalars.items()})
        self._conditions: dict[Entry, Entry] = {}  # of the branch that gives each result
        places: _Places = {**scalars}
        for statement in walk(region.body):
            self._survey(statement, places, given)
        nodes = [*_nearest_nodes(list(scalars.values())), *index.nodes]
        self._ties = Ties(nodes, varies, places, self._sources.get)
        self._firsts: dict[Node, Entry] = {}  # where a test of convergence runs for the first time
        self._residuals: dict[Node, _Residual] = {}

    def _survey(self, statement: Statement, places: _Places, given: Mapping[Target, Entry]) -> None:
        if isinstance(statement, Load):
            view = statement.view
            places[statement.result] = view.buffer, view.moves, view.shape, *view.starts
            if view.buffer in given and (window := window_of(view)) is not None:
                is_whole = view == whole(view.buffer)
                array = given[view.buffer]
                places[statement.result] = array if is_whole else strided(array, view.shape, window)
        for join in statement.joins if isinstance(statement, Compound) else ():
            for target in (join.current, join.result):
                if isinstance(target, Node):
                    self._sources[target] = [*entries_in(join.first), *entries_in(join.second)]
                    if isinstance(statement, If):
                        self._conditions[target] = statement.condition

    def block(self, block: Block, ends: Sequence[Entry], seen: set[Node]) -> Block:
        """`ends` are read at its end. `seen` gets the nodes that it computes."""
        written: Block = []
        for statement in block:
            if not isinstance(statement, Check | While):
                self._watch(statement.operands(), seen, written)
            if isinstance(statement, Compound):
                statement = self._compound(statement, seen, written)
            written.append(statement)
        self._watch(ends, seen, written)
        return written

    def _compound(self, statement: Compound, seen: set[Node], before: Block) -> Compound:
        joins = list(statement.joins)
        firsts = [x for join in joins for x in entries_in(join.first)]
        seconds = [x for join in joins for x in entries_in(join.second)]
        if isinstance(statement, If):
            sides = zip(statement.blocks, (firsts, seconds), strict=True)
            return statement.with_blocks([self.block(*x, set(seen)) for x in sides], joins)
        self._watch(firsts, seen, before)
        inside = set(seen)
        if not isinstance(statement, While):
            return replace(statement, body=self.block(statement.body, seconds, inside))
        rounds = new_index()
        joins.append(Join(new_index(), ZERO, rounds + integer(1), rounds))
        for test in self._exit_tests(statement):
            self._firsts[test] = ufuncs.equal(rounds, integer(self._first_round(test, joins)))
            if (pair := self._ties.residual_of(test)) and (size := _most_unknowns(statement)) > 1:
                latest = Buffer(pair[0].dtype, ())
                self._residuals[test] = _Residual(*pair, latest, integer(size) - rounds)
                before.append(Allocate(latest, as_entry(latest.dtype.type(0))))
        test_block = self.block(statement.test, [statement.condition], inside)
        return statement.with_blocks(
            [test_block, self.block(statement.body, seconds, inside)], joins
        )

    def _exit_tests(self, loop: While) -> Iterator[Node]:
        """The comparisons inside it that decide whether it goes on."""
        pending, seen = [loop.condition], set[Entry]()
        while pending:
            entry = pending.pop()
            if entry in seen or entry.type.is_inexact:
                continue
            seen.add(entry)
            if entry.node.op.breaks:
                yield entry.node
            pending += [*entry.node.inputs, *self._sources.get(entry, ())]
            pending += filter(None, [self._conditions.get(entry)])

    def _first_round(self, test: Node, joins: Sequence[Join]) -> int:
        """An error that starts as a constant tells nothing before the second."""
        constants = {
            join.current
            for join in joins
            if any(x.type.is_inexact and not self._varies(x) for x in entries_in(join.first))
        }
        read = filter(self._varies, IndexedGraph(test.inputs).variables)
        return int(not constants.isdisjoint(test.inputs) or constants.issuperset(read))

    def _watch(self, entries: Sequence[Entry], seen: set[Node], written: Block) -> None:
        sites = []
        for node in post_order(entries, seen):
            seen.add(node)
            if node in self._residuals:
                sites.append(self._early_end(node, written))
            elif node in self._index:
                sites += self._sites_of(node)
        if not sites:
            return
        self.has_found = True
        if self._hopes:
            written += [check_of(Hope.NO_TIES, ufuncs.logical_not(any_(x.hits))) for x in sites]
        else:
            written.append(Load(before := new_index(), whole(self.count), is_safe=True))
            written.append(Store(whole(self.count), before + total_count(sites), is_safe=True))

    def _early_end(self, test: Node, written: Block) -> Site:
        """It counts for the rounds that it spares, so that a later end nearby counts for less."""
        size, bound, latest, spared = self._residuals[test]
        written.append(Load(earlier := new_value(latest.dtype), whole(latest), is_safe=True))
        written.append(Store(whole(latest), size, is_safe=True))
        starts = [site.hits for site in self._sites_of(test)]
        has_ended = either([has_collapsed(size, bound, earlier), *starts])
        return Site(where(has_ended, ufuncs.maximum(spared, ZERO), ZERO), test.source)

    def _sites_of(self, node: Node) -> list[Site]:
        if has_bodies(node.op):
            return sites_in_bodies(node, self._varies)
        is_first = self._firsts.get(node)
        hits = self._ties.hit(node, is_first is not None) if node.op.breaks else None
        if hits is None:
            return []
        if is_first:
            hits = ufuncs.logical_and(hits, is_first)
            hits = either([hits, self._ties.vanished_term(node)]) or hits
        return [Site(hits, node.source)]
