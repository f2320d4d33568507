from nnvm._core.loops.builder cimport Builder
from nnvm._core.schedule.emitter cimport Emitter
from nnvm._core.schedule.nest cimport Nest, Stream
from nnvm._core.schedule.tiling cimport Tiling


cdef class Cursor:
    cdef Emitter emitter
    cdef Builder builder
    cdef Nest nest
    cdef Tiling tiling
    cdef list counters  # `(axis, value)` from the outermost. A position is the sum of its axis's
    cdef Py_ssize_t outer_counters  # how many of those lead to the tile
    cdef list counts  # by axis: the points that are left to walk, and the numbers that it can be
    cdef list opened

    cdef narrow(self, int axis, int first, Py_ssize_t block)
    cdef list open_loop(self, int axis, Py_ssize_t block, int flags, list totals)
    cdef list close_loop(self, list totals)
    cdef int index(self, Stream stream) except -1
    cdef claim_memory(self)
    cdef int address(self, Stream stream) except -1
    cdef bint is_held(self, Stream stream) except -1
    cdef list load(self, Stream stream, int earliest_depth)
    cdef int swap_bytes(self, int word) except -1
    cdef list encode(self, list parts)
    cdef store(self, Stream stream, list parts)
    cdef store_parts(self, int address, Stream stream, list parts)
