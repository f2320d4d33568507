from nnvm._core.backend.x86 cimport X86
from nnvm._core.backend.x86_assembler cimport Place
from nnvm._core.loops.ir cimport Instruction


cdef class AVX2(X86):
    cdef int encoding_of(self, const Instruction* made, int operand_type) noexcept
    cdef int unary(self, int encoding, const Instruction* made, int width, int number=*) except -1
    cdef int compare(self, const Instruction* made) except -1
    cdef int blend(self, const Instruction* made) except -1
    cdef int narrow(self, const Instruction* made) except -1
    cdef int look_up(self, const Instruction* made) except -1
    cdef int masked_access(self, const Instruction* made) except -1
    cdef int mask_to_bits(self, int register, int width) except -1
    cdef Place table(self, const Instruction* made, int first, int width) except *

    cdef int _binary(self, const Instruction* made, int encoding) except -1
    cdef int _multiply_add(self, const Instruction* made) except -1
    cdef int _convert(self, const Instruction* made) except -1
    cdef int _cross(self, const Instruction* made) except -1
    cdef int _half(self, const Instruction* made) except -1
    cdef int _guard(self, const Instruction* made) except -1
    cdef int _access(self, const Instruction* made) except -1
    cdef int _move_piece(
        self, bint is_store, int register, int first, int size, Place place
    ) except -1


cdef int float_encoding(const Instruction* made, int type) noexcept
