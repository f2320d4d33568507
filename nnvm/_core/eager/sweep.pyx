"""Carries cotangents back through records, each by the cached program of its step."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize

from nnvm._core.eager.recording cimport Leaf, Operation, Record
from nnvm._core.calls.storage cimport Origin, Saved, Storage, wrap

import numpy as np

from nnvm.errors import GradientError

cnp.import_array()


@cython.final
cdef class Sweep:
    """One pass from `heads` to `targets`, or else to all the leaves that want a gradient.

    A cotangent goes with a mask or None, as in a graph, and `add` totals two such pairs. With
    `is_recorded` the pass is itself recorded. `records` has those behind the heads, oldest first.
    """

    cdef readonly list leaves, records
    cdef set useful
    cdef dict cotangents
    cdef list passed
    cdef Operation add
    cdef bint is_recorded

    def __cinit__(self, heads, Operation add=None, targets=None, bint is_recorded=False):
        self.add, self.is_recorded = add, is_recorded
        self.leaves, self.records, self.passed, self.cotangents = [], [], [], {}
        self.find_origins([(<Storage?>head)._origin for head in heads])
        self.records.sort(key=_serial_of)
        if targets is not None:
            self.find_useful(targets)

    cdef find_origins(self, list pending):
        cdef set seen = set()
        while pending:
            origin = pending.pop()
            if origin is None or origin in seen:
                continue
            seen.add(origin)
            if type(origin) is Record:
                self.records.append(origin)
                pending += (<Record>origin).sources or ()
            elif (<Leaf?>origin).grad is not None:
                self.leaves.append(origin)

    cdef find_useful(self, targets):
        """A released record may have led to a target."""
        self.useful = set(targets)
        cdef Record record
        for record in self.records:
            if record.sources is None or not self.useful.isdisjoint(record.sources):
                self.useful.add(record)

    def seed(self, Storage head not None, value):
        if self.wants(head._origin, head._port):
            self.give(head._origin, head._port, value, None)

    def run(self):
        for record in reversed(self.records):
            given = self.cotangents.pop(record, None)
            if given is not None:
                self.pull(<Record>record, <list>given)

    def found(self, Leaf leaf not None):
        """The cotangent and its mask."""
        return self.cotangents.get(leaf) or (None, None)

    def has_met_tie(self):
        for record in self.records:
            if (<Record>record).step.tie_slot >= 0 and record.has_met_tie:
                return True
        return False

    def release(self):
        """Drops all that the records on the way had kept."""
        cdef Record record
        for record in self.passed:
            record.sources = record.ports = record.saved = record.given = None

    cdef inline bint wants(self, Origin origin, int port) except -1:
        if origin is None or not origin.varies(port):
            return False
        return self.useful is None or origin in self.useful

    cdef give(self, Origin origin, Py_ssize_t port, value, mask):
        cdef list pairs = self.cotangents.get(origin)
        if pairs is None:
            pairs = [None] * (2 * (<Record>origin).step.port_count if type(origin) is Record else 2)
            self.cotangents[origin] = pairs
        if pairs[2 * port] is not None:
            parts = (pairs[2 * port], pairs[2 * port + 1], value, mask)
            value, mask = self.add.run(parts, None, self.is_recorded)
        pairs[2 * port], pairs[2 * port + 1] = value, mask

    cdef pull(self, Record record, list given):
        cdef list sources = record.sources, ports = record.ports, saved = record.saved
        if sources is None:
            raise GradientError(
                "an earlier backward pass has released part of this recording; give that pass "
                "retain_graph=True, or cut the history with .detach()"
            )
        cdef Py_ssize_t position
        cdef bytes wanted = PyBytes_FromStringAndSize(NULL, len(sources))
        for position in range(len(sources)):
            PyBytes_AS_STRING(wanted)[position] = self.wants(sources[position], ports[position])
        cdef list arguments = [wanted]
        for position in range(len(saved)):
            if self.is_recorded:
                place = record.step.saved_places[position]
                arguments.append(_restore(record, sources, ports, place, saved[position]))
            else:
                arguments.append((<Saved>saved[position]).value)
        arguments += given
        cdef tuple pulled = record.step.pullback.run(tuple(arguments), None, self.is_recorded)
        for position in range(len(sources)):
            value = pulled[2 * position]
            if value is not None:
                self.give(sources[position], ports[position], value, pulled[2 * position + 1])
        self.passed.append(record)


def holds_nan(value):
    """For an eager array or a NumPy one. On a small one, NumPy's calls would take longer."""
    cdef bint is_eager = isinstance(value, Storage)
    cdef cnp.ndarray array = (<Storage>value).data if is_eager else np.asarray(value)
    if cnp.PyArray_ISONESEGMENT(array) and cnp.PyArray_ISBEHAVED_RO(array):
        if cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE:
            return _any_nan(<double*>cnp.PyArray_DATA(array), cnp.PyArray_SIZE(array))
        if cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT:
            return _any_nan(<float*>cnp.PyArray_DATA(array), cnp.PyArray_SIZE(array))
    return bool(np.isnan(array).any())


cdef bint _any_nan(cython.floating* items, Py_ssize_t count) noexcept nogil:
    """In a form that compilers vectorise."""
    cdef cython.floating found = 0
    cdef Py_ssize_t position
    for position in range(count):
        found = 1 if items[position] != items[position] else found
    return found != 0


def _serial_of(Record record not None):
    return record.serial


cdef object _restore(Record record, list sources, list ports, Py_ssize_t place, Saved saved):
    """A saved value with the history that it had."""
    cdef Py_ssize_t port = place - len(sources)
    cdef Origin origin = record if port < record.step.port_count else None
    if place < len(sources):
        origin, port = sources[place], ports[place]
    if origin is None:
        return saved.value
    cdef Storage array = wrap(saved.value)
    if saved.memory is not None:
        array.join(saved.memory)
    array._set_origin(origin, port)
    return array
