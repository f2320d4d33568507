"""Lowers a node that runs by itself, on whole arrays in memory."""

cimport cython

from nnvm._core.graph.node cimport Fusion, Node
from nnvm._core.graph.windows cimport broadcast_window
from nnvm._core.schedule.address_space cimport AddressSpace
from nnvm._core.schedule.body cimport Body
from nnvm._core.schedule.finishing cimport finish_loop
from nnvm._core.schedule.schedule cimport Placement, Schedule
from nnvm._core.kernels.callback cimport Callback, PythonCall
from nnvm._core.runtime.instruction cimport LANES, Operand, Tiling, new_stream
from nnvm._core.kernels.kernel cimport Kernel
from nnvm._core.runtime.program cimport ArrayLayout

import collections
import math

import numpy as np

from nnvm._core.schedule.schedule import compact_strides
from nnvm._core.schedule.tiling import LoopProfile, choose_call_tiling, choose_tiling

cdef int _COPY_COST = 4


class Place(collections.namedtuple("Place", "buffer offset layout")):
    """Where an array is."""

    __slots__ = ()

    def through(self, window, shape):
        seen = Placement(0, self.offset, self.layout.strides).through(window, len(shape))
        return Place(self.buffer, seen.offset, ArrayLayout(self.layout.dtype, shape, seen.strides))


@cython.final
cdef class CallSite:
    """The places of a node's arrays, and the means to make its tasks.

    The operator's `kernel` is a Kernel, a PythonCall, or a function from this object to tasks.
    `plan(subgraph, layouts)` gives the program of a subgraph, and which of its inputs that takes.
    """

    def __cinit__(self, AddressSpace memory not None, Node node not None, plan):
        self.memory, self.node, self.plan = memory, node, plan
        self.inputs = [Place(*memory.locate(entry)) for entry in node.inputs]
        self.outputs = [Place(*memory.locate(entry)) for entry in node.outputs]

    cdef list lower(self):
        kernel = self.node.op.kernel(self.node)
        if type(kernel) is Kernel:
            return [self.call_kernel(kernel, self.inputs, self.outputs)]
        if type(kernel) is not PythonCall:
            return list(kernel(self))
        size = sum([math.prod(place.layout.shape) for place in self.inputs + self.outputs])
        blame = self.node.with_inputs(()).blame
        return [Callback(kernel, self.inputs, self.outputs, blame, self.node.op.cost * size)]

    def workspace(self, Py_ssize_t size):
        """The buffer and offset of bytes that last until the node has run."""
        return self.memory.reserve(size)

    def hold(self, array):
        """The place of an array in C order, which must never change."""
        return Place(*self.memory.hold(array), ArrayLayout(array.dtype, array.shape, array.strides))

    def constant(self, Py_ssize_t position):
        """An input as an array, if it is a constant or a view of one, and else None."""
        cdef Schedule schedule = self.memory.schedule
        entry = self.node.inputs[position]
        cdef Placement placement = schedule.placements[schedule.index.entry_id(entry)]
        cdef Node source = schedule.node_of(placement.base)
        if source.op.fusion != Fusion.SOURCE or "value" not in source.attrs:
            return None
        array = np.asarray(source.attrs["value"].value, entry.dtype)
        return np.ndarray(entry.shape, entry.dtype, array, placement.offset, placement.strides)

    def compact(self, place, list tasks not None):
        """The place if it is in C order, or else that of a copy, whose tasks are appended."""
        layout = place.layout
        strides = compact_strides(layout.shape, layout.dtype.itemsize)
        wanted = ArrayLayout(layout.dtype, layout.shape, strides)
        if all([n == 1 or a == b for n, a, b in zip(layout.shape, layout.strides, strides)]):
            return place._replace(layout=wanted)
        target = Place(*self.workspace(wanted.byte_range()[1]), wanted)
        tasks.extend(self.copy(place, target))
        return target

    def copy(self, source, target):
        """The tasks that copy one place to another of the same shape."""
        shape = target.layout.shape
        is_same = source[:2] == target[:2] and source.layout.strides == target.layout.strides
        if is_same or 0 in shape:
            return []
        extents = (1, 1, *shape)[min(len(shape), 2):]
        strides = [(0, 0, *place.layout.strides)[min(len(shape), 2):] for place in (source, target)]
        itemsize = target.layout.dtype.itemsize
        cdef Tiling tiling = choose_tiling(
            LoopProfile(extents, -1, strides, itemsize, _COPY_COST, 1, [])
        )
        cdef Body body = Body(tiling)
        body.write(
            new_stream(tiling, source.buffer, 0, source.offset, strides[0], itemsize),
            new_stream(tiling, target.buffer, 0, target.offset, strides[1], itemsize),
            target.layout.dtype,
        )
        return [finish_loop(body, None, _COPY_COST)]

    def call_kernel(self, Kernel kernel not None, list inputs not None, list outputs not None):
        """One call for each position in the axes that lie outside the kernel's core."""
        cdef tuple shape = outputs[0].layout.shape
        cdef tuple extents = (1, 1) + shape[:len(shape) - kernel.core_ranks[len(inputs)]]
        cost = self.node.op.cost * (kernel.core_work or kernel.core_sizes[0])
        cdef Tiling tiling = choose_call_tiling(extents, cost)
        cdef list operands = []
        cdef Operand operand
        cdef ArrayLayout layout
        for place, core_rank in zip(inputs + outputs, kernel.core_ranks, strict=True):
            layout = place.layout
            split = len(layout.shape) - core_rank
            outer = place.through(broadcast_window(layout.shape[:split], len(extents)), extents)
            operand = new_stream(
                tiling, place.buffer, 0, place.offset, outer.layout.strides, layout.dtype.itemsize
            )
            operand.core_shape, operand.core_strides = layout.shape[split:], layout.strides[split:]
            operands.append(operand)
        cdef Body body = Body(tiling)
        body.emit(kernel, tuple(operands), LANES)
        return finish_loop(body, None, cost)
