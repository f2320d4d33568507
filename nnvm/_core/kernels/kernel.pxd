cimport cython
from numpy cimport npy_intp


ctypedef void (*InnerLoop)(
    char** args, const npy_intp* dimensions, const npy_intp* steps, void* data
) noexcept nogil


@cython.final
cdef class Kernel:
    cdef InnerLoop function
    cdef void* data
    cdef object owner
    cdef readonly str name
    cdef readonly int results
    cdef readonly bint may_raise, reports
    cdef readonly tuple core_ranks
    cdef readonly tuple core_sizes
    cdef readonly double core_work


cdef Kernel new_kernel(InnerLoop function, void* data, owner)
