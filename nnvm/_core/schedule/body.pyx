"""Writes the instructions of one loop, in the forms that kernels accept.

Only copies take any strides. Other kernels get results that are dense along their run, and
operands that are dense or constant along it.
"""

cimport cython

from nnvm._core.runtime.instruction cimport (
    LANES,
    ROWS,
    Operand,
    Tiling,
    new_instruction,
    new_register,
    new_stream,
)
from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.runtime.task cimport FAULT, Fault

from nnvm._core.kernels.kernel import tuned_kernel

cdef dict _copiers = {}


@cython.final
cdef class Body:
    def __cinit__(self, Tiling tiling not None):
        self.tiling, self.instructions = tiling, []

    cdef emit(self, Kernel kernel, tuple operands, int span):
        if kernel.reports:
            strides = (0,) * len(self.tiling.extents)
            operands = (new_stream(self.tiling, FAULT, 0, 0, strides, sizeof(Fault)), *operands)
        self.instructions.append(new_instruction(kernel, operands, span))

    cdef Operand read(self, Operand stream, dtype):
        """`stream` itself if kernels can use it, and otherwise a copy in a register."""
        return stream if is_dense(stream) else self.gather(stream, dtype, stream.span)

    cdef Operand gather(self, Operand source, dtype, int span):
        """A copy in a register that varies along `span`, in native byte order."""
        cdef Operand register = new_register(self.tiling, span, source.itemsize)
        self.write(source, register, dtype)
        return register

    cdef write(self, Operand source, Operand stream, dtype):
        if source is stream:
            return
        if dtype not in _copiers:
            name = "copy" if dtype.isnative else "byteswap"
            _copiers[dtype] = tuned_kernel(name, f"{dtype.char}->{dtype.char}")
        self.emit(_copiers[dtype], (source, stream), stream.span)

    cdef Operand destination(self, Operand stream, int span, Py_ssize_t itemsize):
        """Where a kernel puts a result: in `stream`, if there is one that suits it."""
        if stream is not None and stream.span == span and is_dense(stream):
            return stream
        return new_register(self.tiling, span, itemsize)

    cdef Operand fold(self, Operand source, int span, Operand identity, reducer):
        """Reduces the axes of the tile that `span` names."""
        cdef Operand total
        cdef int axis
        if span & ~source.span:
            source = self.gather(source, reducer.dtype, source.span | span)
        for axis in (LANES, ROWS):
            if not span & axis:
                continue
            kernel = reducer.fold if axis == LANES or source.span == ROWS else reducer.fold_rows
            if kernel is None or (axis == ROWS and self.tiling.unrolled):
                total = self.gather(identity, reducer.dtype, source.span & ~axis)
                self.emit(reducer.combine, (total, source, total), source.span)
            else:
                total = new_register(self.tiling, source.span & ~axis, source.itemsize)
                self.emit(kernel, (identity, source, total), source.span)
            source = total
        return source

    cdef accumulate(self, Operand source, Operand total, reducer):
        cdef Operand register = self.read(total, reducer.dtype)
        if total.span & ~source.span:
            source = self.gather(source, reducer.dtype, total.span)
        self.emit(reducer.combine, (register, source, register), total.span)
        self.write(register, total, reducer.dtype)


cdef bint is_dense(Operand operand) noexcept:
    if operand.span & LANES:
        return operand.lane_stride == operand.itemsize
    return operand.span == 0 or operand.row_stride == operand.itemsize
