"""A position in a nest that is being written: the loops that are open, and the memory there."""

from libc.stdint cimport uint64_t

from nnvm._core.loops.builder cimport Builder
from nnvm._core.loops.forms cimport part_types
from nnvm._core.loops.ir cimport (
    NONE,
    STREAMING,
    Instruction,
    Opcode,
    Type,
    instruction,
    size_of,
    unsigned_type,
)
from nnvm._core.runtime.loop cimport CHUNK_FIELD
from nnvm._core.runtime.task cimport CONSTANTS, SCRATCH
from nnvm._core.schedule.emitter cimport FORGET, WRITE_BACK, Emitter
from nnvm._core.schedule.nest cimport INDEX, LOAD, TABLE, Nest, Stream, Term
from nnvm._core.schedule.tiling cimport Tiling


cdef class Cursor:
    def __cinit__(self, Emitter emitter not None, Nest nest not None, Tiling tiling not None):
        self.emitter, self.builder, self.nest, self.tiling = emitter, emitter.builder, nest, tiling
        self.counters, self.opened = [], []
        self.counts = [(self.builder.constant(Type.I64, size), (size,)) for size in nest.extents]

    # Loops.

    cdef narrow(self, int axis, int first, Py_ssize_t block):
        """Goes on with the `block` points from `first`, or as many as are left."""
        count, numbers = self.counts[axis]
        rests = {number % block for number in numbers}
        numbers = {min(number, block) for number in numbers} | rests
        numbers.discard(0)
        cdef int left = self.builder.constant(Type.I64, max(numbers))
        if len(numbers) > 1:
            left = self.builder.apply(
                Opcode.MINIMUM, self.builder.apply(Opcode.SUBTRACT, count, first), left
            )
        self.counts[axis] = left, tuple(numbers)
        self.counters.append((axis, first))

    cdef list open_loop(self, int axis, Py_ssize_t block, int flags, list totals):
        """Walks an axis in blocks. Returns the values that `totals` have at the top of a round."""
        if axis < 0 or max(self.counts[axis][1]) <= block:
            self.opened.append(None)
            return totals
        cdef Builder builder = self.builder
        count, numbers = self.counts[axis]
        cdef int counter = builder.begin_for(builder.constant(Type.I64, 0), count, block, flags)
        cdef list phis = [[builder.phi(part) for part in parts] for parts in totals]
        builder.code[counter].step = self.nest.extents[axis]
        builder.code[counter].count = _common_multiple(numbers, self.nest.extents[axis])
        self.opened.append((axis, self.counts[axis], phis))
        self.narrow(axis, counter, block)
        return phis

    cdef list close_loop(self, list totals):
        """Takes the values of the totals at the end of a round, and gives those after the loop."""
        if (opened := self.opened.pop()) is None:
            return totals
        axis, counts, phis = opened
        self.counts[axis] = counts
        for phi_parts, parts in zip(phis, totals):
            for phi, part in zip(phi_parts, parts):
                self.builder.code[<int>phi].operands[1] = part
        self.counters.pop()
        self.builder.end()
        return [[self.builder.result(phi) for phi in parts] for parts in phis]

    cdef int index(self, Stream stream) except -1:
        cdef Builder builder = self.builder
        cdef int total = builder.constant(Type.I64, stream.offset), position
        cdef Instruction assumed
        for axis in range(len(stream.strides)):
            position = builder.constant(Type.I64, 0)
            for counted_axis, counter in self.counters:
                if counted_axis == axis:
                    position = builder.apply(Opcode.ADD, position, counter)
            assumed = instruction(Opcode.ASSUME, Type.I64, 1, position, NONE, NONE)
            assumed.immediate = self.nest.extents[axis]
            position = builder.with_number(
                Opcode.MULTIPLY, builder.add(assumed), stream.strides[axis]
            )
            total = builder.apply(Opcode.ADD, total, position)
        return total

    # Memory.

    cdef claim_memory(self):
        """A nest with no loops leaves its items to the emitter, which holds them as values."""
        cdef Term term
        cdef Stream stream
        for term in self.nest.terms:
            for stream in (term.stream, term.home, term.errors):
                if stream is None or stream.buffer == SCRATCH or term.kind == INDEX:
                    continue
                if self.nest.extents or term.kind == TABLE or stream is term.home:
                    low, high = self.emitter.loop.touch(
                        stream.buffer, stream.offset, stream.itemsize,
                        (self.tiling.chunks, *self.nest.extents, *stream.core_shape),
                        (stream.chunk_stride, *stream.strides, *stream.core_strides),
                    )
                    action = WRITE_BACK if term.kind == LOAD else WRITE_BACK | FORGET
                    self.emitter.sync(stream.buffer, low, high, action)

    cdef int address(self, Stream stream) except -1:
        """Without the stream's offset. A home moves only within the tile."""
        cdef Builder builder = self.builder
        cdef int address = self.emitter.pointer(stream.buffer), distance
        if stream.chunk_stride:
            distance = self.emitter.field(CHUNK_FIELD)
            distance = builder.with_number(Opcode.MULTIPLY, distance, stream.chunk_stride)
            address = builder.apply(Opcode.ADD, address, distance)
        for axis, counter in self.counters[self.outer_counters if stream.buffer == SCRATCH else 0:]:
            if stream.strides[axis]:
                distance = builder.with_number(Opcode.MULTIPLY, counter, stream.strides[axis])
                address = builder.apply(Opcode.ADD, address, distance)
        return address

    cdef bint is_held(self, Stream stream) except -1:
        if stream.buffer == CONSTANTS:
            return not stream.axes()
        return not self.nest.extents and stream.buffer != SCRATCH

    cdef list load(self, Stream stream, int earliest_depth):
        cdef Builder builder = self.builder
        cdef tuple types = part_types(stream.dtype)
        cdef bint is_swapped = stream.is_foreign and not stream.dtype.isnative
        cdef int type = types[0], size = size_of(type), number
        cdef int raw = unsigned_type(size) if is_swapped or type == Type.BOOL else type
        cdef list parts = []
        for number in range(len(types)):
            offset = stream.offset + number * (stream.part_stride or size)
            if self.is_held(stream):
                parts.append(self.emitter.read(stream.buffer, offset, raw))
                continue
            address, builder.speculation_depth = self.address(stream), earliest_depth
            parts.append(builder.load(raw, address, offset))
            builder.speculation_depth = NONE
        if type == Type.BOOL:
            return [builder.with_number(Opcode.NOT_EQUAL, parts[0], 0)]
        if is_swapped:
            parts = [builder.convert(Opcode.BITCAST, type, self.swap_bytes(part)) for part in parts]
            if type == Type.U64 and stream.itemsize > 8:  # the two words of each long double
                parts[::2], parts[1::2] = parts[1::2], parts[::2]
        return parts

    cdef int swap_bytes(self, int word) except -1:
        cdef Builder builder = self.builder
        cdef int bits = 8, lower, upper
        while bits < 8 * size_of(builder.code[word].type):
            mask = <uint64_t>((2**64 - 1) // (2**<object>bits + 1))  # every other group of bits
            lower = builder.with_number(Opcode.AND, word, mask)
            upper = builder.with_number(Opcode.SHIFT_RIGHT, word, bits)
            lower = builder.with_number(Opcode.SHIFT_LEFT, lower, bits)
            word = builder.apply(Opcode.OR, lower, builder.with_number(Opcode.AND, upper, mask))
            bits *= 2
        return word

    cdef list encode(self, list parts):
        cdef Builder builder = self.builder
        if builder.code[<int>parts[0]].type != Type.BOOL:
            return parts
        return [
            builder.select(parts[0], builder.constant(Type.U8, 1), builder.constant(Type.U8, 0))
        ]

    cdef store(self, Stream stream, list parts):
        cdef int address = NONE if self.is_held(stream) else self.address(stream)
        self.store_parts(address, stream, self.encode(parts))

    cdef store_parts(self, int address, Stream stream, list parts):
        cdef int number, part
        for number, part in enumerate(parts):
            offset = stream.offset + number * (stream.part_stride or stream.itemsize // len(parts))
            if address == NONE:
                self.emitter.write(stream.buffer, offset, part)
            else:
                self.builder.store(address, offset, part, STREAMING if stream.bypasses_cache else 0)


cdef int _common_multiple(tuple numbers, Py_ssize_t extent) except -1:
    """The largest power of two, up to 1024, by which each number leaves 0 or the extent's rest."""
    cdef int multiple = 1024
    while any([number % multiple not in (0, extent % multiple) for number in numbers]):
        multiple //= 2
    return multiple
