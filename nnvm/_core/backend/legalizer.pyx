"""Rewrites a function in the instructions that a back end has.

Truth values in vectors become masks, and comparisons move into the branches that they steer.
Closely strided accesses become whole loads and stores, with shuffles.
"""

cimport cython
from libc.stdint cimport int64_t

from nnvm._core.backend.backend cimport Backend
from nnvm._core.backend.expansions cimport Expander
from nnvm._core.loops.builder cimport Builder, Translator
from nnvm._core.loops.ir cimport (
    NONE,
    Function,
    Instruction,
    Opcode,
    Type,
    instruction,
    is_access,
    is_comparison,
    is_float,
    signed_type,
    size_of,
)
from nnvm._core.runtime.loop cimport EXCHANGE

cdef enum:
    BLOCK = 16
    NOT_TAKEN = 0x80  # in the pattern of a shuffle
    MOST_COMPONENTS = 4
    LOGIC_DEPTH = 3  # how far the making of a scalar condition is followed


# Of the comparisons of integers, with their operands swapped.
cdef int[4] _NEGATIONS = [Opcode.NOT_EQUAL, Opcode.EQUAL, Opcode.LESS_EQUAL, Opcode.LESS]


cpdef Function legalize(Function function, Backend backend):
    cdef _Legalizer legalizer = _Legalizer(function, Builder())
    legalizer.code, legalizer.vector_bytes = function.code, backend.vector_bytes
    legalizer.expander = Expander(legalizer.builder, backend)
    legalizer.patterns, legalizer.merged = {}, set()
    cdef int position
    for position in range(function.size):
        legalizer.values[position] = legalizer.rewrite(position)
    return legalizer.builder.finish([])


@cython.final
cdef class _Legalizer(Translator):
    cdef const Instruction* code
    cdef Expander expander
    cdef int vector_bytes
    cdef dict patterns
    cdef set merged  # the stores that an earlier one has done

    cdef int rewrite(self, int position) except -2:
        cdef const Instruction* old = &self.code[position]
        cdef Instruction made = self.translated(position)
        cdef int opcode = old.opcode, a = old.operands[0], size = size_of(old.type)
        if old.type == Type.BOOL and old.lanes > 1:
            return self.rewrite_mask(old, made)
        if opcode == Opcode.END:
            return self.end(old)
        if opcode == Opcode.BRANCH or opcode == Opcode.WHILE:
            self.set_condition(&made, a)
            return self.builder.add(made)
        if opcode == Opcode.SELECT:
            return self.select(a, made)
        if opcode == Opcode.FALLBACK:
            made.operands[0] = self.mask(a, size)
            return self.builder.add(made)
        if opcode == Opcode.CHECK or opcode == Opcode.CONFINE:
            return self.bound(made)
        if opcode == Opcode.TRAP:
            if old.lanes > 1:
                made.operands[0] = self.mask(a, 8)
            else:
                self.set_condition(&made, a)
            return self.builder.add(made)
        if opcode == Opcode.LANE:
            return self.builder.constant(Type.I64, 0)
        if is_access(opcode) and old.operands[3] != NONE:
            return self.masked(old, made)
        if opcode == Opcode.FOLD:
            return self.fold(a, made)
        if opcode == Opcode.LANE_INDEX:
            return self.lane_steps(old.immediate, old.type, old.lanes)
        if opcode == Opcode.CONVERT:
            return self.expander.convert(made.operands[0], made.type)
        if old.lanes > 1 and (opcode == Opcode.LOAD or opcode == Opcode.STORE):
            return self.access(position, made)
        return self.builder.add(made) if opcode >= Opcode.LOAD else self.expander.add(made)

    cdef int end(self, const Instruction* old) except -1:
        cdef int phi = old.partner + 1, update
        while self.code[phi].opcode == Opcode.PHI:
            update = self.values[self.code[phi].operands[1]]
            if self.code[phi].type == Type.BOOL and self.code[phi].lanes > 1:
                update = self.mask(self.code[phi].operands[1], self.mask_size(phi))
            self.builder.code[self.values[phi]].operands[1] = update
            phi += 1
        return self.builder.end()

    cdef int pattern(self, bytes data, int type, int lanes) except -1:
        cdef Instruction made = instruction(Opcode.PATTERN, type, lanes, NONE, NONE, NONE)
        if data not in self.patterns:
            self.patterns[data] = len(self.builder.objects)
            self.builder.objects.append(data)
        made.immediate = self.patterns[data]
        return self.builder.add(made)

    cdef int lane_steps(self, step, int type, int lanes) except -1:
        steps = [(step * lane % 2**64).to_bytes(8, "little") for lane in range(lanes)]
        return self.pattern(b"".join(steps), type, lanes)

    # Truth values.

    cdef int rewrite_mask(self, const Instruction* old, Instruction made) except -2:
        """A mask has the width of what it came from. One that came from no vector waits for use."""
        cdef int slot, size = 0
        if old.opcode in (Opcode.CONSTANT, Opcode.BROADCAST, Opcode.FIRST_LANES):
            return NONE
        if is_comparison(old.opcode):
            size = size_of(self.code[old.operands[0]].type)
            mask = self.expander.apply(old.opcode, made.operands[0], made.operands[1])
            return self.expander.cast(mask, signed_type(size))
        for slot in range(2, -1, -1):
            if made.operands[slot] != NONE:
                size = self.mask_size(old.operands[slot])
        if size == 0 or old.opcode == Opcode.PHI:
            size = min(self.vector_bytes // old.lanes, 8)
        made.type = signed_type(size)
        for slot in range(1 if old.opcode == Opcode.PHI else 3):
            if old.operands[slot] != NONE:
                made.operands[slot] = self.mask(old.operands[slot], size)
        return self.builder.add(made)

    cdef inline int mask_size(self, int value) noexcept:
        return size_of(self.builder.code[self.values[value]].type)

    cdef int mask(self, int value, int size) except -1:
        cdef const Instruction* old = &self.code[value]
        cdef int type = signed_type(size), mask
        if old.lanes == 1:
            return self.scalar_mask(value, Type.F64 if size == 8 else Type.F32, LOGIC_DEPTH)
        if old.opcode == Opcode.CONSTANT:
            return self.builder.constant(type, -old.immediate, old.lanes)
        if old.opcode == Opcode.FIRST_LANES:
            data = (b"\xff" * (old.count * size)).ljust(old.lanes * size, b"\0")
            return self.pattern(data, type, old.lanes)
        if old.opcode == Opcode.BROADCAST:
            mask = self.ones_if(old.operands[0], type)
            return self.builder.add(
                instruction(Opcode.BROADCAST, type, old.lanes, mask, NONE, NONE)
            )
        return self.expander.convert(self.values[value], type)

    cdef int ones_if(self, int value, int type) except -1:
        cdef int one = self.builder.convert(Opcode.CONVERT, type, self.values[value])
        return self.builder.apply(Opcode.SUBTRACT, self.builder.constant(type, 0), one)

    cdef int scalar_mask(self, int value, int type, int depth) except -1:
        """A choice among floats need not wait for its condition to leave the vector registers."""
        cdef const Instruction* old = &self.code[value]
        cdef int a = old.operands[0], b = old.operands[1]
        if is_comparison(old.opcode) and self.code[a].type == type:
            return self.expander.apply(old.opcode, self.values[a], self.values[b])
        if Opcode.AND <= old.opcode <= Opcode.AND_NOT and depth:
            a, b = self.scalar_mask(a, type, depth - 1), self.scalar_mask(b, type, depth - 1)
            return self.builder.apply(old.opcode, a, b)
        return self.expander.cast(self.ones_if(value, signed_type(size_of(type))), type)

    cdef int set_condition(self, Instruction* made, int value) except -1:
        cdef Instruction test = self.builder.code[self.values[value]]
        cdef bint is_negated = _is_negation(self.builder.code, &test)
        if is_negated and _can_be_negated(self.builder.code, test.operands[0]):
            test = self.builder.code[test.operands[0]]
            test.opcode = _NEGATIONS[test.opcode - Opcode.EQUAL]
            test.operands[0], test.operands[1] = test.operands[1], test.operands[0]
        elif is_negated:
            test.opcode, test.operands[1] = Opcode.EQUAL, self.builder.constant(Type.BOOL, 0)
        elif not is_comparison(test.opcode):
            test.opcode, test.operands[0] = Opcode.NOT_EQUAL, self.values[value]
            test.operands[1] = self.builder.constant(Type.BOOL, 0)
        made.operands[0], made.operands[1] = test.operands[0], test.operands[1]
        made.step = test.opcode
        return 0

    cdef int select(self, int condition, Instruction made) except -1:
        cdef int if_true = made.operands[1], if_false = made.operands[2]
        cdef const Instruction* old = &self.code[condition]
        if old.opcode == Opcode.XOR and self.code[old.operands[1]].opcode == Opcode.CONSTANT:
            condition, if_true, if_false = old.operands[0], if_false, if_true
        if made.lanes > 1 or is_float(made.type):
            return self.expander.blend(self.mask(condition, size_of(made.type)), if_true, if_false)
        self.set_condition(&made, condition)
        return self.expander.choose(
            made.step, made.operands[0], made.operands[1], if_true, if_false
        )

    cdef int bound(self, Instruction made) except -1:
        cdef int value = made.operands[0], zero = self.expander.number(value, 0)
        cdef int index = self.expander.cast(value, Type.U64)
        cdef int limit = self.expander.cast(made.operands[1], Type.U64)
        if made.opcode == Opcode.CONFINE:
            return self.known_below(
                self.expander.choose(Opcode.LESS, index, limit, value, zero), made
            )
        cdef Instruction trap = made
        trap.opcode, trap.type, trap.step = Opcode.TRAP, Type.VOID, Opcode.LESS
        trap.operands[0], trap.operands[1] = index, limit
        if made.lanes > 1:
            trap.operands[0] = self.expander.apply(Opcode.LESS, index, limit)
            trap.operands[1] = NONE
        self.builder.add(trap)
        return self.known_below(value, made)

    cdef int known_below(self, int value, Instruction bound) except -1:
        """The same value, with the range that the bound gave it."""
        cdef Instruction made = instruction(Opcode.ASSUME, Type.I64, bound.lanes, value, NONE, NONE)
        cdef const Instruction* limit = &self.builder.code[bound.operands[1]]
        made.immediate = limit.immediate if limit.opcode == Opcode.CONSTANT else 2**63 - 1
        return self.builder.add(made)

    cdef int fold(self, int source, Instruction made) except -1:
        cdef int value = made.operands[0], lower
        if made.type == Type.BOOL and made.immediate == Opcode.OR:
            value = self.mask(source, min(self.vector_bytes // self.code[source].lanes, 8))
            value = self.builder.add(instruction(Opcode.MASK_BITS, Type.I64, 1, value, NONE, NONE))
            return self.builder.with_number(Opcode.NOT_EQUAL, value, 0)
        if made.type == Type.BOOL and value == NONE:
            value = self.mask(source, 1)
        cdef Instruction half = self.builder.code[value]
        while half.lanes > 1:
            half = instruction(Opcode.HALF, half.type, half.lanes // 2, value, NONE, NONE)
            lower = self.builder.add(half)
            half.immediate = 1
            value = self.expander.apply(made.immediate, lower, self.builder.add(half))
        if made.type == Type.BOOL:
            return self.builder.with_number(Opcode.NOT_EQUAL, value, 0)
        return value

    # Memory.

    cdef int masked(self, const Instruction* old, Instruction made) except -1:
        """Where the machine has no such access, idle lanes turn to a spare line of the frame."""
        cdef Builder builder = self.builder
        cdef bint is_strided = made.opcode == Opcode.LOAD or made.opcode == Opcode.STORE
        cdef int size = self.expander.backend.mask_size_for(&made), offsets = made.operands[1]
        if is_strided and made.step == size_of(made.type) and size:
            made.operands[3] = self.mask(old.operands[3], size)
            return builder.add(made)
        cdef int base = builder.with_number(Opcode.ADD, made.operands[0], made.immediate)
        if offsets != NONE:
            scale = self.expander.number(offsets, made.scale)
            offsets = self.expander.apply(Opcode.MULTIPLY, offsets, scale)
        if is_strided:
            base = base if offsets == NONE else builder.apply(Opcode.ADD, base, offsets)
            offsets = self.lane_steps(made.step, Type.I64, made.lanes)
            made.opcode += 1
        cdef int spare = builder.with_number(Opcode.ADD, builder.frame(), EXCHANGE + 64)
        spare = builder.apply(Opcode.SUBTRACT, spare, base)
        spare = builder.add(instruction(Opcode.BROADCAST, Type.I64, made.lanes, spare, NONE, NONE))
        made.operands[0], made.scale, made.immediate, made.step = base, 1, 0, 0
        made.operands[1] = self.expander.blend(self.mask(old.operands[3], 8), offsets, spare)
        made.operands[3] = NONE
        return builder.add(made)

    cdef int access(self, int position, Instruction made) except -2:
        cdef int size = size_of(made.type), in_block = min(BLOCK // size, made.lanes)
        cdef int64_t distance = abs(made.step), span = (in_block - 1) * distance + size
        if made.step == size or made.count < made.lanes or not size <= distance <= BLOCK:
            return self.builder.add(made)
        if made.opcode == Opcode.LOAD and 2 * ((span + BLOCK - 1) // BLOCK) <= in_block:
            return self.load_shuffled(made, in_block, span)
        if position in self.merged or (made.opcode == Opcode.STORE and self.interleave(position)):
            return NONE
        return self.builder.add(made)

    cdef Instruction blocks(self, Instruction made, int64_t offset, int count) noexcept:
        """The access to `count` bytes for each block of its lanes."""
        cdef int blocks = made.lanes * size_of(made.type) // BLOCK
        made.immediate += offset
        if blocks > 1:
            made.step *= BLOCK // size_of(made.type)
            made.type, made.lanes, made.count = Type.BLOCK, blocks, blocks
        else:
            made.type, made.lanes, made.count, made.step = Type.U8, BLOCK, count, 1
        return made

    cdef int shuffle(self, int value, bytearray picks, Instruction model) except -1:
        cdef int size = max(model.lanes * size_of(model.type), BLOCK)
        cdef int pattern = self.pattern(bytes(picks) * (size // BLOCK), Type.U8, size)
        return self.builder.add(
            instruction(Opcode.SHUFFLE, model.type, model.lanes, value, pattern, NONE)
        )

    cdef int load_shuffled(self, Instruction made, int in_block, int span) except -1:
        """Reads nothing outside the first and last lane."""
        cdef int size = size_of(made.type), lowest = min(made.step * (in_block - 1), 0)
        cdef int result = NONE, start, first, byte, place, piece
        for start in range(0, span, BLOCK):
            first = max(min(start, span - BLOCK), 0)
            picks = bytearray([NOT_TAKEN]) * BLOCK
            for byte in range(in_block * size):
                place = byte // size * made.step + byte % size - lowest
                if start <= place < start + BLOCK:
                    picks[byte] = place - first
            piece = self.builder.add(self.blocks(made, lowest + first, min(span, BLOCK)))
            piece = self.shuffle(piece, picks, made)
            result = piece if result == NONE else self.builder.apply(Opcode.OR, result, piece)
        return result

    cdef bint interleave(self, int position) except -1:
        """Does this store and those of the other components at once, if they follow it directly."""
        cdef const Instruction* first = &self.code[position]
        cdef const Instruction* other = first
        cdef int size = size_of(first.type), components = first.step // size, piece
        if not 2 <= components <= (MOST_COMPONENTS if size < 8 else 2) or first.step % size:
            return False
        cdef dict found = {}
        while other.opcode == Opcode.STORE:
            if _differ_in_offset(first, other) and other - self.code not in self.merged:
                found.setdefault(other.immediate - first.immediate, other - self.code)
            other += 1
        stores = [found.get(number * size) for number in range(components)]
        if None in stores:
            return False
        self.merged.update(stores)
        cdef list values = [self.values[self.code[<int>store].operands[2]] for store in stores]
        cdef Instruction made = self.translated(position), block
        cdef int total = min(first.lanes * size, BLOCK) * components
        for piece in range((total + BLOCK - 1) // BLOCK):
            block = self.blocks(made, BLOCK * piece, min(total - BLOCK * piece, BLOCK))
            value = self.interleaved_piece(values, piece, made)
            block.operands[2] = self.builder.add(
                instruction(Opcode.BITCAST, block.type, block.lanes, value, NONE, NONE)
            )
            self.builder.add(block)
        return True

    cdef int interleaved_piece(self, list values, int piece, Instruction model) except -1:
        cdef int size = size_of(model.type), result = NONE, byte, item, part, number
        if len(values) == 2:
            model = instruction(Opcode.ZIP, model.type, model.lanes, values[0], values[1], NONE)
            model.immediate = piece
            return self.builder.add(model)
        for number in range(len(values)):
            picks = bytearray([NOT_TAKEN]) * BLOCK
            for byte in range(BLOCK):
                item = (piece * BLOCK + byte) // size
                if item % len(values) == number:
                    picks[byte] = item // len(values) * size + byte % size
            part = self.shuffle(values[number], picks, model)
            result = part if result == NONE else self.builder.apply(Opcode.OR, result, part)
        return result


cdef inline bint _is_negation(const Instruction* code, const Instruction* made) noexcept:
    return made.opcode == Opcode.XOR and code[made.operands[1]].opcode == Opcode.CONSTANT


cdef inline bint _can_be_negated(const Instruction* code, int value) noexcept:
    return is_comparison(code[value].opcode) and not is_float(code[code[value].operands[0]].type)


cdef inline bint _differ_in_offset(const Instruction* a, const Instruction* b) noexcept:
    """Whether two accesses are alike in all else."""
    return (
        a.operands[0] == b.operands[0] and a.operands[1] == b.operands[1] and a.scale == b.scale
        and a.operands[3] == b.operands[3] and a.step == b.step
        and a.type == b.type and a.lanes == b.lanes and a.count == b.count
    )
