"""The memory in which the way forward leaves values for the way back."""

import functools
import math
import os
from typing import NamedTuple

from nnvm._core.graph.node import Entry
from nnvm._support.cgroups import memory_limit
from nnvm.ir.dtypes import DType
from nnvm.ir.regions.statements import Allocate, Block, Buffer, Reserve, Shape, Store, View
from nnvm.ops.gather import INDEX
from nnvm.ops.region import ZERO, integer, row_of, whole

# More would save little time, and would not wait for the next call with its pages in place.
_LARGEST_BUDGET, _SMALLEST_BUDGET, _SHARE_OF_MEMORY = 192 * 2**20, 8 * 2**20, 32


@functools.cache
def log_budget() -> int:
    """The bytes that one loop may log before it takes checkpoints."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    share = min(memory, memory_limit() or memory) // _SHARE_OF_MEMORY
    return max(min(share, _LARGEST_BUDGET), _SMALLEST_BUDGET)


def _row_bytes(tapes: dict[Buffer, int]) -> int:
    return sum(rows * math.prod(x.shape[1:]) * x.dtype.itemsize for x, rows in tapes.items())


class Stack(NamedTuple):
    """Tapes that grow together, each by so many rows at a time. `top` counts those times."""

    top: Buffer
    tapes: dict[Buffer, int]

    @classmethod
    def of(cls, tapes: dict[Buffer, int]) -> "Stack":
        return cls(Buffer(INDEX, ()), {tape.let_grow(): rows for tape, rows in tapes.items()})

    @property
    def row_bytes(self) -> int:
        return _row_bytes(self.tapes)

    def reserving(self, count: Entry) -> Block:
        return [Reserve(tape, None, count * integer(rows)) for tape, rows in self.tapes.items()]

    def moving_top(self, count: Entry) -> Store:
        return Store(whole(self.top), count, is_safe=True)


class Log:
    """What one run of a scope leaves. `row` numbers those runs, as the loops around will define.

    `tapes` has the rows that a run takes in each, and `stacks` are for inner loops of any length.
    """

    def __init__(self, row: Entry) -> None:
        self.row = row
        self.tapes: dict[Buffer, int] = {}
        self.stacks: list[Stack] = []

    @property
    def row_bytes(self) -> int:
        return _row_bytes(self.tapes)

    def new_place(self, dtype: DType, shape: Shape) -> View:
        """It takes memory once it is added."""
        return row_of(Buffer(dtype, (1, *shape)), self.row)

    def add(self, place: View) -> None:
        self.tapes[place.buffer] = 1

    def absorb(self, inner: "Log", runs: int) -> None:
        self.tapes.update({tape: rows * runs for tape, rows in inner.tapes.items()})
        self.stacks += inner.stacks

    def declarations(self) -> Block:
        """For a scope that is reversed before it runs again."""
        for tape, rows in self.tapes.items():
            tape.shape, tape.is_log = (max(rows, 1), *tape.shape[1:]), True
        return [*map(Allocate, self.tapes), *(Allocate(x.top, ZERO) for x in self.stacks)]
