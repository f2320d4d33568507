cimport cython
from numpy cimport npy_intp

from nnvm._core.kernels.blocks cimport Finish, PanelKernel
from nnvm._core.runtime.task cimport Context, Task


cdef struct Address:
    Py_ssize_t buffer  # or -1 for none
    npy_intp offset


cdef struct Operands:
    char* a
    char* b
    char* out
    Finish finish


cdef class FinishedTask(Task):
    cdef Address a, b, out, scale, shift, residual
    cdef double low, high

    cdef Address address(self, place) except *
    cdef set_operands(self, a, b, out, finish)
    cdef Operands bind(self, char** buffers) noexcept nogil


cdef struct Axes:
    int rank
    const npy_intp* extents
    const npy_intp* strides


cdef struct Sweep:
    npy_intp first_tap, tap_count, start, depth


cdef struct Geometry:
    PanelKernel kernel
    npy_intp itemsize, lanes, batches, rows, columns, row_block, panel_columns, chunks
    Axes a_batch, b_batch, a_rows
    const npy_intp* taps
    npy_intp depth, step, sweep_count
    const Sweep* sweeps
    npy_intp b_stride, b_step, panel_stride
    npy_intp out_stride, out_batch_stride, finish_batch_stride
    bint packs, prefetches, panels_outermost


@cython.final
cdef class Product(FinishedTask):
    cdef Geometry geometry

    cdef Axes copy_axes(self, axes) except *


cdef void multiply(
    const Geometry* geometry, const Operands* operands, npy_intp rows, char* scratch,
    Context* context, int threads, bint counts_work,
) noexcept nogil
