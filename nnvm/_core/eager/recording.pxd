cimport cython

from nnvm._core.calls.dispatch cimport Dispatcher
from nnvm._core.calls.storage cimport Origin, Storage


@cython.final
cdef class Leaf(Origin):
    cdef readonly bint is_marked, adds
    cdef readonly Storage grad


cdef class Step:
    cdef readonly Py_ssize_t port_count, tie_slot
    cdef readonly tuple saved_places
    cdef readonly bytes varying
    cdef readonly Operation pullback


@cython.final
cdef class Record(Origin):
    cdef readonly Step step
    cdef readonly list sources, ports
    cdef list saved, given
    cdef unsigned long long serial


@cython.final
cdef class Operation:
    cdef Dispatcher plain, recorded

    cdef object run(self, tuple args, dict kwargs, bint may_record)
    cdef object call(self, tuple args, dict kwargs)
