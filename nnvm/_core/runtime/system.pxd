cimport cython
from libc.stdint cimport int64_t, uint32_t


cdef extern from "system.h" nogil:
    int64_t monotonic_nanoseconds "nnvm_now"()
    void yield_processor "nnvm_yield"()
    uint32_t float_mode "nnvm_float_mode"()
    void set_float_mode "nnvm_set_float_mode"(uint32_t mode)
    void advise_huge_pages "nnvm_advise_huge_pages"(void* start, size_t size)


@cython.final
cdef class ExecutableMemory:
    cdef readonly size_t address, size
