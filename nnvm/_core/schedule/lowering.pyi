from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias, final

from nnvm._core.backend.compiler import Compiler
from nnvm._core.graph.node import Node
from nnvm._core.runtime.program import ArrayLayout, Program
from nnvm._core.runtime.task import Task
from nnvm._core.schedule.address_space import Layout
from nnvm._core.schedule.nest import Nest
from nnvm._core.schedule.schedule import Step

_LowerCall: TypeAlias = Callable[[Lowering, Layout, Step], Iterable[Nest | Task]]

def lower(
    layout: Layout,
    layouts: Mapping[Node, ArrayLayout],
    lower_call: _LowerCall,
    listings: list[tuple[str, str]] | None = None,
) -> tuple[Program, list[Node]]: ...

@final
class Lowering:
    def __new__(cls, lower_call: _LowerCall, compiler: Compiler) -> Lowering: ...
