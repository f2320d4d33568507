"""Runs a function with no back end. Every value has its lanes in the frame."""

cimport cython
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from nnvm._core.loops.callouts cimport Callout, Lanes, fall_back, poll, report_fault
from nnvm._core.loops.ir cimport NONE, OPERANDS, Function, Instruction, Opcode, size_of, zeros
from nnvm._core.loops.liveness cimport Liveness
from nnvm._core.loops.semantics cimport evaluate, fold_lanes
from nnvm._core.runtime.loop cimport Frame


@cython.final
cdef class Interpreter:
    def __cinit__(self, Function function not None):
        cdef Liveness liveness = Liveness(function)
        cdef const Instruction* code = function.code
        self.function, self.memory, self.frame_bytes = function, [], function.frame_bytes
        self.offsets = <Py_ssize_t*>zeros(self.memory, function.size * sizeof(Py_ssize_t))
        cdef dict free = {}
        cdef int position, value
        for position in range(function.size):
            size = _slot_bytes(code, position)
            if liveness.source[position] != position:
                self.offsets[position] = self.offsets[liveness.source[position]]
            elif code[position].opcode < Opcode.FOR and free.get(size):
                self.offsets[position] = free[size].pop()
            else:
                self.offsets[position] = self.frame_bytes
                self.frame_bytes += size
            value = liveness.ending[position]
            while value != NONE:
                # Counters, phis and merges are written out of turn, so they keep their slots.
                if code[value].opcode < Opcode.FOR:
                    free.setdefault(_slot_bytes(code, value), []).append(self.offsets[value])
                value = liveness.next_ending[value]


cdef inline Py_ssize_t _bytes(const Instruction* instruction) noexcept nogil:
    return instruction.lanes * size_of(instruction.type)


cdef Py_ssize_t _slot_bytes(const Instruction* code, int position) noexcept nogil:
    """A phi has a second half, for the next round. A fold works on a copy of its operand."""
    if code[position].opcode == Opcode.FOLD:
        position = code[position].operands[0]
    cdef Py_ssize_t size = _bytes(&code[position]) + 15 & ~15
    return 2 * size if code[position].opcode == Opcode.PHI else size


cdef void interpret(Frame* frame, void* interpreter) noexcept nogil:
    cdef const Instruction* code = (<Interpreter>interpreter).function.code
    cdef const Py_ssize_t* offsets = (<Interpreter>interpreter).offsets
    cdef const Instruction* instruction
    cdef char* operands[OPERANDS]
    cdef char* out
    cdef int position = 0, slot
    while position < (<Interpreter>interpreter).function.size:
        instruction, out = &code[position], <char*>frame + offsets[position]
        for slot in range(OPERANDS):
            operands[slot] = NULL
            if instruction.operands[slot] != NONE:
                operands[slot] = <char*>frame + offsets[instruction.operands[slot]]
        if instruction.opcode >= Opcode.FOR:
            position = _steer(code, offsets, <char*>frame, position, operands)
            continue
        if instruction.opcode >= Opcode.CHECK:
            if _has_to_end(instruction, out, operands, frame):
                return
        elif instruction.opcode >= Opcode.LOAD:
            _access(instruction, out, operands)
        elif instruction.opcode == Opcode.FRAME:
            (<Frame**>out)[0] = frame
        elif instruction.opcode == Opcode.LANE:
            (<int64_t*>out)[0] = 0
        elif instruction.opcode == Opcode.FALLBACK:
            _fall_back(instruction, out, operands, frame)
        elif instruction.opcode == Opcode.FOLD:
            memcpy(out, operands[0], _bytes(&code[instruction.operands[0]]))
            fold_lanes(instruction, code[instruction.operands[0]].lanes, out)
        elif out != operands[0]:
            evaluate(instruction, code[max(instruction.operands[0], 0)].type, out, operands)
        position += 1


cdef void _fall_back(
    const Instruction* instruction, char* out, char** operands, Frame* frame
) noexcept nogil:
    cdef Lanes lanes = Lanes(
        operands[0], out, operands[2], operands[3], instruction.count, size_of(instruction.type), 1
    )
    memcpy(out, operands[1], _bytes(instruction))
    fall_back(<void*><size_t>instruction.immediate, <char*>&lanes, frame)


cdef bint _has_to_end(
    const Instruction* instruction, char* out, char** operands, Frame* frame
) noexcept nogil:
    cdef int64_t first = (<int64_t*>operands[0])[0]
    cdef Lanes failed = Lanes(NULL, NULL, NULL, NULL, 1, 8, 1)
    cdef int lane
    cdef bint holds
    if instruction.opcode == Opcode.CALL:
        return (<Callout><size_t>instruction.immediate)(
            <void*><size_t>instruction.step, <char*><size_t>first, frame
        )
    if instruction.opcode == Opcode.POLL:
        frame.budget -= first
        return frame.budget < 0 and poll(NULL, NULL, frame)
    for lane in range(instruction.count):
        if instruction.opcode == Opcode.TRAP:
            holds = operands[0][lane] != 0
        else:
            holds = (<uint64_t*>operands[0])[lane] < (<uint64_t*>operands[1])[lane]
        if not holds:
            failed.values = operands[2] + 8 * lane
            return report_fault(<void*><size_t>instruction.immediate, <char*>&failed, frame)
    memcpy(out, operands[0], _bytes(instruction))
    return False


cdef void _access(const Instruction* instruction, char* out, char** operands) noexcept nogil:
    cdef int size = size_of(instruction.type), count = instruction.count, lane
    cdef bint is_store = instruction.opcode >= Opcode.STORE
    cdef bint is_indexed = instruction.opcode in (Opcode.GATHER, Opcode.SCATTER)
    cdef const uint64_t* indices = <uint64_t*>operands[1]
    cdef uint64_t first = (<uint64_t*>operands[0])[0] + instruction.immediate
    cdef char* address
    if indices and not is_indexed:
        first += indices[0] * instruction.scale
    if not is_store and (count < instruction.lanes or operands[3]):
        memset(out, 0, _bytes(instruction))
    if instruction.step == size and not operands[3]:
        size, count = size * count, 1
    for lane in range(count):
        if operands[3] and not operands[3][lane]:
            continue
        address = <char*><size_t>(
            first + (indices[lane] * instruction.scale if is_indexed else lane * instruction.step)
        )
        if is_store:
            _move(address, operands[2] + lane * size, size)
        else:
            _move(out + lane * size, address, size)


cdef inline void _move(char* target, const char* source, int size) noexcept nogil:
    # With a constant size, the copy is one load and store.
    if size == 8:
        memcpy(target, source, 8)
    elif size == 4:
        memcpy(target, source, 4)
    elif size == 1:
        target[0] = source[0]
    else:
        memcpy(target, source, size)


cdef int _steer(
    const Instruction* code, const Py_ssize_t* offsets, char* frame, int position, char** operands
) noexcept nogil:
    """Runs a piece of structure. Returns the position to go on from."""
    cdef const Instruction* instruction = &code[position]
    cdef int opcode = instruction.opcode, partner = instruction.partner
    cdef int64_t* counter = <int64_t*>(frame + offsets[position])
    if opcode == Opcode.FOR or opcode == Opcode.LOOP:
        position = _copy_run(code, offsets, frame, position + 1, Opcode.PHI, 0)
        if opcode == Opcode.LOOP:
            return position
        counter[0] = (<int64_t*>operands[0])[0]
        return position if counter[0] < (<int64_t*>operands[1])[0] else partner + 1
    if opcode == Opcode.BRANCH:
        return position + 1 if operands[0][0] else partner + 1
    if opcode == Opcode.WHILE:
        return position + 1 if operands[0][0] else _end_of_block(code, position) + 1
    if opcode == Opcode.OTHERWISE:
        return _copy_run(code, offsets, frame, partner + 1, Opcode.MERGE, 0)
    if opcode == Opcode.RESULT:
        return _copy_run(code, offsets, frame, position, Opcode.RESULT, 0)
    if code[partner].opcode == Opcode.OTHERWISE:
        return _copy_run(code, offsets, frame, position + 1, Opcode.MERGE, 1)

    cdef int body = _advance_phis(code, offsets, frame, partner + 1)
    if code[partner].opcode == Opcode.LOOP:
        return body
    counter = <int64_t*>(frame + offsets[partner])
    counter[0] += code[partner].immediate
    cdef int64_t stop = (<int64_t*>(frame + offsets[code[partner].operands[1]]))[0]
    return body if counter[0] < stop else position + 1


cdef int _end_of_block(const Instruction* code, int position) noexcept nogil:
    while code[position].opcode != Opcode.END:
        while code[position].partner > position:
            position = code[position].partner
        position += 1
    return position


cdef int _copy_run(
    const Instruction* code, const Py_ssize_t* offsets, char* frame, int position, int opcode,
    int slot,
) noexcept nogil:
    """Sets a run of phis, results or merges to one of their operands. Returns where it ends."""
    while code[position].opcode == opcode:
        source = frame + offsets[code[position].operands[slot]]
        _move(frame + offsets[position], source, _bytes(&code[position]))
        position += 1
    return position


cdef int _advance_phis(
    const Instruction* code, const Py_ssize_t* offsets, char* frame, int first
) noexcept nogil:
    """One phi may be the next value of another, so all are read before any is written."""
    cdef int phi = first, end
    cdef char* value
    while code[phi].opcode == Opcode.PHI:
        value = frame + offsets[phi] + (_slot_bytes(code, phi) >> 1)
        _move(value, frame + offsets[code[phi].operands[1]], _bytes(&code[phi]))
        phi += 1
    end = phi
    for phi in range(first, end):
        value = frame + offsets[phi]
        _move(value, value + (_slot_bytes(code, phi) >> 1), _bytes(&code[phi]))
    return end
