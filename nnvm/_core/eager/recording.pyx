"""Runs an operation on eager arrays by its cached plan, and records it if that is asked for.

There is no global tape. An array keeps the record that made it, and a record those before it.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.contextvars cimport get_value

from nnvm._core.calls.dispatch cimport Dispatcher, describe, unwrap_eager
from nnvm._core.calls.storage cimport Origin, Saved, Storage, save

from contextvars import ContextVar

from nnvm._core.calls.storage import refuse_in_trace
from nnvm._support.context import ACTIVE_TRACE
from nnvm.errors import GradientError

# True inside `record`, False inside `pause`, and None outside both.
RECORDING = ContextVar("nnvm.recording", default=None)

cdef object _recording = RECORDING, _active_trace = ACTIVE_TRACE
cdef dict _NO_KEYWORDS = {}
cdef unsigned long long _records_made = 0


cpdef enum Role:
    CONSTANT  # a number or a NumPy array
    FIXED  # an eager array that no gradient flows to
    VARYING


@cython.final
cdef class Leaf(Origin):
    """A variable. One that is not marked only tells that two uses are of the same value."""

    def __cinit__(self, bint is_marked=False, Storage grad=None, bint adds=False):
        self.is_marked, self.grad, self.adds = is_marked, grad, adds

    cdef bint is_tracked(self) noexcept:
        return self.is_marked

    cdef bint varies(self, int port) noexcept:
        return self.grad is not None


cdef class Step:
    """What the records of one plan share.

    Places number the leaves of the call, then its ports, and then all else that the plan reads.
    `varying` tells for each port whether it has a derivative. `pullback` takes a flag for each
    leaf that wants a cotangent, the saved values, and a cotangent and a mask for each port. It
    gives a cotangent and a mask for each leaf. Any of those may be None. The saved value at
    `tie_slot`, unless that is -1, tells whether the call met a tie.
    """

    def __init__(
        self,
        tuple saved_places not None,
        bytes varying not None,
        Operation pullback,
        Py_ssize_t tie_slot=-1,
    ):
        self.saved_places, self.varying, self.pullback = saved_places, varying, pullback
        self.port_count, self.tie_slot = len(varying), tie_slot


@cython.final
cdef class Record(Origin):
    """One call. Leaf `i` was output `ports[i]` of `sources[i]`, which is None for a constant."""

    def __init__(self):
        raise TypeError("records come from calls")

    cdef bint is_tracked(self) noexcept:
        return True

    cdef bint varies(self, int port) noexcept:
        return self.step.varying[port]

    cdef bint has_ended(self) noexcept:
        return self.sources is None

    @property
    def is_released(self):
        return self.has_ended()

    @property
    def has_met_tie(self):
        cdef Py_ssize_t slot = self.step.tie_slot
        return slot >= 0 and self.saved is not None and bool((<Saved>self.saved[slot]).value)

    @property
    def saved_values(self):
        return [(<Saved>each).value for each in self.saved]

    @property
    def leaf_values(self):
        """Those of the sources that are variables, from which all else can be computed again."""
        return [each and (<Saved>each).value for each in self.given]


@cython.final
cdef class Operation:
    """A function of eager arrays, NumPy arrays and numbers.

    The plans of `plain` give the result. Those of `recorded`, whose keys end with the `Role` of
    each leaf, give a `Step`, the result, the ports and the other places.
    """

    def __cinit__(self, Dispatcher plain not None, Dispatcher recorded not None):
        self.plain, self.recorded = plain, recorded

    def __call__(self, *args, **kwargs):
        return self.call(args, kwargs)

    cdef object call(self, tuple args, dict kwargs):
        return self.run(args, kwargs, get_value(_recording))

    cdef object run(self, tuple args, dict kwargs, bint may_record):
        if get_value(_active_trace) is not None:
            refuse_in_trace()
        if kwargs is None:
            kwargs = _NO_KEYWORDS
        cdef list values = []
        cdef bint has_eager = False
        key = describe(args, kwargs, values, &has_eager)
        if not (may_record and _any_tracked(values)):
            unwrap_eager(values)
            return self.plain.run(key, values, args, kwargs)

        cdef list places = values[:]
        cdef Record record = Record.__new__(Record)
        roles = _link(record, places)
        unwrap_eager(values)
        cdef tuple outcome = self.recorded.run((key, roles), values, args, kwargs)
        _complete(record, places, outcome)
        return outcome[1]


cdef bint _any_tracked(list leaves) except -1:
    for leaf in leaves:
        if isinstance(leaf, Storage) and (<Storage>leaf).is_tracked():
            return True
    return False


cdef bytes _link(Record record, list leaves):
    """Points the record at the origins of the leaves, and returns their roles."""
    cdef Py_ssize_t position, count = len(leaves)
    cdef bytes roles = PyBytes_FromStringAndSize(NULL, count)
    cdef char* role = PyBytes_AS_STRING(roles)
    cdef Storage array
    record.sources, record.ports = [None] * count, [0] * count
    for position in range(count):
        role[position] = Role.CONSTANT
        if not isinstance(leaves[position], Storage):
            continue
        array = <Storage>leaves[position]
        if array.lacks_history():
            raise GradientError(
                "this array was taken out of a variable or a recorded result outside "
                "autograd.record(), so no gradient would reach that; index, unpack or reshape "
                "inside the scope, or use its .detach() as a constant"
            )
        if array._origin is None or (array.is_stale() and not array._origin.is_tracked()):
            array._set_origin(Leaf.__new__(Leaf), 0)
        elif array.is_stale() and type(array._origin) is Record:
            raise GradientError(
                "this array was written to after it was recorded, so its history no longer holds; "
                "use its .detach()"
            )
        record.sources[position], record.ports[position] = array._origin, array._port
        role[position] = Role.VARYING if array._origin.varies(array._port) else Role.FIXED
    return roles


cdef int _complete(Record record, list places, tuple outcome) except -1:
    global _records_made
    cdef Step step = outcome[0]
    cdef Py_ssize_t position
    _records_made += 1
    record.step, record.serial = step, _records_made
    for position in range(2, len(outcome)):
        places.append(outcome[position])
    record.saved = [save(places[place]) for place in step.saved_places]
    record.given = [None] * len(record.sources)
    for position in range(len(record.sources)):
        if type(record.sources[position]) is not Leaf:
            continue
        if position in step.saved_places:
            record.given[position] = record.saved[step.saved_places.index(position)]
        else:
            record.given[position] = save(places[position])
    for position in range(step.port_count):
        (<Storage?>outcome[2 + position])._set_origin(record, position)
    return 0


def pack(*values):
    """The end of a recorded plan."""
    return values
