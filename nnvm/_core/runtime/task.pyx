"""The steps that a program is made of."""

from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.exc cimport PyErr_Occurred
from libc.stdint cimport int64_t
from numpy cimport npy_intp

from nnvm._core.runtime.system cimport monotonic_nanoseconds


cdef extern from "Python.h":
    int PyErr_CheckSignals()  # declared so that an error stays pending


cdef enum:
    # Taking the GIL from a busy thread takes 5 ms.
    NANOSECONDS_BETWEEN_CHECKS = 100_000_000


cdef class Task:
    """Something to do on a program's buffers, without the GIL.

    `work` estimates its time in additions, about 0.1 ns each. `reach` holds the range of bytes that
    it touches in each buffer, for the program to check.
    """

    def __cinit__(self):
        self.reach, self._memory = {}, []

    cdef int run(self, char** buffers, Context* context) except -1 nogil:
        return 0

    cdef touch(self, Py_ssize_t buffer, offset, itemsize, tuple extents, tuple strides):
        """Adds an array to `reach`, and returns its range of bytes."""
        low, high = offset, offset + itemsize
        for extent, stride in zip(extents, strides, strict=True):
            if extent == 0:
                return offset, offset
            if stride < 0:
                low += (extent - 1) * stride
            elif stride:
                high += (extent - 1) * stride
        known_low, known_high = self.reach.get(buffer, (low, high))
        self.reach[buffer] = (min(low, known_low), max(high, known_high))
        return low, high

    cdef void* allocate(self, Py_ssize_t count, size_t size) except NULL:
        """Zeros that live as long as the task."""
        block = bytearray(max(count, 1) * size)
        self._memory.append(block)
        return PyByteArray_AS_STRING(block)

    cdef npy_intp* copy_integers(self, values) except NULL:
        cdef npy_intp* copy = <npy_intp*>self.allocate(len(values), sizeof(npy_intp))
        cdef Py_ssize_t position
        for position in range(len(values)):
            copy[position] = values[position]
        return copy


cdef void check_signals(Context* context) noexcept nogil:
    """Runs Python's signal handlers, if it is time to."""
    cdef int64_t now = monotonic_nanoseconds(), due = context.signals_due
    context.work_done = 0
    if now < due:
        return
    context.signals_due = now + NANOSECONDS_BETWEEN_CHECKS
    if due == 0:
        return
    with gil:
        if PyErr_Occurred() or PyErr_CheckSignals() < 0:
            context.cancelled = True


cdef int raise_pending_error() except -1 nogil:
    with gil:
        return -1 if PyErr_Occurred() else 0
