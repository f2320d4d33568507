cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint64_t


cpdef enum Type:
    BOOL
    I8
    I16
    I32
    I64
    U8
    U16
    U32
    U64
    F32
    F64
    BLOCK  # 16 bytes, which back ends move as one lane
    VOID


# a, b and c are the operands in order. docs/loops.md says more.
cpdef enum Opcode:
    CONSTANT  # `immediate` holds the bits of every lane
    PARAMETER  # of a form
    FRAME  # the address of the function's own memory
    LANE_INDEX  # lane * immediate
    FIRST_LANES  # lane < count

    ADD
    SUBTRACT
    MULTIPLY
    DIVIDE  # of floats or unsigned integers. `immediate` promises a within half their range
    MINIMUM  # NaN if either is
    MAXIMUM
    SMALLER  # a if a < b, else b
    LARGER
    FMA  # a * b + c, rounded once
    SQRT
    ROUND  # `immediate` is a Rounding
    SCALE  # a * 2**floor(b)
    AND  # these eight take floats for their bits
    OR
    XOR
    AND_NOT  # ~a & b
    SHIFT_LEFT  # by `immediate` if there is no b. A count past the width shifts everything out
    SHIFT_RIGHT
    ADD_BITS
    SUBTRACT_BITS
    EQUAL
    NOT_EQUAL
    LESS
    LESS_EQUAL
    SELECT  # b if a, else c
    CONVERT  # among integers, among floats, and between floats and I32 or I64
    BITCAST
    FROM_HALF  # U16 to F32
    TO_HALF
    CONFINE  # a if 0 <= a < b, else 0
    LOOK_UP  # the item at the low bits of a, among the `step` items at address `immediate`
    FALLBACK  # b if a, else the C library's function number `immediate` of c and a fourth operand
    ASSUME  # a, which is known to be from 0 up to `immediate`
    LANE  # which of the rounds of the loop a that run side by side this is: 0 without lanes
    BROADCAST
    FOLD  # the lanes of a, combined by the opcode `immediate`

    # Only in the functions that back ends take.
    PATTERN  # the bytes of object number `immediate`
    HALF  # the lower or upper lanes
    ZIP  # in each block, the lower or upper lanes of a and b in turn
    SHUFFLE  # in each block, the bytes of a that b names. One with its top bit set gives 0
    MULTIPLY_HALVES  # the product of the low 32 bits of a and b
    MULTIPLY_HIGH
    DIVIDE_WIDE  # (a << 64) / b
    LEADING_ZEROS
    MASK_BITS  # a bit for each byte of the mask a
    SELECT_IF  # c if a and b compare by the opcode `step`, else a fourth operand

    # The address is a + b * scale + immediate, and lanes lie `step` bytes apart. A fourth operand
    # is a mask, and its other lanes touch no memory.
    LOAD
    GATHER  # b has lanes
    STORE  # of c
    SCATTER

    CHECK  # a, if 0 <= a < b. Otherwise the function ends, with the fault `immediate` for c
    TRAP  # the same end, unless a holds
    CALL  # the callout at `immediate`, with the data `step` and a. It may end the function
    POLL  # takes a from the frame's budget of work. Below 0, signals are handled and it is renewed

    FOR  # from a up to b, by `immediate`. Its value is the counter
    LOOP
    WHILE  # leaves the enclosing LOOP unless a holds
    BRANCH
    OTHERWISE
    END
    PHI  # a in the first round, and then b of the round before
    RESULT  # the phi or counter a, after its loop
    MERGE  # a or b, after the BRANCH whose branch ran


cpdef enum Rounding:
    NEAREST
    DOWN
    UP
    TO_ZERO


cdef enum:
    NONE = -1
    OPERANDS = 4

    # Flags.
    INDEPENDENT = 1  # the rounds of a FOR may run in any order, and its phis are reductions
    UNLESS_INDEXED = 16  # they may, if its stores move by a constant from round to round
    INVARIANT = 2  # a load from memory that does not change
    STREAMING = 4  # a store that is aligned, and need not stay in the cache
    BY_LANES = 8  # a load of what was just stored one lane at a time
    SAFE = 32  # a load, store or phi that does no harm in lanes which took another branch
    FEW_LANES = 64  # at most PRIVATE_LANES rounds of this FOR may run side by side

    PRIVATE_LANES = 16


cdef struct Instruction:
    uint8_t opcode, type, scale, flags
    uint16_t lanes
    uint16_t count  # the lanes that touch memory or may fail
    int operands[OPERANDS]
    int partner  # the OTHERWISE or END of what opens a block, and the opening of an END
    int64_t immediate, step


cdef struct Range:
    int64_t low, high


@cython.final
cdef class Function:
    cdef Instruction* code
    cdef readonly int size
    cdef readonly list results, objects
    cdef readonly Py_ssize_t frame_bytes


cdef Range range_of(const Instruction* code, int value) noexcept
cdef void* resize(void* memory, size_t size) except NULL
cdef void* zeros(list owner, size_t size) except NULL


cdef inline Instruction instruction(
    int opcode, int type, int lanes, int a, int b, int c
) noexcept nogil:
    cdef Instruction made
    made.opcode, made.type, made.scale, made.flags = opcode, type, 1, 0
    made.lanes = made.count = lanes
    made.operands[0], made.operands[1], made.operands[2], made.operands[3] = a, b, c, NONE
    made.partner, made.immediate, made.step = NONE, 0, 0
    return made


cdef inline int size_of(int type) noexcept nogil:
    if Type.I8 <= type <= Type.U64:
        return 1 << (type - Type.I8 & 3)
    return 1 if type == Type.BOOL else 0 if type == Type.VOID else 4 << type - Type.F32


cdef inline bint is_float(int type) noexcept nogil:
    return type == Type.F32 or type == Type.F64


cdef inline bint is_signed(int type) noexcept nogil:
    return Type.I8 <= type <= Type.I64


cdef inline int log2_size(int size) noexcept nogil:
    return (size > 1) + (size > 2) + (size > 4)


cdef inline int signed_type(int size) noexcept nogil:
    return Type.I8 + log2_size(size)


cdef inline int unsigned_type(int size) noexcept nogil:
    return Type.U8 + log2_size(size)


cdef inline int64_t extended(int type, uint64_t bits) noexcept nogil:
    """The low bits, as constants and registers hold them: with the sign, or else with zeros."""
    cdef int unused = 64 - 8 * size_of(type)
    if type == Type.BOOL:
        return bits & 1
    return <int64_t>(bits << unused) >> unused if is_signed(type) else bits << unused >> unused


cdef inline bint is_comparison(int opcode) noexcept nogil:
    return Opcode.EQUAL <= opcode <= Opcode.LESS_EQUAL


cdef inline bint is_loop(int opcode) noexcept nogil:
    return opcode == Opcode.FOR or opcode == Opcode.LOOP


cdef inline bint is_access(int opcode) noexcept nogil:
    return Opcode.LOAD <= opcode <= Opcode.SCATTER
