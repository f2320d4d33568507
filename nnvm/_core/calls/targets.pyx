"""What each call does with the arrays of its caller that the function writes to."""

cimport numpy as cnp
from cpython.ref cimport Py_INCREF, PyTypeObject
from numpy cimport npy_intp

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject* subtype, cnp.dtype descr, int rank, npy_intp* shape, npy_intp* strides,
        void* data, int flags, void* parent,
    )


cdef (char*, char*) _extent(cnp.ndarray array) noexcept:
    cdef char* low = <char*>cnp.PyArray_DATA(array)
    cdef char* high = low + cnp.PyArray_ITEMSIZE(array)
    cdef npy_intp reach
    for dim in range(cnp.PyArray_NDIM(array)):
        reach = cnp.PyArray_STRIDE(array, dim) * (cnp.PyArray_DIM(array, dim) - 1)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


def is_plainly_apart(cnp.ndarray target not None, *others):
    """Whether it is writeable and contiguous, and none of the others comes near it."""
    if not (cnp.PyArray_ISWRITEABLE(target) and cnp.PyArray_ISONESEGMENT(target)):
        return False
    low, high = _extent(target)
    for other in others:
        start, end = _extent(<cnp.ndarray?>other)
        if start < high and low < end:
            return False
    return True


cpdef cnp.ndarray window_at(cnp.ndarray array, tuple window, tuple shape):
    """A view. For each dimension of the array, the window has `(axis, start, step)`."""
    cdef npy_intp sizes[64]
    cdef npy_intp strides[64]
    cdef char* data = <char*>cnp.PyArray_DATA(array)
    cdef npy_intp axis, start, step
    cdef int dim
    for dim in range(len(shape)):
        sizes[dim], strides[dim] = shape[dim], 0
    for dim in range(cnp.PyArray_NDIM(array)):
        axis, start, step = window[dim]
        data += start * cnp.PyArray_STRIDE(array, dim)
        if axis >= 0:
            strides[axis] += step * cnp.PyArray_STRIDE(array, dim)
    Py_INCREF(array.descr)  # the view takes this reference over, and the next
    cdef cnp.ndarray view = PyArray_NewFromDescr(
        <PyTypeObject*>cnp.ndarray, array.descr, len(shape), sizes, strides, data,
        cnp.PyArray_FLAGS(array) & cnp.NPY_ARRAY_WRITEABLE, NULL,
    )
    cnp.set_array_base(view, array)
    return view


def write_window(cnp.ndarray target not None, tuple window, tuple shape, contents):
    """Without a window, to the whole array."""
    if contents is not target:  # or else the program has written there itself
        (target if window is None else window_at(target, window, shape))[...] = contents
