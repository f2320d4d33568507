cimport cython
from numpy cimport npy_intp

from nnvm._core.runtime.instruction cimport Instruction, Operand, Tiling
from nnvm._core.kernels.kernel cimport InnerLoop
from nnvm._core.runtime.system cimport ExecutableMemory
from nnvm._core.runtime.task cimport Task


cdef enum:
    MAX_OPERANDS = 40
    MAX_CORE_SIZES = 16


cdef struct Cursor:
    Py_ssize_t buffer
    npy_intp offset
    npy_intp chunk_stride
    npy_intp* strides


cdef struct Access:
    Py_ssize_t pointer
    npy_intp displacement
    npy_intp row_stride


cdef struct Call:
    InnerLoop function
    void* data
    Access* accesses
    npy_intp* steps
    npy_intp* core_sizes
    int access_count, core_count, span
    bint flat, walks_rows, generated


cdef struct Nest:
    int rank, lane_axis, row_axis, split_axis, chunks
    npy_intp chunk_extent, lanes, rows
    npy_intp* extents
    npy_intp* blocks
    Py_ssize_t cursor_count, call_count
    Cursor* cursors
    Call* calls
    double tile_work


@cython.final
cdef class Loop(Task):
    cdef Nest nest
    cdef readonly Tiling tiling
    cdef list _kernels
    cdef bint _may_raise, _has_cursors
    cdef ExecutableMemory _code

    cdef bint is_one_tile(self) noexcept
    cdef void run_tile(self, char** buffers) noexcept nogil
    cdef link(self, ExecutableMemory code)
    cdef _add_cursor(self, Cursor* cursor, Operand stream)
    cdef _add_call(self, Call* call, Instruction instruction)


cdef list assign_pointers(Tiling tiling, list instructions)
