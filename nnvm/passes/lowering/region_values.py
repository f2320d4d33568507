"""Writes the scalars of a region in the loop IR, each once in a block."""

from collections.abc import Iterable

import numpy as np

from nnvm._core.graph.node import Entry, Fusion, Node
from nnvm._core.kernels.kernel import Kernel
from nnvm._core.loops.forms import part_types
from nnvm._core.schedule.statements import StatementWriter
from nnvm.passes.regions.values import post_order, shared_form

Parts = list[int]


class RegionValues:
    """`known` has the parts of all the outputs of each node that is at hand."""

    def __init__(self, writer: StatementWriter) -> None:
        self._writer = writer
        self.known: dict[Node, Parts] = {}

    def mark(self) -> int:
        return len(self.known)

    def forget(self, mark: int) -> None:
        while len(self.known) > mark:
            self.known.popitem()

    def bind(self, variable: Node, parts: Parts) -> None:
        self.known[variable] = parts

    def compute(self, entries: Iterable[Entry]) -> None:
        for node in post_order(entries, self.known):
            self.known[node] = self._write(node)

    def parts(self, entry: Entry) -> Parts:
        node = entry.node
        if node not in self.known:
            self.compute([entry])
        if node.num_outputs == 1:
            return self.known[node]
        start = sum(len(part_types(x.dtype)) for x in node.outputs[: entry.index])
        return self.known[node][start : start + len(part_types(entry.dtype))]

    def one(self, entry: Entry) -> int:
        return self.parts(entry)[0]

    def _write(self, node: Node) -> Parts:
        writer = self._writer
        if not node.inputs and node.op.fusion == Fusion.SOURCE:
            return writer.constant(np.asarray(node.attrs["value"].value, node.dtype).flat[0])
        operands = list(map(self.parts, node.inputs))
        if node.op.fusion != Fusion.ELEMENTWISE:
            return operands[0]
        form = shared_form(node) or (node.op.scalar and node.op.scalar(node))
        if form is not None:
            return writer.inline(form, [part for parts in operands for part in parts])
        kernel = node.op.kernel(node)
        assert isinstance(kernel, Kernel)
        dtypes = [x.dtype for x in (*node.inputs, *node.outputs)]
        return [part for parts in writer.call_kernel(kernel, operands, dtypes) for part in parts]
