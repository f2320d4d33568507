cimport cython

from nnvm._core.loops.ir cimport Function, Instruction

cdef enum:
    NEVER = 1 << 30


cdef struct Use:
    int position, next


@cython.final
cdef class Liveness:
    cdef const Instruction* code
    cdef list memory
    cdef Use* uses
    cdef int count, capacity
    cdef int* first_use
    cdef int* latest_use
    cdef int* last_position
    cdef int* source
    cdef int* ending
    cdef int* next_ending
    cdef dict outer_values

    cdef int _add_use(self, int value, int position) except -1
    cdef int _use(self, int value, int position, list loops) except -1
    cdef int _use_operands(
        self, int first, int opcode, int slot, int position, list loops
    ) except -1
    cdef int _close(self, int position, list loops) except -1
