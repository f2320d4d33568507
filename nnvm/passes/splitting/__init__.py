"""Splits a graph whose inputs come in chunks into stages, each of which runs block by block."""

from nnvm._core.graph.node import Fusion, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.rules import call_operator_rule
from nnvm.errors import PassError
from nnvm.ir.operator import Replacement
from nnvm.ir.pass_registry import register
from nnvm.passes.simplification import simplification_rule
from nnvm.symbolic.graph import Graph


@register("SplitChunks", change_graph=True, graph_attrs=["input_chunks"], provides=["split"])
def split_chunks(graph: Graph) -> Graph:
    """Plans the work on each chunk, and the steps that combine results across chunks.

    `input_chunks` maps names of inputs to their chunks' sizes along each axis.
    """
    # Only calls on Dask arrays need these, and they are slow to import.
    from nnvm.passes.splitting.geometry import Scale
    from nnvm.passes.splitting.stages import split_into_stages

    if not all(entry.type.is_static for entry in graph.outputs):
        graph = graph.apply("DeclareInputs")
    to_primitives = Rewriter(simplification_rule(graph, _lower_composite), keep_order=False)
    graph = graph.with_outputs(map(to_primitives, graph.outputs))
    given = {name: tuple(map(tuple, sizes)) for name, sizes in graph.attrs["input_chunks"].items()}
    chunks = {x: given[x.name] for x in graph.variables if x.name in given}
    for x, sizes in chunks.items():
        if tuple(map(sum, sizes)) != x.shape:
            raise x.blame(PassError(f"the chunks {sizes} do not add up to its shape"))
    # An input whose values go unused still tells how to cut an array of its shape.
    scale = Scale(given.values(), [x.shape for x in graph.index.sources if x not in chunks])
    graph.attrs["split"] = split_into_stages(graph.index, chunks, scale)
    return graph


def _lower_composite(node: Node) -> Replacement:
    """Primitives are left to be lowered for the shape of each block."""
    is_composite = node.op.fusion == Fusion.COMPOSITE
    return call_operator_rule(node.op.lower, node) if is_composite else None
