from collections.abc import Sequence
from enum import IntEnum
from typing import TypeAlias, final

from nnvm._core.graph.indexed_graph import IndexedGraph
from nnvm._core.graph.node import Node
from nnvm._core.graph.values import TensorType

_Window: TypeAlias = tuple[tuple[int, int, int], ...]

class Role(IntEnum):
    LOAD = 0
    FORWARD = 1
    COMPUTE = 2
    TABLE = 3

@final
class Step:
    phase: int
    depth: int
    serial: int
    task_count: int
    call: Node | None
    extents: tuple[int, ...]
    order: tuple[int, ...]
    operands: tuple[Value, ...] | None
    row_axis: int
    members: list[Value]
    reads: list[int]
    writes: list[int]
    reuses: list[tuple[int, int]]
    notes: list[str]
    def running_order(self) -> tuple[int, int, int]: ...

@final
class Site:
    window: _Window

@final
class Value:
    node: Node
    entry: int
    site: Site
    role: Role
    operands: tuple[Value, ...] | None
    further_results: tuple[Value, ...] | None
    stores: list[tuple[int, _Window]] | None

@final
class Placement:
    base: int
    offset: int
    strides: tuple[int, ...]
    def __new__(cls, base: int, offset: int, strides: tuple[int, ...]) -> Placement: ...
    def through(self, window: _Window, rank: int) -> Placement: ...
    def reshaped(self, shape: tuple[int, ...], new_shape: tuple[int, ...]) -> Placement | None: ...

def compact_strides(
    shape: tuple[int, ...], itemsize: int, order: Sequence[int] | None = None
) -> tuple[int, ...]: ...

@final
class Schedule:
    index: IndexedGraph
    types: list[TensorType]
    steps: list[Step]
    placements: list[Placement | None]
    def is_read(self, entry: int) -> bool: ...
