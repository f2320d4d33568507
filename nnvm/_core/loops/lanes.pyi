from typing import final

from nnvm._core.loops.ir import Function

@final
class LaneAnalysis:
    def __new__(cls, function: Function) -> LaneAnalysis: ...
