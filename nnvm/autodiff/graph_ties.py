"""Counts the watched ties of a graph, with those in its loops and branches."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnvm._core.graph.gradient import find_varying
from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node, Op, as_entry
from nnvm._core.graph.source import Source
from nnvm.autodiff.ties import Ties
from nnvm.ir.decomposition import build_subgraph
from nnvm.ir.regions.derived import counts_ties
from nnvm.ir.subgraph import Subgraph
from nnvm.ops import ufuncs
from nnvm.ops.control import ControlFlow, cond, scan, while_loop
from nnvm.ops.reductions import sum_
from nnvm.ops.region_rules import RoutineOperator

_NONE = as_entry(np.int64(0))


class Site(NamedTuple):
    """`hits` is a mask, or counts."""

    hits: Entry
    source: Source | None

    @property
    def total(self) -> Entry:
        count: Entry = sum_(self.hits, dtype=np.int64)
        return count


def total_count(sites: Sequence[Site]) -> Entry:
    return functools.reduce(ufuncs.add, [site.total for site in sites]) if sites else _NONE


def find_sites(
    roots: Sequence[Entry], xs: Sequence[Entry], ends_loop: bool = False, sees_a_part: bool = False
) -> list[Site]:
    """Behind the `roots`, those that move with the `xs`."""
    index = IndexedGraph(roots)
    if not any(op.breaks or has_bodies(op) for op in index.operators):
        return []
    varying = find_varying(index, xs)

    def varies(entry: Entry) -> bool:
        return bool(varying[index.entry_id(entry)])

    ties, sites = Ties(index.nodes, varies, sees_a_part=sees_a_part), []
    for node in index.nodes:
        if node.op.breaks and (hits := ties.hit(node, ends_loop)):
            sites.append(Site(hits, node.source))
        elif has_bodies(node.op):
            sites += sites_in_bodies(node, varies)
    return sites


def has_bodies(op: Op) -> bool:
    return isinstance(op, ControlFlow | RoutineOperator)


def sites_in_bodies(node: Node, varies: Callable[[Entry], bool]) -> list[Site]:
    """A region counts as it runs. Any other loop or branch runs once more for that."""
    vary = list(map(varies, node.inputs))
    if isinstance(node.op, RoutineOperator):
        count = node.outputs[-2] if counts_ties(node.attrs["body"]) else None
    else:
        count = _COUNTERS[node.op](node, vary) if any(vary) else None
    return [] if count is None else [Site(count, node.source)]


def _count_inside(
    body: Subgraph, inputs: Sequence[Entry], vary: Sequence[bool], ends_loop: bool = False
) -> tuple[list[Entry], Entry | None]:
    """The body's outputs for these inputs, and the count of its ties."""
    marked = [x for x, varies in zip(body.inputs, vary, strict=True) if varies]
    sites = find_sites(body.outputs, marked, ends_loop)
    rewrite = body.rewriter(inputs, None)
    return list(map(rewrite, body.outputs)), rewrite(total_count(sites)) if sites else None


def _has_sites(body: Subgraph, vary: Sequence[bool]) -> bool:
    return _count_inside(body, body.inputs, vary)[1] is not None


def _with_carry_varying(node: Node, vary: Sequence[bool], carry: range) -> list[bool]:
    return [vary[n] or (n in carry and x.type.is_inexact) for n, x in enumerate(node.inputs)]


def _count_in_cond(node: Node, vary: Sequence[bool]) -> Entry | None:
    if not any(_has_sites(body, vary[1:]) for body in node.attrs.values()):
        return None

    def counting(body: Subgraph) -> Subgraph:
        return build_subgraph(
            body.inputs, lambda *x: [_count_inside(body, x, vary[1:])[1] or _NONE]
        )

    return cond(*node.inputs, **{key: counting(body) for key, body in node.attrs.items()})


def _count_in_scan(node: Node, vary: Sequence[bool]) -> Entry | None:
    body, first, carries = (node.attrs[key] for key in ("body", "consts", "carries"))
    end = first + carries
    vary = _with_carry_varying(node, vary, range(first, end))
    if not _has_sites(body, vary):
        return None

    def step(*inputs: Entry) -> list[Entry]:
        outputs, count = _count_inside(body, [*inputs[:end], *inputs[end + 1 :]], vary)
        return [*outputs[:carries], inputs[end] + count]

    counting = build_subgraph([*body.inputs[:end], _NONE, *body.inputs[end:]], step)
    attrs = node.attrs | {"body": counting, "carries": carries + 1}
    return scan(*node.inputs[:end], _NONE, *node.inputs[end:], **attrs).outputs[-1]


def _count_in_while(node: Node, vary: Sequence[bool]) -> Entry | None:
    test, body, count = node.attrs["test"], node.attrs["body"], len(node.inputs)
    first = count - len(body.outputs)
    in_loop = _with_carry_varying(node, vary, range(first, count))
    counts = [_count_at_start(node, vary, in_loop)]
    if _has_sites(body, in_loop):

        def step(*inputs: Entry) -> list[Entry]:
            outputs, found = _count_inside(body, inputs[:-1], in_loop)
            return [*outputs, inputs[-1] + found]

        likes = [*body.inputs, _NONE]
        longer = build_subgraph(likes, lambda *inputs: test(*inputs[:-1]))
        loop = while_loop(*node.inputs, _NONE, test=longer, body=build_subgraph(likes, step))
        counts.append(loop.outputs[-1])
    present = list(filter(None, counts))
    return functools.reduce(ufuncs.add, present) if present else None


def _count_at_start(node: Node, vary: Sequence[bool], in_loop: Sequence[bool]) -> Entry | None:
    """An iteration ends within its tolerance, but should not start there."""
    test, body = node.attrs["test"], node.attrs["body"]
    (goes_on,), count = _count_inside(test, node.inputs, vary, True)
    if count is not None or _count_inside(test, test.inputs, in_loop, True)[1] is None:
        return count

    def after_a_round(*inputs: Entry) -> list[Entry]:
        advanced = [*inputs[: -len(body.outputs)], *body(*inputs)]
        return [_count_inside(test, advanced, in_loop, True)[1] or _NONE]

    # The first test is of a constant, such as an infinite error.
    sides = [build_subgraph(node.inputs, side) for side in (after_a_round, lambda *_: [_NONE])]
    return cond(goes_on, *node.inputs, if_true=sides[0], if_false=sides[1])


_COUNTERS = {cond: _count_in_cond, scan: _count_in_scan, while_loop: _count_in_while}
