from typing import final

from nnvm._core.loops.target import Target

@final
class Compiler:
    target: Target
    def __new__(cls, target: Target, listings: list[tuple[str, str]] | None = None) -> Compiler: ...
