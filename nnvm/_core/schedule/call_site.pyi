from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Node
from nnvm._core.kernels.callback import Callback, PythonCall
from nnvm._core.kernels.kernel import Kernel
from nnvm._core.runtime.task import Task
from nnvm._core.schedule.address_space import Layout
from nnvm._core.schedule.address_space import Place as Place
from nnvm._core.schedule.lowering import Lowering
from nnvm._core.schedule.nest import Nest

Job: TypeAlias = Nest | Task

@final
class CallSite:
    node: Node
    inputs: list[Place]
    outputs: list[Place]
    def __new__(cls, lowering: Lowering, layout: Layout, node: Node) -> CallSite: ...
    def workspace(self, size: int) -> tuple[int, int]: ...
    def hold(self, array: NDArray[np.generic]) -> Place: ...
    def constant(self, position: int) -> NDArray[np.generic] | None: ...
    def compact(self, place: Place, jobs: list[Job]) -> Place: ...
    def copy(self, source: Place, target: Place) -> list[Job]: ...
    def call_python(self, call: PythonCall) -> Callback: ...
    def call_kernel(self, kernel: Kernel, inputs: list[Place], outputs: list[Place]) -> Nest: ...
