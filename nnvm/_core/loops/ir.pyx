"""Functions of the loop IR. A value is the position of the instruction that makes it."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

cdef enum:
    RANGE_DEPTH = 8  # how far back a range is followed, which keeps compiling linear

cdef int64_t _HUGE = 1LL << 61
cdef Range _ANY = Range(INT64_MIN, INT64_MAX)


@cython.final
cdef class Function:
    """Instructions in running order, each after its operands.

    A form, which is only ever inlined, has parameters and `results`. Any other function works on
    memory, of which the first `frame_bytes` at its frame are its own. `objects` are those whose
    addresses or numbers the instructions hold.
    """

    def __init__(self):
        raise TypeError("functions come from a Builder")

    def __dealloc__(self):
        PyMem_Free(self.code)


cdef Range range_of(const Instruction* code, int value) noexcept:
    """Bounds of an integer, with its bits taken as an int64."""
    return _follow_range(code, value, RANGE_DEPTH)


cdef Range _range_of_type(int type) noexcept:
    cdef int bits = 8 * size_of(type)
    if bits == 64:
        return _ANY
    if is_signed(type):
        return Range(-(1LL << bits - 1), (1LL << bits - 1) - 1)
    return Range(0, (1LL << bits) - 1)


cdef Range _follow_range(const Instruction* code, int value, int depth) noexcept:
    cdef const Instruction* made = &code[value]
    cdef Range widest = _range_of_type(made.type), found
    if made.opcode == Opcode.CONSTANT:
        return Range(made.immediate, made.immediate)
    if depth == 0 or is_float(made.type):
        return widest
    found = _range_of_result(code, made, depth - 1)
    return found if widest.low <= found.low and found.high <= widest.high else widest


cdef Range _range_of_result(const Instruction* code, const Instruction* made, int depth) noexcept:
    cdef int opcode = made.opcode, first = made.operands[0], second = made.operands[1]
    cdef Range a, b
    if opcode == Opcode.LANE_INDEX and 0 <= made.immediate < _HUGE >> 16:
        return Range(0, made.immediate * (made.lanes - 1))
    if opcode == Opcode.BITCAST and size_of(code[first].type) != size_of(made.type):
        return _ANY
    if opcode in (Opcode.BROADCAST, Opcode.CONVERT, Opcode.BITCAST):
        return _ANY if is_float(code[first].type) else _follow_range(code, first, depth)
    if opcode == Opcode.SHIFT_RIGHT and second == NONE and 0 < made.immediate < 64:
        a = _follow_range(code, first, depth)
        if a.low < 0 and not is_signed(made.type):
            return Range(0, INT64_MAX >> made.immediate - 1)
        return Range(a.low >> made.immediate, a.high >> made.immediate)
    if opcode == Opcode.ASSUME:
        return Range(0, max(made.immediate, 1) - 1)
    if opcode in (Opcode.CHECK, Opcode.CONFINE):
        return Range(0, max(_follow_range(code, second, depth).high, 1) - 1)
    if opcode not in (
        Opcode.FOR, Opcode.ADD, Opcode.MULTIPLY, Opcode.AND, Opcode.MINIMUM, Opcode.MAXIMUM
    ):
        return _ANY

    a, b = _follow_range(code, first, depth), _follow_range(code, second, depth)
    if opcode == Opcode.FOR:
        return Range(a.low, max(b.high, a.low + 1) - 1) if a.low < _HUGE else _ANY
    if opcode == Opcode.AND:
        return Range(0, b.high) if b.low >= 0 else _ANY
    if opcode == Opcode.MINIMUM and is_signed(made.type):
        return Range(min(a.low, b.low), min(a.high, b.high))
    if opcode == Opcode.MAXIMUM and is_signed(made.type):
        return Range(max(a.low, b.low), max(a.high, b.high))
    if min(a.low, b.low) < -_HUGE or max(a.high, b.high) > _HUGE:
        return _ANY
    if opcode == Opcode.ADD:
        return Range(a.low + b.low, a.high + b.high)
    if opcode == Opcode.MULTIPLY and b.low == b.high:
        if <double>max(a.high, -a.low) * max(b.low, -b.low) < _HUGE:
            return Range(min(a.low * b.low, a.high * b.low), max(a.low * b.low, a.high * b.low))
    return _ANY


cdef void* resize(void* memory, size_t size) except NULL:
    cdef void* resized = PyMem_Realloc(memory, size + 1)
    if resized == NULL:
        raise MemoryError
    return resized


cdef void* zeros(list owner, size_t size) except NULL:
    """Memory that lasts as long as `owner` does."""
    owner.append(bytearray(size + 1))
    return PyByteArray_AS_STRING(owner[-1])
