"""Maxima and averages over windows of positions.

They work on a view with the channels last, which is the order in memory after a convolution.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnvm._core.graph.node import Entry
from nnvm._core.graph.values import TensorType
from nnvm.errors import ShapeError
from nnvm.ir.dims import Dim
from nnvm.ir.dtypes import DType
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import Dims, optional
from nnvm.ops.assembly import concatenate
from nnvm.ops.elementwise import where
from nnvm.ops.fancy_indexing import ARRAY, gather
from nnvm.ops.indexing import getitem
from nnvm.ops.network.layer import FLOATS, REALS, check_rank, layer, layer_dtype, one_of
from nnvm.ops.network.pooling_windows import (
    SlidingWindows,
    UnevenWindows,
    Windows,
    adaptive_windows,
)
from nnvm.ops.network.settings import flag, positives
from nnvm.ops.network.sliding import (
    Padding,
    Slide,
    as_padding,
    channels_first,
    channels_last,
    check_margin,
    per_axis,
    reframed,
    slides_for,
    tap_slices,
)
from nnvm.ops.reductions import max_, sum_
from nnvm.ops.ufuncs import add, maximum
from nnvm.ops.views import transpose

_MOST_TAPS_IN_ONE_LOOP = 9
_MOST_NODES = 64  # for the taps or the windows of one axis
_MOST_LISTED_SHARES = 2**20  # beyond that, each axis has a factor of its own


class _Pool(NamedTuple):
    word: str
    combine: Operator
    reduce: Operator
    kinds: str

    def neutral(self, dtype: DType) -> Any:
        if self.combine is add:
            return 0
        return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


_MAX, _AVERAGE = _Pool("max", maximum, max_, REALS), _Pool("average", add, sum_, FLOATS)


def _check_data(data: TensorType) -> None:
    check_rank(data, 3, math.inf, "a batch, channels and at least one more axis")
    if data.shape is not None and 0 in data.shape[2:]:
        raise ShapeError("an axis of positions is empty")


def pooling_slides(
    sizes: Sequence[Dim],
    kernel: Sequence[int],
    strides: Sequence[int] | None,
    padding: Padding,
    dilation: Sequence[int],
    rounding: str,
    **_: Any,
) -> list[tuple[Slide, int]]:
    """Each slide, with the overhang that rounding up adds to its padding, and that overhang."""
    found = []
    for slide in slides_for(sizes, kernel, strides or kernel, dilation, padding):
        overhang = 0 if rounding == "floor" or isinstance(padding, str) else slide.stride - 1
        if rounding == "ceil":
            overhang = max(min(overhang, slide.reach - 1 - slide.after), 0)
        found.append((slide._replace(after=slide.after + overhang), overhang))
    return found


def _sliding_positions(sizes: Dims, **attrs: Any) -> list[Dim]:
    positions = []
    for (slide, overhang), size in zip(pooling_slides(sizes, **attrs), sizes, strict=True):
        slide._replace(after=slide.after - overhang).check_margins(size)
        positions.append(slide.positions(size))
    return positions


def _sliding_windows(
    sizes: Sequence[int], count_padding: bool = False, **attrs: Any
) -> list[Windows]:
    pairs = zip(sizes, pooling_slides(sizes, **attrs), strict=True)
    return [SlidingWindows(size, *slide, count_padding) for size, slide in pairs]


def _adaptive_positions(sizes: Dims, size: Sequence[int] = (1,)) -> Sequence[Dim]:
    lengths = per_axis("size", size, len(sizes))
    for old, new in zip(sizes, lengths, strict=True):
        check_margin("size", new, old)
    return lengths


def _adaptive_windows(sizes: Sequence[int], size: Sequence[int] = (1,)) -> list[Windows]:
    return list(map(adaptive_windows, sizes, per_axis("size", size, len(sizes))))


def _as_slice(span: range) -> slice:
    return slice(span.start, span.stop, span.step) if span else slice(0)


def _part(x: Entry, axis: int, span: range) -> Entry:
    return getitem(x, index=(*[slice(None)] * axis, _as_slice(span)))


def _padded(pool: _Pool, x: Entry, slides: Sequence[Slide]) -> tuple[Entry, list[int]]:
    """The data with the padding that windows meet, and the counts of windows."""
    counts = [SlidingWindows(*pair).length for pair in zip(x.shape[1:], slides, strict=False)]
    margins = [
        (slide.before, max((count - 1) * slide.stride + slide.reach - slide.before - size, 0))
        for slide, count, size in zip(slides, counts, x.shape[1:], strict=False)
    ]
    return reframed(x, margins, pool.neutral(x.dtype)), counts


def _by_taps(pool: _Pool, x: Entry, slides: Sequence[Slide]) -> Entry:
    """One elementwise operation for each element of the kernel."""
    padded, counts = _padded(pool, x, slides)
    taps = [getitem(padded, index=(slice(None), *index)) for index in tap_slices(slides, counts)]
    return functools.reduce(pool.combine, taps)


def _by_doubling(pool: _Pool, x: Entry, slides: Sequence[Slide]) -> Entry:
    """Along the last slide's axis, joins runs of 1, 2, 4, ... taps as the kernel's bits say."""
    runs, counts = _padded(pool, x, slides)
    axis, slide = len(slides), slides[-1]
    parts, start = [], 0
    for bit in range(slide.kernel.bit_length()):
        width = slide.dilation << bit
        if slide.kernel >> bit & 1:
            last = start + (counts[-1] - 1) * slide.stride
            parts.append(_part(runs, axis, range(start, last + 1, slide.stride)))
            start += width
        if slide.kernel >> bit > 1:
            size = runs.shape[axis]
            halves = range(size - width), range(width, size)
            runs = pool.combine(*(_part(runs, axis, half) for half in halves))
    return functools.reduce(pool.combine, parts)


def _by_windows(pool: _Pool, x: Entry, axis: int, spans: Sequence[range]) -> Entry:
    """One reduction for each position of the result along an axis."""
    parts = [pool.reduce(_part(x, axis, span), axis=axis, keepdims=True) for span in spans]
    return concatenate(*parts, axis=axis)


def _by_gathering(pool: _Pool, x: Entry, axis: int, windows: UnevenWindows) -> Entry:
    """One reduction of windows that are filled up to the length of the longest."""
    starts, ends = windows.bounds()
    places = starts[:, None] + np.arange((ends - starts).max())
    taken = gather(x, np.minimum(places, windows.size - 1), index=[*[slice(None)] * axis, ARRAY])
    is_inside = (places < ends[:, None]).reshape(*places.shape, *[1] * (len(x.shape) - 1 - axis))
    filled = where(is_inside, taken, np.array(pool.neutral(x.dtype), x.dtype))
    return pool.reduce(filled, axis=axis + 1)


def _along_axis(pool: _Pool, x: Entry, axis: int, windows: Windows) -> Entry:
    """In whichever way takes few nodes."""
    is_short = windows.length <= _MOST_NODES
    spans = list(map(windows.span, range(windows.length))) if is_short else []
    if isinstance(windows, UnevenWindows):
        return _by_windows(pool, x, axis, spans) if spans else _by_gathering(pool, x, axis, windows)
    if spans and len(spans) < windows.slide.kernel and all(spans):
        return _by_windows(pool, x, axis, spans)
    slides = [*[Slide(1, 1, 1, 0, 0)] * (axis - 1), windows.slide]
    return (_by_taps if windows.slide.kernel <= _MOST_NODES else _by_doubling)(pool, x, slides)


def _combined(pool: _Pool, x: Entry, by_axis: Sequence[Windows]) -> Entry:
    slides = [each.slide for each in by_axis if isinstance(each, SlidingWindows)]
    taps = math.prod(slide.kernel for slide in slides)
    if len(slides) == len(by_axis) and taps <= _MOST_TAPS_IN_ONE_LOOP:
        return _by_taps(pool, x, slides)
    if all(each.length == 1 and each.span(0) for each in by_axis):
        part = getitem(x, index=(slice(None), *(_as_slice(each.span(0)) for each in by_axis)))
        return pool.reduce(part, axis=range(1, len(by_axis) + 1), keepdims=True)
    for axis, windows in enumerate(by_axis, 1):
        x = _along_axis(pool, x, axis, windows)
    return x


def _averaged(sums: Entry, by_axis: Sequence[Windows]) -> Entry:
    divisors = np.ix_(*(each.divisors().astype(float) for each in by_axis))
    if math.prod(each.size for each in divisors) <= _MOST_LISTED_SHARES:
        divisors = (functools.reduce(np.multiply, divisors),)
    for counts in divisors:
        shares = (1 / counts).astype(sums.dtype)
        sums = sums * (shares.flat[0] if shares.min() == shares.max() else shares[..., None])
    return sums


def _pooled(pool: _Pool, data: Entry, by_axis: Sequence[Windows]) -> Entry:
    rank = len(data.shape)
    result = _combined(pool, transpose(data, axes=channels_last(rank)), by_axis)
    if pool is _AVERAGE:
        result = _averaged(result, by_axis)
    return transpose(result, axes=channels_first(rank))


def _formula(pool: _Pool, data: Any, by_axis: Sequence[Windows]) -> Any:
    initial = pool.neutral(data.dtype)
    for axis, windows in enumerate(by_axis, 2):
        spans = map(windows.span, range(windows.length))
        parts = [data[(*[slice(None)] * axis, _as_slice(span))] for span in spans]
        data = np.stack([pool.reduce.reference(x, axis=axis, initial=initial) for x in parts], axis)
    if pool is _AVERAGE:
        return data / functools.reduce(np.multiply.outer, [each.divisors() for each in by_axis])
    return data


def _pooling(
    pool: _Pool,
    name: str,
    positions: Callable[..., Sequence[Dim]],
    windows: Callable[..., list[Windows]],
    **definition: Any,
) -> Operator:
    """The two functions take the sizes of the positions and the attributes."""

    def infer(data: TensorType, **attrs: Any) -> TensorType:
        _check_data(data)
        shape = data.shape and (*data.shape[:2], *positions(data.shape[2:], **attrs))
        return TensorType(shape, layer_dtype(data, kinds=pool.kinds))

    def build(data: Entry, **attrs: Any) -> Entry:
        return _pooled(pool, data, windows(data.shape[2:], **attrs))

    def formula(data: Any, **attrs: Any) -> Any:
        return _formula(pool, data, windows(data.shape[2:], **attrs))

    return layer(name, infer=infer, build=build, formula=formula, **definition)


def _sliding(pool: _Pool, **more: Attribute) -> Operator:
    return _pooling(
        pool,
        f"{pool.word}_pool",
        _sliding_positions,
        _sliding_windows,
        attrs={
            "kernel": Attribute(positives),
            "strides": Attribute(optional(positives), None),
            "padding": Attribute(as_padding, ((0, 0),)),
            "dilation": Attribute(positives, (1,)),
            "rounding": Attribute(one_of("floor", "ceil", "ceil_all"), "floor"),
            **more,
        },
        doc=f"The {pool.word} of each window. The strides default to the kernel.",
    )


def _adaptive(pool: _Pool, prefix: str, doc: str, **attrs: Attribute) -> Operator:
    return _pooling(
        pool,
        f"{prefix}_{pool.word}_pool",
        _adaptive_positions,
        _adaptive_windows,
        attrs=attrs,
        doc=f"The {pool.word} {doc}",
    )


_IN_WINDOWS = "of each of `size` windows, which cover each axis of positions."
_OVER_ALL = "over all positions, whose axes are kept with size 1."

max_pool = _sliding(_MAX)
average_pool = _sliding(_AVERAGE, count_padding=Attribute(flag, False))
adaptive_max_pool = _adaptive(_MAX, "adaptive", _IN_WINDOWS, size=Attribute(positives))
adaptive_average_pool = _adaptive(_AVERAGE, "adaptive", _IN_WINDOWS, size=Attribute(positives))
global_max_pool = _adaptive(_MAX, "global", _OVER_ALL)
global_average_pool = _adaptive(_AVERAGE, "global", _OVER_ALL)
