"""The back end for AVX2: instructions on vector registers, which also hold scalar floats."""

from nnvm._core.backend.registers cimport register_bytes, register_class
from nnvm._core.backend cimport x86_assembler as x86
from nnvm._core.backend.x86 cimport (
    LEA,
    MOV_LOAD,
    MOVUPS_LOAD,
    MOVUPS_STORE,
    X86,
    Detour,
)
from nnvm._core.backend.x86_assembler cimport (
    EVEX_ONLY,
    M0F,
    M3A,
    M38,
    RAX,
    RBP,
    RDX,
    WIDE,
    WIDE_IN_EVEX,
    X66,
    XF2,
    XF3,
    Assembler,
    Place,
    direct,
    memory,
    shifted,
)
from nnvm._core.loops.ir cimport (
    BY_LANES,
    NONE,
    STREAMING,
    Instruction,
    Opcode,
    Type,
    is_access,
    is_comparison,
    is_float,
    is_signed,
    log2_size,
    size_of,
)
from nnvm._core.runtime.loop cimport EXCHANGE

cdef enum:
    P0F = X66 | M0F
    P38 = X66 | M38
    P3A = X66 | M3A
    EVEX = EVEX_ONLY | WIDE
    SHUFFLE = 0x00 | P38
    MOVD_LOAD = 0x6E | P0F
    MOVD_STORE = 0x7E | P0F
    INSERT_BLOCK = 0x18 | P3A
    EXTRACT_BLOCK = 0x19 | P3A
    FARTHEST_LANE = 1 << 29

# By opcode, for lanes of 1, 2, 4 and 8 bytes. One that is 0 does not exist.
cdef int _SIGNED[128][4]
cdef int _UNSIGNED[128][4]
cdef int _FLOATS[128]


cdef _encode(int opcode, tuple signed_, tuple unsigned_=None):
    for column in range(4):
        wide = WIDE_IN_EVEX if column == 3 else 0
        _SIGNED[opcode][column] = signed_[column] and signed_[column] | wide
        _UNSIGNED[opcode][column] = (unsigned_ or signed_)[column] and (
            (unsigned_ or signed_)[column] | wide
        )


_encode(Opcode.ADD, (0xFC | P0F, 0xFD | P0F, 0xFE | P0F, 0xD4 | P0F))
_encode(Opcode.ADD_BITS, (0, 0, 0xFE | P0F, 0xD4 | P0F))
_encode(Opcode.SUBTRACT, (0xF8 | P0F, 0xF9 | P0F, 0xFA | P0F, 0xFB | P0F))
_encode(Opcode.SUBTRACT_BITS, (0, 0, 0xFA | P0F, 0xFB | P0F))
_encode(Opcode.MULTIPLY, (0, 0xD5 | P0F, 0x40 | P38, 0x40 | P38 | EVEX))
_encode(Opcode.MULTIPLY_HALVES, (0, 0, 0, 0xF4 | P0F))
_encode(Opcode.MULTIPLY_HIGH, (0, 0xE4 | P0F, 0, 0))
_encode(
    Opcode.MINIMUM,
    (0x38 | P38, 0xEA | P0F, 0x39 | P38, 0x39 | P38 | EVEX),
    (0xDA | P0F, 0x3A | P38, 0x3B | P38, 0x3B | P38 | EVEX),
)
_encode(
    Opcode.MAXIMUM,
    (0x3C | P38, 0xEE | P0F, 0x3D | P38, 0x3D | P38 | EVEX),
    (0xDE | P0F, 0x3E | P38, 0x3F | P38, 0x3F | P38 | EVEX),
)
_encode(Opcode.AND, (0xDB | P0F,) * 4)
_encode(Opcode.AND_NOT, (0xDF | P0F,) * 4)
_encode(Opcode.OR, (0xEB | P0F,) * 4)
_encode(Opcode.XOR, (0xEF | P0F,) * 4)
_encode(Opcode.EQUAL, (0x74 | P0F, 0x75 | P0F, 0x76 | P0F, 0x29 | P38))
_encode(Opcode.LESS, (0x64 | P0F, 0x65 | P0F, 0x66 | P0F, 0x37 | P38), (0, 0, 0, 0))
_encode(Opcode.SHIFT_LEFT, (0, 0x12 | P38 | EVEX, 0x47 | P38, 0x47 | P38 | WIDE))
_encode(
    Opcode.SHIFT_RIGHT,
    (0, 0x11 | P38 | EVEX, 0x46 | P38, 0x46 | P38 | EVEX),
    (0, 0x10 | P38 | EVEX, 0x45 | P38, 0x45 | P38 | WIDE),
)
_encode(Opcode.ZIP, (0x60 | P0F, 0x61 | P0F, 0x62 | P0F, 0x6C | P0F))
_encode(Opcode.BROADCAST, (0x78 | P38, 0x79 | P38, 0x58 | P38, 0x59 | P38))
for _opcode, _byte in {
    Opcode.ADD: 0x58, Opcode.MULTIPLY: 0x59, Opcode.SUBTRACT: 0x5C, Opcode.SMALLER: 0x5D,
    Opcode.DIVIDE: 0x5E, Opcode.LARGER: 0x5F, Opcode.SQRT: 0x51, Opcode.EQUAL: 0xC2,
    Opcode.NOT_EQUAL: 0xC2, Opcode.LESS: 0xC2, Opcode.LESS_EQUAL: 0xC2,
}.items():
    _FLOATS[<int>_opcode] = _byte | M0F


cdef int float_encoding(const Instruction* made, int type) noexcept:
    """The prefix for packed or scalar floats."""
    if type == Type.F64:
        return (XF2 if made.lanes == 1 else X66) | WIDE_IN_EVEX
    return XF3 if made.lanes == 1 else 0


cdef int _conversion(int old, int new) noexcept:
    """Between vectors, of which one is of floats."""
    if is_float(old) and is_float(new):
        return 0x5A | M0F | (X66 | WIDE_IN_EVEX if old == Type.F64 else 0)
    if old == Type.I32:
        return 0xE6 | XF3 | M0F if new == Type.F64 else 0x5B | M0F
    if old == Type.I64:
        return (0xE6 | XF3 if new == Type.F64 else 0x5B) | M0F | EVEX
    if new == Type.I32:
        return 0xE6 | P0F | WIDE_IN_EVEX if old == Type.F64 else 0x5B | XF3 | M0F
    return 0x7A | P0F | (EVEX if old == Type.F64 else EVEX_ONLY)


cdef class AVX2(X86):
    def __init__(self):
        X86.__init__(self, 32, 16)

    cdef int encoding_of(self, const Instruction* made, int operand_type) noexcept:
        """0 for arithmetic that no x86 has, and -1 for that which is not in the tables."""
        cdef int opcode = made.opcode, column = log2_size(size_of(operand_type))
        cdef bint is_right = opcode == Opcode.SHIFT_RIGHT
        if (is_right or opcode == Opcode.SHIFT_LEFT) and made.operands[1] == NONE:
            if column == 3 and is_right and is_signed(operand_type):
                return 0x72 | P0F | EVEX
            return column and 0x70 + column | P0F | (WIDE_IN_EVEX if column == 3 else 0)
        if opcode == Opcode.CONVERT and (is_float(operand_type) or is_float(made.type)):
            return _conversion(operand_type, made.type) if made.lanes > 1 else -1
        if is_float(operand_type) and _FLOATS[opcode]:
            return _FLOATS[opcode] | float_encoding(made, operand_type)
        if is_float(operand_type) and Opcode.AND <= opcode <= Opcode.AND_NOT:
            return (0x54 if opcode == Opcode.AND else 0x55 + (opcode - Opcode.AND) % 3) | M0F
        if is_float(operand_type) and opcode in (Opcode.MINIMUM, Opcode.MAXIMUM):
            return 0
        if opcode == Opcode.SCALE:
            return 0x2C + (made.lanes == 1) | P38 | (EVEX if column == 3 else EVEX_ONLY)
        if not (_SIGNED[opcode][1] or _SIGNED[opcode][3] or is_comparison(opcode)):
            return SHUFFLE if opcode == Opcode.SHUFFLE else -1
        return _SIGNED[opcode][column] if is_signed(operand_type) else _UNSIGNED[opcode][column]

    cdef bint supports(self, const Instruction* made, int operand_type) noexcept:
        cdef int opcode = made.opcode, encoding
        if opcode == Opcode.LOOK_UP:
            return made.type == Type.F32 and made.step == 8
        if made.type == Type.BOOL and is_float(operand_type):
            return opcode == Opcode.LESS or opcode == Opcode.LESS_EQUAL
        if made.lanes > 1 or is_float(made.type):
            encoding = self.encoding_of(made, operand_type)
            is_possible = self.vector_bytes == 64 or not encoding & EVEX_ONLY
            return encoding < 0 or (encoding and is_possible)
        if opcode == Opcode.SHIFT_LEFT or opcode == Opcode.SHIFT_RIGHT:
            return made.operands[1] == NONE and made.immediate < 64
        if opcode == Opcode.MULTIPLY_HIGH:
            return made.type == Type.U64
        return opcode != Opcode.MINIMUM and opcode != Opcode.MAXIMUM

    cdef int select(self, const Instruction* made) except -1:
        cdef int opcode = made.opcode, a = made.operands[0], width = register_bytes(made), register
        cdef int encoding = self.encoding_of(made, self.code[a].type)
        cdef bint is_double = made.type == Type.F64
        if opcode in (Opcode.CONVERT, Opcode.BITCAST, Opcode.FROM_HALF, Opcode.TO_HALF):
            if register_class(made) != register_class(&self.code[a]):
                return self._cross(made)
            return self._convert(made) if register_class(made) else self.select_general(made)
        if opcode == Opcode.HALF:
            return self._half(made)
        if opcode == Opcode.MASK_BITS:
            self.mask_to_bits(self.use(a), register_bytes(&self.code[a]))
            return self.move(self.define(), RAX, a)
        if not register_class(made):
            return self.select_general(made)

        if is_access(opcode):
            return self._access(made) if made.operands[3] == NONE else self.masked_access(made)
        if is_comparison(opcode):
            return self.compare(made)
        if opcode == Opcode.SELECT:
            return self.blend(made)
        if opcode == Opcode.FMA:
            return self._multiply_add(made)
        if opcode == Opcode.FALLBACK or opcode == Opcode.TRAP:
            return self._guard(made)
        if opcode == Opcode.LOOK_UP:
            return self.look_up(made)
        if opcode == Opcode.SQRT:
            return self.unary(encoding, made, width)
        if opcode == Opcode.ROUND:
            encoding = 0x08 + is_double + 2 * (made.lanes == 1) | P3A | is_double * WIDE_IN_EVEX
            return self.unary(encoding, made, width, 8 | made.immediate)
        if opcode == Opcode.BROADCAST and not register_class(&self.code[a]):
            a, register = self.use(a), self.define()
            self.assembler.vector(MOVD_LOAD | WIDE, register, 0, direct(a), 16)
            return self.assembler.vector(encoding, register, 0, direct(register), width)
        if opcode == Opcode.BROADCAST:
            return self.unary(encoding, made, width)
        if made.operands[1] == NONE:  # a shift, whose kind takes the place of a register
            kind = 6 if opcode == Opcode.SHIFT_LEFT else 4 if is_signed(made.type) else 2
            a = self.use(a)
            return self.assembler.vector(
                encoding, kind, self.define(), direct(a), width, made.immediate
            )
        if opcode == Opcode.ZIP and made.immediate:
            encoding += 1 if size_of(made.type) == 8 else 8
        return self._binary(made, encoding)

    cdef int unary(self, int encoding, const Instruction* made, int width, int number=-1) except -1:
        """A scalar instruction takes the rest of its register from the operand."""
        cdef int value = made.operands[0]
        cdef Place source = direct(self.use(value)) if made.lanes == 1 else self.operand(value)
        cdef int other = source.base if made.lanes == 1 else 0
        return self.assembler.vector(encoding, self.define(), other, source, width, number)

    cdef int _binary(self, const Instruction* made, int encoding) except -1:
        cdef int a = made.operands[0], b = made.operands[1]
        is_symmetric = made.opcode in (
            Opcode.ADD, Opcode.MULTIPLY, Opcode.AND, Opcode.OR, Opcode.XOR
        )
        if is_symmetric and self.homes[self.liveness.source[a]].register == NONE:
            a, b = b, a
        a = self.use(a)
        cdef Place last = self.operand(b)
        return self.assembler.vector(encoding, self.define(), a, last, register_bytes(made))

    cdef int _multiply_add(self, const Instruction* made) except -1:
        """The result overwrites one operand, at best one that dies or has to be loaded anyway."""
        cdef int a = made.operands[0], b = made.operands[1], c = made.operands[2], opcode
        cdef bint a_is_held = self.homes[self.liveness.source[a]].register != NONE
        cdef bint b_is_held = self.homes[self.liveness.source[b]].register != NONE
        cdef bint c_is_held = self.homes[self.liveness.source[c]].register != NONE
        if b_is_held and (not a_is_held or (self.dies(b) and not self.dies(a))):
            a, b, a_is_held, b_is_held = b, a, b_is_held, a_is_held
        cdef int over = c, other = a, last = b
        opcode = 0xB8  # 231
        if a_is_held and self.dies(a) and not (c_is_held and self.dies(c)):
            over, other, last, opcode = (a, b, c, 0xA8) if b_is_held else (a, c, b, 0x98)
        other = self.use(other)
        cdef Place place = self.operand(last)
        opcode += made.lanes == 1
        return self.assembler.vector(
            opcode | P38 | (WIDE if made.type == Type.F64 else 0), self.define_over(over), other,
            place, register_bytes(made),
        )

    cdef int compare(self, const Instruction* made) except -1:
        cdef int a = made.operands[0], b = made.operands[1], predicate = -1
        if is_float(made.type):
            predicate = (0, 4, 1, 2)[made.opcode - Opcode.EQUAL]
        elif made.opcode == Opcode.LESS:  # the machine has "greater"
            a, b = b, a
        a = self.use(a)
        cdef Place last = self.operand(b)
        cdef int encoding = self.encoding_of(made, made.type)
        return self.assembler.vector(
            encoding, self.define(), a, last, register_bytes(made), predicate
        )

    cdef int blend(self, const Instruction* made) except -1:
        cdef int mask = self.use(made.operands[0]), otherwise = self.use(made.operands[2])
        cdef Place chosen = self.operand(made.operands[1])
        cdef int size = size_of(made.type)
        cdef int opcode = 0x4B if size == 8 else 0x4A if size == 4 else 0x4C
        return self.assembler.vector(
            opcode | P3A, self.define(), otherwise, chosen, register_bytes(made), (mask & 15) << 4
        )

    cdef Place table(self, const Instruction* made, int first, int width) except *:
        return self.assembler.constant((<char*><size_t>made.immediate)[first:first + width])

    cdef int look_up(self, const Instruction* made) except -1:
        cdef int index = self.use(made.operands[0]), width = self.vector_bytes
        return self.assembler.vector(
            0x16 | P38, self.define(), index, self.table(made, 0, width), width
        )

    # Conversions.

    cdef int _convert(self, const Instruction* made) except -1:
        cdef const Instruction* source = &self.code[made.operands[0]]
        cdef int width = max(register_bytes(made), register_bytes(source)), register
        cdef int old = log2_size(size_of(source.type)), new = log2_size(size_of(made.type))
        if made.opcode == Opcode.FROM_HALF:
            return self.unary(0x13 | P38, made, width)
        if made.opcode == Opcode.TO_HALF:
            register = self.use(made.operands[0])
            return self.assembler.vector(0x1D | P3A, register, 0, direct(self.define()), width, 0)
        if made.lanes == 1:
            return self.unary(0x5A | M0F | float_encoding(made, source.type), made, 16)
        if is_float(made.type) or is_float(source.type):
            return self.unary(_conversion(source.type, made.type), made, width)
        if new < old:
            return self.narrow(made)
        cdef int opcode = (0x20 if is_signed(source.type) else 0x30) + (new - 1, new + 1, 5)[old]
        return self.unary(opcode | P38, made, width)

    cdef int narrow(self, const Instruction* made) except -1:
        """A shuffle stays within its block, so the blocks' halves are first brought together."""
        cdef const Instruction* source = &self.code[made.operands[0]]
        cdef int size = size_of(source.type), new = size_of(made.type)
        cdef int width = register_bytes(source)
        cdef int value = self.use(made.operands[0]), register = self.define()
        while size > new:
            kept = size // 2 if width == 32 else new
            picks = [byte // kept * size + byte % kept & 15 for byte in range(16)]
            pattern = self.assembler.constant(bytes(picks) * (width // 16))
            self.assembler.vector(SHUFFLE, register, value, pattern, width)
            if width == 32:
                self.assembler.vector(0x00 | P3A | WIDE, register, 0, direct(register), 32, 0x08)
            value, size, width = register, kept, 16
        return 0

    cdef int _cross(self, const Instruction* made) except -1:
        """A conversion between a general register and a scalar float."""
        cdef Assembler assembler = self.assembler
        cdef int old = self.code[made.operands[0]].type, scratch = self.scratch[1]
        cdef int source = self.use(made.operands[0]), register = self.define(), encoding
        if is_float(made.type) and made.opcode == Opcode.CONVERT:
            assembler.vector(0x57 | M0F, register, register, direct(register), 16)
            encoding = 0x2A | M0F | WIDE | float_encoding(made, made.type)
            return assembler.vector(encoding, register, register, direct(source), 16)
        if is_float(made.type):
            assembler.vector(MOVD_LOAD | WIDE, register, 0, direct(source), 16)
            if made.opcode == Opcode.FROM_HALF:
                assembler.vector(0x13 | P38, register, 0, direct(register), 16)
            return 0
        if made.opcode == Opcode.CONVERT:
            encoding = 0x2C | M0F | (XF2 if old == Type.F64 else XF3)
            encoding |= WIDE if made.type == Type.I64 else 0
            assembler.vector(encoding, register, 0, direct(source), 16)
        else:
            if made.opcode == Opcode.TO_HALF:
                assembler.vector(0x1D | P3A, source, 0, direct(scratch), 16, 0)
                source = scratch
            assembler.vector(MOVD_STORE | WIDE, source, 0, direct(register), 16)
        return self.extend(register, direct(register), made.type)

    cdef int _half(self, const Instruction* made) except -1:
        cdef int width = made.lanes * size_of(made.type), source = self.use(made.operands[0])
        cdef int result = self.define()
        cdef int register = result if register_class(made) else self.scratch[1]
        if made.immediate and width >= 16:
            opcode = EXTRACT_BLOCK + (2 if width == 32 else 0)
            self.assembler.vector(opcode, source, 0, direct(register), 2 * width, 1)
        elif made.immediate:  # vpsrldq
            self.assembler.vector(0x73 | P0F, 3, register, direct(source), 16, width)
        elif register != source:
            self.assembler.vector(0x28 | M0F, register, 0, direct(source), max(width, 16))
        if register != result:
            self.assembler.vector(MOVD_STORE | WIDE, register, 0, direct(result), 16)
            self.extend(result, direct(result), made.type)
        return 0

    # Checks.

    cdef int mask_to_bits(self, int register, int width) except -1:
        """Puts a bit for each byte of the mask in rax."""
        return self.assembler.vector(0xD7 | P0F, RAX, 0, direct(register), width)

    cdef int _guard(self, const Instruction* made) except -1:
        """Takes a detour unless the mask is set in all lanes that count."""
        cdef const Instruction* mask = &self.code[made.operands[0]]
        cdef int masks = self.use(made.operands[0]), register = NONE
        cdef int idle_bits = 64 - made.count * size_of(mask.type)
        cdef Place x = self.place_of(made.operands[2]), y = x
        if made.opcode == Opcode.FALLBACK:
            y = self.place_of(made.operands[3])
            register = self.define_over(made.operands[1])
        self.mask_to_bits(masks, register_bytes(mask))
        self.assembler.general(0x83 | WIDE, 6, direct(RAX), -1, 1)  # xor
        if idle_bits:
            self.assembler.general(0xC1 | WIDE, 4, direct(RAX), idle_bits, 1)  # shl
        cdef Detour* detour = self.detour(x86.NOT_EQUAL)
        detour.register, detour.masks, detour.x, detour.y = register, direct(masks), x, y
        return 0

    # Memory.

    cdef int mask_size_for(self, const Instruction* access) noexcept:
        cdef int size = size_of(access.type)
        return size if size >= 4 and access.lanes * size >= 16 else 0

    cdef int masked_access(self, const Instruction* made) except -1:
        """By vmaskmov."""
        cdef bint is_store = made.opcode == Opcode.STORE
        cdef int mask = self.use(made.operands[3])
        cdef Place place = self.address(made)
        cdef int register = self.use(made.operands[2]) if is_store else self.define()
        cdef int encoding = 0x2C + 2 * is_store + (size_of(made.type) == 8) | P38
        return self.assembler.vector(encoding, register, mask, place, register_bytes(made))

    cdef int _access(self, const Instruction* made) except -1:
        """Moves a vector in pieces: as few as cover dense lanes, and otherwise one for each lane.

        Each block of 16 bytes but the first passes through the scratch register.
        """
        cdef Assembler assembler = self.assembler
        cdef bint is_store = made.opcode >= Opcode.STORE
        cdef bint is_indexed = made.opcode == Opcode.GATHER or made.opcode == Opcode.SCATTER
        cdef int size = size_of(made.type), total = made.count * size, width = register_bytes(made)
        cdef bint is_dense = made.count == 1 or (made.step == size and not made.flags & BY_LANES)
        cdef bint is_far = abs(made.step) > FARTHEST_LANE // made.lanes
        cdef Place start = self.address(made), place
        if is_indexed:
            self.store_slot(EXCHANGE, self.use(made.operands[1]), made.operands[1])
        cdef int register = self.use(made.operands[2]) if is_store else self.define()
        if is_dense and total == width and made.flags & STREAMING:
            return assembler.vector(0x2B | M0F, register, 0, start, width)
        if is_far and not is_dense:
            assembler.general(LEA | WIDE, RDX, start)
            start = Place(False, RDX, RAX, 1, 0)

        cdef int first = 0, piece = size, block = register, scratch = self.scratch[1]
        while first < total:
            if is_dense and not is_indexed:
                piece = 16 if first else 64
                while piece > total - first:
                    piece //= 2
                place = shifted(start, first)
            elif is_indexed:
                assembler.general(MOV_LOAD | WIDE, RAX, memory(RBP, EXCHANGE + first // size * 8))
                place = start
            elif is_far:
                assembler.set_register(RAX, first // size * made.step)
                place = start
            else:
                place = shifted(start, first // size * made.step)

            if first and piece == 16 and is_store:
                assembler.vector(EXTRACT_BLOCK, register, 0, place, width, first >> 4)
            elif first and piece == 16:
                assembler.vector(INSERT_BLOCK, register, register, place, width, first >> 4)
            else:
                block = scratch if first >= 16 else register
                if is_store and first and first & 15 == 0:
                    assembler.vector(EXTRACT_BLOCK, register, 0, direct(block), width, first >> 4)
                self._move_piece(is_store, block, first & 15, piece, place)
                is_full = first + piece == total or first + piece & 15 == 0
                if not is_store and first >= 16 and is_full:
                    assembler.vector(
                        INSERT_BLOCK, register, register, direct(block), width, first >> 4
                    )
            first += piece
        return 0

    cdef int _move_piece(
        self, bint is_store, int register, int first, int size, Place place
    ) except -1:
        """Bytes of a register, from `first` in its lowest block. A load at 0 clears the rest."""
        cdef Assembler assembler = self.assembler
        cdef int other = 0 if is_store else register, encoding
        if size >= 16:
            return assembler.vector(
                MOVUPS_STORE if is_store else MOVUPS_LOAD, register, 0, place, size
            )
        if first == 0 and size >= 4:
            encoding = 0x10 + is_store | M0F | (XF2 | WIDE_IN_EVEX if size == 8 else XF3)
            return assembler.vector(encoding, register, 0, place, 16)
        if size == 8:  # vmovhps
            return assembler.vector(0x16 + is_store | M0F, register, other, place, 16)
        if is_store:
            encoding = 0x14 + log2_size(size) | P3A
        else:
            encoding = 0x20 | P3A if size == 1 else 0xC4 | P0F if size == 2 else 0x22 | P3A
        if first == 0 and not is_store:
            assembler.vector(0x57 | M0F, register, register, direct(register), 16)
        return assembler.vector(encoding, register, other, place, 16, first // size)
