from libc.stdint cimport int64_t
from numpy cimport npy_intp


# Buffers are numbered: these three, then the inputs, the outputs and the tables.
cdef enum:
    SCRATCH = 0
    ARENA = 1
    CONSTANTS = 2
    FIRST_ARGUMENT = 3

    CACHE_LINE = 64


# Where a kernel, on any thread, leaves word of bad data. `describe(value)` gives the error.
cdef struct Fault:
    void* describe
    long long value, chunk


cdef struct Context:
    Fault fault
    int64_t fault_lock
    Py_ssize_t scratch_bytes  # of each thread
    int threads
    bint cancelled  # a signal handler has raised, and its error is pending
    char padding[CACHE_LINE]  # workers read what is above, and the caller writes what is below
    double work_done  # since the clock was last read
    int64_t signals_due  # when they are next checked, or 0 until the clock is first read


cdef class Task:
    cdef readonly Py_ssize_t scratch_bytes
    cdef readonly double work
    cdef readonly bint parallel
    cdef dict reach
    cdef list _memory

    cdef int run(self, char** buffers, Context* context) except -1 nogil
    cdef touch(self, Py_ssize_t buffer, offset, itemsize, tuple extents, tuple strides)
    cdef void* allocate(self, Py_ssize_t count, size_t size) except NULL
    cdef npy_intp* copy_integers(self, values) except NULL


cdef void check_signals(Context* context) noexcept nogil
cdef int raise_pending_error() except -1 nogil


cdef inline Py_ssize_t whole_lines(Py_ssize_t size) noexcept nogil:
    return (size + CACHE_LINE - 1) & ~(CACHE_LINE - 1)


cdef inline void count_work(Context* context, double work) noexcept nogil:
    """Lets Python handle Ctrl-C, even if `work` is far too low. For the calling thread only."""
    context.work_done += work
    if context.work_done > 1e6:
        check_signals(context)


cdef inline bint has_to_stop(Context* context, Py_ssize_t chunk) noexcept nogil:
    """Python would not have gone on past an error in an earlier chunk."""
    return context.cancelled or (context.fault.describe != NULL and context.fault.chunk < chunk)


cdef inline int raise_any_error(Context* context) except -1 nogil:
    """That of a signal handler, or the fault that a kernel has found."""
    if context.cancelled:
        return raise_pending_error()
    if context.fault.describe:
        with gil:
            raise (<object>context.fault.describe)(context.fault.value)
    return 0
