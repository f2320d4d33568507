from libc.stdint cimport int64_t

from nnvm._core.backend.backend cimport Backend
from nnvm._core.backend.x86_assembler cimport Assembler, Place
from nnvm._core.loops.ir cimport Instruction

cdef enum:
    MOV_LOAD = 0x8B
    MOV_STORE = 0x89
    LEA = 0x8D
    MOVUPS_LOAD = 0x10 | 1 << 10
    MOVUPS_STORE = 0x11 | 1 << 10


# A call on a path that is seldom taken, which is written after the function.
cdef struct Detour:
    int position, start, back, register
    Place masks, x, y


cdef class X86(Backend):
    cdef Assembler assembler
    cdef Detour* detours
    cdef int detour_count, entry, exit_label, saver_label, vector_registers
    cdef dict pool_offsets

    cdef Place operand(self, int value) except *
    cdef Place place_of(self, int value) except *
    cdef Place address(self, const Instruction* made) except *
    cdef Detour* detour(self, int condition) except NULL
    cdef int extend(self, int register, Place source, int type) except -1
    cdef int select_general(self, const Instruction* made) except -1
    cdef int _arithmetic(self, const Instruction* made) except -1
    cdef int _store(self, const Instruction* made) except -1
    cdef int _compare(self, int opcode, int a, int b) except -1
    cdef int _select_if(self, const Instruction* made) except -1
    cdef int _call(self, const Instruction* made) except -1
    cdef int _write_detour(self, const Detour* detour) except -1
    cdef int _hand_over(self, Place source, int line, int value) except -1
    cdef int _write_saver(self) except -1
