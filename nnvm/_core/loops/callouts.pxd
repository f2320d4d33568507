cimport cython
from libc.stdint cimport int64_t
from numpy cimport npy_intp

from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.runtime.loop cimport Frame

# Returns whether the function has to end.
ctypedef bint (*Callout)(void* data, char* argument, Frame* frame) noexcept nogil


cpdef enum Library:
    EXP
    EXP2
    EXPM1
    LOG
    LOG1P
    LOG2
    LOG10
    SIN
    COS
    TAN
    ASIN
    ACOS
    SINH
    COSH
    TANH
    ERF
    POW
    ATAN2
    HYPOT
    REMAINDER  # with the sign of the divisor, as in Python
    CEXP_REAL
    CEXP_IMAG


# What a CHECK or FALLBACK hands over. Truth values are `mask_size` bytes apart.
cdef struct Lanes:
    char* masks
    char* values
    char* x
    char* y
    int count, size, mask_size


@cython.final
cdef class KernelCall:
    cdef Kernel kernel
    cdef int count
    cdef npy_intp* sizes
    cdef npy_intp* steps
    cdef list memory


cdef bint call_kernel(void* call, char* argument, Frame* frame) noexcept nogil
cdef bint run_task(void* task, char* argument, Frame* frame) noexcept nogil
cdef bint grow_rows(void* data, char* rows, Frame* frame) noexcept nogil
cdef bint poll(void* data, char* argument, Frame* frame) noexcept nogil
cdef bint report_fault(void* describe, char* lanes, Frame* frame) noexcept nogil
cdef bint fall_back(void* function, char* lanes, Frame* frame) noexcept nogil
