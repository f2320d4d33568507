cimport cython

from nnvm._core.loops.builder cimport Builder
from nnvm._core.runtime.loop cimport Loop
from nnvm._core.runtime.task cimport Task
from nnvm._core.schedule.address_space cimport AddressSpace


@cython.final
cdef class Emitter:
    cdef Builder builder
    cdef AddressSpace memory
    cdef Loop loop
    cdef dict pointers, held
    cdef bint runs_tasks

    cdef int field(self, Py_ssize_t offset) except -1
    cdef int pointer(self, Py_ssize_t buffer) except -1
    cdef int read(self, Py_ssize_t buffer, Py_ssize_t offset, int type) except -1
    cdef int write(self, Py_ssize_t buffer, Py_ssize_t offset, int value) except -1
    cdef int hold(self, Py_ssize_t buffer, Py_ssize_t offset, int value, bint is_dirty) except -1
    cdef int sync(self, Py_ssize_t buffer, low, high, int action) except -1
    cdef int sync_all(self) except -1
    cdef int call(self, size_t callout, callee, int argument) except -1
    cdef int call_task(self, Task task) except -1
    cdef int poll(self, int work) except -1
    cdef int spend(self, double work) except -1
    cdef int _sync_line(self, tuple key, low, high, int action) except -1


cdef enum:
    # What `sync` does to the items that are held.
    WRITE_BACK = 1
    FORGET = 2
