from typing_extensions import disjoint_base

from nnvm._core.backend.registers import Allocator

@disjoint_base
class Backend(Allocator):
    vector_bytes: int
    def machine_code(self) -> bytes: ...
