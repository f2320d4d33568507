"""Kernels, our own and those borrowed from NumPy, under one signature."""

cimport cython
cimport numpy as cnp

import numpy as np

from nnvm.errors import DTypeError

cnp.import_array()
cnp.import_ufunc()


@cython.final
cdef class Kernel:
    """A C function with the signature of a ufunc's inner loop.

    One with core dimensions follows the convention of generalised ufuncs. One that may raise
    leaves a Python error on the thread that called it. One that reports takes the program's `Fault`
    before its operands.
    """

    def __init__(self):
        raise TypeError("kernels come from the functions of this module")

    def with_core(self, tuple ranks not None, tuple sizes not None, double work=0):
        """This kernel for operands whose last `ranks` axes it walks itself.

        `work` counts the elementary steps of one call, if the first size does not.
        """
        cdef Kernel kernel = new_kernel(self.function, self.data, self.owner)
        kernel.may_raise, kernel.reports = self.may_raise, self.reports
        kernel.name, kernel.results = self.name, self.results
        kernel.core_ranks = ranks
        kernel.core_sizes, kernel.core_work = sizes, work
        return kernel


cdef Kernel new_kernel(InnerLoop function, void* data, owner):
    cdef Kernel kernel = Kernel.__new__(Kernel)
    kernel.function = function
    kernel.data = data
    kernel.owner = owner
    kernel.results = 1
    kernel.name = ""
    kernel.core_ranks = kernel.core_sizes = ()
    return kernel


def borrowed_kernel(cnp.ufunc ufunc not None, tuple dtypes not None, bint may_raise=False):
    """The inner loop of `ufunc` for exactly these input and output dtypes."""
    # NumPy's declarations for Cython differ between versions, so Python is asked where it can be.
    cdef object owner = ufunc
    cdef Kernel kernel
    cdef InnerLoop function
    cdef Py_ssize_t loop
    cdef list signatures = owner.types
    for loop in range(len(signatures)):
        function = <InnerLoop><void*>ufunc.functions[loop]
        if function != NULL and _has_dtypes(signatures[loop].replace("->", ""), dtypes):
            kernel = new_kernel(function, ufunc.data[loop] if ufunc.data else NULL, owner)
            kernel.may_raise, kernel.results = may_raise, owner.nout
            kernel.name = owner.__name__
            return kernel
    names = ", ".join(map(str, dtypes))
    raise DTypeError(f"{owner.__name__} has no loop for {names}; cast with .astype")


cdef bint _has_dtypes(str codes, tuple dtypes) except -1:
    for code, dtype in zip(codes, dtypes):
        if not cnp.PyArray_EquivTypenums(np.dtype(code).num, dtype.num):
            return False
    return True
