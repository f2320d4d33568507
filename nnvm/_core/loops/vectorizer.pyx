"""Runs the rounds of each independent loop side by side, in the lanes of several vectors.

The loop may hold other loops and branches. Where lanes part ways, all paths run under masks. The
widest type sets the count of lanes, so every value fits one register.
"""

cimport cython
from libc.stdint cimport int64_t

from nnvm._core.loops.builder cimport Builder, Translator
from nnvm._core.loops.ir cimport (
    FEW_LANES,
    INDEPENDENT,
    NONE,
    OPERANDS,
    PRIVATE_LANES,
    SAFE,
    Function,
    Instruction,
    Opcode,
    Type,
    instruction,
    is_access,
    signed_type,
)
from nnvm._core.loops.lanes cimport MOST_VECTORS, UNIFORM, VARYING, Facts, LaneAnalysis
from nnvm._core.loops.target cimport Target

cdef enum:
    # Interleaved vectors hide the latency of a chain. More instructions would outgrow the CPU's
    # cache of decoded ones.
    MOST_INSTRUCTIONS = 1024
    SPILLED_VALUES = 10
    INTERPRETED_BYTES = 1024
    INTERPRETED_MASKED_LANES = 32
    LONG_BODY = 32  # instructions, whose values and constants would outgrow the cache
    SHORT_SIDE = 24  # instructions, which cost less than a test whether any lane needs them


# For each vector of a round, the lanes that are active. NONE stands for all.
cdef struct Masks:
    int of[MOST_VECTORS]


cpdef Function vectorize(Function function, Target target):
    cdef int position = 0
    while position < function.size and not function.code[position].flags & INDEPENDENT:
        position += 1
    if position == function.size:
        return function
    cdef _Vectorizer vectorizer = _Vectorizer(function, Builder())
    vectorizer.target, vectorizer.loop = target, LaneAnalysis(function)
    vectorizer.code, vectorizer.facts = function.code, vectorizer.loop.facts
    position = 0
    while position < function.size:
        if function.code[position].flags & INDEPENDENT and vectorizer.loop.analyze(position):
            position = vectorizer.rewrite_loop()
        else:
            vectorizer.copy(position)
            position += 1
    return vectorizer.builder.finish([])


@cython.final
cdef class _Vectorizer(Translator):
    cdef Target target
    cdef LaneAnalysis loop
    cdef Facts* facts
    cdef const Instruction* code
    cdef int lanes, vectors, last_count  # of the round that is being written
    cdef Masks masks, present  # The second has the lanes that have a round at all.

    # The loop itself.

    cdef int choose_vectors(self) except -1:
        """Spilling a few values costs less than waiting for one chain of products."""
        cdef double room = self.target.vector_registers + SPILLED_VALUES
        cdef int by_registers = <int>max(room / max(self.loop.pressure(), 1), 2)
        cdef int by_size = max(MOST_INSTRUCTIONS // max(self.loop.varying_count, 1), 1)
        return min(by_registers, by_size, MOST_VECTORS)

    cdef int choose_lanes(self, int64_t rounds) except -1:
        """Returns the count of vectors."""
        cdef const Instruction* loop = &self.code[self.loop.opening]
        cdef int vectors = self.choose_vectors(), widest = self.loop.widest
        if self.loop.has_masks and (self.loop.has_sparse_access or not self.target.masks_bytes):
            widest = 8  # Such an access under a mask takes an address for each lane.
        self.lanes = self.target.vector_bytes // widest
        if self.target.is_interpreted and not self.loop.rounds_sums():
            self.lanes, vectors = INTERPRETED_BYTES // max(widest, 4), 1
            if self.loop.varying_count > LONG_BODY:
                self.lanes //= 2
            if self.loop.has_masks:
                self.lanes = INTERPRETED_MASKED_LANES
        if loop.flags & FEW_LANES:
            self.lanes = min(self.lanes, PRIVATE_LANES)
            vectors = min(vectors, PRIVATE_LANES // self.lanes)
        while self.lanes > 2 and self.lanes >= 2 * rounds >= 0:
            self.lanes //= 2
        return vectors

    cdef int rewrite_loop(self) except -1:
        """Returns the position after the loop's results."""
        cdef Builder builder = self.builder
        cdef int opening = self.loop.opening, phi, position = self.loop.end + 1
        cdef int start = self.values[self.code[opening].operands[0]]
        cdef int stop = self.values[self.code[opening].operands[1]]
        cdef int64_t rounds = -1
        if builder.code[start].opcode == builder.code[stop].opcode == Opcode.CONSTANT:
            rounds = max(builder.code[stop].immediate - builder.code[start].immediate, 0)
        cdef int vectors = self.choose_lanes(rounds)

        for phi in range(opening + 1, self.loop.body):
            self.facts[phi].vectors[0] = self.vector(self.code[phi].operands[0], 0)
        if rounds >= 0 and not self.loop.has_masks:
            self.write_counted(start, rounds, vectors)
        elif self.code[opening].step:
            self.write_promised(start, stop, vectors)
        else:
            self.write_masked_end(start, stop, rounds, vectors)

        while self.code[position].opcode == Opcode.RESULT:
            phi = self.code[position].operands[0]
            self.values[position] = stop
            if phi != opening:
                opcode = self.code[self.code[phi].operands[1]].opcode
                self.values[position] = self.fold(opcode, self.facts[phi].vectors[0])
            position += 1
        return position

    cdef int fold(self, int opcode, int vector) except -1:
        cdef Instruction made = instruction(
            Opcode.FOLD, self.builder.code[vector].type, 1, vector, NONE, NONE
        )
        made.immediate = opcode
        return self.builder.add(made)

    cdef int write_counted(self, int start, int64_t rounds, int vectors) except -1:
        """A loop over whole sets of vectors, and straight code for the rest."""
        cdef int64_t together = vectors * self.lanes, rest = rounds % together
        cdef int stop = self.builder.with_number(Opcode.ADD, start, rounds - rest)
        if rounds >= 2 * together:
            self.write_loop(start, stop, together)
        elif rounds >= together:
            self.write_round(start, together, NONE)
        return self.write_round(stop, rest, NONE) if rest > 0 else 0

    cdef int write_promised(self, int start, int stop, int vectors) except -1:
        """A loop may promise that its count of rounds, modulo `count`, is 0 or else that of `step`.
        Then the size of its last vector is known."""
        cdef const Instruction* loop = &self.code[self.loop.opening]
        cdef int together = vectors * self.lanes, rest = together - 1  # at most
        start = self.write_loop(start, stop, together)
        if loop.count % together == 0:
            rest = loop.step % together
        if rest >= self.lanes:
            start = self.write_loop(start, stop, self.lanes)
        # The interpreter pays for idle lanes, so its wide vectors end in narrower ones.
        while self.target.is_interpreted and self.lanes > 4 and not self.has_reductions():
            self.lanes //= 4
            start = self.write_loop(start, stop, self.lanes)
        rest = loop.step % self.lanes if loop.count % self.lanes == 0 else 1
        return self.write_loop(start, stop, rest) if rest else 0

    cdef int write_masked_end(self, int start, int stop, int64_t rounds, int vectors) except -1:
        cdef int together = vectors * self.lanes
        if rounds < 0 or rounds >= together:
            start = self.write_loop(start, stop, together)
        if rounds >= 0 and rounds % together == 0:
            return 0
        if self.lanes * 8 <= self.target.vector_bytes or self.target.is_interpreted:
            return self.write_loop(start, stop, self.lanes, True)
        # The counters of so many lanes would not fit a register.
        if not self.has_reductions():
            self.lanes = self.target.vector_bytes // 8
            return self.write_loop(start, stop, self.lanes, True)
        start = self.write_loop(start, stop, self.lanes)
        return self.write_loop(start, stop, 1, self.loop.has_masks)

    cdef inline bint has_reductions(self) noexcept:
        return self.loop.body > self.loop.opening + 1

    cdef int write_loop(self, int start, int stop, int together, bint is_masked=False) except -1:
        """Goes on while `together` rounds are left, or if masked any. Returns where it stops."""
        cdef Builder builder = self.builder
        cdef int phi, first = self.loop.opening + 1
        cdef int last_start = stop
        if not is_masked:
            if not self.code[first - 1].step:  # The user's bound could wrap.
                last_start = builder.with_number(Opcode.MAXIMUM, stop, -(1LL << 62))
            last_start = builder.with_number(Opcode.ADD, last_start, 1 - together)
        cdef int counter = builder.begin_for(start, last_start, together)
        for phi in range(first, self.loop.body):
            self.values[phi] = self.facts[phi].vectors[0] = builder.phi(self.facts[phi].vectors[0])
        if is_masked:
            self.write_round(counter, self.lanes, self.first_lanes(counter, stop, together))
        else:
            self.write_round(counter, together, NONE)
        for phi in range(first, self.loop.body):
            builder.code[self.values[phi]].operands[1] = self.facts[phi].vectors[0]
        builder.end()
        for phi in range(first, self.loop.body):
            self.facts[phi].vectors[0] = builder.result(self.values[phi])
        return builder.result(counter)

    cdef inline Instruction source_of(self, int opcode, int type) noexcept:
        return instruction(opcode, type, self.lanes, NONE, NONE, NONE)

    cdef int first_lanes(self, int counter, int stop, int together) except -1:
        cdef Instruction made = self.source_of(Opcode.FIRST_LANES, Type.BOOL)
        if together < self.lanes:
            made.count = together
            return self.builder.add(made)
        made = self.source_of(Opcode.LANE_INDEX, Type.I64)
        made.immediate = 1
        cdef int left = self.broadcast(self.builder.apply(Opcode.SUBTRACT, stop, counter))
        return self.builder.apply(Opcode.LESS, self.builder.add(made), left)

    cdef int write_round(self, int first, int together, int present) except -1:
        cdef int number
        self.vectors = (together + self.lanes - 1) // self.lanes
        self.last_count = together - (self.vectors - 1) * self.lanes
        self.values[self.loop.opening] = first
        for number in range(MOST_VECTORS):
            self.masks.of[number] = self.present.of[number] = present
        return self.write_block(self.loop.body, self.loop.end)

    # Its blocks.

    cdef int write_block(self, int position, int end) except -1:
        cdef int number, opcode
        while position < end:
            opcode = self.code[position].opcode
            if opcode == Opcode.BRANCH:
                position = self.write_branch(position)
                continue
            if opcode == Opcode.FOR or opcode == Opcode.LOOP:
                position = self.write_inner_loop(position)
                continue
            if opcode == Opcode.LANE:
                self.values[position] = self.builder.constant(Type.I64, 0)
            elif self.facts[position].shape != VARYING:
                self.copy(position)
            elif self.facts[position].reduces:
                self.reduce(position)
            else:
                for number in range(self.vectors):
                    self.facts[position].vectors[number] = self.widen(position, number)
            position += 1
        return 0

    cdef int narrow(self, int mask, int condition) except -1:
        return condition if mask == NONE else self.builder.apply(Opcode.AND, mask, condition)

    cdef int is_any_active(self) except -1:
        cdef int number, any = self.masks.of[0]
        for number in range(1, self.vectors):
            any = self.builder.apply(Opcode.OR, any, self.masks.of[number])
        return self.fold(Opcode.OR, any)

    cdef inline int structure(self, int opcode, int condition) except -1:
        return self.builder.add(instruction(opcode, Type.VOID, 1, condition, NONE, NONE))

    cdef int write_branch(self, int opening) except -1:
        """Returns the position after its merges."""
        cdef int middle = self.code[opening].partner, end = self.code[middle].partner
        cdef int after = end + 1, merge, number, condition = self.code[opening].operands[0]
        while self.code[after].opcode == Opcode.MERGE:
            after += 1
        cdef list first, second
        if self.facts[opening].diverges:
            first = self.write_side(condition, True, opening + 1, middle, end + 1, after)
            second = self.write_side(condition, False, middle + 1, end, end + 1, after)
            for merge in range(end + 1, after):
                for number in range(self.vectors):
                    self.facts[merge].vectors[number] = self.builder.select(
                        self.vector(condition, number), first.pop(0), second.pop(0)
                    )
            return after

        self.structure(Opcode.BRANCH, self.values[condition])
        self.write_block(opening + 1, middle)
        first = self.encoded(self.leaving(end + 1, after, 0))
        self.structure(Opcode.OTHERWISE, NONE)
        self.write_block(middle + 1, end)
        first = self.merged(first, self.encoded(self.leaving(end + 1, after, 1)))
        for merge in range(end + 1, after):
            if self.facts[merge].shape != VARYING:
                self.values[merge] = first.pop(0)
            for number in range(self.vectors if self.facts[merge].shape == VARYING else 0):
                self.facts[merge].vectors[number] = self.decoded(first.pop(0), merge)
        return after

    cdef list leaving(self, int first_merge, int after, int slot):
        """What one side gives to the merges."""
        cdef list values = []
        cdef int merge, number
        for merge in range(first_merge, after):
            if self.facts[merge].shape != VARYING:
                values.append(self.values[self.code[merge].operands[slot]])
            for number in range(self.vectors if self.facts[merge].shape == VARYING else 0):
                values.append(self.vector(self.code[merge].operands[slot], number))
        return values

    cdef list encoded(self, list values):
        """Vectors of truth values leave a branch as integers."""
        cdef Builder builder = self.builder
        cdef int type = signed_type(min(max(self.target.vector_bytes // self.lanes, 1), 8)), value
        cdef int ones = builder.constant(type, -1, self.lanes)
        return [
            builder.select(value, ones, builder.constant(type, 0, self.lanes))
            if builder.code[value].type == Type.BOOL and builder.code[value].lanes > 1 else value
            for value in values
        ]

    cdef int decoded(self, int value, int merge) except -1:
        if self.code[merge].type != Type.BOOL:
            return value
        return self.builder.with_number(Opcode.NOT_EQUAL, value, 0)

    cdef list merged(self, list first, list second):
        """Ends a branch."""
        cdef Builder builder = self.builder
        cdef int a, b
        builder.end()
        return [
            builder.add(
                instruction(Opcode.MERGE, builder.code[a].type, builder.code[a].lanes, a, b, NONE)
            )
            for a, b in zip(first, second)
        ]

    cdef list write_side(
        self, int condition, bint holds, int start, int end, int first_merge, int after
    ):
        """Runs it under a mask, and skips it where that is worthwhile or needed."""
        cdef Builder builder = self.builder
        cdef Masks outer = self.masks
        cdef int number, taken, value
        for number in range(self.vectors):
            taken = self.vector(condition, number)
            taken = taken if holds else builder.with_number(Opcode.XOR, taken, 1)
            self.masks.of[number] = self.narrow(outer.of[number], taken)
        cdef bint is_skipped = self.needs_a_lane(start, end)
        if is_skipped:
            self.structure(Opcode.BRANCH, self.is_any_active())
        self.write_block(start, end)
        cdef list values = self.leaving(first_merge, after, not holds)
        self.masks = outer
        if not is_skipped:
            return values
        values = self.encoded(values)
        self.structure(Opcode.OTHERWISE, NONE)
        zeros = [builder.constant(builder.code[value].type, 0, self.lanes) for value in values]
        values = self.merged(values, zeros)
        return [
            self.decoded(values[number], first_merge + number // self.vectors)
            for number in range(len(values))
        ]

    cdef bint needs_a_lane(self, int start, int end) noexcept:
        """What all lanes share has no mask, and so must not run while none is active."""
        cdef int position
        for position in range(start, end):
            if self.code[position].opcode >= Opcode.LOAD and self.facts[position].shape != VARYING:
                if not self.code[position].flags & SAFE:
                    return True
        return end - start > SHORT_SIDE

    cdef int write_inner_loop(self, int opening) except -1:
        """Returns the position after its results."""
        cdef Builder builder = self.builder
        cdef const Instruction* loop = &self.code[opening]
        cdef int body = opening + 1, end = loop.partner, phi, number, test = NONE
        cdef bint diverges = self.facts[opening].diverges, is_counted = loop.opcode == Opcode.FOR
        while self.code[body].opcode == Opcode.PHI:
            body += 1
        cdef list carried = list(range(opening + (not (diverges and is_counted)), body))
        cdef list initial = [self.incoming(phi, self.code[phi].operands[0]) for phi in carried]
        cdef Masks outer = self.masks
        cdef list active = []
        for number in range(self.vectors if diverges else 0):
            mask = outer.of[number]
            active.append(builder.constant(Type.BOOL, 1, self.lanes) if mask == NONE else mask)

        if diverges:
            self.structure(Opcode.LOOP, NONE)
        else:
            self.copy(opening)
        cdef list phis = [[builder.phi(value) for value in values] for values in initial]
        active = [builder.phi(mask) for mask in active]
        for phi, values in zip(carried, phis):
            self.define(phi, values)
        for number in range(len(active)):
            self.masks.of[number] = active[number]
        if not is_counted:
            test = body
            while self.code[test].opcode != Opcode.WHILE or self.facts[test].owner != opening:
                test += 1
            self.write_block(body, test)
            body = test + 1
        self.write_test(opening, test)
        self.write_block(body, end)
        for phi, values in zip(carried, phis):
            for value, following in zip(values, self.following(phi, values)):
                builder.code[<int>value].operands[1] = following
        for number in range(len(active)):
            builder.code[<int>active[number]].operands[1] = self.masks.of[number]
        builder.end()
        self.masks = outer

        end += 1
        while self.code[end].opcode == Opcode.RESULT:
            phi = self.code[end].operands[0]
            values = phis[carried.index(phi)] if phi in carried else [self.values[phi]]
            self.define(end, [builder.result(value) for value in values])
            end += 1
        return end

    cdef int write_test(self, int opening, int test) except -1:
        cdef int number, holds
        if not self.facts[opening].diverges:
            return 0 if test == NONE else self.copy(test)
        for number in range(self.vectors):
            if test == NONE:
                holds = self.vector(self.code[opening].operands[1], number)
                holds = self.builder.apply(Opcode.LESS, self.vector(opening, number), holds)
            else:
                holds = self.vector(self.code[test].operands[0], number)
            self.masks.of[number] = self.narrow(self.masks.of[number], holds)
        return self.structure(Opcode.WHILE, self.is_any_active())

    cdef list incoming(self, int phi, int value):
        if self.facts[phi].shape != VARYING:
            return [self.values[value]]
        return [self.vector(value, number) for number in range(self.vectors)]

    cdef list following(self, int phi, list values):
        """A lane that has left the loop keeps the value that is read after it."""
        cdef Builder builder = self.builder
        if self.code[phi].opcode == Opcode.FOR:
            stride = self.code[phi].immediate
            return [builder.with_number(Opcode.ADD, value, stride) for value in values]
        cdef list following = self.incoming(phi, self.code[phi].operands[1])
        if not (self.facts[self.facts[phi].owner].diverges and self.facts[phi].has_result):
            return following
        return [
            builder.select(self.masks.of[n], following[n], values[n]) for n in range(len(values))
        ]

    cdef int define(self, int position, list values) except -1:
        self.values[position] = values[0]
        for number in range(len(values)):
            self.facts[position].vectors[number] = values[number]
        return 0

    # Its instructions.

    cdef int broadcast(self, int scalar) except -1:
        cdef int type = self.builder.code[scalar].type
        return self.builder.add(instruction(Opcode.BROADCAST, type, self.lanes, scalar, NONE, NONE))

    cdef int vector(self, int value, int number) except -1:
        if self.loop.shape(value) == VARYING:
            return self.facts[value].vectors[number]
        cdef int first = self.broadcast(self.values[value])
        if self.loop.shape(value) == UNIFORM:
            return first
        cdef Instruction steps = self.source_of(Opcode.LANE_INDEX, Type.I64)
        steps.immediate = self.loop.growth(value)
        cdef int offsets = self.builder.add(steps)
        offsets = self.builder.with_number(
            Opcode.ADD, offsets, self.loop.growth(value) * number * self.lanes
        )
        return self.builder.apply(Opcode.ADD, first, offsets)

    cdef int widen(self, int position, int number) except -1:
        cdef const Instruction* scalar = &self.code[position]
        cdef Instruction made = self.translated(position)
        cdef int slot, mask = self.masks.of[number]
        made.lanes = made.count = self.lanes
        if made.opcode == Opcode.FALLBACK or Opcode.LOAD <= made.opcode <= Opcode.TRAP:
            made.count = self.last_count if number == self.vectors - 1 else self.lanes
        if is_access(made.opcode):
            self.widen_address(scalar, &made, number)
        for slot in range(2 if is_access(made.opcode) else 0, OPERANDS):
            if made.operands[slot] != NONE:
                made.operands[slot] = self.vector(scalar.operands[slot], number)
        if mask != NONE:
            self.apply_mask(&made, mask, number)
        return self.builder.add(made)

    cdef int apply_mask(self, Instruction* made, int mask, int number) except -1:
        """Idle lanes touch no memory, pass every check, and call no library."""
        cdef Builder builder = self.builder
        if is_access(made.opcode):
            made.operands[3] = self.present.of[number] if made.flags & SAFE else mask
        elif made.opcode == Opcode.TRAP or made.opcode == Opcode.FALLBACK:
            idle = builder.with_number(Opcode.XOR, mask, 1)
            made.operands[0] = builder.apply(Opcode.OR, made.operands[0], idle)
        elif made.opcode == Opcode.CHECK:
            for slot in range(2):
                passing = builder.constant(Type.I64, slot, self.lanes)
                made.operands[slot] = builder.select(mask, made.operands[slot], passing)
        return 0

    cdef int widen_address(
        self, const Instruction* scalar, Instruction* made, int number
    ) except -1:
        cdef int base = scalar.operands[0], index = scalar.operands[1]
        if self.loop.is_strided(scalar):
            made.step = self.loop.step_of(scalar)
            made.immediate += made.step * number * self.lanes
            return 0
        made.opcode = Opcode.GATHER if scalar.opcode == Opcode.LOAD else Opcode.SCATTER
        if self.loop.shape(base) == UNIFORM:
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
        cdef int number, count = self.vectors, active = self.present.of[0]
        for number in range(count):
            terms[number] = self.vector(self.code[position].operands[1], number)
        if self.last_count < self.lanes:
            active = self.first_lanes(NONE, NONE, self.last_count)
        if active != NONE:
            identity = self.vector(self.code[phi].operands[0], 0)
            terms[count - 1] = builder.select(active, terms[count - 1], identity)
        while count > 1:
            for number in range(count // 2):
                terms[number] = builder.apply(opcode, terms[number], terms[count - 1 - number])
            count -= count // 2
        self.facts[phi].vectors[0] = builder.apply(opcode, self.facts[phi].vectors[0], terms[0])
        return 0
