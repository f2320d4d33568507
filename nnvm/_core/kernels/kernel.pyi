from typing import Any, Never, final

import numpy as np

@final
class Kernel:
    name: str
    signature: str
    results: int
    may_raise: bool
    reports: bool
    walks_rows: bool
    prefetches: bool
    core_ranks: tuple[int, ...]
    core_work: float
    core_sizes: tuple[int, ...]
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def with_core(
        self, ranks: tuple[int, ...], sizes: tuple[int, ...], work: float = 0.0
    ) -> Kernel: ...

def tuned_kernel(name: str, signature: str) -> Kernel | Any: ...
def borrowed_kernel(
    ufunc: np.ufunc, dtypes: tuple[np.dtype[Any], ...], may_raise: bool = False
) -> Kernel: ...
