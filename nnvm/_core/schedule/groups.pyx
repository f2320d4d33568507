"""Turns a fused group into a nest: entries become streams, and operators their forms or kernels."""

cimport cython
from libc.stdint cimport uint64_t

from nnvm._core.graph.node cimport Fusion, Node
from nnvm._core.loops.ir cimport Function
from nnvm._core.schedule.address_space cimport Layout
from nnvm._core.schedule.nest cimport (
    APPLY,
    CALL,
    INDEX,
    OUTPUT,
    SCATTER,
    TABLE,
    Nest,
    Stream,
    Term,
    has_axis,
    new_stream,
)
from nnvm._core.schedule.schedule cimport Placement, Role, Step, Value

import numpy as np

cdef object _INDEX = np.dtype(np.int64)


cdef Nest nest_of_group(Layout layout, Step step, dict known_forms):
    cdef _Group group = _Group.__new__(_Group)
    whole_axis = step.order.index(step.row_axis) if step.row_axis >= 0 else -1
    group.nest = Nest(tuple([step.extents[axis] for axis in step.order]), whole_axis)
    group.layout, group.step, group.known_forms, group.terms = layout, step, known_forms, {}
    cdef Value value
    for value in step.members:
        if value.role != Role.COMPUTE:
            group.store(value)
        elif value.node.op.fusion == Fusion.REDUCE:
            group.reduce(value)
        else:
            group.compute(value)
    if step.operands is not None:
        group.scatter(layout.locate(step.call))
    return group.nest


@cython.final
cdef class _Group:
    cdef Layout layout
    cdef Step step
    cdef Nest nest
    cdef dict terms, known_forms

    cdef Stream stream(self, Py_ssize_t entry, tuple window):
        cdef Placement placement = self.layout.schedule.placements[entry]
        placement = placement.through(window, len(self.step.extents))
        buffer, start = self.layout.addresses[placement.base]
        foreign = self.layout.foreign.get(placement.base)
        cdef Stream stream = new_stream(
            buffer,
            start + placement.offset,
            tuple([placement.strides[axis] for axis in self.step.order]),
            self.layout.schedule.type_of(entry).dtype if foreign is None else foreign,
        )
        stream.is_foreign = foreign is not None
        return stream

    cdef Term term_of(self, Value value):
        value = value.origin()
        cdef Term term = self.terms.get(value)
        if term is None:
            term = self.table(value.entry) if value.role == Role.TABLE else self.load(value)
            self.terms[value] = term
        return term

    cdef Term load(self, Value value):
        cdef Stream stream = self.stream(value.entry, value.site.window)
        base = (<Placement>self.layout.schedule.placements[value.entry]).base
        array = self.layout.arrays.get(base)
        if array is not None and array.dtype == _INDEX and stream.axes():
            start = stream.offset - self.layout.addresses[base][1]
            shape = [
                extent if stride else 1 for extent, stride in zip(self.nest.extents, stream.strides)
            ]
            counted = _as_counting(np.ndarray(shape, _INDEX, array, start, stream.strides))
            if counted is not None:
                return self.nest.add(INDEX, (), None, _INDEX, counted, 1)
        return self.nest.load(stream)

    cdef Term table(self, Py_ssize_t entry):
        cdef Placement placement = self.layout.schedule.placements[entry]
        known = self.layout.schedule.type_of(entry)
        buffer, start = self.layout.addresses[placement.base]
        strides = (0,) * len(self.nest.extents)
        cdef Stream stream = new_stream(buffer, start + placement.offset, strides, known.dtype)
        stream.core_shape, stream.core_strides = known.shape, placement.strides
        return self.nest.add(TABLE, (), None, known.dtype, stream, 0)

    cdef object how(self, Node node):
        """Its form, or else its kernel. One that can fail names its line, and is not shared."""
        node.inferred_types()
        how = self.known_forms.get(node._inferred)
        if how is None:
            how = node.op.scalar(node) if node.op.scalar is not None else None
            if how is None:
                return node.op.kernel(node)
            if not any([callable(each) for each in (<Function>how).objects]):
                self.known_forms[node._inferred] = how
        return how

    cdef compute(self, Value value):
        cdef tuple operands = tuple([self.term_of(operand) for operand in value.operands])
        how, cost = self.how(value.node), value.node.op.cost
        if type(how) is Function:
            dtype = self.layout.schedule.type_of(value.entry).dtype
            self.terms[value] = self.nest.add(APPLY, operands, how, dtype, None, cost)
            return self.store(value)
        cdef Term call = self.nest.add(CALL, operands, how, None, None, cost)
        cdef tuple results = (value, *(value.further_results or ()))
        for value in results:
            dtype = self.layout.schedule.type_of(value.entry).dtype
            self.terms[value] = self.nest.add(OUTPUT, (call,), None, dtype, None, 0)
        for value in results:
            self.store(value)

    cdef store(self, Value value):
        for entry, window in value.stores or ():
            self.nest.store(self.term_of(value), self.stream(entry, window))

    cdef scatter(self, target):
        strides, layout = (0,) * len(self.nest.extents), target.layout
        cdef Stream table = new_stream(target.buffer, target.offset, strides, layout.dtype)
        table.core_shape, table.core_strides = layout.shape, layout.strides
        operands = [self.nest.add(TABLE, (), None, layout.dtype, table, 0)]
        operands += [self.term_of(value) for value in self.step.operands]
        node = self.step.call
        cdef Term term = self.nest.add(
            SCATTER, tuple(operands), node.op.scalar(node), None, None, node.op.cost
        )
        term.axes, self.nest.is_ordered = (<uint64_t>1 << len(strides)) - 1, True

    cdef reduce(self, Value value):
        cdef Value operand = value.operands[0]
        cdef uint64_t axes = 0
        cdef int position
        for position, axis in enumerate(self.step.order):
            axes |= <uint64_t>has_axis(operand.site.axes & ~value.site.axes, axis) << position
        reducer = value.node.op.kernel(value.node)
        if self.nest.whole_axis >= 0 and axes == <uint64_t>1 << self.nest.whole_axis:
            self.terms[value] = self.nest.reduce(self.term_of(operand), axes, reducer, None)
            return self.store(value)
        entry, window = value.stores[0]
        self.nest.reduce(self.term_of(operand), axes, reducer, self.stream(entry, window))


cdef Stream _as_counting(numbers):
    """The first number and the steps along each axis, if those give all of a constant."""
    first, steps = int(numbers.flat[0]), []
    for axis in range(numbers.ndim):
        line = numbers[(0,) * axis + (slice(None),) + (0,) * (numbers.ndim - axis - 1)]
        steps.append(int(line[1]) - first if len(line) > 1 else 0)
        if int(line[-1]) != first + steps[-1] * (len(line) - 1) or abs(steps[-1]) >> 62:
            return None
    for axis, step in enumerate(steps):
        if numbers.shape[axis] > 1 and (np.diff(numbers, axis=axis) != step).any():
            return None
    return new_stream(-1, first, tuple(steps), _INDEX)
