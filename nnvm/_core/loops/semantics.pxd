from nnvm._core.loops.ir cimport Instruction


cdef void evaluate(
    const Instruction* instruction, int operand_type, char* out, char** operands
) noexcept nogil
cdef void fold_lanes(const Instruction* instruction, int lanes, char* values) noexcept nogil
