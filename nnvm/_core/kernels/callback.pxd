cimport cython

from nnvm._core.runtime.task cimport Task


@cython.final
cdef class PythonCall:
    cdef readonly object function
    cdef readonly bint copies_inputs, is_statement, is_conditional


@cython.final
cdef class Callback(Task):
    cdef PythonCall call
    cdef object blame
    cdef list inputs, outputs
    cdef Py_ssize_t flag_buffer, flag_offset

    cdef int call_function(self, char** buffers) except -1
