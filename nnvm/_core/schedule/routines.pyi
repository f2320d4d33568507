from typing import final

from nnvm._core.backend.compiler import Compiler

@final
class Routines:
    def __new__(cls, compiler: Compiler) -> Routines: ...
