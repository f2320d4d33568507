"""Runs the rounds of each independent loop side by side, in the lanes of several vectors.

The loop may hold others whose bounds are the same in all rounds. Its widest type sets the count of
lanes, so every value fits one register.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t

from nnvm._core.loops.builder cimport Builder, Translator
from nnvm._core.loops.ir cimport (
    INDEPENDENT,
    NONE,
    OPERANDS,
    UNLESS_INDEXED,
    Function,
    Instruction,
    Opcode,
    Type,
    instruction,
    is_access,
    is_float,
    size_of,
    zeros,
)
from nnvm._core.loops.target cimport Target

cdef enum:
    # Interleaved vectors hide the latency of a chain. More instructions would outgrow the CPU's
    # cache of decoded ones.
    MOST_VECTORS = 4
    MOST_INSTRUCTIONS = 1024
    SPILLED_VALUES = 10
    INTERPRETED_BYTES = 1024
    LONG_BODY = 32  # instructions, whose values and constants would outgrow the cache

cdef enum Shape:
    UNIFORM  # the same in all rounds
    LINEAR  # an integer that grows by a constant from round to round
    VARYING


cdef struct Facts:
    Shape shape
    uint64_t growth
    int uses, last_use
    int reduces  # the phi that this value is the next of, or 0
    int vectors[MOST_VECTORS]


cpdef Function vectorize(Function function, Target target):
    cdef int position = 0
    while position < function.size and not function.code[position].flags & INDEPENDENT:
        position += 1
    if position == function.size:
        return function
    cdef _Vectorizer vectorizer = _Vectorizer(function, Builder())
    vectorizer.target = target
    vectorizer.facts = <Facts*>zeros(vectorizer.memory, function.size * sizeof(Facts))
    position = 0
    while position < function.size:
        if function.code[position].flags & INDEPENDENT and vectorizer.analyze(position):
            position = vectorizer.rewrite_loop()
        else:
            vectorizer.copy(position)
            position += 1
    return vectorizer.builder.finish([])


@cython.final
cdef class _Vectorizer(Translator):
    cdef Target target
    cdef Facts* facts
    cdef const Instruction* code
    cdef int opening, body, end  # of the loop, whose phis lie before `body`
    cdef int widest, varying_count
    cdef int lanes, vectors, last_count  # of the round that is being written

    # Analysis.

    cdef inline Shape shape(self, int value) noexcept:
        return self.facts[value].shape if value >= self.opening else UNIFORM

    cdef inline uint64_t growth(self, int value) noexcept:
        return self.facts[value].growth if self.shape(value) == LINEAR else 0

    cdef bint analyze(self, int opening) noexcept:
        """Whether the loop can have lanes."""
        cdef int position, phi, update
        self.code = self.source.code
        self.opening, self.body, self.end = opening, opening + 1, self.code[opening].partner
        self.widest, self.varying_count = 1, 0
        for position in range(opening, self.end):
            self.facts[position].uses = self.facts[position].reduces = 0
            self.facts[position].last_use = position
        self.facts[opening].shape, self.facts[opening].growth = LINEAR, 1
        for position in range(opening + 1, self.end):
            if not self.classify(position):
                return False
        while self.code[self.body].opcode == Opcode.PHI:
            phi, update = self.body, self.code[self.body].operands[1]
            if update <= phi or not self.is_reduction(phi, &self.code[update]):
                return False
            self.facts[update].reduces = phi
            self.body += 1
        return True

    cdef bint is_reduction(self, int phi, const Instruction* update) noexcept:
        cdef int value = self.code[phi].operands[1]
        is_associative = update.opcode in (
            Opcode.ADD, Opcode.MULTIPLY, Opcode.MINIMUM, Opcode.MAXIMUM, Opcode.AND, Opcode.OR
        )
        is_private = self.facts[phi].uses == 1 and self.facts[value].uses == 1
        return is_associative and is_private and update.operands[0] == phi

    cdef bint classify(self, int position) noexcept:
        cdef const Instruction* made = &self.code[position]
        cdef Facts* facts = &self.facts[position]
        cdef int opcode = made.opcode, a = made.operands[0], b = made.operands[1], slot, value
        facts.shape = VARYING if opcode == Opcode.PHI else UNIFORM
        for slot in range(OPERANDS):
            if (value := made.operands[slot]) >= self.opening:
                self.facts[value].uses += 1
                self.facts[value].last_use = max(self.facts[value].last_use, position)
                facts.shape = max(facts.shape, self.facts[value].shape)
        if opcode in (Opcode.CALL, Opcode.POLL, Opcode.LOOP, Opcode.BRANCH):
            return False
        if opcode == Opcode.STORE and not self.is_own_place(made):
            return False
        if facts.shape == UNIFORM or opcode == Opcode.FOR:
            return facts.shape == UNIFORM

        if facts.shape == LINEAR and made.type == Type.I64:
            if opcode == Opcode.ADD or opcode == Opcode.ASSUME:
                facts.growth = self.growth(a) + self.growth(b)
                return True
            if opcode == Opcode.SUBTRACT:
                facts.growth = self.growth(a) - self.growth(b)
                return True
            if opcode == Opcode.MULTIPLY and self.code[b].opcode == Opcode.CONSTANT:
                facts.growth = self.growth(a) * self.code[b].immediate
                return True
        facts.shape = VARYING
        self.varying_count += 1
        self.widest = max(self.widest, size_of(made.type))
        for slot in range(2 if is_access(opcode) and self.is_strided(made) else 0, OPERANDS):
            if made.operands[slot] != NONE:
                self.widest = max(self.widest, size_of(self.code[made.operands[slot]].type))
        return True

    cdef bint is_strided(self, const Instruction* access) noexcept:
        return VARYING not in (self.shape(access.operands[0]), self.shape(access.operands[1]))

    cdef bint is_own_place(self, const Instruction* store) noexcept:
        """Whether no other round stores to the same address."""
        if self.is_strided(store):
            base, index = store.operands[0], store.operands[1]
            return self.growth(base) + self.growth(index) * store.scale != 0
        return not self.code[self.opening].flags & UNLESS_INDEXED

    cdef double pressure(self) noexcept:
        """The mean count of varying values that are alive."""
        cdef int position
        cdef double total = 1
        for position in range(self.body, self.end):
            if self.facts[position].shape == VARYING and not self.facts[position].reduces:
                total += self.facts[position].last_use - position
        return total / (self.end - self.body + 1)

    cdef int choose_vectors(self) except -1:
        """Spilling a few values costs less than waiting for one chain of products."""
        cdef double room = self.target.vector_registers + SPILLED_VALUES
        cdef int by_registers = <int>max(room / max(self.pressure(), 1), 2)
        cdef int by_size = max(MOST_INSTRUCTIONS // max(self.varying_count, 1), 1)
        return min(by_registers, by_size, MOST_VECTORS)

    cdef bint rounds_sums(self) noexcept:
        """Whether the bits of a result depend on the count of lanes."""
        cdef int phi
        for phi in range(self.opening + 1, self.body):
            if is_float(self.code[phi].type):
                return True
        return False

    # Rewriting.

    cdef int rewrite_loop(self) except -1:
        """Returns the position after the loop's results."""
        cdef Builder builder = self.builder
        cdef const Instruction* loop = &self.code[self.opening]
        cdef int start = self.values[loop.operands[0]], stop = self.values[loop.operands[1]]
        cdef int vectors = self.choose_vectors(), phi, position = self.end + 1
        cdef int64_t rounds = -1
        self.lanes = self.target.vector_bytes // self.widest
        if self.target.is_interpreted and not self.rounds_sums():
            self.lanes, vectors = INTERPRETED_BYTES // max(self.widest, 4), 1
            if self.varying_count > LONG_BODY:
                self.lanes //= 2
        if builder.code[start].opcode == builder.code[stop].opcode == Opcode.CONSTANT:
            rounds = builder.code[stop].immediate - builder.code[start].immediate
            while self.lanes > 2 and self.lanes >= 2 * rounds:
                self.lanes //= 2

        for phi in range(self.opening + 1, self.body):
            self.facts[phi].vectors[0] = self.vector(self.code[phi].operands[0], 0)
        if rounds >= 0:
            self.write_counted(start, rounds, vectors)
        else:
            self.write_uncounted(start, stop, vectors)

        cdef Instruction fold
        while self.code[position].opcode == Opcode.RESULT:
            phi = self.code[position].operands[0]
            fold = instruction(
                Opcode.FOLD, self.code[phi].type, 1, self.facts[phi].vectors[0], NONE, NONE
            )
            fold.immediate = self.code[self.code[phi].operands[1]].opcode
            self.values[position] = stop if phi == self.opening else builder.add(fold)
            position += 1
        return position

    cdef int write_counted(self, int start, int64_t rounds, int vectors) except -1:
        """A loop over whole sets of vectors, and straight code for the rest."""
        cdef int64_t together = vectors * self.lanes, rest = rounds % together
        cdef int stop = self.builder.with_number(Opcode.ADD, start, rounds - rest)
        if rounds >= 2 * together:
            self.write_loop(start, stop, together)
        elif rounds >= together:
            self.write_round(start, together)
        return self.write_round(stop, rest) if rest > 0 else 0

    cdef int write_uncounted(self, int start, int stop, int vectors) except -1:
        """A loop may promise that its count of rounds, modulo `count`, is 0 or else that of `step`.
        Then the size of its last vector is known."""
        cdef const Instruction* loop = &self.code[self.opening]
        cdef int together = vectors * self.lanes, rest = together - 1  # at most
        start = self.write_loop(start, stop, together)
        if loop.step and loop.count % together == 0:
            rest = loop.step % together
        if rest >= self.lanes:
            start = self.write_loop(start, stop, self.lanes)
        # The interpreter pays for idle lanes, so its wide vectors end in narrower ones.
        while self.target.is_interpreted and self.lanes > 4 and self.body == self.opening + 1:
            self.lanes //= 4
            start = self.write_loop(start, stop, self.lanes)
        rest = loop.step % self.lanes if loop.step and loop.count % self.lanes == 0 else 1
        return self.write_loop(start, stop, rest) if rest else 0

    cdef int write_loop(self, int start, int stop, int together) except -1:
        """Goes on while `together` rounds are left. Returns the first round that it leaves."""
        cdef Builder builder = self.builder
        cdef int phi, last_start = builder.with_number(Opcode.ADD, stop, 1 - together)
        cdef int counter = builder.begin_for(start, last_start, together)
        for phi in range(self.opening + 1, self.body):
            self.values[phi] = self.facts[phi].vectors[0] = builder.phi(self.facts[phi].vectors[0])
        self.write_round(counter, together)
        for phi in range(self.opening + 1, self.body):
            builder.code[self.values[phi]].operands[1] = self.facts[phi].vectors[0]
        builder.end()
        for phi in range(self.opening + 1, self.body):
            self.facts[phi].vectors[0] = builder.result(self.values[phi])
        return builder.result(counter)

    cdef int write_round(self, int first, int together) except -1:
        cdef int position, number, phi
        self.vectors = (together + self.lanes - 1) // self.lanes
        self.last_count = together - (self.vectors - 1) * self.lanes
        self.values[self.opening] = first
        for position in range(self.body, self.end):
            if self.code[position].opcode == Opcode.END:
                phi = self.code[position].partner + 1
                while self.code[phi].opcode == Opcode.PHI:
                    for number in range(self.vectors):
                        update = self.vector(self.code[phi].operands[1], number)
                        self.builder.code[self.facts[phi].vectors[number]].operands[1] = update
                    phi += 1
                self.builder.end()
            elif self.facts[position].shape != VARYING:
                self.copy(position)
            elif self.facts[position].reduces:
                self.reduce(position)
            else:
                for number in range(self.vectors):
                    self.facts[position].vectors[number] = self.widen(position, number)
        return 0

    cdef int vector(self, int value, int number) except -1:
        if self.shape(value) == VARYING:
            return self.facts[value].vectors[number]
        cdef int type = self.code[value].type
        cdef int first = self.builder.add(
            instruction(Opcode.BROADCAST, type, self.lanes, self.values[value], NONE, NONE)
        )
        if self.shape(value) == UNIFORM:
            return first
        cdef Instruction steps = instruction(Opcode.LANE_INDEX, type, self.lanes, NONE, NONE, NONE)
        steps.immediate = self.growth(value)
        cdef int offsets = self.builder.add(steps)
        offsets = self.builder.with_number(
            Opcode.ADD, offsets, self.growth(value) * number * self.lanes
        )
        return self.builder.apply(Opcode.ADD, first, offsets)

    cdef int widen(self, int position, int number) except -1:
        cdef const Instruction* scalar = &self.code[position]
        cdef Instruction made = self.translated(position)
        cdef int slot
        made.lanes = made.count = self.lanes
        if made.opcode == Opcode.FALLBACK or Opcode.LOAD <= made.opcode <= Opcode.CHECK:
            made.count = self.last_count if number == self.vectors - 1 else self.lanes
        if is_access(made.opcode):
            self.widen_address(scalar, &made, number)
        for slot in range(2 if is_access(made.opcode) else 0, OPERANDS):
            if made.operands[slot] != NONE:
                made.operands[slot] = self.vector(scalar.operands[slot], number)
        return self.builder.add(made)

    cdef int widen_address(
        self, const Instruction* scalar, Instruction* made, int number
    ) except -1:
        cdef int base = scalar.operands[0], index = scalar.operands[1]
        if self.is_strided(scalar):
            made.step = self.growth(base) + self.growth(index) * scalar.scale
            made.immediate += made.step * number * self.lanes
            return 0
        made.opcode = Opcode.GATHER if scalar.opcode == Opcode.LOAD else Opcode.SCATTER
        if self.shape(base) == UNIFORM:
            made.operands[1] = self.vector(index, number)
            return 0
        cdef int addresses = self.vector(base, number), offsets
        if index != NONE:
            offsets = self.vector(index, number)
            offsets = self.builder.with_number(Opcode.MULTIPLY, offsets, made.scale)
            addresses = self.builder.apply(Opcode.ADD, addresses, offsets)
        made.operands[0], made.operands[1] = self.builder.constant(Type.I64, 0), addresses
        made.scale = 1
        return 0

    cdef int reduce(self, int position) except -1:
        """The vectors of a round are combined in pairs, and then join the one running total.

        Idle lanes take the phi's first value, which must be one that changes nothing.
        """
        cdef Builder builder = self.builder
        cdef int phi = self.facts[position].reduces, opcode = self.code[position].opcode
        cdef int terms[MOST_VECTORS]
        cdef int number, count = self.vectors
        for number in range(count):
            terms[number] = self.vector(self.code[position].operands[1], number)
        cdef Instruction active = instruction(
            Opcode.FIRST_LANES, Type.BOOL, self.lanes, NONE, NONE, NONE
        )
        if self.last_count < self.lanes:
            active.count = self.last_count
            identity = self.vector(self.code[phi].operands[0], 0)
            terms[count - 1] = builder.select(builder.add(active), terms[count - 1], identity)
        while count > 1:
            for number in range(count // 2):
                terms[number] = builder.apply(opcode, terms[number], terms[count - 1 - number])
            count -= count // 2
        self.facts[phi].vectors[0] = builder.apply(opcode, self.facts[phi].vectors[0], terms[0])
        return 0
