"""The driver behind every pass that changes a graph's structure."""

cimport cython
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from nnvm._core.graph.node cimport Entry, Fusion, Node, as_entry, attribute_to, producer_of
from nnvm._core.graph.node_table cimport NodeTable

from nnvm._core.graph.node import ROLES
from nnvm.errors import PassError

# A replacement is rewritten in its turn. Past this depth the rules are taken to be in a loop.
cdef Py_ssize_t _MAX_NESTED_REPLACEMENTS = 10_000


cdef class Rule:
    """A rule that the driver calls without going through Python."""

    cdef object apply(self, Node node):
        return None

    def __call__(self, Node node not None):
        return self.apply(node)


cdef object apply_rule(rule, Node node):
    return (<Rule>rule).apply(node) if isinstance(rule, Rule) else rule(node)


@cython.final
cdef class Rewriter:
    """Rebuilds entries from the inputs upwards, until `rule` changes nothing.

    `rule(node)` sees a node whose inputs are final. It returns None to keep the node, or what
    stands for its outputs. `replacements` maps nodes to final entries from the start. Results are
    remembered, so that a growing graph is rewritten in linear time. Without `keep_order`, control
    dependencies are dropped.
    """

    cdef object rule
    cdef bint keep_order
    cdef NodeTable seen
    cdef list finals  # for each node seen: its outputs, its one output, or None if it stays

    def __cinit__(self, rule=None, replacements=None, bint keep_order=True):
        self.rule, self.keep_order = rule, keep_order
        self.seen, self.finals = NodeTable(), []
        for node, replacement in (replacements or {}).items():
            self.set_final(<Node?>node, _as_outputs(node, replacement))
        if rule is not None:
            for outputs in self.finals[:]:
                self.close(outputs)

    def __call__(self, Entry entry not None):
        if self.seen.find(entry.producer()) < 0:
            self.rewrite(entry.producer())
        return self.look_up(entry)

    def __len__(self):
        return len(self.finals)

    def number(self, Node node not None):
        """How many nodes had been met before this one, or -1 if it has not been."""
        return self.seen.find(node)

    def override(self, Entry entry not None, Entry replacement not None):
        """From now on, `entry` is rewritten to `replacement`."""
        cdef Node node = entry.producer()
        cdef list outputs = [self(node.output(index)) for index in range(node.num_outputs)]
        outputs[entry.index] = replacement
        self.close(replacement)
        self.set_final(node, tuple(outputs))

    def replace(self, Node node not None, replacement):
        """From now on, the outputs of `node` are rewritten to `replacement`, which is final.

        This is for a pass that decides from the whole graph, and goes through it in order.
        """
        cdef tuple outputs = _as_outputs(node, replacement)
        self.close(outputs)
        self.set_final(node, outputs)

    cpdef close(self, outputs):
        """Takes an entry, or a tuple of them, as final without entering it."""
        for entry in outputs if type(outputs) is tuple else (outputs,):
            if self.seen.find((<Entry?>entry).producer()) < 0:
                self.set_final(producer_of(entry), None)

    cdef inline set_final(self, Node node, outputs):
        cdef Py_ssize_t number = self.seen.add(node)
        if number < len(self.finals):
            self.finals[number] = outputs
        else:
            self.finals.append(outputs)

    cdef Entry look_up(self, Entry entry):
        outputs = self.finals[self.seen.find(entry.producer())]
        if outputs is None:
            return entry
        cdef Entry result = (<tuple>outputs)[entry.index] if type(outputs) is tuple else outputs
        if entry.version and _is_variable(result.producer()):
            return result.producer().at_version(entry.version + result.version)
        return result

    cdef bint push_unfinished(self, tuple entries, list pending) except -1:
        cdef Py_ssize_t position, before = len(pending)
        for position in range(len(entries) - 1, -1, -1):
            if self.seen.find(producer_of(entries[position])) < 0:
                pending.append(producer_of(entries[position]))
        return len(pending) > before

    cdef rewrite(self, Node root):
        cdef list pending = [root]
        cdef dict proposals = {}
        cdef Node node, rebuilt
        while pending:
            node = <Node>pending[len(pending) - 1]
            if self.seen.find(node) >= 0:
                pending.pop()
            elif proposals and node in proposals:
                if self.push_unfinished(proposals[node], pending):
                    raise node.blame(PassError("a rewrite uses the node that it replaces"))
                self.set_final(node, tuple([self.look_up(entry) for entry in proposals.pop(node)]))
            elif not self.push_unfinished(self.predecessors(node), pending):
                rebuilt = self.rebuild(node)
                proposal = self.propose(rebuilt)
                if proposal is None:
                    self.set_final(rebuilt, None)
                    if rebuilt is not node:
                        self.set_final(node, rebuilt if node.num_outputs == 1 else rebuilt.outputs)
                    pending.pop()
                    continue
                if len(proposals) > _MAX_NESTED_REPLACEMENTS:
                    raise node.blame(PassError("the rewrite rules undo each other without end"))
                proposals[node] = proposal
                self.push_unfinished(proposal, pending)

    cdef inline tuple predecessors(self, Node node):
        if node.control_deps and self.keep_order:
            return node.inputs + node.control_deps
        return node.inputs

    cdef Node rebuild(self, Node node):
        cdef Py_ssize_t position, count = len(node.inputs)
        cdef tuple inputs = PyTuple_New(count)
        cdef bint changed = False
        for position in range(count):
            entry = self.look_up(<Entry>node.inputs[position])
            changed |= entry is not node.inputs[position]
            Py_INCREF(entry)
            PyTuple_SET_ITEM(inputs, position, entry)
        if changed:
            node = node.with_inputs(inputs)
        if not node.control_deps:
            return node
        cdef tuple first = ()
        if self.keep_order:
            first = tuple([self.look_up(each).producer() for each in node.control_deps])
        return node if first == node.control_deps else node.replace(control_deps=first)

    cdef tuple propose(self, Node node):
        if self.rule is None:
            return None
        replacement = apply_rule(self.rule, node)
        if replacement is None or replacement is node:
            return None
        cdef tuple outputs = _as_outputs(node, replacement)
        for entry in outputs:
            attribute_to(entry, node.source)
        if not node.control_deps:
            return outputs
        # Only a copy can carry the dependencies of a variable, so that one has to stay.
        if node.op is ROLES.identity and _is_variable(producer_of(outputs[0])):
            return None
        return tuple([run_after(entry, node.control_deps) for entry in outputs])


cdef inline bint _is_variable(Node node) noexcept:
    return node.op.fusion == Fusion.SOURCE and not node.op.pure


cpdef Entry run_after(Entry entry, tuple nodes):
    """The value of `entry`, from a node that has `nodes` among its control dependencies."""
    cdef Node node = entry.producer()
    if _is_variable(node):
        entry = node = ROLES.identity(entry)
    first = tuple(dict.fromkeys(node.control_deps + nodes))
    if first == node.control_deps:
        return entry
    return (<Node>node.replace(control_deps=first)).output(entry.index)


cdef tuple _as_outputs(Node node, replacement):
    cdef tuple outputs
    if type(replacement) is tuple or type(replacement) is list:
        outputs = tuple([as_entry(value) for value in replacement])
    elif type(replacement) is Node and node.num_outputs > 1:
        outputs = replacement.outputs
    else:
        outputs = (as_entry(replacement),)
    if len(outputs) != node.num_outputs:
        message = f"a rewrite gave {len(outputs)} entries for {node.num_outputs} outputs"
        raise node.blame(PassError(message))
    return outputs
