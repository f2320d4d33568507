from typing import final

from nnvm._core.loops.ir import Function

@final
class Liveness:
    def __new__(cls, function: Function) -> Liveness: ...
