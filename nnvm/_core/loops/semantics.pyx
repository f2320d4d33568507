# cython: cdivision=True
"""What each arithmetic instruction computes, for the interpreter and for folding constants."""

from libc.math cimport ceil, floor, fma, fmaf, ldexp, rint, signbit, sqrt, trunc
from libc.stdint cimport (
    INT32_MIN,
    INT64_MIN,
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)
from libc.string cimport memcpy

from nnvm._core.loops.ir cimport (
    NONE,
    Instruction,
    Opcode,
    Rounding,
    Type,
    is_comparison,
    is_float,
    is_signed,
    size_of,
)

ctypedef fused word:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

ctypedef fused real:
    float
    double

ctypedef fused number:
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    float
    double


cdef void evaluate(
    const Instruction* instruction, int operand_type, char* out, char** operands
) noexcept nogil:
    """`operand_type` is that of the first operand. A truth value is a byte of 0 or 1."""
    cdef int opcode = instruction.opcode, size = size_of(instruction.type)
    cdef bint needs_type = is_comparison(opcode) or Opcode.MINIMUM <= opcode <= Opcode.LARGER
    if opcode == Opcode.BITCAST:
        memcpy(out, operands[0], size * instruction.lanes)
    elif opcode == Opcode.FROM_HALF or opcode == Opcode.TO_HALF:
        _convert_halves(instruction, out, operands[0])
    elif needs_type or opcode == Opcode.CONVERT:
        _on_type(instruction, operand_type, out, operands)
    elif instruction.type == Type.F64 and Opcode.ADD <= opcode <= Opcode.SCALE:
        _on_reals(instruction, <double*>out, operands)
    elif instruction.type == Type.F32 and Opcode.ADD <= opcode <= Opcode.SCALE:
        _on_reals(instruction, <float*>out, operands)
    elif size == 8:
        _on_words(instruction, <uint64_t*>out, operands)
    elif size == 4:
        _on_words(instruction, <uint32_t*>out, operands)
    elif size == 2:
        _on_words(instruction, <uint16_t*>out, operands)
    else:
        _on_words(instruction, <uint8_t*>out, operands)


cdef void fold_lanes(const Instruction* instruction, int lanes, char* values) noexcept nogil:
    """Combines the lower half with the upper until one lane is left, in place."""
    cdef Instruction combine = instruction[0]
    cdef char* halves[3]
    combine.opcode, combine.lanes = instruction.immediate, lanes
    while combine.lanes > 1:
        combine.lanes //= 2
        halves[0], halves[1] = values, values + combine.lanes * size_of(combine.type)
        evaluate(&combine, combine.type, values, halves)


cdef void _on_reals(const Instruction* instruction, real* out, char** operands) noexcept nogil:
    cdef const real* a = <real*>operands[0]
    cdef const real* b = <real*>operands[1]
    cdef const real* c = <real*>operands[2]
    cdef int i, n = instruction.lanes, opcode = instruction.opcode
    if opcode == Opcode.ADD:
        for i in range(n):
            out[i] = a[i] + b[i]
    elif opcode == Opcode.SUBTRACT:
        for i in range(n):
            out[i] = a[i] - b[i]
    elif opcode == Opcode.MULTIPLY:
        for i in range(n):
            out[i] = a[i] * b[i]
    elif opcode == Opcode.DIVIDE:
        for i in range(n):
            out[i] = a[i] / b[i]
    elif opcode == Opcode.FMA:
        for i in range(n):
            out[i] = fma(a[i], b[i], c[i]) if real is double else fmaf(a[i], b[i], c[i])
    elif opcode == Opcode.SQRT:
        for i in range(n):
            out[i] = <real>sqrt(a[i])
    elif opcode == Opcode.ROUND:
        for i in range(n):
            out[i] = <real>_round(a[i], instruction.immediate)
    else:
        for i in range(n):
            out[i] = <real>_scale(a[i], b[i])


cdef inline double _round(double x, int rounding) noexcept nogil:
    if rounding == Rounding.NEAREST:
        return rint(x)
    if rounding == Rounding.TO_ZERO:
        return trunc(x)
    return floor(x) if rounding == Rounding.DOWN else ceil(x)


cdef inline double _scale(double x, double power) noexcept nogil:
    return ldexp(x, <int>floor(min(max(power, -1e4), 1e4))) if power == power else power


cdef void _on_words(const Instruction* instruction, word* out, char** operands) noexcept nogil:
    cdef const word* a = <word*>operands[0]
    cdef const word* b = <word*>operands[1]
    cdef const word* c = <word*>operands[2]
    cdef const uint8_t* flags = <uint8_t*>operands[0]
    cdef const word* table = <word*><size_t>instruction.immediate
    cdef word immediate = <word>instruction.immediate
    cdef int i, n = instruction.lanes, opcode = instruction.opcode
    if opcode == Opcode.ADD or opcode == Opcode.ADD_BITS:
        for i in range(n):
            out[i] = a[i] + b[i]
    elif opcode == Opcode.SUBTRACT or opcode == Opcode.SUBTRACT_BITS:
        for i in range(n):
            out[i] = a[i] - b[i]
    elif opcode == Opcode.MULTIPLY:
        for i in range(n):
            out[i] = <word>(<uint64_t>a[i] * b[i])
    elif opcode == Opcode.DIVIDE:
        for i in range(n):
            out[i] = a[i] // b[i] if b[i] else 0
    elif opcode == Opcode.AND:
        for i in range(n):
            out[i] = a[i] & b[i]
    elif opcode == Opcode.OR:
        for i in range(n):
            out[i] = a[i] | b[i]
    elif opcode == Opcode.XOR:
        for i in range(n):
            out[i] = a[i] ^ b[i]
    elif opcode == Opcode.AND_NOT:
        for i in range(n):
            out[i] = ~a[i] & b[i]
    elif opcode == Opcode.SELECT:
        for i in range(n):
            out[i] = c[i] ^ (b[i] ^ c[i]) & <word>(0 - <word>flags[i])
    elif opcode == Opcode.CONFINE:
        for i in range(n):
            out[i] = a[i] if a[i] < b[i] else 0
    elif opcode == Opcode.LOOK_UP:
        for i in range(n):
            out[i] = table[a[i] & (instruction.step - 1)]
    elif opcode == Opcode.CONSTANT:
        for i in range(n):
            out[i] = immediate
    elif opcode == Opcode.BROADCAST:
        immediate = a[0]
        for i in range(n):
            out[i] = immediate
    elif opcode == Opcode.LANE_INDEX:
        for i in range(n):
            out[i] = <word>(<uint64_t>immediate * i)
    elif opcode == Opcode.FIRST_LANES:
        for i in range(n):
            out[i] = i < instruction.count
    elif instruction.operands[1] != NONE:
        for i in range(n):
            out[i] = _shift(instruction, a[i], b[i])
    elif immediate >= 8 * sizeof(word) or is_signed(instruction.type):
        for i in range(n):
            out[i] = _shift(instruction, a[i], immediate)
    elif opcode == Opcode.SHIFT_LEFT:
        for i in range(n):
            out[i] = a[i] << immediate
    else:
        for i in range(n):
            out[i] = a[i] >> immediate


cdef inline word _shift(const Instruction* instruction, word x, word count) noexcept nogil:
    cdef word bits = 8 * sizeof(word), sign = 0
    if instruction.opcode == Opcode.SHIFT_LEFT:
        return <word>(<uint64_t>x << count) if count < bits else 0
    if is_signed(instruction.type):
        sign = 0 - (x >> bits - 1)
    return (<word>(x ^ sign) >> count if count < bits else 0) ^ sign


cdef void _on_type(
    const Instruction* instruction, int type, char* out, char** operands
) noexcept nogil:
    if type == Type.F64:
        _on_numbers(instruction, out, <double*>operands[0], operands[1])
    elif type == Type.F32:
        _on_numbers(instruction, out, <float*>operands[0], operands[1])
    elif type == Type.I64:
        _on_numbers(instruction, out, <int64_t*>operands[0], operands[1])
    elif type == Type.I32:
        _on_numbers(instruction, out, <int32_t*>operands[0], operands[1])
    elif type == Type.I16:
        _on_numbers(instruction, out, <int16_t*>operands[0], operands[1])
    elif type == Type.I8:
        _on_numbers(instruction, out, <int8_t*>operands[0], operands[1])
    elif type == Type.U64:
        _on_numbers(instruction, out, <uint64_t*>operands[0], operands[1])
    elif type == Type.U32:
        _on_numbers(instruction, out, <uint32_t*>operands[0], operands[1])
    elif type == Type.U16:
        _on_numbers(instruction, out, <uint16_t*>operands[0], operands[1])
    else:
        _on_numbers(instruction, out, <uint8_t*>operands[0], operands[1])


cdef void _on_numbers(
    const Instruction* instruction, char* flags, number* a, char* second
) noexcept nogil:
    cdef const number* b = <number*>second
    cdef number* out = <number*>flags
    cdef int i, n = instruction.lanes, opcode = instruction.opcode
    if opcode == Opcode.CONVERT:
        _convert(instruction.type, n, flags, a)
    elif opcode == Opcode.EQUAL:
        for i in range(n):
            flags[i] = a[i] == b[i]
    elif opcode == Opcode.NOT_EQUAL:
        for i in range(n):
            flags[i] = a[i] != b[i]
    elif opcode == Opcode.LESS:
        for i in range(n):
            flags[i] = a[i] < b[i]
    elif opcode == Opcode.LESS_EQUAL:
        for i in range(n):
            flags[i] = a[i] <= b[i]
    elif opcode == Opcode.SMALLER:
        for i in range(n):
            out[i] = a[i] if a[i] < b[i] else b[i]
    elif opcode == Opcode.LARGER:
        for i in range(n):
            out[i] = a[i] if a[i] > b[i] else b[i]
    elif opcode == Opcode.MINIMUM:
        for i in range(n):
            out[i] = a[i] if (a[i] < b[i]) | (a[i] != a[i]) else b[i]
    else:
        for i in range(n):
            out[i] = a[i] if (a[i] > b[i]) | (a[i] != a[i]) else b[i]


cdef inline void _convert(int type, int n, char* out, number* a) noexcept nogil:
    """A float that does not fit its integer gives the lowest one."""
    cdef int i, size = size_of(type)
    if is_float(type) and size == 8:
        for i in range(n):
            (<double*>out)[i] = <double>a[i]
    elif is_float(type):
        for i in range(n):
            (<float*>out)[i] = <float>a[i]
    elif number is float or number is double:
        for i in range(n):
            if size == 8:
                (<int64_t*>out)[i] = <int64_t>a[i] if -2.0**63 < a[i] < 2.0**63 else INT64_MIN
            else:
                (<int32_t*>out)[i] = <int32_t>a[i] if -2.0**31 < a[i] < 2.0**31 else INT32_MIN
    elif size == 8:
        for i in range(n):
            (<uint64_t*>out)[i] = <uint64_t>a[i]
    elif size == 4:
        for i in range(n):
            (<uint32_t*>out)[i] = <uint32_t>a[i]
    elif size == 2:
        for i in range(n):
            (<uint16_t*>out)[i] = <uint16_t>a[i]
    else:
        for i in range(n):
            (<uint8_t*>out)[i] = <uint8_t>a[i]


cdef void _convert_halves(const Instruction* instruction, char* out, char* source) noexcept nogil:
    cdef int i
    for i in range(instruction.lanes):
        if instruction.opcode == Opcode.FROM_HALF:
            (<uint32_t*>out)[i] = _from_half((<uint16_t*>source)[i])
        else:
            (<uint16_t*>out)[i] = _to_half((<float*>source)[i])


cdef inline uint32_t _from_half(uint32_t half) noexcept nogil:
    cdef uint32_t exponent = half >> 10 & 31, fraction = half & 1023, bits
    cdef float subnormal = <float>(fraction * 2.0**-24)
    if exponent == 0:
        memcpy(&bits, &subnormal, 4)
    elif exponent == 31:
        bits = 0x7F800000 | fraction << 13 | (fraction != 0) << 22
    else:
        bits = (exponent + 112) << 23 | fraction << 13
    return half >> 15 << 31 | bits


cdef inline uint16_t _to_half(float x) noexcept nogil:
    cdef uint16_t sign = 0x8000 if signbit(x) else 0
    cdef double magnitude = -x if sign else x
    cdef uint32_t bits
    memcpy(&bits, &x, 4)
    if not magnitude < 65520:
        return sign | (0x7E00 | bits >> 13 & 1023 if x != x else 0x7C00)
    cdef int exponent = max(<int>(bits >> 23 & 255) - 127, -14)
    # A carry out of the rounded fraction reaches the exponent by itself.
    return sign | <uint16_t>(((exponent + 14) << 10) + <int>rint(ldexp(magnitude, 10 - exponent)))
