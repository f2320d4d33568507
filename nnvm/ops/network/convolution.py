"""Convolution layers, plain and transposed, along one to three axes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnvm._core.graph.node import Entry, Node
from nnvm._core.graph.values import TensorType, format_shape
from nnvm.errors import DTypeError, ShapeError
from nnvm.ir.dims import Dim, add_dims, floor_divide_dims, multiply_dims
from nnvm.ir.dtypes import DType, result_dtype
from nnvm.ir.operator import Attribute, Operator
from nnvm.ir.shapes import merge_shapes, optional, sizes
from nnvm.ops.elementwise import cast
from nnvm.ops.network.correlation import MOST_AXES, correlate, spread_back
from nnvm.ops.network.layer import type_of, widened
from nnvm.ops.network.settings import check_weights, flag, positive, positives
from nnvm.ops.network.sliding import (
    Slide,
    as_padding,
    channels_first,
    channels_last,
    check_margin,
    per_axis,
    slides_for,
    split_padding,
)
from nnvm.ops.views import transpose

_INPUTS = ("data", "weight", "bias")


def _per_group(count: Dim, groups: int, what: str) -> Dim:
    if isinstance(count, int) and count % groups:
        raise ShapeError(f"{count} {what} do not divide into {groups} groups")
    return floor_divide_dims(count, groups)


def _expected_weights(
    data: TensorType, weight: TensorType, *_: TensorType, transposed: bool, **attrs: Any
) -> list[Any]:
    known, groups, filters = data.shape or weight.shape, attrs["groups"], attrs["filters"]
    if known is None:
        return [None, TensorType(None, data.dtype), TensorType((filters,), data.dtype)]
    if not 1 <= len(known) - 2 <= MOST_AXES:
        raise ShapeError(
            f"it takes a batch, channels and one to three axes, not {format_shape(known)}"
        )
    if filters is None and weight.shape is not None and len(weight.shape) > 1:
        filters = multiply_dims([weight.shape[1], groups]) if transposed else weight.shape[0]
    channels = data.shape[1] if data.shape else None
    shares = _per_group(channels, groups, "channels"), _per_group(filters, groups, "filters")
    leading = (channels, shares[1]) if transposed else (filters, shares[0])
    kernel = per_axis("kernel", attrs["kernel"] or (None,), len(known) - 2)
    return [None, TensorType((*leading, *kernel), data.dtype), TensorType((filters,), data.dtype)]


def _result_dtype(*types: TensorType) -> DType | None:
    dtype = result_dtype(*types)
    if dtype is not None and dtype.char not in "efd":
        raise DTypeError(f"it works in float16, float32 or float64, not {dtype}; use .astype")
    return dtype


def _slides(
    positions: Sequence[Dim], kernel: Sequence[int], attrs: Any, is_transposed: bool = False
) -> list[Slide]:
    if 0 in kernel:
        raise ShapeError("the kernel has no elements")
    slides = slides_for(positions, kernel, attrs["strides"], attrs["dilation"], attrs["padding"])
    for slide, size in zip(slides, positions, strict=True):
        # A full convolution pads by the kernel, and a transposed one crops what strides add.
        room = multiply_dims([size, slide.stride]) if is_transposed else size
        check_margin("stride", slide.stride, add_dims([size, slide.kernel]))
        slide.check_margins(add_dims([room, slide.kernel]))
    return slides


def transposed_slides(
    positions: Sequence[Dim], kernel: Sequence[int], attrs: Any
) -> tuple[list[Slide], list[Dim]]:
    """The slides of the convolution that this one is the transpose of, and that one's sizes."""
    extras = per_axis("output_padding", attrs["output_padding"], len(positions))
    slides: list[Slide] = []
    results: list[Dim] = []
    for slide, size, extra in zip(
        _slides(positions, kernel, attrs, is_transposed=True), positions, extras, strict=True
    ):
        check_margin("output_padding", extra, size)
        overhang = slide.reach + extra - slide.stride
        before, after = slide.before, slide.after
        if isinstance(attrs["padding"], str):
            before, after = split_padding(overhang, attrs["padding"])
        result = add_dims([multiply_dims([size, slide.stride]), overhang - before - after])
        if size == 0 or (isinstance(result, int) and result < 1):
            raise ShapeError(f"an axis of {size} leaves no positions once the padding is removed")
        slides.append(slide._replace(before=before, after=after))
        results.append(result)
    return slides, results


def _infer(data: TensorType, *weights: TensorType, transposed: bool, **attrs: Any) -> TensorType:
    expected = _expected_weights(data, *weights, transposed=transposed, **attrs)[1:]
    check_weights(data, _INPUTS[1:], weights, expected)
    weight, dtype = merge_shapes(weights[0].shape, expected[0].shape), _result_dtype(data, *weights)
    if weight is None:
        return TensorType(None, dtype)
    batch, _, *positions = data.shape or (None,) * len(weight)
    kernel = [size for size in weight[2:] if isinstance(size, int)]
    if len(kernel) < len(positions):
        positions = [None] * len(positions)
    elif transposed:
        positions = transposed_slides(positions, kernel, attrs)[1]
    else:
        positions = list(map(Slide.positions, _slides(positions, kernel, attrs), positions))
    return TensorType((batch, *expected[1].shape, *positions), dtype)


def _decompose(node: Node, transposed: bool) -> Entry:
    working = np.promote_types(node.dtype, np.float32)
    data, weight, *bias = (cast(x, working) for x in node.inputs)
    rank, groups = len(data.shape), node.attrs["groups"]
    x = transpose(data, axes=channels_last(rank))
    w = transpose(weight, axes=[*range(2, rank), 1, 0])
    if transposed:
        slides, _ = transposed_slides(data.shape[2:], weight.shape[2:], node.attrs)
        result = spread_back(x, w, slides, groups, node.shape[2:])
    else:
        result = correlate(x, w, _slides(data.shape[2:], weight.shape[2:], node.attrs), groups)
    return cast(
        transpose(result + bias[0] if bias else result, axes=channels_first(rank)), node.dtype
    )


def _reference(*values: Any, transposed: bool, **attrs: Any) -> Any:
    known = _infer(*map(type_of, values), transposed=transposed, **attrs)
    data, weight, *bias = map(widened, values)
    geometry = data.shape[2:], weight.shape[2:], attrs
    slides = transposed_slides(*geometry)[0] if transposed else _slides(*geometry)
    result = np.zeros(known.shape)
    x, y, w = (
        _in_groups(a, axis, attrs["groups"]) for a, axis in ((data, 1), (result, 1), (weight, 0))
    )
    narrow, wide = (data, result) if transposed else (result, data)
    for tap in np.ndindex(weight.shape[2:]):
        pairs = map(_meeting, slides, tap, narrow.shape[2:], wide.shape[2:])
        few, many = ((..., *np.ix_(*each)) for each in zip(*pairs, strict=True))
        if transposed:
            y[many] += np.einsum("ngc...,gcf->ngf...", x[few], w[..., *tap])
        else:
            y[few] += np.einsum("ngc...,gfc->ngf...", x[many], w[..., *tap])
    return (result + sum(b.reshape(len(b), *[1] * len(slides)) for b in bias)).astype(known.dtype)


def _in_groups(x: Any, axis: int, groups: int) -> Any:
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def _meeting(slide: Slide, tap: int, count: int, size: int) -> tuple[Any, Any]:
    """The windows in which an element of the kernel meets the data, and where it does."""
    places = np.arange(count) * slide.stride + tap * slide.dilation - slide.before
    (windows,) = np.nonzero((places >= 0) & (places < size))
    return windows, places[windows]


def _layer(name: str, transposed: bool, doc: str, **more: Attribute) -> Operator:
    return Operator(
        name,
        inputs=_INPUTS,
        attrs={
            "filters": Attribute(optional(positive), None),
            "kernel": Attribute(optional(positives), None),
            "strides": Attribute(positives, (1,)),
            "padding": Attribute(as_padding, ((0, 0),)),
            "dilation": Attribute(positives, (1,)),
            "groups": Attribute(positive, 1),
            "use_bias": Attribute(flag, True),
            **more,
        },
        used_inputs=lambda use_bias, **_: _INPUTS if use_bias else _INPUTS[:-1],
        infer=functools.partial(_infer, transposed=transposed),
        hint_inputs=functools.partial(_expected_weights, transposed=transposed),
        reference=functools.partial(_reference, transposed=transposed),
        decompose=functools.partial(_decompose, transposed=transposed),
        doc=doc,
    )


convolution = _layer(
    "convolution",
    False,
    "Slides a weight of shape `(filters, channels / groups, *kernel)` over the data, unflipped.",
)
convolution_transpose = _layer(
    "convolution_transpose",
    True,
    "The transpose of a convolution. Its weight is `(channels, filters / groups, *kernel)`.",
    output_padding=Attribute(sizes, (0,)),
)
