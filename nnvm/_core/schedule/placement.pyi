from collections.abc import Iterable, Mapping

from nnvm._core.graph.node import Node
from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.schedule import Placement, Schedule

def place_entries(
    schedule: Schedule,
    layouts: Mapping[Node, ArrayLayout],
    outputs_in_c_order: Iterable[int] = (),
    overwritable: Iterable[Node] = (),
    output_strides: Mapping[int, tuple[int, ...]] | None = None,
) -> None: ...
def place_alias(node: Node, source: Placement) -> Placement | None: ...
