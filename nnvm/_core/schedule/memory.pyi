from typing import Any

EXTERNAL: int
NO_STORAGE: int
UNKNOWN_SIZE: int

def plan_storage(
    steps: list[Any], sizes: list[int], results: set[int]
) -> tuple[list[int], list[int], dict[int, int]]: ...
