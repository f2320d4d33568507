"""The task that runs a function of the loop IR, once for each of its chunks."""

cimport cython
from libc.stdint cimport int64_t

from nnvm._core.runtime.task cimport (
    ARENA,
    SCRATCH,
    Context,
    Task,
    count_work,
    has_to_stop,
    raise_any_error,
    raise_pending_error,
)
from nnvm._core.runtime.thread_pool cimport MAX_CHUNKS, run_chunks, threads_for

from nnvm.errors import as_our_error


cdef enum:
    SHARED_WORK = 100_000
    CHUNK_WORK = 25_000
    CHUNKS_OF_A_THREAD = 32  # as rounds may differ in their work


cdef struct Job:
    void* loop
    char** buffers
    Context* context
    Rounds rounds
    int64_t chunk_rounds
    double chunk_work


@cython.final
cdef class Loop(Task):
    """`entry` is machine code or the interpreter, and `owners` keeps alive all that it uses.

    The frame is the thread's scratch memory, unless the function runs tasks that need that.
    One that `may_raise` calls a borrowed loop, which can leave a Python error.

    With a `granule`, its chunks are parts of the `Rounds` at `range_offset` in the arena, and each
    thread has `private_bytes` before its frame.
    """

    def __cinit__(self):
        self.owners, self.chunks, self.frame_buffer = [], 1, SCRATCH

    cdef int run(self, char** buffers, Context* context) except -1 nogil:
        cdef Job job = Job(<void*>self, buffers, context, Rounds(0, 0, 0), 0, 0)
        cdef int threads, chunks = self.chunks
        cdef double work = self.work
        if self.granule:
            job.rounds = (<Rounds*>(buffers[ARENA] + self.range_offset))[0]
            work = (<double>job.rounds.stop - job.rounds.start) * job.rounds.work
            chunks = _share_rounds(&job, work, self.granule)
        with cython.cdivision(True):
            job.chunk_work = work / chunks
        if chunks == 1:
            _run_chunk(&job, 0, 0)
        else:
            threads = 1 if self.may_raise else threads_for(work, context.threads)
            run_chunks(_run_chunk, &job, chunks, threads, context)
        if self.may_raise:
            with gil:
                _raise_kernel_error()
        return raise_any_error(context)


@cython.cdivision(True)
cdef int _share_rounds(Job* job, double work, int64_t granule) noexcept nogil:
    """Returns the count of chunks."""
    if work < SHARED_WORK or job.context.threads == 1 or work > 2.0**62:
        return 1
    cdef int64_t rounds = job.rounds.stop - job.rounds.start
    cdef int64_t chunks = <int64_t>min(work / CHUNK_WORK, CHUNKS_OF_A_THREAD * job.context.threads)
    job.chunk_rounds = ((rounds - 1) // (min(chunks, MAX_CHUNKS) * granule) + 1) * granule
    return (rounds - 1) // job.chunk_rounds + 1


cdef _raise_kernel_error():
    try:
        raise_pending_error()
    except ValueError as error:
        raise as_our_error(error) from None


cdef inline void _run_chunk(void* argument, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef char* memory = job.buffers[(<Loop>job.loop).frame_buffer] + (<Loop>job.loop).frame_offset
    memory += thread * job.context.scratch_bytes
    cdef Frame* frame = <Frame*>(memory + (<Loop>job.loop).private_bytes)
    cdef int64_t start = job.rounds.start + chunk * job.chunk_rounds, stop = job.rounds.stop
    if job.chunk_rounds:
        stop = start + min(stop - start, job.chunk_rounds)
    if has_to_stop(job.context, chunk):
        return
    frame[0] = Frame(job.buffers, chunk, POLL_BUDGET, start, stop, memory, job.context, thread == 0)
    (<Loop>job.loop).entry(frame, (<Loop>job.loop).data)
    if thread == 0:
        count_work(job.context, job.chunk_work)
