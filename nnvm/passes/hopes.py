"""What a plan may count on, where its caller can plan again once that turns out to be false.

The code for the other case is then written only for the few functions that need it.
"""

import enum

from nnvm._core.graph.node import Entry
from nnvm.ir.regions.statements import Check
from nnvm.ops.region import ZERO


class Hope(enum.Enum):
    SMALL_LOGS = enum.auto()  # No log outgrows the budget, so there are no checkpoints.
    SHORT_LOOPS = enum.auto()  # An inner `while` has few rounds, so each lane can log its own.
    FINITE_PARTIALS = enum.auto()  # also of unused values, whose cotangents then need no masks


class HopeDashed(BaseException):
    def __init__(self, hope: Hope) -> None:
        self.hope = hope


def check_of(hope: Hope, holds: Entry) -> Check:
    return Check(holds, ZERO, Dasher(hope))


class Dasher:
    """What a check of a hope raises with."""

    def __init__(self, hope: Hope) -> None:
        self._hope = hope

    def __call__(self, reported: int) -> HopeDashed:
        return HopeDashed(self._hope)
