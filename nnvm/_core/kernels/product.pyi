from typing import final

from typing_extensions import disjoint_base

from nnvm._core.runtime.task import Task
from nnvm._core.schedule.call_site import Place
from nnvm.passes.lowering.products import Finish, ProductPlan

@disjoint_base
class FinishedTask(Task): ...

@final
class Product(FinishedTask):
    def __new__(
        cls, plan: ProductPlan, a: Place | None, b: Place, out: Place | None, finish: Finish
    ) -> Product: ...

ROWS_AT_ONCE: int
