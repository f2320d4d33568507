"""Passes that make a graph cheaper and leave its results as they are."""

from nnvm._core.graph.rewrite import Rule
from nnvm._core.graph.rules import (
    DropEmpty,
    FirstOf,
    FoldConstants,
    Lower,
    MergeDuplicates,
    Simplify,
)
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.operator import NodeRule
from nnvm.ir.pass_registry import register
from nnvm.symbolic.graph import Graph


def _decomposition(graph: Graph) -> Rule:
    return Decomposer(graph.attrs.get("function_library")).rule


def simplification_rule(graph: Graph, *more: NodeRule) -> Rule:
    rules = (_decomposition(graph), DropEmpty(), FoldConstants(), Simplify())
    return FirstOf(*rules, *more, MergeDuplicates())


@register("Decompose", change_graph=True)
def decompose(graph: Graph) -> Graph:
    """Spells out composite operators, calls and promotions, wherever the types are known."""
    return graph.rewritten(_decomposition(graph))


@register("EliminateDeadCode", change_graph=True)
def eliminate_dead_code(graph: Graph) -> Graph:
    """Drops work that yields no elements. What no output reaches is never part of a graph."""
    return graph.rewritten(DropEmpty())


@register("FoldConstants", change_graph=True)
def fold_constants(graph: Graph) -> Graph:
    """Evaluates small operations on constants."""
    return graph.rewritten(FoldConstants())


@register("EliminateCommonSubexpressions", change_graph=True)
def eliminate_common_subexpressions(graph: Graph) -> Graph:
    """Computes equal operations on equal inputs once."""
    return graph.rewritten(MergeDuplicates())


@register("Simplify", change_graph=True)
def simplify(graph: Graph) -> Graph:
    """Decomposes, drops, folds, merges and applies each operator's own rewrites, in one sweep."""
    return graph.rewritten(simplification_rule(graph))


@register("SimplifyToRun", change_graph=True)
def simplify_to_run(graph: Graph) -> Graph:
    """As Simplify, and also drops what only derivatives need, such as `stop_gradient`."""
    return graph.rewritten(simplification_rule(graph, Lower()))
