"""Lowers a node that runs by itself, on whole arrays in memory."""

cimport cython

from nnvm._core.graph.node cimport Node
from nnvm._core.graph.windows cimport broadcast_window
from nnvm._core.kernels.callback cimport Callback, PythonCall
from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.runtime.program cimport ArrayLayout
from nnvm._core.runtime.task cimport Task
from nnvm._core.schedule.address_space cimport Layout
from nnvm._core.schedule.lowering cimport Lowering
from nnvm._core.schedule.nest cimport CALL, OUTPUT, Nest, Stream, Term, new_stream
from nnvm._core.schedule.schedule cimport Placement

import math

import numpy as np

from nnvm._core.schedule.address_space import Place
from nnvm._core.schedule.schedule import compact_strides

# What a node is lowered to.
Job = <object>Nest | <object>Task


@cython.final
cdef class CallSite:
    """The places of a node's arrays, and the means to make its nests and tasks."""

    def __cinit__(self, Lowering lowering not None, Layout layout not None, Node node not None):
        self.lowering, self.layout, self.node = lowering, layout, node
        in_memory = node.inputs[:1] if node.op.scatters else node.inputs
        self.inputs = [layout.locate(entry) for entry in in_memory]
        self.outputs = [layout.locate(entry) for entry in node.outputs]

    def workspace(self, Py_ssize_t size):
        """The buffer and offset of bytes that last until the node has run."""
        return self.lowering.memory.reserve(size)

    def hold(self, array):
        """The place of an array in C order, which must never change."""
        layout = ArrayLayout(array.dtype, array.shape, array.strides)
        return Place(*self.lowering.memory.hold(array), layout)

    def constant(self, Py_ssize_t position):
        """An input as an array, if it is a constant or a view of one, and else None."""
        entry, schedule = self.node.inputs[position], self.layout.schedule
        cdef Placement placement = schedule.placements[schedule.index.entry_id(entry)]
        if (array := self.layout.arrays.get(placement.base)) is None:
            return None
        return np.ndarray(entry.shape, entry.dtype, array, placement.offset, placement.strides)

    def compact(self, place, list jobs not None):
        """The place if it is in C order, or else that of a copy, whose nest is appended."""
        layout = place.layout
        strides = compact_strides(layout.shape, layout.dtype.itemsize)
        wanted = ArrayLayout(layout.dtype, layout.shape, strides)
        if all([n == 1 or a == b for n, a, b in zip(layout.shape, layout.strides, strides)]):
            return place._replace(layout=wanted)
        target = Place(*self.workspace(wanted.byte_range()[1]), wanted)
        jobs.extend(self.copy(place, target))
        return target

    cpdef list copy(self, source, target):
        """The nest, if one is needed, that copies one place to another of the same shape."""
        if 0 in target.layout.shape:
            return []
        cdef Nest nest = Nest(target.layout.shape)
        nest.store(nest.load(_stream_of(source)), _stream_of(target))
        return [nest]

    def call_python(self, PythonCall call not None):
        size = sum([math.prod(place.layout.shape) for place in self.inputs + self.outputs])
        blame = self.node.with_inputs(()).blame
        return Callback(call, self.inputs, self.outputs, blame, self.node.op.cost * size)

    def call_kernel(self, Kernel kernel not None, list inputs not None, list outputs not None):
        """One call for each position in the axes that lie outside the kernel's core."""
        cdef tuple shape = outputs[0].layout.shape
        cdef Nest nest = Nest(shape[:len(shape) - kernel.core_ranks[len(inputs)]])
        cdef list streams = []
        cdef Stream stream
        for place, core_rank in zip(inputs + outputs, kernel.core_ranks, strict=True):
            shape, split = place.layout.shape, len(place.layout.shape) - core_rank
            window = broadcast_window(shape[:split], len(nest.extents))
            stream = _stream_of(place.through(window, nest.extents))
            stream.core_shape, stream.core_strides = shape[split:], place.layout.strides[split:]
            streams.append(stream)
        cost = self.node.op.cost * (kernel.core_work or kernel.core_sizes[0])
        operands = tuple([nest.load(stream) for stream in streams[:len(inputs)]])
        cdef Term call = nest.add(CALL, operands, kernel, None, None, cost)
        call.axes = (<Stream>streams[len(inputs)]).axes()
        for stream in streams[len(inputs):]:
            nest.add(OUTPUT, (call,), None, stream.dtype, stream, 0)
        nest.is_one_call = True
        return nest


cdef Stream _stream_of(place):
    cdef ArrayLayout layout = place.layout
    return new_stream(place.buffer, place.offset, layout.strides, layout.dtype)
