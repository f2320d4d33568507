"""Writes a nest in the loop IR: loops over its tiles, and inside them those of its stages.

All is scalar here. The loops over lanes are marked as independent, for the vectorizer.
"""

cimport cython
from cpython.pyport cimport PY_SSIZE_T_MAX

from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.loops.builder cimport Builder
from nnvm._core.loops.callouts cimport KernelCall, call_kernel
from nnvm._core.loops.forms cimport part_types
from nnvm._core.loops.ir cimport INDEPENDENT, NONE, UNLESS_INDEXED, Function, Opcode, Type, size_of
from nnvm._core.loops.target cimport Target
from nnvm._core.runtime.loop cimport CHUNK_FIELD, EXCHANGE, MOST_KERNEL_OPERANDS, POLL_BUDGET
from nnvm._core.schedule.cursor cimport Cursor
from nnvm._core.schedule.emitter cimport Emitter
from nnvm._core.schedule.nest cimport (
    CALL,
    CONSTANT,
    INDEX,
    LANES,
    LOAD,
    REDUCE,
    ROWS,
    SCATTER,
    STORE,
    TABLE,
    TOTAL,
    Nest,
    Stream,
    Term,
    has_axis,
)
from nnvm._core.schedule.routines cimport Routines
from nnvm._core.schedule.stages cimport Stage
from nnvm._core.schedule.tiling cimport SUMMED_ROWS, SUMMED_VECTORS, Tiling, is_float_sum

import numpy as np

from nnvm.errors import PassError


cdef write_nest(Emitter emitter, Nest nest, Tiling tiling, list stages, Routines routines):
    cdef _Writer writer = _Writer(emitter, nest, tiling)
    writer.routines, writer.target = routines, routines.compiler.target
    writer.deferred, writer.calls = [], {}
    writer.write(stages)
    emitter.loop.work += tiling.work


@cython.final
cdef class _Sums:
    """The running values of reductions, in a loop over blocks and in one over a block's points.

    The first has the totals and then their errors.
    """

    cdef dict slots
    cdef list of_blocks, of_points


@cython.final
cdef class _Writer(Cursor):
    cdef Target target
    cdef Routines routines
    cdef Stage stage
    cdef list deferred
    cdef dict calls  # by kernel and steps
    cdef int nest_depth, stage_depth
    cdef Py_ssize_t scope  # changes whenever the values that were loaded can no longer be used

    cdef write(self, list stages):
        cdef Tiling tiling = self.tiling
        cdef int axis, first
        self.claim_memory()
        self.nest_depth = self.builder.depth
        if tiling.chunks > 1:
            first = self.emitter.field(CHUNK_FIELD)
            first = self.builder.with_number(Opcode.MULTIPLY, first, tiling.chunk_extent)
            self.narrow(tiling.split_axis, first, tiling.chunk_extent)
        for axis in range(len(self.nest.extents)):
            self.open_loop(axis, tiling.blocks[axis], 0, [])
        self.outer_counters = len(self.counters)
        for self.stage in stages:
            self.stage_depth, self.scope = self.builder.depth, self.scope + 1
            if (<Term>self.stage.terms[0]).kind == CALL:
                self.write_call()
            else:
                self.write_stage()
        if tiling.work / tiling.chunks > POLL_BUDGET // 4:
            work = self.nest.cost() * tiling.block(tiling.lane_axis) * tiling.block(tiling.row_axis)
            self.emitter.spend(work)
        while self.opened:
            self.close_loop([])

    # Stages and their sums.

    cdef write_stage(self):
        """A reduction is finished outside the loops that it runs along."""
        cdef Tiling tiling = self.tiling
        cdef int lane_axis = tiling.lane_axis if self.stage.span & LANES else -1
        cdef int row_axis = tiling.row_axis if self.stage.span & ROWS else -1
        cdef bint has_inner_lanes = not self.stage.by_columns
        outer_axis, inner_axis = (row_axis, lane_axis) if has_inner_lanes else (lane_axis, row_axis)
        if inner_axis < 0:
            outer_axis, inner_axis = -1, row_axis
        cdef Term term
        cdef list reductions = [term for term in self.stage.terms if term.kind in (REDUCE, TOTAL)]
        cdef list inner = [term for term in reductions if has_axis(term.reduced, inner_axis)]
        cdef list outer = [
            term for term in inner if self.stage.by_columns and has_axis(term.reduced, outer_axis)
        ]

        cdef _Sums outer_sums = self.open_sums(outer_axis, not has_inner_lanes, outer)
        cdef _Sums inner_sums = self.open_sums(inner_axis, has_inner_lanes, inner)
        for term in self.stage.terms:
            self.write_term(term, inner_sums)
        self.write_deferred()
        for term, value in zip(inner, self.close_sums(inner_sums)):
            if term in outer:
                self.add_to(outer_sums, term, value)
            else:
                self.finish(term, value)
        for term, value in zip(outer, self.close_sums(outer_sums)):
            self.finish(term, value)

    cdef _Sums open_sums(self, int axis, bint has_lanes, list reductions):
        """Opens a loop over blocks, if a sum needs one, and one over the points of a block."""
        cdef Term term
        cdef Py_ssize_t block = PY_SSIZE_T_MAX
        for term in reductions:
            if is_float_sum(term):
                block = self.summed_lanes() if has_lanes else SUMMED_ROWS
                break
        cdef list starts = [self.constant_parts(term.how.identity) for term in reductions]
        cdef _Sums sums = _Sums.__new__(_Sums)
        sums.slots = {term: slot for slot, term in enumerate(reductions)}
        sums.of_blocks = list(self.open_loop(axis, block, 0, starts + starts))
        sums.of_points = list(
            self.open_loop(axis, 1, self.lane_flags() if has_lanes else 0, starts)
        )
        return sums

    cdef Py_ssize_t summed_lanes(self) except -1:
        """The widest type of the stage sets the lanes of its vectors."""
        cdef Term term
        cdef int widest = 1
        for each in self.stage.terms:
            for term in (each, *(<Term>each).operands):
                if term.dtype is not None and term.run & LANES:
                    widest = max(widest, size_of(part_types(term.dtype)[0]))
        return SUMMED_VECTORS * self.target.vector_bytes // widest

    cdef int lane_flags(self) except -1:
        if (<Term>self.stage.terms[0]).kind != SCATTER:
            return INDEPENDENT
        return INDEPENDENT | UNLESS_INDEXED if len(self.stage.terms) == 1 else 0

    cdef list close_sums(self, _Sums sums):
        cdef list values = self.close_loop(sums.of_points), totals = sums.of_blocks
        cdef Term term
        if self.opened[-1] is None:
            return self.close_loop(values)
        for term, slot in sums.slots.items():
            error = slot + len(values)
            if is_float_sum(term):
                totals[slot], totals[error] = self.compensate(
                    term, totals[slot], totals[error], values[slot]
                )
            else:
                totals[slot] = self.combine(term, totals[slot], values[slot])
        return self.close_loop(totals)[:len(values)]

    cdef add_to(self, _Sums sums, Term reduction, list value):
        slot = sums.slots[reduction]
        sums.of_points[slot] = self.combine(reduction, sums.of_points[slot], value)

    cdef list combine(self, Term reduction, list total, list value):
        return self.builder.inline_form(reduction.how.combine, total + value)

    cdef tuple compensate(self, Term reduction, list total, list error, list value):
        """A step of Kahan's summation. Returns the new total and its error."""
        reducer = reduction.how
        value = self.builder.inline_form(reducer.subtract, value + error)
        cdef list new = self.combine(reduction, total, value)
        error = self.builder.inline_form(reducer.subtract, new + total)
        error = self.builder.inline_form(reducer.subtract, error + value)
        is_finite = self.builder.inline_form(reducer.is_finite, error)[0]
        zeros = self.constant_parts(reducer.identity)
        return new, [self.builder.select(is_finite, part, zero) for part, zero in zip(error, zeros)]

    cdef finish(self, Term reduction, list value):
        """Takes what the tile adds to a reduction."""
        if reduction.kind == REDUCE:
            return self.define(reduction, value)
        if reduction.home is None:
            return self.store(reduction.stream, value)
        cdef list total = self.load(reduction.home, NONE)
        if reduction.errors is None:
            return self.store(reduction.home, self.combine(reduction, total, value))
        total, error = self.compensate(reduction, total, self.load(reduction.errors, NONE), value)
        self.store(reduction.home, total)
        self.store(reduction.errors, error)

    # Terms.

    cdef write_term(self, Term term, _Sums sums):
        if term.kind == STORE:
            value = self.value_of(term.operands[0])
            axis = self.tiling.lane_axis
            part_bytes = size_of(part_types(term.dtype)[0])
            if term.span & LANES and term.stream.strides[axis] != part_bytes:
                self.deferred.append(term)
            else:
                self.store(term.stream, value)
        elif term.kind != REDUCE and term.kind != TOTAL:
            self.define(term, self.compute(term))
        elif term in sums.slots:
            self.add_to(sums, term, self.value_of(term.operands[0]))
        else:  # along axes outside the tile
            value = self.value_of(term.operands[0])
            self.finish(term, value)

    cdef write_deferred(self):
        """The stores of interleaved components follow each other, so that they can be merged."""
        cdef Term term
        cdef list stores = [
            (self.address(term.stream), term.stream, self.encode(self.value_of(term.operands[0])))
            for term in self.deferred
        ]
        for address, stream, parts in stores:
            self.store_parts(address, stream, parts)
        self.deferred.clear()

    cdef define(self, Term term, list parts):
        term.parts, term.loaded_in = parts, self.scope
        if term.home is not None:
            self.store(term.home, parts)

    cdef list value_of(self, Term term):
        """Loads wait for their first use, which keeps few registers alive."""
        cdef bint is_invariant = term.parts is not None and not term.span and not term.is_inline
        if term.loaded_in == self.scope or is_invariant:
            return term.parts
        if term.is_inline:
            term.parts = self.compute(term)
        else:
            term.parts = self.load(term.home, self.stage_depth)
        term.loaded_in = self.scope
        return term.parts

    cdef list compute(self, Term term):
        cdef Builder builder = self.builder
        cdef Stream stream = term.stream
        if term.kind == LOAD:
            return self.load(stream, self.nest_depth)
        if term.kind == CONSTANT:
            return self.constant_parts(term.how)
        if term.kind == INDEX:
            return [self.index(stream)]
        if term.kind == TABLE:
            address = builder.with_number(
                Opcode.ADD, self.emitter.pointer(stream.buffer), stream.offset
            )
            numbers = stream.core_strides + stream.core_shape
            return [address, *[builder.constant(Type.I64, number) for number in numbers]]
        cdef list arguments = []
        for operand in term.operands:
            arguments += self.value_of(operand)
        if term.how is None:
            return arguments
        builder.speculation_depth = NONE if term.kind == SCATTER else self.nest_depth
        arguments = builder.inline_form(term.how, arguments)
        builder.speculation_depth = NONE
        return arguments

    cdef list constant_parts(self, number):
        cdef tuple types = part_types(number.dtype)
        bits = np.frombuffer(number.tobytes(), f"i{size_of(types[0])}").tolist()
        return [self.builder.constant(types[0], part) for part in bits]

    # Kernels.

    cdef write_call(self):
        """One call for each row of the tile."""
        cdef Term call = self.stage.terms[0], term
        cdef int axis = self.tiling.lane_axis if self.stage.span & LANES else self.tiling.row_axis
        cdef list streams = [term.home for term in (*call.operands, *self.stage.terms[1:])]
        self.open_loop(self.tiling.row_axis if self.stage.span == LANES | ROWS else -1, 1, 0, [])
        if self.stage.span:
            self.call_on_streams(call.how, streams, axis, self.counts[axis][0])
        else:
            self.call_on_streams(call.how, streams, -1, self.builder.constant(Type.I64, 1))
        self.close_loop([])

    cdef call_on_streams(self, how, list streams, int axis, int count):
        """A form is called as a routine."""
        cdef Builder builder = self.builder
        cdef Stream stream
        if len(streams) > MOST_KERNEL_OPERANDS:
            raise PassError(f"a kernel takes at most {MOST_KERNEL_OPERANDS} operands")
        cdef list steps = [stream.strides[axis] if axis >= 0 else 0 for stream in streams]
        if type(how) is Function:
            stream = streams[0]
            how = self.routines.find(how, part_types(stream.dtype)[0], tuple(steps))
        cdef Kernel kernel = how
        builder.store(builder.frame(), EXCHANGE, count)
        for slot, stream in enumerate(streams, 1):
            address = builder.with_number(Opcode.ADD, self.address(stream), stream.offset)
            builder.store(builder.frame(), EXCHANGE + 8 * slot, address)
            steps.extend(stream.core_strides)
        arguments = builder.with_number(Opcode.ADD, builder.frame(), EXCHANGE)
        key = (kernel, *steps)
        if key not in self.calls:
            self.calls[key] = KernelCall(kernel, steps)
        self.emitter.call(<size_t>call_kernel, self.calls[key], arguments)
        self.emitter.loop.may_raise |= kernel.may_raise
