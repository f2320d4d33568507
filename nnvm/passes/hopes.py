"""What a plan may count on, where its caller can plan again once that turns out to be false.

The code for the other case is then written only for the few functions that need it.
"""

import enum

import numpy as np
from numpy.typing import NDArray

from nnvm._core.graph.node import Entry
from nnvm._core.graph.values import TensorType
from nnvm.ir.regions.statements import Check
from nnvm.ir.shapes import broadcast_shapes
from nnvm.ops.elementwise import elementwise
from nnvm.ops.forms.indexing import integer_check
from nnvm.ops.region import ZERO


class Hope(enum.Enum):
    SMALL_LOGS = enum.auto()  # No log outgrows the budget, so there are no checkpoints.
    SHORT_LOOPS = enum.auto()  # An inner `while` has few rounds, so each lane can log its own.
    FINITE_PARTIALS = enum.auto()  # also of unused values, whose cotangents then need no masks
    NO_TIES = enum.auto()  # No derivative is NaN or meets a tie, so none has to be found nearby.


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


def _pass_unless_tied(x: NDArray[np.int64], fails: NDArray[np.bool]) -> NDArray[np.int64]:
    if np.any(fails):
        raise HopeDashed(Hope.NO_TIES)
    return x


unless_tied = elementwise(
    "_unless_tied",
    inputs=("x", "fails"),
    infer=lambda x, fails: TensorType(broadcast_shapes(x.shape, fails.shape), x.dtype),
    reference=_pass_unless_tied,
    scalar=lambda node: integer_check(Dasher(Hope.NO_TIES)),
    cost=2,
    doc="Passes on an integer, or has the call planned again where `fails` holds.",
)
