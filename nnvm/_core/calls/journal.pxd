cimport cython


@cython.final
cdef class Journal:
    cdef readonly tuple args
    cdef readonly dict kwargs, lent
    cdef readonly list entries, managers
    cdef readonly Py_ssize_t position
    cdef dict _generators
    cdef Py_ssize_t _bars, _drawn_bars, _bytes

    cpdef bint is_replaying(self)
    cpdef tuple replay(self, callee)
    cpdef record(self, step, callee, tuple outcome, bint may_draw)
    cpdef save_generator(self, generator)
