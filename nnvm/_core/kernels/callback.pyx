"""A step of a program that takes the GIL and calls a Python function of arrays."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF, PyTypeObject
from numpy cimport npy_intp

from nnvm._core.runtime.program cimport ArrayLayout
from nnvm._core.runtime.task cimport Context, Task, raise_pending_error

import contextvars
import traceback

import numpy as np

from nnvm._support.context import ACTIVE_TRACE
from nnvm.errors import ERROR_WATCHER, DTypeError, ShapeError

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject* subtype, cnp.dtype descr, int rank, npy_intp* shape, npy_intp* strides,
        void* data, int flags, void* parent,
    )


@cython.final
cdef class PythonCall:
    """What an operator gives as its kernel, to have a function called on whole arrays.

    The program's memory does not outlive the call. So unless the function is known to keep no
    reference, it gets copies.
    """

    def __cinit__(self, function, bint copies_inputs=True):
        self.function, self.copies_inputs = function, copies_inputs


@cython.final
cdef class Callback(Task):
    """Each input and output is `(buffer, offset, layout)`. `blame` makes an error name the node."""

    def __cinit__(self, PythonCall call not None, list inputs, list outputs, blame, double work):
        self.call, self.inputs, self.outputs, self.blame = call, inputs, outputs, blame
        self.work = work
        cdef ArrayLayout layout
        for buffer, offset, layout in inputs + outputs:
            self.touch(buffer, offset, layout.dtype.itemsize, layout.shape, layout.strides)

    cdef int run(self, char** buffers, Context* context) except -1 nogil:
        with gil:
            return self.call_function(buffers)

    cdef int call_function(self, char** buffers) except -1:
        raise_pending_error()  # that of a borrowed loop, with which Python must not be entered
        cdef list arguments = [_view(buffers, place, 0) for place in self.inputs]
        if self.call.copies_inputs:
            arguments = [array.copy() for array in arguments]
        try:
            results = contextvars.copy_context().run(_call_quietly, self.call.function, arguments)
        except BaseException as error:
            if not self.call.copies_inputs:
                traceback.clear_frames(error.__traceback__)
            raise
        if len(self.outputs) == 1:
            results = (results,)
        elif not isinstance(results, (tuple, list)) or len(results) != len(self.outputs):
            raise self.blame(ShapeError(f"the function must give {len(self.outputs)} results"))
        for result, place in zip(results, self.outputs):
            result, layout = np.asarray(result), <ArrayLayout>place[2]
            if result.shape != layout.shape:
                message = f"the function gave the shape {result.shape}, and its rule {layout.shape}"
                raise self.blame(ShapeError(message))
            if not np.can_cast(result.dtype, layout.dtype, "same_kind"):
                message = f"the function gave {result.dtype}, and its rule {layout.dtype}"
                raise self.blame(DTypeError(message))
            cnp.PyArray_CopyInto(_view(buffers, place, cnp.NPY_ARRAY_WRITEABLE), result)
        return 0


def _call_quietly(function, list arguments):
    """With the caller's settings, but so that a compiled function inside does not join a trace."""
    ACTIVE_TRACE.set(None)
    ERROR_WATCHER.set(None)
    with np.errstate(all="ignore"):
        return function(*arguments)


cdef cnp.ndarray _view(char** buffers, place, int flags):
    cdef ArrayLayout layout = place[2]
    cdef char* data = buffers[<Py_ssize_t>place[0]] + <npy_intp>place[1]
    Py_INCREF(layout.dtype)  # the array takes this reference over
    return PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray, layout.dtype, layout.rank, layout.sizes,
        layout.sizes + layout.rank, data, flags, NULL,
    )
