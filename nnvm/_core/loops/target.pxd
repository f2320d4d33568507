cimport cython


@cython.final
cdef class Target:
    cdef readonly str level
    cdef readonly int vector_bytes, vector_registers
    cdef readonly bint is_interpreted, masks_bytes
