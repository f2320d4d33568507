"""Finds which elements of a result depend on which elements of an input.

A pattern is a boolean `scipy.sparse` array with a row for each element of an entry.
"""

import functools
import math
import operator
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm._support.extras import require
from nnvm.autodiff.probing import PlanProbe, Probe, Seeds, probe_links
from nnvm.ir.dependence import Links, ValueOf, links_where, numbered
from nnvm.ir.derivatives import Partials
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.control import cond, scan, while_loop
from nnvm.ops.region_rules import RoutineOperator
from nnvm.ops.views import window_index

Pattern = Any


def find_pattern(y: Entry, x: Entry, value_of: ValueOf, plan_probe: PlanProbe) -> Pattern:
    finder = _Finder(x.type.size, plan_probe)
    identity = finder.sparse.eye_array(x.type.size, dtype=bool, format="csr")
    (pattern,) = finder.follow(IndexedGraph([y]), {x: identity}, value_of)
    return finder.empty(y) if pattern is None else pattern.tocsr()


class _Finder:
    def __init__(self, width: int, plan_probe: PlanProbe) -> None:
        self.sparse, self._width = require("scipy.sparse", "a sparse Jacobian"), width
        self._plan_probe = plan_probe
        self._probes: dict[object, Probe] = {}  # A scan comes to the same node in each step.

    def empty(self, entry: Entry) -> Pattern:
        return self.sparse.csr_array((entry.type.size, self._width), dtype=bool)

    def follow(
        self, index: IndexedGraph, given: Mapping[Entry, Pattern], value_of: ValueOf
    ) -> list[Pattern]:
        found = dict(given)
        used = {*index.outputs, *(x for node in index.nodes for x in node.inputs)}
        for node in index.nodes:
            inputs = [found.get(x) for x in node.inputs]
            if node in given or all(pattern is None for pattern in inputs):
                continue
            if node.op in (scan, while_loop, cond):
                outputs = self._through_bodies(node, inputs, value_of)
            elif isinstance(node.op, RoutineOperator):
                outputs = self._through_region(node, inputs, used, value_of)
            else:
                outputs = [self._through(node, port, inputs, value_of) for port in node.outputs]
            found.update(zip(node.outputs, outputs, strict=True))
        return [found.get(output) for output in index.outputs]

    def _through(
        self, node: Node, output: Entry, inputs: Sequence[Pattern], value_of: ValueOf
    ) -> Pattern:
        rule, parts = node.op.derivative, []
        for position, (x, pattern) in enumerate(zip(node.inputs, inputs, strict=True)):
            slot = output.index * len(inputs) + position
            is_flat = isinstance(rule, Partials) and rule.partials[slot] is None
            if pattern is None or is_flat or not output.type.is_inexact:
                continue
            if _is_one_to_one(node, position):
                parts.append(pattern)
                continue
            links = (node.op.access.dependence or _links_by_kind)(node, position, value_of)
            links = links or _all_with_all(output, x, node, position)
            rows, columns = map(np.ravel, np.broadcast_arrays(*links))
            linked = (np.ones(len(rows), bool), (rows, columns))
            parts.append(self.sparse.csr_array(linked, (output.type.size, x.type.size)) @ pattern)
        return _union(parts)

    def _through_region(
        self, node: Node, inputs: Sequence[Pattern], used: Container[Entry], value_of: ValueOf
    ) -> list[Pattern]:
        positions = [n for n, pattern in enumerate(inputs) if pattern is not None and pattern.nnz]
        wanted = [y for y in node.outputs if y in used and y.type.is_inexact and y.type.size]
        outputs: list[Pattern] = [None] * node.num_outputs
        if not (positions and wanted):
            return outputs
        key = node, tuple(positions), value_of
        if key not in self._probes:
            ports = [y.index for y in wanted]
            self._probes[key] = self._plan_probe(node, positions, ports, value_of)
        given = self.sparse.vstack([inputs[position] for position in positions], "csr")
        height = sum(y.type.size for y in wanted)
        seeds = Seeds(given.indptr, given.indices, self._width)
        links = probe_links(self._probes[key], seeds, height)
        whole = self.sparse.csr_array((np.ones(len(links[0]), bool), links), (height, self._width))
        start = 0
        for y in wanted:
            outputs[y.index] = whole[start : start + y.type.size]
            start += y.type.size
        return outputs

    def _through_body(
        self, body: Subgraph, inputs: Sequence[Pattern], inner_value: ValueOf
    ) -> list[Pattern]:
        return self.follow(body.index, dict(zip(body.inputs, inputs, strict=True)), inner_value)

    def _through_bodies(
        self, node: Node, inputs: list[Pattern], value_of: ValueOf
    ) -> list[Pattern]:
        if node.op is cond:
            sides = [
                self._through_body(b, inputs[1:], _ValuesInside(b, node.inputs[1:], value_of))
                for b in node.attrs.values()
            ]
            return list(map(_union, zip(*sides, strict=True)))
        body = node.attrs["body"]
        carries = node.attrs.get("carries", len(body.outputs))
        consts = node.attrs.get("consts", len(inputs) - carries)
        carry, walked = inputs[consts : consts + carries], inputs[consts + carries :]
        inner_value = _ValuesInside(body, node.inputs[:consts], value_of)

        def step(rows: Sequence[Pattern]) -> list[Pattern]:
            given = [*inputs[:consts], *carry, *rows]
            return self._through_body(body, given, inner_value)

        if node.op is while_loop:
            while not _are_same(
                wider := list(map(_union, zip(carry, step(()), strict=True))), carry
            ):
                carry = wider
            return carry

        order = range(node.attrs["length"])[:: -1 if node.attrs["reverse"] else 1]
        sizes = [x.type.size for x in body.inputs[consts + carries :]]
        stacked, is_steady = {}, False
        for t in order:
            if not is_steady:
                pairs = zip(walked, sizes, strict=True)
                results = step([None if p is None else p[t * n : (t + 1) * n] for p, n in pairs])
                is_steady = all(p is None for p in walked) and _are_same(results[:carries], carry)
                carry = results[:carries]
            stacked[t] = results[carries:]
        stacks = []
        for number, row in enumerate(body.outputs[carries:]):
            rows = [stacked[t][number] for t in sorted(stacked)]
            filled = [self.empty(row) if each is None else each for each in rows]
            stacks.append(self.sparse.vstack(filled, "csr") if filled else None)
        return carry + stacks


@dataclass(frozen=True)
class _ValuesInside:
    """The body's first inputs are the entries `outer`, in every step."""

    body: Subgraph
    outer: tuple[Entry, ...]
    value_of: ValueOf

    def __call__(self, entry: Entry, may_vary: bool) -> Any:
        same = dict(zip(self.body.inputs, self.outer, strict=False))
        if not same.keys() >= set(IndexedGraph([entry]).variables):
            return None
        return self.value_of(Rewriter(None, same)(entry), may_vary)


def _union(patterns: Sequence[Pattern]) -> Pattern:
    present = list({id(each): each for each in patterns if each is not None}.values())
    return functools.reduce(operator.add, present) if present else None


def _are_same(first: Sequence[Pattern], second: Sequence[Pattern]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(a is b or (a is not None and b is not None and (a != b).nnz == 0) for a, b in pairs)


def _is_one_to_one(node: Node, position: int) -> bool:
    if node.op.access.dependence:
        return False
    return node.op.fusion == Fusion.RESHAPE or (
        node.op.is_elementwise and node.inputs[position].shape == node.shape
    )


def _all_with_all(output: Entry, x: Entry, node: Node, position: int) -> Links:
    """Within each matrix or vector of a stack, if the operator has core axes."""
    ranks = node.op.access.core_ranks
    if ranks is None:
        return numbered(output).reshape(-1, 1), numbered(x).ravel()
    outer = max(len(each.shape) - rank for each, rank in zip(node.inputs, ranks, strict=True))
    split = len(x.shape) - ranks[position]
    rows = numbered(output).reshape(*output.shape[:outer], math.prod(output.shape[outer:]), 1)
    return rows, numbered(x).reshape(*x.shape[:split], 1, math.prod(x.shape[split:]))


def _links_by_kind(node: Node, position: int, value_of: ValueOf) -> Links | None:
    x, fusion = node.inputs[position], node.op.fusion
    if node.op.is_elementwise or fusion == Fusion.REDUCE:
        return numbered(node), numbered(x)
    if fusion == Fusion.VIEW:
        return numbered(node), numbered(x)[window_index(node.attrs["window"], node.shape)]
    if fusion != Fusion.ASSEMBLE:
        return None
    if position:
        return numbered(node)[window_index(node.attrs["windows"][position - 1], x.shape)], numbered(
            x
        )
    shows = np.ones(node.shape, bool)
    for piece, window in zip(node.inputs[1:], node.attrs["windows"], strict=True):
        shows[window_index(window, piece.shape)] = False
    return links_where(shows, numbered(node), numbered(x))
