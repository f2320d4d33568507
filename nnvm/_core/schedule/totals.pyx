"""The memory around a nest: running totals, packed operands, and the nests that serve them."""

from libc.stdint cimport uint64_t

from nnvm._core.runtime.task cimport ARENA, CACHE_LINE, whole_lines
from nnvm._core.schedule.address_space cimport AddressSpace
from nnvm._core.schedule.nest cimport (
    LANES,
    LOAD,
    ROWS,
    STORE,
    TOTAL,
    Nest,
    Stream,
    Term,
    has_axis,
    new_stream,
)
from nnvm._core.schedule.tiling cimport Tiling, ceil_div, is_float_sum

cdef enum:
    # Running sums keep their rounding errors in a second array, unless that one would be large
    # and the sum short; NumPy does not sum such columns pairwise either.
    COMPENSATE_UP_TO_BYTES = 1048576
    COMPENSATE_FROM_TERMS = 1024
    # A large total grows where it is wanted. Small ones share a workspace, and one nest fills it.
    IN_PLACE_FROM_BYTES = 32768
    # A strided array that is read this often is first packed, if it is no larger than this.
    PACK_FROM_READS = 4
    PACK_UP_TO_BYTES = 2097152
    STREAM_FROM_BYTES = 48 * 1024 * 1024
    SMALLEST_STREAMED_BYTES = 1048576


cdef list pack_operands(Nest nest, Tiling tiling, AddressSpace memory):
    """Returns the nests that make dense copies of what many tiles would gather."""
    cdef dict packers = {}
    cdef Term term
    cdef Nest packer
    for term in nest.terms:
        if term.kind != LOAD or not term.is_inline or term.home is not None:
            continue
        if _is_dense(term.stream, tiling) or term.dtype.kind == "c":
            continue
        size = _count_bytes(nest, term)
        reads = nest.size() * term.stream.itemsize / size
        if reads >= PACK_FROM_READS and size <= PACK_UP_TO_BYTES:
            packer = packers.setdefault(term.axes, Nest(nest.extents))
            source, term.stream = term.stream, _dense_like(
                nest, tiling, term, memory.reserve(size)[1]
            )
            packer.store(packer.load(source), term.stream)
    return list(packers.values())


cdef tuple prepare_totals(Nest nest, Tiling tiling, AddressSpace memory):
    """Gives a home to each total that more than one tile adds to.

    Returns the nests that start those homes, and the nests that bring them to their streams.
    """
    cdef dict families = {}, mergers = {}
    cdef list before = []
    cdef Term term
    cdef Nest other
    for term in nest.terms:
        if term.kind != TOTAL or (visits := _count_visits(nest, tiling, term)) == 1:
            continue
        size, is_shared = _count_bytes(nest, term), not has_axis(term.reduced, tiling.split_axis)
        is_compensated = is_float_sum(term) and (
            has_axis(term.reduced, tiling.lane_axis)
            or size <= COMPENSATE_UP_TO_BYTES
            or visits >= COMPENSATE_FROM_TERMS
        )
        homes = families.setdefault((id(term.how), is_shared), [])
        if is_shared and size >= IN_PLACE_FROM_BYTES and _is_dense(term.stream, tiling):
            term.home, other = term.stream, Nest(nest.extents)
            other.store(other.constant(term.how.identity), term.stream)
            before.append(other)
        else:
            homes.append((term, False))
        if is_compensated:
            homes.append((term, True))

    for (_, is_shared), homes in families.items():
        if homes:
            before.append(_lay_out(nest, tiling, memory, homes, 1 if is_shared else tiling.chunks))
    for term in nest.terms:
        if term.kind == TOTAL and term.home is not None and term.home is not term.stream:
            _merge_chunks(mergers, nest, tiling, term)
    return before, list(mergers.values())


cdef _count_visits(Nest nest, Tiling tiling, Term total):
    visits = 1
    for axis, extent in enumerate(nest.extents):
        if has_axis(total.reduced, axis):
            visits *= ceil_div(extent, tiling.blocks[axis])
    is_by_rows = tiling.span_of(total.reduced) == LANES | ROWS and total.stage & 1 == 0
    return visits * tiling.block(tiling.row_axis) if is_by_rows else visits


cdef Nest _lay_out(Nest nest, Tiling tiling, AddressSpace memory, list homes, int copies):
    """One reducer's totals and their errors, side by side. Returns the nest that fills them."""
    cdef Term term
    cdef Stream stream
    cdef Py_ssize_t size = whole_lines(sum([_count_bytes(nest, term) for term, _ in homes]))
    start = offset = memory.reserve(size * copies)[1]
    for term, is_error in homes:
        stream = _dense_like(nest, tiling, term, offset)
        stream.chunk_stride = size if copies > 1 else 0
        offset += _count_bytes(nest, term)
        if is_error:
            term.errors = stream
        else:
            term.home = stream
    cdef Nest fill = Nest((size * copies // stream.itemsize,))
    stream = new_stream(ARENA, start, (stream.itemsize,), term.dtype)
    fill.store(fill.constant(term.how.identity), stream)
    return fill


cdef _merge_chunks(dict mergers, Nest nest, Tiling tiling, Term total):
    """Reduces the chunks' partial results, in an order that no thread has a say in."""
    cdef Stream home = total.home
    cdef Nest merger = mergers.get((total.axes, home.chunk_stride != 0))
    if merger is None:
        merger = Nest((*nest.extents, tiling.chunks if home.chunk_stride else 1))
        mergers[total.axes, home.chunk_stride != 0] = merger
    cdef Term parts = merger.load(
        new_stream(home.buffer, home.offset, (*home.strides, home.chunk_stride), home.dtype)
    )
    cdef Stream result = total.stream.moved(0, (*total.stream.strides, 0))
    if home.chunk_stride:
        merger.reduce(parts, <uint64_t>1 << len(nest.extents), total.how, result)
    else:
        merger.store(parts, result)


cdef bypass_cache(Nest nest, Tiling tiling):
    """Marks the stores of a nest that moves so much that the cache would not keep them anyway.

    Arenas and large results start on a line of the cache.
    """
    if nest.size() < STREAM_FROM_BYTES // 256:
        return
    cdef Term term
    cdef dict arrays = {}
    for term in nest.terms:
        if term.kind in (LOAD, STORE):
            region = term.stream.offset // SMALLEST_STREAMED_BYTES
            arrays[term.stream.buffer, region] = _count_bytes(nest, term)
    if sum(arrays.values()) < STREAM_FROM_BYTES:
        return
    for term in nest.terms:
        if term.kind != STORE or len(term.operands) > 1 or not _is_dense(term.stream, tiling):
            continue
        moves = [term.stream.offset, *term.stream.strides]
        is_cut = tiling.block(tiling.lane_axis) < nest.extents[tiling.lane_axis]
        moves[1 + tiling.lane_axis] *= tiling.block(tiling.lane_axis) if is_cut else 0
        is_aligned = all([move % CACHE_LINE == 0 for move in moves])
        is_large = _count_bytes(nest, term) >= SMALLEST_STREAMED_BYTES
        is_real = term.dtype.kind in "fiu" and term.dtype.itemsize <= 8
        term.stream.bypasses_cache = is_aligned and is_large and is_real


cdef bint _is_dense(Stream stream, Tiling tiling) except -1:
    return tiling.lane_axis < 0 or stream.strides[tiling.lane_axis] in (0, stream.itemsize)


cdef _count_bytes(Nest nest, Term term):
    size = term.stream.itemsize
    for axis, extent in enumerate(nest.extents):
        size *= extent if has_axis(term.axes, axis) else 1
    return size


cdef Stream _dense_like(Nest nest, Tiling tiling, Term term, Py_ssize_t offset):
    """A place in the arena for the term's items, with those of a lane side by side."""
    cdef list strides = [0] * len(nest.extents)
    stride = term.stream.itemsize
    for axis in (tiling.lane_axis, *range(len(strides) - 1, -1, -1)):
        if has_axis(term.axes, axis) and not strides[axis]:
            strides[axis], stride = stride, stride * nest.extents[axis]
    return new_stream(ARENA, offset, tuple(strides), term.dtype)
