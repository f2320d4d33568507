"""Maps entries to the buffers of a program: its inputs, outputs, constants and arena."""

cimport cython

from nnvm._core.runtime.instruction cimport Operand, Tiling, new_stream
from nnvm._core.graph.node cimport Fusion, Node
from nnvm._core.schedule.schedule cimport Placement, Schedule
from nnvm._core.runtime.task cimport ARENA, CONSTANTS, FIRST_ARGUMENT, whole_lines
from nnvm._core.graph.values cimport TensorType

import numpy as np

from nnvm.errors import RangeError

from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.schedule import compact_strides

# From this many bytes on, a constant is read where it is, and not copied into the program.
cdef Py_ssize_t _SMALLEST_TABLE = 16384


@cython.final
cdef class AddressSpace:
    """`variables` lists the nodes that the program takes as inputs, in order."""

    def __cinit__(
        self, Schedule schedule not None, layouts, list storage_ids not None,
        list storage_sizes not None,
    ):
        self.schedule = schedule
        self.variables, self.inputs, self.outputs, self.tables = [], [], [], []
        cdef list constant_entries = []
        self.constants = bytearray()
        self._addresses, self._foreign, self._constant_offsets = {}, {}, {}
        cdef Py_ssize_t entry
        cdef Node node
        cdef TensorType type
        cdef Placement placement
        for entry in range(schedule.index.num_entries):
            node, type = schedule.node_of(entry), schedule.type_of(entry)
            if node.op.fusion != Fusion.SOURCE:
                continue
            if "value" in node.attrs:
                constant_entries.append(entry)
                continue
            layout = layouts.get(node) or ArrayLayout(
                type.dtype, type.shape, compact_strides(type.shape, type.itemsize)
            )
            if not (layout.aligned and layout.dtype.isnative):
                self._foreign[entry] = layout.dtype
            self._addresses[entry] = FIRST_ARGUMENT + len(self.inputs), 0
            self.variables.append(node)
            self.inputs.append(layout)

        cdef dict storages = {}
        for output in schedule.index.outputs:
            entry = schedule.index.entry_id(output)
            type, placement = schedule.type_of(entry), schedule.placements[entry]
            strides = placement.strides
            if placement.base != entry:
                strides = compact_strides(type.shape, type.itemsize)
            buffer = FIRST_ARGUMENT + len(self.inputs) + len(self.outputs)
            storages[storage_ids[placement.base]] = buffer, 0
            self.outputs.append(ArrayLayout(type.dtype, type.shape, strides, True, not type.shape))
        for entry in constant_entries:
            value = _constant_array(schedule.node_of(entry), schedule.type_of(entry))
            self._addresses[entry] = self.hold(value)
        for entry, storage in enumerate(storage_ids):
            if storage >= 0 and (<Placement>schedule.placements[entry]).base == entry:
                if storage not in storages:
                    storages[storage] = ARENA, self._entries_end
                    self._entries_end += whole_lines(storage_sizes[storage])
                self._addresses[entry] = storages[storage]
        self.arena_bytes = self._workspace_end = self._entries_end

    cdef tuple hold(self, array):
        """The buffer and offset of an array in C order, which will never change."""
        if array.nbytes < _SMALLEST_TABLE:
            return CONSTANTS, self._add_constant(array)
        self.tables.append(array)
        return FIRST_ARGUMENT + len(self.inputs) + len(self.outputs) + len(self.tables) - 1, 0

    cdef Py_ssize_t _add_constant(self, value) except -1:
        data = value.tobytes()
        if data not in self._constant_offsets:
            self.constants += bytes(-len(self.constants) % (64 if len(data) >= 64 else 16))
            self._constant_offsets[data] = len(self.constants)
            self.constants += data
        return self._constant_offsets[data]

    cdef Operand stream(self, Tiling tiling, Py_ssize_t base, Py_ssize_t offset, tuple strides):
        buffer, start = self._addresses[base]
        itemsize = self.schedule.type_of(base).itemsize
        return new_stream(tiling, buffer, start, start + offset, strides, itemsize)

    cdef tuple locate(self, entry):
        """The buffer, offset and layout of an entry that is in memory."""
        cdef Placement placement = self.schedule.placements[self.schedule.index.entry_id(entry)]
        buffer, start = self._addresses[placement.base]
        layout = ArrayLayout(entry.dtype, entry.shape, placement.strides)
        return buffer, start + placement.offset, layout

    cdef Operand scalar(self, Tiling tiling, value):
        strides = (0,) * len(tiling.extents)
        cdef Py_ssize_t start = self._add_constant(value)
        return new_stream(tiling, CONSTANTS, start, start, strides, value.itemsize)

    cdef Operand workspace(
        self, Tiling tiling, Py_ssize_t size, tuple strides, Py_ssize_t itemsize
    ):
        _, start = self.reserve(size)
        return new_stream(tiling, ARENA, start, start, strides, itemsize)

    cdef tuple reserve(self, Py_ssize_t size):
        """The buffer and offset of `size` bytes that last until the end of the step."""
        cdef Py_ssize_t start = self._workspace_end
        self._workspace_end += whole_lines(size)
        self.arena_bytes = max(self.arena_bytes, self._workspace_end)
        return ARENA, start

    cdef release_workspace(self):
        self._workspace_end = self._entries_end

    cdef object foreign_dtype(self, Py_ssize_t base):
        """The dtype of an input that kernels cannot read, being unaligned or swapped; or None."""
        return self._foreign.get(base)


cdef _constant_array(Node node, TensorType type):
    try:
        return np.asarray(node.attrs["value"].value, type.dtype)
    except OverflowError:
        raise node.blame(RangeError(f"the number does not fit {type.dtype}")) from None
