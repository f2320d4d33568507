from collections.abc import Callable
from typing import Any, TypeAlias, final

from nnvm._core.calls.journal import Journal

# Its first item names the kind of result, which decides what the others are.
Outline: TypeAlias = tuple[Any, ...]
_Operands: TypeAlias = tuple[Any, ...]
Outcome: TypeAlias = tuple[
    tuple[Outline, tuple[int, ...], tuple[int, ...]],
    Any,
    tuple[tuple[object, object], ...],
    tuple[object, ...],
]

@final
class Step:
    route: frozenset[str]
    def __new__(
        cls,
        caller: Callable[[Any, _Operands, dict[str, Any]], object],
        names: tuple[str, ...],
        *,
        route: frozenset[str] | None = None,
        draws: bool = False,
        is_read: bool = False,
        is_discarded: bool = False,
        may_write: bool = False,
        may_keep: bool = False,
        watch_count: int = 0,
    ) -> Step: ...
    def __call__(self, journal: Journal | None, callee: object, *operands: object) -> Outcome: ...

def mutables_in(operands: _Operands) -> list[Any]: ...
def refill(target: object, contents: object) -> None: ...
