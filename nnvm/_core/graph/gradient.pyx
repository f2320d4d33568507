"""The reverse sweep of differentiation, and the rule that elementwise operators have."""

cimport cython

from nnvm._core.graph.indexed_graph cimport IndexedGraph
from nnvm._core.graph.node cimport Entry, Fusion, Node, Op, as_entry, attribute_to
from nnvm._core.graph.values cimport TensorType

from nnvm._core.graph.node import ROLES


@cython.final
@cython.no_gc
cdef class Cotangent:
    """The derivative of the result with respect to an entry.

    Where `mask` is false the entry went unused, and `value` may hold anything, NaN included.
    """

    cdef readonly Entry value, mask

    def __init__(self, Entry value not None, Entry mask=None):
        self.value, self.mask = value, mask

    def settled(self):
        """The value, with zeros where the entry went unused."""
        return self.value if self.mask is None else ROLES.select(self.mask, self.value, 0)

    cpdef Cotangent within(self, Entry mask):
        if mask is None:
            return self
        if self.mask is not None:
            mask = ROLES.conjunction(self.mask, mask)
        return _new_cotangent(self.value, mask)


cdef Cotangent _new_cotangent(Entry value, Entry mask):
    cdef Cotangent cotangent = Cotangent.__new__(Cotangent)
    cotangent.value, cotangent.mask = value, mask
    return cotangent


@cython.final
cdef class Partials:
    """For an elementwise operator: `partial(g, *inputs, *outputs)` is `g` times one partial.

    There is one for each input, or None where it is zero; with several outputs, a row for each.
    """

    cdef readonly tuple partials

    def __cinit__(self, *partials):
        self.partials = partials

    cpdef Cotangent pull(self, Node node, Py_ssize_t position, Py_ssize_t port, Cotangent given):
        partial = self.partials[port * len(node.inputs) + position]
        if partial is None:
            return None
        if node.num_outputs > 1 or len(node.inputs) > 2:
            result = partial(given.value, *node.inputs, *node.outputs)
        elif len(node.inputs) == 1:
            result = partial(given.value, node.inputs[0], node)
        else:
            result = partial(given.value, node.inputs[0], node.inputs[1], node)
        if type(result) is Cotangent:
            return (<Cotangent>result).within(given.mask)
        return None if result is None else _new_cotangent(as_entry(result), given.mask)


def find_varying(IndexedGraph index not None, xs):
    """For each entry id, whether the entry changes continuously with any of `xs`."""
    cdef bytearray varying = bytearray(index.num_entries)
    cdef Py_ssize_t node_id, position, port
    cdef Node node
    for x in xs:
        if (<Entry?>x).producer() in index:
            varying[index.entry_id(x)] = True
    for node_id in range(len(index.nodes)):
        node = <Node>index.nodes[node_id]
        for position in range(len(node.inputs)):
            if not varying[index.edges[index.first_input[node_id] + position]]:
                continue
            for port in range(node.num_outputs):
                is_inexact = (<TensorType>node.inferred_types()[port]).is_inexact
                if is_inexact and depends(node, position, port):
                    varying[index.first_entry[node_id] + port] = True
    return varying


cpdef bint depends(Node node, Py_ssize_t position, Py_ssize_t port) except -1:
    """Whether that output may change continuously with that input."""
    if not (0 <= position < len(node.inputs) and 0 <= port < node.num_outputs):
        raise IndexError("the node has no such input or output")
    if type(node.op.derivative) is not Partials:
        return not node.op.reads_context or node.op.depends(node, position, port)
    return (<Partials>node.op.derivative).partials[port * len(node.inputs) + position] is not None


def sweep_back(IndexedGraph index not None, xs, seeds, rules, bint are_all_slow=False):
    """The cotangent of each of `xs`, or None, given those of the first outputs of the graph.

    `rules` has what is rare, in Python: `pull(node, cotangents, wanted)` gives a cotangent or None
    for each input, `fit(cotangent, entry)` undoes a broadcast, and `total(cotangents)` adds up.
    """
    cdef bytearray varying = find_varying(index, xs)
    cdef list parts = [None] * index.num_entries
    cdef Py_ssize_t node_id, first, port, position, edge
    cdef Node node
    cdef Cotangent part
    cdef bint is_reached
    for output, seed in zip(index.outputs, seeds):
        if varying[index.entry_id(output)]:
            _add_part(parts, index.entry_id(output), <Cotangent?>seed)

    for node_id in range(len(index.nodes) - 1, -1, -1):
        node, first = <Node>index.nodes[node_id], index.first_entry[node_id]
        edge, is_reached = index.first_input[node_id], False
        for port in range(node.num_outputs):
            if type(parts[first + port]) is list:
                parts[first + port] = _total(parts[first + port], rules)
            is_reached |= parts[first + port] is not None
        if not is_reached:
            continue
        pulled = None
        for position in range(len(node.inputs)):
            if not varying[index.edges[edge + position]]:
                continue
            if type(node.op.derivative) is Partials and node.num_outputs == 1 and not are_all_slow:
                part = (<Partials>node.op.derivative).pull(node, position, 0, parts[first])
            else:
                if pulled is None:
                    wanted = [varying[index.edges[edge + port]] for port in range(len(node.inputs))]
                    pulled = rules.pull(node, parts[first:first + node.num_outputs], wanted)
                part = pulled[position]
            if part is None:
                continue
            operand = (<Entry>node.inputs[position]).inferred()
            if part.value.inferred() is not operand and part.value.inferred() != operand:
                part = rules.fit(part, node.inputs[position])
            attribute_to(part.value, node.source)
            _add_part(parts, index.edges[edge + position], part)
    return [parts[index.entry_id(x)] if (<Entry>x).producer() in index else None for x in xs]


cdef inline _add_part(list parts, Py_ssize_t entry, Cotangent part):
    if parts[entry] is None:
        parts[entry] = part
    elif type(parts[entry]) is list:
        (<list>parts[entry]).append(part)
    else:
        parts[entry] = [parts[entry], part]


cdef Cotangent _total(list parts, rules):
    cdef Cotangent part
    for part in parts:
        if part.mask is not None or part.value.producer().op.fusion != Fusion.ELEMENTWISE:
            return rules.total(parts)
    cdef Op add = ROLES.plus
    cdef Entry total = None
    for part in parts:
        total = part.value if total is None else add.apply((total, part.value))
    return _new_cotangent(total, None)
