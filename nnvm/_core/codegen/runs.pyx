"""Reorders a loop's instructions so that the cheap ones form long runs, and merges each run.

Instructions of one kind, which is a span and a lane width or else "a call", can share a level even
if they depend on each other. Any other dependence puts the later one on a higher level.
"""

cimport cython
cimport numpy as cnp
from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.stdint cimport int64_t

from nnvm._core.runtime.instruction cimport (
    LANES,
    ROWS,
    Instruction,
    Operand,
    number_operands,
    run_stride,
)
from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.runtime.task cimport SCRATCH

import functools

import numpy as np

from nnvm._core.codegen.recipes import find_recipe

cnp.import_array()

cdef enum:
    CALL = 0
    KINDS = 16
    # Reordering keeps more registers alive, so it stays within this many calls or instructions.
    WINDOW_CALLS = 24
    WINDOW_INSTRUCTIONS = 1024
    SHORTEST_VECTOR_RUN = 2

cdef object _find_recipe = functools.cache(find_recipe)


cdef struct Item:
    int level, latest, first_edge, kind
    bint joins_a_user

# The accesses to one register, or to all streams of one storage, since it was last written.
cdef struct Place:
    int writer, last_read

cdef struct Users:
    int last
    bint are_several

cdef struct Read:
    int reader, previous


cdef list gather_runs(list instructions, int shortest_scalar_run):
    """The instructions, with each run replaced by one that has it as its members."""
    if len(instructions) < SHORTEST_VECTOR_RUN:
        return instructions
    cdef _Levels levels = _Levels(instructions)
    levels.raise_from_inputs()
    levels.sink_to_users()

    keys = np.empty(len(instructions), np.int64)
    cdef int64_t* key = <int64_t*>cnp.PyArray_DATA(keys)
    cdef Py_ssize_t position, start = 0
    for position in range(len(instructions)):
        key[position] = <int64_t>levels.items[position].level * KINDS + levels.items[position].kind
    order = keys.argsort(kind="stable")
    cdef const Py_ssize_t* number = <Py_ssize_t*>cnp.PyArray_DATA(order)
    cdef list merged = []
    for position in range(len(instructions)):
        merged.append(instructions[number[position]])
        if position + 1 < len(instructions) and key[number[position + 1]] == key[number[position]]:
            continue
        shortest = _shortest_run(merged[start], shortest_scalar_run)
        if key[number[position]] % KINDS != CALL and len(merged) - start >= shortest:
            merged[start:] = [_new_run(merged[start:])]
        start = len(merged)
    _find_outside_operands(merged, levels.operand_count)
    return merged


cdef int _shortest_run(Instruction first, int shortest_scalar_run) except -1:
    """One instruction is enough if its kernel would be called for each row, or use the cache."""
    if first.span == LANES | ROWS or (<Operand>first.operands[-1]).bypasses_cache:
        return 1
    return SHORTEST_VECTOR_RUN if first.span else shortest_scalar_run


@cython.final
cdef class _Levels:
    cdef list instructions, memory
    cdef Item* items
    cdef int* edges  # the earlier instructions that each one must follow
    cdef Py_ssize_t operand_count

    def __cinit__(self, list instructions):
        self.instructions, self.memory = instructions, []
        self.items = <Item*>self.allocate((len(instructions) + 1) * sizeof(Item))
        self.find_edges(self.find_kinds())

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        self.memory.append(bytearray(size + 1))
        return PyByteArray_AS_STRING(self.memory[-1])

    cdef Py_ssize_t find_kinds(self) except -1:
        """Truth values take the width that most numbers have. Returns the count of accesses."""
        cdef Py_ssize_t position, accesses = 0, votes = 0
        cdef Instruction instruction
        cdef int width
        for position in range(len(self.instructions)):
            instruction = <Instruction>self.instructions[position]
            accesses += len(instruction.operands)
            width = _lane_width(instruction)
            votes += (width == 8) - (width == 4)
            self.items[position].kind = CALL if width < 0 else width + instruction.span or -1
        for position in range(len(self.instructions)):
            if self.items[position].kind < 4 and self.items[position].kind != CALL:
                span = max(self.items[position].kind, 0)
                self.items[position].kind = span + (8 if votes >= 0 else 4)
        return accesses

    cdef find_edges(self, Py_ssize_t accesses):
        cdef list operands = number_operands(self.instructions)
        self.operand_count = len(operands)
        cdef int* place_of = <int*>self.allocate(len(operands) * sizeof(int))
        cdef dict storages = {}
        cdef Operand operand
        for operand in operands:
            place_of[operand.number] = operand.number
            if operand.buffer != SCRATCH:
                storage = (operand.buffer, operand.storage)
                place_of[operand.number] = storages.setdefault(storage, operand.number)

        # Instructions and reads are counted from 1 here, so that 0 can mean none.
        cdef Place* places = <Place*>self.allocate(len(operands) * sizeof(Place))
        cdef Read* reads = <Read*>self.allocate((accesses + 1) * sizeof(Read))
        self.edges = <int*>self.allocate(2 * accesses * sizeof(int))
        cdef Instruction instruction
        cdef Place* place
        cdef int position, slot, inputs, edge = 0, read = 0
        for position in range(len(self.instructions)):
            instruction = <Instruction>self.instructions[position]
            inputs = len(instruction.operands) - instruction.results
            for slot in range(len(instruction.operands)):
                place = &places[place_of[(<Operand>instruction.operands[slot]).number]]
                if place.writer:
                    self.edges[edge], edge = place.writer - 1, edge + 1
                if slot < inputs:
                    read += 1
                    reads[read], place.last_read = Read(position, place.last_read), read
                    continue
                while place.last_read:
                    self.edges[edge], edge = reads[place.last_read].reader, edge + 1
                    place.last_read = reads[place.last_read].previous
                place.writer = position + 1
            self.items[position + 1].first_edge = edge

    cdef raise_from_inputs(self):
        cdef int position, edge, floor = 0, top = 0, window_start = 0, calls = 0
        cdef Item* item
        cdef Item* earlier
        for position in range(len(self.instructions)):
            item = &self.items[position]
            calls += item.kind == CALL and (<Instruction>self.instructions[position]).span != 0
            if calls > WINDOW_CALLS or position - window_start >= WINDOW_INSTRUCTIONS:
                floor, window_start, calls = top + 1, position, 0
            item.level, item.latest = floor, -1
            for edge in range(item.first_edge, item[1].first_edge):
                earlier = &self.items[self.edges[edge]]
                item.level = max(item.level, earlier.level + (earlier.kind != item.kind))
            top = max(top, item.level)

    cdef sink_to_users(self):
        """A value that can wait for the run that uses it never passes through memory."""
        cdef int position, edge, latest
        cdef Item* item
        cdef Item* earlier
        for position in range(len(self.instructions) - 1, -1, -1):
            item = &self.items[position]
            if item.kind != CALL and item.joins_a_user and item.latest - item.level < WINDOW_CALLS:
                item.level = item.latest
            for edge in range(item.first_edge, item[1].first_edge):
                earlier = &self.items[self.edges[edge]]
                if earlier == item:
                    continue
                latest = item.level - (earlier.kind != item.kind)
                if earlier.latest < 0 or latest < earlier.latest:
                    earlier.latest, earlier.joins_a_user = latest, False
                earlier.joins_a_user |= latest == earlier.latest and earlier.kind == item.kind


cdef int _lane_width(Instruction instruction) except -2:
    """That of the instruction's recipe, or -1 if it has to be called."""
    cdef Kernel kernel = instruction.kernel
    if kernel.recipe is None:
        kernel.recipe = _find_recipe(kernel.name, kernel.signature) or ()
    if not kernel.recipe:
        return -1
    cdef Operand operand
    for operand in instruction.operands:
        if run_stride(operand, instruction.span) not in (0, operand.itemsize):
            return -1
    # A result that lacks an axis of the instruction is a total, which is not final until the end.
    if operand.span != instruction.span:
        return -1
    return kernel.recipe[0]


cdef Instruction _new_run(list members):
    cdef Instruction run = Instruction.__new__(Instruction)
    run.members, run.span, run.prefetched = members, (<Instruction>members[0]).span, ()
    return run


cdef _find_outside_operands(list instructions, Py_ssize_t operand_count):
    """A run's operands are those in memory: streams, and the registers that others use too."""
    cdef bytearray memory = bytearray(operand_count * sizeof(Users))
    cdef Users* users = <Users*>PyByteArray_AS_STRING(memory)
    cdef Instruction instruction, member
    cdef Operand operand
    cdef int count = 0
    for instruction in instructions:
        count += 1
        for member in instruction.members or (instruction,):
            for operand in member.operands:
                users[operand.number].are_several |= users[operand.number].last not in (0, count)
                users[operand.number].last = count
    cdef list outside
    for instruction in instructions:
        if instruction.members is None:
            continue
        count, outside = count + 1, []
        for member in instruction.members:
            for operand in member.operands:
                if users[operand.number].last != count:
                    users[operand.number].last = count
                    if operand.buffer != SCRATCH or users[operand.number].are_several:
                        outside.append(operand)
        instruction.operands = tuple(outside)
