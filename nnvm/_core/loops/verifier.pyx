"""Checks that a function is well formed, so that a faulty pass is found before its code runs."""

from nnvm._core.loops.ir cimport (
    NONE,
    Function,
    Instruction,
    Opcode,
    Type,
    is_access,
    is_comparison,
    is_float,
    is_loop,
    size_of,
    zeros,
)

from nnvm._core.loops.printer import format_function
from nnvm.errors import PassError


def verify(Function function not None):
    cdef const Instruction* code = function.code
    cdef list memory = []
    # For each value, the position of the OTHERWISE or END where it goes out of scope.
    cdef int* scope_ends = <int*>zeros(memory, function.size * sizeof(int))
    cdef list open_ends = [function.size]
    cdef int position
    for position in range(function.size):
        if code[position].opcode in (Opcode.OTHERWISE, Opcode.END) and open_ends.pop() != position:
            _fail(function, position, "it does not close the open block")
        if code[position].partner > position:
            open_ends.append(code[position].partner)
        scope_ends[position] = open_ends[-1]
    for position in range(function.size):
        problem = _find_misplacement(code, scope_ends, position) or _find_mismatch(code, position)
        if problem:
            _fail(function, position, problem)


cdef _fail(Function function, int position, str problem):
    error = PassError(f"instruction %{position} of the loop IR is wrong: {problem}")
    error.add_note(format_function(function))
    raise error


cdef str _find_misplacement(const Instruction* code, const int* scope_ends, int position):
    cdef const Instruction* made = &code[position]
    cdef int slot, value, used_at, before = position
    if made.opcode >= Opcode.PHI:
        while before > 0 and code[before].opcode == made.opcode:
            before -= 1
        if made.opcode == Opcode.PHI and not is_loop(code[before].opcode):
            return "it does not follow the opening of a loop"
        if made.opcode != Opcode.PHI and code[before].opcode != Opcode.END:
            return "it does not follow the end of a block"
        if made.opcode != Opcode.RESULT and made.operands[1] == NONE:
            return "it lacks its second operand"
    for slot in range(4):
        value, used_at = made.operands[slot], before
        if made.opcode == Opcode.PHI and slot == 1:
            used_at = code[before].partner
        elif made.opcode == Opcode.MERGE and slot == 0:
            used_at = code[before].partner
        if value != NONE and not value < used_at <= scope_ends[value]:
            return f"%{value} does not exist there"
    return None


cdef str _find_mismatch(const Instruction* code, int position):
    cdef const Instruction* made = &code[position]
    cdef int opcode = made.opcode, a = made.operands[0], b = made.operands[1], c = made.operands[2]
    if opcode != Opcode.FOR and not 0 < made.count <= made.lanes:
        return "its count of lanes is impossible"
    if is_access(opcode):
        index_lanes = made.lanes if opcode in (Opcode.GATHER, Opcode.SCATTER) else 1
        if not (_is(code, a, Type.I64, 1) and _is(code, b, Type.I64, index_lanes)):
            return "its address is not made of I64"
        if made.operands[3] != NONE and code[made.operands[3]].lanes != made.lanes:
            return "its mask has other lanes"
        return None if _is(code, c, made.type, made.lanes) else "it stores another type"
    if opcode == Opcode.FOR:
        are_bounds = _is(code, a, Type.I64, 1) and _is(code, b, Type.I64, 1)
        return None if are_bounds and made.immediate > 0 else "its bounds or stride are wrong"
    if opcode in (Opcode.BRANCH, Opcode.WHILE) and b == NONE:
        return None if _is(code, a, Type.BOOL, 1) else "its condition is no truth value"
    if is_comparison(opcode):
        is_flag = made.type in (Type.BOOL, code[a].type)
        are_alike = _is(code, b, code[a].type, made.lanes) and code[a].lanes == made.lanes
        return None if is_flag and are_alike else "it compares different types"
    if opcode == Opcode.BITCAST:
        is_equal = size_of(code[a].type) * code[a].lanes == size_of(made.type) * made.lanes
        return None if is_equal or made.lanes > 1 else "it changes the size"
    if opcode in (Opcode.SELECT, Opcode.FALLBACK):
        is_mask = size_of(code[a].type) == size_of(made.type)
        if code[a].lanes != made.lanes or not (code[a].type == Type.BOOL or is_mask):
            return "its condition is no truth value"
        a = made.operands[3]
    elif Opcode.CONVERT <= opcode <= Opcode.TO_HALF:
        return None if code[a].lanes == made.lanes else "it changes the count of lanes"
    elif not (Opcode.ADD <= opcode <= Opcode.LOOK_UP or opcode >= Opcode.PHI):
        return None
    if Opcode.SMALLER <= opcode <= Opcode.SCALE and not is_float(made.type):
        return "it takes floats"
    for value in (a, b, c):
        if not _is(code, value, made.type, made.lanes):
            return f"%{value} has another type"
    return None


cdef inline bint _is(const Instruction* code, int value, int type, int lanes) noexcept:
    return value == NONE or (code[value].type == type and code[value].lanes == lanes)
