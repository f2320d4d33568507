from typing import TypeVar, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnvm._core.runtime.task import Task

_Argument = TypeVar("_Argument", bound=ArrayLike)

@final
class ArrayLayout:
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    aligned: bool
    is_scalar: bool
    def __new__(
        cls,
        dtype: np.dtype[np.generic],
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        aligned: bool = True,
        is_scalar: bool = False,
    ) -> ArrayLayout: ...
    @staticmethod
    def of(value: object) -> ArrayLayout: ...
    def matches(self, value: object) -> bool: ...
    def byte_range(self) -> tuple[int, int]: ...

@final
class Program:
    inputs: tuple[ArrayLayout, ...]
    outputs: tuple[ArrayLayout, ...]
    tasks: tuple[Task, ...]
    tables: tuple[NDArray[np.generic] | ArrayLayout, ...]
    work: float
    parallel: bool
    arena_bytes: int
    scratch_bytes: int
    def run(self, arguments: list[_Argument]) -> list[NDArray[np.generic] | np.generic]: ...
    def time_tasks(self, arguments: list[_Argument]) -> NDArray[np.float64]: ...
