from libc.stdint cimport int64_t

from nnvm._core.loops.ir cimport Function, Instruction


cdef struct Link:
    int next, depth, block


cdef struct Block:
    int opening, tail, number
    int floor  # the lowest depth that work from here may move to


cdef class Builder:
    cdef Instruction* code
    cdef Link* links
    cdef Block* blocks
    cdef int* table
    cdef int size, capacity, first, depth, block_count
    cdef public int speculation_depth
    cdef list objects
    cdef readonly Py_ssize_t frame_bytes

    cdef int add(self, Instruction made) except -1
    cdef int apply(self, int opcode, int a, int b) except -1
    cdef int with_number(self, int opcode, int a, int64_t number) except -1
    cdef int constant(self, int type, int64_t bits, int lanes=*) except -1
    cdef int convert(self, int opcode, int type, int a) except -1
    cdef int select(self, int condition, int a, int b) except -1
    cdef int load(self, int type, int address, int64_t offset, int flags=*) except -1
    cdef int store(self, int address, int64_t offset, int value, int flags=*) except -1
    cdef int frame(self) except -1
    cdef int begin_for(self, int start, int stop, int64_t stride, int flags=*) except -1
    cdef int phi(self, int initial) except -1
    cdef int end(self) except -1
    cdef int result(self, int phi) except -1
    cdef list inline_form(self, Function form, list arguments)
    cdef Function finish(self, list results)

    cdef int _grow(self) except -1
    cdef int _place(self, const Instruction* made, int depth) except -1
    cdef int _add_structure(self, const Instruction* made) except -1
    cdef int _depth_for(self, const Instruction* made, int floor) noexcept
    cdef int _simplify(self, Instruction* made) except -2
    cdef int _simplify_integers(self, Instruction* made) except -2
    cdef int _simplify_extreme(self, Instruction* made) except -2
    cdef int _fold_constants(self, const Instruction* made) except -2
    cdef void _fold_address(self, Instruction* made) noexcept
    cdef void _mark_live(self, list results, int* marks, int* pending) noexcept


cdef class Translator:
    cdef Function source
    cdef Builder builder
    cdef int* values
    cdef list memory

    cdef Instruction translated(self, int position) noexcept
    cdef int copy(self, int position) except -1
