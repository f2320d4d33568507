"""Chooses how a convolution runs."""

import math

from nnvm._support.integers import ceil_div
from nnvm.ir.work import Slides

_WINOGRAD_SIZES = (2, 4)
# In multiplications: fetching one weight from memory, and transforming one number.
_FETCH_COST, _TRANSFORM_COST = 12, 10
_FEWEST_WINOGRAD_CHANNELS = 8
_MOST_TRANSFORMED_WEIGHTS = 3 * 2**20


def is_depthwise(weights: tuple[int, ...], groups: int) -> bool:
    return weights[-2:] == (1, groups) and groups > 1


def winograd_size(result: tuple[int, ...], channels: int, slides: Slides) -> int:
    """The side of the squares that cost least, or 0, for float32 constants in one group."""
    filters = result[-1]
    if [slide[:3] for slide in slides] != [(3, 1, 1)] * 2:
        return 0
    if min(channels, filters) < _FEWEST_WINOGRAD_CHANNELS:
        return 0
    costs = {0: 9 * channels * filters * max(math.prod(result[:-1]), _FETCH_COST)}
    for size in _WINOGRAD_SIZES:
        places, patches = (size + 2) ** 2, count_patches(result, size)
        if places * channels * filters <= _MOST_TRANSFORMED_WEIGHTS or patches > 4 * _FETCH_COST:
            products = channels * filters * (patches + _FETCH_COST / 2)
            costs[size] = int(
                places * (products + patches * (channels + filters) * _TRANSFORM_COST)
            )
    return min(costs, key=costs.__getitem__)


def count_patches(result: tuple[int, ...], size: int) -> int:
    return result[0] * ceil_div(result[1], size) * ceil_div(result[2], size)
