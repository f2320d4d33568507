"""Chooses the loops of a nest: the axes to unroll, its tiles, and the chunks that threads take.

Nothing here looks at the thread count, so a sum is grouped alike however many threads run it.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from nnvm._core.loops.target cimport Target
from nnvm._core.schedule.nest cimport (
    CALL,
    INDEX,
    LANES,
    LOAD,
    ROWS,
    STORE,
    TOTAL,
    Nest,
    Term,
    code_size,
    has_axis,
)
from nnvm._core.schedule.schedule cimport SHORT_AXIS

cdef enum:
    SCRATCH_IN_CACHE = 24 * 1024
    ROWS_IN_CACHE = 256 * 1024
    MOST_SCRATCH = 1024 * 1024
    MOST_PARTIALS = 1024 * 1024
    VECTOR = 16
    SMALLEST_TILE = 256
    LARGEST_STAGED_TILE = 2048
    LARGEST_TILE = 16384
    TRANSPOSED_LANES = 128
    MOST_UNROLLED = 4096  # instructions
    # Vectors are better than scalars for more than a few items, if a form is this long.
    FEW_SCALARS = 4
    COSTLY_FORM = 24
    # In instructions: starting a loop, folding a vector, and moving one lane by itself.
    LOOP_COST = 3
    FOLD_COST = 8
    STRIDED_COST = 1

    # Work is counted in additions of one element, about 0.1 ns each.
    PARALLEL_WORK = 120_000
    CHUNK_WORK = 60_000
    MOST_CALL_WORK = 10_000_000  # Ctrl-C is seen only between calls
    ENOUGH_CHUNKS = 16
    MOST_CHUNKS = 128


@cython.final
cdef class Tiling:
    """A tile has `blocks` of points along the axes, and more than one only along two of them.

    Vectors run along `lane_axis`. An axis that does not exist is -1. Chunks are ranges of
    `split_axis`.
    """

    cdef int span_of(self, uint64_t axes) noexcept:
        return has_axis(axes, self.lane_axis) * LANES | has_axis(axes, self.row_axis) * ROWS

    cdef Py_ssize_t block(self, int axis) except -1:
        return self.blocks[axis] if axis >= 0 else 1


cdef bint is_float_sum(Term term) except -1:
    return term.reduced != 0 and term.how.subtract is not None


# Axes.


cdef uint64_t choose_unrolled_axes(Nest nest, Target target, bint is_in_body) except? 0:
    """Short axes, such as x, y and z, become separate values, which can stay in registers."""
    cdef int rank = len(nest.extents), axis, size = 0, largest = 0
    cdef Term term
    if nest.is_one_call or rank == 0:
        return 0
    for term in nest.terms:
        size, largest = size + code_size(term), max(largest, code_size(term))
        largest = COSTLY_FORM if term.kind == CALL else largest
    if is_in_body and nest.size() <= (MOST_SCALARS if largest < COSTLY_FORM else FEW_SCALARS):
        return (<uint64_t>1 << rank) - 1
    if nest.is_ordered:
        return <uint64_t>(rank > 1 and nest.extents[rank - 1] <= FEW_SCALARS) << rank - 1

    # Lanes run along the last axis, or along one that has only unrolled axes inside it.
    cdef uint64_t unrolled = 0, inside = 0, best = 0
    cdef double cost, lowest = INFINITY
    for axis in range(rank - 1, -1, -1):
        unrolled = inside
        if nest.whole_axis not in (-1, axis) and nest.extents[nest.whole_axis] <= SHORT_AXIS:
            unrolled |= <uint64_t>1 << nest.whole_axis
        if size * _count_points(nest, unrolled) > MOST_UNROLLED:
            unrolled = inside
        if inside and size * _count_points(nest, unrolled) > MOST_UNROLLED:
            break
        cost = _cost_along(nest, target, axis, unrolled) if rank > 1 else 0
        if cost < lowest:
            best, lowest = unrolled, cost
        if nest.extents[axis] > SHORT_AXIS:
            break
        inside |= <uint64_t>1 << axis
    return best


def _length_up_to_long(tuple extents):
    return lambda axis: min(extents[axis], SHORT_AXIS + 1)


cdef double _cost_along(Nest nest, Target target, int axis, uint64_t unrolled) except -1:
    """About the instructions of the whole nest, if lanes run along this axis."""
    cdef Term term
    cdef Py_ssize_t widest = 1, extent = nest.extents[axis]
    for term in nest.terms:
        if term.dtype is not None:
            widest = max(widest, min(term.dtype.itemsize, 8))
    cdef double vectors = ceil_div(extent, target.vector_bytes // widest)
    cdef double runs = nest.size() / extent / _count_points(nest, unrolled)
    cdef double cost = LOOP_COST * runs, copies, each
    for term in nest.terms:
        copies = runs * _count_points(nest, (term.axes | term.reduced) & unrolled)
        each = vectors * (term.cost if term.stream is None else 1)
        if not has_axis(term.axes | term.reduced, axis):
            cost += _count_points(nest, term.axes | term.reduced) * term.cost
            continue
        if has_axis(term.reduced, axis):
            each += FOLD_COST
        elif term.kind in (LOAD, STORE) and term.stream.strides[axis] != term.stream.itemsize:
            is_packed = term.kind == LOAD and copies * extent >= 4 * _count_points(nest, term.axes)
            each = each if is_packed else STRIDED_COST * extent
        cost += copies * each
    # Many values alive at once do not fit the registers.
    return cost * (1.5 if _count_points(nest, unrolled) > 2 * SHORT_AXIS else 1)


cdef double _count_points(Nest nest, uint64_t axes):
    cdef double count = 1
    for axis in range(len(nest.extents)):
        count *= nest.extents[axis] if has_axis(axes, axis) else 1
    return count


cdef Tiling choose_axes(Nest nest):
    """For a nest that is already unrolled."""
    cdef Tiling tiling = Tiling.__new__(Tiling)
    cdef int rank = len(nest.extents), whole = nest.whole_axis, lane_axis = rank - 1
    # A short axis is left innermost if it was the better one, or could not be unrolled.
    if rank > 1 and nest.extents[lane_axis] < 4 and not (nest.is_one_call or nest.is_ordered):
        lane_axis = max(range(rank - 1, -1, -1), key=_length_up_to_long(nest.extents))
    tiling.lane_axis = lane_axis
    tiling.row_axis = whole if whole not in (-1, lane_axis) else rank - 1 - (lane_axis == rank - 1)
    if rank < 2 or nest.is_one_call or nest.is_ordered:
        tiling.row_axis = -1
    return tiling


# Tiles and chunks.


cdef choose_blocks(Tiling tiling, Nest nest, Target target, Py_ssize_t scratch_bytes):
    """`scratch_bytes` are those that each point of a tile takes between its stages."""
    cdef double cost = nest.cost()
    tiling.blocks, tiling.work = [1] * len(nest.extents), nest.size() * cost
    tiling.chunks, tiling.split_axis = 1, -1
    if tiling.lane_axis < 0:
        return
    cdef Py_ssize_t points = LARGEST_TILE, extent = nest.extents[tiling.lane_axis]
    if scratch_bytes:
        points = min(max(SCRATCH_IN_CACHE // scratch_bytes, SMALLEST_TILE), LARGEST_STAGED_TILE)
        points = min(points, max(MOST_SCRATCH // scratch_bytes, VECTOR))
    if nest.is_one_call:
        points = max(<Py_ssize_t>(min(MOST_CALL_WORK, tiling.work / ENOUGH_CHUNKS) / cost), 1)
        is_shared = tiling.work >= 2 * PARALLEL_WORK
        tiling.blocks[tiling.lane_axis] = min(points, extent) if is_shared else extent
    else:
        if tiling.work >= PARALLEL_WORK:
            points = min(points, max(<Py_ssize_t>(CHUNK_WORK / cost), SMALLEST_TILE))
        _fill_tile(tiling, nest, points, max(scratch_bytes, 8))
    if tiling.work >= PARALLEL_WORK * (1 + nest.is_one_call) and not nest.is_ordered:
        _choose_split(tiling, nest)


cdef _fill_tile(Tiling tiling, Nest nest, Py_ssize_t points, Py_ssize_t point_bytes):
    cdef int lane_axis = tiling.lane_axis, row_axis = tiling.row_axis
    cdef Py_ssize_t lane_extent = nest.extents[lane_axis], lanes = points, rows = 0
    cdef Py_ssize_t row_extent = nest.extents[row_axis] if row_axis >= 0 else 1
    cdef bint is_transposed = False, sums_columns = False
    cdef Term term
    for term in nest.terms if row_axis >= 0 else ():
        if term.stream is not None and term.kind != INDEX:
            strides = term.stream.strides
            is_transposed |= 0 < abs(strides[row_axis]) < abs(strides[lane_axis])
        sums_columns |= term.kind == TOTAL and tiling.span_of(term.reduced) == ROWS

    if lane_axis == nest.whole_axis:
        lanes = lane_extent
    elif row_axis == nest.whole_axis >= 0:
        rows = row_extent
        lanes = min(ROWS_IN_CACHE // (rows * point_bytes), max(points // rows, SMALLEST_TILE))
        lanes = max(lanes, VECTOR)
    elif is_transposed:
        lanes, points = TRANSPOSED_LANES, max(points, TRANSPOSED_LANES * 8)
    elif sums_columns:
        # Each tile updates the totals of its columns, which costs as much as several rows.
        lanes = max(points // 4, SMALLEST_TILE // 2)
        points = max(points, min(lanes, lane_extent) * 2 * SUMMED_ROWS)
    lanes = tiling.blocks[lane_axis] = _even_block(lane_extent, lanes)
    if row_axis >= 0:
        rows = rows or max(points // lanes, 1)
        # Work on the rows alone has vectors of its own.
        tiling.blocks[row_axis] = min(
            rows - rows % 8 if 8 < rows < row_extent else rows, row_extent
        )


cdef Py_ssize_t _even_block(Py_ssize_t extent, Py_ssize_t most) except -1:
    """About `most` or less, in whole vectors, and without a sliver at the end."""
    cdef Py_ssize_t count = ceil_div(extent, most), unit = 64 if most >= 128 else VECTOR
    return extent if count == 1 else ceil_div(extent, count * unit) * unit


cdef _choose_split(Tiling tiling, Nest nest):
    """The outermost axis that gives enough chunks, and how much of it each one takes."""
    cdef Py_ssize_t wanted = <Py_ssize_t>min(tiling.work / (2 * CHUNK_WORK), MOST_CHUNKS // 2) * 2
    cdef Py_ssize_t chunks, most = 1, block
    cdef int axis
    for axis in range(len(nest.extents)):
        chunks = min(ceil_div(nest.extents[axis], tiling.blocks[axis]), wanted)
        chunks = min(chunks, _affordable_chunks(nest, axis))
        if min(chunks, ENOUGH_CHUNKS) > most:
            tiling.split_axis, most = axis, chunks
    if most > 1:
        extent, block = nest.extents[tiling.split_axis], tiling.blocks[tiling.split_axis]
        tiling.chunk_extent = ceil_div(extent, block * most) * block
        tiling.chunks = ceil_div(extent, tiling.chunk_extent)


cdef Py_ssize_t _affordable_chunks(Nest nest, int axis) except -1:
    """Chunks that cut across a total each need a copy of it."""
    cdef double copied_bytes = 0, largest = 1
    cdef Term term
    for term in nest.terms:
        if term.kind == TOTAL and has_axis(term.reduced, axis):
            copied_bytes += _count_points(nest, term.axes) * term.stream.itemsize
            largest = max(largest, _count_points(nest, term.axes))
    if not copied_bytes:
        return MOST_CHUNKS
    cdef double terms = nest.size() / largest
    cdef double by_merging_time = max(min(terms / 64, ENOUGH_CHUNKS), terms / 512)
    return max(<Py_ssize_t>min(MOST_PARTIALS / copied_bytes, by_merging_time), 1)
