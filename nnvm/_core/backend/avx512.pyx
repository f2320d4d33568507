"""The back end for AVX-512: wider vectors and twice the registers, in the same terms as AVX2.

Masks stay in vector registers. k1 is scratch.
"""

cimport cython

from nnvm._core.backend.registers cimport register_bytes
from nnvm._core.backend.avx2 cimport AVX2, float_encoding
from nnvm._core.backend.x86 cimport MOVUPS_LOAD, X86
from nnvm._core.backend.x86_assembler cimport (
    EVEX_ONLY,
    M0F,
    M3A,
    M38,
    MASKED,
    RAX,
    WIDE,
    X66,
    XF2,
    XF3,
    ZEROING,
    Place,
    direct,
)
from nnvm._core.loops.ir cimport (
    Instruction,
    Opcode,
    Type,
    is_comparison,
    is_float,
    is_signed,
    log2_size,
    size_of,
)

cdef enum:
    K1 = 1
    # Truth tables of the three operands of vpternlog.
    FIRST = 0xF0
    SECOND = 0xCC
    THIRD = 0xAA


cdef inline int _wide_for(int size) noexcept:
    return WIDE if size == 2 or size == 8 else 0


@cython.final
cdef class AVX512(AVX2):
    def __init__(self):
        X86.__init__(self, 64, 32)

    cdef bint supports(self, const Instruction* made, int operand_type) noexcept:
        if made.opcode == Opcode.LOOK_UP:
            return made.step * size_of(made.type) in (64, 128)
        if is_comparison(made.opcode) and made.lanes > 1:
            return True
        return AVX2.supports(self, made, operand_type)

    cdef int compare(self, const Instruction* made) except -1:
        cdef int size = size_of(made.type), width = register_bytes(made)
        cdef int wide = _wide_for(size)
        cdef int encoding = (0x1E if size >= 4 else 0x3E) + is_signed(made.type) | X66 | M3A | wide
        if is_float(made.type):
            encoding = 0xC2 | M0F | float_encoding(made, made.type)
        cdef int first = self.use(made.operands[0])
        cdef Place last = self.operand(made.operands[1])
        predicate = (0, 4, 1, 2)[made.opcode - Opcode.EQUAL]
        self.assembler.vector(encoding | EVEX_ONLY, K1, first, last, width, predicate)
        encoding = (0x38 if size >= 4 else 0x28) | XF3 | M38 | wide | EVEX_ONLY  # vpmovm2
        return self.assembler.vector(encoding, self.define(), 0, direct(K1), width)

    cdef int blend(self, const Instruction* made) except -1:
        """By vpternlog, which overwrites its first operand."""
        cdef int mask = made.operands[0], a = made.operands[1], b = made.operands[2]
        cdef int over = mask, second = a, third = b, table = FIRST & SECOND | ~FIRST & THIRD
        if self.dies(a) and not self.dies(mask):
            over, second, table = a, mask, SECOND & FIRST | ~SECOND & THIRD
        elif self.dies(b) and not self.dies(mask):
            over, second, third, table = b, mask, a, SECOND & THIRD | ~SECOND & FIRST
        second = self.use(second)
        cdef Place last = self.operand(third)
        return self.assembler.vector(
            0x25 | X66 | M3A | EVEX_ONLY, self.define_over(over), second, last,
            register_bytes(made), table,
        )

    cdef int narrow(self, const Instruction* made) except -1:
        cdef const Instruction* source = &self.code[made.operands[0]]
        cdef int old = log2_size(size_of(source.type)), new = log2_size(size_of(made.type))
        cdef int encoding = 0x30 + (old - 1, old + 1, 5)[new] | XF3 | M38 | EVEX_ONLY
        cdef int value = self.use(made.operands[0])
        return self.assembler.vector(
            encoding, value, 0, direct(self.define()), register_bytes(source)
        )

    cdef int look_up(self, const Instruction* made) except -1:
        if made.step * size_of(made.type) == 64:
            return AVX2.look_up(self, made)
        cdef int index = self.use(made.operands[0]), register = self.define(True)
        cdef int encoding = 0x7F | X66 | M38 | (WIDE if made.type == Type.F64 else 0)  # vpermt2
        self.assembler.vector(MOVUPS_LOAD, register, 0, self.table(made, 0, 64), 64)
        return self.assembler.vector(encoding, register, index, self.table(made, 64, 64), 64)

    cdef int mask_size_for(self, const Instruction* access) noexcept:
        return min(self.vector_bytes // access.lanes, 8)

    cdef int masked_access(self, const Instruction* made) except -1:
        cdef const Instruction* mask = &self.code[made.operands[3]]
        cdef int size = size_of(mask.type), register = self.use(made.operands[3])
        cdef int encoding = (0x39 if size >= 4 else 0x29) | XF3 | M38 | _wide_for(size) | EVEX_ONLY
        self.assembler.vector(encoding, K1, 0, direct(register), register_bytes(mask))  # vpmov2m
        cdef Place place = self.address(made)
        size = size_of(made.type)
        encoding = (XF3 if size >= 4 else XF2) | M0F | _wide_for(size) | EVEX_ONLY | MASKED
        if made.opcode == Opcode.STORE:  # vmovdqu
            register, encoding = self.use(made.operands[2]), encoding | 0x7F
        else:
            register, encoding = self.define(), encoding | 0x6F | ZEROING
        return self.assembler.vector(encoding, register, 0, place, register_bytes(made))

    cdef int mask_to_bits(self, int register, int width) except -1:
        # vpmovb2m
        self.assembler.vector(0x29 | XF3 | M38 | EVEX_ONLY, K1, 0, direct(register), width)
        return self.assembler.vector(0x93 | XF2 | M0F | WIDE, RAX, 0, direct(K1), 16)  # kmovq
