"""Counts the floating-point operations of a graph."""

import math
from typing import NamedTuple

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Fusion, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.operator import Replacement
from nnvm.ir.subgraph import Subgraph
from nnvm.ops.elementwise import astype, copy
from nnvm.ops.network.convolution import convolution, convolution_transpose
from nnvm.ops.network.correlation import correlation
from nnvm.ops.network.dense import dense
from nnvm.ops.products import matmul
from nnvm.symbolic.graph import Graph

# Decomposing may list something for each position of an axis, whose size a file merely declares.
_LONGEST_DECOMPOSED = 2**22


class Flops(NamedTuple):
    products: int = 0  # two for each term of a convolution or a matrix product
    others: int = 0  # one for each element that an operation gives or reduces
    is_complete: bool = True

    @property
    def total(self) -> int:
        return self.products + self.others


def count_flops(graph: Graph) -> Flops:
    """As the graph is written, before anything is folded. Its inputs must have fixed shapes."""
    decomposer = Decomposer(graph.attrs.get("function_library"))
    decompose = decomposer.rule

    def rule(node: Node) -> Replacement:
        if node.op in (matmul, convolution_transpose) or not all(
            x.type.is_static for x in node.inputs
        ):
            return None
        if node.op not in (convolution, dense) and _longest_axis(node) > _LONGEST_DECOMPOSED:
            return None
        simpler: Replacement = decompose(node)
        return simpler

    return _of_graph(IndexedGraph(map(Rewriter(rule, keep_order=False), graph.outputs)))


def _longest_axis(node: Node) -> int:
    return max((size for x in node.inputs for size in x.shape), default=0)


def _of_graph(index: IndexedGraph) -> Flops:
    products, others, are_complete = zip(Flops(), *map(_of_node, index.nodes), strict=True)
    return Flops(sum(products), sum(others), all(are_complete))


def _of_node(node: Node) -> Flops:
    entries = (*node.inputs, *node.outputs)
    if not all(x.type.is_static for x in entries):
        return Flops(is_complete=False)
    if bodies := [_of_graph(x.index) for x in node.attrs.values() if type(x) is Subgraph]:
        return _of_bodies(node, bodies)
    if node.op is matmul:
        return Flops(2 * node.type.size * node.inputs[0].shape[-1])
    if node.op is correlation:
        return Flops(2 * node.type.size * math.prod(node.inputs[1].shape[:-1]))
    if node.op is convolution_transpose:
        data, weight, *bias = node.inputs
        return Flops(2 * data.type.size * math.prod(weight.shape[1:]), len(bias) * node.type.size)
    if node.op in (astype, copy) or not any(x.dtype.kind in "fc" for x in entries):
        return Flops()
    if node.op.fusion == Fusion.REDUCE:
        return Flops(others=node.inputs[0].type.size)
    if node.op.fusion == Fusion.ELEMENTWISE:
        return Flops(others=0 if node.op.reads_table else node.type.size)
    return Flops(is_complete=node.op.fusion not in (Fusion.OPAQUE, Fusion.COMPOSITE))


def _of_bodies(node: Node, bodies: list[Flops]) -> Flops:
    """Only a scan tells how often its body runs. Of the others, the cheapest body runs once."""
    steps, body = node.attrs.get("length"), min(bodies, key=lambda each: each.total)
    if steps is None:
        return body._replace(is_complete=False)
    return Flops(steps * body.products, steps * body.others, body.is_complete)
