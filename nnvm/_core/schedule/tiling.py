"""Chooses the tiles of a loop nest, and the chunks that threads take.

Nothing here looks at the thread count, so a sum is grouped alike however many threads run it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nnvm._core.runtime.instruction import Tiling
from nnvm._core.schedule.schedule import SHORT_AXIS_LIMIT

_L1_BYTES, _L2_BYTES = 32 * 1024, 512 * 1024
_MOST_ROW_BYTES = 4 * 1024 * 1024
_SCRATCH_BYTES = 1024 * 1024
_PARTIALS_BYTES = 1024 * 1024
_VECTOR = 16
_SMALLEST_TILE, _LARGEST_TILE = 256, 2048
_TRANSPOSED_LANES, _FEWEST_LANES = 128, 256
_FOLDED_ROWS = 16
_MOST_UNROLLED = 2048

# Work is counted in additions of one element, about 0.1 ns each.
_PARALLEL_WORK = 120_000
_CHUNK_WORK = 60_000
_MOST_CALL_WORK = 10_000_000  # Ctrl-C is seen only between calls
_ENOUGH_CHUNKS, _MOST_CHUNKS = 16, 128


class Accumulator(NamedTuple):
    """A stored reduction. Chunks that cut across `axes` each need a copy of it."""

    axes: frozenset[int]
    size: int
    itemsize: int


class LoopProfile(NamedTuple):
    """What the choice of tiles depends on. There are at least two axes, the outermost first."""

    extents: tuple[int, ...]
    whole_axis: int
    strides: Sequence[tuple[int, ...]]
    live_bytes: int
    cost: int
    instructions: int
    accumulators: Sequence[Accumulator]


def choose_tiling(profile: LoopProfile) -> Tiling:
    lane_axis, row_axis = _choose_axes(profile)
    lanes, rows = _choose_blocks(profile, lane_axis, row_axis)
    work = math.prod(profile.extents) * profile.cost
    unrolled = _is_worth_unrolling(profile, lane_axis, row_axis)
    if work < _PARALLEL_WORK:
        return Tiling(profile.extents, lane_axis, lanes, row_axis, rows, unrolled=unrolled)
    blocks = {lane_axis: lanes, row_axis: rows}
    split = _choose_split(profile, blocks, min(work // (2 * _CHUNK_WORK) * 2, _MOST_CHUNKS))
    return Tiling(profile.extents, lane_axis, lanes, row_axis, rows, *split, True, unrolled)


def choose_call_tiling(extents: tuple[int, ...], cost: float) -> Tiling:
    """For a kernel that takes whole vectors or matrices, each of this cost."""
    lane_axis = len(extents) - 1
    chunks = min(int(math.prod(extents) * cost // _PARALLEL_WORK), _ENOUGH_CHUNKS)
    if chunks < 2:
        return Tiling(extents, lane_axis, extents[-1], lane_axis - 1, 1)
    axis = max(range(len(extents)), key=lambda axis: min(extents[axis], chunks))
    share = -(-extents[axis] // chunks)
    lanes = min(share if axis == lane_axis else extents[-1], max(int(_MOST_CALL_WORK // cost), 1))
    if axis == lane_axis:
        share = -(-share // lanes) * lanes
    return Tiling(extents, lane_axis, lanes, lane_axis - 1, 1, axis, share, parallel=True)


def _is_worth_unrolling(profile: LoopProfile, lane_axis: int, row_axis: int) -> bool:
    """Short rows such as x, y and z become separate values, which can stay in registers."""
    rows = profile.extents[row_axis]
    if rows > SHORT_AXIS_LIMIT or rows * profile.instructions > _MOST_UNROLLED:
        return False
    return profile.extents[lane_axis] > rows and (
        row_axis == profile.whole_axis or row_axis > lane_axis
    )


def _choose_axes(profile: LoopProfile) -> tuple[int, int]:
    extents, whole_axis = profile.extents, profile.whole_axis
    inside_out = range(len(extents) - 1, -1, -1)
    lane_axis = max(inside_out, key=lambda axis: min(extents[axis], SHORT_AXIS_LIMIT + 1))
    is_long = whole_axis >= 0 and extents[whole_axis] > SHORT_AXIS_LIMIT
    # Rows that run across memory, as in Fortran order, are taken side by side if enough fit.
    if is_long and _lanes_beside_whole_rows(profile) < _VECTOR:
        lane_axis = whole_axis
    if whole_axis not in (-1, lane_axis):
        return lane_axis, whole_axis
    return lane_axis, next(axis for axis in inside_out if axis != lane_axis)


def _lanes_beside_whole_rows(profile: LoopProfile) -> int:
    """A few vectors, or more if they stay in the cache. Fewer if memory would run short."""
    row_bytes = profile.extents[profile.whole_axis] * profile.live_bytes
    return min(max(_L2_BYTES // row_bytes, 2 * _VECTOR), _MOST_ROW_BYTES // row_bytes)


def _choose_blocks(profile: LoopProfile, lane_axis: int, row_axis: int) -> tuple[int, int]:
    lane_extent, row_extent = profile.extents[lane_axis], profile.extents[row_axis]
    elements = min(max(_L1_BYTES // profile.live_bytes, _SMALLEST_TILE), _LARGEST_TILE)
    elements = min(elements, max(_SCRATCH_BYTES // profile.live_bytes, _VECTOR))

    if lane_axis == profile.whole_axis:
        lanes = lane_extent
    elif row_axis == profile.whole_axis or row_axis > lane_axis:
        # Short rows share the cost of a tile but not of a call, so the lanes stay long.
        most = max(elements // row_extent, min(elements, _FEWEST_LANES))
        if row_extent > SHORT_AXIS_LIMIT:
            most = min(most, _lanes_beside_whole_rows(profile))
        return _even_block(lane_extent, most), row_extent
    elif any(0 < abs(array[row_axis]) < abs(array[lane_axis]) for array in profile.strides):
        lanes = _even_block(lane_extent, _TRANSPOSED_LANES)
        elements = max(elements, _TRANSPOSED_LANES * 8)
    elif any(
        row_axis in total.axes and lane_axis not in total.axes for total in profile.accumulators
    ):
        # Each tile updates the totals of its columns, which costs as much as several rows.
        lanes = _even_block(lane_extent, max(elements // 4, _SMALLEST_TILE // 2))
        elements = max(elements, lanes * _FOLDED_ROWS)
    else:
        lanes = _even_block(lane_extent, elements)
    return lanes, min(max(elements // lanes, 1), row_extent)


def _even_block(extent: int, most: int) -> int:
    """About `most` or less, in whole vectors, and without a sliver at the end."""
    count = -(-extent // most)
    return extent if count == 1 else -(-extent // (count * _VECTOR)) * _VECTOR


def _choose_split(profile: LoopProfile, blocks: dict[int, int], wanted: int) -> tuple[int, int]:
    """The outermost axis that gives enough chunks, and how much of it each one takes."""
    chunks = [
        min(-(-extent // blocks.get(axis, 1)), wanted, _affordable_chunks(profile, axis))
        for axis, extent in enumerate(profile.extents)
    ]
    axis = max(range(len(chunks)), key=lambda axis: min(chunks[axis], _ENOUGH_CHUNKS))
    block = blocks.get(axis, 1)
    return axis, -(-profile.extents[axis] // (block * chunks[axis])) * block


def _affordable_chunks(profile: LoopProfile, axis: int) -> int:
    copied = [total for total in profile.accumulators if axis in total.axes]
    if not copied:
        return _MOST_CHUNKS
    by_memory = _PARTIALS_BYTES // sum(total.size * total.itemsize for total in copied)
    terms = math.prod(profile.extents) // max(total.size for total in copied)
    by_merging_time = max(min(terms // 64, _ENOUGH_CHUNKS), terms // 512)
    return max(min(by_memory, by_merging_time), 1)
