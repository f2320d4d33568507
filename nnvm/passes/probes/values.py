"""The values of a probe: the known ones themselves, and a set of bits for each that is active."""

from collections.abc import Container

from nnvm._core.graph.gradient import depends
from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.graph.rewrite import Rewriter
from nnvm.ir.regions.data_flow import Holder
from nnvm.ops import ufuncs
from nnvm.ops.elementwise import where
from nnvm.ops.gather import scatter, take
from nnvm.ops.products import matmul
from nnvm.ops.views import broadcast_to, is_constant, reshape
from nnvm.passes.probes.bit_sets import no_bits, union, union_along, union_of_all
from nnvm.passes.probes.bounds import positions_inside
from nnvm.passes.probes.knowledge import Knowledge
from nnvm.passes.regions.values import post_order

_MOVING = (Fusion.VIEW, Fusion.RESHAPE, Fusion.ASSEMBLE)


class Values:
    def __init__(self, knowledge: Knowledge, active: Container[Holder]) -> None:
        self._knows, self._active = knowledge.knows, active
        self._bits: dict[Entry, Entry] = {}
        self._done: set[Node] = set()
        self._safe = Rewriter()

    def known(self, entry: Entry) -> Entry:
        self._visit(entry)
        return self._safe(entry)

    def define(self, variable: Node, sets: Entry) -> None:
        self._bits[variable] = sets

    def bits(self, entry: Entry) -> Entry:
        self._visit(entry)
        return self._found(entry)

    def _found(self, entry: Entry) -> Entry:
        return self._bits.get(entry) or no_bits(entry.shape)

    def _visit(self, entry: Entry) -> None:
        for node in post_order([entry], self._done):
            self._done.add(node)
            if node.op in (take, scatter) and self._knows(node):
                table, _, *values = map(self._safe, node.inputs)
                self._safe.replace(node, node.with_inputs((table, self._positions(node), *values)))
            for output in node.outputs if node.inputs else ():
                if output in self._active:
                    self._bits[output] = broadcast_to(self._through(output), shape=output.shape)

    def _positions(self, node: Node) -> Entry:
        return self._safe(positions_inside(node))

    def _through(self, output: Entry) -> Entry:
        node = output.node
        positions = [
            position
            for position, x in enumerate(node.inputs)
            if x in self._bits and depends(node, position, output.index)
        ]
        if not (positions and output.type.size):
            return no_bits()
        sets = list(map(self._found, node.inputs))
        if node.op.fusion in _MOVING:
            return node.with_inputs(tuple(sets))
        if node.op is take:
            return self._take(node, sets[0])
        if node.op is scatter:
            return self._scatter(node, sets[0], sets[2])
        if node.op is where and self._knows(node.inputs[0]):
            return node.with_inputs((self._safe(node.inputs[0]), *sets[1:]))
        return union([self._spread(output, position) for position in positions])

    def _take(self, node: Node, table: Entry) -> Entry:
        if self._knows(node.inputs[1]):
            return take(table, self._positions(node))
        return union_of_all(table)

    def _scatter(self, node: Node, base: Entry, values: Entry) -> Entry:
        if not self._knows(node.inputs[1]):
            return union([base, union_of_all(values)])
        mode = "set" if node.attrs["mode"] == "set" else "bitwise_or"
        return scatter(base, self._positions(node), values, mode=mode)

    def _spread(self, output: Entry, position: int) -> Entry:
        """What one input gives, in a shape that broadcasts to that of the output."""
        node = output.node
        sets = self._found(node.inputs[position])
        if node.op is ufuncs.multiply and is_constant(factor := node.inputs[1 - position]):
            return _unless_zero(factor, sets)
        if node.op.is_elementwise and not node.op.reads_table:
            return sets
        if node.op.fusion == Fusion.REDUCE:
            return reshape(union_along(sets, node.attrs["axis"]), shape=output.shape)
        if node.op is matmul:
            return _through_product(sets, node.inputs[1 - position], position)
        return _through_cores(sets, output, position)


def _unless_zero(factor: Entry, sets: Entry) -> Entry:
    return where(ufuncs.not_equal(factor, factor.dtype.type(0)), sets, no_bits())


def _through_product(sets: Entry, factor: Entry, position: int) -> Entry:
    if not is_constant(factor):
        return union_along(sets, [len(sets.shape) - 1 - position])
    # Over the axes (row, inner, column).
    left, right = (factor, sets) if position else (sets, factor)
    left = reshape(left, shape=(*left.shape, 1))
    right = reshape(right, shape=(*right.shape[:-2], 1, *right.shape[-2:]))
    terms = _unless_zero(left, right) if position else _unless_zero(right, left)
    total = union_along(terms, [len(terms.shape) - 2])
    return reshape(total, shape=(*terms.shape[:-2], terms.shape[-1]))


def _through_cores(sets: Entry, output: Entry, position: int) -> Entry:
    """All with all, but within each matrix or vector of a stack if the operator has core axes."""
    node = output.node
    ranks = node.op.access.core_ranks
    if ranks is None:
        return union_of_all(sets)
    outer = max(len(x.shape) - rank for x, rank in zip(node.inputs, ranks, strict=True))
    split = len(sets.shape) - ranks[position]
    cores = union_along(sets, range(split, len(sets.shape)))
    return reshape(cores, shape=(*sets.shape[:split], *(1,) * (len(output.shape) - outer)))
