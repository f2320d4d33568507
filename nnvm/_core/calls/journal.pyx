"""What one call has done to the world, so that a second run of its function does not repeat it."""

cimport cython
cimport numpy as cnp
from cpython.ref cimport PyObject

from nnvm.errors import TraceError

cnp.import_array()

cdef enum:
    # A long loop of steps gives up remembering, so that its memory stays bounded.
    MOST_BYTES = 1 << 29
    FEW_ENTRIES = 256
    ENTRY_BYTES = 160


@cython.final
cdef class Journal:
    """`entries` has `(step, callee, outcome, states of generators)` for each call with an effect.

    `managers` have been entered and not yet left. `lent` has the objects that compiled loops use.
    """

    def __cinit__(self, tuple args not None, dict kwargs not None):
        self.args, self.kwargs = args, kwargs
        self.entries, self.managers, self.lent, self._generators = [], [], {}, {}

    cpdef save_generator(self, generator):
        """Before each draw. A draw is taken back and made again, so it needs no entry."""
        if id(generator) not in self._generators:
            self._generators[id(generator)] = generator, _state_of(generator)

    def rewind(self):
        """The function can then run from its start."""
        if self._bytes > MOST_BYTES:
            raise TraceError(
                "the function has to be run again, but its steps in Python have given too much to "
                "be remembered; call it for fewer rounds, or leave it uncompiled"
            )
        for generator, state in reversed(self._generators.values()):
            _restore(generator, state)
        self.position, self._generators, self._bars = 0, {}, 0
        self.lent.clear()

    def is_new_bar(self):
        """Whether the progress bar that opens now is one that no earlier run has drawn."""
        self._bars += 1
        is_new = self._bars > self._drawn_bars
        self._drawn_bars += is_new
        return is_new

    cpdef bint is_replaying(self):
        return self.position < len(self.entries)

    def is_next(self, callee):
        return self.is_replaying() and _name(self.entries[self.position][1]) == _name(callee)

    cpdef tuple replay(self, callee):
        """The outcome that the call had."""
        if not self.is_next(callee):
            raise TraceError("the function took another path when it was run again")
        _, _, outcome, states = self.entries[self.position]
        for generator, state in states:
            self.save_generator(generator)
            _restore(generator, state)
        self.position += 1
        return outcome

    cpdef record(self, step, callee, tuple outcome, bint may_draw):
        self._bytes += ENTRY_BYTES + (outcome[1].nbytes if cnp.PyArray_Check(outcome[1]) else 0)
        if self._bytes > MOST_BYTES and self.position >= FEW_ENTRIES:
            return self.entries.clear()
        self._bytes = min(self._bytes, MOST_BYTES)
        states = ()
        if may_draw and self._generators:
            states = [(each, _state_of(each)) for each, _ in self._generators.values()]
        self.entries.append((step, callee, outcome, states))
        self.position += 1


def journal_at(size_t address):
    """For a compiled loop, whose call keeps the journal alive."""
    return <Journal?><object><PyObject*>address


cdef object _name(callee):
    """A second run has bound methods of its own. A wrapper may have the name of what it calls."""
    name = getattr(callee, "__qualname__", type(callee))
    return name, getattr(callee, "__module__", None), getattr(callee, "__code__", None)


cdef object _state_of(generator):
    """Of a `Generator`, or else of a `RandomState`."""
    bits = getattr(generator, "bit_generator", None)
    return generator.get_state(False) if bits is None else bits.state


cdef _restore(generator, state):
    bits = getattr(generator, "bit_generator", None)
    if bits is None:
        generator.set_state(state)
    else:
        bits.state = state
