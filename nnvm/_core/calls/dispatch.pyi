from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Any, final

from typing_extensions import disjoint_base

from nnvm._core.calls.tape import Tape
from nnvm._core.runtime.program import Program

DEBUG_NANS: ContextVar[bool]
FOREIGN_CLASSES: set[type]

def is_dynamic(leaf: object) -> bool: ...
def is_in_key(leaf: object) -> bool: ...

@final
class Stage:
    tape: Tape
    epilogue: Tape | None
    program: Program | None
    inputs: tuple[int, ...]
    released: tuple[int, ...]
    slot: int
    outcome: Any
    notes: Any
    branches: dict[Hashable, Stage]
    last_used: int
    def __new__(
        cls,
        tape: Tape,
        program: Program | None,
        inputs: tuple[int, ...],
        slot: int,
        notes: object,
        *,
        epilogue: Tape | None = None,
        outcome: Callable[[Any], Hashable] | None = None,
        released: tuple[int, ...] = (),
    ) -> Stage: ...
    def compute(self, values: list[Any]) -> None: ...

@disjoint_base
class Dispatcher:
    _roots: dict[Hashable, Stage]
    _plain_keys: set[Hashable]
    _plain: Callable[..., Any] | None
    _is_always_plain: bool
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def describe_arguments(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Hashable, list[Any]]: ...
