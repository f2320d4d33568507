"""Evaluates a function and its derivatives at points near the one that they were asked for."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Array = NDArray[np.generic]
Vector = NDArray[np.inexact]
Program = Callable[[Sequence[Array]], list[Array]]

RATIO = 4.0  # of a step to the next shorter one
LONGEST = 0.03  # of the first of three steps, unless all the arguments are zero
_TINY = 1e-4  # An item below this may be a rounded zero, and then tells nothing of the scale.


class Outline(NamedTuple):
    """What the function itself does at a point."""

    counts: NDArray[np.int64]  # of the ties at each site
    decisions: list[Array]
    values: Vector


class Programs(NamedTuple):
    """Both take all the operands, of which the first `moved` are differentiated by."""

    derivatives: Program
    outline: Callable[[Sequence[Array]], Outline]
    moved: int


class Point(NamedTuple):
    """`step` is relative, and has the sign of the side. Directions have numbers."""

    step: float
    direction: int = 0


HERE = Point(0.0)
_NOTHING = np.zeros(0)


def flattened(arrays: Sequence[Array]) -> Vector:
    """In double precision."""
    vector: Vector = np.concatenate([_NOTHING, *arrays], axis=None)
    return vector


@functools.lru_cache(32)
def _weights(shape: tuple[int, ...], is_complex: bool, seed: tuple[int, int]) -> Vector:
    """All positive, so that one side stays inside a domain that ends at zero."""
    parts = np.random.default_rng(seed).uniform(0.1, 1.9, (1 + is_complex, *shape))
    weights: Vector = parts[0] + 1j * parts[1] if is_complex else parts[0]
    return weights


def attempted(program: Callable[[Sequence[Array]], T], operands: Sequence[Array]) -> T | None:
    """A point at which a program raises is outside the domain."""
    try:
        return program(operands)
    except Exception:
        return None


class Neighbourhood:
    """Each item moves in proportion to its size. One up to `smallest` moves as if it were 1."""

    def __init__(self, programs: Programs, operands: Sequence[Array], smallest: float = 0) -> None:
        self._programs, self._operands, self._smallest = programs, operands, smallest
        moved = operands[: programs.moved]
        self._sizes = np.abs(flattened(moved))
        self._scales = np.where((self._sizes > smallest) & (self._sizes < np.inf), self._sizes, 1)
        self.length = len(self._sizes)
        self.precision = max(float(np.finfo(x.dtype).eps) for x in moved)  # type: ignore[type-var]
        self.middle_step = self.precision ** (1 / 3)
        rungs = math.floor(math.log(LONGEST / self.middle_step, RATIO))
        # Ties have to be left behind within this distance.
        self.probes = self.on_both_sides(self.middle_step * RATIO**rungs)
        self._outlines: dict[Point, Outline | None] = {}
        self._derivatives: dict[Point, Vector | None] = {}

    @property
    def reach(self) -> float:
        return float(self._scales.max(initial=0))

    @property
    def are_tiny(self) -> NDArray[np.bool]:
        return (self._sizes > self._smallest) & (self._sizes <= _TINY)

    @property
    def are_zeros(self) -> NDArray[np.bool]:
        return self._sizes <= self._smallest

    def coarser(self) -> "Neighbourhood":
        return Neighbourhood(self._programs, self._operands, _TINY)

    def moving_only(self, chosen: NDArray[np.bool]) -> "Neighbourhood":
        other = Neighbourhood(self._programs, self._operands, self._smallest)
        other._scales, other._outlines[HERE] = self._scales * chosen, self.outline(HERE)
        return other

    @staticmethod
    def on_both_sides(step: float) -> list[Point]:
        return [Point(step), Point(-step)]

    def count_on_both_sides(self, count: int) -> int:
        """How many of so many ties there are at most, at the probes."""
        counts = []
        for there in filter(None, map(self.outline, self.probes if count else ())):
            counts.append(int(there.counts.sum()))
            if counts[-1] >= count:
                return count
        return max(counts, default=count)

    def _arguments(self, point: Point) -> list[Array]:
        arguments, start = list(self._operands), 0
        for number, x in enumerate(arguments[: self._programs.moved] if point.step else ()):
            scales = self._scales[start : start + x.size].reshape(x.shape)
            weights = _weights(x.shape, x.dtype.kind == "c", (number, point.direction))
            arguments[number] = np.asarray(np.add(x, point.step * scales * weights), x.dtype)
            start += x.size
        return arguments

    def outline(self, point: Point) -> Outline | None:
        if point not in self._outlines:
            self._outlines[point] = attempted(self._programs.outline, self._arguments(point))
        return self._outlines[point]

    def derivatives(self, point: Point) -> Vector | None:
        if point not in self._derivatives:
            found = attempted(self._programs.derivatives, self._arguments(point))
            self._derivatives[point] = None if found is None else flattened(found)
        return self._derivatives[point]

    def forget_derivatives(self, kept: Sequence[float]) -> None:
        """All but those at the steps of these sizes, as each may be large."""
        self._derivatives = {x: y for x, y in self._derivatives.items() if abs(x.step) in kept}
