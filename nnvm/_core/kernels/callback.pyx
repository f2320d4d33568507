"""A step of a program that takes the GIL and calls a Python function of arrays."""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport get_value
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
    object PyArray_Scalar(void* data, cnp.dtype descr, void* base)


cdef object _active_trace = ACTIVE_TRACE


@cython.final
cdef class PythonCall:
    """What an operator gives as its kernel, to have a function called on whole arrays.

    The program's memory does not outlive the call. So unless the function is known to keep no
    reference, it gets copies. One that `is_statement` is the user's own line: it runs under the
    caller's settings, and gets scalars as such. One that `is_conditional` runs only if its first
    input is true.
    """

    def __cinit__(
        self, function, bint copies_inputs=True, bint is_statement=False, bint is_conditional=False
    ):
        self.function, self.copies_inputs, self.is_statement = function, copies_inputs, is_statement
        self.is_conditional = is_conditional


@cython.final
cdef class Callback(Task):
    """Each input and output is `(buffer, offset, layout)`. `blame` makes an error name the node."""

    def __cinit__(self, PythonCall call not None, list inputs, list outputs, blame, double work):
        self.call, self.inputs, self.outputs, self.blame = call, inputs, outputs, blame
        self.work = work
        if call.is_conditional:
            self.work, (self.flag_buffer, self.flag_offset, _) = 0, inputs[0]
        cdef ArrayLayout layout
        for buffer, offset, layout in inputs + outputs:
            self.touch(buffer, offset, layout.dtype.itemsize, layout.shape, layout.strides)

    cdef int run(self, char** buffers, Context* context) except -1 nogil:
        if self.call.is_conditional and not buffers[self.flag_buffer][self.flag_offset]:
            return 0
        with gil:
            return self.call_function(buffers)

    cdef int call_function(self, char** buffers) except -1:
        raise_pending_error()  # that of a borrowed loop, with which Python must not be entered
        if self.call.is_statement:
            return _run_statement(self, buffers)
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


cdef int _run_statement(Callback task, char** buffers) except -1:
    """The function gives a tuple, whose items are sure to fit."""
    cdef list arguments = [_value(buffers, place) for place in task.inputs]
    if get_value(_active_trace) is None:
        results = task.call.function(*arguments)
    else:
        results = contextvars.copy_context().run(_call_untraced, task.call.function, arguments)
    for position, place in enumerate(task.outputs):
        _view(buffers, place, cnp.NPY_ARRAY_WRITEABLE)[...] = results[position]
    return 0


cdef object _value(char** buffers, place):
    cdef ArrayLayout layout = place[2]
    if layout.rank:
        return _view(buffers, place, 0).copy()
    return PyArray_Scalar(buffers[<Py_ssize_t>place[0]] + <npy_intp>place[1], layout.dtype, NULL)


def _call_untraced(function, list arguments):
    """So that a compiled function inside does not join a trace."""
    ACTIVE_TRACE.set(None)
    ERROR_WATCHER.set(None)
    return function(*arguments)


def _call_quietly(function, list arguments):
    with np.errstate(all="ignore"):
        return _call_untraced(function, arguments)


cdef cnp.ndarray _view(char** buffers, place, int flags):
    cdef ArrayLayout layout = place[2]
    cdef char* data = buffers[<Py_ssize_t>place[0]] + <npy_intp>place[1]
    Py_INCREF(layout.dtype)  # the array takes this reference over
    return PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray, layout.dtype, layout.rank, layout.sizes,
        layout.sizes + layout.rank, data, flags, NULL,
    )
