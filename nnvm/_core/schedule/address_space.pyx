"""The buffers of a program, and where in them the entries of a schedule lie."""

cimport cython

from nnvm._core.graph.node cimport Node
from nnvm._core.graph.values cimport TensorType
from nnvm._core.runtime.task cimport ARENA, CONSTANTS, FIRST_ARGUMENT, whole_lines
from nnvm._core.schedule.schedule cimport Placement, Schedule

import collections

import numpy as np

from nnvm._core.runtime.program import ArrayLayout
from nnvm._core.schedule.schedule import compact_strides
from nnvm.errors import RangeError

# From this many bytes on, a constant is read where it is, and not copied into the program.
cdef Py_ssize_t _SMALLEST_TABLE = 16384


class Place(collections.namedtuple("Place", "buffer offset layout")):
    """Where an array is."""

    __slots__ = ()

    def through(self, window, shape):
        seen = Placement(0, self.offset, self.layout.strides).through(window, len(shape))
        return Place(self.buffer, seen.offset, ArrayLayout(self.layout.dtype, shape, seen.strides))


@cython.final
cdef class AddressSpace:
    """`variables` lists the nodes that the program takes as inputs, in order.

    The arena is a stack: what is reserved lasts until `used_bytes` is set back.
    """

    def __cinit__(self):
        self.variables, self.inputs, self.outputs, self.tables = [], [], [], []
        self.constants, self._constant_offsets, self.growing = bytearray(), {}, {}

    cdef tuple hold(self, array):
        """The buffer and offset of an array in C order, which will never change."""
        if array.nbytes >= _SMALLEST_TABLE:
            return self.add_buffer(array), 0
        data = array.tobytes()
        if data not in self._constant_offsets:
            self.constants += bytes(-len(self.constants) % (64 if len(data) >= 64 else 16))
            self._constant_offsets[data] = len(self.constants)
            self.constants += data
        return CONSTANTS, self._constant_offsets[data]

    cdef Py_ssize_t add_buffer(self, table) except -1:
        """For one of a program's tables."""
        self.tables.append(table)
        return FIRST_ARGUMENT + len(self.inputs) + len(self.outputs) + len(self.tables) - 1

    cdef tuple reserve(self, Py_ssize_t size):
        """The buffer and offset of `size` bytes."""
        cdef Py_ssize_t start = self.used_bytes
        self.used_bytes += whole_lines(size)
        self.step_peak = max(self.step_peak, self.used_bytes)
        self.arena_bytes = max(self.arena_bytes, self.used_bytes)
        return ARENA, start


@cython.final
cdef class Layout:
    """A schedule with its plan of storage. Once bound, it has an address for each array.

    `foreign` has the dtypes of the inputs that are unaligned or swapped, and `arrays` the values of
    the constants.
    """

    def __cinit__(self, Schedule schedule not None, list storage_ids not None, list sizes not None):
        self.schedule, self.storage_ids, self.storage_sizes = schedule, storage_ids, sizes
        self.addresses, self.foreign, self.arrays = {}, {}, {}

    cdef bind_program(self, AddressSpace memory, layouts):
        """The variables and outputs become those of the program."""
        cdef Schedule schedule = self.schedule
        cdef dict inputs = {}, donors = {}
        cdef list outputs = []
        cdef TensorType type
        cdef Placement placement
        for node in schedule.index.sources:
            if "value" in (<Node>node).attrs:
                continue
            entry = schedule.index.entry_id(node)
            type = schedule.type_of(entry)
            layout = layouts.get(node) or ArrayLayout(
                type.dtype, type.shape, compact_strides(type.shape, type.itemsize)
            )
            if not (layout.aligned and layout.dtype.isnative):
                self.foreign[entry] = layout.dtype
            inputs[node] = FIRST_ARGUMENT + len(memory.inputs), 0
            if self.storage_ids[entry] >= 0:
                donors[self.storage_ids[entry]] = len(memory.inputs)
            memory.variables.append(node)
            memory.inputs.append(layout)
        for output in schedule.index.outputs:
            entry = schedule.index.entry_id(output)
            type, placement = schedule.type_of(entry), schedule.placements[entry]
            strides = placement.strides
            donor = donors.get(self.storage_ids[placement.base])
            if donor is not None:
                outputs.append(None)
                memory.outputs.append(donor)
                continue
            if placement.base != entry:
                strides = compact_strides(type.shape, type.itemsize)
            outputs.append((FIRST_ARGUMENT + len(memory.inputs) + len(memory.outputs), 0))
            memory.outputs.append(
                ArrayLayout(type.dtype, type.shape, strides, True, not type.shape)
            )
        self.bind(memory, inputs, outputs)

    cdef bind(self, AddressSpace memory, dict inputs, list outputs):
        """Takes a buffer and offset for each variable, and one or None for each output."""
        cdef Schedule schedule = self.schedule
        cdef dict storages = {}
        cdef Py_ssize_t entry
        for node in schedule.index.sources:
            entry = schedule.index.entry_id(node)
            if "value" in (<Node>node).attrs:
                self.arrays[entry] = _constant_array(node, schedule.type_of(entry))
                self.addresses[entry] = memory.hold(self.arrays[entry])
            else:
                self.addresses[entry] = storages[self.storage_ids[entry]] = inputs[node]
        for output, address in zip(schedule.index.outputs, outputs):
            entry = (<Placement>schedule.placements[schedule.index.entry_id(output)]).base
            if address is not None:
                storages[self.storage_ids[entry]] = address
        for entry, storage in enumerate(self.storage_ids):
            if storage >= 0 and (<Placement>schedule.placements[entry]).base == entry:
                if storage not in storages:
                    storages[storage] = memory.reserve(self.storage_sizes[storage])
                self.addresses[entry] = storages[storage]

    cpdef bint share_storage(self, node, Py_ssize_t output) except -1:
        """Whether the output is computed in the memory of the variable."""
        index = self.schedule.index
        entry = (<Placement>self.schedule.placements[index.entry_id(index.outputs[output])]).base
        if node not in index.sources:
            return False
        return self.storage_ids[index.entry_id(node)] == self.storage_ids[entry] >= 0

    cdef object locate(self, entry):
        """The place of an entry that is in memory."""
        cdef Placement placement = self.schedule.placements[self.schedule.index.entry_id(entry)]
        buffer, start = self.addresses.get(placement.base, (ARENA, 0))  # an empty one has none
        layout = ArrayLayout(entry.dtype, entry.shape, placement.strides)
        return Place(buffer, start + placement.offset, layout)


cdef _constant_array(Node node, TensorType type):
    try:
        return np.asarray(node.attrs["value"].value, type.dtype)
    except OverflowError:
        raise node.blame(RangeError(f"the number does not fit {type.dtype}")) from None
