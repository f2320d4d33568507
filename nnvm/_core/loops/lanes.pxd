cimport cython
from libc.stdint cimport int64_t, uint64_t

from nnvm._core.loops.ir cimport Instruction

cdef enum:
    MOST_VECTORS = 4

cdef enum Shape:
    UNIFORM  # the same in all rounds
    LINEAR  # an integer that grows by a constant from round to round
    VARYING


cdef struct Facts:
    Shape shape
    uint64_t growth
    int uses, last_use
    int reduces  # the phi that this value is the next of, or 0
    int owner  # the opening of its block, or of the branch that it merges
    bint diverges  # of a loop or branch: whether lanes take different paths through it
    bint has_result  # of a phi
    int vectors[MOST_VECTORS]


@cython.final
cdef class LaneAnalysis:
    cdef const Instruction* code
    cdef Facts* facts
    cdef list memory
    cdef int opening, body, end  # of the loop, whose phis lie before `body`
    cdef int widest, varying_count
    cdef bint has_masks, has_sparse_access

    cdef bint analyze(self, int opening) noexcept
    cdef bint is_strided(self, const Instruction* access) noexcept
    cdef int64_t step_of(self, const Instruction* access) noexcept
    cdef double pressure(self) noexcept
    cdef bint rounds_sums(self) noexcept
    cdef bint _is_reduction(self, int phi, const Instruction* update) noexcept
    cdef void _find_owners(self) noexcept
    cdef bint _sweep(self) noexcept
    cdef void _classify(self, int position) noexcept
    cdef bint _measure(self, int position) noexcept
    cdef bint _is_own_place(self, const Instruction* store) noexcept

    cdef inline Shape shape(self, int value) noexcept:
        return self.facts[value].shape if value >= self.opening else UNIFORM

    cdef inline uint64_t growth(self, int value) noexcept:
        return self.facts[value].growth if self.shape(value) == LINEAR else 0
