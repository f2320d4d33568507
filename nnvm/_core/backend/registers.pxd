from libc.stdint cimport uint64_t

from nnvm._core.loops.ir cimport Function, Instruction, Opcode, is_float, size_of
from nnvm._core.loops.liveness cimport Liveness

cdef enum:
    # General registers are numbered from 0 and vector registers from 32.
    FIRST_VECTOR = 32
    REGISTERS = 64


cdef struct Home:
    int register, preferred, next_use
    int slot  # the offset from the frame
    bint is_spilled


cdef class Allocator:
    cdef const Instruction* code
    cdef Liveness liveness
    cdef Home* homes
    cdef int holders[REGISTERS]
    cdef uint64_t usable[2]
    cdef int scratch[2]
    cdef uint64_t locked, reserved
    cdef int position
    cdef bint has_new_spills
    cdef readonly Py_ssize_t frame_bytes
    cdef dict free_slots
    cdef list memory

    cdef int start(self, Function function) except -1
    cdef int restart(self, Function function) except -1
    cdef int use(self, int value) except -1
    cdef void lock_operands(self) noexcept
    cdef int register_or_memory(self, int value) except -2
    cdef int define(self, bint apart=*) except -1
    cdef int define_over(self, int value) except -1
    cdef bint dies(self, int value) noexcept
    cdef int finish_instruction(self) except -1
    cdef int evict_all(self, uint64_t registers) except -1
    cdef int assign(self, int register, int value) except -1
    cdef int keep_in_slot(self, int value) except -1
    cdef int mark_spilled(self, int value) noexcept
    cdef int give_slot(self, int value) except -1
    cdef int take_register(self, int value, uint64_t excluded) except -1
    cdef int next_use(self, int value) noexcept

    # What a machine provides. `value` tells the type.
    cdef int move(self, int target, int source, int value) except -1
    cdef int load_slot(self, int register, int slot, int value) except -1
    cdef int store_slot(self, int slot, int register, int value) except -1
    cdef int load_constant(self, int register, int value) except -1


cdef inline int register_class(const Instruction* made) noexcept:
    """1 for vector registers, which also hold floats, and 0 for general ones."""
    return made.lanes > 1 or is_float(made.type)


cdef inline int register_bytes(const Instruction* made) noexcept:
    return max(made.lanes * size_of(made.type), 16)


cdef inline bint is_constant(const Instruction* made) noexcept:
    return made.opcode in (Opcode.CONSTANT, Opcode.PATTERN, Opcode.FRAME)


cdef extern from *:
    int lowest_bit "__builtin_ctzll"(unsigned long long) nogil
    int count_bits "__builtin_popcountll"(unsigned long long) nogil
