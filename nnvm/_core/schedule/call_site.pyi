from collections.abc import Callable
from typing import Any, NamedTuple, final

from numpy.typing import NDArray

from nnvm._core.graph.node import Node
from nnvm._core.kernels.kernel import Kernel
from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.runtime.task import Task

class Place(NamedTuple):
    buffer: int
    offset: int
    layout: ArrayLayout
    def through(self, window: Any, shape: tuple[int, ...]) -> Place: ...

@final
class CallSite:
    node: Node
    inputs: list[Place]
    outputs: list[Place]
    plan: Callable[..., Any]
    def workspace(self, size: int) -> tuple[int, int]: ...
    def hold(self, array: NDArray[Any]) -> Place: ...
    def constant(self, position: int) -> NDArray[Any] | None: ...
    def compact(self, place: Place, tasks: list[Task]) -> Place: ...
    def call_kernel(self, kernel: Kernel, inputs: list[Place], outputs: list[Place]) -> Task: ...
    def copy(self, source: Place, target: Place) -> list[Task]: ...
