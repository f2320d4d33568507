from collections.abc import Callable
from typing import Any

from nnvm._core.calls.storage import Storage
from nnvm._core.graph.node import Op

class Operand(Storage):
    def _apply(self, op: Op, operands: tuple[Any, ...]) -> Any: ...
    def _operate(self, op: Op, operands: tuple[Any, ...]) -> Any: ...

def binary_methods(
    op: Op,
) -> tuple[Callable[[Operand, object], Any], Callable[[Operand, object], Any]]: ...
def unary_method(op: Op) -> Callable[[Operand], Any]: ...
