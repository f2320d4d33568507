cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef enum:
    RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15
    NO_INDEX = -1
    POOL = -2  # as a base: the constants that follow the code

cdef enum:
    # An encoding is an opcode byte with some of these.
    X66 = 1 << 8
    XF3 = 2 << 8
    XF2 = 3 << 8
    M0F = 1 << 10
    M38 = 2 << 10
    M3A = 3 << 10
    WIDE = 3 << 12  # the W bit
    WIDE_IN_EVEX = 2 << 12
    EVEX_ONLY = 1 << 14
    BYTE = 1 << 15  # a general register is a byte, and needs a REX prefix to be the low one
    MASKED = 1 << 16  # by k1
    ZEROING = 1 << 17

cdef enum Condition:
    BELOW = 2
    NOT_BELOW
    EQUAL
    NOT_EQUAL
    NOT_ABOVE
    ABOVE
    NEGATIVE
    LESS = 12
    NOT_LESS
    NOT_GREATER
    GREATER
    ALWAYS


# A register if `is_direct`, and otherwise the memory at base + index * scale + offset.
cdef struct Place:
    bint is_direct
    int base, index, scale
    int64_t offset


cdef struct Reference:
    int position, end, target


cdef struct References:
    Reference* items
    int count, capacity


@cython.final
cdef class Assembler:
    cdef unsigned char* code
    cdef readonly int size
    cdef int capacity
    cdef References jumps, constants
    cdef list labels
    cdef bytearray pool
    cdef dict pooled

    cdef int put(self, uint64_t value, int count) except -1
    cdef int general(
        self, int encoding, int register, Place place, int64_t number=*, int length=*
    ) except -1
    cdef int vector(
        self, int encoding, int register, int other, Place place, int width, int number=*
    ) except -1
    cdef int set_register(self, int register, int64_t number) except -1
    cdef int stack(self, int opcode, int register) except -1
    cdef int align(self, int boundary) except -1
    cdef int new_label(self) except -1
    cdef int bind(self, int label) except -1
    cdef int jump(self, int condition, int label) except -1
    cdef int call(self, int label) except -1
    cdef Place constant(self, bytes data) except *
    cdef int truncate(self, int size) except -1
    cdef bytes link(self)
    cdef int _operands(self, int register, Place place, bint is_evex, int trailing) except -1


cdef inline Place direct(int register) noexcept:
    return Place(True, register & 31, NO_INDEX, 1, 0)


cdef inline Place memory(int base, int64_t offset) noexcept:
    return Place(False, base, NO_INDEX, 1, offset)


cdef inline Place shifted(Place place, int64_t distance) noexcept:
    place.offset += distance
    return place


cdef inline bint is_short(int64_t number) noexcept:
    """Whether an instruction can hold the number."""
    return -(1LL << 31) <= number < 1LL << 31
