from collections.abc import Mapping
from typing import Any, final

from nnvm._core.graph.node import Node
from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.schedule import Schedule

@final
class AddressSpace:
    variables: list[Node]
    inputs: list[ArrayLayout]
    outputs: list[ArrayLayout]
    constants: bytearray
    tables: list[Any]
    arena_bytes: int
    def __new__(
        cls,
        schedule: Schedule,
        layouts: Mapping[Node, ArrayLayout],
        storage_ids: list[int],
        storage_sizes: list[int],
    ) -> AddressSpace: ...
