"""A flat, immutable sequence of tasks, checked once and then run without the GIL."""

cimport cython
cimport numpy as cnp
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.exc cimport PyErr_Occurred
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from numpy cimport npy_intp

from nnvm._core.runtime.allocator cimport new_array
from nnvm._core.runtime.growing cimport GrowingMemory, GrowingTable
from nnvm._core.runtime.system cimport monotonic_nanoseconds
from nnvm._core.runtime.task cimport (
    ARENA,
    CACHE_LINE,
    CONSTANTS,
    FIRST_ARGUMENT,
    SCRATCH,
    Context,
    Task,
    raise_pending_error,
    whole_lines,
)
from nnvm._core.runtime.thread_pool cimport start_workers

import numpy as np

from nnvm.errors import ArgumentError, PassError

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    int PyArray_Pack(cnp.dtype descr, void* item, object value) except -1
    object PyArray_Scalar(void* data, cnp.dtype descr, void* base)

cdef extern from "Python.h" nogil:
    Py_ssize_t count_items "PyTuple_GET_SIZE"(PyObject* items)
    PyObject* item_at "PyTuple_GET_ITEM"(PyObject* items, Py_ssize_t position)


cdef enum:
    SCALAR_BYTES = 32
    STACK_BYTES = 32768
    # A core prefetches past the end of its scratch memory, and would take its neighbour's lines.
    THREAD_GAP = 4096
    # Below this much work, handing over the GIL costs too large a share.
    GIL_RELEASE_WORK = 30_000

cdef cnp.dtype _BYTE = np.dtype(np.uint8)


@cython.final
cdef class ArrayLayout:
    """An array's dtype and place in memory. A scalar is a Python or NumPy number instead."""

    def __cinit__(
        self, cnp.dtype dtype not None, tuple shape not None, tuple strides not None,
        bint aligned=True, bint is_scalar=False,
    ):
        self.dtype, self.shape, self.strides = dtype, shape, strides
        self.aligned, self.is_scalar = aligned, is_scalar
        self.rank = len(shape)
        self.sizes = <npy_intp*>PyMem_Malloc((2 * self.rank + 1) * sizeof(npy_intp))
        if self.sizes == NULL:
            raise MemoryError
        for dim in range(self.rank):
            self.sizes[dim], self.sizes[self.rank + dim] = shape[dim], strides[dim]
        self.nbytes = dtype.itemsize
        for dim in range(self.rank):
            self.nbytes *= self.sizes[dim]

    def __dealloc__(self):
        PyMem_Free(self.sizes)

    @staticmethod
    def of(value):
        if type(value) is np.ndarray:
            return ArrayLayout(value.dtype, value.shape, value.strides, value.flags.aligned)
        return ArrayLayout(np.dtype(type(value)), (), (), is_scalar=True)

    cpdef bint matches(self, value) except -1:
        if not cnp.PyArray_CheckExact(value):
            return False
        cdef cnp.ndarray array = <cnp.ndarray>value
        if cnp.PyArray_NDIM(array) != self.rank or cnp.PyArray_ISALIGNED(array) != self.aligned:
            return False
        cdef int dim
        for dim in range(self.rank):
            if cnp.PyArray_DIM(array, dim) != self.sizes[dim]:
                return False
            if cnp.PyArray_STRIDE(array, dim) != self.sizes[self.rank + dim]:
                return False
        return array.descr is self.dtype or array.descr == self.dtype

    def byte_range(self):
        """The offsets from the first element that belong to the array."""
        if 0 in self.shape:
            return 0, 0
        spans = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        below = sum([span for span in spans if span < 0])
        return below, sum(spans) - below + self.dtype.itemsize


@cython.final
cdef class Program:
    """Tasks over numbered buffers. All writable memory belongs to the call.

    `tables` are large constants, read where they are. Their buffers follow those of the outputs.
    A layout among them stands for a buffer whose address a loop sets, and a `GrowingTable` for
    memory that grows. An int among the outputs is the position of an input that is updated in
    place.
    """

    def __cinit__(
        self, inputs, outputs, tasks, bytes constants not None, Py_ssize_t arena_bytes, tables=()
    ):
        self.tables = tuple(tables)
        self.inputs, self.outputs, self.tasks = tuple(inputs), tuple(outputs), tuple(tasks)
        self._constants = bytearray(len(constants) + CACHE_LINE)
        self.constants = <char*>whole_lines(<Py_ssize_t>PyByteArray_AS_STRING(self._constants))
        memcpy(self.constants, <char*>constants, len(constants))
        self.arena_bytes = whole_lines(arena_bytes)

        ranges = [(0, 0), (0, arena_bytes), (0, len(constants))]
        for layout in self.inputs + self.outputs:
            layout = self.inputs[layout] if type(layout) is int else layout
            ranges.append((<ArrayLayout?>layout).byte_range())
        for table in self.tables:
            if type(table) is ArrayLayout:
                ranges.append(table.byte_range())
            else:
                ranges.append((0, 0 if type(table) is GrowingTable else table.nbytes))
        cdef Task task
        for item in self.tasks:
            task = <Task?>item
            _check_reach(task, ranges)
            self.scratch_bytes = max(self.scratch_bytes, whole_lines(task.scratch_bytes))
            self.parallel |= task.parallel
            self.work += task.work

    cpdef list run(self, list arguments):
        """Fresh results for arguments that have the layouts in `inputs`."""
        if len(arguments) != len(self.inputs):
            raise ArgumentError(f"the program takes {len(self.inputs)} arrays")
        cdef list results = []
        self.append_results(results, arguments, NULL, NULL)
        return results

    def time_tasks(self, list arguments not None):
        """Runs once, and gives the seconds that each task took."""
        cdef cnp.ndarray ends = np.zeros(len(self.tasks) + 1, np.int64)
        self.append_results([], arguments, NULL, <int64_t*>cnp.PyArray_DATA(ends))
        return np.diff(ends) * 1e-9

    cdef int append_results(
        self, list results, list values, const Py_ssize_t* slots, int64_t* times
    ) except -1:
        """The arguments are the values at `slots`, or else the first ones."""
        cdef Context context
        context.threads = start_workers() if self.parallel else 1
        context.scratch_bytes = self.scratch_bytes + (THREAD_GAP if context.threads > 1 else 0)
        context.cancelled, context.fault.describe, context.fault_lock = False, NULL, 0
        context.work_done, context.signals_due = 0, 0

        cdef Py_ssize_t count = FIRST_ARGUMENT + len(self.inputs) + len(self.outputs)
        count += len(self.tables)
        cdef Py_ssize_t header = whole_lines(count * (SCALAR_BYTES + sizeof(char*)))
        cdef npy_intp size = CACHE_LINE + header + self.arena_bytes
        size += context.threads * context.scratch_bytes
        cdef char stack[STACK_BYTES]
        cdef char* memory = stack
        if not 0 <= size <= STACK_BYTES:
            heap = new_array(_BYTE, 1, &size, NULL, size)
            memory = <char*>cnp.PyArray_DATA(heap)
        memory = <char*>whole_lines(<Py_ssize_t>memory)
        cdef char** buffers = <char**>(memory + count * SCALAR_BYTES)
        buffers[ARENA] = memory + header
        buffers[SCRATCH] = memory + header + self.arena_bytes
        buffers[CONSTANTS] = self.constants

        cdef Py_ssize_t number = FIRST_ARGUMENT, position
        cdef ArrayLayout layout
        for position in range(len(self.inputs)):
            layout = <ArrayLayout>self.inputs[position]
            argument = values[slots[position] if slots else position]
            buffers[number] = _bind(layout, argument, memory + number * SCALAR_BYTES)
            number += 1
        cdef Py_ssize_t first_output = number, first_result = len(results), donor
        for position in range(len(self.outputs)):
            layout, result = <ArrayLayout>self.outputs[position], None
            if type(self.outputs[position]) is int:
                donor = self.outputs[position]
                result = values[slots[donor] if slots else donor]
            elif layout.is_scalar:
                buffers[number] = memory + number * SCALAR_BYTES
            else:
                result = new_array(
                    layout.dtype, layout.rank, layout.sizes, layout.sizes + layout.rank,
                    layout.nbytes,
                )
                buffers[number] = <char*>cnp.PyArray_DATA(result)
            results.append(result)
            number += 1
        cdef tuple grown = ()
        cdef GrowingMemory growing
        for table in self.tables:
            if type(table) is GrowingTable:
                growing = (<GrowingTable>table).new_memory()
                buffers[number], grown = <char*>&growing.rows, (growing, grown)
            elif type(table) is not ArrayLayout:
                buffers[number] = <char*>cnp.PyArray_DATA(<cnp.ndarray?>table)
            number += 1

        if self.work >= GIL_RELEASE_WORK:
            with nogil:
                self.execute(buffers, &context, times)
        else:
            self.execute(buffers, &context, times)
        if PyErr_Occurred():  # any borrowed loop may leave one, as SciPy's do on request
            raise_pending_error()

        for position in range(len(self.outputs)):
            layout = <ArrayLayout>self.outputs[position]
            if type(self.outputs[position]) is not int and layout.is_scalar:
                result = PyArray_Scalar(buffers[first_output + position], layout.dtype, NULL)
                results[first_result + position] = result
        return 0

    cdef int execute(self, char** buffers, Context* context, int64_t* times) except -1 nogil:
        cdef Py_ssize_t position
        if times != NULL:
            times[0] = monotonic_nanoseconds()
        for position in range(count_items(<PyObject*>self.tasks)):
            (<Task>item_at(<PyObject*>self.tasks, position)).run(buffers, context)
            if times != NULL:
                times[position + 1] = monotonic_nanoseconds()
        return 0


cdef _check_reach(Task task, list ranges):
    for buffer, (low, high) in task.reach.items():
        if not 0 <= buffer < len(ranges) or low < ranges[buffer][0] or high > ranges[buffer][1]:
            raise PassError(f"a task reaches bytes {low} to {high}, outside buffer {buffer}")


cdef char* _bind(ArrayLayout layout, value, char* scalar) except NULL:
    if layout.is_scalar:
        PyArray_Pack(layout.dtype, scalar, value)
        return scalar
    if not layout.matches(value):
        raise ArgumentError("an array does not have the layout that the program was planned for")
    return <char*>cnp.PyArray_DATA(<cnp.ndarray>value)
