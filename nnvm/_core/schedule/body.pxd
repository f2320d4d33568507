cimport cython

from nnvm._core.runtime.instruction cimport Operand, Tiling
from nnvm._core.kernels.kernel cimport Kernel


@cython.final
cdef class Body:
    cdef Tiling tiling
    cdef list instructions

    cdef emit(self, Kernel kernel, tuple operands, int span)
    cdef Operand read(self, Operand stream, dtype)
    cdef Operand gather(self, Operand source, dtype, int span)
    cdef write(self, Operand source, Operand stream, dtype)
    cdef Operand destination(self, Operand stream, int span, Py_ssize_t itemsize)
    cdef Operand fold(self, Operand source, int span, Operand identity, reducer)
    cdef accumulate(self, Operand source, Operand total, reducer)


cdef bint is_dense(Operand operand) noexcept
