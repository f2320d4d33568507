"""Lowers convolutions.

The data has the axes (batch, *positions, channels), and the weights (*kernel, channels, filters).
"""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnvm._core.kernels.convolution import Depthwise, Winograd
from nnvm._core.kernels.product import ROWS_AT_ONCE, Product
from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.runtime.task import Task
from nnvm._core.schedule.call_site import CallSite, Place
from nnvm._support.integers import ceil_div
from nnvm.ir import work
from nnvm.ops.network.convolution_methods import count_patches
from nnvm.passes.lowering.products import (
    Finish,
    Left,
    Matrices,
    Result,
    StridedAxes,
    place_epilogue,
    plan_product,
    right_from_constant,
    right_in_memory,
)

# By the size of a square: what takes three taps to their transform.
_WEIGHT_TRANSFORMS = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}
_OWN_SLAB_BYTES, _SHARED_SLAB_BYTES, _MOST_BYTES_IN_CACHE = 192 * 1024, 4 * 2**20, 640 * 1024
_LINE = 64


def lower_depthwise(convolution: work.DepthwiseConvolution, site: CallSite) -> list[Task]:
    slides = convolution.slides
    tasks: list[Task] = []
    finish = place_epilogue(convolution.epilogue, site, tasks)
    x, constant = _with_adjacent_channels(site, tasks), site.constant(1)
    if constant is None:
        weights = site.compact(site.inputs[1], tasks)
    else:
        weights = site.hold(np.ascontiguousarray(constant))
    return [*tasks, Depthwise(x, weights, site.outputs[0], finish, slides)]


def _with_adjacent_channels(site: CallSite, tasks: list[Task]) -> Place:
    x = site.inputs[0]
    return x if x.layout.strides[-1] == x.layout.dtype.itemsize else site.compact(x, tasks)


def lower_direct(convolution: work.DirectConvolution, site: CallSite) -> list[Task]:
    """A product whose rows are the windows of data that has been padded already."""
    slides, groups = convolution.slides, convolution.groups
    tasks: list[Task] = []
    finish = place_epilogue(convolution.epilogue, site, tasks)
    x, (out,) = _with_adjacent_channels(site, tasks), site.outputs
    itemsize, (batch_stride, *strides, _) = x.layout.dtype.itemsize, x.layout.strides
    channels, filters = x.layout.shape[-1] // groups, out.layout.shape[-1] // groups
    moves = [stride * slide[1] for stride, slide in zip(strides, slides, strict=True)]
    window = StridedAxes.merged(
        [*(slide[0] for slide in slides), channels],
        [*(stride * slide[2] for stride, slide in zip(strides, slides, strict=True)), itemsize],
    )
    outer = zip(window.extents[:-1], window.strides[:-1], strict=True)
    offsets = [[n * stride for n in range(extent)] for extent, stride in outer]
    left = Left(
        StridedAxes((groups,), (channels * itemsize,)),
        StridedAxes.merged(out.layout.shape[:-1], [batch_stride, *moves]),
        list(map(sum, itertools.product(*offsets))),
        window.extents[-1],
        window.strides[-1],
    )
    if (constant := site.constant(1)) is not None:
        right, weights = right_from_constant(site, constant, _by_group, groups)
    else:
        weights, batch = (
            site.compact(site.inputs[1], tasks),
            StridedAxes((groups,), (filters * itemsize,)),
        )
        right = right_in_memory(batch, filters, groups * filters * itemsize, itemsize, itemsize)
    result = Result(groups * filters * itemsize, filters * itemsize, filters * itemsize)
    return [*tasks, Product(plan_product(left, right, result, itemsize), x, weights, out, finish)]


def _by_group(weights: NDArray[Any], groups: int) -> Matrices:
    inner, filters = math.prod(weights.shape[:-1]), weights.shape[-1] // groups
    apart = np.moveaxis(weights.reshape(*weights.shape[:-1], groups, filters), -2, 0)
    return Matrices(
        (groups, inner, filters), lambda part: apart[..., part].reshape(groups, inner, -1)
    )


def lower_winograd(convolution: work.WinogradConvolution, site: CallSite) -> list[Task]:
    slides, size = convolution.slides, convolution.size
    tasks: list[Task] = []
    finish = place_epilogue(convolution.epilogue, site, tasks)
    x, (out,), constant = _with_adjacent_channels(site, tasks), site.outputs, site.constant(1)
    assert constant is not None
    channels, filters = constant.shape[-2:]
    right, weights = right_from_constant(site, constant, _transform_weights, size)
    places, patches = (size + 2) ** 2, count_patches(out.layout.shape, size)
    # An odd count of lines between patches spreads them over the cache.
    x_place, out_place = (ceil_div(count * 4, _LINE) * _LINE for count in (channels, filters))
    x_patch, out_patch = places * x_place + _LINE, places * out_place + _LINE

    is_cached = places * channels * filters * 4 <= _MOST_BYTES_IN_CACHE
    most = (_OWN_SLAB_BYTES if is_cached else _SHARED_SLAB_BYTES) // (x_patch + out_patch)
    most = max(min(most, patches // 8 if is_cached else most), 2 * ROWS_AT_ONCE)
    slab = ceil_div(patches, ceil_div(patches, most) * ROWS_AT_ONCE) * ROWS_AT_ONCE
    shared = None
    if not is_cached:
        layout = ArrayLayout(np.dtype(np.uint8), (slab * (x_patch + out_patch),), (1,))
        shared = Place(*site.workspace(layout.shape[0]), layout)

    left = Left(
        StridedAxes((places,), (x_place,)), StridedAxes((slab,), (x_patch,)), [0], channels, 4
    )
    plan = plan_product(left, right, Result(out_patch, out_place), 4)
    product = Product(plan, None, weights, None, Finish())
    zeros, corner = site.hold(np.zeros(channels, np.float32)), (slides[0][3], slides[1][3])
    return [*tasks, Winograd(x, weights, out, finish, product, size, corner, zeros, shared)]


def _transform_weights(weights: NDArray[Any], size: int) -> Matrices:
    transform = np.kron(_WEIGHT_TRANSFORMS[size], _WEIGHT_TRANSFORMS[size]).astype(np.float32)

    def columns(chosen: slice) -> Any:
        return np.tensordot(transform, weights[..., chosen].reshape(9, weights.shape[-2], -1), 1)

    return Matrices((len(transform), *weights.shape[-2:]), columns)
