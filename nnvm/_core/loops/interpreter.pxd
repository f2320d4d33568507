cimport cython

from nnvm._core.loops.ir cimport Function
from nnvm._core.runtime.loop cimport Frame


@cython.final
cdef class Interpreter:
    cdef Function function
    cdef Py_ssize_t* offsets
    cdef list memory
    cdef readonly Py_ssize_t frame_bytes


cdef void interpret(Frame* frame, void* interpreter) noexcept nogil
