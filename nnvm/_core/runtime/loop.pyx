"""The task that runs a function of the loop IR, once for each of its chunks."""

cimport cython

from nnvm._core.runtime.task cimport (
    SCRATCH,
    Context,
    Task,
    count_work,
    raise_any_error,
    raise_pending_error,
)
from nnvm._core.runtime.thread_pool cimport run_chunks, threads_for

from nnvm.errors import as_our_error


cdef struct Job:
    void* loop
    char** buffers
    Context* context


@cython.final
cdef class Loop(Task):
    """`entry` is machine code or the interpreter, and `owners` keeps alive all that it uses.

    The frame is the thread's scratch memory, unless the function runs tasks that need that.
    One that `may_raise` calls a borrowed loop, which can leave a Python error.
    """

    def __cinit__(self):
        self.owners, self.chunks, self.frame_buffer = [], 1, SCRATCH

    cdef int run(self, char** buffers, Context* context) except -1 nogil:
        cdef Job job = Job(<void*>self, buffers, context)
        cdef int threads
        if self.chunks == 1:
            _run_chunk(&job, 0, 0)
        else:
            threads = 1 if self.may_raise else threads_for(self.work, context.threads)
            run_chunks(_run_chunk, &job, self.chunks, threads, context)
        if self.may_raise:
            with gil:
                _raise_kernel_error()
        return raise_any_error(context)


cdef _raise_kernel_error():
    try:
        raise_pending_error()
    except ValueError as error:
        raise as_our_error(error) from None


cdef inline void _run_chunk(void* argument, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef Job* job = <Job*>argument
    cdef char* memory = job.buffers[(<Loop>job.loop).frame_buffer] + (<Loop>job.loop).frame_offset
    cdef Frame* frame = <Frame*>(memory + thread * job.context.scratch_bytes)
    if job.context.cancelled:
        return
    frame[0] = Frame(job.buffers, chunk, POLL_BUDGET, job.context, thread == 0)
    (<Loop>job.loop).entry(frame, (<Loop>job.loop).data)
    if thread == 0:
        with cython.cdivision(True):
            count_work(job.context, (<Loop>job.loop).work / (<Loop>job.loop).chunks)
