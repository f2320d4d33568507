"""Where each value is used, for the interpreter's memory and a back end's registers."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.string cimport memset

from nnvm._core.loops.ir cimport (
    NONE,
    Function,
    Instruction,
    Opcode,
    is_float,
    is_loop,
    resize,
    zeros,
)


@cython.final
cdef class Liveness:
    """The uses of each value, in running order, as lists that start at `first_use`.

    A phi's operands are used where its loop opens and ends, and those of a merge where their
    branches end. A loop's end also uses the values from outside that the loop uses: for each loop,
    `outer_values` has them with the counts of their uses. The values whose last use is at a
    position form a list from `ending` through `next_ending`.

    An assumption, or a bit cast among vectors, counts as another name for its `source`.
    """

    def __cinit__(self, Function function not None):
        cdef int size = function.size, position, value, opcode
        cdef const Instruction* code = function.code
        self.code, self.memory, self.outer_values = code, [], {}
        self.first_use = <int*>zeros(self.memory, 6 * size * sizeof(int))
        memset(self.first_use, NONE, 6 * size * sizeof(int))
        self.latest_use, self.last_position = self.first_use + size, self.first_use + 2 * size
        self.source, self.ending = self.first_use + 3 * size, self.first_use + 4 * size
        self.next_ending = self.first_use + 5 * size

        cdef list loops = []
        for position in range(size):
            opcode, value = code[position].opcode, code[position].operands[0]
            self.source[position] = self.last_position[position] = position
            is_cast = opcode == Opcode.BITCAST and _is_vector(code, position)
            if opcode == Opcode.ASSUME or (is_cast and _is_vector(code, value)):
                self.source[position] = self.source[value]
            elif opcode < Opcode.PHI:
                for value in code[position].operands:
                    self._use(value, position, loops)
            if is_loop(opcode):
                self._use_operands(position + 1, Opcode.PHI, 0, position, loops)
                loops.append((position, {}))
            elif opcode == Opcode.WHILE:
                value = code[<int>loops[-1][0]].partner + 1
                self._use_operands(value, Opcode.RESULT, 0, position, loops)
            elif opcode == Opcode.OTHERWISE:
                self._use_operands(code[position].partner + 1, Opcode.MERGE, 0, position, loops)
            elif opcode == Opcode.END:
                self._close(position, loops)
        for value in range(size):
            if self.source[value] == value:
                position = self.last_position[value]
                self.next_ending[value], self.ending[position] = self.ending[position], value

    def __dealloc__(self):
        PyMem_Free(self.uses)

    cdef int _close(self, int position, list loops) except -1:
        cdef int opening = self.code[position].partner, value
        if not is_loop(self.code[opening].opcode):
            return self._use_operands(position + 1, Opcode.MERGE, 1, position, loops)
        self._use_operands(opening + 1, Opcode.PHI, 1, position, loops)
        if self.code[opening].opcode == Opcode.FOR:
            self._use(opening, position, loops)
            self._use(self.code[opening].operands[1], position, loops)
        cdef dict counts = loops.pop()[1], outer
        self.outer_values[opening] = counts
        for value, count in counts.items():
            self._add_use(value, position)
            if loops and value < loops[-1][0]:
                outer = loops[-1][1]
                outer[value] = outer.get(value, 0) + count
        return 0

    cdef int _use_operands(
        self, int first, int opcode, int slot, int position, list loops
    ) except -1:
        """For the run of phis, results or merges that starts at `first`."""
        while self.code[first].opcode == opcode:
            self._use(self.code[first].operands[slot], position, loops)
            first += 1
        return 0

    cdef int _use(self, int value, int position, list loops) except -1:
        if value == NONE:
            return 0
        value = self.source[value]
        cdef dict counts
        if loops and value < <int>(<tuple>loops[-1])[0]:
            counts = (<tuple>loops[-1])[1]
            counts[value] = counts.get(value, 0) + 1
        return self._add_use(value, position)

    cdef int _add_use(self, int value, int position) except -1:
        if self.count == self.capacity:
            self.capacity = max(4 * self.capacity, 256)
            self.uses = <Use*>resize(self.uses, self.capacity * sizeof(Use))
        self.uses[self.count] = Use(position, NONE)
        if self.first_use[value] == NONE:
            self.first_use[value] = self.count
        else:
            self.uses[self.latest_use[value]].next = self.count
        self.latest_use[value], self.last_position[value] = self.count, position
        self.count += 1
        return 0


cdef inline bint _is_vector(const Instruction* code, int value) noexcept:
    return code[value].lanes > 1 or is_float(code[value].type)
