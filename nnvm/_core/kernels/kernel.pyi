from typing import Never, final

import numpy as np

@final
class Kernel:
    name: str
    results: int
    may_raise: bool
    reports: bool
    core_ranks: tuple[int, ...]
    core_work: float
    core_sizes: tuple[int, ...]
    def __init__(self, *args: Never, **kwargs: Never) -> None: ...
    def with_core(
        self, ranks: tuple[int, ...], sizes: tuple[int, ...], work: float = 0.0
    ) -> Kernel: ...

def borrowed_kernel(
    ufunc: np.ufunc, dtypes: tuple[np.dtype[np.generic], ...], may_raise: bool = False
) -> Kernel: ...
