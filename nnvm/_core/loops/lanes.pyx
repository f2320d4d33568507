"""Finds which values of a loop differ between its rounds, and where their paths part."""

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memset

from nnvm._core.loops.ir cimport (
    NONE,
    OPERANDS,
    SAFE,
    UNLESS_INDEXED,
    Function,
    Instruction,
    Opcode,
    Type,
    is_access,
    is_float,
    size_of,
    zeros,
)


@cython.final
cdef class LaneAnalysis:
    """Inside a loop that diverges, a value is uniform if it is so among the lanes still active."""

    def __cinit__(self, Function function not None):
        self.code, self.memory = function.code, []
        self.facts = <Facts*>zeros(self.memory, function.size * sizeof(Facts))

    cdef bint analyze(self, int opening) noexcept:
        """Whether the loop can have lanes."""
        cdef int position, update
        self.opening, self.body, self.end = opening, opening + 1, self.code[opening].partner
        self.widest, self.varying_count, self.has_masks = 1, 0, False
        self.has_sparse_access = False
        memset(&self.facts[opening], 0, (self.end - opening) * sizeof(Facts))
        self.facts[opening].shape, self.facts[opening].growth = LINEAR, 1
        while self.code[self.body].opcode == Opcode.PHI:
            self.facts[self.body].shape = VARYING
            self.body += 1
        self._find_owners()
        while self._sweep():
            pass
        for position in range(opening + 1, self.end):
            if not self._measure(position):
                return False
        for position in range(opening + 1, self.body):
            update = self.code[position].operands[1]
            if update <= position or not self._is_reduction(position, &self.code[update]):
                return False
            self.facts[update].reduces = position
        return True

    cdef void _find_owners(self) noexcept:
        cdef int position, opcode, phi, block = self.opening, closed = NONE
        for position in range(self.body, self.end):
            opcode = self.code[position].opcode
            self.facts[position].owner = closed if opcode == Opcode.MERGE else block
            if opcode in (Opcode.FOR, Opcode.LOOP, Opcode.BRANCH):
                block = position
            elif opcode == Opcode.END:
                closed, block = block, self.facts[block].owner
            elif opcode == Opcode.RESULT:
                phi = self.code[position].operands[0]
                self.facts[phi].has_result = not self.code[phi].flags & SAFE

    cdef bint _is_reduction(self, int phi, const Instruction* update) noexcept:
        cdef int value = self.code[phi].operands[1]
        is_associative = update.opcode in (
            Opcode.ADD, Opcode.MULTIPLY, Opcode.MINIMUM, Opcode.MAXIMUM, Opcode.AND, Opcode.OR,
            Opcode.XOR,
        )
        is_private = self.facts[phi].uses == 1 and self.facts[value].uses == 1
        return is_associative and is_private and update.operands[0] == phi

    cdef bint _sweep(self) noexcept:
        """Shapes only widen. Returns whether that of an inner loop's phi may have to."""
        cdef int position
        cdef bint has_changed = False
        cdef Facts* facts
        for position in range(self.body, self.end):
            self._classify(position)
        for position in range(self.body, self.end):
            facts = &self.facts[position]
            if self.code[position].opcode != Opcode.PHI or facts.shape == VARYING:
                continue
            is_left_behind = self.facts[facts.owner].diverges and facts.has_result
            if is_left_behind or self.shape(self.code[position].operands[1]) != UNIFORM:
                facts.shape, has_changed = VARYING, True
        return has_changed

    cdef void _classify(self, int position) noexcept:
        cdef const Instruction* made = &self.code[position]
        cdef Facts* facts = &self.facts[position]
        cdef int opcode = made.opcode, a = made.operands[0], b = made.operands[1], slot
        cdef Shape shape = UNIFORM
        for slot in range(1 if opcode == Opcode.PHI else OPERANDS):
            shape = max(shape, self.shape(made.operands[slot]))
        if opcode == Opcode.FOR:
            facts.shape, facts.growth = self.shape(a), self.growth(a)
            facts.diverges = shape != UNIFORM
        elif opcode == Opcode.BRANCH:
            facts.diverges = shape != UNIFORM
        elif opcode == Opcode.WHILE:
            self.facts[facts.owner].diverges = shape != UNIFORM
        elif opcode == Opcode.MERGE:
            varies = shape != UNIFORM or self.facts[facts.owner].diverges
            facts.shape = VARYING if varies else UNIFORM
        elif opcode == Opcode.LANE:
            facts.shape, facts.growth = (LINEAR, 1) if a == self.opening else (UNIFORM, 0)
        elif shape == LINEAR and made.type == Type.I64 and _keeps_linear(self.code, made):
            facts.shape, facts.growth = LINEAR, self.growth(a)
            if opcode == Opcode.MULTIPLY:
                facts.growth *= self.code[b].immediate
            else:
                facts.growth += -self.growth(b) if opcode == Opcode.SUBTRACT else self.growth(b)
        elif shape != UNIFORM:
            facts.shape = VARYING

    cdef bint _measure(self, int position) noexcept:
        """Returns whether the instruction can be in a loop with lanes."""
        cdef const Instruction* made = &self.code[position]
        cdef int opcode = made.opcode, slot, value
        self.facts[position].last_use = max(self.facts[position].last_use, position)
        for slot in range(OPERANDS):
            if (value := made.operands[slot]) >= self.opening:
                self.facts[value].uses += 1
                self.facts[value].last_use = max(self.facts[value].last_use, position)
        if opcode == Opcode.CALL or (opcode == Opcode.STORE and not self._is_own_place(made)):
            return False
        self.has_masks |= self.facts[position].diverges
        if self.facts[position].diverges and opcode == Opcode.FOR:
            self.widest = 8
        if is_access(opcode) and self.facts[position].shape == VARYING:
            is_dense = self.is_strided(made) and self.step_of(made) == size_of(made.type)
            self.has_sparse_access |= not is_dense
        if self.facts[position].shape != VARYING:
            return True
        self.varying_count += 1
        self.widest = max(self.widest, size_of(made.type))
        for slot in range(2 if is_access(opcode) and self.is_strided(made) else 0, OPERANDS):
            if made.operands[slot] != NONE:
                self.widest = max(self.widest, size_of(self.code[made.operands[slot]].type))
        return opcode != Opcode.POLL

    cdef bint is_strided(self, const Instruction* access) noexcept:
        return VARYING not in (self.shape(access.operands[0]), self.shape(access.operands[1]))

    cdef int64_t step_of(self, const Instruction* access) noexcept:
        return self.growth(access.operands[0]) + self.growth(access.operands[1]) * access.scale

    cdef bint _is_own_place(self, const Instruction* store) noexcept:
        """Whether no other round stores to the same address."""
        if self.is_strided(store):
            return self.step_of(store) != 0
        return not self.code[self.opening].flags & UNLESS_INDEXED

    cdef double pressure(self) noexcept:
        """The mean count of varying values that are alive."""
        cdef int position
        cdef double total = 1
        for position in range(self.body, self.end):
            if self.facts[position].shape == VARYING and not self.facts[position].reduces:
                total += self.facts[position].last_use - position
        return total / (self.end - self.body + 1)

    cdef bint rounds_sums(self) noexcept:
        """Whether the bits of a result depend on the count of lanes."""
        cdef int phi
        for phi in range(self.opening + 1, self.body):
            if is_float(self.code[phi].type):
                return True
        return False


cdef inline bint _keeps_linear(const Instruction* code, const Instruction* made) noexcept:
    if made.opcode == Opcode.MULTIPLY:
        return code[made.operands[1]].opcode == Opcode.CONSTANT
    return made.opcode in (Opcode.ADD, Opcode.SUBTRACT, Opcode.ASSUME)
