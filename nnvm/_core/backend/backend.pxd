from libc.stdint cimport int64_t, uint64_t

from nnvm._core.backend.registers cimport REGISTERS, Allocator
from nnvm._core.loops.ir cimport Function, Instruction


cdef struct OpenBlock:
    int holders[REGISTERS]  # at the top of a loop, before a BRANCH, and then after its first branch
    int leaving[REGISTERS]  # where a WHILE leaves its loop
    int top, after  # labels
    uint64_t reserved


cdef class Backend(Allocator):
    cdef readonly int vector_bytes
    cdef Function function
    cdef OpenBlock* blocks
    cdef int depth

    cdef Py_ssize_t compile(self, Function function) except -1
    cdef int _walk(self) except -1
    cdef int _open_loop(self, OpenBlock* block) except -1
    cdef int _choose_residents(self, int* holders) except -1
    cdef int _close_loop(self, OpenBlock* block) except -1
    cdef int _take_results(self, const int* holders) except -1
    cdef int _leave_branch(self, OpenBlock* block, int slot) except -1
    cdef int _house(self, int* holders, int value, int source) except -1
    cdef int _transfer(self, const int* holders, list arrivals) except -1
    cdef int _move_at_once(self, list moves) except -1
    cdef int _move_between(self, int target, int source, int value) except -1
    cdef int _location(self, int value) noexcept
    cdef void _adopt(self, const int* holders) noexcept

    # What a machine provides, besides the moves of the allocator.
    cdef bint supports(self, const Instruction* made, int operand_type) noexcept
    cdef int mask_size_for(self, const Instruction* access) noexcept
    cdef bint is_immediate(self, int value) noexcept
    cdef Py_ssize_t begin_function(self) except -1
    cdef int end_function(self) except -1
    cdef int discard_function(self) except -1
    cdef int select(self, const Instruction* made) except -1
    cdef int new_label(self) except -1
    cdef int bind(self, int label, bint starts_loop) except -1
    cdef int jump(self, int label) except -1
    cdef int jump_unless(self, const Instruction* condition, int label) except -1
    cdef int count(self, int counter, int64_t stride, int stop, bint is_below, int label) except -1
    cpdef bytes machine_code(self)
