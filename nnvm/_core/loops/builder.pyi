from typing_extensions import disjoint_base

from nnvm._core.loops.ir import Function

@disjoint_base
class Builder:
    speculation_depth: int
    frame_bytes: int

@disjoint_base
class Translator:
    def __init__(self, source: Function, builder: Builder) -> None: ...
