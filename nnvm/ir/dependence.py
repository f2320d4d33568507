"""What operators' `dependence` rules are written with: which elements read which."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnvm._core.graph.node import Entry, Node

# Flat positions in an output, and those in an input that they read. The two broadcast.
Links = tuple[NDArray[np.intp], NDArray[np.intp]]

# `(entry, may_vary)` to its value or None. One that may vary then selects the plan.
ValueOf = Callable[[Entry, bool], NDArray[Any] | None]

# `(node, position of an input, value_of)` to its links, or to None for "all with all".
DependenceRule = Callable[[Node, int, ValueOf], Links | None]


def numbered(x: Entry) -> NDArray[np.intp]:
    """The flat position of each element of `x`."""
    return np.arange(x.type.size).reshape(x.shape)


def links_where(chosen: ArrayLike, rows: ArrayLike, columns: ArrayLike) -> Links:
    mask, targets, sources = np.broadcast_arrays(chosen, rows, columns)
    return targets[mask], sources[mask]


def is_nonzero(entry: Entry, value_of: ValueOf) -> NDArray[np.bool]:
    """Where `entry` may be other than zero, in a shape that broadcasts to its own."""
    value = value_of(entry, False)
    return np.ones((1,) * len(entry.shape), bool) if value is None else np.asarray(value) != 0
