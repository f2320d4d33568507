"""The windows of a pool along one axis, as formulas, so that no step here visits each of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm.ops.network.sliding import Slide

Counts = NDArray[np.int64]


class SlidingWindows(NamedTuple):
    """`overhang` is the part of the slide's padding that rounding up added, and never counts."""

    size: int
    slide: Slide
    overhang: int = 0
    counts_padding: bool = False

    @property
    def length(self) -> int:
        """How many windows there are."""
        slide = self.slide
        return (self.size + slide.before + slide.after - slide.reach) // slide.stride + 1

    def span(self, position: int) -> range:
        """The elements of the data that one window takes."""
        start = position * self.slide.stride - self.slide.before
        taps = range(start, start + self.slide.reach, self.slide.dilation)
        return taps[len(range(start, 0, taps.step)) : len(range(start, self.size, taps.step))]

    def divisors(self) -> Counts:
        """For each window the count of its elements, or one count for all."""
        slide = self.slide
        low, high = 0, self.size
        if self.counts_padding:
            low, high = -slide.before, self.size + slide.after - self.overhang
        end = (self.length - 1) * slide.stride - slide.before + slide.reach
        if low <= -slide.before and end <= high:
            return np.array([slide.kernel])
        starts = np.arange(self.length) * slide.stride - slide.before

        def taps_below(bound: int) -> Counts:
            return np.clip(-((starts - bound) // slide.dilation), 0, slide.kernel)

        counts: Counts = np.maximum(taps_below(high) - taps_below(low), 1)
        return counts


class UnevenWindows(NamedTuple):
    """Those of an adaptive pool, where their count does not divide the size."""

    size: int
    length: int

    def span(self, position: int) -> range:
        start = position * self.size // self.length
        return range(start, -(-(position + 1) * self.size // self.length))

    def bounds(self) -> tuple[Counts, Counts]:
        """The starts and the ends of all spans."""
        whole, rest = divmod(self.size, self.length)
        edges = np.arange(self.length + 1)
        floors = edges * whole + edges * rest // self.length
        return floors[:-1], (floors + (edges * rest % self.length > 0))[1:]

    def divisors(self) -> Counts:
        starts, ends = self.bounds()
        return ends - starts


Windows = SlidingWindows | UnevenWindows


def adaptive_windows(size: int, length: int) -> Windows:
    if size % length:
        return UnevenWindows(size, length)
    return SlidingWindows(size, Slide(size // length, size // length, 1, 0, 0))
