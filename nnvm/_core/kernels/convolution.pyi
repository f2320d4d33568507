from collections.abc import Sequence
from typing import final

from nnvm._core.kernels.product import FinishedTask, Product, _Finish, _Place

@final
class Depthwise(FinishedTask):
    def __new__(
        cls,
        x: _Place,
        weights: _Place,
        out: _Place,
        finish: _Finish,
        slides: Sequence[Sequence[int]],
    ) -> Depthwise: ...

@final
class Winograd(FinishedTask):
    def __new__(
        cls,
        x: _Place,
        weights: _Place,
        out: _Place,
        finish: _Finish,
        product: Product,
        size: int,
        corner: tuple[int, int],
        zeros: _Place,
        shared: _Place | None,
    ) -> Winograd: ...
