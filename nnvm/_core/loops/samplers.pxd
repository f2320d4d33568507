cimport cython

cdef enum:
    # The words of a call's argument: the stream, where the draws go, their count, the parameters.
    FIRST_PARAMETER = 3
    STATE_FIELD = 16  # of a stream
    LAYERS = 256  # of the ziggurat


@cython.final
cdef class Sampler:
    cdef readonly str name
    cdef size_t callout
    cdef void* function
    cdef bint is_inlined
    cdef readonly object tables
