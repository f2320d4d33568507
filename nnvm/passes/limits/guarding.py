"""Builds what notices that derivatives are in doubt, and what then mends them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Fusion, Node, as_entry
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.source import Source
from nnvm.autodiff.graph_ties import Site, total_count
from nnvm.autodiff.ties import either
from nnvm.ir.decomposition import Decomposer, cut_subgraph
from nnvm.ir.regions.derived import Derived
from nnvm.ir.regions.statements import While, walk
from nnvm.ir.registry import OPERATORS
from nnvm.ir.sources import constant
from nnvm.ir.subgraph import subgraphs_in
from nnvm.ops.control import while_loop
from nnvm.ops.elementwise import astype, where
from nnvm.ops.hazards import is_mark
from nnvm.ops.products import matmul
from nnvm.ops.reductions import any_
from nnvm.ops.region import ZERO
from nnvm.ops.region_rules import RoutineOperator
from nnvm.ops.squares import number_in
from nnvm.ops.ufuncs import add, logical_not, multiply


class Decision(NamedTuple):
    """A value that Python has looked at. The graph holds only while it stays the same."""

    entry: Entry
    source: Source | None


class Subject(NamedTuple):
    """The function that was differentiated. Beneath any inner derivative, it has these `values`."""

    xs: Sequence[Entry]
    values: Sequence[Entry]
    decisions: Sequence[Decision]
    sites: Sequence[Site]


def find_doubt(results: Sequence[Entry], sites: Sequence[Site]) -> Entry:
    flags = [*map(_may_hold_nan, results), *(any_(site.hits) for site in sites)]
    return either(flags) or as_entry(np.False_)


def _may_hold_nan(result: Entry) -> Entry | None:
    result = _source_of(result)
    node = result.node
    if not (result.type.is_inexact and result.type.size) or node.op is constant:
        return None
    # The gradient of a layer's weights is often far larger than its factors.
    factors = list(map(_source_of, node.inputs)) if node.op in (matmul, multiply) else []
    if factors and 2 * sum(x.type.size for x in factors) < result.type.size:
        return either(any_(logical_not(OPERATORS["isfinite"](x))) for x in factors)
    flag: Entry = any_(OPERATORS["isnan"](result))
    return flag


def _source_of(entry: Entry) -> Entry:
    """What holds the same items, and perhaps fewer times."""
    while True:
        node = entry.node
        moves = node.op.fusion in (Fusion.VIEW, Fusion.RESHAPE)
        keeps = node.op is astype or (node.op is add and number_in(node.inputs[1]) == 0)
        if not (moves or keeps) or node.inputs[0].type.size > entry.type.size:
            return entry
        if node.inputs[0].dtype != entry.dtype:
            return entry
        entry = node.inputs[0]


def with_limits(
    results: Sequence[Entry],
    exist: Sequence[Entry],
    subject: Subject,
    feed: Callable[[NDArray[np.int64]], Entry],
) -> list[Entry]:
    """`exist` tells for each result where the value that it is a derivative of is finite.

    `feed` gives the entry for an array that each call reads anew.
    """
    from nnvm.passes.limits.nearby import Nearby  # slow to import
    from nnvm.passes.limits.operator import limit
    from nnvm.passes.limits.structure import Structure

    primitives = Rewriter(Decomposer().rule)
    derivatives = [
        primitives(where(flags, x, as_entry(x.dtype.type(np.nan))))
        for x, flags in zip(results, exist, strict=True)
    ]
    counts = [primitives(site.total) for site in subject.sites]
    outline = [*counts, *(x.entry for x in subject.decisions), *subject.values]
    moved = list(dict.fromkeys(subject.xs))
    fixed, is_repeatable = _fixed_operands([*derivatives, *outline], moved)
    operands = [*moved, *fixed]
    nearby = Nearby(
        cut_subgraph(operands, derivatives),
        cut_subgraph(operands, outline),
        len(moved),
        [site.source for site in subject.sites],
        [decision.source for decision in subject.decisions],
        is_repeatable,
        Structure(not _iterates(IndexedGraph(outline))),
    )
    harmless = feed(nearby.structure.harmless) if subject.sites else ZERO
    signs = find_doubt(results, ()), total_count(subject.sites), harmless
    return list(limit(*signs, *results, *operands, nearby=nearby).outputs[:-1])


def _iterates(index: IndexedGraph) -> bool:
    """Whether it holds a loop that may not end."""
    for node in index.nodes:
        routine = node.attrs["body"] if isinstance(node.op, RoutineOperator) else None
        while isinstance(routine, Derived):
            routine = routine.base
        loops = [x for x in walk(routine.body) if isinstance(x, While)] if routine else []
        if node.op is while_loop or any(x.most_rounds is None for x in loops):
            return True
    return any(_iterates(body.index) for body in subgraphs_in(index))


def _fixed_operands(outputs: Sequence[Entry], moved: Sequence[Entry]) -> tuple[list[Entry], bool]:
    """Those that are in memory anyway. Also whether all that moves can be computed again."""
    moves = moved_by(IndexedGraph(outputs), moved)
    fixed: dict[Entry, None] = {}
    pending, seen, is_repeatable = list(outputs), set(moved), True
    while pending:
        entry = pending.pop()
        if entry in seen:
            continue
        seen.add(entry)
        node = entry.node
        # An outer derivative has to pass through its mark.
        is_kept = isinstance(node.op, RoutineOperator) or is_mark(node)
        if not node.op.is_repeatable or (is_kept and node not in moves):
            fixed[entry] = None
            is_repeatable &= node not in moves
        else:
            pending += node.inputs
    return list(fixed), is_repeatable


def moved_by(index: IndexedGraph, xs: Sequence[Entry]) -> set[Node]:
    """The nodes whose values may change with the `xs`, be it by jumps."""
    moves = {x.node for x in xs}
    for node in index.nodes:
        if any(x.node in moves for x in node.inputs):
            moves.add(node)
    return moves
