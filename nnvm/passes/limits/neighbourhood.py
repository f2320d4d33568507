"""Evaluates a function and its derivatives at points near the one that they were asked for."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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


def flattened(arrays: Sequence[Array]) -> Vector:
    """In double precision."""
    vector: Vector = np.concatenate([np.zeros(0), *map(np.ravel, arrays)])
    return vector


@functools.lru_cache(8)
def _weights(shape: tuple[int, ...], is_complex: bool, seed: tuple[int, int]) -> Vector:
    """All positive, so that one side stays inside a domain that ends at zero."""
    parts = np.random.default_rng(seed).uniform(0.1, 1.9, (1 + is_complex, *shape))
    weights: Vector = parts[0] + 1j * parts[1] if is_complex else parts[0]
    return weights


class Neighbourhood:
    """A point at which a program raises is outside the domain, and has None for its results."""

    def __init__(self, programs: Programs, operands: Sequence[Array], smallest: float = 0) -> None:
        """An item up to `smallest` moves as if it were 1."""
        self._programs, self._operands = programs, operands
        moved = operands[: programs.moved]
        sizes = [np.where(np.isfinite(x), np.abs(x), 0.0) for x in moved]
        self._scales = [np.where(size > smallest, size, 1) for size in sizes]
        self.precision = max(float(np.finfo(x.dtype).eps) for x in moved)  # type: ignore[type-var]
        self.middle_step = self.precision ** (1 / 3)
        longest = self.middle_step * RATIO ** math.floor(
            math.log(LONGEST / self.middle_step, RATIO)
        )
        self.probes = [Point(longest), Point(-longest)]  # as far as ties have to be left behind
        self.reach = max(float(x.max(initial=0)) for x in self._scales)
        self.has_tiny = any(np.any((size > 0) & (size <= _TINY)) for size in sizes)
        self.has_zeros = any(np.any(size <= smallest) for size in sizes)
        self.has_only_zeros = all(np.all(size <= smallest) for size in sizes)
        self._outlines: dict[Point, Outline | None] = {}
        self._derivatives: dict[Point, Vector | None] = {}

    def coarser(self) -> "Neighbourhood":
        return Neighbourhood(self._programs, self._operands, _TINY)

    def with_data_moving(self) -> "Neighbourhood":
        """The operands that are floats come first."""
        moved = sum(x.dtype.kind in "fc" for x in self._operands)
        return Neighbourhood(self._programs._replace(moved=moved), self._operands)

    def _arguments(self, point: Point) -> list[Array]:
        arguments = list(self._operands)
        for number, scale in enumerate(self._scales if point.step else ()):
            x = arguments[number]
            weights = _weights(x.shape, x.dtype.kind == "c", (number, point.direction))
            arguments[number] = np.asarray(np.add(x, point.step * scale * weights), x.dtype)
        return arguments

    def outline(self, point: Point) -> Outline | None:
        if point not in self._outlines:
            try:
                self._outlines[point] = self._programs.outline(self._arguments(point))
            except Exception:
                self._outlines[point] = None
        return self._outlines[point]

    def derivatives(self, point: Point) -> Vector | None:
        if point not in self._derivatives:
            try:
                self._derivatives[point] = flattened(
                    self._programs.derivatives(self._arguments(point))
                )
            except Exception:
                self._derivatives[point] = None
        return self._derivatives[point]

    def forget_derivatives(self, kept: Sequence[float]) -> None:
        """All but those at the steps of these sizes, as each may be large."""
        self._derivatives = {x: y for x, y in self._derivatives.items() if abs(x.step) in kept}
