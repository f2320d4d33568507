cimport cython
from libc.stdint cimport int64_t

from nnvm._core.backend.backend cimport Backend
from nnvm._core.loops.builder cimport Builder
from nnvm._core.loops.ir cimport Instruction


@cython.final
cdef class Expander:
    cdef Builder builder
    cdef Backend backend

    cdef int add(self, Instruction made) except -1
    cdef int apply(self, int opcode, int a, int b) except -1
    cdef int number(self, int model, int64_t bits) except -1
    cdef int shift(self, int opcode, int a, int count) except -1
    cdef int cast(self, int a, int type) except -1
    cdef int convert(self, int a, int type) except -1
    cdef int blend(self, int mask, int a, int b) except -1
    cdef int choose(self, int opcode, int a, int b, int if_true, int if_false) except -1

    cdef int _type(self, int value) noexcept
    cdef int _real(self, int model, double value) except -1
    cdef bint _fits(self, int value, int bits) noexcept
    cdef int _compare(self, Instruction made) except -1
    cdef int _extreme(self, Instruction made) except -1
    cdef int _multiply(self, Instruction made) except -1
    cdef int _multiply_high(self, Instruction made) except -1
    cdef int _shift(self, Instruction made) except -1
    cdef int _divide(self, Instruction made) except -1
    cdef int _divide_short(self, int a, int divisor) except -1
    cdef int _divide_by_invariant(self, int a, int divisor) except -1
    cdef int _spread(self, int scalar, int model) except -1
    cdef int _by_pairs(self, Instruction made) except -1
    cdef int _by_lanes(self, Instruction made) except -1
    cdef int _to_float(self, int a, int type) except -1
    cdef int _to_integer(self, int a) except -1
    cdef int _look_up(self, Instruction made) except -1
