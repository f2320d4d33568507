"""Plans matrix products: how their operands are read, and the tiles that threads take.

Strides are in bytes. Nothing here looks at the thread count.
"""

import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnvm._core.kernels import PRODUCTS
from nnvm._core.kernels.product import ROWS_AT_ONCE, Product
from nnvm._core.schedule.address_space import Place
from nnvm._core.schedule.call_site import CallSite, Job
from nnvm._support.integers import ceil_div
from nnvm.ir.work import Epilogue, MatrixProduct
from nnvm.passes.lowering.matrix_views import block_of, is_symmetric_product, transposed

# What a tile reads of each operand fits the second-level cache, with room for the next panel.
_PANEL_BYTES, _ROW_BLOCK_BYTES = 128 * 1024, 192 * 1024
_FEWEST_ROWS, _MOST_ROWS = 48, 384
# Longer strides make the rows of a panel compete for the same few places in the cache.
_LONGEST_STRIDE_IN_PLACE = 1024
_CHUNK_WORK, _ENOUGH_TILES, _MOST_CHUNKS = 30_000, 8, 64
_LINE = 64
# The strips of a symmetric product. With fewer terms, mirroring a sum costs what computing it does.
_MOST_STRIPS, _FEWEST_MIRRORED_TERMS = 16, 32


class Finish(NamedTuple):
    """What is done to the sums: times `scale`, plus `shift`, plus `residual`, and then clamped."""

    scale: Place | None = None
    shift: Place | None = None
    residual: Place | None = None
    low: float = -math.inf
    high: float = math.inf


def place_epilogue(epilogue: Epilogue, site: CallSite, jobs: list[Job]) -> Finish:
    """Appends the copies that put the terms in C order."""
    places = [site.compact(place, jobs) for place in site.inputs[2:]]
    terms = dict(zip(epilogue.terms, places, strict=True))
    return Finish(**terms, low=epilogue.low, high=epilogue.high)


class StridedAxes(NamedTuple):
    extents: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def merged(cls, extents: Iterable[int], strides: Iterable[int]) -> "StridedAxes":
        """As few axes as visit the same places, and one at least."""
        axes: list[tuple[int, int]] = []
        for extent, stride in zip(extents, strides, strict=True):
            if axes and axes[-1][1] == extent * stride:
                axes[-1] = axes[-1][0] * extent, stride
            elif extent > 1:
                axes.append((extent, stride))
        return cls(*zip(*(axes or [(1, 0)]), strict=True))


class Left(NamedTuple):
    """A row is a run of `depth` items, `step` apart, at each of the `taps`."""

    batch: StridedAxes
    rows: StridedAxes
    taps: Sequence[int]
    depth: int
    step: int


class Right(NamedTuple):
    """It was packed into panels when planning, is read in place, or `packs` for each tile."""

    batch: StridedAxes
    columns: int
    stride: int
    step: int
    panel_columns: int
    panel_stride: int
    is_packed: bool
    packs: bool


class Result(NamedTuple):
    stride: int
    batch_stride: int
    finish_batch_stride: int = 0


class Tiles(NamedTuple):
    """A sweep is (first tap, count of taps, start within a run, length of the runs)."""

    rows: int
    sweeps: Sequence[tuple[int, int, int, int]]
    panels_outermost: bool
    chunks: int


class ProductPlan(NamedTuple):
    left: Left
    right: Right
    result: Result
    tiles: Tiles
    work: float


def plan_product(left: Left, right: Right, result: Result, itemsize: int) -> ProductPlan:
    batches, rows = math.prod(left.batch.extents), math.prod(left.rows.extents)
    inner, panels = len(left.taps) * left.depth, ceil_div(right.columns, right.panel_columns)
    vectors = panels * right.panel_columns * itemsize / PRODUCTS.VECTOR_SIZE
    work = batches * rows * vectors * (inner + 4) * 2.0
    chunks = max(min(int(work // _CHUNK_WORK), _MOST_CHUNKS), 1)

    longest = _PANEL_BYTES // (right.panel_columns * itemsize)
    block = _ROW_BLOCK_BYTES // (min(inner, longest) * itemsize)
    # With the larger operand outermost, the threads share only the smaller. A small one they may
    # share in any case, and then each writes whole rows, which it will also read in the next loop.
    is_small = inner * right.columns * itemsize <= _PANEL_BYTES and rows >= _MOST_ROWS
    panels_outermost = right.columns * len(left.taps) > rows and not is_small
    blocks = ceil_div(rows, min(max(block * (1 + panels_outermost), _FEWEST_ROWS), _MOST_ROWS))
    wanted = ceil_div(min(chunks, 2 if right.packs else _ENOUGH_TILES), batches * panels)
    blocks = max(blocks, min(wanted, ceil_div(rows, 2 * ROWS_AT_ONCE)))
    blocks += blocks > 1 and batches * panels * blocks % 2
    block = ceil_div(rows, blocks * ROWS_AT_ONCE) * ROWS_AT_ONCE
    tiles = Tiles(block, _sweeps(len(left.taps), left.depth, longest), panels_outermost, chunks)
    return ProductPlan(left, right, result, tiles, work)


def _sweeps(taps: int, depth: int, longest: int) -> list[tuple[int, int, int, int]]:
    if depth <= longest:
        return [(first, count, 0, depth) for first, count in _parts(taps, longest // depth)]
    return [(tap, 1, *part) for tap in range(taps) for part in _parts(depth, longest)]


def _part_size(total: int, most: int) -> int:
    return ceil_div(total, ceil_div(total, most))


def _parts(total: int, most: int) -> list[tuple[int, int]]:
    size = _part_size(total, most)
    return [(start, min(size, total - start)) for start in range(0, total, size)]


def _panel_columns(columns: int, itemsize: int) -> int:
    lanes: int = PRODUCTS.VECTOR_SIZE // itemsize
    return _part_size(ceil_div(columns, lanes), PRODUCTS.PANEL_VECTORS) * lanes


def right_in_memory(
    batch: StridedAxes, columns: int, stride: int, step: int, itemsize: int
) -> Right:
    width = _panel_columns(columns, itemsize)
    is_dense = step == itemsize and columns * itemsize % PRODUCTS.VECTOR_SIZE == 0
    packs = not is_dense or abs(stride) > _LONGEST_STRIDE_IN_PLACE
    return Right(batch, columns, stride, step, width, width * step, False, packs)


class Matrices(NamedTuple):
    """A stack that is made a few columns at a time, so that it is never held twice."""

    shape: tuple[int, ...]
    columns: Callable[[slice], Any]


_packed: weakref.WeakValueDictionary[Hashable, NDArray[Any]] = weakref.WeakValueDictionary()


def right_from_constant(
    site: CallSite, weights: NDArray[Any], arrange: Callable[..., Matrices], *settings: Hashable
) -> tuple[Right, Place]:
    """Packs the matrices `arrange(weights, *settings)`. Plans with the same weights share them."""
    key = weights.ctypes.data, weights.shape, weights.strides, weights.dtype, arrange, settings
    packed = _packed.get(key)
    if packed is None:
        packed = _packed[key] = _Panels.of(arrange(weights, *settings), weights)
    assert isinstance(packed, _Panels)
    batch_stride, panel_stride, stride, step = packed.strides
    batch = StridedAxes((len(packed),), (batch_stride,))
    right = Right(batch, packed.columns, stride, step, packed.shape[-1], panel_stride, True, False)
    return right, site.hold(packed)


class _Panels(np.ndarray[Any, Any]):
    """Matrices as (batch, panel, row, column). They keep their source, so its address is theirs."""

    columns: int
    source: NDArray[Any]

    @classmethod
    def of(cls, matrices: Matrices, source: NDArray[Any]) -> "_Panels":
        batches, inner, columns = matrices.shape
        width = _panel_columns(columns, source.itemsize)
        shape = batches, ceil_div(columns, width), inner, width
        memory = np.zeros(math.prod(shape) * source.itemsize + _LINE, np.uint8)
        panels = cls(shape, source.dtype, memory, -memory.ctypes.data % _LINE)
        for number in range(shape[1]):
            part = matrices.columns(slice(number * width, (number + 1) * width))
            panels[:, number, :, : part.shape[-1]] = part
        panels.columns, panels.source = columns, source
        return panels


def lower_matmul(product: MatrixProduct, site: CallSite) -> list[Job]:
    jobs: list[Job] = []
    finish = place_epilogue(product.epilogue, site, jobs)
    (a, b, *_), (out,) = site.inputs, site.outputs
    if finish == Finish() and is_symmetric_product(a, b) and (strips := _strips(a, out)):
        return [task for strip in strips for task in _lower_strip(site, strip)]
    *batch, rows, columns = out.layout.shape
    itemsize = out.layout.dtype.itemsize
    a_strides, b_strides = (_broadcast_strides(x, len(batch)) for x in (a, b))
    if any(b_strides[:-2]):
        a_batch, b_batch = (
            StridedAxes.merged(batch, a_strides[:-2]),
            StridedAxes.merged(batch, b_strides[:-2]),
        )
        a_rows, weights = StridedAxes((rows,), a_strides[-2:-1]), None
    else:
        a_batch = b_batch = StridedAxes((1,), (0,))
        a_rows, weights = StridedAxes.merged([*batch, rows], a_strides[:-1]), site.constant(1)
    if weights is None:
        right = right_in_memory(b_batch, columns, b_strides[-2], b_strides[-1], itemsize)
    else:
        right, b = right_from_constant(site, weights, _first_matrix)
    left = Left(a_batch, a_rows, [0], a.layout.shape[-1], a_strides[-1])
    result = Result(columns * itemsize, rows * columns * itemsize)
    return [*jobs, Product(plan_product(left, right, result, itemsize), a, b, out, finish)]


def _strips(a: Place, out: Place) -> list[range]:
    """Ranges of the columns of a symmetric product, in whole panels, or none if they do not pay."""
    *_, side, inner = a.layout.shape
    panel = _panel_columns(side, out.layout.dtype.itemsize)
    if side <= panel or inner < _FEWEST_MIRRORED_TERMS:
        return []
    width = ceil_div(side, panel * _MOST_STRIPS) * panel
    return [range(start, min(start + width, side)) for start in range(0, side, width)]


def _lower_strip(site: CallSite, columns: range) -> list[Job]:
    """Computes these columns of a symmetric product down to the diagonal, and mirrors them."""
    (a, b), (out,) = site.inputs, site.outputs
    *batch, side, inner = a.layout.shape
    itemsize, rows, above = out.layout.dtype.itemsize, range(columns.stop), range(columns.start)
    *batch_strides, row_stride, step = _broadcast_strides(a, len(batch))
    stack = StridedAxes.merged(batch, batch_strides)
    left = Left(stack, StridedAxes((len(rows),), (row_stride,)), [0], inner, step)
    right = right_in_memory(stack, len(columns), step, row_stride, itemsize)
    plan = plan_product(left, right, Result(side * itemsize, side * side * itemsize), itemsize)
    factors = block_of(a, rows, range(inner)), block_of(b, range(inner), columns)
    mirror = site.copy(transposed(block_of(out, above, columns)), block_of(out, columns, above))
    return [Product(plan, *factors, block_of(out, rows, columns), Finish()), *mirror]


def _first_matrix(weights: NDArray[Any]) -> Matrices:
    matrix = weights[(0,) * (weights.ndim - 2)]
    return Matrices((1, *matrix.shape), lambda chosen: matrix[:, chosen])


def _broadcast_strides(x: Place, batch_rank: int) -> tuple[int, ...]:
    pairs = zip(x.layout.shape, x.layout.strides, strict=True)
    strides = [stride if size > 1 else 0 for size, stride in pairs]
    return (*[0] * (batch_rank + 2 - len(strides)), *strides)
