cimport cython
cimport numpy as cnp

from nnvm._core.graph.node cimport Handle


@cython.final
@cython.no_gc
cdef class Memory:
    cdef void* first_saved
    cdef bint is_shared
    cdef Py_ssize_t version, holders

    cdef int copy_saved(self) except -1


@cython.final
@cython.no_gc
cdef class Saved:
    cdef object value
    cdef Memory memory
    cdef void* previous
    cdef void* following

    cdef void unlink(self) noexcept


cdef class Origin:
    cdef bint is_tracked(self) noexcept
    cdef bint varies(self, int port) noexcept
    cdef bint has_ended(self) noexcept


@cython.no_gc_clear
cdef class Storage(Handle):
    cdef cnp.ndarray data
    cdef Memory memory
    cdef readonly Origin _origin
    cdef readonly int _port
    cdef Py_ssize_t version
    cdef object whole

    cdef Memory own_memory(self)
    cdef void join(self, Memory memory) noexcept
    cdef bint is_stale(self) noexcept
    cdef bint is_tracked(self) except -1
    cdef bint lacks_history(self) except -1
    cpdef _set_origin(self, Origin origin, int port)
    cpdef _before_write(self)


cpdef Storage wrap(value)
cdef Saved save(value)
