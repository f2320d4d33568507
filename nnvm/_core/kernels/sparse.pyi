from collections.abc import Callable

import numpy as np

from nnvm._core.kernels.kernel import Kernel

def sparse_product_kernel(
    dtype: np.dtype[np.generic],
    index_bytes: int,
    block: tuple[int, ...] | None,
    is_transposed: bool,
    sizes: tuple[int, ...],
    describe: Callable[[int], Exception],
) -> Kernel: ...
