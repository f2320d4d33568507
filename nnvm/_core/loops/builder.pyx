"""Writes functions. It folds constants, shares equal values, hoists, and drops dead code.

Every pass copies a function through a builder, so each of these is done in one place for all.
"""

from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memset

from nnvm._core.loops.ir cimport (
    INVARIANT,
    NONE,
    OPERANDS,
    Function,
    Instruction,
    Opcode,
    Range,
    Type,
    extended,
    instruction,
    is_access,
    is_comparison,
    is_float,
    is_loop,
    is_signed,
    range_of,
    resize,
    size_of,
    zeros,
)
from nnvm._core.loops.semantics cimport evaluate
from nnvm._core.runtime.loop cimport FRAME_HEADER

from nnvm.errors import PassError

cdef enum:
    MOST_DEPTH = 512
    # An offset in an instruction stays this small, so that back ends can add a little to it.
    NEAR_BYTES = 1 << 29


cdef class Builder:
    """Values are numbered as they are added, and get their positions in `finish`.

    Pure work goes to the outermost loop where its operands exist, though never out of a branch.
    Loads and checks do so as far as `speculation_depth`, unless that is negative.
    """

    def __cinit__(self):
        self.objects, self.frame_bytes = [], FRAME_HEADER
        self.first = self.speculation_depth = NONE
        self.blocks = <Block*>resize(NULL, MOST_DEPTH * sizeof(Block))
        self.blocks[0] = Block(NONE, NONE, 0, 0)
        self._grow()

    def __dealloc__(self):
        PyMem_Free(self.code)
        PyMem_Free(self.links)
        PyMem_Free(self.blocks)
        PyMem_Free(self.table)

    cdef int add(self, Instruction made) except -1:
        cdef int value, floor = self.blocks[self.depth].floor
        if made.opcode >= Opcode.FOR:
            return self._add_structure(&made)
        if (value := self._simplify(&made)) != NONE:
            return value
        if made.opcode >= Opcode.LOAD and not made.flags & INVARIANT:
            if self.speculation_depth < 0 or made.opcode not in (Opcode.LOAD, Opcode.CHECK):
                return self._place(&made, self.depth)
            return self._place(&made, self._depth_for(&made, max(floor, self.speculation_depth)))

        if self.size == self.capacity:
            self._grow()
        cdef int* slot = _find(self.table, self.capacity, self.code, &made)
        if slot[0] != NONE:
            link = self.links[slot[0]]
            if link.depth <= self.depth and self.blocks[link.depth].number == link.block:
                return slot[0]
        floor = 0 if made.operands[0] == NONE else floor
        slot[0] = self._place(&made, self._depth_for(&made, floor))
        return slot[0]

    cdef int apply(self, int opcode, int a, int b) except -1:
        cdef int type = Type.BOOL if is_comparison(opcode) else self.code[a].type
        return self.add(instruction(opcode, type, self.code[a].lanes, a, b, NONE))

    cdef int with_number(self, int opcode, int a, int64_t number) except -1:
        return self.apply(opcode, a, self.constant(self.code[a].type, number, self.code[a].lanes))

    cdef int constant(self, int type, int64_t bits, int lanes=1) except -1:
        cdef Instruction made = instruction(Opcode.CONSTANT, type, lanes, NONE, NONE, NONE)
        made.immediate = extended(type, bits)
        return self.add(made)

    cdef int convert(self, int opcode, int type, int a) except -1:
        return self.add(instruction(opcode, type, self.code[a].lanes, a, NONE, NONE))

    cdef int select(self, int condition, int a, int b) except -1:
        cdef const Instruction* model = &self.code[a]
        return self.add(instruction(Opcode.SELECT, model.type, model.lanes, condition, a, b))

    cdef int load(self, int type, int address, int64_t offset, int flags=0) except -1:
        cdef Instruction made = instruction(Opcode.LOAD, type, 1, address, NONE, NONE)
        made.immediate, made.flags = offset, flags
        return self.add(made)

    cdef int store(self, int address, int64_t offset, int value, int flags=0) except -1:
        cdef const Instruction* stored = &self.code[value]
        cdef Instruction made = instruction(
            Opcode.STORE, stored.type, stored.lanes, address, NONE, value
        )
        made.immediate, made.flags = offset, flags
        made.step = size_of(made.type) if made.lanes > 1 else 0
        return self.add(made)

    cdef int frame(self) except -1:
        return self.add(instruction(Opcode.FRAME, Type.I64, 1, NONE, NONE, NONE))

    cdef int begin_for(self, int start, int stop, int64_t stride, int flags=0) except -1:
        """Its phis must follow at once, and its results at once after its end."""
        cdef Instruction made = instruction(Opcode.FOR, Type.I64, 1, start, stop, NONE)
        made.immediate, made.flags = stride, flags
        return self.add(made)

    cdef int phi(self, int initial) except -1:
        """Its second operand is set once the value for the next round exists."""
        return self.convert(Opcode.PHI, self.code[initial].type, initial)

    cdef int end(self) except -1:
        return self.add(instruction(Opcode.END, Type.VOID, 1, NONE, NONE, NONE))

    cdef int result(self, int phi) except -1:
        return self.convert(Opcode.RESULT, self.code[phi].type, phi)

    cdef list inline_form(self, Function form, list arguments):
        cdef Translator translator = Translator(form, self)
        cdef int position
        for position in range(form.size):
            if form.code[position].opcode == Opcode.PARAMETER:
                translator.values[position] = arguments[form.code[position].immediate]
            else:
                translator.copy(position)
        return [translator.values[position] for position in form.results]

    cdef Function finish(self, list results):
        if self.depth:
            raise PassError("a block of the function has no end")
        cdef list memory = []
        cdef int* positions = <int*>zeros(memory, 2 * self.size * sizeof(int))
        self._mark_live(results, positions, positions + self.size)
        cdef Function function = Function.__new__(Function)
        function.code = <Instruction*>resize(NULL, (self.size + 1) * sizeof(Instruction))
        cdef int value = self.first, slot
        while value != NONE:
            if positions[value]:
                positions[value], function.code[function.size] = function.size, self.code[value]
                function.size += 1
            value = self.links[value].next
        # A run of results or merges can be scanned to its end with no test of the size.
        function.code[function.size] = instruction(Opcode.END, Type.VOID, 1, NONE, NONE, NONE)
        cdef Instruction* kept
        for kept in function.code[:function.size]:
            for slot in range(OPERANDS):
                if kept.operands[slot] != NONE:
                    kept.operands[slot] = positions[kept.operands[slot]]
            if kept.partner != NONE:
                kept.partner = positions[kept.partner]
        function.results = [positions[value] for value in results]
        function.objects, function.frame_bytes = self.objects, self.frame_bytes
        return function

    cdef void _mark_live(self, list results, int* marks, int* pending) noexcept:
        cdef int value, count = 0, opcode
        cdef Instruction* user
        for value in results:
            marks[value] = True
        for value in range(self.size):
            opcode = self.code[value].opcode
            marks[value] |= Opcode.STORE <= opcode <= Opcode.END
            if marks[value]:
                pending[count], count = value, count + 1
        while count:
            count -= 1
            user = &self.code[pending[count]]
            for value in user.operands:
                if value != NONE and not marks[value]:
                    marks[value], pending[count], count = True, value, count + 1

    # Placing.

    cdef int _grow(self) except -1:
        cdef int capacity = max(4 * self.capacity, 128), value
        self.code = <Instruction*>resize(self.code, capacity * sizeof(Instruction))
        self.links = <Link*>resize(self.links, capacity * sizeof(Link))
        cdef int* table = <int*>resize(NULL, 2 * capacity * sizeof(int))
        memset(table, NONE, 2 * capacity * sizeof(int))
        for value in self.table[:2 * self.capacity]:
            if value != NONE:
                _find(table, capacity, self.code, &self.code[value])[0] = value
        PyMem_Free(self.table)
        self.table, self.capacity = table, capacity
        return 0

    cdef int _depth_for(self, const Instruction* made, int floor) noexcept:
        cdef int slot
        for slot in range(OPERANDS):
            if made.operands[slot] != NONE:
                floor = max(floor, self.links[made.operands[slot]].depth)
        return min(floor, self.depth)

    cdef int _place(self, const Instruction* made, int depth) except -1:
        """At the end of the block, or just before the inner block that is still open."""
        if self.size == self.capacity:
            self._grow()
        cdef Block* block = &self.blocks[depth]
        cdef int* previous = &self.first if block.tail == NONE else &self.links[block.tail].next
        self.code[self.size], self.links[self.size] = made[0], Link(
            previous[0], depth, block.number
        )
        previous[0] = block.tail = self.size
        self.size += 1
        return block.tail

    cdef int _add_structure(self, const Instruction* made) except -1:
        cdef Block* block = &self.blocks[self.depth]
        cdef int before = block.tail, value = self._place(made, self.depth)
        if is_loop(made.opcode) or made.opcode == Opcode.BRANCH:
            if self.depth + 1 == MOST_DEPTH:
                raise PassError(f"loops and branches are nested more than {MOST_DEPTH} deep")
            self.depth, self.block_count, block.tail = self.depth + 1, self.block_count + 1, before
            block[1] = Block(value, value, self.block_count, block.floor)
            if made.opcode == Opcode.BRANCH:
                block[1].floor = self.depth
            self.links[value].depth, self.links[value].block = self.depth, self.block_count
        elif made.opcode == Opcode.OTHERWISE or made.opcode == Opcode.END:
            if self.depth == 0:
                raise PassError("no block of the function is open")
            self.code[block.opening].partner, self.code[value].partner = value, block.opening
            self.block_count += 1
            block.opening, block.number = value, self.block_count
            if made.opcode == Opcode.END:
                self.depth -= 1
                self.blocks[self.depth].tail = value
        return value

    # Simplifying. These give the value to use instead, or NONE, and may change the instruction.

    cdef int _simplify(self, Instruction* made) except -2:
        cdef int a = made.operands[0], b = made.operands[1], opcode = made.opcode, value
        if a == NONE:
            return NONE
        cdef const Instruction* first = &self.code[a]
        if is_access(opcode):
            self._fold_address(made)
            if not -NEAR_BYTES < made.immediate < NEAR_BYTES:
                made.operands[0] = self.with_number(Opcode.ADD, made.operands[0], made.immediate)
                made.immediate = 0
            return NONE
        if opcode == Opcode.BROADCAST and first.opcode == Opcode.CONSTANT:
            return self.constant(made.type, first.immediate, made.lanes)
        if opcode == Opcode.SELECT and first.opcode == Opcode.CONSTANT:
            return b if first.immediate else made.operands[2]
        if opcode == Opcode.SELECT and b == made.operands[2]:
            return b
        if opcode == Opcode.SELECT and first.opcode == Opcode.LESS and is_float(made.type):
            return self._simplify_extreme(made)
        if opcode == Opcode.ASSUME and first.opcode == Opcode.CONSTANT:
            return a
        if opcode == Opcode.FALLBACK and first.opcode == Opcode.CONSTANT and first.immediate:
            return b
        if opcode == Opcode.BITCAST and first.opcode == Opcode.BITCAST:
            a = made.operands[0] = first.operands[0]
            first = &self.code[a]
        if opcode == Opcode.CONVERT or opcode == Opcode.BITCAST:
            if first.type == made.type and first.lanes == made.lanes:
                return a
        if first.opcode == Opcode.CONSTANT and (value := self._fold_constants(made)) != NONE:
            return value
        return NONE if b == NONE or is_float(first.type) else self._simplify_integers(made)

    cdef int _simplify_extreme(self, Instruction* made) except -2:
        """A choice between the two floats that it compares."""
        cdef const Instruction* test = &self.code[made.operands[0]]
        cdef int low = test.operands[0], high = test.operands[1]
        if made.operands[1] == low and made.operands[2] == high:
            return self.apply(Opcode.SMALLER, low, high)
        if made.operands[1] == high and made.operands[2] == low:
            return self.apply(Opcode.LARGER, high, low)
        return NONE

    cdef int _fold_constants(self, const Instruction* made) except -2:
        cdef int64_t numbers[3]
        cdef char* operands[3]
        cdef int64_t result = 0
        cdef int slot, value
        cdef Instruction scalar = made[0]
        cdef const Instruction* first = &self.code[made.operands[0]]
        is_mask = is_comparison(made.opcode) and made.type != Type.BOOL
        if made.opcode > Opcode.LOOK_UP or is_mask or first.lanes != made.lanes:
            return NONE
        for slot in range(3):
            if (value := made.operands[slot]) != NONE:
                if self.code[value].opcode != Opcode.CONSTANT:
                    return NONE
                numbers[slot], operands[slot] = self.code[value].immediate, <char*>&numbers[slot]
        scalar.lanes = 1
        evaluate(&scalar, first.type, <char*>&result, operands)
        return self.constant(made.type, result, made.lanes)

    cdef int _simplify_integers(self, Instruction* made) except -2:
        cdef int a = made.operands[0], b = made.operands[1], opcode = made.opcode
        cdef Range known
        is_symmetric = opcode in (Opcode.ADD, Opcode.MULTIPLY, Opcode.AND, Opcode.OR, Opcode.XOR)
        if is_symmetric and self.code[a].opcode == Opcode.CONSTANT:
            a, b = b, a
            made.operands[0], made.operands[1] = a, b
        cdef Instruction first = self.code[a], second = self.code[b]
        cdef uint64_t number = second.immediate

        # Constants move outwards through sums, so that they end in the offsets of addresses.
        cdef uint64_t term = 0, factor = 1
        if made.type == Type.I64 and (opcode == Opcode.ADD or opcode == Opcode.MULTIPLY):
            term = _constant_operand(self.code, a, Opcode.ADD, 0)
            factor = _constant_operand(self.code, a, Opcode.MULTIPLY, 1)
        if second.opcode != Opcode.CONSTANT:
            if opcode == Opcode.ADD and made.type == Type.I64 and first.opcode != Opcode.PHI:
                if number := _constant_operand(self.code, b, Opcode.ADD, 0):
                    b = second.operands[0]
                if term or number:
                    a = self.apply(Opcode.ADD, first.operands[0] if term else a, b)
                    return self.with_number(Opcode.ADD, a, term + number)
            return NONE
        if term and opcode == Opcode.ADD:
            return self.with_number(opcode, first.operands[0], term + number)
        if term:
            a = self.apply(opcode, first.operands[0], b)
            return self.with_number(Opcode.ADD, a, term * number)
        if factor != 1 and opcode == Opcode.MULTIPLY:
            return self.with_number(opcode, first.operands[0], factor * number)

        if opcode == Opcode.SUBTRACT:
            return self.with_number(Opcode.ADD, a, -number)
        if opcode == Opcode.SHIFT_LEFT or opcode == Opcode.SHIFT_RIGHT:
            made.operands[1], made.immediate = NONE, min(number, <uint64_t>64)
            return NONE if number else a
        if number == 0 and is_symmetric:
            return b if opcode == Opcode.MULTIPLY or opcode == Opcode.AND else a
        if number == 1 and (opcode == Opcode.MULTIPLY or opcode == Opcode.DIVIDE):
            return a
        if opcode == Opcode.AND and second.immediate == extended(made.type, -1):
            return a
        if opcode == Opcode.NOT_EQUAL and number == 0 and _is_flag_byte(self.code, a):
            return first.operands[0] if made.type == Type.BOOL else NONE
        if opcode == Opcode.CHECK or opcode == Opcode.CONFINE:
            known = range_of(self.code, a)
            return a if 0 <= known.low and known.high < second.immediate else NONE
        if opcode == Opcode.LESS and made.type == Type.BOOL and is_signed(first.type):
            known = range_of(self.code, a)
            if not known.low < second.immediate <= known.high:
                return self.constant(Type.BOOL, known.high < second.immediate, made.lanes)
        return NONE

    cdef void _fold_address(self, Instruction* made) noexcept:
        cdef int base = made.operands[0], index = made.operands[1]
        cdef int64_t number = _constant_operand(self.code, base, Opcode.ADD, 0)
        if number and -NEAR_BYTES < number < NEAR_BYTES:
            base, made.immediate = self.code[base].operands[0], made.immediate + number
        elif number:
            return
        if index == NONE and self.code[base].opcode == Opcode.ADD:
            base, index = self.code[base].operands[0], self.code[base].operands[1]
        if index != NONE:
            number = _constant_operand(self.code, index, Opcode.ADD, 0)
            if number and -NEAR_BYTES < number < NEAR_BYTES:
                index = self.code[index].operands[0]
                made.immediate += number * made.scale
            number = _constant_operand(self.code, index, Opcode.MULTIPLY, 1)
            if made.scale == 1 and number in (2, 4, 8):
                index, made.scale = self.code[index].operands[0], number
            number = self.code[index].immediate
            is_near = self.code[index].lanes == 1 and -NEAR_BYTES < number < NEAR_BYTES
            if self.code[index].opcode == Opcode.CONSTANT and is_near:
                index, made.immediate, made.scale = NONE, made.immediate + number * made.scale, 1
        made.operands[0], made.operands[1] = base, index


cdef inline int64_t _constant_operand(
    const Instruction* code, int value, int opcode, int64_t otherwise
) noexcept:
    """The second operand of the value, if it is a constant and the value is made by `opcode`."""
    if code[value].opcode != opcode or code[code[value].operands[1]].opcode != Opcode.CONSTANT:
        return otherwise
    return code[code[value].operands[1]].immediate


cdef bint _is_flag_byte(const Instruction* code, int value) noexcept:
    """Whether the value is a truth value as memory holds it."""
    cdef const Instruction* made = &code[value]
    if made.opcode != Opcode.SELECT or code[made.operands[0]].type != Type.BOOL:
        return False
    cdef const Instruction* one = &code[made.operands[1]]
    cdef const Instruction* zero = &code[made.operands[2]]
    return one.opcode == zero.opcode == Opcode.CONSTANT and one.immediate and not zero.immediate


cdef int* _find(
    int* table, int capacity, const Instruction* code, const Instruction* made
) noexcept:
    """The slot of an equal instruction, or a free one. The table has twice the capacity."""
    cdef uint64_t mixed = made.opcode | made.type << 8 | <uint64_t>made.lanes << 16
    cdef int slot
    for slot in range(3):
        mixed = (mixed ^ <uint64_t>made.operands[slot] << 24) * 0x9E3779B97F4A7C15ULL
    mixed = (mixed ^ made.immediate ^ <uint64_t>made.immediate >> 32) * 0x9E3779B97F4A7C15ULL
    slot = mixed >> 36 & (2 * capacity - 1)
    while table[slot] != NONE and not _are_equal(&code[table[slot]], made):
        slot = slot + 1 & (2 * capacity - 1)
    return &table[slot]


cdef inline bint _are_equal(const Instruction* a, const Instruction* b) noexcept:
    cdef size_t head = <char*>&a.partner - <char*>a
    return a.immediate == b.immediate and a.step == b.step and memcmp(a, b, head) == 0


cdef class Translator:
    """Copies `source` into a builder. `values` holds what each of its positions has become."""

    def __init__(self, Function source not None, Builder builder not None):
        self.source, self.builder, self.memory = source, builder, []
        self.values = <int*>zeros(self.memory, source.size * sizeof(int))
        builder.objects.extend(source.objects)
        builder.frame_bytes = max(builder.frame_bytes, source.frame_bytes)

    cdef Instruction translated(self, int position) noexcept:
        cdef Instruction made = self.source.code[position]
        cdef int slot
        if made.opcode == Opcode.PHI:
            made.operands[1] = NONE
        for slot in range(OPERANDS):
            if made.operands[slot] != NONE:
                made.operands[slot] = self.values[made.operands[slot]]
        made.partner = NONE
        return made

    cdef int copy(self, int position) except -1:
        cdef const Instruction* code = self.source.code
        cdef int phi = code[position].partner + 1
        while code[position].opcode == Opcode.END and code[phi].opcode == Opcode.PHI:
            self.builder.code[self.values[phi]].operands[1] = self.values[code[phi].operands[1]]
            phi += 1
        self.values[position] = self.builder.add(self.translated(position))
        return 0
