from typing import final

from nnvm._core.backend.backend import Backend
from nnvm._core.loops.builder import Builder

@final
class Expander:
    def __new__(cls, builder: Builder, backend: Backend) -> Expander: ...
