"""The result of fusion: steps in running order, and where their arrays lie."""

cimport cython

from nnvm._core.graph.indexed_graph cimport IndexedGraph
from nnvm._core.graph.node cimport Node
from nnvm._core.graph.values cimport TensorType


@cython.final
cdef class Step:
    """A fused group, which computes `members` over the domain `extents`, or the opaque `call`.

    A scatter is both: its members lead to its `operands`, the positions and values.

    Every tile of a group holds all of `row_axis`, if it has one. `order` lists the axes from the
    outermost in memory. `reads` and `writes` are the entries whose memory it touches, and `reuses`
    the `(written, read)` pairs that could share theirs. `notes` are for `explain`.
    """

    def __cinit__(self, Py_ssize_t phase, Py_ssize_t depth, Py_ssize_t serial):
        self.phase, self.depth, self.serial = phase, depth, serial
        self.row_axis = -1
        self.members, self.reads, self.writes, self.reuses, self.notes = [], [], [], [], []

    cdef bint precedes(self, Step other) noexcept:
        if self.phase != other.phase:
            return self.phase < other.phase
        if self.depth != other.depth:
            return self.depth > other.depth
        return self.serial < other.serial

    def running_order(self):
        return self.phase, -self.depth, self.serial


@cython.final
cdef class Site:
    """A window from a group's domain onto arrays of one rank. `axes` are the axes that it uses."""


@cython.final
@cython.no_gc
cdef class Value:
    """An entry as a group sees it from one site.

    It is loaded from memory, forwarded from the operand of a view, computed, or read whole as a
    table. `stores` holds the `(entry, window)` pairs that it is written to.
    """

    cdef Value origin(self):
        """The value that is loaded or computed, behind any views."""
        return self if self.forwarded is None else self.forwarded

    cdef add_store(self, Py_ssize_t entry, tuple window):
        if self.stores is None:
            self.stores = []
        self.stores.append((entry, window))


@cython.final
cdef class Placement:
    """Where an array lies, in bytes from the first element of the entry `base`."""

    def __cinit__(self, Py_ssize_t base, Py_ssize_t offset, tuple strides not None):
        self.base, self.offset, self.strides = base, offset, strides

    cpdef Placement through(self, tuple window, Py_ssize_t rank):
        """The placement of the grid that sees this array through `window`."""
        cdef list strides = [0] * rank
        cdef Py_ssize_t offset = self.offset, dim, axis, start, step, stride
        for dim in range(len(window)):
            axis, start, step = window[dim]
            stride = self.strides[dim]
            offset += start * stride
            if axis >= 0:
                strides[axis] += step * stride
        return Placement(self.base, offset, tuple(strides))

    def reshaped(self, tuple shape not None, tuple new_shape not None):
        """The same elements in `new_shape`, or None if strides cannot express that."""
        if 0 in shape:
            return Placement(self.base, self.offset, (0,) * len(new_shape))
        # Runs of axes that are contiguous among themselves can be cut up in any way.
        cdef list runs = []
        for size, stride in zip(shape, self.strides):
            if size != 1:
                if runs and runs[-1][1] == size * stride:
                    size *= runs.pop()[0]
                runs.append((size, stride))
        cdef list strides = []
        remaining, stride = 1, 0
        for size in reversed(new_shape):
            if remaining == 1 and runs:
                remaining, stride = runs.pop()
            if remaining % size:
                return None
            strides.append(stride)
            remaining, stride = remaining // size, stride * size
        return Placement(self.base, self.offset, tuple(reversed(strides)))


def compact_strides(tuple shape not None, Py_ssize_t itemsize, order=None):
    """Strides without gaps, with dimensions from the outermost in `order`, by default C's."""
    cdef list strides = [0] * len(shape)
    for dim in reversed(order or range(len(shape))):
        strides[dim] = itemsize
        itemsize *= max(shape[dim], 1)
    return tuple(strides)


@cython.final
cdef class Schedule:
    """`types` and `placements` go by entry id. An entry never in memory has no placement."""

    def __cinit__(self, IndexedGraph index not None, list types not None, list steps not None):
        self.index, self.types, self.steps = index, types, steps
        self.placements = [None] * index.num_entries

    def is_read(self, Py_ssize_t entry):
        """By a step or by the caller. To be asked only once all has been placed."""
        if self._read is None:
            self._read = {each for step in self.steps for each in step.reads}
            places = [self.placements[self.index.entry_id(x)] for x in self.index.outputs]
            self._read.update([place.base for place in places if place is not None])
        return entry in self._read

    cdef TensorType type_of(self, Py_ssize_t entry):
        return <TensorType>self.types[entry]

    cdef Node node_of(self, Py_ssize_t entry):
        return <Node>self.index.nodes[self.index.owner[entry]]
