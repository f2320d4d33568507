"""Gives each group its loop order, and each stored entry strides that follow it."""

cimport cython

from nnvm._core.graph.node cimport Fusion, Node
from nnvm._core.schedule.schedule cimport Placement, Role, Schedule, Step, Value
from nnvm._core.graph.values cimport TensorType

from nnvm._core.schedule.schedule import compact_strides
from nnvm.errors import PassError


def place_entries(
    Schedule schedule not None, layouts, outputs_in_c_order=(), overwritable=(), output_strides=None
):
    """Completes `schedule`. `layouts` holds the `ArrayLayout` of each variable not in C order.

    An output follows the order of its loop, unless its position is in `outputs_in_c_order`.
    Results may take the memory of the variables in `overwritable`. `output_strides` has those of
    the outputs, by position, that go to a place that is given.
    """
    cdef _Placer placer = _Placer(schedule, overwritable)
    cdef Py_ssize_t entry
    cdef Node node
    cdef Step step
    for entry in range(schedule.index.num_entries):
        node = schedule.node_of(entry)
        if node.op.fusion == Fusion.SOURCE and node in layouts:
            schedule.placements[entry] = Placement(entry, 0, layouts[node].strides)
        elif node.op.fusion in (Fusion.SOURCE, Fusion.OPAQUE):
            placer.allocate(entry, None)
        elif node.op.fusion == Fusion.RESHAPE:
            placer.fix_c_order(entry)
    for position, strides in (output_strides or {}).items():
        entry = schedule.index.entry_id(schedule.index.outputs[position])
        schedule.placements[entry] = Placement(entry, 0, strides)
    for position in outputs_in_c_order:
        output = schedule.index.outputs[position]
        if output.node.op.fusion != Fusion.RESHAPE:
            placer.allocate(schedule.index.entry_id(output), None)
    for step in schedule.steps:
        if step.call is None:
            placer.place_group(step)
        else:
            placer.place_call(step)
    for output in schedule.index.outputs:
        placer.find_entry(output)


def place_alias(Node node not None, Placement source not None):
    """Where a view or reshape lies, given its operand. None if a reshape has to copy."""
    cdef tuple shape = node.inferred().shape
    if node.op.fusion == Fusion.VIEW:
        return source.through(node.attrs["window"], len(shape))
    return source.reshaped(node.inputs[0].shape, shape)


@cython.final
cdef class _Placer:
    cdef Schedule schedule
    cdef list placements
    cdef object overwritable

    def __cinit__(self, Schedule schedule, overwritable):
        self.schedule, self.placements = schedule, schedule.placements
        self.overwritable = overwritable

    cdef bint may_lend(self, Py_ssize_t entry) except -1:
        cdef Node node = self.schedule.node_of(entry)
        return node.op.fusion != Fusion.SOURCE or node in self.overwritable

    cdef allocate(self, Py_ssize_t entry, order):
        cdef TensorType type = self.schedule.type_of(entry)
        if self.placements[entry] is None:
            strides = compact_strides(type.shape, type.itemsize, order)
            self.placements[entry] = Placement(entry, 0, strides)

    cdef Py_ssize_t operand_of(self, Py_ssize_t entry) noexcept:
        cdef Py_ssize_t node_id = self.schedule.index.owner[entry]
        return self.schedule.index.edges[self.schedule.index.first_input[node_id]]

    cdef fix_c_order(self, Py_ssize_t reshape):
        """Copies were inserted on the understanding that what a reshape reads is in C order."""
        cdef Py_ssize_t entry = self.operand_of(reshape)
        while self.schedule.node_of(entry).op.fusion == Fusion.VIEW:
            entry = self.operand_of(entry)
        if self.schedule.node_of(entry).op.fusion != Fusion.RESHAPE:
            self.allocate(entry, None)

    cdef Placement find_entry(self, entry):
        return self.find(self.schedule.index.entry_id(entry))

    cdef Placement find(self, Py_ssize_t entry):
        cdef list aliases = []
        while self.placements[entry] is None:
            if self.schedule.type_of(entry).size == 0:
                self.allocate(entry, None)
                break
            if self.schedule.node_of(entry).op.fusion not in (Fusion.VIEW, Fusion.RESHAPE):
                raise self.schedule.node_of(entry).blame(PassError("read before it is written"))
            aliases.append(entry)
            entry = self.operand_of(entry)
        placement = self.placements[entry]
        for entry in reversed(aliases):
            placement = place_alias(self.schedule.node_of(entry), placement)
            self.placements[entry] = placement
            if placement is None:
                raise self.schedule.node_of(entry).blame(PassError("InsertCopies must run first"))
        return placement

    cdef place_call(self, Step step):
        cdef tuple sources = step.call.inputs if step.operands is None else step.call.inputs[:1]
        step.reads.extend([self.find_entry(source).base for source in sources])
        if step.operands is not None:
            self.place_group(step)
            step.order = tuple(range(len(step.extents)))
        step.writes.extend([self.schedule.index.entry_id(result) for result in step.call.outputs])
        cdef list pairs = step.call.op.overwritten(step.call)
        cdef Placement old, new
        for position, output in pairs:
            old, new = self.find_entry(step.call.inputs[position]), self.find(step.writes[output])
            # Each input that is overwritten is first copied, unless it lends its memory.
            copies = [step.reads[other] for other, _ in pairs].count(old.base)
            is_free = self.may_lend(old.base) and step.reads.count(old.base) == copies
            if is_free and self.footprint(old) == self.footprint(new):
                step.reuses.append((new.base, old.base))

    cdef place_group(self, Step step):
        cdef Py_ssize_t rank = len(step.extents), position
        cdef Value value, operand
        cdef Placement placement
        cdef dict loads = {}
        cdef set tables = set()
        for position, value in enumerate(step.members):
            if value.role == Role.FORWARD:
                value.forwarded = (<Value>value.operands[0]).origin()
            value.origin().last_read = position
            if value.role == Role.LOAD:
                placement = self.find(value.entry).through(value.site.window, rank)
                loads.setdefault(placement.base, []).append((value, placement))
            elif value.role == Role.TABLE:
                tables.add(self.find(value.entry).base)
            elif value.role == Role.COMPUTE:
                for operand in value.operands:
                    operand.origin().last_read = position
        step.reads.extend([*loads, *tables])
        step.order = _order_axes(
            rank, {placement.strides for seen in loads.values() for _, placement in seen}
        )

        # A read that ends before a write begins may lend its memory, if both walk it alike.
        cdef list lenders = [
            seen[0] for base, seen in loads.items() if len(seen) == 1 and base not in tables
        ]
        lenders.sort(key=lambda lender: (<Value>lender[0]).last_read, reverse=True)
        cdef dict finished = {}
        for position, value in enumerate(step.members):
            while lenders and (<Value>lenders[-1][0]).last_read <= position:
                placement = lenders.pop()[1]
                if self.may_lend(placement.base):
                    finished.setdefault(self.footprint(placement), []).append(placement.base)
            if value.stores:
                self.place_stores(step, value, finished)
            if value.role == Role.COMPUTE and value.further_results:
                for operand in value.further_results:
                    self.place_stores(step, operand, {})

    cdef tuple footprint(self, Placement placement):
        cdef TensorType type = self.schedule.type_of(placement.base)
        return placement.offset, placement.strides, type.size, type.itemsize

    cdef place_stores(self, Step step, Value value, dict finished):
        cdef Placement placement
        for entry, window in value.stores or ():
            step.writes.append(entry)
            if entry != value.entry:
                self.allocate(entry, _order_by_piece(window, step.order))
                continue
            self.allocate(entry, _order_dimensions(window, step.order))
            placement = self.find(entry).through(window, len(step.extents))
            if value.node.op.fusion != Fusion.ELEMENTWISE or value.further_results:
                continue
            lenders = finished.get(self.footprint(placement))
            if lenders and not _repeats(placement, step.extents):
                step.reuses.append((entry, lenders.pop()))


cdef bint _repeats(Placement placement, extents) except -1:
    """Whether the loop comes back to an element, and in place would read what it has stored."""
    return any([extent > 1 and not stride for extent, stride in zip(extents, placement.strides)])


cdef tuple _order_axes(Py_ssize_t rank, set strides):
    """Axes from the largest stride to the smallest. Arrays vote, and a tie keeps C order."""
    cdef list order = []
    cdef Py_ssize_t axis, position, slot, votes, voters
    for axis in range(rank):
        slot = len(order)
        for position in range(len(order) - 1, -1, -1):
            votes = voters = 0
            for array in strides:
                if array[axis] and array[order[position]]:
                    votes += 1 if abs(array[axis]) > abs(array[order[position]]) else -1
                    voters += 1
            if votes > 0:
                slot = position
            elif voters:
                break
        order.insert(slot, axis)
    return tuple(order)


cdef list _order_dimensions(tuple window, tuple order):
    """The dimensions of a stored array in the loop's order. Those of size 1 keep their places."""
    cdef list moving = [dim for dim in range(len(window)) if window[dim][0] >= 0]
    moving.sort(key=lambda dim: order.index(window[dim][0]), reverse=True)
    return [moving.pop() if window[dim][0] >= 0 else dim for dim in range(len(window))]


cdef list _order_by_piece(tuple window, tuple order):
    """As for the piece, if that moves along each dimension but the first; or else None."""
    axes = [axis for axis, _, _ in window]
    if len(axes) < 2 or min(axes[1:]) < 0 or len(set(axes)) < len(axes):
        return None
    return _order_dimensions(window, order)
