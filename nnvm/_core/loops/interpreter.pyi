from typing import final

from nnvm._core.loops.ir import Function

@final
class Interpreter:
    frame_bytes: int
    def __new__(cls, function: Function) -> Interpreter: ...
