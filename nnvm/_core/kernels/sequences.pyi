from collections.abc import Callable
from typing import Any

import numpy as np

from nnvm._core.kernels.kernel import Kernel

def accumulate_kernel(combine: Kernel, dtype: np.dtype[Any], length: int) -> Kernel: ...
def uniform_kernel(count: int) -> Kernel: ...
def reporting_invalid(kernel: Kernel, describe: Callable[[int], Exception]) -> Kernel: ...
