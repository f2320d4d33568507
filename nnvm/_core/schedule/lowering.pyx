"""Turns the steps of a schedule into loops."""

cimport cython
from libc.stdint cimport uint64_t

from nnvm._core.schedule.address_space cimport AddressSpace
from nnvm._core.schedule.body cimport Body, is_dense
from nnvm._core.codegen.generator cimport Generator
from nnvm._core.schedule.finishing cimport finish_loop
from nnvm._core.runtime.instruction cimport LANES, ROWS, Operand, Tiling, new_stream
from nnvm._core.schedule.call_site cimport CallSite
from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.runtime.loop cimport Loop
from nnvm._core.graph.node cimport Fusion, Node
from nnvm._core.schedule.schedule cimport Placement, Role, Schedule, Step, Value
from nnvm._core.runtime.system cimport ExecutableMemory
from nnvm._core.runtime.task cimport CACHE_LINE
from nnvm._core.graph.values cimport TensorType

import math

from nnvm._core.codegen.generator import new_generator
from nnvm._core.kernels.kernel import tuned_kernel
from nnvm._core.runtime.program import Program
from nnvm._core.schedule.schedule import compact_strides
from nnvm._core.schedule.tiling import Accumulator, LoopProfile, choose_tiling

cdef enum:
    STREAM_COST = 2
    # Running sums keep their rounding errors in a second array, unless that one would be large
    # and the sum short; NumPy does not sum such columns pairwise either.
    COMPENSATE_UP_TO_BYTES = 1048576
    COMPENSATE_FROM_TERMS = 1024
    # A strided array that is read this often is first packed, if it is no larger than this.
    PACK_FROM_READS = 4
    PACK_UP_TO_BYTES = 2097152
    STREAM_FROM_BYTES = 48 * 1024 * 1024
    SHORTEST_STREAMED_BYTES = 1024
    SMALLEST_STREAMED_BYTES = 1048576

cdef Kernel _STREAMING_COPY = tuned_kernel("stream", "")


def lower(AddressSpace memory not None, plan_subgraph, bint is_body):
    """The program for the schedule that `memory` was laid out for."""
    cdef list loops = []
    cdef dict kernels = {}
    cdef Generator generator = new_generator(is_body)
    cdef Step step
    for step in memory.schedule.steps:
        earlier = len(loops)
        if step.call is not None:
            loops.extend(CallSite(memory, step.call, plan_subgraph).lower())
        elif 0 not in step.extents:
            loops.extend(_GroupLowering(memory, step, kernels, generator, is_body).run())
        step.task_count = len(loops) - earlier
        memory.release_workspace()
    cdef ExecutableMemory code
    if generator is not None and generator.backend.size:
        code = ExecutableMemory(generator.backend.code)
        for loop in loops:
            if type(loop) is Loop:
                (<Loop>loop).link(code)
    constants = bytes(memory.constants)
    return Program(
        memory.inputs, memory.outputs, loops, constants, memory.arena_bytes, memory.tables
    )


@cython.final
cdef class _GroupLowering:
    cdef AddressSpace memory
    cdef Schedule schedule
    cdef Step step
    cdef dict kernels
    cdef Generator generator
    cdef dict placements  # by (entry, window), over the group's domain
    cdef list axes  # for each axis of the loop, the innermost domain axis merged into it, or -1
    cdef Tiling tiling
    cdef Body body
    cdef list before, after
    cdef double moved_bytes
    cdef bint is_body

    def __cinit__(
        self, AddressSpace memory, Step step, dict kernels, Generator generator, bint is_body
    ):
        self.memory, self.schedule, self.step, self.kernels = memory, memory.schedule, step, kernels
        self.generator, self.is_body = generator, is_body
        self.placements, self.before, self.after = {}, [], []

    cdef list run(self):
        profile = self.profile()
        self.tiling = choose_tiling(profile)
        self.body = Body(self.tiling)
        if math.prod(self.step.extents) >= STREAM_FROM_BYTES // 256:
            arrays = [self.schedule.types[entry] for entry in {*self.step.reads, *self.step.writes}]
            self.moved_bytes = sum([array.size * array.itemsize for array in arrays])
        cdef Value value
        for value in self.step.members:
            if value.role == Role.COMPUTE and value.node.op.fusion == Fusion.REDUCE:
                self.reduce(value)
            elif value.role == Role.COMPUTE:
                self.compute(value)
            elif value.stores:
                self.store(value, self.stores_of(value))
        return [*self.before, finish_loop(self.body, self.generator, profile.cost), *self.after]

    # The shape of the loop.

    cdef object profile(self):
        cdef Value value
        cdef list reductions = [], expiring = [0] * len(self.step.members)
        cdef Py_ssize_t cost = 0, live = 0, most_live = 1, position, itemsize
        cdef uint64_t used_axes = 0
        for position, value in enumerate(self.step.members):
            used_axes |= value.site.axes
            if value.stores:
                used_axes |= self.locate_stores(value)
            if value.further_results:
                for result in value.further_results:
                    self.locate_stores(result)
            if value.role == Role.FORWARD or value.role == Role.TABLE:
                continue
            if value.role == Role.LOAD:
                self.locate(value.entry, value.site.window)
            elif value.node.op.fusion == Fusion.REDUCE and value.stores:
                reductions.append(value)
            if value.site.axes or value.node.op.fusion == Fusion.REDUCE:
                cost += STREAM_COST if value.role == Role.LOAD else value.node.op.cost
                cost += STREAM_COST if value.stores else 0
                itemsize = self.schedule.type_of(value.entry).itemsize
                live += itemsize
                expiring[value.last_read] = <Py_ssize_t>expiring[value.last_read] + itemsize
            most_live = max(most_live, live)
            live -= <Py_ssize_t>expiring[position]

        strides = {(<Placement>placement).strides for placement in self.placements.values()}
        extents = self.merge_axes(used_axes, strides)
        whole_axis = self.step.row_axis
        return LoopProfile(
            extents,
            self.axes.index(whole_axis) if whole_axis >= 0 and whole_axis in self.axes else -1,
            [self.loop_strides(array) for array in strides],
            most_live,
            cost,
            len(self.step.members),
            [self.accumulator(value) for value in reductions],
        )

    cdef uint64_t locate_stores(self, Value value) except? 0:
        """Returns the axes that the stores move along."""
        cdef uint64_t axes = 0
        cdef int axis
        for entry, window in value.stores or ():
            self.locate(entry, window)
            for axis, _, _ in window:
                axes |= <uint64_t>1 << axis if axis >= 0 else 0
        return axes

    cdef locate(self, entry, tuple window):
        cdef Placement placement = self.schedule.placements[entry]
        self.placements[entry, window] = placement.through(window, len(self.step.extents))

    cdef tuple merge_axes(self, used_axes, set strides):
        """Neighbours that every array walks as one axis become one. Two axes remain at least."""
        cdef list extents = []
        self.axes = []
        for axis in self.step.order:
            if not used_axes >> axis & 1:
                continue
            extent = self.step.extents[axis]
            if self.axes and self.step.row_axis not in (axis, self.axes[-1]):
                if all([array[self.axes[-1]] == array[axis] * extent for array in strides]):
                    extent *= extents.pop()
                    self.axes.pop()
            self.axes.append(axis)
            extents.append(extent)
        while len(extents) < 2:
            self.axes.insert(0, -1)
            extents.insert(0, 1)
        return tuple(extents)

    cdef tuple loop_strides(self, tuple strides):
        return tuple([0 if axis < 0 else strides[axis] for axis in self.axes])

    cdef frozenset reduced_axes(self, Value value):
        reduced = (<Value>value.operands[0]).site.axes & ~value.site.axes
        return frozenset([
            position for position, axis in enumerate(self.axes) if axis >= 0 and reduced >> axis & 1
        ])

    cdef object accumulator(self, Value value):
        cdef TensorType type = self.schedule.type_of(value.entry)
        return Accumulator(self.reduced_axes(value), type.size, type.itemsize)

    # Its instructions.

    cdef Operand stream(self, entry, tuple window):
        cdef Placement placement = self.placements[entry, window]
        strides = self.loop_strides(placement.strides)
        return self.memory.stream(self.tiling, placement.base, placement.offset, strides)

    cdef Operand operand_of(self, Value value):
        """Loads wait for their first use, which keeps few registers alive."""
        value = value.origin()
        cdef Operand stream
        if value.operand is None and value.role == Role.TABLE:
            value.operand = self.table(value.entry)
        elif value.operand is None:
            stream = self.stream(value.entry, value.site.window)
            foreign = self.memory.foreign_dtype(self.schedule.placements[value.entry].base)
            dtype = self.schedule.type_of(value.entry).dtype
            if foreign is not None:
                value.operand = self.body.gather(stream, foreign, stream.span)
            elif stream.span & LANES and not is_dense(stream):
                value.operand = self.body.read(self.pack(stream, dtype), dtype)
            else:
                value.operand = self.body.read(stream, dtype)
        return value.operand

    cdef Operand table(self, Py_ssize_t entry):
        """A whole array, which is the same for every tile."""
        cdef Placement placement = self.schedule.placements[entry]
        cdef Operand table = self.memory.stream(
            self.tiling, placement.base, placement.offset, (0,) * len(self.tiling.extents)
        )
        table.core_shape, table.core_strides = self.schedule.type_of(entry).shape, placement.strides
        return table

    cdef Operand pack(self, Operand stream, dtype):
        """A dense copy made before the loop, if many tiles would gather the same elements."""
        cdef Tiling tiling = self.tiling
        cdef Py_ssize_t axis, reads = 1
        extents = _extents_of(stream, tiling)
        for axis in range(len(extents)):
            reads *= -(-tiling.extents[axis] // max(tiling.blocks[axis], extents[axis]))
        if reads < PACK_FROM_READS or math.prod(extents) * stream.itemsize > PACK_UP_TO_BYTES:
            return stream
        cdef Operand packed = self.dense_like(stream)
        self.before.append(self.copy(stream, packed, dtype))
        return packed

    cdef Operand dense_like(self, Operand stream):
        """A workspace for the same elements, with those of a lane side by side."""
        cdef int lane_axis = self.tiling.lane_axis
        extents = _extents_of(stream, self.tiling)
        order = [*[axis for axis in range(len(extents)) if axis != lane_axis], lane_axis]
        strides = compact_strides(extents, stream.itemsize, order)
        strides = tuple([new if old else 0 for new, old in zip(strides, stream.strides)])
        size = math.prod(extents) * stream.itemsize
        return self.memory.workspace(self.tiling, size, strides, stream.itemsize)

    cdef Loop copy(self, Operand source, Operand target, dtype):
        """A loop of its own that moves each element of a stream once."""
        cdef Tiling tiling = self.tiling
        extents = _extents_of(source, tiling)
        cdef Tiling once = Tiling(
            extents, tiling.lane_axis, tiling.lanes, tiling.row_axis, extents[tiling.row_axis]
        )
        cdef Body body = Body(once)
        source = _restride(source, once, source.strides)
        body.write(source, _restride(target, once, target.strides), dtype)
        return finish_loop(body, None, STREAM_COST)

    cdef list stores_of(self, Value value):
        return [self.stream(entry, window) for entry, window in value.stores or ()]

    cdef store(self, Value value, list streams):
        dtype = self.schedule.type_of(value.entry).dtype
        cdef Operand source = self.operand_of(value), stream
        for stream in streams:
            if self.bypasses_cache(stream) and source.span == stream.span and is_dense(source):
                stream.bypasses_cache = self.generates_streaming(stream, dtype)
                if not stream.bypasses_cache:
                    self.body.emit(_STREAMING_COPY, (source, stream), stream.span)
                    continue
            self.body.write(source, stream, dtype)

    cdef bint generates_streaming(self, Operand stream, dtype) except -1:
        """Whether generated code can do it, straight from its registers.

        Arenas and large results start on a line of the cache. The results of a body may not.
        """
        cdef Tiling tiling = self.tiling
        if self.generator is None or self.is_body or dtype.char not in "fdilIL":
            return False
        moves = [stream.offset]
        for axis, stride in enumerate(stream.strides):
            if axis != tiling.lane_axis:
                moves.append(stride)
            elif tiling.lanes < tiling.extents[axis]:
                moves.append(stride * tiling.lanes)
        size = math.prod(_extents_of(stream, tiling)) * stream.itemsize
        return size >= SMALLEST_STREAMED_BYTES and math.gcd(*moves) % CACHE_LINE == 0

    cdef bint bypasses_cache(self, Operand stream) except -1:
        """Whether the loop moves so much that the cache would not keep this result anyway."""
        if self.moved_bytes < STREAM_FROM_BYTES or _STREAMING_COPY is None:
            return False
        is_long = self.tiling.lanes * stream.itemsize >= SHORTEST_STREAMED_BYTES
        return is_long and stream.lane_stride == stream.itemsize

    cdef object kernel_of(self, Node node):
        node.inferred_types()
        kernel = self.kernels.get(node._inferred)
        if kernel is None:
            kernel = node.op.kernel(node)
            if type(kernel) is not Kernel or not (<Kernel>kernel).reports:  # its error names a line
                self.kernels[node._inferred] = kernel
        return kernel

    cdef compute(self, Value value):
        cdef list operands = [self.operand_of(operand) for operand in value.operands]
        cdef int span = 0
        for operand in operands:
            span |= (<Operand>operand).span
        cdef list stored = []
        operands.append(self.destination(value, span, stored))
        if value.further_results:
            operands += [self.destination(result, span, stored) for result in value.further_results]
        self.body.emit(self.kernel_of(value.node), tuple(operands), span)
        for result, streams in stored:
            self.store(result, streams)

    cdef Operand destination(self, Value result, int span, list stored):
        cdef Operand stream = None
        if result.stores:
            stored.append((result, self.stores_of(result)))
            stream = None if self.bypasses_cache(stored[-1][1][0]) else stored[-1][1][0]
        itemsize = self.schedule.type_of(result.entry).itemsize
        result.operand = self.body.destination(stream, span, itemsize)
        return result.operand

    cdef reduce(self, Value value):
        cdef Tiling tiling = self.tiling
        reducer = self.kernel_of(value.node)
        cdef frozenset axes = self.reduced_axes(value)
        cdef int span = LANES if tiling.lane_axis in axes else 0
        if tiling.row_axis in axes and tiling.rows > 1:
            span |= ROWS
        cdef Operand identity = self.memory.scalar(tiling, reducer.identity)
        value.operand = self.body.fold(self.operand_of(value.operands[0]), span, identity, reducer)
        terms = math.prod([-(-tiling.extents[axis] // tiling.blocks[axis]) for axis in axes])
        if terms == 1:
            return self.store(value, self.stores_of(value))

        cdef TensorType type = self.schedule.type_of(value.entry)
        cdef Operand stored = self.stores_of(value)[0], errors
        cdef Operand result = stored
        if stored.span & LANES and not is_dense(stored):
            result = self.dense_like(stored)
        cdef Operand total = result
        cdef Py_ssize_t copies = tiling.chunks if tiling.split_axis in axes else 1
        if copies > 1:
            total = self.workspace_like(result, type, copies)
            self.after.append(self.merge_copies(total, result, type, reducer))
        if result is not stored:
            self.after.append(self.copy(result, stored, type.dtype))
        self.before.append(self.fill(total, copies * type.size, reducer.identity))
        if reducer.compensated_add is None or not (
            span & LANES
            or type.size * type.itemsize <= COMPENSATE_UP_TO_BYTES
            or terms >= COMPENSATE_FROM_TERMS
        ):
            return self.body.accumulate(value.operand, total, reducer)
        errors = self.workspace_like(result, type, copies)
        self.before.append(self.fill(errors, copies * type.size, reducer.identity))
        self.body.emit(reducer.compensated_add, (value.operand, total, errors), total.span)

    cdef Operand workspace_like(self, Operand result, TensorType type, Py_ssize_t copies):
        cdef Py_ssize_t size = type.size * type.itemsize
        cdef Operand stream = self.memory.workspace(
            self.tiling, copies * size, result.strides, type.itemsize
        )
        stream.chunk_stride = size if copies > 1 else 0
        return stream

    cdef Loop fill(self, Operand target, Py_ssize_t count, identity):
        cdef Tiling tiling = Tiling((1, count), 1, count, 0, 1)
        cdef Body body = Body(tiling)
        stream = _restride(target, tiling, (0, target.itemsize))
        body.write(self.memory.scalar(tiling, identity), stream, identity.dtype)
        return finish_loop(body, None, STREAM_COST)

    cdef Loop merge_copies(self, Operand copies, Operand result, TensorType type, reducer):
        """Reduces the chunks' partial results, in an order that no thread has a say in."""
        cdef int chunks = self.tiling.chunks
        cdef Tiling tiling = Tiling((type.size, chunks), 1, chunks, 0, min(type.size, 8))
        cdef Body body = Body(tiling)
        cdef Operand source = _restride(copies, tiling, (type.itemsize, copies.chunk_stride))
        identity = self.memory.scalar(tiling, reducer.identity)
        total = body.fold(body.read(source, type.dtype), LANES, identity, reducer)
        body.write(total, _restride(result, tiling, (type.itemsize, 0)), type.dtype)
        return finish_loop(body, None, STREAM_COST)


cdef tuple _extents_of(Operand stream, Tiling tiling):
    return tuple([n if stride else 1 for n, stride in zip(tiling.extents, stream.strides)])


cdef Operand _restride(Operand stream, Tiling tiling, tuple strides):
    """The same memory, for another loop."""
    return new_stream(
        tiling, stream.buffer, stream.storage, stream.offset, strides, stream.itemsize
    )
