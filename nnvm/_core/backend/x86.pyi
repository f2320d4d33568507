from typing_extensions import disjoint_base

from nnvm._core.backend.backend import Backend

@disjoint_base
class X86(Backend):
    def __init__(self, vector_bytes: int, vector_registers: int) -> None: ...
