"""The primitive behind every convolution and its derivatives.

Its data has the axes (batch, *positions, channels), so that vectors run along the channels. Its
weights have (*kernel, channels of a group, filters).
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType, format_shape
from nnvm._support.integers import ceil_div
from nnvm.errors import DTypeError, PassError, ShapeError
from nnvm.ir import work
from nnvm.ir.axes import Axes, whole
from nnvm.ir.derivatives import Cotangent, Pullback
from nnvm.ir.operator import Access, Attribute, Operator
from nnvm.ops.epilogues import Product, epilogue_of
from nnvm.ops.indexing import getitem
from nnvm.ops.network.convolution_methods import is_depthwise, winograd_size
from nnvm.ops.network.settings import positive, positives
from nnvm.ops.network.sliding import (
    Slide,
    as_padding,
    laid_out,
    reframed,
    slides_for,
    tap_slices,
)
from nnvm.ops.views import broadcast_to, is_constant, reshape, transpose

MOST_AXES = 3
_LARGEST_SETTING = 2**40  # so that no offset in bytes overflows


def slides_of(x: Any, w: Any, attrs: Mapping[str, Any]) -> list[Slide]:
    settings = attrs["strides"], attrs["dilation"], attrs["padding"]
    return slides_for(x.shape[1:-1], w.shape[:-2], *settings)


def correlate(x: Entry, w: Entry, slides: Sequence[Slide], groups: int) -> Entry:
    """The primitive, after whatever cropping the slides ask for."""
    shape = [slide.positions(size) for slide, size in zip(slides, x.shape[1:], strict=False)]
    x = reframed(x, [(min(slide.before, 0), min(slide.after, 0)) for slide in slides])
    if 0 in (*x.shape, *w.shape):
        return broadcast_to(np.zeros((), x.dtype), shape=(x.shape[0], *shape, w.shape[-1]))
    return correlation(
        x,
        w,
        strides=[slide.stride for slide in slides],
        dilation=[slide.dilation for slide in slides],
        padding=[(max(slide.before, 0), max(slide.after, 0)) for slide in slides],
        groups=groups,
    )


def _infer(x: TensorType, w: TensorType, **attrs: Any) -> TensorType:
    if not (x.is_static and w.is_static):
        return TensorType(None, x.dtype)
    if x.dtype != w.dtype or x.dtype.char not in "fd":
        raise DTypeError(f"it takes float32 or float64 twice, not {x.dtype} and {w.dtype}")
    fits = 3 <= len(x.shape) == len(w.shape) <= MOST_AXES + 2 and x.size and w.size
    if not fits or x.shape[-1] != w.shape[-2] * attrs["groups"] or w.shape[-1] % attrs["groups"]:
        raise ShapeError(f"weights of {format_shape(w.shape)} do not suit {format_shape(x.shape)}")
    slides = slides_of(x, w, attrs)
    if max(max(slide) for slide in slides) > _LARGEST_SETTING:
        raise ShapeError(f"a stride, dilation or padding is over {_LARGEST_SETTING:,}")
    positions = map(Slide.positions, slides, x.shape[1:])
    return TensorType((x.shape[0], *positions, w.shape[-1]), x.dtype)


def _reference(x: Any, w: Any, **attrs: Any) -> Any:
    slides, groups = slides_of(x, w, attrs), attrs["groups"]
    shape = _infer(TensorType(x.shape, x.dtype), TensorType(w.shape, w.dtype), **attrs).shape
    padded = np.pad(x, [(0, 0), *(slide[3:] for slide in slides), (0, 0)])
    padded = padded.reshape(*padded.shape[:-1], groups, -1)
    by_tap = w.reshape(-1, w.shape[-2], groups, w.shape[-1] // groups)
    taps = zip(tap_slices(slides, shape[1:-1]), by_tap, strict=True)
    total = sum(np.einsum("...gc,cgf->...gf", padded[:, *index], each) for index, each in taps)
    return np.reshape(total, shape)


def spread_back(
    g: Entry, w: Entry, slides: Sequence[Slide], groups: int, sizes: Sequence[int]
) -> Entry:
    """The transpose of `correlate` in its data, which had these `sizes` of positions.

    The positions within one stride become channels, so that no zeros are multiplied.
    """
    rank = len(slides)
    # A lone window moves nowhere, so a stride beyond it would only add channels of zeros.
    slides = [
        slide._replace(stride=min(slide.stride, slide.reach + max(slide.before, 0)))
        if count == 1
        else slide
        for slide, count in zip(slides, g.shape[1:], strict=False)
    ]
    phases = [slide.stride for slide in slides]
    weights = _phases_as_filters(w, slides, groups)
    back, margins = [], []
    for slide, taps, size, count in zip(slides, weights.shape, sizes, g.shape[1:], strict=False):
        first, last = slide.before // slide.stride, (slide.before + size - 1) // slide.stride
        inner = Slide(taps, 1, slide.dilation if slide.stride == 1 else 1, 0, 0)
        back.append(inner._replace(before=inner.reach - 1 - first, after=last + 1 - count))
        skipped = slide.before % slide.stride
        margins.append((-skipped, size + skipped - (last + 1 - first) * slide.stride))
    packed = correlate(g, weights, back, groups)
    batch, *steps, _ = packed.shape
    apart = reshape(packed, shape=(batch, *steps, groups, *phases, w.shape[-2]))
    interleaved = [axis for n in range(rank) for axis in (1 + n, rank + 2 + n)]
    ordered = transpose(apart, axes=[0, *interleaved, rank + 1, 2 * rank + 2])
    whole = [count * phase for count, phase in zip(steps, phases, strict=True)]
    return reframed(reshape(ordered, shape=(batch, *whole, groups * w.shape[-2])), margins)


def _phases_as_filters(w: Entry, slides: Sequence[Slide], groups: int) -> Entry:
    rank, (channels, filters) = len(slides), w.shape[-2:]
    spacing = [1 if slide.stride == 1 else slide.dilation for slide in slides]
    taps = [s.kernel if s.stride == 1 else ceil_div(s.reach, s.stride) for s in slides]
    whole = [count * slide.stride for count, slide in zip(taps, slides, strict=True)]
    if tuple(whole) != w.shape[:-2]:
        w = laid_out(w, (*whole, channels, filters), [0] * (rank + 2), [*spacing, 1, 1])
    split = [n for count, slide in zip(taps, slides, strict=True) for n in (count, slide.stride)]
    apart = reshape(w, shape=(*split, channels, groups, filters // groups))
    order = [*range(0, 2 * rank, 2), 2 * rank + 2, 2 * rank + 1, *range(1, 2 * rank, 2), 2 * rank]
    flipped = getitem(transpose(apart, axes=order), index=(slice(None, None, -1),) * rank)
    phases = math.prod(slide.stride for slide in slides)
    return reshape(flipped, shape=(*taps, filters // groups, groups * phases * channels))


def _weight_gradient(x: Entry, g: Entry, slides: Sequence[Slide], groups: int) -> Entry:
    """The batch takes the part of the channels, and the strides that of the dilation."""
    batch, *sizes, channels = x.shape
    inner = range(1, len(sizes) + 1)
    apart = reshape(x, shape=(batch, *sizes, groups, channels // groups))
    swapped = transpose(apart, axes=[-1, *inner, -2, 0])
    data = reshape(swapped, shape=(channels // groups, *sizes, groups * batch))
    across = []
    for slide, size, count in zip(slides, sizes, g.shape[1:], strict=False):
        after = slide.reach + (count - 1) * slide.stride - size - slide.before
        across.append(Slide(count, slide.dilation, slide.stride, slide.before, after))
    result = correlate(data, transpose(g, axes=[*inner, 0, -1]), across, groups)
    return transpose(result, axes=[*inner, 0, -1])


def _pull(cotangent: Cotangent, node: Node, position: int) -> Cotangent:
    (x, w), g, groups = node.inputs, cotangent.settled(), node.attrs["groups"]
    slides = slides_of(x, w, node.attrs)
    if position:
        return Cotangent(_weight_gradient(x, g, slides, groups))
    return Cotangent(spread_back(g, w, slides, groups, x.shape[1:-1]))


def _batch(node: Node, inputs: Sequence[Entry], batched: Sequence[bool], size: int) -> Any:
    if batched[1] or not size:
        return None
    merged = reshape(inputs[0], shape=(-1, *node.inputs[0].shape[1:]))
    return reshape(node.with_inputs((merged, inputs[1])), shape=(size, *node.shape))


def _winograd_size(node: Node) -> int:
    x, w = node.inputs[:2]
    if node.dtype != np.float32 or node.attrs["groups"] > 1 or not is_constant(w):
        return 0
    return winograd_size(node.shape, x.shape[-1], slides_of(x, w, node.attrs))


def _lower(node: Node) -> Entry | None:
    """A plain product needs its data padded, which fuses with the work before it."""
    x, w = node.inputs
    padding = [(slide.before, slide.after) for slide in slides_of(x, w, node.attrs)]
    if not any(map(any, padding)) or is_depthwise(w.shape, node.attrs["groups"]):
        return None
    if _winograd_size(node):
        return None
    return correlation(reframed(x, padding), w, **(node.attrs | {"padding": 0}))


def _kernel(node: Node) -> work.Work:
    x, w, *_ = node.inputs
    slides, groups = slides_of(x, w, node.attrs), node.attrs["groups"]
    if is_depthwise(w.shape, groups):
        return work.DepthwiseConvolution(epilogue_of(node), slides)
    if size := _winograd_size(node):
        return work.WinogradConvolution(epilogue_of(node), slides, size)
    if any(slide.before or slide.after for slide in slides):
        raise node.blame(PassError("its data has not been padded"))
    return work.DirectConvolution(epilogue_of(node), slides, groups)


def _axes(node: Node) -> Axes:
    by_sample = (0, *whole(node.shape[1:]))
    return Axes(
        node.shape[:1], [by_sample, *(whole(x.shape) for x in node.inputs[1:])], [by_sample]
    )


correlation: Operator = Product(
    "_correlation",
    inputs=("x", "w"),
    attrs={
        "strides": Attribute(positives),
        "dilation": Attribute(positives),
        "padding": Attribute(as_padding),
        "groups": Attribute(positive),
    },
    infer=_infer,
    reference=_reference,
    derivative=Pullback(_pull),
    batch=_batch,
    lower=_lower,
    kernel=_kernel,
    access=Access(axes=_axes),
    may_reassociate=True,
)
