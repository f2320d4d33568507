"""A small pool of threads that is started on first use and forgotten after a fork.

The caller always works too, and never waits for a chunk that nobody has begun. A caller that
finds the pool taken runs its chunks alone.
"""

from cpython.contextvars cimport get_value
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
    PyThread_type_lock,
)
from libc.stdint cimport int64_t, uint32_t

from nnvm._core.runtime.system cimport (
    float_mode,
    monotonic_nanoseconds,
    set_float_mode,
    yield_processor,
)
from nnvm._core.runtime.task cimport Context, check_signals

from contextvars import ContextVar


cdef extern from "atomics.h" nogil:
    ctypedef int64_t atomic "nnvm_atomic"
    int64_t load "nnvm_load"(atomic* word)
    void store "nnvm_store"(atomic* word, int64_t value)
    void add "nnvm_add"(atomic* word, int64_t count)
    bint replace "nnvm_replace"(atomic* word, int64_t expected, int64_t value)
    void store_fence "nnvm_store_fence"()
    void pause "nnvm_pause"()


cdef enum:
    THREAD_LIMIT = 256
    # Long enough to bridge the Python between two calls, short enough to be idle at once.
    SPIN_NANOSECONDS = 100_000
    WAKING_WORK = 250_000
    CLAIMS_OF_A_THREAD = 4  # for what is left, if they all took as much as the next
    # The ticket packs three 16-bit fields: the thread count, and both ends of the unclaimed chunks.
    FIELD = 16
    FIELD_MASK = 0xFFFF

MAX_THREADS = THREAD_LIMIT

# Set by a caller that is itself one of many threads or processes.
RUNS_ALONE = ContextVar("nnvm.runs_alone", default=False)
cdef object _runs_alone = RUNS_ALONE


cdef struct Worker:
    atomic asleep
    PyThread_type_lock alarm

cdef Worker workers[THREAD_LIMIT]
cdef int started = 1  # the caller is thread 0
cdef int wanted = 1

cdef atomic taken, ticket, finished, last_light_job, light_work
cdef ChunkFunction current_function
cdef void* current_job
cdef uint32_t current_float_mode  # the caller's, which a library such as PyTorch may change


def get_thread_count():
    return wanted


def set_thread_count(int count):
    global wanted
    wanted = max(1, min(count, THREAD_LIMIT))


def forget_workers():
    """For a forked child, which inherits the pool's state and none of its threads."""
    global started
    started = 1
    store(&ticket, 0)
    store(&taken, 0)


cdef int start_workers() except -1:
    """How many threads a job may use. Where the system refuses one, the rest do the work."""
    global started
    if get_value(_runs_alone):
        return 1
    while started < wanted:
        workers[started].alarm = PyThread_allocate_lock()
        if workers[started].alarm == NULL:
            raise MemoryError
        PyThread_acquire_lock(workers[started].alarm, NOWAIT_LOCK)
        store(&workers[started].asleep, 0)
        if <long>PyThread_start_new_thread(_work_forever, <void*><size_t>started) == -1:
            set_thread_count(started)
        else:
            started += 1
    return wanted


cdef int threads_for(double work, int threads) noexcept nogil:
    """Waking a worker takes longer than light work saves, unless more keeps coming."""
    if threads == 1 or work >= WAKING_WORK or not load(&workers[1].asleep):
        return threads
    cdef int64_t now = monotonic_nanoseconds(), total = <int64_t>work
    if now - load(&last_light_job) < SPIN_NANOSECONDS:
        total += load(&light_work)
    store(&last_light_job, now)
    store(&light_work, total)
    return threads if total >= 8 * WAKING_WORK else 1


cdef void run_chunks(
    ChunkFunction function, void* job, int chunks, int threads, Context* context
) noexcept nogil:
    global current_function, current_job, current_float_mode
    cdef int chunk, thread
    cdef int64_t deadline
    threads = min(threads, chunks)
    if threads == 1 or not replace(&taken, 0, 1):
        for chunk in range(chunks):
            function(job, chunk, 0)
        store_fence()
        return
    current_function, current_job, current_float_mode = function, job, float_mode()
    store(&finished, 0)
    store(&ticket, (<int64_t>threads << 2 * FIELD) | (<int64_t>chunks << FIELD))
    for thread in range(1, threads):
        if replace(&workers[thread].asleep, 1, 0):
            PyThread_release_lock(workers[thread].alarm)
    _run_unclaimed(0)
    deadline = monotonic_nanoseconds() + SPIN_NANOSECONDS
    while load(&finished) < chunks:
        pause()
        if monotonic_nanoseconds() > deadline:
            yield_processor()
            check_signals(context)
    store(&taken, 0)


cdef inline bint _has_work(int64_t seen, int thread) noexcept nogil:
    return thread < (seen >> 2 * FIELD) and (seen & FIELD_MASK) < ((seen >> FIELD) & FIELD_MASK)


cdef void _run_unclaimed(int thread) noexcept nogil:
    """Even threads claim from the front and odd ones from the back, so that each keeps to the
    memory it has cached. The job is read only after a claim, which the caller then waits for.

    Each claim moves a line between cores, so the early ones take several chunks.
    """
    cdef int64_t seen = load(&ticket), remaining, front, back, share, chunk, done = 0
    while _has_work(seen, thread):
        front, back = seen & FIELD_MASK, (seen >> FIELD) & FIELD_MASK
        share = max((back - front) // (CLAIMS_OF_A_THREAD * (seen >> 2 * FIELD)), 1)
        if thread % 2 == 0:
            remaining = seen + share
        else:
            remaining, front = seen - (share << FIELD), back - share
        if replace(&ticket, seen, remaining):
            if thread and not done:
                set_float_mode(current_float_mode)
            for chunk in range(front, front + share):
                current_function(current_job, chunk, thread)
            done += share
        seen = load(&ticket)
    if done:
        store_fence()
        add(&finished, done)


cdef void _work_forever(void* argument) noexcept nogil:
    cdef int thread = <int><size_t>argument
    cdef Worker* worker = &workers[thread]
    cdef int64_t deadline
    while True:
        _run_unclaimed(thread)
        deadline = monotonic_nanoseconds() + SPIN_NANOSECONDS
        while not _has_work(load(&ticket), thread) and monotonic_nanoseconds() < deadline:
            pause()
        store(&worker.asleep, 1)
        # Whoever clears the flag decides: if the caller did, it also releases the alarm.
        if not (_has_work(load(&ticket), thread) and replace(&worker.asleep, 1, 0)):
            PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
