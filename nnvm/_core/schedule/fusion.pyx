"""Decides which values share a loop, and which pass through memory.

A forward sweep gives each node a phase: the number of barriers (opaque calls, assemblies and
reductions that outlast a tile) behind it. Results of one phase and domain share a group, so a
value and its gradient read their data once.

A backward sweep then pulls each producer into the groups that use it. One that cannot be pulled,
or costs too much to repeat, is stored: by its first user if that sees all of it, and otherwise by
a group one level deeper, which runs earlier. That is always possible, so the forward sweep only
affects speed.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.stdint cimport uint64_t

from nnvm._core.graph.indexed_graph cimport IndexedGraph
from nnvm._core.graph.node cimport Fusion, Node
from nnvm._core.schedule.schedule cimport SHORT_AXIS, Role, Schedule, Site, Step, Value
from nnvm._core.graph.values cimport TensorType
from nnvm._core.graph.windows cimport broadcast_window, compose_windows, is_permutation, keeps_order

import math

from nnvm.errors import PassError

cdef enum:
    # The longest rows that a tile holds whole: of a larger array, and as the whole array.
    LONGEST_ROW = 8192
    LONGEST_SINGLE_ROW = 1024
    # A value this large is worth computing again, up to this many additions an element.
    RECOMPUTE_FROM_BYTES = 262144
    RECOMPUTE_BUDGET = 64
    UNCACHED_ITEMS = 1 << 21  # from here on, even a sum of a few terms is worth repeating
    THIN_SHARE = 16
    LOAD_COST = 3
    # A scatter has one thread, so costlier operands are computed before it.
    CHEAP = 12


cdef struct Facts:
    Py_ssize_t phase  # the first in which it can be computed
    Py_ssize_t ready  # the first in which it can be used
    Py_ssize_t cost  # of one element, starting from memory
    Py_ssize_t row  # the length of the row reduced behind it within its phase, or 0
    int hidden_axis  # where that row would stand among its own long axes, if it lacks it, or -1
    bint is_output


def fuse(IndexedGraph index not None, list types not None):
    """The schedule of a graph of primitives with static `types`, not yet placed in memory."""
    cdef _Fuser fuser = _Fuser(index, types)
    cdef Py_ssize_t node_id
    for node_id in range(len(index.nodes)):
        fuser.survey(node_id)
    for output in index.outputs:
        fuser.demand_output(index.entry_id(output))
    try:
        for node_id in range(len(index.nodes) - 1, -1, -1):
            fuser.place(node_id)
    finally:
        # Values are hidden from the cycle collector, so they must not lead back to their step.
        for site in fuser.sites.values():
            (<Site>site).step = None
    cdef Step step
    for step in fuser.steps:
        step.members.reverse()
    cdef list steps = [step for step in fuser.steps if step.members or step.call is not None]
    return Schedule(index, types, sorted(steps, key=Step.running_order))


@cython.final
cdef class _Fuser:
    cdef IndexedGraph index
    cdef list types, steps
    cdef bytearray facts_memory
    cdef Facts* facts
    cdef dict groups, sites
    cdef list first_use  # by node: the first value that was asked of it
    cdef dict later_uses  # by node: the others, by entry and site
    cdef list needed_by  # by node: the first step that reads it from memory

    def __cinit__(self, IndexedGraph index, list types):
        self.index, self.types = index, types
        self.facts_memory = bytearray(len(index.nodes) * sizeof(Facts))
        self.facts = <Facts*>PyByteArray_AS_STRING(self.facts_memory)
        self.steps, self.groups, self.sites = [], {}, {}
        self.first_use, self.later_uses = [None] * len(index.nodes), {}
        self.needed_by = [None] * len(index.nodes)

    cdef inline TensorType type_of(self, Py_ssize_t node_id):
        return <TensorType>self.types[self.index.first_entry[node_id]]

    cdef inline Py_ssize_t input_entry(self, Py_ssize_t node_id, Py_ssize_t position) noexcept:
        return self.index.edges[self.index.first_input[node_id] + position]

    cdef inline Py_ssize_t input_node(self, Py_ssize_t node_id, Py_ssize_t position) noexcept:
        return self.index.owner[self.input_entry(node_id, position)]

    # The forward sweep.

    cdef survey(self, Py_ssize_t node_id):
        cdef Node node = self.index.nodes[node_id]
        cdef TensorType result = self.type_of(node_id)
        cdef Fusion fusion = node.op.fusion
        cdef Facts* facts = &self.facts[node_id]
        cdef Facts* source
        cdef Py_ssize_t position, source_id, source_size
        if fusion == Fusion.COMPOSITE or not result.is_static:
            cause = "it has no kernel" if result.is_static else f"only {result} is known of it"
            raise node.blame(PassError(f"it cannot be fused, as {cause}"))
        facts[0] = Facts(0, 0, node.op.cost, 0, -1, False)
        for position in range(len(node.inputs)):
            source_id = self.input_node(node_id, position)
            source = &self.facts[source_id]
            source_size = (<TensorType>self.types[self.input_entry(node_id, position)]).size
            facts.phase = max(facts.phase, source.ready)
            if position == 0 and node.op.reads_table:
                continue
            if source_size >= result.size:
                facts.cost = min(facts.cost + source.cost, RECOMPUTE_BUDGET + 1)
            if source_size <= result.size and source.row and facts.hidden_axis < 0:
                facts.row = source.row
                if source_size == result.size and (fusion != Fusion.VIEW or _keeps_order(node)):
                    facts.hidden_axis = source.hidden_axis
        facts.ready = facts.phase

        if fusion == Fusion.ELEMENTWISE or fusion == Fusion.VIEW:
            return
        facts.row, facts.hidden_axis, facts.cost = 0, -1, LOAD_COST
        if fusion == Fusion.REDUCE:
            self.survey_reduction(node_id, node)
        if facts.row == 0 and fusion != Fusion.SOURCE and fusion != Fusion.RESHAPE:
            facts.ready += 1

    cdef survey_reduction(self, Py_ssize_t node_id, Node node):
        """Marks a reduction that a tile can finish, so that work may continue from it."""
        cdef Py_ssize_t source_id = self.input_node(node_id, 0)
        cdef Facts* source = &self.facts[source_id]
        cdef TensorType operand = self.types[self.input_entry(node_id, 0)]
        cdef tuple axes = node.attrs["axis"]
        if len(axes) != 1 or source.hidden_axis >= 0:
            return
        cdef Py_ssize_t length = operand.shape[axes[0]], longest = SHORT_AXIS
        if length == operand.size:
            longest = LONGEST_SINGLE_ROW
        elif not _long_axes(operand.shape[axes[0] + 1:]):
            longest = LONGEST_ROW
        if length <= longest and source.row in (0, length):
            self.facts[node_id].row = length
            self.facts[node_id].hidden_axis = len(_long_axes(operand.shape[:axes[0]]))
            is_repeatable = length <= SHORT_AXIS and operand.size // length >= UNCACHED_ITEMS
            cost = length * (source.cost + 1) if is_repeatable else RECOMPUTE_BUDGET + 1
            self.facts[node_id].cost = min(cost, RECOMPUTE_BUDGET + 1)

    # Groups, sites and uses.

    cdef Step new_step(self, Py_ssize_t phase, Py_ssize_t depth):
        cdef Step step = Step(phase, depth, len(self.steps))
        self.steps.append(step)
        return step

    cdef Step group(self, Py_ssize_t phase, Py_ssize_t depth, tuple extents):
        key = (phase, depth, extents)
        cdef Step step = self.groups.get(key)
        if step is None:
            step = self.groups[key] = self.new_step(phase, depth)
            step.extents = extents
        return step

    cdef Site site(self, Step step, tuple window):
        cdef Site site = self.sites.get((step, window))
        cdef int axis
        if site is None:
            site = self.sites[step, window] = Site.__new__(Site)
            site.step, site.window = step, window
            for axis, _, _ in window:
                if axis >= 0:
                    site.axes |= <uint64_t>1 << axis
        return site

    cdef Site root_site(self, Py_ssize_t entry, Py_ssize_t phase, Py_ssize_t depth):
        """A site that sees all of the entry, in the group of its own domain."""
        cdef Py_ssize_t node_id = self.index.owner[entry]
        cdef tuple shape = (<TensorType>self.types[entry]).shape, extents = _long_axes(shape)
        cdef int hidden = self.facts[node_id].hidden_axis
        cdef Step step
        if hidden >= 0:
            step = self.group(
                phase, depth, extents[:hidden] + (self.facts[node_id].row,) + extents[hidden:]
            )
            if _claim_row(step, hidden):
                return self.site(step, _root_window(shape, hidden))
        return self.site(self.group(phase, depth, extents), _root_window(shape, -1))

    cdef Value use(self, Py_ssize_t entry, Site site):
        """The value of `entry` at `site`. All results of a node are used together."""
        cdef Py_ssize_t node_id = self.index.owner[entry], first = self.index.first_entry[node_id]
        cdef Py_ssize_t end = self.index.first_entry[node_id + 1]
        cdef Node node = self.index.nodes[node_id]
        cdef Value value
        if node.op.fusion != Fusion.ELEMENTWISE:
            first, end = entry, entry + 1
        value = self.first_use[node_id]
        if value is None:
            value = self.first_use[node_id] = _new_values(node, first, end, site)
        elif value.site is not site or value.entry != first:
            others = self.later_uses.setdefault(node_id, {})
            value = others.get((first, site))
            if value is None:
                value = others[first, site] = _new_values(node, first, end, site)
        return value if entry == first else <Value>value.further_results[entry - first - 1]

    cdef list uses_of(self, Py_ssize_t node_id):
        if self.first_use[node_id] is None:
            return []
        if self.later_uses and node_id in self.later_uses:
            return [self.first_use[node_id], *self.later_uses[node_id].values()]
        return [self.first_use[node_id]]

    cdef need(self, Py_ssize_t node_id, Step step):
        if step is None:
            return
        if self.needed_by[node_id] is None or step.precedes(<Step>self.needed_by[node_id]):
            self.needed_by[node_id] = step

    cdef demand_output(self, Py_ssize_t entry):
        cdef Py_ssize_t node_id = self.index.owner[entry]
        while (<Node>self.index.nodes[node_id]).op.fusion == Fusion.RESHAPE:
            node_id = self.input_node(node_id, 0)
        self.facts[node_id].is_output = True

    # The backward sweep.

    cdef place(self, Py_ssize_t node_id):
        cdef Node node = self.index.nodes[node_id]
        cdef Fusion fusion = node.op.fusion
        cdef Facts* facts = &self.facts[node_id]
        cdef list uses = self.uses_of(node_id)
        cdef Value value
        cdef Step step
        if fusion == Fusion.VIEW:
            self.need(self.input_node(node_id, 0), self.needed_by[node_id])
            for value in uses:
                self.forward(node_id, value)
            return
        if fusion == Fusion.ELEMENTWISE or (fusion == Fusion.REDUCE and facts.row):
            return self.place_fusible(node_id, node, uses)

        for value in uses:
            self.load(value)
            self.need(node_id, value.site.step)
        if fusion == Fusion.RESHAPE:
            self.need(self.input_node(node_id, 0), self.needed_by[node_id])
        elif fusion == Fusion.REDUCE:
            self.store_reduction(node_id, node, facts.phase, 0)
        elif fusion == Fusion.ASSEMBLE:
            self.store_pieces(node_id, node, facts.phase)
        elif fusion == Fusion.OPAQUE:
            # After the groups of its phase, so that those can make its operands on their way.
            step = self.new_step(facts.phase, -1)
            step.call = node
            for position in range(1 if node.op.scatters else len(node.inputs)):
                self.need(self.input_node(node_id, position), step)
            if node.op.scatters:
                self.take_in_operands(node_id, node, step)

    cdef take_in_operands(self, Py_ssize_t node_id, Node node, Step step):
        """The step of a scatter is also a group, over the domain of its positions and values."""
        cdef tuple shape = node.inputs[1].shape
        step.extents = _long_axes(shape)
        cdef Site site = self.site(step, _root_window(shape, -1))
        step.operands = tuple([
            self.use(self.input_entry(node_id, position), site)
            for position in range(1, len(node.inputs))
        ])

    cdef place_fusible(self, Py_ssize_t node_id, Node node, list uses):
        cdef Value value, home = None
        if self.needed_by[node_id] is None and not self.facts[node_id].is_output:
            if self.can_stay_in_registers(node_id, uses):
                for value in uses:
                    self.compute(node_id, value)
                return

        cdef Site root = None
        if self.facts[node_id].is_output:
            root = self.root_site(self.index.first_entry[node_id], self.facts[node_id].phase, 0)
            self.use(self.index.first_entry[node_id], root)
            uses = self.uses_of(node_id)
        for value in uses:
            if home is None or value.site.step.precedes(home.site.step):
                home = value
        for value in uses:
            if value is not home:
                self.need(node_id, value.site.step)
        if home is not None and not self.can_store_from(node_id, home):
            self.need(node_id, home.site.step)
            home = None
        for value in uses:
            if value is not home:
                self.load(value)

        cdef Step first = self.needed_by[node_id]
        if home is None and node.op.fusion == Fusion.REDUCE:
            return self.store_reduction(node_id, node, first.phase, first.depth + 1)
        if home is None:
            root = self.root_site(self.index.first_entry[node_id], first.phase, first.depth + 1)
            home = self.use(self.index.first_entry[node_id], root)
        self.compute(node_id, home)
        for value in (home, *(home.further_results or ())):
            value.add_store(value.entry, value.site.window)

    cdef bint can_stay_in_registers(self, Py_ssize_t node_id, list uses) except -1:
        cdef TensorType result = self.type_of(node_id)
        cdef Py_ssize_t repeats = len(uses) - 1
        if repeats > 0 and not self.is_index(node_id):
            if result.size * result.itemsize < RECOMPUTE_FROM_BYTES:
                return False
            # The thin border of a stencil adds next to nothing.
            for value in uses:
                repeats -= math.prod((<Value>value).site.step.extents) * THIN_SHARE < result.size
            if max(repeats, 1) * self.facts[node_id].cost > RECOMPUTE_BUDGET:
                return False
        for value in uses:
            if not self.can_compute_at(node_id, (<Value>value).site):
                return False
        return True

    cdef bint can_store_from(self, Py_ssize_t node_id, Value value) except -1:
        cdef Step step = value.site.step, reader = self.needed_by[node_id]
        return (
            step.call is None
            and (reader is None or step.precedes(reader))
            and is_permutation(value.site.window, self.type_of(node_id).shape, step.extents)
            and self.can_compute_at(node_id, value.site)
        )

    cdef bint can_compute_at(self, Py_ssize_t node_id, Site site) except -1:
        """Whether the group would compute each element once: only its row may go unused."""
        cdef Step step = site.step
        cdef bint reduces = (<Node>self.index.nodes[node_id]).op.fusion == Fusion.REDUCE
        cdef int axis, unused = -1
        if step.call is not None:
            return not reduces and self.is_cheap(node_id)
        if site.axes & site.axes + 1 == 0 and self.is_index(node_id):  # only last axes go unused
            return True
        for axis in range(len(step.extents)):
            if not site.axes >> axis & 1:
                if unused >= 0:
                    return False
                unused = axis
        if unused < 0:
            return not reduces
        cdef Py_ssize_t length = step.extents[unused]
        if self.facts[node_id].hidden_axis >= 0:
            return length == self.facts[node_id].row and _claim_row(step, unused)
        if length <= (LONGEST_SINGLE_ROW if len(step.extents) == 1 else SHORT_AXIS):
            return _claim_row(step, unused)
        return step.row_axis == unused

    cdef bint is_index(self, Py_ssize_t node_id) except -1:
        """Cheap integers are computed where they are used, so that their range is known there."""
        cdef Facts* facts = &self.facts[node_id]
        return facts.cost <= CHEAP and not facts.row and self.type_of(node_id).dtype.kind == "i"

    cdef bint is_cheap(self, Py_ssize_t node_id) except -1:
        """With all that leads to it from memory, or at least as a last touch to one array."""
        cdef Node node = self.index.nodes[node_id]
        if len(node.inputs) == 1 and node.op.cost == 1:
            return True
        return self.facts[node_id].cost <= CHEAP and not self.facts[node_id].row

    cdef load(self, Value value):
        for result in (value, *(value.further_results or ())):
            (<Value>result).role = Role.LOAD
            value.site.step.members.append(result)

    cdef forward(self, Py_ssize_t node_id, Value value):
        window = compose_windows(value.site.window, value.node.attrs["window"])
        value.role = Role.FORWARD
        value.operands = (
            self.use(self.input_entry(node_id, 0), self.site(value.site.step, window)),
        )
        value.site.step.members.append(value)

    cdef compute(self, Py_ssize_t node_id, Value value):
        cdef tuple shape = self.type_of(node_id).shape, source_shape
        cdef Step step = value.site.step
        cdef Site site
        cdef list operands = []
        cdef Py_ssize_t position, entry
        for position in range(len(value.node.inputs)):
            entry = self.input_entry(node_id, position)
            source_shape = (<TensorType>self.types[entry]).shape
            if position == 0 and value.node.op.reads_table:
                operands.append(self.table(entry, step))
                continue
            if value.node.op.fusion == Fusion.REDUCE:
                window = list(value.site.window)
                window[value.node.attrs["axis"][0]] = (step.row_axis, 0, 1)
                site = self.site(step, tuple(window))
            elif source_shape is shape or source_shape == shape:
                site = value.site
            else:
                window = broadcast_window(source_shape, len(shape))
                site = self.site(step, compose_windows(value.site.window, window))
            operands.append(self.use(entry, site))
        value.role, value.operands = Role.COMPUTE, tuple(operands)
        step.members.append(value)
        if value.node.op.reads_table:
            step.members.append(operands[0])

    cdef Value table(self, Py_ssize_t entry, Step step):
        cdef Py_ssize_t node_id = self.index.owner[entry]
        cdef Value value = _new_value(self.index.nodes[node_id], entry, self.site(step, ()))
        value.role = Role.TABLE
        self.need(node_id, step)
        return value

    cdef store_reduction(self, Py_ssize_t node_id, Node node, Py_ssize_t phase, Py_ssize_t depth):
        cdef Site source = self.root_site(self.input_entry(node_id, 0), phase, depth)
        window = compose_windows(
            source.window, broadcast_window(self.type_of(node_id).shape, len(source.window))
        )
        cdef Value value = _new_value(
            node, self.index.first_entry[node_id], self.site(source.step, window)
        )
        value.role = Role.COMPUTE
        value.operands = (self.use(self.input_entry(node_id, 0), source),)
        value.add_store(value.entry, window)
        source.step.members.append(value)

    cdef store_pieces(self, Py_ssize_t node_id, Node node, Py_ssize_t phase):
        """Each piece is written straight into its window, over the background where that shows."""
        cdef Py_ssize_t target = self.index.first_entry[node_id], position
        cdef tuple shape = self.type_of(node_id).shape
        cdef Py_ssize_t covered = 0
        cdef Site site
        for position, window in enumerate(node.attrs["windows"], 1):
            site = self.root_site(self.input_entry(node_id, position), phase, 0)
            value = self.use(self.input_entry(node_id, position), site)
            value.add_store(target, compose_windows(site.window, window))
            covered += node.inputs[position].type.size
        if covered < self.type_of(node_id).size:
            step, window = self.group(phase, 1, _long_axes(shape)), _root_window(shape, -1)
            is_scalar = not node.inputs[0].shape
            site = self.site(step, () if is_scalar else window)
            self.use(self.input_entry(node_id, 0), site).add_store(target, window)


cdef Value _new_value(Node node, Py_ssize_t entry, Site site):
    cdef Value value = Value.__new__(Value)
    value.node, value.entry, value.site = node, entry, site
    return value


cdef Value _new_values(Node node, Py_ssize_t first, Py_ssize_t end, Site site):
    cdef Value value = _new_value(node, first, site)
    if end > first + 1:
        further = [_new_value(node, entry, site) for entry in range(first + 1, end)]
        value.further_results = tuple(further)
    return value


cdef bint _claim_row(Step step, int axis) noexcept:
    if step.row_axis < 0:
        step.row_axis = axis
    return step.row_axis == axis


cdef tuple _long_axes(tuple shape):
    return tuple([size for size in shape if size != 1])


cdef tuple _root_window(tuple shape, int skipped_axis):
    cdef list window = []
    cdef int axis = 0
    for size in shape:
        if size == 1:
            window.append((-1, 0, 0))
        else:
            axis += axis == skipped_axis
            window.append((axis, 0, 1))
            axis += 1
    return tuple(window)


cdef bint _keeps_order(Node view) except -1:
    return keeps_order(view.attrs["window"], view.inputs[0].shape, view.shape)
