cimport cython
from libc.stdint cimport int64_t

from nnvm._core.runtime.task cimport Context, Task

cdef enum:
    # The work between two looks at signals.
    POLL_BUDGET = 1 << 22
    # After the struct, a back end has five lines of the cache for values on their way.
    EXCHANGE = 64
    FRAME_HEADER = EXCHANGE + 5 * 64
    MOST_KERNEL_OPERANDS = 39
    # The offsets of the first fields of the struct.
    BUFFERS_FIELD = 0
    CHUNK_FIELD = 8
    BUDGET_FIELD = 16
    START_FIELD = 24
    STOP_FIELD = 32
    PRIVATE_FIELD = 40
    RANGE_BYTES = 24  # of struct Rounds


# The start of the memory that a function of the loop IR runs in.
cdef struct Frame:
    char** buffers
    int64_t chunk, budget, start, stop
    char* private
    Context* context
    bint is_caller


# The rounds that threads share, with the work of each.
cdef struct Rounds:
    int64_t start, stop, work


ctypedef void (*Entry)(Frame* frame, void* data) noexcept nogil


@cython.final
cdef class Loop(Task):
    cdef Entry entry
    cdef void* data
    cdef list owners
    cdef readonly int chunks
    cdef Py_ssize_t frame_buffer, frame_offset
    cdef Py_ssize_t range_offset, granule, private_bytes
    cdef bint may_raise
