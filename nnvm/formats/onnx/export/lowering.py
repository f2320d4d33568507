"""Decomposes a graph as far as the table of translations needs, and no further."""

from collections.abc import Callable

from nnvm._core.graph.node import Fusion, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm._core.graph.rules import DropEmpty, FirstOf, FoldConstants, MergeDuplicates, Simplify
from nnvm.autodiff.derivative_note import Note, derivative_note
from nnvm.formats.onnx.export.table import has_ranks, has_sizes, translation_of
from nnvm.ir.decomposition import Decomposer
from nnvm.ir.deferred import Deferred
from nnvm.ir.operator import Replacement
from nnvm.ops.functions import FunctionLibrary

# Most decompositions build the sizes in. These never read one that may be open.
_FREE_OF_SIZES = {
    *("call", "dropout", "stack", "add_n", "dense", "embedding"),
    *("_clip", "_conjugate_complex", "_root_or_reciprocal"),
    *("leaky_relu", "prelu", "elu", "selu", "silu", "hard_sigmoid", "hard_swish", "gelu"),
    *("softmax", "log_softmax", "batch_norm", "layer_norm", "instance_norm"),
}


def lowering(library: FunctionLibrary | None) -> Rewriter:
    decomposer = Decomposer(library)

    def lower(node: Node) -> Replacement:
        if node.op is derivative_note:
            return Note.of(node).results
        if not has_ranks(node):
            return None
        is_elementwise = node.op.fusion == Fusion.ELEMENTWISE
        is_empty = has_sizes(node) and any(x.type.size == 0 for x in node.inputs)
        translation = translation_of(node)
        # What an elementwise operator decomposes to is its casts.
        if translation and not (is_elementwise or is_empty):
            return None
        simpler = _decomposed(node, decomposer)
        if simpler is None and is_elementwise and node.op.lower and not translation:
            simpler = node.op.lower(node)
        return simpler

    rule: Callable[[Node], Replacement] = FirstOf(
        DropEmpty(), lower, FoldConstants(), Simplify(), MergeDuplicates()
    )
    return Rewriter(rule, keep_order=False)


def _decomposed(node: Node, decomposer: Decomposer) -> Replacement:
    if has_sizes(node):
        return decomposer.decompose(node)
    op = node.op
    # A deferred node waits for what it needs.
    if not (
        isinstance(op, Deferred) or op.name in _FREE_OF_SIZES or op.fusion == Fusion.ELEMENTWISE
    ):
        return None
    found: Replacement = op.expand and op.expand(node, decomposer)
    return found or (op.decompose and op.decompose(node))
