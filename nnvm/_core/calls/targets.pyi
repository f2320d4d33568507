from typing import Any

from numpy.typing import NDArray

def is_plainly_apart(target: NDArray[Any], *others: NDArray[Any]) -> bool: ...
def window_at(
    array: NDArray[Any], window: tuple[tuple[int, int, int], ...], shape: tuple[int, ...]
) -> NDArray[Any]: ...
def write_window(
    target: NDArray[Any],
    window: tuple[tuple[int, int, int], ...] | None,
    shape: tuple[int, ...],
    contents: object,
) -> None: ...
