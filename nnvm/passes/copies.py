"""Inserts a copy wherever an array has to be in memory in a form that it lacks."""

from collections.abc import Mapping

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.windows import keeps_order
from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.placement import place_alias
from nnvm._core.schedule.schedule import Placement, compact_strides
from nnvm.ir.pass_registry import register
from nnvm.ops.elementwise import copy
from nnvm.ops.views import reshape
from nnvm.symbolic.graph import Graph

_ALIASES = (Fusion.VIEW, Fusion.RESHAPE)
_NEED_MEMORY = (Fusion.OPAQUE, Fusion.RESHAPE)

# In a placement made here, `base` only says whether kernels can read the memory as it is.
_NATIVE, _FOREIGN = 0, 1


@register("InsertCopies", change_graph=True)
def insert_copies(graph: Graph) -> Graph:
    """Copies what a reshape or a kernel cannot read in place, and outputs that are not fresh."""
    if any(op.reads_table or op.fusion in _NEED_MEMORY for op in graph.index.operators):
        layouts = graph.attrs.get("input_layouts", {})
        given = {node: layouts[node] for node in graph.variables if node in layouts}
        graph = graph.rewritten(_OperandCopier(given))
    claimed: set[Entry] = set()
    placed = graph.attrs.get("output_strides", ())
    return graph.with_outputs(
        [copy(x) if n in placed else _fresh(x, claimed) for n, x in enumerate(graph.outputs)]
    )


def _fresh(output: Entry, claimed: set[Entry]) -> Entry:
    """An entry for `output` that alone owns its memory."""
    owner = output
    while _only_reshapes(owner.node):
        owner = owner.node.inputs[0]
    if owner in claimed or owner.node.op.fusion in (Fusion.SOURCE, Fusion.VIEW):
        return copy(output)
    claimed.add(owner)
    return owner if owner.shape == output.shape else reshape(owner, shape=output.shape)


def _only_reshapes(node: Node) -> bool:
    if node.op.fusion != Fusion.VIEW:
        return node.op.fusion is Fusion.RESHAPE
    operand = node.inputs[0]
    same_size = operand.type.size == node.type.size
    return same_size and keeps_order(node.attrs["window"], operand.shape, node.shape)


class _OperandCopier:
    """A rewrite rule. It follows strides through views, and takes computed arrays as C-ordered."""

    def __init__(self, layouts: Mapping[Node, ArrayLayout]) -> None:
        self._placements: dict[Entry, Placement] = {
            node: Placement(
                _NATIVE if layout.aligned and layout.dtype.isnative else _FOREIGN, 0, layout.strides
            )
            for node, layout in layouts.items()
        }

    def __call__(self, node: Node) -> Entry | None:
        fusion = node.op.fusion
        if fusion == Fusion.OPAQUE:
            operands = tuple(x if self._is_readable(node, x) else copy(x) for x in node.inputs)
            return None if operands == node.inputs else node.with_inputs(operands)
        if node.op.reads_table and not self._is_readable(node, node.inputs[0]):
            return node.with_inputs((copy(node.inputs[0]), *node.inputs[1:]))
        if fusion in _ALIASES:
            placement = place_alias(node, self._placement(node.inputs[0]))
            if placement is None:
                return node.with_inputs((copy(node.inputs[0]),))
            self._placements[node] = placement
        return None

    def _placement(self, entry: Entry) -> Placement:
        return self._placements.get(entry) or Placement(
            _NATIVE, 0, compact_strides(entry.shape, entry.type.itemsize)
        )

    def _is_readable(self, node: Node, operand: Entry) -> bool:
        placement = self._placement(operand)
        if placement.base == _FOREIGN:
            return False
        core = zip(operand.shape[-2:], placement.strides[-2:], strict=True)
        strides = sorted(stride for size, stride in core if size > 1)
        return not (node.op.traits.dense_inputs and strides and strides[0] != operand.type.itemsize)
