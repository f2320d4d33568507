"""Gradients of symbols and graphs, whose shapes may not be known yet."""

import contextlib
from collections.abc import Sequence

import numpy as np

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Entry, Node, as_entry
from nnvm._core.graph.rewrite import Rewriter, run_after
from nnvm.autodiff.reverse_mode import (
    check_differentiable,
    decompose_and_differentiate,
    deferred_gradient,
)
from nnvm.errors import GradientError, PassError
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.deferred import NotYet
from nnvm.ir.pass_registry import register
from nnvm.ir.sources import variable
from nnvm.ir.subgraph import Subgraph, subgraphs_in
from nnvm.ir.variables import index_by_name, writers
from nnvm.symbolic.attribute_types import entries_in
from nnvm.symbolic.graph import Graph


@register("Gradient", change_graph=True, graph_attrs=["grad_ys", "grad_xs"])
def gradient(graph: Graph) -> Graph:
    """Gives the gradient of `grad_ys` for each of `grad_xs`, weighted by `grad_ys_out_grad`."""
    if "schedule" in graph.attrs:
        raise PassError(
            "a fused graph has lost its stop_gradient nodes; apply Gradient before Fuse"
        )
    ys, xs = _take_entries(graph, "grad_ys"), _take_entries(graph, "grad_xs")
    seeds = _take_entries(graph, "grad_ys_out_grad") if "grad_ys_out_grad" in graph.attrs else None
    return graph.with_outputs(differentiate(ys, xs, seeds))


def _take_entries(graph: Graph, key: str) -> tuple[Entry, ...]:
    entries = entries_in(graph.attrs.pop(key))
    if entries is None:
        raise PassError(f"Gradient needs a Symbol, a Group or a list of them in '{key}'")
    return entries


def differentiate(
    ys: Sequence[Entry], xs: Sequence[Entry], seeds: Sequence[Entry] | None = None
) -> list[Entry]:
    """The derivative of `sum(seed * y)` with respect to each `x`. A missing seed is ones."""
    seeds = [as_entry(np.True_) for _ in ys] if seeds is None else seeds
    if len(seeds) != len(ys) or not ys:
        raise GradientError(f"there are {len(seeds)} head gradients for {len(ys)} outputs")
    if not xs:
        return []
    # The xs name variables in whichever version the ys read them.
    xs = [x.node if x.version else x for x in xs]
    index = index_by_name([*ys, *xs])
    ys, xs = index.outputs[: len(ys)], index.outputs[len(ys) :]
    intermediates = [x for x in xs if x.node.op is not variable]
    _check_intermediates(index, ys, intermediates)
    reads = _reads(index)
    for x in xs:
        check_differentiable(x.type)
    found = None
    # Only the deferred form remembers its xs, which `_check_intermediates` needs at second order.
    is_ready = not intermediates and all(node.type.is_static for node in index.variables)
    if is_ready and not _has_users_rules(index):
        rewriter = Rewriter(Decomposer().rule, keep_order=False)
        with contextlib.suppress(NotYet):
            found = decompose_and_differentiate(rewriter, index, len(ys), seeds)
    if found is None:
        # What only control dependencies lead to stays an input that need not be given.
        needed = IndexedGraph(map(Rewriter(keep_order=False), index.outputs))
        body = Subgraph.closed_over(needed.variables, needed.outputs)
        inputs_read = [reads.pop(each) for each in needed.variables]
        node = deferred_gradient(*inputs_read, *seeds, *xs, body=body, heads=len(ys))
        return list(node.replace(control_deps=reads).outputs)
    # A model of the gradients then accepts every input of the ys, also those that dropped out.
    inputs = as_entry(np.False_).node.replace(name="inputs", control_deps=index.variables)
    return [run_after(entry, (inputs,)) for entry in found]


def _has_users_rules(index: IndexedGraph) -> bool:
    """Those wait for a call, which guards the state that they read."""
    if any(op.user_function is not None for op in index.operators):
        return True
    return any(_has_users_rules(body.index) for body in subgraphs_in(index))


def _check_intermediates(index: IndexedGraph, ys: Sequence[Entry], xs: Sequence[Entry]) -> None:
    """Refuses those for which the answer would be zeros only because a node was copied."""
    if not xs:
        return
    recomputed = set()
    for node in index.nodes:
        if node.op is deferred_gradient:
            count = len(node.attrs["body"].inputs)
            earlier_xs = node.inputs[count + node.attrs["heads"] :]
            recomputed |= set(earlier_xs) - set(node.inputs[:count])
    last = max(map(index.node_id, ys))  # what the ys depend on is numbered before them
    for x in xs:
        if index.node_id(x) > last:
            message = (
                "it is not part of the ys; composing and passes make new nodes, so take it from "
                "get_internals() of the ys"
            )
            raise x.node.blame(GradientError(message))
        if x in recomputed:
            message = (
                "a second derivative is taken with respect to a Variable; differentiate with one "
                "in this place, and then compose the value in"
            )
            raise x.node.blame(GradientError(message))


def _reads(index: IndexedGraph) -> dict[Node, Entry]:
    """The one version in which each variable is read."""
    for writer in writers(index):
        raise writer.blame(GradientError("a write to a variable cannot be differentiated"))
    reads: dict[Node, Entry] = {}
    for entry in index.find_reads():
        if reads.setdefault(entry.node, entry) != entry:
            raise entry.node.blame(GradientError("it is read both before and after a write"))
    return {node: reads.get(node, node) for node in index.variables}
