"""What a function of the loop IR can call: kernels, tasks, signal handlers and the C library."""

cimport cython
cimport libc.math as libm
from libc.stdint cimport int64_t
from numpy cimport npy_intp

from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.loops.ir cimport zeros
from nnvm._core.runtime.growing cimport Rows, grow
from nnvm._core.runtime.loop cimport POLL_BUDGET, Frame
from nnvm._core.runtime.task cimport Context, Fault, Task, count_work, has_to_stop


cdef extern from "atomics.h" nogil:
    void store "nnvm_store"(void* word, int64_t value)
    bint replace "nnvm_replace"(void* word, int64_t expected, int64_t value)

cdef extern from "<complex.h>" nogil:
    double complex cexp(double complex)


@cython.final
cdef class KernelCall:
    """A kernel with its steps. The argument of the call is a count, and then the pointers."""

    def __cinit__(self, Kernel kernel not None, list steps not None):
        sizes = (0, *kernel.core_sizes)
        steps = [0, *steps] if kernel.reports else steps
        self.kernel, self.memory = kernel, []
        self.sizes = <npy_intp*>zeros(self.memory, (len(sizes) + len(steps)) * sizeof(npy_intp))
        self.steps, self.count = self.sizes + len(sizes), len(sizes)
        for position, number in enumerate((*sizes, *steps)):
            self.sizes[position] = number

    def __repr__(self):
        return self.kernel.name or "kernel"


cdef bint call_kernel(void* call, char* argument, Frame* frame) noexcept nogil:
    cdef npy_intp sizes[32]
    cdef int position
    cdef char** pointers = <char**>argument + 1
    sizes[0] = (<int64_t*>argument)[0]
    for position in range(1, min((<KernelCall>call).count, 32)):
        sizes[position] = (<KernelCall>call).sizes[position]
    if (<KernelCall>call).kernel.reports:
        pointers -= 1
        pointers[0] = <char*>&frame.context.fault
    (<KernelCall>call).kernel.function(
        pointers, sizes, (<KernelCall>call).steps, (<KernelCall>call).kernel.data
    )
    return (<KernelCall>call).kernel.reports and frame.context.fault.describe != NULL


cdef int _run(void* task, char** buffers, void* frame) except -1 nogil:
    return (<Task>task).run(buffers, (<Frame*>frame).context)


ctypedef int (*Unchecked)(void* task, char** buffers, void* frame) noexcept nogil


cdef bint run_task(void* task, char* argument, Frame* frame) noexcept nogil:
    # Through this type, the error of a task stays pending until the loop has ended.
    cdef Unchecked run = <Unchecked><void*>_run
    if run(task, frame.buffers, frame) < 0:
        frame.context.cancelled = True
    return frame.context.cancelled


cdef bint poll(void* data, char* argument, Frame* frame) noexcept nogil:
    frame.budget = POLL_BUDGET
    if frame.is_caller:
        count_work(frame.context, POLL_BUDGET)
    return has_to_stop(frame.context, frame.chunk)


cdef object _describe_no_memory = lambda _: MemoryError("a list or a log has outgrown the memory")


cdef bint grow_rows(void* data, char* rows, Frame* frame) noexcept nogil:
    if grow(<Rows*>rows):
        return False
    frame.context.fault = Fault(<void*>_describe_no_memory, 0, 0)
    return True


cdef bint report_fault(void* describe, char* argument, Frame* frame) noexcept nogil:
    cdef const Lanes* lanes = <Lanes*>argument
    cdef int lane = 0
    while lane + 1 < lanes.count and lanes.masks[lane * lanes.mask_size]:
        lane += 1
    cdef Context* context = frame.context
    while not replace(&context.fault_lock, 0, 1):
        pass
    # Whichever thread comes first, the earliest chunk is reported.
    if context.fault.describe == NULL or frame.chunk < context.fault.chunk:
        context.fault = Fault(describe, (<int64_t*>lanes.values)[lane], frame.chunk)
    store(&context.fault_lock, 0)
    return True


cdef bint fall_back(void* function, char* argument, Frame* frame) noexcept nogil:
    cdef const Lanes* lanes = <Lanes*>argument
    cdef int lane
    for lane in range(lanes.count):
        if lanes.masks[lane * lanes.mask_size]:
            continue
        if lanes.size == 8:
            (<double*>lanes.values)[lane] = _call_library(
                <size_t>function, (<double*>lanes.x)[lane], (<double*>lanes.y)[lane]
            )
        else:
            (<float*>lanes.values)[lane] = <float>_call_library(
                <size_t>function, (<float*>lanes.x)[lane], (<float*>lanes.y)[lane]
            )
    return False


cdef double _tanh(double x) noexcept nogil:
    """glibc's `tanh` errs by more than 2 ULP."""
    cdef long double growth = libm.expm1(40 if libm.fabs(x) > 20 else 2 * libm.fabs(x))
    with cython.cdivision(True):
        return libm.copysign(<double>(growth / (growth + 2)), x)


ctypedef double (*Unary)(double x) noexcept nogil

# In the order of `Library`.
cdef Unary[16] _UNARY = [
    libm.exp, libm.exp2, libm.expm1, libm.log, libm.log1p, libm.log2, libm.log10, libm.sin,
    libm.cos, libm.tan, libm.asin, libm.acos, libm.sinh, libm.cosh, _tanh, libm.erf,
]


cdef double _call_library(size_t function, double x, double y) noexcept nogil:
    cdef double complex z
    if function < Library.POW:
        return _UNARY[function](x)
    if function == Library.POW:
        return libm.pow(x, y)
    if function == Library.ATAN2:
        return libm.atan2(x, y)
    if function == Library.HYPOT:
        return libm.hypot(x, y)
    if function == Library.REMAINDER:
        x = libm.fmod(x, y)
        return libm.copysign(0, y) if x == 0 else x + y if (x < 0) != (y < 0) else x
    (<double*>&z)[0], (<double*>&z)[1] = x, y
    z = cexp(z)
    return z.real if function == Library.CEXP_REAL else z.imag
