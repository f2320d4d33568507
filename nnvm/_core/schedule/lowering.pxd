cimport cython

from nnvm._core.backend.compiler cimport Compiler
from nnvm._core.runtime.task cimport Task
from nnvm._core.schedule.address_space cimport AddressSpace, Layout
from nnvm._core.schedule.emitter cimport Emitter
from nnvm._core.schedule.nest cimport Nest
from nnvm._core.schedule.routines cimport Routines


@cython.final
cdef class Lowering:
    cdef AddressSpace memory
    cdef Compiler compiler
    cdef Emitter emitter
    cdef Routines routines
    cdef object lower_call
    cdef list tasks
    cdef dict known_forms
    cdef int depth
    cdef bint is_in_thread

    cdef add_steps(self, Layout layout)
    cdef add(self, job)
    cdef add_nest(self, Nest nest)
    cdef Emitter open_function(self)
    cdef close_function(self)
    cdef release(self, Py_ssize_t used_bytes)
    cdef Task _compile(self, Emitter emitter)
