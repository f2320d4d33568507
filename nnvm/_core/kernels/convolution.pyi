from collections.abc import Sequence
from typing import final

from nnvm._core.kernels.product import FinishedTask, Product
from nnvm._core.schedule.call_site import Place
from nnvm.passes.lowering.products import Finish

@final
class Depthwise(FinishedTask):
    def __new__(
        cls, x: Place, weights: Place, out: Place, finish: Finish, slides: Sequence[Sequence[int]]
    ) -> Depthwise: ...

@final
class Winograd(FinishedTask):
    def __new__(
        cls,
        x: Place,
        weights: Place,
        out: Place,
        finish: Finish,
        product: Product,
        size: int,
        corner: tuple[int, int],
        zeros: Place,
        shared: Place | None,
    ) -> Winograd: ...
