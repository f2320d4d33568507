from typing import Protocol, TypeVar, type_check_only

EXTERNAL: int
NO_STORAGE: int
UNKNOWN_SIZE: int

@type_check_only
class _Step(Protocol):
    @property
    def reads(self) -> list[int]: ...
    @property
    def writes(self) -> list[int]: ...
    @property
    def reuses(self) -> list[tuple[int, int]]: ...

_StepT = TypeVar("_StepT", bound=_Step)

def plan_storage(
    steps: list[_StepT],
    sizes: list[int],
    results: set[int],
    heirs: dict[int, int] | None = None,
    lineages: dict[int, set[int]] | None = None,
    apart: set[int] | None = None,
) -> tuple[list[int], list[int], dict[int, int]]: ...
