"""What all back ends share: the walk through loops and branches, with the moves on their edges.

A loop keeps its phis, and as many of the values that it uses as leave room for its own, in the same
registers at the top of every round.
"""

from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from nnvm._core.backend.registers cimport (
    REGISTERS,
    Allocator,
    count_bits,
    is_constant,
    register_class,
)
from nnvm._core.loops.ir cimport NONE, Function, Instruction, Opcode, Type, is_loop, resize
from nnvm._core.runtime.loop cimport EXCHANGE

cdef enum:
    # A location is a register, one of these, or the slot of value `location - SLOTS`.
    CONSTANT = -1
    ASIDE = REGISTERS
    SLOTS = REGISTERS + 1
    # Phis leave this many registers of their class for the operands of one instruction.
    WORKING_REGISTERS = 5


cdef class Backend(Allocator):
    """Appends functions to its machine code. Each takes the address of its frame."""

    def __dealloc__(self):
        PyMem_Free(self.blocks)

    cdef Py_ssize_t compile(self, Function function) except -1:
        """Takes a legalized function, and returns where it starts. This sets `frame_bytes`."""
        self.function = function
        self.start(function)
        while True:
            entry = self.begin_function()
            self._walk()
            if not self.has_new_spills:
                break
            self.discard_function()
            self.restart(function)
        self.end_function()
        return entry

    cdef int _walk(self) except -1:
        cdef const Instruction* made
        cdef OpenBlock* block = NULL
        cdef int position
        for position in range(self.function.size):
            self.position, made = position, &self.code[position]
            if is_loop(made.opcode) or made.opcode == Opcode.BRANCH:
                self.depth += 1
                self.blocks = <OpenBlock*>resize(self.blocks, self.depth * sizeof(OpenBlock))
                block = &self.blocks[self.depth - 1]
                block.top, block.after = self.new_label(), self.new_label()

            self.lock_operands()
            if made.opcode < Opcode.FOR:
                if not is_constant(made) and self.liveness.source[position] == position:
                    self.select(made)
            elif is_loop(made.opcode):
                self._open_loop(block)
            elif made.opcode == Opcode.WHILE:
                self.jump_unless(made, block.after)
                memcpy(block.leaving, self.holders, sizeof(self.holders))
            elif made.opcode == Opcode.BRANCH:
                self.jump_unless(made, block.top)
                memcpy(block.leaving, self.holders, sizeof(self.holders))
            elif made.opcode == Opcode.OTHERWISE:
                self._leave_branch(block, 0)
            elif made.opcode == Opcode.END:
                if is_loop(self.code[made.partner].opcode):
                    self._close_loop(block)
                else:
                    self._leave_branch(block, 1)
                self.depth -= 1
                block = &self.blocks[max(self.depth - 1, 0)]
            self.finish_instruction()
        return 0

    # Loops.

    cdef int _open_loop(self, OpenBlock* block) except -1:
        cdef const Instruction* loop = &self.code[self.position]
        cdef int phi = self.position + (loop.opcode == Opcode.LOOP), first = phi, register
        cdef list arrivals = []
        self._choose_residents(block.holders)
        block.reserved = self.reserved
        while phi == self.position or self.code[phi].opcode == Opcode.PHI:
            arrivals.append((phi, self.code[phi].operands[0]))
            register = self._house(block.holders, phi, self.code[phi].operands[0])
            if register < REGISTERS and phi != self.position:
                self.homes[self.liveness.source[self.code[phi].operands[1]]].preferred = register
                self.reserved |= <uint64_t>1 << register
            phi += 1
        self._transfer(block.holders, arrivals)
        self._adopt(block.holders)

        cdef const Instruction* start = &self.code[max(loop.operands[0], 0)]
        cdef const Instruction* stop = &self.code[max(loop.operands[1], 0)]
        is_entered = start.opcode == stop.opcode == Opcode.CONSTANT
        if loop.opcode == Opcode.FOR and not (is_entered and start.immediate < stop.immediate):
            self.count(self.homes[first].register, 0, loop.operands[1], False, block.after)
        self.bind(block.top, True)
        for phi, _ in arrivals:
            self.keep_in_slot(phi)
        return 0

    cdef int _choose_residents(self, int* holders) except -1:
        """The values from outside that have registers at the top of the loop."""
        cdef int[2] alive = [0, 0]
        cdef int[2] room = [0, 0]
        cdef int position, value, kind, register
        for position in range(self.position, self.code[self.position].partner):
            if self.code[position].type != Type.VOID and self.liveness.source[position] == position:
                alive[register_class(&self.code[position])] += 1
            value = self.liveness.ending[position]
            while value != NONE:
                if value >= self.position and self.code[value].type != Type.VOID:
                    alive[register_class(&self.code[value])] -= 1
                value = self.liveness.next_ending[value]
            room[0], room[1] = max(room[0], alive[0]), max(room[1], alive[1])
        for kind in range(2):
            room[kind] = count_bits(self.usable[kind]) - room[kind] - 1

        cdef dict counts = self.liveness.outer_values[self.position]
        cdef list wanted = sorted(counts, key=counts.get, reverse=True), homeless = []
        for value in self.holders:
            if value != NONE and value not in counts and not self.dies(value):
                if not is_constant(&self.code[value]):
                    wanted.append(value)
        memset(holders, NONE, REGISTERS * sizeof(int))
        for value in wanted:
            kind, register = register_class(&self.code[value]), self.homes[value].register
            if room[kind] > 0 and not self.is_immediate(value):
                room[kind] -= 1
                if register == NONE:
                    homeless.append(value)
                else:
                    holders[register] = value
        for value in homeless:
            holders[_free_register(holders, self.usable[register_class(&self.code[value])])] = value
        return 0

    cdef int _close_loop(self, OpenBlock* block) except -1:
        cdef int opening = self.code[self.position].partner, phi = opening + 1, register
        cdef const Instruction* loop = &self.code[opening]
        cdef list arrivals = []
        while self.code[phi].opcode == Opcode.PHI:
            arrivals.append((phi, self.code[phi].operands[1]))
            phi += 1
        self._transfer(block.holders, arrivals)
        self.reserved = block.reserved
        if loop.opcode == Opcode.LOOP:
            self.jump(block.top)
        else:
            self._adopt(block.holders)
            register = self.homes[opening].register
            self.count(register, loop.immediate, loop.operands[1], True, block.top)
        self.bind(block.after, False)
        if loop.opcode == Opcode.LOOP:
            return self._take_results(block.leaving)
        return self._take_results(block.holders)

    cdef int _take_results(self, const int* holders) except -1:
        """A result takes over the register of its phi, or is loaded from the phi's slot."""
        cdef int after[REGISTERS]
        cdef int result = self.position + 1, register, phi
        cdef list results = []
        memcpy(after, holders, sizeof(after))
        while self.code[result].opcode == Opcode.RESULT:
            results.append(result)
            for register in range(REGISTERS):
                if after[register] == self.code[result].operands[0]:
                    after[register] = result
            result += 1
        self._adopt(after)
        for register in range(REGISTERS):
            if self.holders[register] != NONE and self.dies(self.holders[register]):
                self.evict_all(<uint64_t>1 << register)
        cdef list in_slots = [result for result in results if self.homes[result].register == NONE]
        for result in results:
            self.keep_in_slot(result)
        for result in in_slots:
            phi = self.code[result].operands[0]
            self.load_slot(self.take_register(result, 0), self.homes[phi].slot, result)
            self.keep_in_slot(result)
        return 0

    # Branches.

    cdef int _leave_branch(self, OpenBlock* block, int slot) except -1:
        """The first branch sets where values are after the BRANCH, and the second conforms."""
        cdef int end = self.position if slot else self.code[self.position].partner
        cdef int merge = end + 1, register, value
        cdef list arrivals = []
        if slot == 0:
            for register in range(REGISTERS):
                value = self.holders[register]
                is_needed = value != NONE and self.liveness.last_position[value] > end
                block.holders[register] = value if is_needed else NONE
        while self.code[merge].opcode == Opcode.MERGE:
            arrivals.append((merge, self.code[merge].operands[slot]))
            if slot == 0:
                self._house(block.holders, merge, self.code[merge].operands[0])
            merge += 1
        self._transfer(block.holders, arrivals)
        if slot == 0:
            self.jump(block.after)
            self.bind(block.top, False)
            self._adopt(block.leaving)
            for register in range(REGISTERS):
                if self.holders[register] != NONE and self.dies(self.holders[register]):
                    self.evict_all(<uint64_t>1 << register)
            return 0
        self.bind(block.after, False)
        self._adopt(block.holders)
        for merge, _ in arrivals:
            self.keep_in_slot(merge)
        return 0

    # Moves on an edge.

    cdef int _house(self, int* holders, int value, int source) except -1:
        """Finds a phi or merge a register, its source's if it can, or else a slot."""
        cdef uint64_t usable = self.usable[register_class(&self.code[value])]
        cdef int register, own = 0, free = NONE
        for register in range(REGISTERS):
            if usable >> register & 1 and holders[register] == NONE:
                is_same = register == self.homes[self.liveness.source[source]].register
                free = register if is_same or free == NONE else free
            own += usable >> register & 1 and holders[register] >= self.position
        if free == NONE or own + WORKING_REGISTERS > count_bits(usable):
            self.homes[value].is_spilled = True
            self.give_slot(value)
            return SLOTS + value
        holders[free] = value
        return free

    cdef int _transfer(self, const int* holders, list arrivals) except -1:
        """Writes the moves that bring about `holders`, with each `(phi, source)` that arrives."""
        cdef dict sources = dict(arrivals)
        cdef list moves = []
        cdef int register, value, source
        cdef uint64_t kept = 0
        for register in range(REGISTERS):
            if (value := holders[register]) == NONE:
                continue
            source = self.liveness.source[<int>sources.pop(value, value)]
            if self._location(source) != register:
                moves.append((register, self._location(source), source))
            if source == value and self.homes[value].register != NONE:
                kept |= <uint64_t>1 << self.homes[value].register
        for value, source in sources.items():
            source = self.liveness.source[source]
            if source != value:
                moves.append((SLOTS + value, self._location(source), source))
        self._move_at_once(moves)
        return self.evict_all(~kept)

    cdef int _location(self, int value) noexcept:
        if self.homes[value].register != NONE:
            return self.homes[value].register
        return CONSTANT if is_constant(&self.code[value]) else SLOTS + value

    cdef int _move_at_once(self, list moves) except -1:
        """No location is written while a move still has to read it."""
        cdef list waiting
        while moves:
            needed = {source for _, source, _ in moves}
            waiting = []
            for move in moves:
                if move[0] in needed:
                    waiting.append(move)
                else:
                    self._move_between(move[0], move[1], move[2])
            if len(waiting) == len(moves):  # only cycles are left
                _, first, value = moves[0]
                self._move_between(ASIDE, first, value)
                waiting = [(to, ASIDE if old == first else old, what) for to, old, what in moves]
            moves = waiting
        return 0

    cdef int _move_between(self, int target, int source, int value) except -1:
        cdef int register = target if target < REGISTERS else source
        if not 0 <= register < REGISTERS:
            register = self.scratch[register_class(&self.code[value])]
        if source == CONSTANT:
            self.load_constant(register, value)
        elif source >= REGISTERS:
            slot = EXCHANGE if source == ASIDE else self.homes[source - SLOTS].slot
            self.load_slot(register, slot, value)
        elif source != register:
            self.move(register, source, value)
        if target >= REGISTERS:
            slot = EXCHANGE if target == ASIDE else self.homes[target - SLOTS].slot
            self.store_slot(slot, register, value)
        return 0

    cdef void _adopt(self, const int* holders) noexcept:
        cdef int register
        for register in range(REGISTERS):
            if self.holders[register] != NONE:
                self.homes[self.holders[register]].register = NONE
        memcpy(self.holders, holders, sizeof(self.holders))
        for register in range(REGISTERS):
            if holders[register] != NONE:
                self.homes[holders[register]].register = register

    # The interface to a machine.

    cdef bint supports(self, const Instruction* made, int operand_type) noexcept:
        """Whether `select` takes this arithmetic. The legalizer spells the rest in other terms."""
        return False

    cdef int mask_size_for(self, const Instruction* access) noexcept:
        """The bytes in each lane of the mask of a dense load or store, or 0 if it can have none."""
        return 0

    cdef bint is_immediate(self, int value) noexcept:
        """Whether instructions hold this value themselves, so that it needs no register."""
        return False

    cdef Py_ssize_t begin_function(self) except -1:
        raise NotImplementedError

    cdef int end_function(self) except -1:
        raise NotImplementedError

    cdef int discard_function(self) except -1:
        raise NotImplementedError

    cdef int select(self, const Instruction* made) except -1:
        """Writes the instruction at `position`, which is not part of the structure."""
        raise NotImplementedError

    cdef int new_label(self) except -1:
        raise NotImplementedError

    cdef int bind(self, int label, bint starts_loop) except -1:
        raise NotImplementedError

    cdef int jump(self, int label) except -1:
        raise NotImplementedError

    cdef int jump_unless(self, const Instruction* condition, int label) except -1:
        """The condition is that its first two operands compare by the opcode `step`."""
        raise NotImplementedError

    cdef int count(self, int counter, int64_t stride, int stop, bint is_below, int label) except -1:
        """Adds to the register, and jumps if `is_below` is whether it is below the value `stop`.

        No usable register may change.
        """
        raise NotImplementedError

    cpdef bytes machine_code(self):
        raise NotImplementedError


cdef int _free_register(const int* holders, uint64_t usable) noexcept:
    cdef int register = 0
    while not (usable >> register & 1 and holders[register] == NONE):
        register += 1
    return register
