"""Where an operator is not smooth, so that the chain rule may fail there."""

import enum
from collections.abc import Callable
from typing import NamedTuple

from nnvm._core.graph.node import Entry, Node


class Kind(enum.Enum):
    KINK = enum.auto()  # It is continuous, and its rule gives the mean of the two sides.
    STEP = enum.auto()  # It jumps, and the point itself belongs to one side.
    POINT = enum.auto()  # The point is a case of its own.
    GUARD = enum.auto()  # It is smooth, but a tiny number may keep the other side off zero.


# The break is where these two are equal. None stands for zero.
Sides = tuple[Entry, Entry | None]


def _operands(node: Node) -> Sides:
    return node.inputs[0], node.inputs[1] if len(node.inputs) > 1 else None


class Break(NamedTuple):
    """`sides` gives None for a node that has no break."""

    kind: Kind
    sides: Callable[[Node], Sides | None] = _operands


KINK, STEP, POINT = map(Break, (Kind.KINK, Kind.STEP, Kind.POINT))


def at_zero_of(position: int, kind: Kind) -> Break:
    return Break(kind, lambda node: (node.inputs[position], None))
