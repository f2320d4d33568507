cimport cython


@cython.final
cdef class Tape:
    cdef list _instructions

    cpdef bint run(self, list values, tuple args=*, dict kwargs=*) except -1
    cdef bint _replay(self, list values, tuple args, dict kwargs, list recorded) except -1
