"""Cuts the work on a tile into stages, each of which is one loop over its lanes, rows or both.

Most nests have one. A new stage begins after a reduction or a kernel, where the axes change, and
where a loop would grow too long for the CPU's caches of instructions. A value that a later stage
needs has a home in the frame.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

from nnvm._core.loops.forms cimport part_types
from nnvm._core.runtime.loop cimport FRAME_HEADER
from nnvm._core.runtime.task cimport CACHE_LINE, SCRATCH, whole_lines
from nnvm._core.schedule.nest cimport (
    APPLY,
    CALL,
    LANES,
    LOAD,
    OUTPUT,
    REDUCE,
    ROWS,
    SCATTER,
    STORE,
    TABLE,
    Nest,
    Stream,
    Term,
    code_size,
    new_stream,
)
from nnvm._core.schedule.tiling cimport Tiling

cdef enum:
    # The most that is computed again wherever it is used, for the sake of one row.
    MOST_INLINE_COST = 16
    # Up to this many lanes, a sum of the whole tile goes down its columns and is folded only once.
    NARROW_TILE = 128
    LONGEST_STAGE = 256  # instructions
    # A stage's number has its level in the high bits, then its span, and then its variant.
    VARIANTS = 1 << 24
    LAST_LEVEL = 1 << 30

cdef Py_ssize_t NO_STAGE = PY_SSIZE_T_MAX


@cython.final
cdef class Stage:
    """`by_columns` puts the loop over the rows inside that over the lanes.

    `homed` are the terms whose homes it writes. A kernel has a stage to itself, with its outputs.
    """


cdef list find_stages(Nest nest, Tiling tiling):
    _order_overwrites(nest)
    _give_kernels_memory(nest, tiling)
    _raise_levels(nest, tiling)
    _sink_to_users(nest)
    cdef dict stages = {}
    cdef Stage stage
    cdef Term term
    for term in nest.terms:
        if term.is_inline or term.stage == NO_STAGE:
            continue
        stage = stages.get(term.stage)
        if stage is None:
            stage = stages[term.stage] = Stage.__new__(Stage)
            stage.number, stage.span, stage.terms, stage.homed = term.stage, term.run, [], []
            stage.by_columns = term.stage % VARIANTS == 1
        stage.terms.append(term)
        if term.needs_home and term.home is None:
            stage.homed.append(term)
    return [stages[number] for number in sorted(stages)]


cdef _order_overwrites(Nest nest):
    """A result may take the memory of an operand. That is then loaded once, before the store."""
    cdef dict loads = {}
    cdef list terms = []
    cdef Term term, load
    for term in nest.terms:
        term.is_inline = term.kind <= TABLE
        if term.kind == LOAD:
            loads[term.stream.buffer, term.stream.offset, term.stream.strides] = term
        elif term.kind == STORE:
            load = loads.get((term.stream.buffer, term.stream.offset, term.stream.strides))
            if load is term.operands[0]:
                continue
            if load is not None:
                load.is_inline, term.operands = False, (term.operands[0], load)
        terms.append(term)
    nest.terms = terms


cdef _give_kernels_memory(Nest nest, Tiling tiling):
    """A kernel works on a stream itself if that is dense along its run, and otherwise on a home."""
    cdef list terms = nest.terms
    cdef Term term, operand
    nest.terms = []
    for term in terms:
        if term.kind == CALL:
            operands = list(term.operands)
            for position, operand in enumerate(operands):
                if operand.is_inline and _suits_kernel(nest, tiling, operand.stream, term, operand):
                    operand.home = operand.stream
                    continue
                if operand.is_inline:
                    operand = nest.add(APPLY, (operand,), None, operand.dtype, None, 1)
                operands[position] = operand
                operand.needs_home = operand.is_interleaved = True
            term.operands = tuple(operands)
        elif term.kind == OUTPUT:
            term.needs_home, term.is_interleaved, term.home = True, True, term.stream
        elif term.kind == STORE and len(term.operands) == 1:
            operand = term.operands[0]
            is_free = operand.kind == OUTPUT and operand.home is None and operand.axes == term.axes
            if is_free and _suits_kernel(nest, tiling, term.stream, operand, term):
                operand.home = term.stream
                continue
        nest.terms.append(term)


cdef bint _suits_kernel(Nest nest, Tiling tiling, Stream stream, Term call, Term access) except -1:
    if access.kind == TABLE or nest.is_one_call:
        return True
    cdef int span = tiling.span_of(call.axes)
    if access.kind not in (LOAD, STORE) or stream.is_foreign or not span:
        return False
    axis = tiling.lane_axis if span & LANES else tiling.row_axis
    return stream.strides[axis] in (0, stream.itemsize)


cdef _raise_levels(Nest nest, Tiling tiling):
    """Each term gets the earliest stage that it could be in."""
    cdef Term term, operand
    cdef int floor = 0, top = 0, window = 0, size = 0
    cdef Py_ssize_t variant, calls = 1
    cdef set reductions = {tiling.span_of(term.reduced) for term in nest.terms} - {0}
    cdef bint is_narrow = tiling.lane_axis >= 0 and nest.extents[tiling.lane_axis] <= NARROW_TILE
    cdef bint is_all_by_columns = reductions and LANES not in reductions
    for term in nest.terms:
        term.span, term.run = tiling.span_of(term.axes), tiling.span_of(term.axes | term.reduced)
        if term.kind == APPLY and (term.span == ROWS or nest.is_ordered) and not term.needs_home:
            term.inline_cost = <int>term.cost
            for operand in term.operands:
                term.inline_cost += operand.inline_cost if operand.is_inline else MOST_INLINE_COST
            term.is_inline = term.inline_cost < MOST_INLINE_COST
        if term.is_inline:
            continue
        size += code_size(term) if term.run else 0
        if size > LONGEST_STAGE and term.kind == APPLY:
            floor, window, size = top + 1, window + 1, code_size(term)
        term.level, term.window = floor, window
        for operand in term.operands:
            if not operand.is_inline:
                term.level = max(term.level, operand.level + _must_wait(term, operand))
        top, variant = max(top, term.level), 0
        if term.kind == SCATTER:  # all in the last stage, in their order
            term.level, variant = LAST_LEVEL, 0
        elif term.kind == CALL:
            variant = calls = calls % (VARIANTS - 1) + 1
        elif term.run == LANES | ROWS:
            reduced = tiling.span_of(term.reduced)
            variant = reduced == ROWS or is_narrow and (
                reduced == LANES | ROWS or is_all_by_columns
            )
        term.stage = (<Py_ssize_t>term.level * 4 + term.run) * VARIANTS + variant
        if term.kind == OUTPUT:
            operand = term.operands[0]
            term.level, term.stage, term.run = operand.level, operand.stage, operand.run


cdef inline bint _must_wait(Term term, Term operand) noexcept:
    """Whether the operand's stage has to end before the term's begins."""
    is_barrier = term.kind in (CALL, SCATTER) or operand.kind in (OUTPUT, REDUCE)
    return is_barrier or operand.run != term.run


cdef _sink_to_users(Nest nest):
    """A value that can wait for the first stage that uses it may never pass through memory."""
    cdef Term term, operand
    for term in nest.terms:
        term.loaded_in, term.last_stage = NO_STAGE, -1
        if term.kind > APPLY:  # it stays where it is
            term.loaded_in = term.stage
    for term in reversed(nest.terms):
        if term.is_inline:
            continue
        term.stage, term.loaded_in = term.loaded_in, -1
        if term.stage == NO_STAGE:
            continue
        # A value of the whole tile stays in its register.
        term.needs_home |= term.last_stage > term.stage and term.span != 0
        term.last_stage = max(term.last_stage, term.stage)
        for operand in term.operands:
            if operand.is_inline or operand.kind == CALL:
                continue
            is_apart = _must_wait(term, operand) or operand.window != term.window
            operand.loaded_in = min(operand.loaded_in, operand.stage if is_apart else term.stage)
            operand.last_stage = max(operand.last_stage, term.stage)


cdef Py_ssize_t lay_out_scratch(
    list stages, Nest nest, Tiling tiling, bint for_one_point
) except -1:
    """Gives the homes their places, and returns where they end.

    `for_one_point` only measures the bytes that each point of a tile needs.
    """
    cdef Py_ssize_t end = 0 if for_one_point else FRAME_HEADER, size, lanes = 1, rows = 1
    if not for_one_point:
        lanes, rows = tiling.block(tiling.lane_axis), tiling.block(tiling.row_axis)
    cdef dict free = {}, expiring = {}
    cdef Stage stage
    cdef Term term
    for stage in stages:
        for term in stage.homed:
            size = term.dtype.itemsize * (lanes if term.span & LANES else 1)
            size *= rows if term.span & ROWS else 1
            if not for_one_point:
                # An odd count of lines keeps homes from competing for a few places in the cache.
                size = whole_lines(size) | CACHE_LINE
            elif not term.span:
                continue
            if free.get(size):
                offset = free[size].pop()
            else:
                offset, end = end, end + size
            expiring.setdefault(term.last_stage, []).append((size, offset))
            if not for_one_point:
                term.home = _home_at(offset, term, nest, tiling)
        for size, offset in expiring.pop(stage.number, ()):
            free.setdefault(size, []).append(offset)
    return end


cdef Stream _home_at(Py_ssize_t offset, Term term, Nest nest, Tiling tiling):
    """Unless a kernel uses it, each part of the items lies in a plane of its own."""
    cdef Py_ssize_t stride = term.dtype.itemsize
    if not term.is_interleaved:
        stride //= len(part_types(term.dtype))
    cdef list strides = [0] * len(nest.extents)
    for axis, span in ((tiling.lane_axis, LANES), (tiling.row_axis, ROWS)):
        if term.span & span:
            strides[axis] = stride
            stride *= tiling.block(axis)
    cdef Stream home = new_stream(SCRATCH, offset, tuple(strides), term.dtype)
    home.part_stride = 0 if term.is_interleaved else stride
    return home
