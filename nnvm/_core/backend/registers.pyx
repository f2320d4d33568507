"""Gives registers to values while the instructions are written, in one walk.

When none is free, the value whose next use is farthest away gives up its own. A value that is ever
evicted is stored once, where it is made, so evicting costs nothing on any path. Which values those
are is learnt from a first walk, whose code is thrown away. Constants are made again instead.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memset

from nnvm._core.loops.ir cimport NONE, OPERANDS, Function, Instruction, Opcode, zeros
from nnvm._core.loops.liveness cimport NEVER, Liveness, Use

from nnvm.errors import PassError


cdef class Allocator:
    """A machine sets `usable` and `scratch` for each class of registers."""

    cdef int start(self, Function function) except -1:
        self.code, self.liveness, self.memory = function.code, Liveness(function), []
        self.homes = <Home*>zeros(self.memory, function.size * sizeof(Home))
        return self.restart(function)

    cdef int restart(self, Function function) except -1:
        """Forgets all but which values are spilled."""
        cdef int value
        for value in range(function.size):
            self.homes[value].register = self.homes[value].preferred = NONE
            self.homes[value].next_use, self.homes[value].slot = self.liveness.first_use[value], 0
        memset(self.holders, NONE, sizeof(self.holders))
        self.frame_bytes, self.free_slots = function.frame_bytes, {}
        self.has_new_spills, self.locked, self.reserved = False, 0, 0
        return 0

    # For the instruction at `position`. Its operands are fetched before its result is defined.

    cdef int use(self, int value) except -1:
        value = self.liveness.source[value]
        cdef int register = self.homes[value].register
        if register == NONE:
            register = self.take_register(value, self.locked)
            if is_constant(&self.code[value]):
                self.load_constant(register, value)
            else:
                self.load_slot(register, self.homes[value].slot, value)
        self.locked |= <uint64_t>1 << register
        return register

    cdef void lock_operands(self) noexcept:
        """Fetching one operand must not evict another."""
        cdef int slot, value
        for slot in range(OPERANDS):
            if (value := self.code[self.position].operands[slot]) != NONE:
                if (value := self.homes[self.liveness.source[value]].register) != NONE:
                    self.locked |= <uint64_t>1 << value

    cdef int register_or_memory(self, int value) except -2:
        """NONE if the instruction had better read the constant or slot itself."""
        value = self.liveness.source[value]
        cdef int free = 0, kind = register_class(&self.code[value])
        if self.homes[value].register != NONE:
            return self.use(value)
        if self.next_use(value) > self.position + 4:
            return NONE
        cdef uint64_t left = self.usable[kind]
        while left and free <= 2:
            free, left = free + (self.holders[lowest_bit(left)] == NONE), left & left - 1
        return self.use(value) if free > 2 else NONE

    cdef int define(self, bint apart=False) except -1:
        """The register of the result. Unless `apart`, that may be an operand's, if it dies here."""
        cdef int value = self.liveness.ending[self.position], register
        cdef uint64_t excluded = self.locked
        while value != NONE and not apart:
            if (register := self.homes[value].register) != NONE:
                self.holders[register] = self.homes[value].register = NONE
                excluded &= ~(<uint64_t>1 << register)
            value = self.liveness.next_ending[value]
        return self.take_register(self.position, excluded)

    cdef int define_over(self, int value) except -1:
        """The register of the result, holding `value` and apart from the other operands."""
        value = self.liveness.source[value]
        cdef int source = self.homes[value].register, register
        if source != NONE and self.dies(value):
            self.homes[value].register = NONE
            self.assign(source, self.position)
            return source
        register = self.define(True)
        if source != NONE:
            self.move(register, source, value)
        elif is_constant(&self.code[value]):
            self.load_constant(register, value)
        else:
            self.load_slot(register, self.homes[value].slot, value)
        return register

    cdef bint dies(self, int value) noexcept:
        return self.liveness.last_position[self.liveness.source[value]] <= self.position

    cdef int finish_instruction(self) except -1:
        cdef int value = self.liveness.ending[self.position]
        cdef Home* home
        if self.code[self.position].opcode < Opcode.FOR:
            self.keep_in_slot(self.position)
        while value != NONE:
            home = &self.homes[value]
            if home.register != NONE:
                self.holders[home.register] = NONE
                home.register = NONE
            # Phis and merges are written out of turn, so they keep their slots.
            if home.slot and self.code[value].opcode < Opcode.FOR:
                self.free_slots.setdefault(_slot_bytes(&self.code[value]), []).append(home.slot)
            value = self.liveness.next_ending[value]
        self.locked = 0
        return 0

    cdef int evict_all(self, uint64_t registers) except -1:
        cdef int register, value
        registers &= self.usable[0] | self.usable[1]
        while registers:
            register, registers = lowest_bit(registers), registers & registers - 1
            if (value := self.holders[register]) != NONE:
                if not self.dies(value):
                    self.mark_spilled(value)
                self.holders[register] = self.homes[value].register = NONE
        return 0

    # Registers and slots.

    cdef int assign(self, int register, int value) except -1:
        self.holders[register], self.homes[value].register = value, register
        return 0

    cdef int keep_in_slot(self, int value) except -1:
        """Stores a value that has just been made, if it will be evicted."""
        cdef Home* home = &self.homes[value]
        if home.is_spilled and home.register != NONE:
            self.store_slot(self.give_slot(value), home.register, value)
        return 0

    cdef int mark_spilled(self, int value) noexcept:
        if not (self.homes[value].is_spilled or is_constant(&self.code[value])):
            self.homes[value].is_spilled = self.has_new_spills = True
        return 0

    cdef int give_slot(self, int value) except -1:
        cdef int size = _slot_bytes(&self.code[value])
        if self.free_slots.get(size):
            self.homes[value].slot = self.free_slots[size].pop()
            return self.homes[value].slot
        self.frame_bytes = (self.frame_bytes + size - 1 & -size) + size
        if self.frame_bytes > 1 << 30:
            raise PassError("a loop keeps more than 1 GB of values alive")
        self.homes[value].slot = self.frame_bytes - size
        return self.homes[value].slot

    cdef int take_register(self, int value, uint64_t excluded) except -1:
        cdef uint64_t allowed = self.usable[register_class(&self.code[value])] & ~excluded
        cdef int best = self.homes[value].preferred, register, score, best_score = -1
        if best != NONE and allowed >> best & 1 and self.holders[best] == NONE:
            allowed = 0
        while allowed and best_score <= NEVER + 1:
            register, allowed = lowest_bit(allowed), allowed & allowed - 1
            if self.holders[register] == NONE:
                score = NEVER + 2 - (self.reserved >> register & 1)
            else:
                # A constant comes back with no store, and often as part of an instruction.
                score = self.next_use(self.holders[register]) - self.position
                score = min(
                    score * (1 + 3 * is_constant(&self.code[self.holders[register]])), NEVER
                )
            if score > best_score:
                best, best_score = register, score
        if self.holders[best] != NONE:
            self.evict_all(<uint64_t>1 << best)
        self.assign(best, value)
        return best

    cdef int next_use(self, int value) noexcept:
        """The position of the first use after this instruction."""
        cdef const Use* uses = self.liveness.uses
        cdef int use = self.homes[value].next_use
        while use != NONE and uses[use].position <= self.position:
            use = uses[use].next
        self.homes[value].next_use = use
        return NEVER >> 3 if use == NONE else uses[use].position

    cdef int move(self, int target, int source, int value) except -1:
        raise NotImplementedError

    cdef int load_slot(self, int register, int slot, int value) except -1:
        raise NotImplementedError

    cdef int store_slot(self, int slot, int register, int value) except -1:
        raise NotImplementedError

    cdef int load_constant(self, int register, int value) except -1:
        raise NotImplementedError


cdef inline int _slot_bytes(const Instruction* made) noexcept:
    return register_bytes(made) if made.lanes > 1 else 8
