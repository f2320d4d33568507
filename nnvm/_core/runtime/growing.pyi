from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class GrowingMemory:
    def __new__(cls, dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> GrowingMemory: ...
    def address(self) -> np.int64: ...
    def to_array(self, length: int) -> NDArray[np.generic]: ...

@final
class GrowingTable:
    def __new__(
        cls, dtype: np.dtype[np.generic], shape: tuple[int, ...], filler: bytes | None
    ) -> GrowingTable: ...
