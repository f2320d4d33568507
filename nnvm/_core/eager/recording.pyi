import enum
from contextvars import ContextVar
from typing import Any, Never, final

from typing_extensions import disjoint_base

from nnvm._core.calls.dispatch import Dispatcher
from nnvm._core.calls.storage import Origin, Storage

RECORDING: ContextVar[bool | None]

class Role(enum.IntEnum):
    CONSTANT = 0
    FIXED = 1
    VARYING = 2

@final
class Leaf(Origin):
    is_marked: bool
    grad: Any
    adds: bool
    def __new__(
        cls, is_marked: bool = False, grad: Storage | None = None, adds: bool = False
    ) -> Leaf: ...

@disjoint_base
class Step:
    port_count: int
    tie_slot: int
    saved_places: tuple[int, ...]
    varying: bytes
    pullback: Operation
    def __init__(
        self, saved_places: tuple[int, ...], varying: bytes, pullback: Operation, tie_slot: int = -1
    ) -> None: ...

@final
class Record(Origin):
    step: Any
    sources: list[Leaf | Record | None]
    ports: list[int]
    is_released: bool
    has_met_tie: bool
    saved_values: list[Any]
    leaf_values: list[Any]
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...

@final
class Operation:
    def __new__(cls, plain: Dispatcher, recorded: Dispatcher) -> Operation: ...
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

def pack(*values: Any) -> tuple[Any, ...]: ...
