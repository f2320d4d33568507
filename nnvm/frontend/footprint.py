"""An estimate of the memory that a plan keeps."""

from collections.abc import Iterable

import numpy as np

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm.ir.sources import constant
from nnvm.ir.subgraph import subgraphs_in

_BYTES_OF_A_STEP = 400
_SMALLEST_BLOCK = 4096


class Footprint:
    """Large blocks are listed by address, as plans may share them. The rest is one number."""

    def __init__(self) -> None:
        self.blocks: dict[int, int] = {}
        self.other_bytes = 0

    def add_steps(self, count: int) -> None:
        """Nodes, or tasks for Dask."""
        self.other_bytes += count * _BYTES_OF_A_STEP

    def add_graph(self, index: IndexedGraph) -> None:
        self.add_steps(len(index.nodes))
        for node in index.sources:
            if node.op is constant:
                self.add_data(node.attrs["value"].value)
        for body in subgraphs_in(index):
            self.add_graph(body.index)

    def add_data(self, value: object) -> None:
        """Counts an array or bytes, and passes over anything else."""
        if type(value) is bytes:
            self.other_bytes += len(value)
        elif type(value) is np.ndarray and value.nbytes >= _SMALLEST_BLOCK:
            self.blocks[value.ctypes.data] = value.nbytes


def total_bytes(footprints: Iterable[Footprint]) -> int:
    blocks: dict[int, int] = {}
    other_bytes = 0
    for footprint in footprints:
        blocks |= footprint.blocks
        other_bytes += footprint.other_bytes
    return sum(blocks.values()) + other_bytes
