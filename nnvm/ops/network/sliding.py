"""The geometry of a window that slides along axes, for convolution and pooling."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm.errors import ShapeError
from nnvm.ir.dims import Dim, add_dims, floor_divide_dims
from nnvm.ops.pieces import assemble
from nnvm.ops.views import canonical_window, strided

Pair = tuple[int, int]
Padding = str | tuple[Pair, ...]
Setting = TypeVar("Setting")

# Each gives ceil(size / stride) positions. An odd element of padding goes last, or first.
SAME, SAME_LOWER = "same", "same_lower"

# How much longer than its axis a padding, a stride or a window may be. Up to there, the work that
# a setting causes is bounded by that of the data, however small the file that holds it.
MOST_MARGIN = 2**16


def check_margin(name: str, value: int, size: Dim) -> None:
    if isinstance(size, int) and value > size + MOST_MARGIN:
        raise ShapeError(
            f"its {name} of {value:,} exceeds an axis of {size:,} by more than the limit of "
            f"{MOST_MARGIN:,}"
        )


def as_padding(value: Any) -> Padding:
    """A name, or for each axis a number or a pair (before, after). One number serves all axes."""
    if isinstance(value, str):
        if value not in (SAME, SAME_LOWER):
            raise ValueError(f"it is '{SAME}', '{SAME_LOWER}' or numbers")
        return value
    items = value if isinstance(value, tuple | list) else [value]
    pairs = [item if isinstance(item, tuple | list) else (item, item) for item in items]
    padding = tuple((operator.index(before), operator.index(after)) for before, after in pairs)
    if any(min(pair) < 0 for pair in padding):
        raise ValueError("it is negative")
    return padding


def per_axis(name: str, values: Sequence[Setting], rank: int) -> Sequence[Setting]:
    if len(values) not in (1, rank):
        raise ShapeError(f"{name} has {len(values)} items for {rank} axes of positions")
    return values if len(values) == rank else [values[0]] * rank


class Slide(NamedTuple):
    """Along one axis. Negative padding crops."""

    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def check_margins(self, size: Dim) -> None:
        check_margin("stride", self.stride, size)
        check_margin("dilation", self.dilation, size)
        check_margin("padding", max(self.before, self.after), size)

    def positions(self, size: Dim) -> Dim:
        spare = add_dims([size, self.before + self.after - self.reach])
        if isinstance(spare, int) and spare < 0:
            raise ShapeError(f"a window of {self.reach} does not fit an axis of {size}, as padded")
        return add_dims([floor_divide_dims(spare, self.stride), 1])


def slides_for(
    sizes: Sequence[Dim],
    kernel: Sequence[int],
    strides: Sequence[int],
    dilation: Sequence[int],
    padding: Padding,
) -> list[Slide]:
    """Where a size is not known, named padding gives the right count of positions but no more."""
    rank = len(sizes)
    settings = zip(
        per_axis("kernel", kernel, rank),
        per_axis("strides", strides, rank),
        per_axis("dilation", dilation, rank),
        strict=True,
    )
    bare = [Slide(*each, 0, 0) for each in settings]
    if isinstance(padding, str):
        pairs: Sequence[Pair] = [_same(*each, padding) for each in zip(bare, sizes, strict=True)]
    else:
        pairs = per_axis("padding", padding, rank)
    return [Slide(*slide[:3], *pair) for slide, pair in zip(bare, pairs, strict=True)]


def _same(slide: Slide, size: Dim, name: str) -> Pair:
    last = (size - 1) % slide.stride if isinstance(size, int) else 0
    return split_padding(max(slide.reach - 1 - last, 0), name)


def split_padding(total: int, name: str) -> Pair:
    smaller, larger = total // 2, total - total // 2
    return (smaller, larger) if name == SAME else (larger, smaller)


def reframed(x: Entry, margins: Sequence[Pair], fill: Any = 0) -> Entry:
    """`x` with `(before, after)` elements more, or fewer, along each axis after the first."""
    margins = [(0, 0), *margins, *[(0, 0)] * (len(x.shape) - 1 - len(margins))]
    shape = [size + sum(pair) for size, pair in zip(x.shape, margins, strict=True)]
    kept = [
        max(size + min(before, 0) + min(after, 0), 0)
        for size, (before, after) in zip(x.shape, margins, strict=True)
    ]
    if tuple(kept) != x.shape:
        x = strided(x, kept, [(axis, max(-pair[0], 0), 1) for axis, pair in enumerate(margins)])
    if kept == shape:
        return x
    return laid_out(x, shape, [max(before, 0) for before, _ in margins], [1] * len(shape), fill)


def laid_out(
    x: Entry, shape: Sequence[int], starts: Sequence[int], steps: Sequence[int], fill: Any = 0
) -> Entry:
    """An array of `fill` with `x` in it, from `starts` on and `steps` apart."""
    window = canonical_window(x.shape, zip(range(len(shape)), starts, steps, strict=True))
    return assemble(np.array(fill, x.dtype), x, shape=shape, windows=[window])


def tap_slices(slides: Sequence[Slide], positions: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """For each element of the kernel in C order, the slices of the padded axes that it meets."""
    by_axis = [
        [
            slice(start, start + (count - 1) * slide.stride + 1, slide.stride)
            for start in range(0, slide.reach, slide.dilation)
        ]
        for slide, count in zip(slides, positions, strict=True)
    ]
    return itertools.product(*by_axis)


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def channels_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]
