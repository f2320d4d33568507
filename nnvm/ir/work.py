"""What an operator's `kernel` gives for a node that is more than one call of a kernel.

These say what is to be done, and `nnvm.passes.lowering` makes the tasks that do it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nnvm._core.kernels.kernel import Kernel
from nnvm.ir.regions.statements import Region
from nnvm.ir.subgraph import Subgraph

# For each axis of positions: kernel size, stride, dilation, padding before, padding after.
Slides = Sequence[tuple[int, int, int, int, int]]


class Work:
    """The base of the descriptions. Operands and results are those of the node."""


class Epilogue(NamedTuple):
    """What a product does to its sums. `terms` names the inputs that follow the two factors."""

    terms: tuple[str, ...] = ()
    low: float = -math.inf
    high: float = math.inf


@dataclass(repr=False, eq=False)
class MatrixProduct(Work):
    epilogue: Epilogue


class BorrowedMatrixProduct(Work):
    """A product that NumPy's loop does."""


@dataclass(repr=False, eq=False)
class DirectConvolution(Work):
    """On data that has been padded already."""

    epilogue: Epilogue
    slides: Slides
    groups: int


@dataclass(repr=False, eq=False)
class DepthwiseConvolution(Work):
    epilogue: Epilogue
    slides: Slides


@dataclass(repr=False, eq=False)
class WinogradConvolution(Work):
    """With constant weights, on squares of `size` results a side."""

    epilogue: Epilogue
    slides: Slides
    size: int


@dataclass(repr=False, eq=False)
class SparseProduct(Work):
    """`kernel_for(count)` multiplies the matrix by that many columns of the last input."""

    kernel_for: Callable[[int], Kernel]


@dataclass(repr=False, eq=False)
class WritePieces(Work):
    """Copies the first input to the result, and each other input to its window there."""

    windows: Sequence[tuple[tuple[int, int, int], ...]]


@dataclass(repr=False, eq=False)
class Scatter(Work):
    """Copies the first input to the result, and applies each value there at its position.

    With no kernel, the operator's form does that.
    """

    kernel: Kernel | None


@dataclass(repr=False, eq=False)
class Amend(Work):
    """The inputs after the first become the outputs, in place. Python amends them if that is true.

    `function` gets them, and the other inputs.
    """

    function: Callable[..., object]


@dataclass(repr=False, eq=False)
class Scan(Work):
    body: Subgraph
    consts: int
    carries: int
    length: int
    reverse: bool


@dataclass(repr=False, eq=False)
class While(Work):
    test: Subgraph
    body: Subgraph


@dataclass(repr=False, eq=False)
class Cond(Work):
    if_true: Subgraph
    if_false: Subgraph


@dataclass(repr=False, eq=False)
class Statements(Work):
    region: Region
