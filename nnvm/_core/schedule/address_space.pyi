from typing import NamedTuple, final

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Node
from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.schedule import Schedule, _Window

class Place(NamedTuple):
    buffer: int
    offset: int
    layout: ArrayLayout
    def through(self, window: _Window, shape: tuple[int, ...]) -> Place: ...

@final
class AddressSpace:
    variables: list[Node]
    inputs: list[ArrayLayout]
    outputs: list[ArrayLayout]
    constants: bytearray
    tables: list[NDArray[np.generic] | ArrayLayout]
    arena_bytes: int

@final
class Layout:
    schedule: Schedule
    def __new__(cls, schedule: Schedule, storage_ids: list[int], sizes: list[int]) -> Layout: ...
    def share_storage(self, node: Node, output: int) -> bool: ...
