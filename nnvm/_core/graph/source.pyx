"""Finds the line of the user's program that is running."""

cimport cython
from cpython.ref cimport PyObject

import linecache
import os

import numpy as np


cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    ctypedef struct PyCodeObject
    PyFrameObject* PyEval_GetFrame()
    int PyFrame_GetLasti(PyFrameObject* frame)
    int PyCode_Addr2Line(PyCodeObject* code, int offset)


cdef tuple _LIBRARY_FOLDERS = ()
cdef str _PYTHON_FOLDER = os.path.join(os.path.dirname(linecache.__file__), "")
cdef tuple _INSTALLED = (_PYTHON_FOLDER + "site-packages", _PYTHON_FOLDER + "dist-packages")


def set_package_folder(str folder):
    """Frames in this folder, like those in NumPy's and in SciPy's beside it, are not the user's."""
    global _LIBRARY_FOLDERS
    numpy = os.path.dirname(np.__file__)
    scipy = os.path.join(os.path.dirname(numpy), "scipy")
    _LIBRARY_FOLDERS = (folder + os.sep, numpy + os.sep, scipy + os.sep)


@cython.final
@cython.no_gc
cdef class Source:
    """A place in a program. The line is looked up only when someone reads it."""

    cdef object code
    cdef int offset

    @property
    def filename(self):
        return self.code.co_filename

    @property
    def function(self):
        return self.code.co_name

    @property
    def line(self):
        return PyCode_Addr2Line(<PyCodeObject*>self.code, self.offset)

    def __str__(self):
        return f"{self.filename}:{self.line}"

    def quote(self):
        """The place and, where the file can be read, the text of its line."""
        text = linecache.getline(self.filename, self.line).strip()
        return f"  at {self}\n    {text}" if text else f"  at {self}"


cdef bint _is_library(str filename):
    if filename.startswith(_LIBRARY_FOLDERS) or filename.startswith("<frozen "):
        return True
    if filename.startswith("nnvm/_core/"):  # as tracebacks name our compiled modules
        return True
    return filename.startswith(_PYTHON_FOLDER) and not filename.startswith(_INSTALLED)


def user_source():
    """The innermost running line outside nnvm, NumPy, SciPy and Python's library, or None."""
    cdef PyObject* innermost = <PyObject*>PyEval_GetFrame()
    cdef Source source
    frame = <object>innermost if innermost else None
    while frame is not None:
        code = frame.f_code
        if not _is_library(code.co_filename):
            source = Source.__new__(Source)
            source.code = code
            source.offset = PyFrame_GetLasti(<PyFrameObject*>frame)
            return source
        frame = frame.f_back
    return None


def source_of_error(BaseException error not None, code):
    """The innermost line of the user's that it has passed, or else the first one of `code`."""
    cdef Source source = Source.__new__(Source)
    source.code, source.offset = code, -1
    link = error.__traceback__
    while link is not None:
        if not _is_library(link.tb_frame.f_code.co_filename):
            source.code, source.offset = link.tb_frame.f_code, link.tb_lasti
        link = link.tb_next
    return None if source.code is None else source
