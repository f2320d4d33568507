"""What the back ends for x86-64 share: frames, branches, calls and general registers.

The calling convention is System V's. rbp holds the frame, and rax and rdx are scratch. An integer
is kept extended to 64 bits, as its type says.
"""

from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint64_t

from nnvm._core.backend.registers cimport (
    FIRST_VECTOR,
    is_constant,
    register_bytes,
    register_class,
)
from nnvm._core.backend.backend cimport Backend
from nnvm._core.backend cimport x86_assembler as x86
from nnvm._core.backend.x86_assembler cimport (
    ALWAYS,
    BYTE,
    M0F,
    M38,
    NO_INDEX,
    POOL,
    RAX,
    RBP,
    RDI,
    RDX,
    RSI,
    RSP,
    WIDE,
    WIDE_IN_EVEX,
    X66,
    XF2,
    XF3,
    Assembler,
    Place,
    direct,
    is_short,
    memory,
)
from nnvm._core.loops.callouts cimport fall_back, poll, report_fault
from nnvm._core.loops.ir cimport (
    NONE,
    Instruction,
    Opcode,
    Type,
    is_comparison,
    is_float,
    is_signed,
    resize,
    size_of,
)
from nnvm._core.runtime.loop cimport BUDGET_FIELD, EXCHANGE

cdef enum:
    # The extensions of the opcode 0x81. Eight times one, plus 3, is the form with two operands.
    ADD = 0
    OR = 1
    AND = 4
    SUBTRACT = 5
    XOR = 6
    COMPARE = 7

    TEST = 0x85
    VZEROUPPER = 0x77F8C5
    # Where a callout finds its struct Lanes. The four vectors lie on the lines before.
    LANES = EXCHANGE + 4 * 64

cdef tuple _CALLEE_SAVED = (x86.RBX, RBP, x86.R12, x86.R13, x86.R14, x86.R15)
cdef tuple _CALLER_SAVED = (x86.RCX, RSI, RDI, x86.R8, x86.R9, x86.R10, x86.R11)
cdef uint64_t _LOST_IN_CALLS = sum([1 << register for register in _CALLER_SAVED]) | 0xFFFFFFFF << 32


cdef class X86(Backend):
    def __init__(self, int vector_bytes, int vector_registers):
        self.vector_bytes, self.vector_registers = vector_bytes, vector_registers
        self.usable[0] = 0xFFFF & ~(1 << RAX | 1 << RDX | 1 << RSP | 1 << RBP)
        self.usable[1] = ((<uint64_t>1 << vector_registers) - 1 & ~(1 << 15)) << FIRST_VECTOR
        self.scratch[0], self.scratch[1] = RAX, FIRST_VECTOR + 15
        self.assembler, self.saver_label = Assembler(), NONE

    def __dealloc__(self):
        PyMem_Free(self.detours)

    cpdef bytes machine_code(self):
        return self.assembler.link()

    # Functions and jumps.

    cdef Py_ssize_t begin_function(self) except -1:
        self.assembler.align(32)
        self.entry, self.exit_label = self.assembler.size, self.new_label()
        self.detour_count, self.pool_offsets = 0, {}
        self.assembler.put(0xFA1E0FF3, 4)  # endbr64
        for register in (*_CALLEE_SAVED, RAX):  # the last aligns the stack
            self.assembler.stack(0x50, register)
        self.assembler.general(MOV_LOAD | WIDE, RBP, direct(RDI))
        return self.entry

    cdef int discard_function(self) except -1:
        return self.assembler.truncate(self.entry)

    cdef int end_function(self) except -1:
        cdef int number
        self.assembler.bind(self.exit_label)
        self.assembler.put(VZEROUPPER, 3)
        for register in reversed((*_CALLEE_SAVED, RAX)):
            self.assembler.stack(0x58, register)
        self.assembler.put(0xC3, 1)  # ret
        if self.detour_count and self.saver_label == NONE:
            self._write_saver()
        for number in range(self.detour_count):
            self._write_detour(&self.detours[number])
        self.frame_bytes += 64  # an instruction may read a whole vector at the slot of a scalar
        return 0

    cdef int new_label(self) except -1:
        return self.assembler.new_label()

    cdef int bind(self, int label, bint starts_loop) except -1:
        if starts_loop:
            self.assembler.align(32)
        return self.assembler.bind(label)

    cdef int jump(self, int label) except -1:
        return self.assembler.jump(ALWAYS, label)

    cdef int jump_unless(self, const Instruction* condition, int label) except -1:
        cdef int holds = self._compare(condition.step, condition.operands[0], condition.operands[1])
        return self.assembler.jump(holds ^ 1, label)

    cdef int count(self, int counter, int64_t stride, int stop, bint is_below, int label) except -1:
        if stride and is_short(stride):
            self.assembler.general(0x81 | WIDE, ADD, direct(counter), stride, 4)
        elif stride:
            self.assembler.set_register(RAX, stride)
            self.assembler.general(8 * ADD + 3 | WIDE, counter, direct(RAX))
        if self.is_immediate(stop):
            self.assembler.general(
                0x81 | WIDE, COMPARE, direct(counter), self.code[stop].immediate, 4
            )
        else:
            self.assembler.general(8 * COMPARE + 3 | WIDE, counter, self.place_of(stop))
        return self.assembler.jump(x86.LESS if is_below else x86.NOT_LESS, label)

    # Operands and moves.

    cdef bint is_immediate(self, int value) noexcept:
        cdef const Instruction* made = &self.code[value]
        if made.opcode == Opcode.CONSTANT and not register_class(made):
            return is_short(made.immediate)
        return made.opcode == Opcode.FRAME

    cdef Place operand(self, int value) except *:
        """For the last operand of an instruction, which may be in memory."""
        cdef int register = self.register_or_memory(value)
        return self.place_of(value) if register == NONE else direct(register)

    cdef Place place_of(self, int value) except *:
        value = self.liveness.source[value]
        cdef const Instruction* made = &self.code[value]
        if made.opcode == Opcode.FRAME:
            return direct(RBP)
        if self.homes[value].register != NONE:
            return direct(self.homes[value].register)
        if not is_constant(made):
            return memory(RBP, self.homes[value].slot)
        if value not in self.pool_offsets:
            if made.opcode == Opcode.PATTERN:
                data = self.function.objects[made.immediate].ljust(16, b"\0")
            elif register_class(made):
                data = (<char*>&made.immediate)[:size_of(made.type)]
                data *= register_bytes(made) // size_of(made.type)
            else:
                data = (<char*>&made.immediate)[:8]
            self.pool_offsets[value] = self.assembler.constant(data).offset
        return memory(POOL, self.pool_offsets[value])

    cdef Place address(self, const Instruction* made) except *:
        """That of the first lane. A gather or scatter has its index in rax."""
        cdef int base = made.operands[0], index = made.operands[1]
        cdef Place place = Place(False, RBP, NO_INDEX, made.scale, made.immediate)
        if self.code[base].opcode != Opcode.FRAME:
            place.base = self.use(base)
        if index != NONE:
            place.index = RAX if self.code[index].lanes > 1 else self.use(index)
        return place

    cdef int move(self, int target, int source, int value) except -1:
        if target < FIRST_VECTOR:
            return self.assembler.general(MOV_LOAD | WIDE, target, direct(source))
        cdef int width = register_bytes(&self.code[value])
        return self.assembler.vector(0x28 | M0F, target, 0, direct(source), width)

    cdef int load_slot(self, int register, int slot, int value) except -1:
        if register < FIRST_VECTOR:
            return self.assembler.general(MOV_LOAD | WIDE, register, memory(RBP, slot))
        cdef const Instruction* made = &self.code[value]
        cdef int encoding = MOVUPS_LOAD | (XF2 | WIDE_IN_EVEX if made.lanes == 1 else 0)
        return self.assembler.vector(encoding, register, 0, memory(RBP, slot), register_bytes(made))

    cdef int store_slot(self, int slot, int register, int value) except -1:
        if register < FIRST_VECTOR:
            return self.assembler.general(MOV_STORE | WIDE, register, memory(RBP, slot))
        cdef const Instruction* made = &self.code[value]
        cdef int encoding = MOVUPS_STORE | (XF2 | WIDE_IN_EVEX if made.lanes == 1 else 0)
        return self.assembler.vector(encoding, register, 0, memory(RBP, slot), register_bytes(made))

    cdef int load_constant(self, int register, int value) except -1:
        cdef const Instruction* made = &self.code[value]
        if made.opcode == Opcode.FRAME:
            return self.move(register, RBP, value)
        if register < FIRST_VECTOR:
            return self.assembler.set_register(register, made.immediate)
        if made.opcode == Opcode.CONSTANT and made.immediate == 0:
            return self.assembler.vector(0x57 | M0F, register, register, direct(register), 16)
        cdef int held = self.homes[value].register
        self.homes[value].register = NONE
        cdef Place place = self.place_of(value)
        self.homes[value].register = held
        return self.assembler.vector(MOVUPS_LOAD, register, 0, place, register_bytes(made))

    cdef int extend(self, int register, Place source, int type) except -1:
        """Takes the low bytes of the source as an integer of this type."""
        cdef int size = size_of(type), encoding = MOV_LOAD | (WIDE if size == 8 else 0)
        if size == 8 and source.is_direct and source.base == register:
            return 0
        if size < 4:
            encoding = (0xBE if is_signed(type) else 0xB6) + (size == 2) | M0F | WIDE
        elif type == Type.I32:
            encoding = 0x63 | WIDE
        return self.assembler.general(encoding, register, source)

    # Instructions on general registers.

    cdef int select_general(self, const Instruction* made) except -1:
        cdef int opcode = made.opcode, a = made.operands[0], b = made.operands[1], register
        cdef Place place
        if opcode == Opcode.LOAD or opcode == Opcode.CONVERT or opcode == Opcode.BITCAST:
            place = self.address(made) if opcode == Opcode.LOAD else self.operand(a)
            return self.extend(self.define(), place, made.type)
        if opcode == Opcode.STORE:
            return self._store(made)
        if is_comparison(opcode):
            self.assembler.general(0x90 | M0F | self._compare(opcode, a, b), 0, direct(RAX))
            return self.extend(self.define(), direct(RAX), Type.U8)
        if opcode == Opcode.SELECT_IF:
            return self._select_if(made)
        if opcode == Opcode.CALL:
            return self._call(made)
        if opcode == Opcode.TRAP:
            register = self._compare(made.step, a, b)
            place = self.place_of(made.operands[2])
            self.detour(register ^ 1).x = place
            return 0
        if opcode == Opcode.POLL:
            place = memory(RBP, BUDGET_FIELD)
            if self.is_immediate(a):
                self.assembler.general(0x81 | WIDE, SUBTRACT, place, self.code[a].immediate, 4)
            else:
                self.assembler.general(8 * SUBTRACT + 1 | WIDE, self.use(a), place)
            self.detour(x86.NEGATIVE)
            return 0
        register = self._arithmetic(made)
        if not Opcode.AND <= opcode <= Opcode.AND_NOT and opcode != Opcode.SHIFT_RIGHT:
            self.extend(register, direct(register), made.type)
        return 0

    cdef int _arithmetic(self, const Instruction* made) except -1:
        """Returns the register of the result."""
        cdef Assembler assembler = self.assembler
        cdef int opcode = made.opcode, a = made.operands[0], b = made.operands[1], register, kind
        cdef bint by_number = b != NONE and self.is_immediate(b) and self.code[b].type == made.type
        by_number &= self.code[max(b, 0)].opcode == Opcode.CONSTANT
        cdef int64_t number = self.code[b].immediate if by_number else 0
        cdef Place place
        if opcode == Opcode.ADD:
            place = memory(self.use(a), number)
            place.index = NO_INDEX if by_number else self.use(b)
            assembler.general(LEA | WIDE, register := self.define(), place)
        elif opcode == Opcode.MULTIPLY and number in (3, 5, 9):
            register = self.use(a)
            place = Place(False, register, register, number - 1, 0)
            assembler.general(LEA | WIDE, register := self.define(), place)
        elif opcode == Opcode.MULTIPLY and by_number:
            place = self.operand(a)
            assembler.general(0x69 | WIDE, register := self.define(), place, number, 4)
        elif opcode == Opcode.LEADING_ZEROS:
            place = self.operand(a)
            assembler.general(0xBD | XF3 | M0F | WIDE, register := self.define(), place)
        elif opcode == Opcode.AND_NOT:
            kind, place = self.use(a), self.operand(b)
            assembler.vector(0xF2 | M38 | WIDE, register := self.define(), kind, place, 16)
        elif opcode == Opcode.SHIFT_LEFT or opcode == Opcode.SHIFT_RIGHT:
            is_left = opcode == Opcode.SHIFT_LEFT
            if b == NONE:
                kind = 4 if is_left else 7 if is_signed(made.type) else 5
                register = self.define_over(a)
                assembler.general(0xC1 | WIDE, kind, direct(register), made.immediate, 1)
            else:
                kind = X66 if is_left else XF3 if is_signed(made.type) else XF2
                b, place = self.use(b), self.operand(a)
                assembler.vector(0xF7 | kind | M38 | WIDE, register := self.define(), b, place, 16)
        elif opcode in (Opcode.DIVIDE, Opcode.DIVIDE_WIDE, Opcode.MULTIPLY_HIGH):
            place = self.operand(b)
            is_wide = opcode == Opcode.DIVIDE_WIDE
            assembler.general(MOV_LOAD | WIDE, RDX if is_wide else RAX, self.place_of(a))
            assembler.set_register(RAX if is_wide else RDX, 0)
            assembler.general(0xF7 | WIDE, 4 if opcode == Opcode.MULTIPLY_HIGH else 6, place)
            register = self.define()
            self.move(register, RDX if opcode == Opcode.MULTIPLY_HIGH else RAX, a)
        else:
            if opcode != Opcode.SUBTRACT and not by_number and not self.dies(a):
                a, b = b, a
            kind = AND if opcode == Opcode.AND else OR if opcode == Opcode.OR else XOR
            kind = SUBTRACT if opcode == Opcode.SUBTRACT else kind
            if by_number:
                register = self.define_over(a)
                assembler.general(0x81 | WIDE, kind, direct(register), number, 4)
            else:
                kind = 0xAF | M0F if opcode == Opcode.MULTIPLY else 8 * kind + 3
                place = self.operand(b)
                assembler.general(kind | WIDE, register := self.define_over(a), place)
        return register

    cdef int _store(self, const Instruction* made) except -1:
        cdef int size = size_of(made.type), register = self.use(made.operands[2])
        cdef int encoding = MOV_STORE | (WIDE if size == 8 else X66 if size == 2 else 0)
        return self.assembler.general(
            0x88 | BYTE if size == 1 else encoding, register, self.address(made)
        )

    cdef int _compare(self, int opcode, int a, int b) except -1:
        """Sets the flags, and returns the condition under which the comparison holds."""
        cdef int type = self.code[a].type, register
        if is_float(type):  # the other way round, so that a NaN gives neither condition
            register = self.use(b)
            encoding = 0x2E | M0F | (X66 | WIDE_IN_EVEX if type == Type.F64 else 0)
            self.assembler.vector(encoding, register, 0, self.operand(a), 16)
            return x86.ABOVE if opcode == Opcode.LESS else x86.NOT_BELOW
        register = self.use(a)
        if self.is_immediate(b) and self.code[b].opcode == Opcode.CONSTANT:
            self.assembler.general(
                0x81 | WIDE, COMPARE, direct(register), self.code[b].immediate, 4
            )
        else:
            self.assembler.general(8 * COMPARE + 3 | WIDE, register, self.operand(b))
        if opcode == Opcode.LESS:
            return x86.LESS if is_signed(type) else x86.BELOW
        if opcode == Opcode.LESS_EQUAL:
            return x86.NOT_GREATER if is_signed(type) else x86.NOT_ABOVE
        return x86.EQUAL if opcode == Opcode.EQUAL else x86.NOT_EQUAL

    cdef int _select_if(self, const Instruction* made) except -1:
        """Fetching an operand leaves the flags as they are."""
        cdef int holds = self._compare(made.step, made.operands[0], made.operands[1])
        cdef int taken = made.operands[2], kept = made.operands[3]
        if not self.dies(kept):
            taken, kept, holds = kept, taken, holds ^ 1
        cdef Place place = self.operand(taken)
        return self.assembler.general(0x40 | holds | M0F | WIDE, self.define_over(kept), place)

    # Calls.

    cdef int _call(self, const Instruction* made) except -1:
        self.assembler.general(MOV_LOAD | WIDE, RSI, self.place_of(made.operands[0]))
        self.evict_all(_LOST_IN_CALLS)
        self.assembler.set_register(RDI, made.step)
        self.assembler.general(MOV_LOAD | WIDE, RDX, direct(RBP))
        self.assembler.set_register(RAX, made.immediate)
        self.assembler.put(VZEROUPPER, 3)
        self.assembler.general(0xFF, 2, direct(RAX))  # call
        self.assembler.general(TEST, RAX, direct(RAX))
        return self.assembler.jump(x86.NOT_EQUAL, self.exit_label)

    cdef Detour* detour(self, int condition) except NULL:
        """Leaves the path for this instruction's callout. The caller says where its values are."""
        if self.detour_count & 15 == 0:
            self.detours = <Detour*>resize(self.detours, (self.detour_count + 16) * sizeof(Detour))
        cdef Detour* detour = &self.detours[self.detour_count]
        self.detour_count += 1
        detour.position = self.position
        detour.start, detour.back = self.new_label(), self.new_label()
        self.assembler.jump(condition, detour.start)
        self.assembler.bind(detour.back)
        return detour

    cdef int _write_detour(self, const Detour* detour) except -1:
        cdef Assembler assembler = self.assembler
        cdef const Instruction* made = &self.code[detour.position]
        cdef size_t callout = <size_t>poll
        cdef int size = size_of(made.type) or 8, field
        assembler.bind(detour.start)
        if made.opcode == Opcode.FALLBACK:
            callout = <size_t>fall_back
            self._hand_over(direct(detour.register), 1, detour.position)
            self._hand_over(detour.x, 2, detour.position)
            self._hand_over(detour.y, 3, detour.position)
        elif made.opcode == Opcode.TRAP:
            callout = <size_t>report_fault
            self._hand_over(detour.x, 1, made.operands[2])
        if made.opcode == Opcode.FALLBACK or made.lanes > 1:
            self._hand_over(detour.masks, 0, made.operands[0])
        for field, number in enumerate((made.count, size, size)):
            assembler.general(0xC7, 0, memory(RBP, LANES + 32 + 4 * field), number, 4)
        assembler.set_register(RDX, made.immediate)
        assembler.set_register(RAX, callout)
        assembler.call(self.saver_label)
        assembler.general(TEST, RAX, direct(RAX))
        assembler.jump(x86.NOT_EQUAL, self.exit_label)
        if made.opcode == Opcode.FALLBACK:
            self.load_slot(detour.register, EXCHANGE + 64, detour.position)
        return self.jump(detour.back)

    cdef int _hand_over(self, Place source, int line, int value) except -1:
        cdef int register = self.scratch[register_class(&self.code[value])]
        if register == RAX:
            self.assembler.general(MOV_LOAD | WIDE, register, source)
        else:
            self.assembler.vector(
                MOVUPS_LOAD, register, 0, source, register_bytes(&self.code[value])
            )
        return self.store_slot(EXCHANGE + 64 * line, register, value)

    cdef int _write_saver(self) except -1:
        """Calls the callout in rax with the data in rdx, and keeps all usable registers."""
        cdef Assembler assembler = self.assembler
        cdef int number, size = self.vector_bytes, total = self.vector_registers * size
        self.saver_label = self.new_label()
        assembler.bind(self.saver_label)
        for register in _CALLER_SAVED:
            assembler.stack(0x50, register)
        assembler.general(0x81 | WIDE, SUBTRACT, direct(RSP), total, 4)
        for number in range(self.vector_registers):
            assembler.vector(MOVUPS_STORE, number, 0, memory(RSP, number * size), size)
        for number in range(4):
            assembler.general(LEA | WIDE, RSI, memory(RBP, EXCHANGE + 64 * number))
            assembler.general(MOV_STORE | WIDE, RSI, memory(RBP, LANES + 8 * number))
        assembler.general(LEA | WIDE, RSI, memory(RBP, LANES))
        assembler.general(MOV_LOAD | WIDE, RDI, direct(RDX))
        assembler.general(MOV_LOAD | WIDE, RDX, direct(RBP))
        assembler.put(VZEROUPPER, 3)
        assembler.general(0xFF, 2, direct(RAX))  # call
        for number in range(self.vector_registers):
            assembler.vector(MOVUPS_LOAD, number, 0, memory(RSP, number * size), size)
        assembler.general(0x81 | WIDE, ADD, direct(RSP), total, 4)
        for register in reversed(_CALLER_SAVED):
            assembler.stack(0x58, register)
        return assembler.put(0xC3, 1)  # ret
