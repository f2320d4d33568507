"""The memory of eager arrays, and how the values that a recording has saved survive writes to it.

A saved value is copied at the last moment: when its memory is written to, or handed to NumPy.
"""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport get_value

from nnvm._core.graph.node cimport Handle

import weakref

import numpy as np

from nnvm._support.context import ACTIVE_TRACE
from nnvm.errors import TraceError

cnp.import_array()

cdef object _active_trace = ACTIVE_TRACE
cdef type _array_class = Storage
cdef cnp.ndarray _NO_DATA = np.empty(0)


def set_array_class(type kind not None):
    """The subclass of `Storage` that new arrays have."""
    global _array_class
    if not issubclass(kind, Storage):
        raise TypeError("it is not a Storage")
    _array_class = kind


@cython.final
@cython.no_gc
cdef class Memory:
    """What an array and its views have in common.

    `is_shared` says that NumPy may write to it unseen, and `version` counts the other writes.
    `holders` counts the live arrays on it. The saved values on it form a list of borrowed links.
    """

    cdef int copy_saved(self) except -1:
        cdef Saved saved
        while self.first_saved != NULL:
            saved = <Saved>self.first_saved
            saved.value = cnp.PyArray_NewCopy(saved.value, cnp.NPY_KEEPORDER)
            saved.unlink()
        return 0


@cython.final
@cython.no_gc
cdef class Saved:
    """A value as it was when it was recorded. `memory` is None once the value is its own."""

    cdef void unlink(self) noexcept:
        if self.memory is None:
            return
        if self.previous == NULL:
            self.memory.first_saved = self.following
        else:
            (<Saved>self.previous).following = self.following
        if self.following != NULL:
            (<Saved>self.following).previous = self.previous
        self.memory = None

    def __dealloc__(self):
        self.unlink()


cdef Saved save(value):
    cdef Saved saved = Saved.__new__(Saved)
    cdef Memory memory = None
    if isinstance(value, Storage):
        memory, value = (<Storage>value).own_memory(), (<Storage>value).data
    if memory is not None and not memory.is_shared:
        saved.memory, saved.following = memory, memory.first_saved
        if memory.first_saved != NULL:
            (<Saved>memory.first_saved).previous = <void*>saved
        memory.first_saved = <void*>saved
    elif cnp.PyArray_Check(value):
        value = cnp.PyArray_NewCopy(value, cnp.NPY_KEEPORDER)
    saved.value = value
    return saved


cdef class Origin:
    """Where an array's value came from, as far as recordings know."""

    cdef bint is_tracked(self) noexcept:
        return False

    cdef bint varies(self, int port) noexcept:
        return False

    cdef bint has_ended(self) noexcept:
        return False


@cython.no_gc_clear
cdef class Storage(Handle):
    """The data of an eager array, and its place in a recording: an output `_port` of `_origin`.

    One that was taken out of another array outside any recording refers weakly to that `whole`.
    """

    def __cinit__(self):
        self.data = _NO_DATA

    def __init__(self, cnp.ndarray shared not None):
        if self.data is not _NO_DATA:
            raise TypeError("an array cannot be given other memory")
        self.data = np.ndarray.view(shared, np.ndarray)
        self.own_memory().is_shared = True

    def __dealloc__(self):
        if self.memory is not None:
            self.memory.holders -= 1

    cdef Memory own_memory(self):
        if self.memory is None:
            self.join(Memory.__new__(Memory))
        return self.memory

    cdef void join(self, Memory memory) noexcept:
        self.memory = memory
        memory.holders += 1

    cdef bint is_stale(self) noexcept:
        """Whether it has been written to since it got its origin."""
        return self.memory is not None and self.memory.version != self.version

    cdef bint is_tracked(self) except -1:
        """Whether a recording has to look at it."""
        if self._origin is not None and self._origin.is_tracked():
            return True
        return self.lacks_history()

    cdef bint lacks_history(self) except -1:
        """Whether it is part of an array that has a gradient, which would not get its share."""
        cdef Storage whole = None if self.whole is None else self.whole()
        if whole is None or whole._origin is None:
            return False
        return whole._origin.varies(whole._port) and not whole._origin.has_ended()

    def _take_from(self, Storage source not None):
        """Notes that it is a slice, an element or another view of `source`."""
        self.whole = weakref.ref(source) if source.whole is None else source.whole

    cpdef _set_origin(self, Origin origin, int port):
        self._origin, self._port = origin, port
        if origin is not None and origin.is_tracked():
            self.whole = None
        self.version = 0 if self.memory is None else self.memory.version

    @property
    def _is_tracked(self):
        return self.is_tracked()

    @property
    def _varies(self):
        """Whether a gradient would flow through it."""
        return self._origin is not None and self._origin.varies(self._port) or self.lacks_history()

    @property
    def _lacks_history(self):
        return self.lacks_history()

    @property
    def _has_aliases(self):
        return self.memory is not None and self.memory.holders > 1

    @property
    def _numbers(self):
        """For reading only, and not to be kept. `np.ma` would take anything named `_data`."""
        if get_value(_active_trace) is not None:
            refuse_in_trace()
        return self.data

    @property
    def shape(self):
        return (<object>self.data).shape

    @property
    def dtype(self):
        return (<object>self.data).dtype

    def _protect_saved(self):
        self.own_memory().copy_saved()

    cpdef _before_write(self):
        self.own_memory().copy_saved()
        self.memory.version += 1

    def _exported(self):
        """A NumPy view, which may be written to at any later time."""
        view = self._numbers.view()
        self.own_memory().is_shared = True
        self.memory.copy_saved()
        return view

    def _alias(self, cnp.ndarray view not None):
        """An array with no origin, for a NumPy view of the data."""
        cdef Storage array = wrap(view)
        array.join(self.own_memory())
        return array


def refuse_in_trace():
    raise TraceError(
        "a compiled function cannot use an eager array from outside it, or make one; pass the "
        "array as an argument"
    )


cpdef Storage wrap(value):
    """An eager array for a NumPy scalar, or for an array that nothing else holds."""
    cdef Storage array = <Storage>_array_class.__new__(_array_class)
    array.data = value if cnp.PyArray_CheckExact(value) else cnp.PyArray_FROM_O(value)
    return array
