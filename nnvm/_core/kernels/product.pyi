from collections.abc import Sequence
from typing import TypeAlias, final

from typing_extensions import disjoint_base

from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.runtime.task import Task

# The planner passes named tuples, which are declared in the layers above.
_Place: TypeAlias = tuple[int, int, ArrayLayout]
_Finish: TypeAlias = tuple[_Place | None, _Place | None, _Place | None, float, float]
_Axes: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]
_Left: TypeAlias = tuple[_Axes, _Axes, Sequence[int], int, int]
_Right: TypeAlias = tuple[_Axes, int, int, int, int, int, bool, bool]
_Tiles: TypeAlias = tuple[int, Sequence[tuple[int, int, int, int]], bool, int]
_Plan: TypeAlias = tuple[_Left, _Right, tuple[int, int, int], _Tiles, float]

@disjoint_base
class FinishedTask(Task): ...

@final
class Product(FinishedTask):
    def __new__(
        cls, plan: _Plan, a: _Place | None, b: _Place, out: _Place | None, finish: _Finish
    ) -> Product: ...

ROWS_AT_ONCE: int
