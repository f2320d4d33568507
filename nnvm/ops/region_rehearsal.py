"""Calls users' derivative rules for a region while that is traced.

Its derivative is written when it is planned, which is too late to guard what those rules read.
"""

from collections.abc import Iterable, Sequence
from itertools import compress

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.derivatives import Cotangent, Joint
from nnvm.ir.regions.data_flow import DataFlow
from nnvm.ir.regions.derived import Batch, Pullback, Routine
from nnvm.ir.regions.statements import Region, Target
from nnvm.ir.registry import OPERATORS
from nnvm.ir.sources import new_variable
from nnvm.ir.subgraph import Subgraph


def rehearse_rules(routine: Routine) -> None:
    """What a rule builds is differentiated in its turn, up to the order of the derivative."""
    if not any(op.traits.has_users_rules for op in list(OPERATORS.values())):
        return
    levels: list[Sequence[bool]] = []
    while not isinstance(routine, Region):
        if not isinstance(routine, Batch):
            levels.append(routine.wanted if isinstance(routine, Pullback) else routine.given)
        routine = routine.base
    varied: list[Target] = [x for flags in levels for x in compress(routine.inputs, flags)]
    flow = DataFlow(routine.body, routine.results)
    reached = flow.reached_from(varied)
    nodes = [node for node in flow.nodes if not reached.isdisjoint(node.outputs)]
    for _ in levels:
        nodes = [built for node in _with_bodies(nodes) for built in _built_by_rule(node)]


def _with_bodies(nodes: Iterable[Node]) -> list[Node]:
    found = list(nodes)
    for node in found:
        bodies = [x for x in node.attrs.values() if isinstance(x, Subgraph)]
        found += [inner for body in bodies for inner in body.index.nodes]
    return found


def _built_by_rule(node: Node) -> Sequence[Node]:
    rule = node.op.derivative
    if not (node.op.traits.has_users_rules and isinstance(rule, Joint)):
        return ()
    alone = node.with_inputs(tuple(new_variable("in", x.shape, x.dtype) for x in node.inputs))
    seeds = [Cotangent(new_variable("seed", y.shape, y.dtype)) for y in alone.outputs]
    pulled = rule.pull_all(alone, seeds, [x.type.is_inexact for x in alone.inputs])
    decompose = Rewriter(Decomposer().rule)
    return IndexedGraph([decompose(g.value) for g in pulled if g]).nodes
